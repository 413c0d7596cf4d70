/* Keeping elements within bounds. In clamp NaN wins, whether it is an element or a bound, and an
 * element that equals a bound keeps the whole gradient. */
#include "ops/common/algebra.h"

#include "interop/numbers.h"
#include "kernels/math/formulas.h"
#include "ops/common/in_place.h"

NUMBER_KERNEL(clamp_kernel, 3, AT_MOST(AT_LEAST(a, b), c), AT_MOST(AT_LEAST(a, b), c));
ANY_KERNEL(clamp_min_kernel, 2, AT_LEAST(a, b), AT_LEAST(a, b), a || b);
ANY_KERNEL(clamp_max_kernel, 2, AT_MOST(a, b), AT_MOST(a, b), a && b);
/* For bounds that are not NaN. */
FLOAT_KERNEL(plain_clamp_kernel, 3, c < (b > a ? b : a) ? c : (b > a ? b : a));
FLOAT_KERNEL(replace_nans_kernel, 3,
             a != a
                 ? b
                 : REAL_FUNCTION(copysign)(REAL_FUNCTION(fabs)(a) < c ? REAL_FUNCTION(fabs)(a) : c,
                                           a));
FLOAT_KERNEL(if_ordered_kernel, 3, b <= c ? a : 0);

/* The gradient where low <= high, and 0 elsewhere. */
static Variable *if_ordered(Backward *b, Variable *gradient, Variable *low, Variable *high) {
    if (gradient && !b->create_graph)
        return map_new(&if_ordered_kernel, gradient->dtype, (Variable *[]){gradient, low, high});
    return op_where(temp(b, op_le(low, high)), gradient, constant(b, 0));
}

static Variable *clamp_vjp(Backward *b) {
    Variable *x = promoted(b, SLOT_A), *low = promoted(b, SLOT_B), *high = promoted(b, SLOT_C);
    if (!x || !low || !high)
        return NULL;
    if (b->input == 0)
        return if_ordered(b, temp(b, if_ordered(b, b->grad, low, x)), x, high);
    if (b->input == 1)
        return gradient_where(b,
                              temp(b, op_and(temp(b, op_lt(x, low)), temp(b, op_lt(low, high)))));
    return gradient_where(b, temp(b, op_or(temp(b, op_lt(high, x)), temp(b, op_lt(high, low)))));
}

static Variable *one_bound_gradient(Backward *b, Variable *low, Variable *high) {
    return b->input == 0 ? if_ordered(b, b->grad, low, high)
                         : gradient_where(b, temp(b, op_lt(high, low)));
}

static Variable *clamp_min_vjp(Backward *b) {
    return one_bound_gradient(b, b->saved[SLOT_B], b->saved[SLOT_A]);
}

static Variable *clamp_max_vjp(Backward *b) {
    return one_bound_gradient(b, b->saved[SLOT_A], b->saved[SLOT_B]);
}

/* A number that wrapped around would bound the wrong end. */
static bool check_bound(const Variable *bound, DType dtype) {
    if (!(bound->flags & IS_NUMBER))
        return true;
    Scalar value = number_value(bound);
    if (dtype == DTYPE_UINT8 && value.integer < 0)
        return fail(PyExc_RuntimeError, "the bound %lld does not fit dtype uint8",
                    (long long)value.integer);
    return scalar_check_fits(value, dtype);
}

static bool is_plain_bound(const Variable *bound) {
    return bound->flags & IS_NUMBER && !isnan(scalar_as_real(number_value(bound)));
}

static const Primitive clamp_op, plain_clamp_op, clamp_min_op, clamp_max_op;

static const Primitive *refine_clamp(Variable *const *operands, DType dtype) {
    if (!check_bound(operands[1], dtype) || !check_bound(operands[2], dtype))
        return NULL;
    const bool is_plain =
        dtype_is_float(dtype) && is_plain_bound(operands[1]) && is_plain_bound(operands[2]);
    return is_plain ? &plain_clamp_op : &clamp_op;
}

