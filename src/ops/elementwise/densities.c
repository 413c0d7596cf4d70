/* The formulas of varlib.distributions that sit in inner loops, or that plain ops would round
 * badly, each as one node of the graph. */
#include "ops/elementwise/stirling.h"

#include "kernels/math/formulas.h"

/* The normal log-density at a distance a from the mean, with standard deviation b. It takes the
 * distance so that the value and the mean are not saved, and may be written to later. */

LONG_FLOAT_KERNEL(normal_kernel, 2,
                  (T)-0.5 * (a / b) * (a / b) - (vector_log(b) + (T)LOG_SQRT_2PI));

/* c is the incoming gradient. */
FLOAT_KERNEL(normal_distance_gradient_kernel, 3, -c * (a / b) / b);
FLOAT_KERNEL(normal_scale_gradient_kernel, 3, c * ((a / b) * (a / b) - 1) / b);

static Variable *normal_vjp(Backward *b) {
    if (!b->create_graph)
        return map_new(b->input ? &normal_scale_gradient_kernel : &normal_distance_gradient_kernel,
                       b->grad->dtype, (Variable *[]){b->saved[SLOT_A], b->saved[SLOT_B], b->grad});
    Variable *scale = promoted(b, SLOT_B), *z = over(b, promoted(b, SLOT_A), scale);
    Variable *top = b->input ? shifted(b, times(b, z, z), -1) : temp(b, op_neg(z));
    return op_mul(b->grad, over(b, top, scale));
}

static const Primitive normal_op = {"NormalLogProbBackward0", normal_vjp, .kernel = &normal_kernel,
                                    .saves = {USES_BOTH, USES_BOTH}, .needs_float = true};

/* The divergence of one normal distribution from another. Their means are a apart, and their
 * standard deviations are b and c. */

LONG_FLOAT_KERNEL(normal_kl_kernel, 3,
                  vector_unit_deviance(b, c) +
                      (T)0.5 * (((b - c) / c) * ((b - c) / c) + (a / c) * (a / c)));

FLOAT_KERNEL(normal_kl_distance_slope_kernel, 3, a / c / c);
FLOAT_KERNEL(normal_kl_first_slope_kernel, 3, ((b - c) / c) * (1 / b + 1 / c));
FLOAT_KERNEL(normal_kl_second_slope_kernel, 3,
             -(((b - c) / c) * (b / c + 1) + (a / c) * (a / c)) / c);

static Variable *normal_kl_vjp(Backward *b) {
    static const MapKernel *const slopes[] = {&normal_kl_distance_slope_kernel,
                                              &normal_kl_first_slope_kernel,
                                              &normal_kl_second_slope_kernel};
    if (!b->create_graph)
        return chained(b, temp(b, map_new(slopes[b->input], b->grad->dtype, b->saved)));
    Variable *first = promoted(b, SLOT_B), *second = promoted(b, SLOT_C);
    Variable *shift = over(b, promoted(b, SLOT_A), second);
    if (b->input == 0)
        return chained(b, over(b, shift, second));
    Variable *gap = function_of_pair(b, &relative_gap_op, first, second);
    Variable *stretch = times(b, gap, shifted(b, gap, 2)); /* the ratio of the variances, less 1 */
    if (b->input == 1)
        return chained(b, over(b, stretch, first));
    return chained(b, scaled(b, over(b, plus(b, stretch, times(b, shift, shift)), second), -1));
}

static const Primitive normal_kl_op = {
    "NormalKlBackward0", normal_kl_vjp, .kernel = &normal_kl_kernel,
    .saves = {USES_ALL, USES_ALL, USES_ALL}, .needs_float = true};

/* -p log(p), from a = log(p). It and its slope are 0 where p is. */

LONG_FLOAT_KERNEL(entropy_kernel, 1, a == -INFINITY ? 0 : -a * vector_exp(a));
LONG_FLOAT_KERNEL(entropy_gradient_kernel, 2, b == -INFINITY ? 0 : a * (-1 - b) * vector_exp(b));

static Variable *entropy_vjp(Backward *b) {
    if (!b->create_graph)
        return fused_gradient(b, &entropy_gradient_kernel, SLOT_A);
    Variable *log_p = b->saved[SLOT_A];
    Variable *is_impossible = temp(b, op_eq(log_p, constant(b, -INFINITY)));
    Variable *finite = temp(b, op_where(is_impossible, constant(b, 0), log_p));
    return op_mul(b->grad, times(b, minus(b, constant(b, -1), finite), temp(b, op_exp(log_p))));
}

static FLOAT_FUNCTION(entropy, "EntropyTermsBackward0", USES_A);

/* The entropy of one trial, from its log-odds. */

LONG_FLOAT_KERNEL(binary_entropy_kernel, 1, vector_binary_entropy(a));

static Variable *binary_entropy_vjp(Backward *b) {
    Variable *logit = b->saved[SLOT_A], *opposite = temp(b, op_neg(logit));
    Variable *variance =
        times(b, function_of(b, &sigmoid_op, logit), function_of(b, &sigmoid_op, opposite));
    return op_mul(b->grad, temp(b, op_weigh(opposite, variance)));
}

