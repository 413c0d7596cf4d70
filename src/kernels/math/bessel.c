/* The scalar forms, for GPUs, derivatives and the operands that vector_special.h leaves.
 *
 * J and Y are the C library's. I, K and Airy's function are fitted polynomials: in x near 0, and
 * beyond that in a variable that brings infinity near, times the function's asymptotic form.
 * Derivatives follow from the recurrences in chapters 9 and 10 of the NIST Digital Library of
 * Mathematical Functions. */
#include "kernels/math/bessel.h"

#include <float.h>
#include <math.h>
#include <stdbool.h>

#include "base/compiler.h"
#include "kernels/math/bessel_coefficients.h"

static double horner(double x, const double *terms, int count) {
    double sum = 0;
    while (count > 0)
        sum = sum * x + terms[--count];
    return sum;
}

#define FITTED(name, x) horner(x, name##_TERMS, COUNT_OF(name##_TERMS))

static double sign_of_power(int power) {
    return power & 1 ? -1 : 1;
}

/* The modified functions, for x >= 0 and n >= 0. */

static double series_of_i(int n, double x) {
    double term = 1;
    for (int m = 1; m <= n; m++)
        term *= x / (2 * m);
    double sum = term;
    for (int m = 1; term > sum * (DBL_EPSILON / 8); m++)
        sum += term *= x * x / (4.0 * m * (m + n));
    return sum;
}

static double near_i(int n, double x) {
    return n == 0   ? FITTED(NEAR_I0, x * x)
           : n == 1 ? FITTED(NEAR_I1, x * x) * x
                    : series_of_i(n, x);
}

static double modified_i(int n, bool is_scaled, double x) {
    if (x < BESSEL_I_SPLIT || n > 1)
        return is_scaled ? near_i(n, x) * exp(-x) : near_i(n, x);
    const double u = 2 * BESSEL_I_SPLIT / x - 1;
    const double scaled = (n ? FITTED(FAR_I1, u) : FITTED(FAR_I0, u)) / sqrt(x);
    if (is_scaled || x < 700)
        return is_scaled ? scaled : scaled * exp(x);
    return isinf(x) ? x : scaled * exp(x / 2) * exp(x / 2); /* exp(x) overflows first */
}

static double first_k(int n, bool is_scaled, double x) {
    if (x > 1) {
        const double u = 4 / (x + 1) - 1;
        const double scaled = (n ? FITTED(FAR_K1, u) : FITTED(FAR_K0, u)) / sqrt(x);
        return is_scaled ? scaled : scaled * exp(-x);
    }
    if (x == 0)
        return INFINITY;
    const double pole = log(x) * near_i(n, x);
    const double k =
        n ? 1 / x + (pole + x * FITTED(NEAR_K1, x * x)) : FITTED(NEAR_K0, x * x) - pole;
    return is_scaled ? k * exp(x) : k;
}

static double modified_k(int n, bool is_scaled, double x) {
    if (n < 2)
        return first_k(n, is_scaled, x);
    double lower = first_k(0, is_scaled, x), k = first_k(1, is_scaled, x);
    for (int m = 1; m < n; m++) {
        const double higher = lower + 2 * m / x * k;
        lower = k, k = higher;
    }
    return k;
}

/* The derivatives of the scaled functions are differences that cancel ever more as x grows. From
 * here up they come from the asymptotic series instead, term by term. */
#define SCALED_SERIES_START 24

static double scaled_series(int kind, int n, int k, double x) {
    const double sign = kind == SCALED_BESSEL_I ? -1 : 1;
    double term = (sign < 0 ? 1 / sqrt(2 * M_PI) : sqrt(M_PI / 2)) / sqrt(x);
    for (int j = 0; j < k; j++)
        term *= -(j + 0.5) / x;
    double sum = term;
    for (int m = 0; m < 2 * SCALED_SERIES_START && fabs(term) > fabs(sum) * DBL_EPSILON / 8; m++)
        sum += term *=
            sign * (n * n - (m + 0.5) * (m + 0.5)) / (2 * (m + 1) * x) * (1 + k / (m + 0.5));
    return sum;
}

/* For x >= 0 and any n. */
static double bessel_of_order(int kind, int n, double x) {
    const int m = n < 0 ? -n : n;
    const double sign = n < 0 ? sign_of_power(m) : 1;
    if (kind == BESSEL_J)
        return sign * (m == 0 ? j0(x) : m == 1 ? j1(x) : jn(m, x));
    if (kind == BESSEL_Y)
        return sign * (m == 0 ? y0(x) : m == 1 ? y1(x) : yn(m, x));
    if (kind == BESSEL_I || kind == SCALED_BESSEL_I)
        return modified_i(m, kind == SCALED_BESSEL_I, x);
    return modified_k(m, kind == SCALED_BESSEL_K, x);
}

