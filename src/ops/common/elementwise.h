/* What every elementwise op shares: its in-place form, and its definition for Python. */
#pragma once

#include "ops/common/vjp.h"

/* Writes the result into operands[0] and returns a new reference to that. */
Variable *apply_in_place(const Primitive *op, Variable *const *operands);

/* Runs the form that the call asks for. */
void *run_elementwise(const Call *call, const Primitive *op, Variable *const *operands);

/* For an OpDefinition whose detail is the Primitive and whose parameters are its operands. */
void *call_elementwise(const Call *call);

/* Applies the op to x and then as many numbers as it has further operands. */
Variable *apply_with_numbers(const Primitive *op, Variable *x, const Scalar *numbers,
                             bool in_place);

/* The same, on the call's first argument and in the form that the call asks for. */
static inline void *run_with_numbers(const Call *call, const Primitive *op, const Scalar *numbers) {
    return apply_with_numbers(op, call->args[0].tensor, numbers, call->in_place);
}

/* Defines `name`_op, a float function of one operand, from `name`_kernel and `name`_vjp. */
#define FLOAT_FUNCTION(name, node_name, uses)                                                      \
    const Primitive name##_op = {node_name, name##_vjp, .kernel = &name##_kernel, .saves = {uses}, \
                                 .needs_float = true}

/* OpDefinitions with every form. Another name for an op is one more line with the same `op`. */
#define UNARY(name, op, doc) \
    {name "(input: Tensor) -> Tensor", doc, ALL_FORMS, call_elementwise, op}
#define BINARY(name, op, doc) \
    {name "(input: Tensor, other: Tensor) -> Tensor", doc, ALL_FORMS, call_elementwise, op}

/* These two may write their result over a gradient that nobody else can reach, so each must be the
 * vjp's last use of `grad`. */

/* op(grad, other), where `other` is NULL for an op of one operand. */
Variable *apply_to_gradient(Backward *b, const Primitive *op, Variable *other);

/* kernel(grad, saved value): a derivative's whole formula in one pass, when nothing records. */
Variable *fused_gradient(Backward *b, const MapKernel *kernel, int slot);

/* The ops behind Python's operators. */
extern const Primitive masked_fill_op, neg_op, abs_op, invert_op;
extern const Primitive add_op, sub_op, mul_op, div_op, floor_divide_op, remainder_op, pow_op;
extern const Primitive eq_op, ne_op, lt_op, le_op, gt_op, ge_op, and_op, or_op, xor_op;
extern const Primitive left_shift_op, right_shift_op;

/* Those that other families build on. */
extern const Primitive maximum_op, minimum_op;
/* MASKED_PRODUCT of kernels/math/formulas.h, and a division in which 0 / 0 is 0. */
extern const Primitive masked_product_op, masked_div_op;
extern const Primitive rsqrt_op, tanh_op, sigmoid_op, logsigmoid_op, ndtr_op, relu_op, hypot_op,
    atan2_op;
extern const Primitive sign_op, sin_op, cos_op;
