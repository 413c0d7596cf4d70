/* Elementwise arithmetic of two operands. */
#include "ops/elementwise/arithmetic.h"

#include "interop/numbers.h"
#include "kernels/complex_map.h"
#include "kernels/math/complex_powers.h"
#include "kernels/math/formulas.h"
#include "ops/common/elementwise.h"

/* add and sub. Their scaled forms take alpha as a third operand. */

COMPLEX_LOOPS(add_complex, 2, a + b);
ANY_KERNEL(add_kernel, 2, a + b, a + b, a || b, COMPLEX_ENTRIES(add_complex));
COMPLEX_LOOPS(add_scaled_complex, 3, a + complex_product(c, b));
ANY_KERNEL(add_scaled_kernel, 3, a + c * b, a + c * b, a || (b && c),
           COMPLEX_ENTRIES(add_scaled_complex));
COMPLEX_LOOPS(sub_complex, 2, a - b);
NUMBER_KERNEL(sub_kernel, 2, a - b, a - b, COMPLEX_ENTRIES(sub_complex));
COMPLEX_LOOPS(sub_scaled_complex, 3, a - complex_product(c, b));
NUMBER_KERNEL(sub_scaled_kernel, 3, a - c * b, a - c * b, COMPLEX_ENTRIES(sub_scaled_complex));

static Variable *add_scaled_vjp(Backward *b) {
    return b->input == 0 ? same_gradient(b) : op_mul(b->grad, b->saved[SLOT_C]);
}

static Variable *sub_vjp(Backward *b) {
    return b->input == 0 ? same_gradient(b) : apply_to_gradient(b, &neg_op, NULL);
}

static Variable *sub_scaled_vjp(Backward *b) {
    return b->input == 0 ? same_gradient(b) : op_neg(temp(b, add_scaled_vjp(b)));
}

static bool check_subtraction(Variable *const *operands) {
    return (operands[0]->dtype != DTYPE_BOOL && operands[1]->dtype != DTYPE_BOOL) ||
           fail(PyExc_RuntimeError, "cannot subtract with a bool operand; use ~ or ^ on masks");
}

static const Primitive *refine_sub(Variable *const *operands, DType Py_UNUSED(dtype)) {
    return check_subtraction(operands) ? &sub_op : NULL;
}

const Primitive add_op = {"AddBackward0", same_gradient, .kernel = &add_kernel};
const Primitive sub_op = {"SubBackward0", sub_vjp, .kernel = &sub_kernel, .refine = refine_sub};
static const Primitive add_scaled_op = {"AddBackward0", add_scaled_vjp,
                                        .kernel = &add_scaled_kernel, .saves = {0, USES_C}};
static const Primitive sub_scaled_op = {"SubBackward0", sub_scaled_vjp,
                                        .kernel = &sub_scaled_kernel, .saves = {0, USES_C}};

Variable *op_add(Variable *a, Variable *b) {
    return apply_elementwise(&add_op, (Variable *[]){a, b});
}

Variable *op_sub(Variable *a, Variable *b) {
    return apply_elementwise(&sub_op, (Variable *[]){a, b});
}

static void *call_add_or_sub(const Call *call) {
    const Primitive *op = call->detail;
    Variable *operands[] = {call->args[0].tensor, call->args[1].tensor, NULL};
    const Argument *given = &call->args[2];
    const Scalar alpha = given->number;
    const DTypeKind kind = UNLIKELY(given->is_complex) ? KIND_COMPLEX : alpha.kind;
    if (kind == KIND_INTEGER && alpha.integer == 1)
        return run_elementwise(call, op, operands);

    DType dtype = result_dtype(operands, 2);
    if (op == &sub_op && !check_subtraction(operands))
        return NULL;
    if (kind >= KIND_FLOAT ? dtype_kind(dtype) < kind : kind == KIND_BOOL && dtype != DTYPE_BOOL)
        return fail(PyExc_RuntimeError, "alpha cannot be a %s when the result is %s",
                    kind == KIND_COMPLEX ? "complex number"
                    : kind == KIND_FLOAT ? "float"
                                         : "bool",
                    dtype_name(dtype));
    operands[2] = dtype == DTYPE_BOOL ? variable_from_number(bool_scalar(alpha.integer))
                                      : number_operand(given);
    if (!operands[2])
        return NULL;
    void *result = run_elementwise(call, op == &add_op ? &add_scaled_op : &sub_scaled_op, operands);
    Py_DECREF(operands[2]);
    return result;
}

/* mul */

COMPLEX_LOOPS(mul_complex, 2, complex_product(a, b));
ANY_KERNEL(mul_kernel, 2, a * b, a * b, a && b, COMPLEX_ENTRIES(mul_complex));

