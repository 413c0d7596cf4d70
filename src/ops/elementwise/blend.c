/* Arithmetic of three operands: the steps of optimizers and of moving averages. */
#include "ops/elementwise/blend.h"

#include "interop/numbers.h"
#include "kernels/complex_map.h"
#include "kernels/math/formulas.h"
#include "ops/common/algebra.h"

/* lerp works from the nearer end, so that weights of 0 and 1 give the ends exactly. Where their
 * distance is not finite it adds up their shares, in which an end of no weight has no part. */

SCALAR_COMPLEX_LOOPS(lerp_complex, T, 3,
                     RE(c) < 0.5f ? a + complex_product(c, b - a)
                                  : b - complex_product((T)1 - c, b - a));
FLOAT_KERNEL(lerp_kernel, 3,
             !(REAL_FUNCTION(fabs)(b - a) < (T)INFINITY) ? WEIGHED(a, 1 - c) + WEIGHED(b, c)
             : REAL_FUNCTION(fabs)(c) < (T)0.5           ? a + c * (b - a)
                                                         : b - (b - a) * (1 - c),
             SCALAR_COMPLEX_ENTRIES(lerp_complex));
/* The same, for one weight that is known to be between 0 and 1/2, or from there to below 1. */
FLOAT_KERNEL(early_lerp_kernel, 3,
             REAL_FUNCTION(fabs)(b - a) < (T)INFINITY ? a + c * (b - a) : a * (1 - c) + b * c);
FLOAT_KERNEL(late_lerp_kernel, 3,
             REAL_FUNCTION(fabs)(b - a) < (T)INFINITY ? b - (b - a) * (1 - c)
                                                      : a * (1 - c) + b * c);

static Variable *lerp_vjp(Backward *b) {
    if (b->input == 2)
        return op_weigh(minus(b, b->saved[SLOT_B], b->saved[SLOT_A]), b->grad);
    Variable *weight = promoted(b, SLOT_C);
    return op_mul(b->grad, b->input == 0 ? one_minus(b, weight) : weight);
}

#define LERP(formula) \
    "LerpBackward1", lerp_vjp, .kernel = formula, .saves = {USES_C, USES_C, USES_BOTH}

static const Primitive *lerp_for(const Variable *weight, DType dtype) {
    static const Primitive any = {LERP(&lerp_kernel)}, early = {LERP(&early_lerp_kernel)},
                           late = {LERP(&late_lerp_kernel)};
    if (!(weight->flags & IS_NUMBER) || weight->dtype != DTYPE_FLOAT64 || dtype_is_complex(dtype))
        return &any; /* other dtypes are rare */
    const double exact = number_value(weight).real;
    const double rounded = BY_FLOAT(dtype, (float)exact, exact);
    return !(rounded > 0 && rounded < 1) ? &any : rounded < 0.5 ? &early : &late;
}

static void *call_lerp(const Call *call) {
    Variable *start = call->args[0].tensor, *end = call->args[1].tensor,
             *weight = call->args[2].tensor;
    const Variable *odd = end->dtype != start->dtype || !weight->ndim ? end : weight;
    if (odd->dtype != start->dtype)
        return fail(PyExc_RuntimeError, "%s must have input's dtype %s, not %s",
                    odd == end ? "end" : "weight", dtype_name(start->dtype),
                    dtype_name(odd->dtype));
    if (!dtype_is_inexact(start->dtype))
        return fail_unsupported_dtype(start->dtype);
    if (dtype_is_complex(weight->dtype) && !dtype_is_complex(start->dtype))
        return fail(PyExc_RuntimeError, "a complex weight cannot blend ends of %s",
                    dtype_name(start->dtype));
    return run_elementwise(call, lerp_for(weight, start->dtype),
                           (Variable *[]){start, end, weight});
}

/* addcmul and addcdiv. `value` is multiplied into the second operand beforehand. */

