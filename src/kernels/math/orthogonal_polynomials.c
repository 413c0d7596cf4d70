/* Each family has a three-term recurrence in the degree. A derivative is a multiple of a polynomial
 * of lower degree, whose recurrence has k as a parameter (chapter 18 of the NIST Digital Library of
 * Mathematical Functions). Chebyshev's polynomials also have closed forms, for high degrees. */
#include "kernels/math/orthogonal_polynomials.h"

#include <math.h>
#include <stdbool.h>

#define MAX_RECURRENCE_STEPS (1 << 20) /* more give NaN, so that no degree hangs */
#define CLOSED_FORM_DEGREE 32

/* p[j + 1] = (own p[j] - previous p[j - 1]) / divisor, from p[0] = 1 and p[-1] = 0. */
typedef struct {
    double own, previous, divisor;
} RecurrenceStep;

/* The derivatives of Chebyshev's and Legendre's polynomials are Jacobi's, here with the leading
 * coefficient 2^j. */
static RecurrenceStep jacobi_step(double alpha, double beta, double j, double x) {
    const double sum = alpha + beta, s = 2 * j + sum;
    RecurrenceStep step = {2 * x, 0, 1};
    if (alpha != beta)
        step.own += 2 * (alpha - beta) / (s + 2) * (j == 0 ? 1 : sum / s);
    if (j > 0)
        step.previous = 16 * j * (j + alpha) * (j + beta) * (j == 1 ? 1 : j + sum) /
                        (s * s * (s + 1) * (j == 1 ? 1 : s - 1));
    return step;
}

static RecurrenceStep recurrence_step(int family, int k, double j, double x) {
    RecurrenceStep step = {2 * x, 1, 1};
    if (family == HERMITE_H)
        step.previous = 2 * j;
    else if (family == HERMITE_HE)
        step.own = x, step.previous = j;
    else if (family == LAGUERRE)
        step.own = 2 * j + k + 1 - x, step.previous = j + k, step.divisor = j + 1;
    else if (family == LEGENDRE)
        step.own = (2 * (j + k) + 1) * x, step.previous = j + 2 * k, step.divisor = j + 1;
    else if (k == 0 && j > 1)
        return step; /* as Jacobi's would be, without its divisions */
    else
        step = jacobi_step(k + (family == CHEBYSHEV_U || family == CHEBYSHEV_W ? 0.5 : -0.5),
                           k + (family == CHEBYSHEV_U || family == CHEBYSHEV_V ? 0.5 : -0.5), j, x);
    return step;
}

/* What turns the recurrence's polynomial of degree n - k into the derivative. */
static double derivative_factor(int family, double n, int k) {
    double factor = family == CHEBYSHEV_T && n > 0 ? 0.5 : 1;
    for (int j = 0; j < k; j++)
        factor *= family == LAGUERRE     ? -1
                  : family == LEGENDRE   ? 2 * j + 1
                  : family == HERMITE_HE ? n - j
                                         : 2 * (n - j);
    return factor;
}

static double by_recurrence(int family, double n, int k, double x) {
    const double steps = n - k, factor = derivative_factor(family, n, k);
    if (steps > MAX_RECURRENCE_STEPS)
        return NAN;
    double previous = 0, p = 1;
    int exponent = 0; /* kept apart, so that an overflow has the right sign */
    for (double j = 0; j < steps; j++) {
        const RecurrenceStep step = recurrence_step(family, k, j, x);
        const double next = (step.own * p - step.previous * previous) / step.divisor;
        if (isinf(next)) /* x is far beyond all the roots */
            return factor * (step.own < 0 && fmod(steps, 2) ? -INFINITY : INFINITY);
        previous = p, p = next;
        if (fabs(p) > 0x1p500)
            previous *= 0x1p-500, p *= 0x1p-500, exponent += 500;
    }
    return exponent ? ldexp(factor * p, exponent) : factor * p;
}

/* For x >= 0, where x is cos(t) or cosh(t). */
static double closed_chebyshev(int family, double n, double x) {
    const double extra = family == CHEBYSHEV_T ? 0 : family == CHEBYSHEV_U ? 1 : 0.5;
    const bool is_sine = family == CHEBYSHEV_U || family == CHEBYSHEV_W;
    if (x == 1)
        return is_sine ? (n + extra) / extra : 1;
    if (x < 1) {
        const double t = acos(x), angle = (n + extra) * t;
        return is_sine ? sin(angle) / sin(extra * t) : cos(angle) / cos(extra * t);
    }
    if (isinf(x))
        return x;
    const double t = acosh(x), top = expm1(-2 * (n + extra) * t), bottom = expm1(-2 * extra * t);
    const double half = exp(n * t / 2);
    return half * (is_sine ? top / bottom : (2 + top) / (2 + bottom)) * half;
}

double orthogonal_polynomial(int family, double degree, int k, double x) {
    const double n = trunc(degree);
    if (!(n >= k) || isinf(n))
        return 0;
    if (family > CHEBYSHEV_W || k > 0 || n < CLOSED_FORM_DEGREE)
        return by_recurrence(family, n, k, x);
    if (!(x < 0))
        return closed_chebyshev(family, n, x);
    const int mirrored = family < CHEBYSHEV_V ? family : CHEBYSHEV_V + CHEBYSHEV_W - family;
    return (fmod(n, 2) ? -1 : 1) * closed_chebyshev(mirrored, n, -x);
}

double shifted_polynomial(int family, double degree, int k, double x) {
    return ldexp(orthogonal_polynomial(family, degree, k, 2 * x - 1), k);
}
