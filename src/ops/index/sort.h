/* The steps of sorting, which searching shares. */
#pragma once

#include "kernels/cpu/index/ordering.h"
#include "ops/index/plan.h"

/* The indices along `dim` of the elements that have these ranks. */
Variable *rank_indices(Variable *x, int dim, Ranks ranks);

/* Gathers along `dim`, and records that as `op`. The indices may be NULL. */
Variable *values_at(Variable *x, int dim, Variable *indices, const Primitive *op);

/* The elements as a vector with no history. */
Variable *flat_values(Variable *x);
