/* The parameters of the kernel for layer_norm and rms_norm. */
#pragma once

#include "cuda/kernels/teams.h"
#include "kernels/layer_norm.h"

typedef struct {
    Teams teams;
    LayerNormJob job;
} LayerNormParameters;
