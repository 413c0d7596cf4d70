#pragma once

#include "kernels/layer_norm.h"
#include "ops/op.h"

/* layer_norm over the last `ndim` dimensions of floats, with no weight or bias. *statistics gets
 * those of kernels/layer_norm.h, with no history, as [STATISTIC_COUNT, the other dimensions]. It
 * is NULL on failure, and its values are unset if x is empty. */
Variable *op_standardize(Variable *x, int ndim, double eps, Variable **statistics);