/* A derivative is a sum over the orders from n - k to n + k, with binomial weights. Scaling brings
 * in every order, where the plain functions have every other one. */
static double bessel_on_right(int kind, int n, int k, double x) {
    if (k == 0)
        return bessel_of_order(kind, n, x);
    const bool is_scaled = kind == SCALED_BESSEL_I || kind == SCALED_BESSEL_K;
    if (is_scaled && x >= SCALED_SERIES_START)
        return scaled_series(kind, n, k, x);
    const bool is_k = kind == BESSEL_K || kind == SCALED_BESSEL_K;
    if (is_k && x < 1 / DBL_MAX)
        return sign_of_power(k) * INFINITY;
    const int count = is_scaled ? 2 * k : k;
    const double alternation = kind == BESSEL_I || kind == BESSEL_K ? 1 : -1;
    double sum = 0, weight = ldexp(is_k ? sign_of_power(k) : 1.0, -k);
    for (int j = 0; j <= count; j++) {
        sum += weight * bessel_of_order(kind, n - k + (is_scaled ? j : 2 * j), x);
        weight = alternation * weight * (count - j) / (j + 1);
    }
    return sum;
}

double bessel(int kind, int n, int k, double x) {
    if (kind != BESSEL_J && kind != BESSEL_I && kind != SCALED_BESSEL_I)
        return x >= 0 ? bessel_on_right(kind, n, k, x) : NAN;
    /* An odd function is 0 at 0, which also settles the kink that scaling gives I0. */
    const bool is_odd = (n + k) & 1;
    if (is_odd && x == 0)
        return x;
    const double right = bessel_on_right(kind, n, k, fabs(x));
    return is_odd && x < 0 ? -right : right;
}

/* sin(x) / x. Differentiating x f = sin(x) gives a recurrence, which cancels near 0. */
double spherical_bessel_j0(int k, double x) {
    if (isinf(x))
        return 0;
    if (k > 0 && fabs(x) < 2) {
        double term = sign_of_power((k + 1) / 2) * (k & 1 ? x : 1), sum = 0;
        for (int power = k & 1; power < 28; power += 2) {
            sum += term / (power + k + 1);
            term *= -x * x / ((power + 1) * (power + 2));
        }
        return sum;
    }
    double f = x == 0 ? 1 : sin(x) / x;
    for (int j = 1; j <= k; j++)
        f = (sign_of_power(j / 2) * (j & 1 ? cos(x) : sin(x)) - j * f) / x;
    return f;
}

/* 2/3 x^(3/2). *low gets what rounding took from it, which exp, sin and cos would magnify. */
static double airy_exponent(double x, double *low) {
    const double root = sqrt(x), power = x * root, z = power / 1.5;
    const double power_low = fma(x, root, -power) + fma(-root, root, x) * (root / 2);
    *low = (fma(-1.5, z, power) + power_low) / 1.5;
    return z;
}

static double airy_or_slope(bool is_slope, double x) {
    if (x >= -AIRY_LEFT_SPLIT && x <= 1)
        return is_slope ? FITTED(NEAR_AIRY_SLOPE, x) : FITTED(NEAR_AIRY, x);
    double low, z = airy_exponent(fabs(x), &low), root = sqrt(sqrt(fabs(x)));
    if (isinf(z))
        return is_slope && x < 0 ? NAN : 0;
    if (x > 0) {
        const double u = 10 / (3 * z + 3) - 1;
        return (is_slope ? FITTED(RIGHT_AIRY_SLOPE, u) * root : FITTED(RIGHT_AIRY, u) / root) *
               (1 - low) * exp(-z);
    }
    const double u = 6 / (z + 1) - 1;
    const double cosine = cos(z) * cos(low) - sin(z) * sin(low);
    const double sine = sin(z) * cos(low) + cos(z) * sin(low);
    if (is_slope)
        return (FITTED(AIRY_SLOPE_COSINE, u) * cosine + FITTED(AIRY_SLOPE_SINE, u) * sine) * root;
    return (FITTED(AIRY_COSINE, u) * cosine + FITTED(AIRY_SINE, u) * sine) / root;
}

/* Differentiating Airy's equation, f'' = x f, gives the higher derivatives. */
double airy_ai(int k, double x) {
    if (k < 2)
        return airy_or_slope(k, x);
    double earlier = 0, f = airy_or_slope(false, x), later = airy_or_slope(true, x);
    for (int j = 0; j < k; j++) {
        const double next = (f == 0 ? 0 : x * f) + j * earlier;
        earlier = f, f = later, later = next;
    }
    return f;
}
