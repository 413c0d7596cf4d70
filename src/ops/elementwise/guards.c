/* What keeps infinities, NaN and rounding out of results that do not depend on them. Derivatives
 * and composed ops are built from these. */
#include "ops/common/algebra.h"

#include "kernels/complex_map.h"
#include "kernels/math/formulas.h"

SCALAR_COMPLEX_LOOPS(weigh_complex, T, 2, IS_NONZERO(b) ? complex_product(a, b) : (T)0);
NUMBER_KERNEL(weigh_kernel, 2, WEIGHED(a, b), a * b, SCALAR_COMPLEX_ENTRIES(weigh_complex));
SCALAR_COMPLEX_LOOPS(masked_product_complex, T, 2,
                     (IS_NONZERO(a) & IS_NONZERO(b)) ? complex_product(a, b) : (T)0);
FLOAT_KERNEL(masked_product_kernel, 2, MASKED_PRODUCT(a, b),
             SCALAR_COMPLEX_ENTRIES(masked_product_complex));

static Variable *weigh_vjp(Backward *b) {
    return b->input == 0 ? op_weigh(b->grad, b->saved[SLOT_B])
                         : op_weigh(b->saved[SLOT_A], b->grad);
}

static const Primitive weigh_op = {"MulBackward0", weigh_vjp, .kernel = &weigh_kernel,
                                   .saves = {USES_B, USES_A}};

Variable *op_weigh(Variable *x, Variable *weight) {
    return apply_binary(&weigh_op, x, weight);
}

static Variable *masked_product_vjp(Backward *b) {
    return apply_binary(&masked_product_op, b->grad, b->saved[1 - b->input]);
}

const Primitive masked_product_op = {"MulBackward0", masked_product_vjp,
                                     .kernel = &masked_product_kernel, .saves = {USES_B, USES_A}};

static void *call_known_within(const Call *call) {
    return PyBool_FromLong(
        known_within(call->args[0].tensor, call->args[1].real, call->args[2].real));
}

static void *call_known_finite(const Call *call) {
    const Variable *x = call->args[0].tensor;
    return PyBool_FromLong(known_within(x, 0, dtype_table[x->dtype].largest));
}

const OpDefinition guard_ops[] = {
    {"_weigh(input: Tensor, weight: Tensor) -> Tensor",
     "input * weight, but 0 where the weight is 0, even if input is infinite or NaN.", FUNCTION,
     call_elementwise, &weigh_op},
    {"_known_within(input: Tensor, low: float, high: float) -> bool",
     "Whether every magnitude is known to be from low to high, without waiting for a device.",
     FUNCTION, call_known_within},
    {"_known_finite(input: Tensor) -> bool", "As _known_within, for the whole range of the dtype.",
     FUNCTION, call_known_finite},
    {0},
};
