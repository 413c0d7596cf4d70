/* The relatives of exp and log: other bases, sums of exponentials, and entropy's terms. */
#include "ops/common/algebra.h"

#include "kernels/complex_map.h"
#include "kernels/math/complex_powers.h"
#include "kernels/math/formulas.h"

/* Other bases. They are exact at whole powers. */

GUARDED_COMPLEX_LOOPS(exp2, has_tame_exp, complex_exp2(a));
LONG_FLOAT_KERNEL(exp2_kernel, 1, vector_exp2(a), COMPLEX_ENTRIES(exp2_complex));
GUARDED_COMPLEX_LOOPS(log2, has_tame_length, clog(a) / M_LN2);
LONG_FLOAT_KERNEL(log2_kernel, 1, vector_log2(a), COMPLEX_ENTRIES(log2_complex));
GUARDED_COMPLEX_LOOPS(log10, has_tame_length, clog(a) / M_LN10);
LONG_FLOAT_KERNEL(log10_kernel, 1, vector_log10(a), COMPLEX_ENTRIES(log10_complex));

static Variable *exp2_vjp(Backward *b) {
    return op_mul(b->grad, scaled(b, b->saved[SLOT_RESULT], M_LN2));
}

static Variable *log2_vjp(Backward *b) {
    return op_div(scaled(b, b->grad, M_LOG2E), b->saved[SLOT_A]);
}

static Variable *log10_vjp(Backward *b) {
    return op_div(scaled(b, b->grad, M_LOG10E), b->saved[SLOT_A]);
}

static FLOAT_FUNCTION(exp2, "Exp2Backward0", USES_RESULT);
static FLOAT_FUNCTION(log2, "Log2Backward0", USES_A);
static FLOAT_FUNCTION(log10, "Log10Backward0", USES_A);

/* logaddexp */

GUARDED_COMPLEX_PAIR_LOOPS(logaddexp, has_tame_gap, complex_logaddexp(a, b));
LONG_FLOAT_KERNEL(logaddexp_kernel, 2, vector_logaddexp(a, b), COMPLEX_ENTRIES(logaddexp_complex));
LONG_FLOAT_KERNEL(logaddexp2_kernel, 2, vector_logaddexp2(a, b));

SCALAR_COMPLEX_LOOPS(log_ratio_complex, T, 2, RE(a) == -INFINITY ? a : a == b ? (T)0 : a - b);
FLOAT_KERNEL(log_ratio_kernel, 2, LOG_RATIO(a, b), SCALAR_COMPLEX_ENTRIES(log_ratio_complex));

static Variable *log_ratio_vjp(Backward *b) {
    return b->input == 0 ? same_gradient(b) : op_neg(b->grad);
}

static const Primitive log_ratio_op = {"SubBackward0", log_ratio_vjp, .kernel = &log_ratio_kernel};

/* How far the current input is above the other. As in logsumexp, -inf gets no gradient. */
static Variable *lead(Backward *b) {
    return function_of_pair(b, &log_ratio_op, promoted(b, b->input), promoted(b, 1 - b->input));
}

static Variable *logaddexp_vjp(Backward *b) {
    return op_mul(b->grad, function_of(b, &sigmoid_op, lead(b)));
}

static Variable *logaddexp2_vjp(Backward *b) {
    return op_mul(b->grad, function_of(b, &sigmoid_op, scaled(b, lead(b), M_LN2)));
}

static const Primitive logaddexp_op = {"LogaddexpBackward0", logaddexp_vjp,
                                       .kernel = &logaddexp_kernel,
                                       .saves = {USES_BOTH, USES_BOTH}};
static const Primitive logaddexp2_op = {"Logaddexp2Backward0", logaddexp2_vjp,
                                        .kernel = &logaddexp2_kernel,
                                        .saves = {USES_BOTH, USES_BOTH}};

/* xlogy and xlog1py. Where x is 0 and the logarithm is not finite, neither gets a gradient. */

LONG_FLOAT_KERNEL(xlogy_kernel, 2, ((a == 0) & (b == b)) ? 0 : a * vector_log(b));
LONG_FLOAT_KERNEL(xlog1py_kernel, 2, ((a == 0) & (b == b)) ? 0 : a * vector_log1p(b));

static const Primitive xlogy_op, xlog1py_op;

/* `pole` is the y at which the logarithm is -inf. */
static Variable *weighted_log_gradient(Backward *b, const Primitive *op, double pole) {
    Variable *x = b->saved[SLOT_A], *y = promoted(b, SLOT_B);
    if (b->input == 1)
        return apply_binary(&masked_div_op, times(b, b->grad, x), pole ? shifted(b, y, -pole) : y);
    Variable *flat = temp(b, op_and(with_number(b, &eq_op, x, 0), with_number(b, &le_op, y, pole)));
    return op_where(flat, constant(b, 0), function_of_pair(b, op, b->grad, y));
}