static FLOAT_FUNCTION(binary_entropy, "BinaryEntropyBackward0", USES_A);

/* The Poisson log-mass of a count a, at the rate b. */

GUARDED_FLOAT_KERNEL(poisson_kernel, 2, (a >= 0) & (a < (T)INFINITY), vector_poisson_log_mass(a, b),
                     a * log(b) - b - lgamma(a + 1.0));

static Variable *poisson_vjp(Backward *b) {
    Variable *count = promoted(b, SLOT_A), *rate = promoted(b, SLOT_B);
    if (b->input == 1)
        return chained(b, function_of_pair(b, &relative_gap_op, count, rate));
    Variable *next = shifted(b, count, 1);
    return chained(b, plus(b, function_of_pair(b, &log_quotient_op, rate, next),
                           function_of(b, &digamma_rest_op, next)));
}

static const Primitive poisson_op = {"PoissonLogProbBackward0", poisson_vjp,
                                     .kernel = &poisson_kernel, .saves = {USES_BOTH, USES_BOTH},
                                     .needs_float = true};

/* The binomial log-mass of a successes in b trials, whose log-odds are c. */

GUARDED_FLOAT_KERNEL(binomial_kernel, 3, vector_is_plain_binomial(a, b, c),
                     vector_binomial_log_mass(a, b, c),
                     lgamma(b + 1.0) - lgamma(a + 1.0) - lgamma((double)b - a + 1) -
                         WEIGHED(vector_softplus(-c), a) - WEIGHED(vector_softplus(c), b - a));

LONG_FLOAT_KERNEL(binomial_slope_kernel, 3, a * vector_sigmoid(-c) - (b - a) * vector_sigmoid(c));

/* digamma(x + 1) - digamma(y + 1). */
static Variable *digamma_gap(Backward *b, Variable *x, Variable *y) {
    x = shifted(b, x, 1), y = shifted(b, y, 1);
    Variable *rests =
        minus(b, function_of(b, &digamma_rest_op, y), function_of(b, &digamma_rest_op, x));
    return plus(b, function_of_pair(b, &log_quotient_op, x, y), rests);
}

static Variable *binomial_vjp(Backward *b) {
    if (b->input == 2 && !b->create_graph)
        return op_mul(b->grad, temp(b, map_new(&binomial_slope_kernel, b->grad->dtype, b->saved)));
    /* The slopes by the two counts need their difference unrounded. */
    DType dtype = b->input == 2 ? b->grad->dtype : DTYPE_FLOAT64;
    Variable *count = temp(b, op_cast(b->saved[SLOT_A], dtype));
    Variable *trials = temp(b, op_cast(b->saved[SLOT_B], dtype));
    Variable *logit = promoted(b, SLOT_C), *failures = minus(b, trials, count);
    if (b->input == 0)
        return chained(b, plus(b, digamma_gap(b, failures, count), logit));
    Variable *opposite = temp(b, op_neg(logit));
    if (b->input == 1)
        return chained(
            b, plus(b, digamma_gap(b, trials, failures), function_of(b, &logsigmoid_op, opposite)));
    return op_mul(b->grad, minus(b, times(b, count, function_of(b, &sigmoid_op, opposite)),
                                 times(b, failures, function_of(b, &sigmoid_op, logit))));
}

static const Primitive binomial_op = {"BinomialLogProbBackward0", binomial_vjp,
                                      .kernel = &binomial_kernel,
                                      .saves = {USES_ALL, USES_ALL, USES_ALL}, .needs_float = true};

/* The gamma log-density at c, for the shape a and the rate b. */

GUARDED_FLOAT_KERNEL(gamma_kernel, 3,
                     (int)vector_is_normal_positive(a) & vector_is_normal_positive(b) &
                         vector_is_normal_positive(b * c),
                     vector_gamma_log_density(a, b, c),
                     isinf(c) && c > 0 && a > 0 && b > 0
                         ? -INFINITY
                         : (a == 1 && c == c ? 0 : (a - 1.0) * log(c)) + a * log(b) -
                               (double)b * c - lgamma(a));

/* As in xlogy, the logarithm of a value of 0 counts as 0 where its factor is. */
FLOAT_KERNEL(value_or_one_kernel, 2, VALUE_OR_ONE(a, b));

LONG_FLOAT_KERNEL(gamma_shape_slope_kernel, 3,
                  vector_log_quotient(VALUE_OR_ONE(c, a), a / b) + vector_digamma_rest(a));
FLOAT_KERNEL(gamma_rate_slope_kernel, 3, a / b - c);
FLOAT_KERNEL(gamma_value_slope_kernel, 3, (a - 1) / VALUE_OR_ONE(c, a) - b);

static Variable *value_or_one_vjp(Backward *b) {
    return b->input ? zero_gradient(b) : same_gradient(b);
}

static const Primitive value_or_one_op = {"ValueOrOneBackward0", value_or_one_vjp,
                                          .kernel = &value_or_one_kernel, .needs_float = true};

