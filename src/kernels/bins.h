/* Counting elements in equal bins, on the CPU. */
#pragma once

#include <math.h>

#include "kernels/kernel.h"

/* Whether float32 can tell the positions in this range apart, and hold them. */
static inline bool suits_bins(double low, double high, int64_t bins) {
    return fabs(low) * 0x1p-22 < high - low && high - low < 0x1p127 / bins;
}

/* If low == high, the range is that of the elements. The outcome is 1 if that does not suit, and
 * the result is then not written. */
typedef struct {
    char *out;
    const char *in;  /* contiguous, and not empty */
    int64_t *counts; /* the workspace, with one for each bin */
    int64_t length, bins;
    double low, high;
} BinsJob;

extern Kernel kernel_count_in_bins;
