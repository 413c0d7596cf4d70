/* The parts from which varlib.distributions builds entropies and divergences that keep their digits
 * when parameters are large or nearly equal. */
#include "ops/elementwise/stirling.h"

#include "kernels/math/formulas.h"

/* Ratios. */

LONG_FLOAT_KERNEL(log_quotient_kernel, 2, vector_log_quotient(a, b));
FLOAT_KERNEL(relative_gap_kernel, 2, a == 0 ? -1 : (a - b) / b);
LONG_FLOAT_KERNEL(deviance_kernel, 2, vector_deviance(a, b));
LONG_FLOAT_KERNEL(unit_deviance_kernel, 2, vector_unit_deviance(a, b));

static Variable *log_quotient_vjp(Backward *b) {
    return chained(b, over(b, constant(b, b->input ? -1 : 1), promoted(b, b->input)));
}

const Primitive log_quotient_op = {"LogQuotientBackward0", log_quotient_vjp,
                                   .kernel = &log_quotient_kernel, .saves = {USES_A, USES_B},
                                   .needs_float = true};

static Variable *relative_gap_vjp(Backward *b) {
    Variable *top = b->saved[SLOT_A], *bottom = promoted(b, SLOT_B);
    if (b->input == 0)
        return chained(b, over(b, constant(b, 1), bottom));
    Variable *ratio = function_of_pair(b, &masked_div_op, top, bottom);
    return chained(b, scaled(b, function_of_pair(b, &masked_div_op, ratio, bottom), -1));
}

const Primitive relative_gap_op = {"RelativeGapBackward0", relative_gap_vjp,
                                   .kernel = &relative_gap_kernel, .saves = {USES_B, USES_BOTH},
                                   .needs_float = true};

static Variable *deviance_vjp(Backward *b) {
    Variable *count = promoted(b, SLOT_A), *mean = promoted(b, SLOT_B);
    if (b->input == 0)
        return chained(b, function_of_pair(b, &log_quotient_op, count, mean));
    return chained(b, scaled(b, function_of_pair(b, &relative_gap_op, count, mean), -1));
}

static const Primitive deviance_op = {"DevianceBackward0", deviance_vjp, .kernel = &deviance_kernel,
                                      .saves = {USES_BOTH, USES_BOTH}, .needs_float = true};

static Variable *unit_deviance_vjp(Backward *b) {
    Variable *gap = function_of_pair(b, &relative_gap_op, promoted(b, SLOT_A), promoted(b, SLOT_B));
    Variable *slope = over(b, gap, b->saved[b->input]);
    return chained(b, b->input ? temp(b, op_neg(slope)) : slope);
}

static const Primitive unit_deviance_op = {"UnitDevianceBackward0", unit_deviance_vjp,
                                           .kernel = &unit_deviance_kernel,
                                           .saves = {USES_BOTH, USES_BOTH}, .needs_float = true};

/* lgamma and its derivatives. */

GUARDED_FLOAT_KERNEL(lgamma_rest_kernel, 1, vector_is_finite_positive(a), vector_lgamma_rest(a),
                     a == 0  ? INFINITY
                     : a > 0 ? -INFINITY
                             : NAN);
GUARDED_FLOAT_KERNEL(digamma_rest_kernel, 1, a > 0, vector_digamma_rest(a), NAN);
SCALAR_FLOAT_KERNEL(polygamma_rest_kernel, 2, polygamma_rest(b, a));

static const Primitive polygamma_rest_op;

static Variable *lgamma_rest_vjp(Backward *b) {
    return op_neg(times(b, b->grad, function_of(b, &digamma_rest_op, b->saved[SLOT_A])));
}

static Variable *digamma_rest_vjp(Backward *b) {
    return op_mul(b->grad, with_number(b, &polygamma_rest_op, b->saved[SLOT_A], 1));
}

static Variable *polygamma_rest_vjp(Backward *b) {
    Variable *order = shifted(b, b->saved[SLOT_B], 1);
    return op_mul(b->grad, function_of_pair(b, &polygamma_rest_op, b->saved[SLOT_A], order));
}

static FLOAT_FUNCTION(lgamma_rest, "LgammaRestBackward0", USES_A);
FLOAT_FUNCTION(digamma_rest, "DigammaRestBackward0", USES_A);
static const Primitive polygamma_rest_op = {"PolygammaRestBackward0", polygamma_rest_vjp,
                                            .kernel = &polygamma_rest_kernel, .saves = {USES_BOTH},
                                            .needs_float = true};

const OpDefinition stirling_ops[] = {
    {"_deviance(count: Tensor, mean: Tensor) -> Tensor",
     "count * log(count / mean) + mean - count.", FUNCTION, call_elementwise, &deviance_op},
    {"_unit_deviance(top: Tensor, bottom: Tensor) -> Tensor",
     "r - 1 - log(r), for r = top / bottom.", FUNCTION, call_elementwise, &unit_deviance_op},
    {"_lgamma_rest(input: Tensor) -> Tensor", "lgamma(input) - input * log(input) + input.",
     FUNCTION, call_elementwise, &lgamma_rest_op},
    {"_digamma_rest(input: Tensor) -> Tensor", "log(input) - digamma(input).", FUNCTION,
     call_elementwise, &digamma_rest_op},
    {0},
};
