/* The gamma family shifts its argument up by the recurrence and then takes the Euler-Maclaurin
 * series. The inverses take Newton's steps on the C library's erf and erfc. */
#include "kernels/math/special_math.h"

#include <float.h>
#include <math.h>

#define SERIES_TERMS 10
#define SERIES_START 10 /* from here up, those terms give every digit */

/* The Bernoulli numbers B2, B4, ... */
static const double bernoulli[SERIES_TERMS] = {
    1. / 6,       -1. / 30, 1. / 42,      -1. / 30,     5. / 66,
    -691. / 2730, 7. / 6,   -3617. / 510, 43867. / 798, -174611. / 330,
};

double digamma(double x) {
    if (x == 0)
        return copysign(INFINITY, -x);
    if (x < 0)
        return x == floor(x) ? NAN : digamma(1 - x) - M_PI / tan(M_PI * (x - rint(x)));
    double skipped = 0, series = 0;
    for (; x < SERIES_START; x++)
        skipped += 1 / x;
    double z = 1 / (x * x);
#pragma GCC unroll 10 /* makes the quotients constants */
    for (int k = SERIES_TERMS; k > 0; k--)
        series = (series + bernoulli[k - 1] / (2 * k)) * z;
    return log(x) - 0.5 / x - series - skipped;
}

/* For x > 0. It is digamma's gradient, so it gets a form with no powers to take. */
static double trigamma(double x) {
    double skipped = 0, series = 0;
    for (; x < SERIES_START; x++)
        skipped += 1 / (x * x);
    double z = 1 / (x * x);
    for (int k = SERIES_TERMS; k > 0; k--)
        series = (series + bernoulli[k - 1]) * z;
    return skipped + (1 + 0.5 / x + series) / x;
}

/* For a base from 0 to 1. A few products are much quicker than pow. */
static double decaying_power(double base, double s) {
    if (!(s <= 8 && s == (int)s))
        return pow(base, s);
    double power = base;
    for (int k = 1; k < s; k++)
        power *= base;
    return power;
}

/* The sum of (x / (x + k))^s over k = 0, 1, 2, ..., for x > 0 and s > 1. */
static double relative_zeta(double s, double x) {
    double sum = 0, term = 1, w = x;
    while (w < s + SERIES_START && term > sum * (DBL_EPSILON / 4)) {
        sum += term;
        term = decaying_power(x / ++w, s);
    }
    if (w < s + SERIES_START)
        return sum;
    double tail = w / (s - 1) + 0.5, factor = s / (2 * w);
    for (int k = 1; k <= SERIES_TERMS; k++) {
        tail += bernoulli[k - 1] * factor;
        factor *= (s + 2 * k - 1) * (s + 2 * k) / ((2 * k + 1) * (2 * k + 2) * w * w);
    }
    return sum + term * tail;
}

/* |polygamma(n, x)| for x > 0 and n >= 1, which is n! times the sum of (x + k)^-(n + 1). */
static double polygamma_magnitude(double n, double x) {
    if (n == 1)
        return trigamma(x);
    if (x == INFINITY)
        return 0;
    double factorial = tgamma(n + 1), power = pow(x, -(n + 1)), sum = relative_zeta(n + 1, x);
    if (isfinite(factorial) && isnormal(power))
        return factorial * power * sum;
    return exp(lgamma(n + 1) - (n + 1) * log(x) + log(sum));
}

double polygamma(double n, double x) {
    if (n == 0)
        return digamma(x);
    if (isnan(x) || x == -INFINITY)
        return NAN;
    double sign = fmod(n, 2) ? 1 : -1;
    if (x > 0)
        return sign * polygamma_magnitude(n, x);
    if (x == floor(x))
        return sign * INFINITY;
    /* The series run on without end to both sides of 0, less its terms to the left of x. For an
     * even n the two sides have opposite signs, and the nearer pole wins if both overflow. */
    double to_right = x - floor(x), to_left = ceil(x) - x;
    double right = polygamma_magnitude(n, to_right), left = polygamma_magnitude(n, to_left);
    double both = left + sign * right;
    if (isnan(both))
        both = to_left == to_right ? 0 : copysign(INFINITY, to_right - to_left);
    return isinf(both) ? both : both - polygamma_magnitude(n, 1 - x);
}

double polygamma_rest(double n, double x) {
    double sign = 1, factorial = 1, power = 1 / x; /* (-1)^(n - 1), (n - 1)! and x^-n */
    for (int i = 1; i < n; i++)
        sign = -sign, factorial *= i, power /= x;
    if (!(x >= SERIES_START + n))
        return sign * factorial * power - polygamma(n, x);
    double z = 1 / (x * x), series = n / (2 * x), factor = 1;
    for (int k = 1; k <= SERIES_TERMS; k++) {
        factor *= (n + 2 * k - 2) * (n + 2 * k - 1) / ((2 * k - 1) * (2 * k)) * z;
        series += bernoulli[k - 1] * factor;
    }
    return -sign * factorial * power * series;
}

