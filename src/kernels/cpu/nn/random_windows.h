/* The winners of fractional_max_pool (Graham, 2014), in float32 and float64. */
#pragma once

#include "kernels/kernel.h"
#include "kernels/sliding.h"

/* The arrays are contiguous, and not empty. */
typedef struct {
    int64_t planes;
    Axis axes[AXES]; /* only their sizes, steps and kernels */
    int rank;
    const char *in;
    /* [planes, rank], from 0 to 1. As in PyTorch, an image's width comes first. */
    const char *draws;
    int64_t *winners; /* where in its plane each window's first NaN or largest element lies */
} RandomWindowsJob;

extern Kernel kernel_random_windows;
