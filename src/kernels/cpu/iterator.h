/* The one iterator: runs a one-dimensional loop over operands of any strides. */
#pragma once

#include "base/dtype.h"
#include "base/shape.h"

#define MAX_INPUTS 3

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

/* Computes `count` elements. steps[0] is the output's stride and steps[1 + i] is input i's. */
typedef void (*Loop)(char *out, const char *const *in, const int64_t *steps, int64_t count);

/* Visits each index of the output once, in an order that suits its memory. The inputs' shapes must
 * expand to the output's. An estimate of the loop's time per element decides how many threads share
 * the work. An output that overlaps itself is walked in order, by one. */
void iterate(Loop loop, double nanoseconds_each, const Output *out, const Input *in,
             int input_count);

/* Per element, for a loop that does little but move its operands through the cache. */
static inline double streaming_nanoseconds(DType dtype) {
    return dtype_size(dtype) == 8 ? 0.16 : 0.08;
}
