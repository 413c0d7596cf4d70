/* Special functions for the CPU's vectors, at the usual operands. Each has a scalar relative that
 * takes any operand, and that GPUs use. Floats go through them as doubles. */
#pragma once

#include "kernels/map.h"
#include "kernels/math/bessel_coefficients.h"
#include "kernels/math/vector_math.h"

/* As SCALAR_FLOAT_KERNEL of `formula`, but the CPU takes `quick` for the elements where `holds`. */
#define QUICKENED_FLOAT_KERNEL(name, n, holds, quick, formula, ...) \
    FOR_TARGETS(MAP_LONG_LOOPS, name, n, holds, quick, formula)     \
    LONG_KERNEL(name, n, FORMULAS(#formula, NULL, NULL) __VA_ARGS__)

/* Each function's first parameter, `fuses`, is the loop's FUSES. */
#define IN_DOUBLES(function, ...) \
    (fuses ? function##_double_fused(__VA_ARGS__) : function##_double(__VA_ARGS__))
#define SERIES(terms, x) IN_DOUBLES(polynomial, x, terms, COUNT_OF(terms))
#define OF_ORDER(n, name, x) (n ? SERIES(name##1_TERMS, x) : SERIES(name##0_TERMS, x))

/* Bessel functions of order n, which is 0 or 1. */

/* From BESSEL_J_SPLIT on, by Hankel's form: a wave with two slowly changing amplitudes. */
ALWAYS_INLINE double far_bessel(bool fuses, int n, bool is_y, double x) {
    const double inverse = 1 / x, w = BESSEL_J_SPLIT * BESSEL_J_SPLIT * inverse * inverse;
    const double p = OF_ORDER(n, HANKEL_P, w), q = OF_ORDER(n, HANKEL_Q, w) * inverse;
    const double sum = IN_DOUBLES(sin, x) + IN_DOUBLES(cos, x);
    const double difference = IN_DOUBLES(sin, x) - IN_DOUBLES(cos, x);
    const double cosine = n ? difference : sum, sine = n ? -sum : difference;
    return (is_y ? p * sine + q * cosine : p * cosine - q * sine) * sqrt(inverse * M_1_PI);
}

ALWAYS_INLINE double near_bessel_variable(double x) {
    return x * x * (2.0 / (BESSEL_J_SPLIT * BESSEL_J_SPLIT)) - 1;
}

/* J(x) / x^n. Next to 0 it is exact. */
ALWAYS_INLINE double near_bessel_j(bool fuses, int n, double x) {
    const double first_terms = n ? 0.5 - x * x / 16 : 1 - x * x / 4;
    return x * x < 1e-8 ? first_terms : OF_ORDER(n, NEAR_J, near_bessel_variable(x));
}

/* For a moderate angle x. */
ALWAYS_INLINE double quick_bessel_j(bool fuses, int n, double x) {
    const double near = near_bessel_j(fuses, n, x) * (n ? x : 1);
    const double far = far_bessel(fuses, n, false, fabs(x)) * (n && x < 0 ? -1 : 1);
    return fabs(x) < BESSEL_J_SPLIT ? near : far;
}

/* For a moderate angle x that is positive. */
ALWAYS_INLINE double quick_bessel_y(bool fuses, int n, double x) {
    const double regular = M_2_PI * IN_DOUBLES(positive_log, x) * near_bessel_j(fuses, n, x) +
                           OF_ORDER(n, NEAR_Y, near_bessel_variable(x));
    const double near = n ? x * regular - M_2_PI / x : regular;
    return x < BESSEL_J_SPLIT ? near : far_bessel(fuses, n, true, x);
}

/* For |x| < 700. */
ALWAYS_INLINE double quick_bessel_i(bool fuses, int n, bool is_scaled, double x) {
    const double size = fabs(x), near = OF_ORDER(n, NEAR_I, x * x) * (n ? size : 1);
    const double far = OF_ORDER(n, FAR_I, 2 * BESSEL_I_SPLIT / size - 1) / sqrt(size);
    const double scale = IN_DOUBLES(exp, is_scaled ? -size : size);
    const double result =
        size < BESSEL_I_SPLIT ? near * (is_scaled ? scale : 1) : far * (is_scaled ? 1 : scale);
    return n ? copysign(result, x) : result;
}

/* For x > 0: ten steps of the recurrence, and then the asymptotic series of Bernoulli's numbers. */
ALWAYS_INLINE double quick_trigamma(bool fuses, double x) {
    static const double bernoulli[] = {1. / 6,  -1. / 30,     1. / 42, -1. / 30,
                                       5. / 66, -691. / 2730, 7. / 6,  -3617. / 510};
    const double inverse = 1 / (x + 10), z = inverse * inverse;
    double sum = inverse + z * (0.5 + inverse * SERIES(bernoulli, z));
    UNROLLED
    for (int k = 9; k >= 0; k--)
        sum += 1 / ((x + k) * (x + k));
    return sum;
}

ALWAYS_INLINE bool has_quick_gamma_cdf(double a, double x) {
    return (a > 0) & (a < 20) & (x > 0) & (x < a + 4);
}

/* The series 1 + x / (a + 1) (1 + x / (a + 2) (...)), as one fraction that is built from the
 * inside. */
ALWAYS_INLINE double quick_gamma_cdf(bool fuses, double a, double x) {
    double top = 1, bottom = 1;
#pragma GCC unroll 64
    for (int n = 60; n > 0; n--) {
        bottom *= a + n;
        top = IN_DOUBLES(mul_add, x, top, bottom);
    }
    const double scale = IN_DOUBLES(pow, x, a) * IN_DOUBLES(exp, -x - IN_DOUBLES(lgamma, a + 1));
    const double probability = scale * (top / bottom);
    return probability < 1 ? probability : 1;
}

/* For an x whose square is finite. */
ALWAYS_INLINE double quick_log_normal_cdf(bool fuses, double x) {
    const double left = IN_DOUBLES(log, IN_DOUBLES(right_erfcx, fabs(x), M_SQRT2, 2)) - x * (x / 2);
    return x < -1 ? left : IN_DOUBLES(log1p, -IN_DOUBLES(normal_cdf, -x));
}

#undef IN_DOUBLES
#undef SERIES
#undef OF_ORDER