/* For q > 0. The first term can underflow where the sum does not. */
static double positive_zeta(double s, double q) {
    const double scale = pow(q, q > 1 ? 1 - s : -s);
    return scale == 0 || isinf(s) ? scale : scale * (relative_zeta(s, q) / fmax(q, 1.0));
}

double hurwitz_zeta(double s, double q) {
    if (s == 1 || (s > 1 && q <= 0 && q == floor(q)))
        return INFINITY;
    if (!(s > 1) || isnan(q))
        return NAN;
    if (q > 0)
        return positive_zeta(s, q);
    if (s != floor(s))
        return NAN;
    /* As for polygamma. */
    const double sign = fmod(s, 2) == 1 ? -1 : 1, to_right = q - floor(q), to_left = ceil(q) - q;
    double both = positive_zeta(s, to_right) + sign * positive_zeta(s, to_left);
    if (isnan(both))
        both = to_left == to_right ? 0 : copysign(INFINITY, to_left - to_right);
    return both - sign * positive_zeta(s, 1 - q);
}

/* The steps of relative_zeta, each differentiated. */
double hurwitz_zeta_slope(double s, double q) {
    if (!(s > 1 && q > 0))
        return NAN;
    double sum = 0, w = q, power = pow(q, -s);
    for (; w < s + SERIES_START; power = pow(++w, -s)) {
        sum -= power * log(w);
        if (w > 2 && power <= fabs(sum) * (DBL_EPSILON / 4))
            return sum;
    }
    if (isinf(w))
        return 0;
    const double log_w = log(w);
    double tail = -(log_w + 1 / (s - 1)) / (s - 1) - log_w / (2 * w);
    double factor = s / (2 * w * w), harmonic = 1 / s;
    for (int k = 1; k <= SERIES_TERMS; k++) {
        tail += bernoulli[k - 1] * factor * (harmonic - log_w);
        factor *= (s + 2 * k - 1) / w * (s + 2 * k) / w / ((2 * k + 1) * (2 * k + 2));
        harmonic += 1 / (s + 2 * k - 1) + 1 / (s + 2 * k);
    }
    return sum + pow(w, 1 - s) * tail;
}

/* exp(x^2) erfc(x). */
static double scaled_erfc(double x) {
    if (x < -27)
        return INFINITY;
    if (x < 25) { /* where erfc is about to underflow */
        double square = x * x;
        return exp(square) * erfc(x) * (1 + fma(x, x, -square));
    }
    double series = 1, z = 0.5 / (x * x);
    for (int k = 8; k > 0; k--)
        series = 1 - (2 * k - 1) * z * series;
    return series * (M_2_SQRTPI / 2) / x;
}

/* Both first guesses have two digits or more, and each step doubles that. */
#define NEWTON_STEPS 3

/* For |y| <= 1/2, starting from the power series. */
static double central_inverse_erf(double y) {
    double x = y / M_2_SQRTPI;
    x *= 1 + x * x * (1. / 3 + x * x * (7. / 30));
    for (int step = 0; y != 0 && step < NEWTON_STEPS; step++)
        x -= (erf(x) - y) * exp(x * x) / M_2_SQRTPI;
    return x;
}

/* For q <= 1/2, starting from Winitzki's approximation. The steps are on log(erfc(x)), which is
 * nearly a parabola and does not underflow. */
static double inverse_erfc(double q) {
    if (q == 0)
        return INFINITY;
    double target = log(q), spread = target + log(2 - q), middle = 2 / (M_PI * 0.147) + spread / 2;
    double x = sqrt(sqrt(middle * middle - spread / 0.147) - middle);
    for (int step = 0; step < NEWTON_STEPS; step++) {
        double scaled = scaled_erfc(x);
        x += (log(scaled) - x * x - target) * scaled / M_2_SQRTPI;
    }
    return x;
}

double inverse_erf(double y) {
    return fabs(y) <= 0.5 ? central_inverse_erf(y) : copysign(inverse_erfc(1 - fabs(y)), y);
}

double normal_quantile(double p) {
    if (p < 0.25)
        return -M_SQRT2 * inverse_erfc(2 * p);
    return M_SQRT2 * inverse_erf(2 * p - 1);
}

double log_normal_cdf(double x) {
    double t = x * M_SQRT1_2;
    return x < -1 ? log(scaled_erfc(-t) / 2) - x * (x / 2) : log1p(-erfc(t) / 2);
}

double log_normal_cdf_slope(double x) {
    return M_2_SQRTPI * M_SQRT1_2 / scaled_erfc(-x * M_SQRT1_2);
}

/* Laplace's continued fraction for the Mills ratio, without its first term. */
double normal_hazard_excess(double x) {
    double fraction = 0;
    for (int k = 24; k > 0; k--)
        fraction = k / (x + fraction);
    return fraction;
}
