/* The classical orthogonal polynomials. Floats go through them as doubles. */
#pragma once

enum {
    CHEBYSHEV_T,
    CHEBYSHEV_U,
    CHEBYSHEV_V,
    CHEBYSHEV_W,
    HERMITE_H,
    HERMITE_HE,
    LAGUERRE,
    LEGENDRE
};

/* The k-th derivative of a family's polynomial. The degree is rounded towards 0, and one that is
 * then negative or not finite gives 0. */
double orthogonal_polynomial(int family, double degree, int k, double x);

/* The same for a Chebyshev polynomial of 2 x - 1. */
double shifted_polynomial(int family, double degree, int k, double x);
