/* The gamma distribution: its distribution function, and the derivatives of its draws and of
 * their shares of a sum, which are Dirichlet draws. */
#include "ops/elementwise/gamma.h"

#include "kernels/math/formulas.h"
#include "kernels/math/vector_special.h"
#include "ops/common/algebra.h"
#include "ops/common/jvp.h"

QUICKENED_FLOAT_KERNEL(cdf_kernel, 2, has_quick_gamma_cdf(a, b), quick_gamma_cdf(FUSES, a, b),
                       gamma_cdf(a, b));
SCALAR_FLOAT_KERNEL(survival_kernel, 2, gamma_survival(a, b));
SCALAR_FLOAT_KERNEL(slope_kernel, 2, gamma_quantile_slope(a, b));
SCALAR_FLOAT_KERNEL(share_slope_kernel, 3, beta_quantile_slope(a, b, c));
SCALAR_FLOAT_KERNEL(draw_kernel, 2, b);
SCALAR_FLOAT_KERNEL(density_kernel, 2,
                    a > 1 && b > 0 && isfinite(a + b)
                        ? exp(vector_gamma_log_density((double)a, 1.0, (double)b))
                    : isinf(b) ? 0
                               : exp((a == 1 ? 0 : (a - 1.0) * log(b)) - b - lgamma(a)));

static Variable *slope_gradient(Backward *Py_UNUSED(b)) {
    return fail(PyExc_NotImplementedError, "gamma, beta and Dirichlet draws, and incomplete gamma "
                                           "functions, have only first derivatives by "
                                           "a concentration");
}

static const Primitive slope_op = {"StandardGammaGradBackward0", slope_gradient,
                                   .kernel = &slope_kernel, .needs_float = true};

static Variable *draw_vjp(Backward *b) {
    return op_mul(b->grad, function_of_pair(b, &slope_op, b->saved[SLOT_A], b->saved[SLOT_RESULT]));
}

const Primitive gamma_draw_op = {"StandardGammaBackward0", draw_vjp, .kernel = &draw_kernel,
                                 .saves = {USES_A | USES_RESULT}, .needs_float = true};

static const Primitive share_slope_op = {"DirichletGradBackward0", slope_gradient,
                                         .kernel = &share_slope_kernel, .needs_float = true};

static Variable *last_sums(Backward *b, Variable *x) {
    return x ? temp(b, op_sum(x, single_dim(x->ndim - 1), true)) : NULL;
}

/* One share moves as its own beta distribution asks, and the others give way in proportion. */
static Variable *share_slopes(Backward *b) {
    Variable *own = temp(b, op_cast(b->saved[SLOT_A], DTYPE_FLOAT64));
    Variable *others = minus(b, last_sums(b, own), own);
    return temp(
        b, apply_elementwise(&share_slope_op, (Variable *[]){own, others, b->saved[SLOT_RESULT]}));
}

static Variable *shares_jvp(Forward *f) {
    Backward *b = &f->b;
    Variable *moves = times(b, share_slopes(b), f->tangents[0]);
    return op_sub(moves, times(b, f->result, last_sums(b, moves)));
}

static Variable *shares_vjp(Backward *b) {
    Variable *shares = b->saved[SLOT_RESULT], *slopes = share_slopes(b);
    return op_mul(slopes, minus(b, b->grad, last_sums(b, times(b, b->grad, shares))));
}

static const Primitive shares_op = {"DirichletBackward0",
                                    shares_vjp,
                                    .kernel = &draw_kernel,
                                    .jvp = shares_jvp,
                                    .saves = {USES_A | USES_RESULT},
                                    .needs_float = true};

static void *call_dirichlet_draws(const Call *call) {
    Variable *concentration = call->args[0].tensor, *shares = call->args[1].tensor;
    if (concentration->ndim == 0 || variable_requires_grad(shares) || has_tangent(shares))
        return fail(PyExc_RuntimeError, "expected vectors of concentrations, and plain draws");
    return apply_binary(&shares_op, concentration, shares);
}

static Variable *density_vjp(Backward *b) {
    if (b->input == 0)
        return slope_gradient(b);
    Variable *log_slope = over(b, shifted(b, promoted(b, SLOT_A), -1), b->saved[SLOT_B]);
    return op_mul(b->grad, times(b, b->saved[SLOT_RESULT], shifted(b, log_slope, -1)));
}

static const Primitive density_op = {"GammaDensityBackward0", density_vjp,
                                     .kernel = &density_kernel,
                                     .saves = {0, USES_BOTH | USES_RESULT}, .needs_float = true};

static Variable *cdf_vjp(Backward *b) {
    Variable *shape = b->saved[SLOT_A], *x = b->saved[SLOT_B];
    Variable *density = function_of_pair(b, &density_op, shape, x);
    if (b->input == 1)
        return op_mul(b->grad, density);
    /* At 0 the slope is 0, and the density may be infinite. */
    Variable *product = times(b, density, function_of_pair(b, &slope_op, shape, x));
    Variable *is_zero = with_number(b, &eq_op, x, 0);
    return op_neg(times(b, b->grad, temp(b, op_where(is_zero, constant(b, 0), product))));
}

static Variable *survival_vjp(Backward *b) {
    return op_neg(temp(b, cdf_vjp(b)));
}

static const Primitive cdf_op = {"IgammaBackward0", cdf_vjp, .kernel = &cdf_kernel,
                                 .saves = {USES_BOTH, USES_BOTH}};
static const Primitive survival_op = {"IgammacBackward0", survival_vjp, .kernel = &survival_kernel,
                                      .saves = {USES_BOTH, USES_BOTH}};

const OpDefinition gamma_ops[] = {
    BINARY("igamma", &cdf_op,
           "The regularized lower incomplete gamma function: the probability that a gamma draw "
           "with shape input and rate 1 is below other."),
    BINARY("igammac", &survival_op, "1 - igamma(input, other), accurate where that is small too."),
    {"_as_dirichlet_draws(concentration: Tensor, shares: Tensor) -> Tensor",
     "The shares, with the derivatives that they have as draws for these concentrations.", FUNCTION,
     call_dirichlet_draws},
    {0},
};