static Variable *xlogy_vjp(Backward *b) {
    return weighted_log_gradient(b, &xlogy_op, 0);
}

static Variable *xlog1py_vjp(Backward *b) {
    return weighted_log_gradient(b, &xlog1py_op, -1);
}

static const Primitive xlogy_op = {"XlogyBackward0", xlogy_vjp, .kernel = &xlogy_kernel,
                                   .saves = {USES_BOTH, USES_BOTH}, .needs_float = true};
static const Primitive xlog1py_op = {"SpecialXlog1PyBackward0", xlog1py_vjp,
                                     .kernel = &xlog1py_kernel, .saves = {USES_BOTH, USES_BOTH},
                                     .needs_float = true};

/* entr */

LONG_FLOAT_KERNEL(entr_kernel, 1, a < 0 ? -(T)INFINITY : a == 0 ? 0 : -a * vector_log(a));

static Variable *entr_vjp(Backward *b) {
    return op_neg(times(b, b->grad, shifted(b, temp(b, op_log(b->saved[SLOT_A])), 1)));
}

static FLOAT_FUNCTION(entr, "SpecialEntrBackward0", USES_A);

/* logit. The clamped form takes eps as its second operand. */

LONG_FLOAT_KERNEL(logit_kernel, 1, vector_logit(a));
LONG_FLOAT_KERNEL(clamped_logit_kernel, 2, vector_logit(a < b ? b : a > 1 - b ? 1 - b : a));

/* The derivative at p where it is from eps to 1 - eps, and at `substitute` elsewhere. */
static Variable *logit_gradient_within(Backward *b, Variable *eps, double substitute, bool masked) {
    Variable *p = b->saved[SLOT_A];
    Variable *outside =
        temp(b, op_or(temp(b, op_lt(p, eps)), temp(b, op_lt(one_minus(b, eps), p))));
    p = temp(b, op_where(outside, constant(b, substitute), p));
    Variable *grad = masked ? temp(b, gradient_unless(b, outside)) : b->grad;
    return op_div(grad, times(b, p, one_minus(b, p)));
}

FLOAT_KERNEL(logit_gradient_kernel, 2, ((b < 0) | (b > 1)) ? (T)NAN : a / (b * (1 - b)));

static Variable *logit_vjp(Backward *b) {
    if (!b->create_graph)
        return fused_gradient(b, &logit_gradient_kernel, SLOT_A);
    return logit_gradient_within(b, constant(b, 0), NAN, false);
}

static Variable *clamped_logit_vjp(Backward *b) {
    return logit_gradient_within(b, promoted(b, SLOT_B), 0.5, true);
}

static FLOAT_FUNCTION(logit, "LogitBackward0", USES_A);
static FLOAT_FUNCTION(clamped_logit, "LogitBackward0", USES_BOTH);

static void *call_logit(const Call *call) {
    const Argument *eps = &call->args[1];
    if (eps->is_none || eps->real < 0)
        return run_elementwise(call, &logit_op, &call->args[0].tensor);
    return run_with_numbers(call, &clamped_logit_op, (Scalar[]){real_scalar(eps->real)});
}

const OpDefinition logarithm_ops[] = {
    UNARY("exp2", &exp2_op, "2 to the power of each element."),
    UNARY("log2", &log2_op, "The logarithm of each element to base 2."),
    UNARY("log10", &log10_op, "The logarithm of each element to base 10."),
    {"logaddexp(input: Tensor, other: Tensor) -> Tensor",
     "log(exp(input) + exp(other)), without overflow on the way.", WITH_OUT, call_elementwise,
     &logaddexp_op},
    {"logaddexp2(input: Tensor, other: Tensor) -> Tensor",
     "log2(2 ** input + 2 ** other), without overflow on the way.", WITH_OUT, call_elementwise,
     &logaddexp2_op},
    {"xlogy(input: Operand, other: Operand) -> Tensor",
     "input * log(other), and 0 where input is 0 unless other is NaN.", ALL_FORMS, call_elementwise,
     &xlogy_op},
    {"special.xlog1py(input: Operand, other: Operand) -> Tensor",
     "input * log1p(other), and 0 where input is 0 unless other is NaN.", FUNCTION | OUT,
     call_elementwise, &xlog1py_op},
    {"special.entr(input: Tensor) -> Tensor",
     "-x * log(x) for each element x: 0 at 0, and -inf below.", FUNCTION | OUT, call_elementwise,
     &entr_op},
    {"logit(input: Tensor, eps: float | None = None) -> Tensor",
     "log(x / (1 - x)) for each element x, first clamped to [eps, 1 - eps] if eps is given.",
     ALL_FORMS, call_logit},
    {0},
};