static const Primitive *refine_clamp_min(Variable *const *operands, DType dtype) {
    return check_bound(operands[1], dtype) ? &clamp_min_op : NULL;
}

static const Primitive *refine_clamp_max(Variable *const *operands, DType dtype) {
    return check_bound(operands[1], dtype) ? &clamp_max_op : NULL;
}

static const Primitive clamp_op = {"ClampBackward1", clamp_vjp, .kernel = &clamp_kernel,
                                   .saves = {USES_ALL, USES_ALL, USES_ALL}, .refine = refine_clamp};
static const Primitive plain_clamp_op = {"ClampBackward1", clamp_vjp, .kernel = &plain_clamp_kernel,
                                         .saves = {USES_ALL, USES_ALL, USES_ALL},
                                         .refine = refine_clamp};
static const Primitive clamp_min_op = {"ClampMinBackward0", clamp_min_vjp,
                                       .kernel = &clamp_min_kernel, .saves = {USES_BOTH, USES_BOTH},
                                       .refine = refine_clamp_min};
static const Primitive clamp_max_op = {"ClampMaxBackward0", clamp_max_vjp,
                                       .kernel = &clamp_max_kernel, .saves = {USES_BOTH, USES_BOTH},
                                       .refine = refine_clamp_max};

static void *call_clamp(const Call *call) {
    const Argument *low = &call->args[1], *high = &call->args[2];
    Variable *x = call->args[0].tensor;
    if (low->is_none && high->is_none)
        return fail(PyExc_RuntimeError, "min and max cannot both be None");
    if (high->is_none)
        return run_elementwise(call, &clamp_min_op, (Variable *[]){x, low->tensor});
    if (low->is_none)
        return run_elementwise(call, &clamp_max_op, (Variable *[]){x, high->tensor});
    return run_elementwise(call, &clamp_op, (Variable *[]){x, low->tensor, high->tensor});
}

static Variable *replace_nans_vjp(Backward *b) {
    Variable *size = function_of(b, &abs_op, b->saved[SLOT_A]);
    return if_ordered(b, size ? b->grad : NULL, size, b->saved[SLOT_C]);
}

static const Primitive replace_nans_op = {"NanToNumBackward0", replace_nans_vjp,
                                          .kernel = &replace_nans_kernel,
                                          .saves = {USES_A | USES_C}, .needs_float = true};

static void *call_replace_nans(const Call *call) {
    return run_with_numbers(
        call, &replace_nans_op,
        (Scalar[]){real_scalar(call->args[1].real), real_scalar(call->args[2].real)});
}

/* Consumes the result, which may be NULL, and puts the substitute where x is that infinity. */
static Variable *with_infinity_replaced(Variable *result, Variable *x, double infinity,
                                        const Argument *substitute) {
    if (!result || substitute->is_none)
        return result;
    Variable *found = apply_with_numbers(&eq_op, x, (Scalar[]){real_scalar(infinity)}, false);
    Variable *value = found ? variable_from_number(real_scalar(substitute->real)) : NULL;
    Py_SETREF(result, op_where(found, value, result));
    Py_XDECREF(found);
    Py_XDECREF(value);
    return result;
}

/* The substitutes are for NaN and the two infinities. In place, only the first may be given. */
static Variable *made_finite(Variable *x, const Argument *substitutes, bool in_place) {
    const Scalar numbers[] = {real_scalar(substitutes[0].is_none ? 0 : substitutes[0].real),
                              real_scalar(dtype_table[x->dtype].largest)};
    Variable *result = apply_with_numbers(&replace_nans_op, x, numbers, in_place);
    result = with_infinity_replaced(result, x, INFINITY, &substitutes[1]);
    return with_infinity_replaced(result, x, -INFINITY, &substitutes[2]);
}

