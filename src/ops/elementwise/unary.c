/* Elementwise ops of one operand. In the fused gradient kernels, a is the incoming gradient and
 * b is the saved value. */
#include "ops/common/algebra.h"

#include "kernels/complex_map.h"
#include "kernels/math/formulas.h"
#include "kernels/math/table_math.h"
#include "ops/elementwise/piecewise.h"

/* neg */

COMPLEX_LOOPS(neg_complex, 1, -a);
NUMBER_KERNEL(neg_kernel, 1, -a, -a, COMPLEX_ENTRIES(neg_complex));

static Variable *neg_vjp(Backward *b) {
    return apply_to_gradient(b, &neg_op, NULL);
}

const Primitive neg_op = {"NegBackward0", neg_vjp, .kernel = &neg_kernel};

Variable *op_neg(Variable *x) {
    return apply_elementwise(&neg_op, &x);
}

/* sign */

ANY_KERNEL(sign_kernel, 1, (a > 0 ? (T)1 : 0) - (a < 0 ? (T)1 : 0), a > 0 ? 1 : -(a != 0), a != 0);

const Primitive sign_op = {"SignBackward0", zero_gradient, .kernel = &sign_kernel};

Variable *op_sign(Variable *x) {
    return apply_elementwise(&sign_op, &x);
}

/* abs, whose gradient at 0 is 0 */

LOOPS_ON_PARTS(abs_complex, hypot_op.kernel, 0, vector_hypot(RE(a), IM(a)));
NUMBER_KERNEL(abs_kernel, 1, REAL_FUNCTION(fabs)(a), a > 0 ? a : -a, .gives = GIVES_REAL,
              SCALAR_COMPLEX_ENTRIES(abs_complex));

static Variable *abs_vjp(Backward *b) {
    return op_mul(b->grad, temp(b, op_sgn(b->saved[SLOT_A])));
}

static Variable *abs_jvp(Forward *f) {
    Backward *b = &f->b;
    return op_real(times(b, f->tangents[0], conjugated(b, temp(b, op_sgn(f->in[0])))));
}

const Primitive abs_op = {"AbsBackward0", abs_vjp, .kernel = &abs_kernel, .saves = {USES_A},
                          .jvp = abs_jvp};

Variable *op_abs(Variable *x) {
    return apply_elementwise(&abs_op, &x);
}

/* reciprocal. Here and in rsqrt, the incoming gradient meets the result before the result meets
 * itself, since a power alone can leave the range. */

COMPLEX_LOOPS(reciprocal_complex, 1, complex_quotient((T)1, a));
FLOAT_KERNEL(reciprocal_kernel, 1, 1 / a, COMPLEX_ENTRIES(reciprocal_complex));

static Variable *reciprocal_vjp(Backward *b) {
    Variable *y = b->saved[SLOT_RESULT];
    return op_mul(times(b, temp(b, op_neg(b->grad)), y), y);
}

static FLOAT_FUNCTION(reciprocal, "ReciprocalBackward0", USES_RESULT);

/* sqrt */

GUARDED_COMPLEX_LOOPS(sqrt, has_tame_length, csqrt(a));
FLOAT_KERNEL(sqrt_kernel, 1, REAL_FUNCTION(sqrt)(a), COMPLEX_ENTRIES(sqrt_complex));
FLOAT_KERNEL(sqrt_gradient_kernel, 2, a / (2 * b));

static Variable *sqrt_vjp(Backward *b) {
    if (!b->create_graph)
        return fused_gradient(b, &sqrt_gradient_kernel, SLOT_RESULT);
    return op_div(b->grad, temp(b, op_mul(constant(b, 2), b->saved[SLOT_RESULT])));
}

static FLOAT_FUNCTION(sqrt, "SqrtBackward0", USES_RESULT);

/* rsqrt */

GUARDED_COMPLEX_LOOPS(rsqrt, has_tame_length, complex_power(a, -0.5));
FLOAT_KERNEL(rsqrt_kernel, 1, 1 / REAL_FUNCTION(sqrt)(a), COMPLEX_ENTRIES(rsqrt_complex));
FLOAT_KERNEL(rsqrt_gradient_kernel, 2, (T)-0.5 * a * b * b * b);

static Variable *rsqrt_vjp(Backward *b) {
    if (!b->create_graph)
        return fused_gradient(b, &rsqrt_gradient_kernel, SLOT_RESULT);
    Variable *y = b->saved[SLOT_RESULT];
    return op_mul(times(b, times(b, scaled(b, b->grad, -0.5), y), y), y);
}

FLOAT_FUNCTION(rsqrt, "RsqrtBackward0", USES_RESULT);

/* exp */

GUARDED_COMPLEX_LOOPS(exp, has_tame_exp, cexp(a));
TABLED_FLOAT_KERNEL(exp_kernel, 1, vector_exp(a), COMPLEX_ENTRIES(exp_complex));

static Variable *exp_vjp(Backward *b) {
    return apply_to_gradient(b, &mul_op, b->saved[SLOT_RESULT]);
}

static FLOAT_FUNCTION(exp, "ExpBackward0", USES_RESULT);

Variable *op_exp(Variable *x) {
    return apply_elementwise(&exp_op, &x);
}

/* expm1, whose result plus one would lose the left tail of the derivative */

GUARDED_COMPLEX_LOOPS(expm1, has_tame_exp, complex_expm1(a));
LONG_FLOAT_KERNEL(expm1_kernel, 1, vector_expm1(a), COMPLEX_ENTRIES(expm1_complex));

