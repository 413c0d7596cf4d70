/* The parameters of the kernels along slices. */
#pragma once

#include "cuda/kernels/teams.h"

/* As in a DimJob. */
typedef struct {
    Teams teams;
    const char *in, *other;
    char *out;
    int64_t *indices;
    double divisor;
} DimParameters;
