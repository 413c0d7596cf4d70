/* What every elementwise op shares: promotion, broadcasting, recording and the in-place form. */
#pragma once

#include "dispatch/launch.h"
#include "ops/common/vjp.h"

/* What a gradient uses, and where it finds it in Backward.saved. An op with three operands
 * cannot also save its result. */
enum { SLOT_A, SLOT_B, SLOT_C, SLOT_RESULT = SLOT_C };
enum { USES_A = 1, USES_B = 2, USES_C = 4, USES_RESULT = 8 };
enum { USES_BOTH = USES_A | USES_B, USES_ALL = USES_BOTH | USES_C };

typedef struct Elementwise {
    const MapKernel *kernel;
    Derivative derivative;    /* none for a result that is never a float */
    uint8_t uses[MAX_INPUTS]; /* by the gradient of each operand; nothing else is saved */
    bool needs_float;         /* integers and bools are converted to the default dtype */
    /* Optional: checks the operands (NULL if they are bad) and may choose another op for them. */
    const struct Elementwise *(*refine)(Variable *const *operands, DType dtype);
} Elementwise;

/* PyTorch's promotion: within a kind, dimensioned Variables outrank those with no dimensions, and
 * those outrank Python numbers. */
DType result_dtype(Variable *const *operands, Py_ssize_t count);

/* As for the ops of ops.h. If all operands are numbers, so is the result. */
Variable *elementwise(const Elementwise *op, Variable *const *operands);

/* The same, for an op of two operands. */
Variable *elementwise_binary(const Elementwise *op, Variable *a, Variable *b);

/* Writes the result into operands[0] and returns a new reference to that. */
Variable *elementwise_in_place(const Elementwise *op, Variable *const *operands);

/* Runs the form that the call asks for. */
void *run_elementwise(const Call *call, const Elementwise *op, Variable *const *operands);

/* For an OpDefinition whose detail is the Elementwise and whose parameters are its operands. */
void *call_elementwise(const Call *call);

/* Applies the op to x and then as many numbers as it has further operands. */
Variable *elementwise_with_numbers(const Elementwise *op, Variable *x, const Scalar *numbers,
                                   bool in_place);

/* The same, on the call's first argument and in the form that the call asks for. */
static inline void *run_with_numbers(const Call *call, const Elementwise *op,
                                     const Scalar *numbers) {
    return elementwise_with_numbers(op, call->args[0].tensor, numbers, call->in_place);
}

/* Defines `name`_op, a float function of one operand, from `name`_kernel and `name`_vjp. */
#define FLOAT_FUNCTION(name, node_name, uses) \
    const Elementwise name##_op = {           \
        &name##_kernel, {node_name, name##_vjp}, {uses}, .needs_float = true}

/* OpDefinitions with every form. Another name for an op is one more line with the same `op`. */
#define UNARY(name, op, doc) \
    {name "(input: Tensor) -> Tensor", doc, ALL_FORMS, call_elementwise, op}
#define BINARY(name, op, doc) \
    {name "(input: Tensor, other: Tensor) -> Tensor", doc, ALL_FORMS, call_elementwise, op}

/* kernel(grad, saved value): a derivative's whole formula in one pass, when nothing records. */
static inline Variable *fused_gradient(Backward *b, const MapKernel *kernel, int slot) {
    return map_new(kernel, b->grad->dtype, (Variable *[]){b->grad, b->saved[slot]});
}

/* The ops behind Python's operators. */
extern const Elementwise masked_fill_op, neg_op, abs_op, invert_op;
extern const Elementwise add_op, sub_op, mul_op, div_op, floor_divide_op, remainder_op, pow_op;
extern const Elementwise eq_op, ne_op, lt_op, le_op, gt_op, ge_op, and_op, or_op, xor_op;
extern const Elementwise left_shift_op, right_shift_op;

/* Those that other families build on. */
extern const Elementwise maximum_op, minimum_op;
/* MASKED_PRODUCT of kernels/math/formulas.h, and a division in which 0 / 0 is 0. */
extern const Elementwise masked_product_op, masked_div_op;
extern const Elementwise rsqrt_op, tanh_op, sigmoid_op, logsigmoid_op, ndtr_op, relu_op, hypot_op;