static Variable *expm1_vjp(Backward *b) {
    return op_mul(b->grad, temp(b, op_exp(b->saved[SLOT_A])));
}

static FLOAT_FUNCTION(expm1, "Expm1Backward0", USES_A);

/* log */

GUARDED_COMPLEX_LOOPS(log, has_tame_length, clog(a));
TABLED_FLOAT_KERNEL(log_kernel, 1, vector_log(a), COMPLEX_ENTRIES(log_complex));

static Variable *log_vjp(Backward *b) {
    return apply_to_gradient(b, &div_op, b->saved[SLOT_A]);
}

static FLOAT_FUNCTION(log, "LogBackward0", USES_A);

Variable *op_log(Variable *x) {
    return apply_elementwise(&log_op, &x);
}

/* log1p */

GUARDED_COMPLEX_LOOPS(log1p, is_tame_for_asin, complex_log1p(a));
LONG_FLOAT_KERNEL(log1p_kernel, 1, vector_log1p(a), COMPLEX_ENTRIES(log1p_complex));
FLOAT_KERNEL(log1p_gradient_kernel, 2, a / (b + 1));

static Variable *log1p_vjp(Backward *b) {
    if (!b->create_graph)
        return fused_gradient(b, &log1p_gradient_kernel, SLOT_A);
    return op_div(b->grad, temp(b, op_add(b->saved[SLOT_A], constant(b, 1))));
}

static FLOAT_FUNCTION(log1p, "Log1PBackward0", USES_A);

/* tanh */

GUARDED_COMPLEX_LOOPS(tanh, has_tame_exp, ctanh(a));
LONG_FLOAT_KERNEL(tanh_kernel, 1, vector_tanh(a), COMPLEX_ENTRIES(tanh_complex));
FLOAT_KERNEL(tanh_gradient_kernel, 2, (1 - b * b) * a);

static Variable *tanh_vjp(Backward *b) {
    if (!b->create_graph)
        return fused_gradient(b, &tanh_gradient_kernel, SLOT_RESULT);
    Variable *y = b->saved[SLOT_RESULT];
    return op_mul(temp(b, op_sub(constant(b, 1), temp(b, op_mul(y, y)))), b->grad);
}

FLOAT_FUNCTION(tanh, "TanhBackward0", USES_RESULT);

/* sigmoid */

GUARDED_COMPLEX_LOOPS(sigmoid, has_tame_exp, complex_sigmoid(a));
LONG_FLOAT_KERNEL(sigmoid_kernel, 1, vector_sigmoid(a), COMPLEX_ENTRIES(sigmoid_complex));
FLOAT_KERNEL(sigmoid_gradient_kernel, 2, (1 - b) * a * b);

static Variable *sigmoid_vjp(Backward *b) {
    if (!b->create_graph)
        return fused_gradient(b, &sigmoid_gradient_kernel, SLOT_RESULT);
    Variable *y = b->saved[SLOT_RESULT];
    return op_mul(temp(b, op_mul(temp(b, op_sub(constant(b, 1), y)), b->grad)), y);
}

FLOAT_FUNCTION(sigmoid, "SigmoidBackward0", USES_RESULT);

/* relu, whose gradient at 0 is 0. NaN passes through both ways. */

NUMBER_KERNEL(relu_kernel, 1, a < 0 ? 0 : a, a > 0 ? a : 0);
PIECEWISE_GRADIENT(relu_gradient, "ThresholdBackwardBackward0", 2, b <= 0 ? 0 : a);

static Variable *relu_vjp(Backward *b) {
    return piecewise_gradient(b, &relu_gradient_op, b->grad, b->saved[SLOT_RESULT], NULL);
}

const Primitive relu_op = {"ReluBackward0", relu_vjp, .kernel = &relu_kernel,
                           .saves = {USES_RESULT}};

/* bitwise_not */

BITWISE_KERNEL(invert_kernel, 1, ~a, !a);

const Primitive invert_op = {"invert", .kernel = &invert_kernel};

const OpDefinition unary_ops[] = {
    UNARY("neg", &neg_op, "The negative of each element."),
    UNARY("sign", &sign_op, "-1, 0 or 1, by the sign of each element."),
    UNARY("abs", &abs_op, "The absolute value of each element."),
    UNARY("reciprocal", &reciprocal_op, "1 / x for each element x."),
    UNARY("sqrt", &sqrt_op, "The square root of each element."),
    UNARY("rsqrt", &rsqrt_op, "1 / sqrt(x) for each element x."),
    UNARY("exp", &exp_op, "e to the power of each element."),
    UNARY("expm1", &expm1_op, "exp(x) - 1 for each element x, accurate for small x too."),
    UNARY("log", &log_op, "The natural logarithm of each element."),
    UNARY("log1p", &log1p_op, "log(1 + x) for each element x, accurate for small x too."),
    UNARY("tanh", &tanh_op, "The hyperbolic tangent of each element."),
    UNARY("sigmoid", &sigmoid_op, "1 / (1 + exp(-x)) for each element x."),
    UNARY("relu", &relu_op, "Each element, or 0 where it is negative."),
    UNARY("bitwise_not", &invert_op, "Each integer with its bits flipped, or each bool negated."),
    UNARY("negative", &neg_op, "Another name for neg."),
    UNARY("absolute", &abs_op, "Another name for abs."),
    {0},
};
