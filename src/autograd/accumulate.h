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

/* variable.grad += grad. Consumes `grad`. */
bool accumulate_into_grad(Variable *variable, Variable *grad);
