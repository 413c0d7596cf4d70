/* The ops that take a Variable into a call of vmap and out of it. */
#pragma once

#include "dispatch/vmap.h"

/* As copy_into_level and copy_out_of_level, but recorded. Each is the other's gradient. */
Variable *op_into_level(Variable *x, Level level);
Variable *op_out_of_level(Variable *x, Level level);

/* Whether x's history ends in op_into_level. */
bool is_fresh_sample(const Variable *x);

/* A backward pass within a call of vmap is each sample's own. Once the call has ended, the samples'
 * gradients add up wherever they reach a value that they shared, which varied only over `kept`. */
bool needs_sum_over_samples(const Variable *grad, const Batch *kept);

/* Consumes `grad`, which may be NULL. */
Variable *sum_over_samples(Variable *grad, const Batch *kept);

/* For a gradient that Python code has made, perhaps of nothing batched. It counts once for each
 * sample of `batch` in that sum. Consumes it too. */
Variable *repeat_for_samples(Variable *grad, const Batch *batch);
