/* The circular and hyperbolic functions and their inverses. tanh is in unary.c. */
#include "ops/common/algebra.h"

#include "kernels/complex_map.h"
#include "kernels/math/formulas.h"
#include "ops/reduce/lengths.h"

/* sin, cos and tan leave very large angles to the C library. */

GUARDED_COMPLEX_LOOPS(sin, has_tame_sin, csin(a));
GUARDED_FLOAT_KERNEL(sin_kernel, 1, vector_is_moderate_angle(a), vector_sin(a),
                     REAL_FUNCTION(sin)(a), COMPLEX_ENTRIES(sin_complex));
GUARDED_COMPLEX_LOOPS(cos, has_tame_sin, ccos(a));
GUARDED_FLOAT_KERNEL(cos_kernel, 1, vector_is_moderate_angle(a), vector_cos(a),
                     REAL_FUNCTION(cos)(a), COMPLEX_ENTRIES(cos_complex));
GUARDED_COMPLEX_LOOPS(tan, has_tame_sin, ctan(a));
GUARDED_FLOAT_KERNEL(tan_kernel, 1, vector_is_moderate_angle(a), vector_tan(a),
                     REAL_FUNCTION(tan)(a), COMPLEX_ENTRIES(tan_complex));

static const Primitive sinh_op, cosh_op;

static Variable *sin_vjp(Backward *b) {
    return op_mul(b->grad, function_of(b, &cos_op, b->saved[SLOT_A]));
}

static Variable *cos_vjp(Backward *b) {
    return op_neg(times(b, b->grad, function_of(b, &sin_op, b->saved[SLOT_A])));
}

FLOAT_FUNCTION(sin, "SinBackward0", USES_A);
FLOAT_FUNCTION(cos, "CosBackward0", USES_A);

GUARDED_COMPLEX_LOOPS(asin, is_tame_for_asin, casin(a));
LONG_FLOAT_KERNEL(asin_kernel, 1, vector_asin(a), COMPLEX_ENTRIES(asin_complex));
GUARDED_COMPLEX_LOOPS(acos, is_tame_for_asin, cacos(a));
LONG_FLOAT_KERNEL(acos_kernel, 1, vector_acos(a), COMPLEX_ENTRIES(acos_complex));
GUARDED_COMPLEX_LOOPS(atan, is_tame_for_atan, catan(a));
LONG_FLOAT_KERNEL(atan_kernel, 1, vector_atan(a), COMPLEX_ENTRIES(atan_complex));
GUARDED_COMPLEX_LOOPS(sinh, has_tame_exp, csinh(a));
LONG_FLOAT_KERNEL(sinh_kernel, 1, vector_sinh(a), COMPLEX_ENTRIES(sinh_complex));
GUARDED_COMPLEX_LOOPS(cosh, has_tame_exp, ccosh(a));
LONG_FLOAT_KERNEL(cosh_kernel, 1, vector_cosh(a), COMPLEX_ENTRIES(cosh_complex));
GUARDED_COMPLEX_LOOPS(asinh, is_tame_for_atan, casinh(a));
LONG_FLOAT_KERNEL(asinh_kernel, 1, vector_asinh(a), COMPLEX_ENTRIES(asinh_complex));
GUARDED_COMPLEX_LOOPS(acosh, is_tame_for_asin, cacosh(a));
LONG_FLOAT_KERNEL(acosh_kernel, 1, vector_acosh(a), COMPLEX_ENTRIES(acosh_complex));
GUARDED_COMPLEX_LOOPS(atanh, is_tame_for_asin, catanh(a));
LONG_FLOAT_KERNEL(atanh_kernel, 1, vector_atanh(a), COMPLEX_ENTRIES(atanh_complex));
LONG_FLOAT_KERNEL(atan2_kernel, 2, vector_atan2(a, b));
LONG_FLOAT_KERNEL(hypot_kernel, 2, vector_hypot(a, b));

static Variable *one_plus_square(Backward *b, Variable *x) {
    return shifted(b, times(b, x, x), 1);
}

/* In factors, which do not cancel near 1 and -1. */
static Variable *one_minus_square(Backward *b, Variable *x) {
    return times(b, one_minus(b, x), shifted(b, x, 1));
}

static Variable *tan_vjp(Backward *b) {
    return op_mul(b->grad, one_plus_square(b, b->saved[SLOT_RESULT]));
}

static Variable *asin_vjp(Backward *b) {
    return op_mul(b->grad, function_of(b, &rsqrt_op, one_minus_square(b, b->saved[SLOT_A])));
}

static Variable *acos_vjp(Backward *b) {
    return op_neg(temp(b, asin_vjp(b)));
}

static Variable *atan_vjp(Backward *b) {
    return op_div(b->grad, one_plus_square(b, b->saved[SLOT_A]));
}

