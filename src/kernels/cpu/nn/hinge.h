/* The hinge losses over classes, in float32 and float64. A row's loss is the sum, over its targets
 * y and its other classes i, of max(0, margin - x[y] + x[i]) ** power, divided by `classes`. */
#pragma once

#include "kernels/kernel.h"

typedef struct {
    double margin;
    int power;       /* 1 or 2 */
    bool has_lists;  /* a row has `classes` targets, which end at any -1. Otherwise it has one */
    int derivatives; /* 0 for a loss a row, 1 for its gradient, 2 for its Hessian times `vectors` */
} Hinge;

/* The arrays are contiguous, and no size is 0. */
typedef struct {
    Hinge hinge;
    int64_t rows, classes;
    const int64_t *targets;
    const char *scores, *vectors;
    char *out, *workspace; /* the second has an element for each class */
    int64_t bad_target;
} HingeJob;

/* The outcome is whether a target is out of range, and `bad_target` then has it. */
extern Kernel kernel_hinge;
