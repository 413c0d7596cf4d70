/* The gradient of a piecewise linear activation, as an op of the incoming gradient a, the saved
 * value b and perhaps a setting c. Its derivative by b is zero, and not absent. So, as in PyTorch,
 * the second derivative of a ReLU network is zeros, where it would otherwise be an unused input. */
#pragma once

#include "ops/common/elementwise.h"

static inline Variable *piecewise_vjp(Backward *b) {
    if (b->input == 1)
        return zero_gradient(b);
    return apply_elementwise(b->node->op,
                             (Variable *[]){b->grad, b->saved[SLOT_B], b->saved[SLOT_C]});
}

/* The formula may use no macro, which would be expanded before its text is kept for the GPU. */
#define PIECEWISE_GRADIENT(name, node_name, arity, formula)                                 \
    FLOAT_KERNEL(name##_kernel, arity, formula);                                              \
    static const Primitive name##_op = {node_name, piecewise_vjp, .kernel = &name##_kernel, \
                                        .saves = {USES_B | USES_C}}

/* `grad` may be NULL. */
ALWAYS_INLINE Variable *piecewise_gradient(Backward *b, const Primitive *op, Variable *grad,
                                           Variable *value, Variable *setting) {
    Variable *operands[] = {grad, value, setting};
    if (!grad)
        return NULL;
    return b->create_graph ? apply_elementwise(op, operands)
                           : map_new(op->kernel, grad->dtype, operands);
}