static void *call_nan_to_num(const Call *call) {
    Variable *x = call->args[0].tensor;
    const Argument *substitutes = &call->args[1];
    const bool is_complex = dtype_is_complex(x->dtype);
    if (!dtype_is_inexact(x->dtype))
        return call->in_place ? assigned(x, variable_ref(x)) : op_clone(x);
    if (!is_complex && (!call->in_place || (substitutes[1].is_none && substitutes[2].is_none)))
        return made_finite(x, substitutes, call->in_place);
    /* The graph keeps the source, which an in-place form must not then overwrite. */
    Variable *source = call->in_place ? op_copy(x, NULL) : op_contiguous(x);
    if (is_complex)
        Py_XSETREF(source, op_view_as_real(source));
    Variable *result = source ? made_finite(source, substitutes, false) : NULL;
    Py_XDECREF(source);
    if (is_complex)
        Py_XSETREF(result, no_longer_a_view(op_as_complex(result)));
    return call->in_place ? assigned(x, result) : result;
}

/* fmax and fmin, in which NaN loses. A tie gives the first operand the whole gradient. */

FLOAT_KERNEL(fmax_kernel, 2, ((a >= b) | (b != b)) ? a : b);
FLOAT_KERNEL(fmin_kernel, 2, ((a <= b) | (b != b)) ? a : b);

static Variable *winner_gradient(Backward *b, Variable *low, Variable *high) {
    Variable *second = b->saved[SLOT_B];
    Variable *first_wins =
        temp(b, op_or(temp(b, op_le(low, high)), temp(b, op_ne(second, second))));
    return (b->input == 0 ? gradient_where : gradient_unless)(b, first_wins);
}

static Variable *fmax_vjp(Backward *b) {
    return winner_gradient(b, b->saved[SLOT_B], b->saved[SLOT_A]);
}

static Variable *fmin_vjp(Backward *b) {
    return winner_gradient(b, b->saved[SLOT_A], b->saved[SLOT_B]);
}

static const Primitive fmax_op, fmin_op;

static const Primitive *refine_fmax(Variable *const *Py_UNUSED(operands), DType dtype) {
    return dtype_is_inexact(dtype) ? &fmax_op : &maximum_op;
}

static const Primitive *refine_fmin(Variable *const *Py_UNUSED(operands), DType dtype) {
    return dtype_is_inexact(dtype) ? &fmin_op : &minimum_op;
}

static const Primitive fmax_op = {"FmaxBackward0", fmax_vjp, .kernel = &fmax_kernel,
                                  .saves = {USES_BOTH, USES_BOTH}, .refine = refine_fmax};
static const Primitive fmin_op = {"FminBackward0", fmin_vjp, .kernel = &fmin_kernel,
                                  .saves = {USES_BOTH, USES_BOTH}, .refine = refine_fmin};

#define CLAMP(name)                                                                            \
    {name "(input: Tensor, min: Operand | None = None, max: Operand | None = None) -> Tensor", \
     "Each element, raised to at least `min` and then lowered to at most `max`.", ALL_FORMS,   \
     call_clamp}

const OpDefinition clamp_ops[] = {
    CLAMP("clamp"),
    CLAMP("clip"),
    {"clamp_min(input: Tensor, min: Operand) -> Tensor", "Each element, raised to at least `min`.",
     ALL_FORMS, call_elementwise, &clamp_min_op},
    {"clamp_max(input: Tensor, max: Operand) -> Tensor", "Each element, lowered to at most `max`.",
     ALL_FORMS, call_elementwise, &clamp_max_op},
    {"fmax(input: Tensor, other: Tensor) -> Tensor",
     "The larger of each pair of elements, passing over NaN.", WITH_OUT, call_elementwise,
     &fmax_op},
    {"fmin(input: Tensor, other: Tensor) -> Tensor",
     "The smaller of each pair of elements, passing over NaN.", WITH_OUT, call_elementwise,
     &fmin_op},
    {"nan_to_num(input: Tensor, nan: float | None = 0.0, posinf: float | None = None, neginf: "
     "float | None = None) -> Tensor",
     "Replaces NaN, by default with 0, and infinities, by default with the extreme floats.",
     ALL_FORMS, call_nan_to_num},
    {"_replace_nans(input: Tensor, nan: float, limit: float) -> Tensor",
     "`nan` in place of each NaN, and the other elements clamped to [-limit, limit].", FUNCTION,
     call_replace_nans},
    {0},
};
