/* Kernels that look at elements and write nothing. */
#pragma once

#include "kernels/deferred_error.h"
#include "kernels/kernel.h"
#include "kernels/map.h"

typedef struct {
    const char *values;
    int64_t count;
} RunJob;

/* The outcome is whether one of the bools is true. */
extern Kernel kernel_any_true;

/* The outcome is whether no mean exceeds largest_plain_mean times the least deviation. */
typedef struct {
    const char *means, *spreads;
    int64_t count;
    bool are_variances;
} MeansJob;

extern Kernel kernel_near_zero;

/* The outcome is whether the magnitude of every float is from low to high, which NaN never is. */
typedef struct {
    Input in;
    bool is_dense;
    double low, high;
} WithinJob;

extern Kernel kernel_within;

/* What Python has seen of a Variable: whether its one element is true, or all its bytes. */
typedef struct {
    const char *values, *expected;
    int64_t nbytes;
} MatchJob;

extern Kernel kernel_truth, kernel_match;

/* For CUDA alone: makes a later wait raise the error if the predicate holds for one of the values,
 * of which there is at least one. */
typedef struct {
    RunJob run;
    const MapKernel *predicate;
    DeferredError error;
} ForbidJob;

extern Kernel kernel_forbid;
