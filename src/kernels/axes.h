/* Operands of any strides, and planning a walk over them, for the CPU and for devices. */
#pragma once

#include "base/dtype.h"
#include "base/shape.h"

#define MAX_INPUTS 3
#define MAX_OPERANDS (1 + MAX_INPUTS)

typedef struct {
    const char *data;
    DType dtype;
    Shape shape;
    const int64_t *strides;
} Input;

typedef struct {
    char *data;
    DType dtype;
    Shape shape;
    const int64_t *strides;
} Output;

typedef struct {
    int64_t size;
    int64_t steps[MAX_OPERANDS]; /* in elements: the output's, and then each input's */
} WalkAxis;

/* Fills in as few axes as cover the output, by its stride from the smallest, and returns their
 * number: 0 if there is no element, and otherwise from 1 to MAX_DIMS. */
int plan_axes(WalkAxis *axes, const Output *out, const Input *in, int input_count);

/* The first of such axes along which the output may come back to the same memory, or -1. */
int first_overlapping_axis(const WalkAxis *axes, int count);

/* Per element, for a loop that does little but move its operands through the cache. */
static inline double streaming_nanoseconds(DType dtype) {
    return dtype_size(dtype) > 4 ? 0.02 * dtype_size(dtype) : 0.08;
}
