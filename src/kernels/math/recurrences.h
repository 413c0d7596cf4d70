/* The three-term recurrences of the orthogonal polynomials, and of their k-th derivatives. */
#pragma once

#include <math.h>

#include "kernels/math/orthogonal_polynomials.h"

#define MAX_RECURRENCE_STEPS (1 << 20) /* more give NaN, so that no degree hangs */

/* From this degree on, no recurrence is needed. */
static inline double closed_form_degree(int family, int k) {
    return family <= CHEBYSHEV_W && k == 0 ? 32 : INFINITY;
}

/* p[j + 1] = ((slope x + offset) p[j] - previous p[j - 1]) / divisor, from p[0] = 1 and p[-1] = 0.
 */
typedef struct {
    double slope, offset, previous, divisor;
} RecurrenceStep;

static inline double undivided_next(RecurrenceStep step, double x, double p, double previous) {
    return (step.slope * x + step.offset) * p - step.previous * previous;
}

/* The derivatives of Chebyshev's and Legendre's polynomials are Jacobi's, here with the leading
 * coefficient 2^j. */
static inline RecurrenceStep jacobi_step(double alpha, double beta, double j) {
    const double sum = alpha + beta, s = 2 * j + sum;
    RecurrenceStep step = {2, -0.0, 0, 1};
    if (alpha != beta)
        step.offset = 2 * (alpha - beta) / (s + 2) * (j == 0 ? 1 : sum / s);
    if (j > 0)
        step.previous = 16 * j * (j + alpha) * (j + beta) * (j == 1 ? 1 : j + sum) /
                        (s * s * (s + 1) * (j == 1 ? 1 : s - 1));
    return step;
}

static inline RecurrenceStep recurrence_step(int family, int k, double j) {
    RecurrenceStep step = {2, -0.0, 1, 1}; /* adding -0 keeps the sign of any zero */
    if (family == HERMITE_H)
        step.previous = 2 * j;
    else if (family == HERMITE_HE)
        step.slope = 1, step.previous = j;
    else if (family == LAGUERRE)
        step.slope = -1, step.offset = 2 * j + k + 1, step.previous = j + k, step.divisor = j + 1;
    else if (family == LEGENDRE)
        step.slope = 2 * (j + k) + 1, step.previous = j + 2 * k, step.divisor = j + 1;
    else if (k == 0 && j > 1)
        return step; /* as Jacobi's would be, without its divisions */
    else
        step = jacobi_step(k + (family == CHEBYSHEV_U || family == CHEBYSHEV_W ? 0.5 : -0.5),
                           k + (family == CHEBYSHEV_U || family == CHEBYSHEV_V ? 0.5 : -0.5), j);
    return step;
}

/* What turns the recurrence's polynomial of degree n - k into the derivative. */
static inline double derivative_factor(int family, double n, int k) {
    double factor = family == CHEBYSHEV_T && n > 0 ? 0.5 : 1;
    for (int j = 0; j < k; j++)
        factor *= family == LAGUERRE     ? -1
                  : family == LEGENDRE   ? 2 * j + 1
                  : family == HERMITE_HE ? n - j
                                         : 2 * (n - j);
    return factor;
}