static Variable *mul_vjp(Backward *b) {
    return apply_to_gradient(b, &mul_op, b->saved[b->input == 0 ? SLOT_B : SLOT_A]);
}

const Primitive mul_op = {"MulBackward0", mul_vjp, .kernel = &mul_kernel,
                          .saves = {USES_B, USES_A}};

Variable *op_mul(Variable *a, Variable *b) {
    return apply_elementwise(&mul_op, (Variable *[]){a, b});
}

/* div */

COMPLEX_LOOPS(div_complex, 2, complex_quotient(a, b));
FLOAT_KERNEL(div_kernel, 2, a / b, COMPLEX_ENTRIES(div_complex));
SCALAR_COMPLEX_LOOPS(masked_div_complex, T, 2,
                     (IS_NONZERO(a) | IS_NONZERO(b)) ? complex_quotient(a, b) : a);
FLOAT_KERNEL(masked_div_kernel, 2, a / (((a == 0) & (b == 0)) ? 1 : b),
             SCALAR_COMPLEX_ENTRIES(masked_div_complex));
/* In this order, nothing overflows unless the quotient or the gradient does. */
FLOAT_KERNEL(divisor_gradient_kernel, 3, -a * (b / c) / c);

static Variable *div_vjp(Backward *b) {
    Variable *top = b->saved[SLOT_A], *bottom = b->saved[SLOT_B];
    if (b->input == 0)
        return apply_to_gradient(b, &div_op, bottom);
    if (!b->create_graph)
        return map_new(&divisor_gradient_kernel, b->grad->dtype,
                       (Variable *[]){b->grad, top, bottom});
    return op_div(temp(b, op_mul(temp(b, op_neg(b->grad)), temp(b, op_div(top, bottom)))), bottom);
}

const Primitive div_op = {"DivBackward0", div_vjp, .kernel = &div_kernel,
                          .saves = {USES_B, USES_A | USES_B}, .needs_float = true};

const Primitive masked_div_op = {"DivBackward0", div_vjp, .kernel = &masked_div_kernel,
                                 .saves = {USES_B, USES_BOTH}, .needs_float = true};

Variable *op_div(Variable *a, Variable *b) {
    return apply_elementwise(&div_op, (Variable *[]){a, b});
}

/* Division with rounding, and remainder. These follow Python's // and %. Whether an integer
 * quotient is exact is hard to predict, so its formula does not branch on that. */

GUARDED_NUMBER_KERNEL(floor_divide_kernel, 2, vector_has_short_quotient(a, b),
                      vector_floor_divide(a, b), real_floored_quotient(a, b),
                      truncated_quotient(a, b) -
                          ((truncated_quotient(a, b) * b != a) & (((int64_t)a ^ b) >> 63)));
GUARDED_NUMBER_KERNEL(remainder_kernel, 2, vector_has_short_quotient(a, b), vector_remainder(a, b),
                      real_remainder(a, b), a - floored_quotient(a, b) * b);
GUARDED_NUMBER_KERNEL(fmod_kernel, 2, vector_has_short_quotient(a, b), vector_fmod(a, b),
                      REAL_FUNCTION(fmod)(a, b), a - truncated_quotient(a, b) * b);
LONG_NUMBER_KERNEL(trunc_divide_kernel, 2, REAL_FUNCTION(trunc)(a / b), truncated_quotient(a, b));

PREDICATE_KERNEL(is_zero_kernel, 1, a == 0, a == 0);

static bool check_divisor(Variable *const *operands, DType dtype, const char *op) {
    if (dtype_kind(dtype) != KIND_INTEGER || !operands[0]->numel)
        return true;
    const DeferredError error = {AS_RUNTIME_ERROR, op,
                                 "ZeroDivisionError: an integer divisor is 0"};
    bool found;
    return find_forbidden(&is_zero_kernel, dtype, operands[1], &error, &found) &&
           (!found ||
            fail(PyExc_RuntimeError, "ZeroDivisionError: an %s divisor is 0", dtype_name(dtype)));
}

static const Primitive trunc_divide_op;

static const Primitive *refine_floor_divide(Variable *const *operands, DType dtype) {
    return check_divisor(operands, dtype, "floor_divide") ? &floor_divide_op : NULL;
}

static const Primitive *refine_trunc_divide(Variable *const *operands, DType dtype) {
    return check_divisor(operands, dtype, "div") ? &trunc_divide_op : NULL;
}

static const Primitive *refine_remainder(Variable *const *operands, DType dtype) {
    return check_divisor(operands, dtype, "remainder") ? &remainder_op : NULL;
}

static const Primitive *refine_fmod(Variable *const *operands, DType dtype) {
    return check_divisor(operands, dtype, "fmod") ? &fmod_op : NULL;
}

