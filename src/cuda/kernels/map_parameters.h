/* The parameters of the elementwise kernel. */
#pragma once

#include "base/scalar.h"
#include "kernels/axes.h"

/* More make every launch larger. The host loops over any others. */
#define MAP_AXES 6

typedef struct {
    char *out;
    const char *in[MAX_INPUTS];    /* NULL for an input that is a single value from the host */
    Element constants[MAX_INPUTS]; /* the bytes of those values */
    int64_t count;
    int64_t axis_count;
    WalkAxis axes[MAP_AXES]; /* innermost first */
} MapParameters;
