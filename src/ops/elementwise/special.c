/* The error function, the normal distribution and the gamma function, with their relatives. */
#include "ops/common/algebra.h"

#include "kernels/math/formulas.h"
#include "kernels/math/vector_special.h"

/* factor * exp(rate * x^2) * the incoming gradient. */
static Variable *bell_gradient(Backward *b, Variable *x, double rate, double factor) {
    Variable *bell = temp(b, op_exp(scaled(b, times(b, x, x), rate)));
    return op_mul(b->grad, scaled(b, bell, factor));
}

/* The error function */

LONG_FLOAT_KERNEL(erf_kernel, 1, vector_erf(a));
LONG_FLOAT_KERNEL(erfc_kernel, 1, vector_erfc(a));
LONG_FLOAT_KERNEL(erfcx_kernel, 1, vector_erfcx(a));
GUARDED_FLOAT_KERNEL(erfinv_kernel, 1, vector_is_central(a), vector_erfinv(a), inverse_erf(a));

static Variable *erf_vjp(Backward *b) {
    return bell_gradient(b, b->saved[SLOT_A], -1, M_2_SQRTPI);
}

static Variable *erfc_vjp(Backward *b) {
    return bell_gradient(b, b->saved[SLOT_A], -1, -M_2_SQRTPI);
}

/* 2 x erfcx(x) - 2 / sqrt(pi), given x and erfcx(x). */
GUARDED_FLOAT_KERNEL(erfcx_slope_kernel, 2, !(a > FAR_TAIL), 2 * a * b - (T)M_2_SQRTPI,
                     -M_SQRT2 * b * normal_hazard_excess(M_SQRT2 * a));

static Variable *erfcx_slope_vjp(Backward *b) {
    return op_mul(b->grad, scaled(b, b->saved[1 - b->input], 2));
}

static Variable *erfcx_vjp(Backward *b) {
    static const Primitive slope_op = {"SpecialErfcxBackwardBackward0", erfcx_slope_vjp,
                                       .kernel = &erfcx_slope_kernel, .saves = {USES_B, USES_A}};
    return op_mul(b->grad, function_of_pair(b, &slope_op, b->saved[SLOT_A], b->saved[SLOT_RESULT]));
}

static const Primitive erfinv_op;

/* The result is computed again, since samplers go on to scale it in place. */
static Variable *erfinv_vjp(Backward *b) {
    return bell_gradient(b, function_of(b, &erfinv_op, b->saved[SLOT_A]), 1, 1 / M_2_SQRTPI);
}

static FLOAT_FUNCTION(erf, "ErfBackward0", USES_A);
static FLOAT_FUNCTION(erfc, "ErfcBackward0", USES_A);
static FLOAT_FUNCTION(erfcx, "SpecialErfcxBackward0", USES_A | USES_RESULT);
static FLOAT_FUNCTION(erfinv, "ErfinvBackward0", USES_A);

/* The normal distribution. log_ndtr's slope is an op of its own, since density / ndtr would be
 * 0 / 0 in the left tail. */

LONG_FLOAT_KERNEL(ndtr_kernel, 1, vector_normal_cdf(a));
GUARDED_FLOAT_KERNEL(ndtri_kernel, 1, vector_is_central(2 * a - 1), vector_normal_quantile(a),
                     normal_quantile(a));
QUICKENED_FLOAT_KERNEL(log_ndtr_kernel, 1, fabs(a) < 1e100, quick_log_normal_cdf(FUSES, a),
                       log_normal_cdf(a));
QUICKENED_FLOAT_KERNEL(log_ndtr_slope_kernel, 1, fabs(a) < 1e100,
                       2 * NORMAL_DENSITY_AT_ZERO / vector_erfcx(a * -M_SQRT1_2),
                       log_normal_cdf_slope(a));

static Variable *ndtr_vjp(Backward *b) {
    return bell_gradient(b, b->saved[SLOT_A], -0.5, NORMAL_DENSITY_AT_ZERO);
}

static Variable *ndtri_vjp(Backward *b) {
    return bell_gradient(b, b->saved[SLOT_RESULT], 0.5, 1 / NORMAL_DENSITY_AT_ZERO);
}

/* x plus the slope at x. */
GUARDED_FLOAT_KERNEL(excess_kernel, 2, !(a < -FAR_TAIL), a + b, normal_hazard_excess(-a));