static Variable *sinh_vjp(Backward *b) {
    return op_mul(b->grad, function_of(b, &cosh_op, b->saved[SLOT_A]));
}

static Variable *cosh_vjp(Backward *b) {
    return op_mul(b->grad, function_of(b, &sinh_op, b->saved[SLOT_A]));
}

/* This and the next never square a real x, which could overflow. */
static Variable *asinh_vjp(Backward *b) {
    if (dtype_is_complex(b->grad->dtype))
        return op_mul(b->grad, function_of(b, &rsqrt_op, one_plus_square(b, b->saved[SLOT_A])));
    return op_div(b->grad, with_number(b, &hypot_op, b->saved[SLOT_A], 1));
}

static Variable *acosh_vjp(Backward *b) {
    Variable *x = b->saved[SLOT_A];
    return op_mul(b->grad, times(b, function_of(b, &rsqrt_op, shifted(b, x, -1)),
                                 function_of(b, &rsqrt_op, shifted(b, x, 1))));
}

static Variable *atanh_vjp(Backward *b) {
    return op_div(b->grad, one_minus_square(b, b->saved[SLOT_A]));
}

/* 0 at the origin. */
static Variable *atan2_vjp(Backward *b) {
    Variable *y = promoted(b, SLOT_A), *x = promoted(b, SLOT_B);
    Variable *radius = function_of_pair(b, &hypot_op, y, x);
    radius = temp(b, op_where(with_number(b, &eq_op, radius, 0), constant(b, 1), radius));
    Variable *side = b->input == 0 ? x : function_of(b, &neg_op, y);
    return op_div(times(b, b->grad, over(b, side, radius)), radius);
}

/* 0 at the origin, as for a norm. */
static Variable *hypot_vjp(Backward *b) {
    Variable *side = b->saved[b->input], *length = b->saved[SLOT_RESULT];
    if (b->create_graph)
        return recorded_length_gradient(b, side, length, 0);
    return op_mul(b->grad, function_of_pair(b, &masked_div_op, side, length));
}

static FLOAT_FUNCTION(tan, "TanBackward0", USES_RESULT);
static FLOAT_FUNCTION(asin, "AsinBackward0", USES_A);
static FLOAT_FUNCTION(acos, "AcosBackward0", USES_A);
static FLOAT_FUNCTION(atan, "AtanBackward0", USES_A);
static FLOAT_FUNCTION(sinh, "SinhBackward0", USES_A);
static FLOAT_FUNCTION(cosh, "CoshBackward0", USES_A);
static FLOAT_FUNCTION(asinh, "AsinhBackward0", USES_A);
static FLOAT_FUNCTION(acosh, "AcoshBackward0", USES_A);
static FLOAT_FUNCTION(atanh, "AtanhBackward0", USES_A);
const Primitive atan2_op = {"Atan2Backward0", atan2_vjp, .kernel = &atan2_kernel,
                            .saves = {USES_BOTH, USES_BOTH}, .needs_float = true};
const Primitive hypot_op = {"HypotBackward0", hypot_vjp, .kernel = &hypot_kernel, .jvp = length_jvp,
                            .saves = {USES_A | USES_RESULT, USES_B | USES_RESULT}};

const OpDefinition trigonometry_ops[] = {
    UNARY("sin", &sin_op, "The sine of each element, an angle in radians."),
    UNARY("cos", &cos_op, "The cosine of each element, an angle in radians."),
    UNARY("tan", &tan_op, "The tangent of each element, an angle in radians."),
    UNARY("asin", &asin_op, "The inverse sine of each element, in radians."),
    UNARY("acos", &acos_op, "The inverse cosine of each element, in radians."),
    UNARY("atan", &atan_op, "The inverse tangent of each element, in radians."),
    UNARY("sinh", &sinh_op, "The hyperbolic sine of each element."),
    UNARY("cosh", &cosh_op, "The hyperbolic cosine of each element."),
    UNARY("asinh", &asinh_op, "The inverse hyperbolic sine of each element."),
    UNARY("acosh", &acosh_op, "The inverse hyperbolic cosine of each element."),
    UNARY("atanh", &atanh_op, "The inverse hyperbolic tangent of each element."),
    BINARY("atan2", &atan2_op, "The angle of the point (other, input), from -pi to pi."),
    BINARY("hypot", &hypot_op, "sqrt(input ** 2 + other ** 2), without overflow on the way."),
    UNARY("arcsin", &asin_op, "Another name for asin."),
    UNARY("arccos", &acos_op, "Another name for acos."),
    UNARY("arctan", &atan_op, "Another name for atan."),
    UNARY("arcsinh", &asinh_op, "Another name for asinh."),
    UNARY("arccosh", &acosh_op, "Another name for acosh."),
    UNARY("arctanh", &atanh_op, "Another name for atanh."),
    BINARY("arctan2", &atan2_op, "Another name for atan2."),
    {0},
};