static Variable *fmod_vjp(Backward *b) {
    if (b->input == 0)
        return same_gradient(b);
    return op_mul(temp(b, op_neg(b->grad)), temp(b, apply_elementwise(&trunc_divide_op, b->saved)));
}

static Variable *remainder_vjp(Backward *b) {
    if (b->input == 0)
        return same_gradient(b);
    return op_mul(temp(b, op_neg(b->grad)), temp(b, apply_elementwise(&floor_divide_op, b->saved)));
}

const Primitive floor_divide_op = {"DivBackward2", zero_gradient, .kernel = &floor_divide_kernel,
                                   .refine = refine_floor_divide};
static const Primitive trunc_divide_op = {
    "DivBackward2", zero_gradient, .kernel = &trunc_divide_kernel, .refine = refine_trunc_divide};
const Primitive remainder_op = {"RemainderBackward1", remainder_vjp, .kernel = &remainder_kernel,
                                .saves = {0, USES_A | USES_B}, .refine = refine_remainder};
const Primitive fmod_op = {"FmodBackward1", fmod_vjp, .kernel = &fmod_kernel,
                           .saves = {0, USES_BOTH}, .refine = refine_fmod};

static void *call_div(const Call *call) {
    const char *mode = call->args[2].is_none ? NULL : call->args[2].text;
    if (mode && strcmp(mode, "floor") && strcmp(mode, "trunc"))
        return fail(PyExc_RuntimeError, "rounding_mode must be None, 'trunc' or 'floor', not '%s'",
                    mode);
    const Primitive *op = !mode ? &div_op : mode[0] == 'f' ? &floor_divide_op : &trunc_divide_op;
    return run_elementwise(call, op, (Variable *[]){call->args[0].tensor, call->args[1].tensor});
}

/* pow */

GUARDED_COMPLEX_PAIR_LOOPS(pow, has_tame_power, complex_power(a, b));
LONG_NUMBER_KERNEL(pow_kernel, 2, vector_pow(a, b), integer_power(a, b),
                   COMPLEX_ENTRIES(pow_complex));
FLOAT_KERNEL(first_power_kernel, 2, a);
COMPLEX_LOOPS(square_complex, 2, complex_product(a, a));
FLOAT_KERNEL(square_kernel, 2, a * a, COMPLEX_ENTRIES(square_complex));
COMPLEX_LOOPS(cube_complex, 2, complex_product(complex_product(a, a), a));
FLOAT_KERNEL(cube_kernel, 2, a * a * a, COMPLEX_ENTRIES(cube_complex));
FLOAT_KERNEL(root_kernel, 2, REAL_FUNCTION(sqrt)(a));
FLOAT_KERNEL(inverse_root_kernel, 2, 1 / REAL_FUNCTION(sqrt)(a));
COMPLEX_LOOPS(inverse_complex, 2, complex_quotient((T)1, a));
FLOAT_KERNEL(inverse_kernel, 2, 1 / a, COMPLEX_ENTRIES(inverse_complex));
FLOAT_KERNEL(inverse_square_kernel, 2, 1 / (a * a));
FLOAT_KERNEL(square_gradient_kernel, 2, (2 * b) * a);

/* The gradient of x^0 is 0, even at x = 0. */
static Variable *base_gradient(Backward *b, Variable *base, Variable *exponent) {
    bool is_number = exponent->flags & IS_NUMBER && !dtype_is_complex(exponent->dtype);
    double number = is_number ? scalar_as_real(number_value(exponent)) : NAN;
    if (number == 0)
        return zero_gradient(b);
    if (number == 2 && !b->create_graph)
        return fused_gradient(b, &square_gradient_kernel, SLOT_A);
    if (!is_number)
        exponent = temp(b, op_cast(exponent, b->grad->dtype));
    Variable *lower_power =
        temp(b, op_pow(base, is_number ? constant(b, number - 1)
                                       : temp(b, op_sub(exponent, constant(b, 1)))));
    if (is_number)
        return op_mul(b->grad, temp(b, op_mul(exponent, lower_power)));
    return apply_binary(&masked_product_op, b->grad, temp(b, op_weigh(lower_power, exponent)));
}

/* The gradient of 0^y is 0 for y >= 0. */
static Variable *exponent_gradient(Backward *b, Variable *base, Variable *exponent) {
    Variable *zero = constant(b, 0);
    if (!(base->flags & IS_NUMBER) || dtype_is_complex(b->grad->dtype))
        base = temp(b, op_cast(base, b->grad->dtype));
    Variable *flat = temp(
        b, op_and(temp(b, op_eq(base, zero)), temp(b, op_le(zero, temp(b, op_real(exponent))))));
    Variable *slope = temp(b, op_mul(b->saved[SLOT_RESULT], temp(b, op_log(base))));
    return op_mul(b->grad, temp(b, op_where(flat, zero, slope)));
}

