/* Bessel functions, orthogonal polynomials and the zeta function.
 *
 * All but zeta take the order of a derivative as their last operand, which is 0 at first. So each
 * is its own gradient, to every order. */
#include "ops/common/algebra.h"

#include "kernels/cpu/elementwise/polynomials.h"
#include "kernels/math/formulas.h"
#include "kernels/math/vector_special.h"

static Variable *next_derivative_vjp(Backward *b) {
    const Primitive *op = b->node->op;
    Variable *operands[] = {b->saved[SLOT_A], b->saved[SLOT_B], b->saved[SLOT_C]};
    Variable **order = &operands[op->kernel->arity - 1];
    *order = shifted(b, *order, 1);
    return op_mul(b->grad, temp(b, apply_elementwise(op, operands)));
}

/* Defines `name`_op from `name`_kernel. */
#define WITH_DERIVATIVES(name, node_name, arity)                                      \
    static const Primitive name##_op = {node_name,                                    \
                                        next_derivative_vjp,                          \
                                        .kernel = &name##_kernel,                     \
                                        .saves = {arity == 2 ? USES_BOTH : USES_ALL}, \
                                        .constant_inputs = arity - 1,                 \
                                        .needs_float = true}

#define FUNCTION_OF_X(name, node_name, formula)     \
    SCALAR_FLOAT_KERNEL(name##_kernel, 2, formula); \
    WITH_DERIVATIVES(name, node_name, 2)

/* The function itself has a quick form, where `holds`. */
#define QUICK_FUNCTION_OF_X(name, node_name, holds, quick, formula)       \
    QUICKENED_FLOAT_KERNEL(name##_kernel, 2, (b == 0) & (holds), quick, formula); \
    WITH_DERIVATIVES(name, node_name, 2)

#define FIRST_KIND(name, node_name, n)                                                             \
    QUICK_FUNCTION_OF_X(name, node_name, vector_is_moderate_angle(a), quick_bessel_j(FUSES, n, a), \
                        bessel(BESSEL_J, n, b, a))
#define SECOND_KIND(name, node_name, n)                                         \
    QUICK_FUNCTION_OF_X(name, node_name, (a > 0) & vector_is_moderate_angle(a), \
                        quick_bessel_y(FUSES, n, a), bessel(BESSEL_Y, n, b, a))
#define MODIFIED(name, node_name, kind, n)                                    \
    QUICK_FUNCTION_OF_X(name, node_name, (a > -700) & (a < 700),              \
                        quick_bessel_i(FUSES, n, kind == SCALED_BESSEL_I, a), \
                        bessel(kind, n, b, a))

FIRST_KIND(j0, "SpecialBesselJ0Backward0", 0);
FIRST_KIND(j1, "SpecialBesselJ1Backward0", 1);
SECOND_KIND(y0, "SpecialBesselY0Backward0", 0);
SECOND_KIND(y1, "SpecialBesselY1Backward0", 1);
MODIFIED(i0, "I0Backward0", BESSEL_I, 0);
MODIFIED(i1, "SpecialI1Backward0", BESSEL_I, 1);
MODIFIED(i0e, "SpecialI0EBackward0", SCALED_BESSEL_I, 0);
MODIFIED(i1e, "SpecialI1EBackward0", SCALED_BESSEL_I, 1);
QUICK_FUNCTION_OF_X(spherical, "SpecialSphericalBesselJ0Backward0",
                    (a != 0) & vector_is_moderate_angle(a), vector_sin((double)a) / a,
                    spherical_bessel_j0(b, a));
FUNCTION_OF_X(k0, "SpecialK0Backward0", bessel(BESSEL_K, 0, b, a));
FUNCTION_OF_X(k1, "SpecialK1Backward0", bessel(BESSEL_K, 1, b, a));
FUNCTION_OF_X(k0e, "SpecialK0EBackward0", bessel(SCALED_BESSEL_K, 0, b, a));
FUNCTION_OF_X(k1e, "SpecialK1EBackward0", bessel(SCALED_BESSEL_K, 1, b, a));
FUNCTION_OF_X(airy, "SpecialAiryAiBackward0", airy_ai(b, a));

#define POLYNOMIAL_LOOP(dtype, T, name, family, is_shifted)                            \
    static void name##_##dtype(char *out, const char *const *in, const int64_t *steps, \
                               int64_t count) {                                        \
        map_polynomial(family, is_shifted, dtype, out, in, steps, count);              \
    }
#define POLYNOMIAL_KERNEL(name, function, family, is_shifted)                                    \
    FOR_FLOATS(POLYNOMIAL_LOOP, name##_kernel, family, is_shifted)                               \
    static const MapKernel name##_kernel = {.arity = 3,                                          \
                                            .extra_cost = SCALAR_FORMULA_COST,                   \
                                            FORMULAS(#function "(" #family ", b, c, a)", NULL,   \
                                                     NULL) SCALAR_FLOAT_ENTRIES(name##_kernel)}; \
    WITH_DERIVATIVES(name, "SpecialPolynomialBackward0", 3)
#define POLYNOMIAL(name, family) POLYNOMIAL_KERNEL(name, orthogonal_polynomial, family, false)
#define SHIFTED_POLYNOMIAL(name, family) POLYNOMIAL_KERNEL(name, shifted_polynomial, family, true)

POLYNOMIAL(t, CHEBYSHEV_T);
POLYNOMIAL(u, CHEBYSHEV_U);
POLYNOMIAL(v, CHEBYSHEV_V);
POLYNOMIAL(w, CHEBYSHEV_W);
SHIFTED_POLYNOMIAL(shifted_t, CHEBYSHEV_T);
SHIFTED_POLYNOMIAL(shifted_u, CHEBYSHEV_U);
SHIFTED_POLYNOMIAL(shifted_v, CHEBYSHEV_V);
SHIFTED_POLYNOMIAL(shifted_w, CHEBYSHEV_W);
POLYNOMIAL(h, HERMITE_H);
POLYNOMIAL(he, HERMITE_HE);
POLYNOMIAL(laguerre, LAGUERRE);
POLYNOMIAL(legendre, LEGENDRE);

static void *call_without_derivative(const Call *call) {
    const Primitive *op = call->detail;
    Variable *operands[] = {call->args[0].tensor, NULL, NULL};
    if (op->kernel->arity == 3)
        operands[1] = call->args[1].tensor;
    Variable *order = operands[op->kernel->arity - 1] = variable_from_number(integer_scalar(0));
    Variable *result = order ? run_elementwise(call, op, operands) : NULL;
    Py_XDECREF(order);
    return result;
}

SCALAR_FLOAT_KERNEL(zeta_kernel, 2, hurwitz_zeta(a, b));
SCALAR_FLOAT_KERNEL(zeta_slope_kernel, 2, hurwitz_zeta_slope(a, b));

static const Primitive zeta_op, zeta_slope_op;

/* op(s + 1, q) */
static Variable *at_next_power(Backward *b, const Primitive *op) {
    return function_of_pair(b, op, shifted(b, promoted(b, SLOT_A), 1), b->saved[SLOT_B]);
}

static Variable *zeta_vjp(Backward *b) {
    Variable *s = b->saved[SLOT_A];
    if (b->input == 0)
        return op_mul(b->grad, function_of_pair(b, &zeta_slope_op, s, b->saved[SLOT_B]));
    return op_neg(times(b, b->grad, times(b, s, at_next_power(b, &zeta_op))));
}

static Variable *zeta_slope_vjp(Backward *b) {
    if (b->input == 0)
        return fail(PyExc_NotImplementedError, "zeta has only a first derivative by its exponent");
    Variable *rest = times(b, b->saved[SLOT_A], at_next_power(b, &zeta_slope_op));
    return op_neg(times(b, b->grad, plus(b, at_next_power(b, &zeta_op), rest)));
}

static const Primitive zeta_op = {"SpecialZetaBackward0", zeta_vjp, .kernel = &zeta_kernel,
                                  .saves = {USES_BOTH, USES_BOTH}, .needs_float = true};
static const Primitive zeta_slope_op = {"SpecialZetaBackwardBackward0", zeta_slope_vjp,
                                        .kernel = &zeta_slope_kernel,
                                        .saves = {USES_BOTH, USES_BOTH}, .needs_float = true};

#define OF(name, parameters, op, doc) \
    {"special." name "(" parameters ") -> Tensor", doc, FUNCTION | OUT, call_without_derivative, op}
#define OF_DEGREE(name, op, doc) \
    OF(name, "x: Operand, n: Operand", op, doc ", of degree n, at each x.")

const OpDefinition classical_ops[] = {
    {"i0(input: Tensor) -> Tensor", "The modified Bessel function I0 at each element.", ALL_FORMS,
     call_without_derivative, &i0_op},
    OF("i1", "input: Tensor", &i1_op, "The modified Bessel function I1 at each element."),
    OF("i0e", "input: Tensor", &i0e_op, "exp(-abs(x)) * i0(x) for each element x."),
    OF("i1e", "input: Tensor", &i1e_op, "exp(-abs(x)) * i1(x) for each element x."),
    OF("bessel_j0", "input: Tensor", &j0_op, "The Bessel function J0 at each element."),
    OF("bessel_j1", "input: Tensor", &j1_op, "The Bessel function J1 at each element."),
    OF("bessel_y0", "input: Tensor", &y0_op, "The Bessel function Y0 at each element."),
    OF("bessel_y1", "input: Tensor", &y1_op, "The Bessel function Y1 at each element."),
    OF("modified_bessel_k0", "input: Tensor", &k0_op,
       "The modified Bessel function K0 at each element."),
    OF("modified_bessel_k1", "input: Tensor", &k1_op,
       "The modified Bessel function K1 at each element."),
    OF("scaled_modified_bessel_k0", "x: Tensor", &k0e_op, "exp(x) * modified_bessel_k0(x)."),
    OF("scaled_modified_bessel_k1", "x: Tensor", &k1e_op, "exp(x) * modified_bessel_k1(x)."),
    OF("spherical_bessel_j0", "x: Tensor", &spherical_op, "sin(x) / x, and 1 at 0."),
    OF("airy_ai", "x: Tensor", &airy_op, "The Airy function of the first kind."),
    OF_DEGREE("chebyshev_polynomial_t", &t_op, "Chebyshev's polynomial of the first kind"),
    OF_DEGREE("chebyshev_polynomial_u", &u_op, "Chebyshev's polynomial of the second kind"),
    OF_DEGREE("chebyshev_polynomial_v", &v_op, "Chebyshev's polynomial of the third kind"),
    OF_DEGREE("chebyshev_polynomial_w", &w_op, "Chebyshev's polynomial of the fourth kind"),
    OF_DEGREE("shifted_chebyshev_polynomial_t", &shifted_t_op, "Chebyshev's T(2 x - 1)"),
    OF_DEGREE("shifted_chebyshev_polynomial_u", &shifted_u_op, "Chebyshev's U(2 x - 1)"),
    OF_DEGREE("shifted_chebyshev_polynomial_v", &shifted_v_op, "Chebyshev's V(2 x - 1)"),
    OF_DEGREE("shifted_chebyshev_polynomial_w", &shifted_w_op, "Chebyshev's W(2 x - 1)"),
    OF_DEGREE("hermite_polynomial_h", &h_op, "The physicists' Hermite polynomial"),
    OF_DEGREE("hermite_polynomial_he", &he_op, "The probabilists' Hermite polynomial"),
    OF_DEGREE("laguerre_polynomial_l", &laguerre_op, "Laguerre's polynomial"),
    OF_DEGREE("legendre_polynomial_p", &legendre_op, "Legendre's polynomial"),
    {"special.zeta(input: Operand, other: Operand) -> Tensor",
     "Hurwitz's zeta function: the sum of (other + k) ** -input over k = 0, 1, 2, ...",
     FUNCTION | OUT, call_elementwise, &zeta_op},
    {0},
};
