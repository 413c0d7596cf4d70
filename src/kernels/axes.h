/* Planning a walk over operands of any strides, for the CPU's iterator and for devices. */
#pragma once

#include "kernels/cpu/iterator.h"

#define MAX_OPERANDS (1 + MAX_INPUTS)

typedef struct {
    int64_t size;
    int64_t steps[MAX_OPERANDS]; /* in elements: the output's, and then each input's */
} WalkAxis;

/* Fills in as few axes as cover the output, by its stride from the smallest, and returns their
 * number: 0 if there is no element, and otherwise from 1 to MAX_DIMS. */
int plan_axes(WalkAxis *axes, const Output *out, const Input *in, int input_count);

/* The first of such axes along which the output may come back to the same memory, or -1. */
int first_overlapping_axis(const WalkAxis *axes, int count);