static Variable *gamma_vjp(Backward *b) {
    static const MapKernel *const slopes[] = {&gamma_shape_slope_kernel, &gamma_rate_slope_kernel,
                                              &gamma_value_slope_kernel};
    if (!b->create_graph)
        return chained(b, temp(b, map_new(slopes[b->input], b->grad->dtype, b->saved)));
    Variable *shape = promoted(b, SLOT_A), *rate = promoted(b, SLOT_B), *x = promoted(b, SLOT_C);
    if (b->input == 1)
        return chained(b, minus(b, over(b, shape, rate), x));
    x = function_of_pair(b, &value_or_one_op, x, shape);
    if (b->input == 2)
        return chained(b, minus(b, over(b, shifted(b, shape, -1), x), rate));
    return chained(b, plus(b, function_of_pair(b, &log_quotient_op, x, over(b, shape, rate)),
                           function_of(b, &digamma_rest_op, shape)));
}

static const Primitive gamma_op = {"GammaLogProbBackward0", gamma_vjp, .kernel = &gamma_kernel,
                                   .saves = {USES_ALL, USES_ALL, USES_ALL}, .needs_float = true};

/* log(1 + (a / b)^2), by which Cauchy's and Student's densities fall. The square may overflow. */

GUARDED_FLOAT_KERNEL(falloff_kernel, 2, (a / b) * (a / b) < (T)INFINITY,
                     vector_log1p((a / b) * (a / b)), 2 * (log(fabs(a)) - log(fabs(b))));

/* c is the incoming gradient. */
FLOAT_KERNEL(falloff_distance_gradient_kernel, 3, a == 0 ? a * c : 2 * c / (a + b * (b / a)));
FLOAT_KERNEL(falloff_scale_gradient_kernel, 3, -2 * c / (1 + (b / a) * (b / a)) / b);

static Variable *falloff_vjp(Backward *b) {
    if (!b->create_graph)
        return map_new(b->input ? &falloff_scale_gradient_kernel
                                : &falloff_distance_gradient_kernel,
                       b->grad->dtype, (Variable *[]){b->saved[SLOT_A], b->saved[SLOT_B], b->grad});
    Variable *distance = promoted(b, SLOT_A), *scale = promoted(b, SLOT_B);
    Variable *length = function_of_pair(b, &hypot_op, distance, scale);
    Variable *sine = over(b, distance, length);
    Variable *half = b->input ? over(b, times(b, sine, sine), scale) : over(b, sine, length);
    return op_mul(b->grad, scaled(b, half, b->input ? -2 : 2));
}

static const Primitive falloff_op = {"FalloffBackward0", falloff_vjp, .kernel = &falloff_kernel,
                                     .saves = {USES_BOTH, USES_BOTH}, .needs_float = true};

/* The inverse of the standard Cauchy distribution function. */

LONG_FLOAT_KERNEL(cauchy_quantile_kernel, 1, vector_cauchy_quantile(a));

static Variable *cauchy_quantile_vjp(Backward *b) {
    Variable *x = b->saved[SLOT_RESULT];
    return chained(b, scaled(b, shifted(b, times(b, x, x), 1), M_PI));
}

static FLOAT_FUNCTION(cauchy_quantile, "CauchyQuantileBackward0", USES_RESULT);

const OpDefinition density_ops[] = {
    {"_normal_kl(distance: Tensor, p_scale: Tensor, q_scale: Tensor) -> Tensor",
     "The divergence between two normal distributions.", FUNCTION, call_elementwise, &normal_kl_op},
    {"_poisson_log_prob(value: Tensor, rate: Tensor) -> Tensor",
     "The logarithm of the Poisson mass.", FUNCTION, call_elementwise, &poisson_op},
    {"_binomial_log_prob(value: Tensor, total_count: Tensor, logits: Tensor) -> Tensor",
     "The logarithm of the binomial mass.", FUNCTION, call_elementwise, &binomial_op},
    {"_gamma_log_prob(concentration: Tensor, rate: Tensor, value: Tensor) -> Tensor",
     "The logarithm of the gamma density.", FUNCTION, call_elementwise, &gamma_op},
    {"_falloff(distance: Tensor, scale: Tensor) -> Tensor", "log(1 + (distance / scale) ** 2).",
     FUNCTION, call_elementwise, &falloff_op},
    {"_cauchy_quantile(input: Tensor) -> Tensor", "tan(pi * (input - 0.5)).", FUNCTION,
     call_elementwise, &cauchy_quantile_op},
    {"_binary_entropy(logits: Tensor) -> Tensor", "The entropy of a trial with these log-odds.",
     FUNCTION, call_elementwise, &binary_entropy_op},
    {"_normal_log_prob(distance: Tensor, scale: Tensor) -> Tensor",
     "The logarithm of the normal density.", FUNCTION, call_elementwise, &normal_op},
    {"_entropy_terms(logits: Tensor) -> Tensor", "-p * log(p), where the logits are log(p).",
     FUNCTION, call_elementwise, &entropy_op},
    {0},
};
