/* What all losses share: the choice of how the losses of the elements become the result. */
#pragma once

#include "ops/op.h"

typedef enum { LOSS_EACH, LOSS_MEAN, LOSS_SUM } LossReduction;

/* The deprecated flags, each a `bool | None`, override the name if either is given. */
#define LEGACY_FLAGS "size_average: bool | None = None, reduce: bool | None = None"
bool read_loss_reduction(const Argument *size_average, const Argument *reduce, const char *name,
                         LossReduction *result);

/* Consumes the losses, which may be NULL. */
Variable *reduce_losses(Variable *losses, LossReduction reduction);

/* x * factor, as op_weigh has it. Consumes x, which may be NULL. */
Variable *rescale(Variable *x, double factor);

/* Raises if a gradient would be wanted for x, which may be NULL. */
bool check_constant(Variable *x, const char *name);
