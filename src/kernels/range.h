/* Whether the few elements of a distribution's argument are all in a range. */
#pragma once

#include "kernels/kernel.h"
#include "kernels/map_job.h"

/* As in varlib/distributions/constraints.py. */
enum { OPEN_BELOW = 1, OPEN_ABOVE = 2, WHOLE = 4 };

typedef struct {
    Input in; /* not empty */
    double lowest, highest;
    long flags;
} RangeJob;

/* The outcome is whether they are. */
extern Kernel kernel_in_range;
