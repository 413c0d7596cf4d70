/* The parameters of the kernel for nll_loss. */
#pragma once

#include "cuda/kernels/fault.h"
#include "cuda/kernels/teams.h"
#include "kernels/nll_loss.h"

typedef struct {
    Teams teams; /* the samples make one slice */
    NllLossJob job;
    FaultSite fault;
} NllLossParameters;
