/* The parameters of the kernels along lanes. */
#pragma once

#include "cuda/kernels/teams.h"

/* As in a LaneJob. */
typedef struct {
    Teams teams;
    const char *in, *other;
    char *out;
    int64_t *indices;
    double divisor;
} LaneParameters;
