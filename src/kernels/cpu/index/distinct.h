/* What the ops that count distinct values need to learn. */
#pragma once

#include "kernels/kernel.h"

/* A run is a stretch of equal rows. The results have room for `count` runs, and may be NULL. */
typedef struct {
    const char *rows;     /* [count, width], and not empty */
    const int64_t *order; /* in which to take them, or NULL for their own */
    int64_t count, width;
    char *values;             /* of each run, if the width is 1 */
    int64_t *firsts, *counts; /* each run's first row, and its length */
    int64_t *inverse;         /* each row's run */
} RunsJob;

/* The outcome is the number of runs. */
extern Kernel kernel_runs;

typedef struct {
    const int64_t *values;
    int64_t count;
} LargestJob;

#define HAS_NEGATIVE (-2)

/* The outcome is the largest of the values, or HAS_NEGATIVE. */
extern Kernel kernel_largest;