static Variable *pow_vjp(Backward *b) {
    return (b->input == 0 ? base_gradient : exponent_gradient)(b, b->saved[SLOT_A],
                                                               b->saved[SLOT_B]);
}

#define FIXED_POWER(formula) "PowBackward0", pow_vjp, .kernel = formula, .saves = {USES_A | USES_B}

static const Primitive *refine_pow(Variable *const *operands, DType dtype) {
    static const struct {
        double exponent;
        Primitive op;
    } shortcuts[] = {
        {2, {FIXED_POWER(&square_kernel)}},
        {1, {FIXED_POWER(&first_power_kernel)}},
        {3, {FIXED_POWER(&cube_kernel)}},
        {0.5, {FIXED_POWER(&root_kernel)}},
        {-0.5, {FIXED_POWER(&inverse_root_kernel)}},
        {-1, {FIXED_POWER(&inverse_kernel)}},
        {-2, {FIXED_POWER(&inverse_square_kernel)}},
    };
    static const Primitive any_fixed_power = {FIXED_POWER(&pow_kernel)};

    if (!(operands[1]->flags & IS_NUMBER) || operands[0]->flags & IS_NUMBER)
        return &pow_op;
    Scalar exponent = number_value(operands[1]);
    if (!dtype_is_inexact(dtype) && exponent.integer < 0)
        return fail(PyExc_RuntimeError, "integers cannot be raised to the negative power %lld",
                    (long long)exponent.integer);
    if (!dtype_is_inexact(dtype))
        return scalar_check_fits(exponent, dtype) ? &any_fixed_power : NULL;
    const bool is_complex = dtype_is_complex(dtype);
    if (UNLIKELY(is_complex) && IM(complex_number_value(operands[1])) != 0)
        return &any_fixed_power;
    for (int i = 0; i < COUNT_OF(shortcuts); i++)
        if (shortcuts[i].exponent == scalar_as_real(exponent) &&
            (!is_complex || shortcuts[i].op.kernel->loops[cpu_target][dtype]))
            return &shortcuts[i].op;
    return &any_fixed_power;
}

const Primitive pow_op = {"PowBackward1", pow_vjp, .kernel = &pow_kernel,
                          .saves = {USES_A | USES_B, USES_A | USES_B | USES_RESULT},
                          .refine = refine_pow};

Variable *op_pow(Variable *a, Variable *b) {
    return apply_elementwise(&pow_op, (Variable *[]){a, b});
}

static void *call_square(const Call *call) {
    return run_with_numbers(call, &pow_op, (Scalar[]){integer_scalar(2)});
}

#define OPERANDS "(input: Operand, other: Operand"

const OpDefinition arithmetic_ops[] = {
    {"add" OPERANDS ", *, alpha: AnyNumber = 1) -> Tensor", "input + alpha * other.", ALL_FORMS,
     call_add_or_sub, &add_op},
    {"sub" OPERANDS ", *, alpha: AnyNumber = 1) -> Tensor", "input - alpha * other.", ALL_FORMS,
     call_add_or_sub, &sub_op},
    {"mul" OPERANDS ") -> Tensor", "input * other.", ALL_FORMS, call_elementwise, &mul_op},
    {"div" OPERANDS ", *, rounding_mode: str | None = None) -> Tensor",
     "input / other, rounded to an integer if rounding_mode is 'trunc' or 'floor'.", ALL_FORMS,
     call_div},
    {"true_divide" OPERANDS ") -> Tensor", "input / other, as a float.", ALL_FORMS,
     call_elementwise, &div_op},
    {"floor_divide" OPERANDS ") -> Tensor", "input // other.", ALL_FORMS, call_elementwise,
     &floor_divide_op},
    {"remainder" OPERANDS ") -> Tensor", "input % other, which has the sign of other.", ALL_FORMS,
     call_elementwise, &remainder_op},
    {"fmod(input: Tensor, other: Operand) -> Tensor",
     "The remainder of input / other that has the sign of input.", ALL_FORMS, call_elementwise,
     &fmod_op},
    {"pow(input: Operand, exponent: Operand) -> Tensor", "input ** exponent.", ALL_FORMS,
     call_elementwise, &pow_op},
    {"square(input: Tensor) -> Tensor", "input ** 2.", ALL_FORMS, call_square},
    {"subtract" OPERANDS ", *, alpha: AnyNumber = 1) -> Tensor", "Another name for sub.", ALL_FORMS,
     call_add_or_sub, &sub_op},
    {"multiply" OPERANDS ") -> Tensor", "Another name for mul.", ALL_FORMS, call_elementwise,
     &mul_op},
    {"divide" OPERANDS ", *, rounding_mode: str | None = None) -> Tensor", "Another name for div.",
     ALL_FORMS, call_div},
    {0},
};
