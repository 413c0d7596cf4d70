#include "kernels/math/incomplete_gamma.h"

#include <float.h>
#include <math.h>

#include "kernels/math/special_math.h"
#include "kernels/math/vector_math.h"

/* The series and the fraction take about 8 sqrt(a) steps, so expansions in 1 / a replace them. */
#define LARGE_SHAPE 1e5
#define MAX_STEPS 10000
/* The series serves up to this far past a. It costs two or three digits of the upper tail there,
 * where the fraction would be several times slower. */
#define SERIES_REACH 4

/* The probability of one side of x, over x times the density at x. The functions that find it are
 * inlined, so that a slope which is not used is not computed. */
typedef struct {
    double ratio;
    double log_slope; /* the derivative of log(ratio) by a */
} Tail;

/* Below x: the sum of x^n / (a (a + 1) ... (a + n)). The slope leaves out the -1 / a that comes
 * from the first factor, which would only be cancelled again. */
ALWAYS_INLINE Tail lower_tail(double a, double x) {
    double term = 1, sum = 1, harmonic = 0, slope = 0;
    for (int n = 1; n < MAX_STEPS && term > sum * (DBL_EPSILON / 16); n++) {
        const double inverse = 1 / (a + n);
        term *= x * inverse;
        harmonic += inverse;
        sum += term;
        slope -= term * harmonic;
    }
    Tail tail = {sum / a, slope / sum};
    return tail;
}

/* Above x: Legendre's continued fraction by Lentz's method, with each step differentiated. */
ALWAYS_INLINE Tail upper_tail(double a, double x, bool needs_slope) {
    double b = x + 1 - a, c = INFINITY, d = 1 / b, c_log_slope = 0, d_log_slope = d;
    Tail tail = {d, d};
    for (int n = 1; n < MAX_STEPS; n++) {
        double numerator = n * (a - n);
        b += 2;
        double next_d = 1 / (b + numerator * d), next_c = b + numerator / c;
        d_log_slope = (1 - d * (n + numerator * d_log_slope)) * next_d;
        c_log_slope = ((n - numerator * c_log_slope) / c - 1) / next_c;
        c = next_c;
        d = next_d;
        tail.ratio *= c * d;
        tail.log_slope += c_log_slope + d_log_slope;
        /* For a whole `a` the fraction ends early, but its slope does not. */
        if (fabs(c * d - 1) <= 2 * DBL_EPSILON &&
            (!needs_slope || fabs(c_log_slope + d_log_slope) <= 16 * DBL_EPSILON * tail.log_slope))
            break;
    }
    return tail;
}

/* Temme's uniform expansion (1979). Its correction underflows unless eta is small. */
static double large_shape_side(double a, double x, bool is_upper) {
    const double side = is_upper ? 1 : -1, deviance = unit_deviance_double(x, a);
    const double eta = copysign(sqrt(2 * deviance), x - a);
    if (fabs(eta) > 0.2)
        return side * eta < 0;
    static const double firsts[] = {-1. / 3,   1. / 12,        -2. / 135,  1. / 864,
                                    1. / 2835, -139. / 777600, 1. / 25515, -571. / 261273600};
    static const double seconds[] = {-1. / 540, -1. / 288, 1. / 378, -77. / 77760, 1. / 4860};
    const double series =
        polynomial_double(eta, firsts, COUNT_OF(firsts)) +
        (polynomial_double(eta, seconds, COUNT_OF(seconds)) + 25 / (6048 * a)) / a;
    return erfc(side * eta * sqrt(a / 2)) / 2 +
           side * exp(-a * deviance) / sqrt(2 * M_PI * a) * series;
}

/* For a < 1 and x < 1, where nearly all the probability can lie below x. This is the alternating
 * series, with its first term taken from 1 on paper. */
static double small_shape_survival(double a, double x) {
    const double log_first = a * (log(x) - (a - 1) * lgamma_series_double(a - 1));
    double term = 1, sum = 0;
    for (int n = 1; fabs(term) > DBL_EPSILON / 16; n++) {
        term *= -x / n;
        sum += term / (a + n);
    }
    return -expm1(log_first) - exp(log_first) * a * sum;
}

/* x^a exp(-x) / gamma(a). For a large shape the factors are out of range, and their logarithms
 * cancel. */
static double tail_scale(double a, double x) {
    if (!(a < 20 && x < 700))
        return a * exp(poisson_log_mass_double(a, x));
    double rest = a, product = 1; /* gamma(a + 1) is product * gamma(rest + 1) */
    for (; rest > 1; rest--)
        product *= rest;
    return pow(x, a) * exp(-x - rest * (rest - 1) * lgamma_series_double(rest - 1)) * a / product;
}

static double gamma_side(double a, double x, bool is_upper) {
    if (!(a >= 0 && x >= 0) || (a == x && (a == 0 || isinf(a))))
        return NAN;
    if (x == 0 || isinf(a))
        return is_upper;
    if (a == 0 || isinf(x))
        return !is_upper;
    if (a >= LARGE_SHAPE)
        return large_shape_side(a, x, is_upper);
    if (a < 1 && x < 1 && (is_upper || a < DBL_EPSILON / 1024))
        return is_upper ? small_shape_survival(a, x) : 1;
    const bool is_past = x >= (a < 1 && is_upper ? 1 : a + SERIES_REACH);
    const Tail tail = is_past ? upper_tail(a, x, false) : lower_tail(a, x);
    const double probability = fmin(tail_scale(a, x) * tail.ratio, 1);
    return is_past == is_upper ? probability : 1 - probability;
}

double gamma_cdf(double a, double x) {
    return gamma_side(a, x, false);
}

double gamma_survival(double a, double x) {
    return gamma_side(a, x, true);
}

double gamma_quantile_slope(double a, double x) {
    if (!(a > 0 && x >= 0) || isinf(a))
        return NAN;
    if (x == 0 || isinf(x))
        return 0; /* the ends of the support stay where they are */
    if (a >= LARGE_SHAPE) {
        double excess = (x - a) / a, log_ratio = excess < -0.5 ? log(x) - log(a) : log1p(excess);
        return (excess == 0 ? 1 : x / a * log_ratio / excess) + (2 + excess) / (12 * a);
    }
    if (x < a + SERIES_REACH) {
        Tail tail = lower_tail(a, x);
        return -x * tail.ratio * (log(x) - digamma(a + 1) + tail.log_slope);
    }
    Tail tail = upper_tail(a, x, true);
    return x * tail.ratio * (log(x) - digamma(a) + tail.log_slope);
}
