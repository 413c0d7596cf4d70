/* Copying slices in another order, for flip, roll and pad. */
#pragma once

#include "ops/op.h"

/* Copies a block of the given sizes from x to a fresh result of as many dimensions. `from` and `to`
 * count elements, and the steps through x may be zero or negative. */
bool copy_block(Variable *result, int64_t to, const Variable *x, int64_t from, const int64_t *sizes,
                const int64_t *steps);

Variable *op_flip(Variable *x, DimSet dims);
