#include "kernels/math/incomplete_gamma.h"

#include <float.h>
#include <math.h>

#include "kernels/math/special_math.h"

/* The series and the fraction take about 8 sqrt(a) steps, so expansions in 1 / a replace them. */
#define LARGE_SHAPE 1e5
#define MAX_STEPS 10000

/* The probability of one side of x, over x times the density at x. */
typedef struct {
    double ratio;
    double log_slope; /* the derivative of log(ratio) by a */
} Tail;

/* Below x: the sum of x^n / (a (a + 1) ... (a + n)). The slope leaves out the -1 / a that comes
 * from the first factor, which would only be cancelled again. */
static Tail lower_tail(double a, double x) {
    double term = 1, sum = 1, harmonic = 0, slope = 0;
    for (int n = 1; n < MAX_STEPS && term > sum * (DBL_EPSILON / 16); n++) {
        term *= x / (a + n);
        harmonic += 1 / (a + n);
        sum += term;
        slope -= term * harmonic;
    }
    Tail tail = {sum / a, slope / sum};
    return tail;
}

/* Above x: Legendre's continued fraction by Lentz's method, with each step differentiated. */
static Tail upper_tail(double a, double x) {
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
            fabs(c_log_slope + d_log_slope) <= 16 * DBL_EPSILON * tail.log_slope)
            break;
    }
    return tail;
}

/* Temme's uniform expansion (1979). Its correction underflows unless eta is small. */
static double large_shape_cdf(double a, double x) {
    double excess = (x - a) / a;
    double eta = copysign(sqrt(2 * fmax(excess - log1p(excess), 0)), excess);
    if (fabs(eta) > 0.2)
        return eta > 0;
    double first =
        -1. / 3 + eta * (1. / 12 + eta * (-2. / 135 + eta * (1. / 864 + eta * (1. / 2835))));
    double second = -1. / 540 + eta * (-1. / 288 + eta * (1. / 378));
    return erfc(-eta * sqrt(a / 2)) / 2 -
           exp(-a * eta * eta / 2) / sqrt(2 * M_PI * a) * (first + second / a);
}

double gamma_cdf(double a, double x) {
    if (!(a >= 0 && x >= 0) || (a == x && (a == 0 || isinf(a))))
        return NAN;
    if (x == 0 || isinf(a))
        return 0;
    if (a == 0 || isinf(x))
        return 1;
    if (a >= LARGE_SHAPE)
        return large_shape_cdf(a, x);
    double scale = exp(a * log(x) - x - lgamma(a));
    return x < a + 1 ? fmin(scale * lower_tail(a, x).ratio, 1) : 1 - scale * upper_tail(a, x).ratio;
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
    if (x < a + 1) {
        Tail tail = lower_tail(a, x);
        return -x * tail.ratio * (log(x) - digamma(a + 1) + tail.log_slope);
    }
    Tail tail = upper_tail(a, x);
    return x * tail.ratio * (log(x) - digamma(a) + tail.log_slope);
}
