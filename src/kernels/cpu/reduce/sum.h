/* Sums of floats that arrive a block at a time. They are as accurate as sum_kernel's, and like
 * those they overflow only if the result does. */
#pragma once

#include "base/dtype.h"

/* The most columns at once. */
#define MAX_RUNNING_SUMS 512

/* It starts as zeros. */
typedef struct {
    double total;
    double scaled; /* the same, made so much smaller that it stays finite if its terms are */
} RunningSum;

/* Adds each column of a contiguous matrix to its sum. */
void add_to_sums(RunningSum *sums, DType dtype, const char *in, int64_t rows, int64_t columns);

static inline void merge_sums(RunningSum *sums, const RunningSum *others, int64_t count) {
    for (int64_t c = 0; c < count; c++)
        sums[c].total += others[c].total, sums[c].scaled += others[c].scaled;
}

void store_sums(char *out, DType dtype, const RunningSum *sums, int64_t count, double divisor);
