/* Each family has a three-term recurrence in the degree. A derivative is a multiple of a polynomial
 * of lower degree, whose recurrence has k as a parameter (chapter 18 of the NIST Digital Library of
 * Mathematical Functions). Chebyshev's polynomials also have closed forms, for high degrees. */
#include "kernels/math/orthogonal_polynomials.h"

#include <math.h>
#include <stdbool.h>

#include "kernels/math/recurrences.h"

static double by_recurrence(int family, double n, int k, double x) {
    const double steps = n - k, factor = derivative_factor(family, n, k);
    if (steps > MAX_RECURRENCE_STEPS)
        return NAN;
    double previous = 0, p = 1;
    int exponent = 0; /* kept apart, so that an overflow has the right sign */
    for (double j = 0; j < steps; j++) {
        const RecurrenceStep step = recurrence_step(family, k, j);
        const double next = undivided_next(step, x, p, previous) / step.divisor;
        if (isinf(next)) /* x is far beyond all the roots */
            return factor *
                   (step.slope * x + step.offset < 0 && fmod(steps, 2) ? -INFINITY : INFINITY);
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
    if (n < closed_form_degree(family, k))
        return by_recurrence(family, n, k, x);
    if (!(x < 0))
        return closed_chebyshev(family, n, x);
    const int mirrored = family < CHEBYSHEV_V ? family : CHEBYSHEV_V + CHEBYSHEV_W - family;
    return (fmod(n, 2) ? -1 : 1) * closed_chebyshev(mirrored, n, -x);
}

double shifted_polynomial(int family, double degree, int k, double x) {
    return ldexp(orthogonal_polynomial(family, degree, k, 2 * x - 1), k);
}