static Variable *log_ndtr_slope_vjp(Backward *b) {
    static const Primitive excess_op = {"AddBackward0", same_gradient, .kernel = &excess_kernel};
    Variable *slope = b->saved[SLOT_RESULT];
    Variable *excess = function_of_pair(b, &excess_op, b->saved[SLOT_A], slope);
    return op_neg(times(b, b->grad, times(b, slope, excess)));
}

static FLOAT_FUNCTION(log_ndtr_slope, "SpecialLogNdtrBackwardBackward0", USES_A | USES_RESULT);

static Variable *log_ndtr_vjp(Backward *b) {
    return op_mul(b->grad, function_of(b, &log_ndtr_slope_op, b->saved[SLOT_A]));
}

FLOAT_FUNCTION(ndtr, "SpecialNdtrBackward0", USES_A);
static FLOAT_FUNCTION(ndtri, "SpecialNdtriBackward0", USES_RESULT);
static FLOAT_FUNCTION(log_ndtr, "SpecialLogNdtrBackward0", USES_A);

/* The gamma function. polygamma takes its order as a second operand. */

#define MAX_ORDER (1 << 23) /* float32 holds this, and the orders of its derivatives, exactly */

GUARDED_FLOAT_KERNEL(lgamma_kernel, 1, vector_is_finite_positive(a), vector_lgamma(a),
                     REAL_FUNCTION(lgamma)(a));
GUARDED_FLOAT_KERNEL(digamma_kernel, 1, vector_is_finite_positive(a), vector_digamma(a),
                     digamma(a));
QUICKENED_FLOAT_KERNEL(polygamma_kernel, 2, (a > 0) & (b == 1), quick_trigamma(FUSES, a),
                       polygamma(b, a));

static const Primitive digamma_op, polygamma_op;

static Variable *lgamma_vjp(Backward *b) {
    return op_mul(b->grad, function_of(b, &digamma_op, b->saved[SLOT_A]));
}

static Variable *digamma_vjp(Backward *b) {
    return op_mul(b->grad, with_number(b, &polygamma_op, b->saved[SLOT_A], 1));
}

static Variable *polygamma_vjp(Backward *b) {
    Variable *order = shifted(b, b->saved[SLOT_B], 1);
    return op_mul(b->grad, function_of_pair(b, &polygamma_op, b->saved[SLOT_A], order));
}

static FLOAT_FUNCTION(lgamma, "LgammaBackward0", USES_A);
static FLOAT_FUNCTION(digamma, "DigammaBackward0", USES_A);
static FLOAT_FUNCTION(polygamma, "PolygammaBackward0", USES_BOTH);

static void *call_polygamma_method(const Call *call) {
    int64_t order = call->args[1].integer;
    if (order < 0 || order > MAX_ORDER)
        return fail(PyExc_RuntimeError, "n must be from 0 to %d, not %lld", MAX_ORDER,
                    (long long)order);
    return run_with_numbers(call, &polygamma_op, (Scalar[]){integer_scalar(order)});
}

static void *call_polygamma(const Call *call) {
    return call_polygamma_method(&(Call){.args = {call->args[1], call->args[0]}});
}

#define SPECIAL(name, op, doc) \
    {"special." name "(input: Tensor) -> Tensor", doc, FUNCTION | OUT, call_elementwise, op}

const OpDefinition special_ops[] = {
    UNARY("erf", &erf_op, "The error function of each element."),
    UNARY("erfc", &erfc_op, "1 - erf(x) for each element x, accurate for large x too."),
    UNARY("erfinv", &erfinv_op, "The inverse of the error function, for each element."),
    SPECIAL("erfcx", &erfcx_op, "exp(x ** 2) * erfc(x) for each element x, even for large x."),
    SPECIAL("ndtr", &ndtr_op, "The standard normal distribution function of each element."),
    SPECIAL("ndtri", &ndtri_op, "The standard normal quantile of each element."),
    SPECIAL("log_ndtr", &log_ndtr_op, "The logarithm of ndtr, without its underflow."),
    UNARY("lgamma", &lgamma_op, "log(abs(gamma(x))) for each element x."),
    UNARY("digamma", &digamma_op, "The derivative of lgamma at each element."),
    {"polygamma(n: int, input: Tensor) -> Tensor",
     "The n-th derivative of digamma at each element.", FUNCTION | OUT, call_polygamma},
    {"polygamma(input: Tensor, n: int) -> Tensor",
     "The n-th derivative of digamma at each element.", METHOD | IN_PLACE, call_polygamma_method},
    {0},
};
