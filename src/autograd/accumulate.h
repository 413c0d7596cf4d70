/* Adding gradients up, and making them suit what they are gradients of. */
#pragma once

#include "graph/history.h"
#include "ops/create/samples.h"

static inline bool gradient_suits(const Variable *grad, const OutputInfo *info) {
    return grad->dtype == info->dtype && grad->device == info->device &&
           shape_equal(shape_of(grad), output_shape(info));
}

static inline bool needs_conforming(const Variable *grad, const OutputInfo *info) {
    return !gradient_suits(grad, info) ||
           (UNLIKELY(is_batched(grad)) && needs_sum_over_samples(grad, info->batch));
}

/* Undoes broadcasting, promotion and sharing between samples. Consumes `grad`. */
Variable *conform_gradient(Variable *grad, const OutputInfo *info);

/* *total += addend, where *total may be NULL. Consumes the addend. */
bool add_gradient(Variable **total, Variable *addend);

/* For users' code, which flattens a gradient with view(-1) and writes to it, wherever PyTorch's
 * formula happens to allow that. Ours are expanded or transposed in other places. */
Variable *contiguous_gradient(Variable *grad);

/* As that, for a result of autograd.grad, which also shares no memory. Consumes `grad`. */
Variable *gradient_of_its_own(Variable *grad);

/* variable.grad += grad. Consumes `grad`. */
bool accumulate_into_grad(Variable *variable, Variable *grad);