SCALAR_COMPLEX_LOOPS(addcmul_complex, T, 3, a + complex_product(b, c));
NUMBER_KERNEL(addcmul_kernel, 3, a + b * c, a + b * c, SCALAR_COMPLEX_ENTRIES(addcmul_complex));
SCALAR_COMPLEX_LOOPS(addcdiv_complex, T, 3, a + complex_quotient(b, c));
FLOAT_KERNEL(addcdiv_kernel, 3, a + b / c, SCALAR_COMPLEX_ENTRIES(addcdiv_complex));

static Variable *addcmul_vjp(Backward *b) {
    if (b->input == 0)
        return same_gradient(b);
    return op_mul(b->grad, b->saved[b->input == 1 ? SLOT_C : SLOT_B]);
}

static Variable *addcdiv_vjp(Backward *b) {
    if (b->input == 0)
        return same_gradient(b);
    Variable *bottom = promoted(b, SLOT_C);
    if (b->input == 1)
        return op_div(b->grad, bottom);
    return op_neg(over(b, times(b, b->grad, over(b, promoted(b, SLOT_B), bottom)), bottom));
}

const Primitive addcmul_op = {"AddcmulBackward0", addcmul_vjp, .kernel = &addcmul_kernel,
                              .saves = {0, USES_C, USES_B}};
static const Primitive addcdiv_op = {"AddcdivBackward0", addcdiv_vjp, .kernel = &addcdiv_kernel,
                                     .saves = {0, USES_C, USES_B | USES_C}};

static Variable *multiple_in_dtype(Variable *x, const Argument *given, DType dtype) {
    const bool is_complex = given->is_complex && dtype_is_complex(dtype);
    const Scalar value = given->is_complex ? real_scalar(RE(given->complex_number)) : given->number;
    if (!(given->is_complex ? complex_check_fits(given->complex_number, dtype)
                            : scalar_check_fits(value, dtype)))
        return NULL;
    Variable *cast = op_cast(x, dtype);
    if (!cast || (!is_complex && scalar_as_real(value) == 1))
        return cast;
    Variable *factor =
        is_complex ? number_operand(given) : variable_from_number(number_for(dtype, value));
    Variable *multiple = op_mul(cast, factor);
    Py_DECREF(cast);
    Py_XDECREF(factor);
    return multiple;
}

static void *call_add_combination(const Call *call) {
    Variable *operands[] = {call->args[0].tensor, call->args[1].tensor, call->args[2].tensor};
    if (call->detail == &addcdiv_op && !dtype_is_inexact(operands[1]->dtype) &&
        !dtype_is_inexact(operands[2]->dtype))
        return fail(PyExc_RuntimeError,
                    "tensor1 or tensor2 must be a float, but they are %s and %s",
                    dtype_name(operands[1]->dtype), dtype_name(operands[2]->dtype));
    DType dtype = result_dtype(operands, 3);
    if (dtype == DTYPE_BOOL)
        return fail_unsupported_dtype(dtype);
    if (!(operands[1] = multiple_in_dtype(operands[1], &call->args[3], dtype)))
        return NULL;
    void *result = run_elementwise(call, call->detail, operands);
    Py_DECREF(operands[1]);
    return result;
}

#define COMBINATION \
    "(input: Tensor, tensor1: Tensor, tensor2: Tensor, *, value: AnyNumber = 1) -> Tensor"

const OpDefinition blend_ops[] = {
    {"lerp(input: Tensor, end: Tensor, weight: Operand) -> Tensor",
     "input + weight * (end - input).", ALL_FORMS, call_lerp},
    {"addcmul" COMBINATION, "input + value * tensor1 * tensor2.", ALL_FORMS, call_add_combination,
     &addcmul_op},
    {"addcdiv" COMBINATION, "input + value * tensor1 / tensor2.", ALL_FORMS, call_add_combination,
     &addcdiv_op},
    {0},
};
