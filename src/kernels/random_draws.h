/* Single draws that take a varying number of words, for any device. The includer first defines the
 * type RandomSource, random_unit(RandomSource *) for a draw from [0, 1), and random_normal. */
#pragma once

#include <math.h>

#include "kernels/random.h"

/* log(k!) less Stirling's formula for it, taken at k + 1. */
static inline double factorial_correction(double k) {
    double n = k + 1, inverse = 1 / n, square = inverse * inverse;
    if (k < 10) {
        double factorial = 1;
        for (int i = 2; i <= k; i++)
            factorial *= i;
        return log(factorial / sqrt(2 * M_PI)) - (k + 0.5) * log(n) + n;
    }
    return inverse * (1. / 12 - square * (1. / 360 - square * (1. / 1260)));
}

/* These two are arranged so that the large terms cancel before they are rounded. */

static inline double poisson_mass(double k, double rate) {
    double excess = k - rate + 1;
    double log_ratio = rate < 1e6 ? log((k + 1) / rate) : log1p(excess / rate); /* log is quicker */
    return exp(excess - k * log_ratio - factorial_correction(k)) / sqrt(2 * M_PI * (k + 1));
}

/* The binomial mass at k over that at m. Near m it is a short product. */
static inline double binomial_ratio(double trials, double odds, double k, double m) {
    double step = k - m, left = trials - k + 1;
    if (fabs(step) < 24) {
        double ratio = 1, lower = step < 0 ? k : m;
        for (int i = 0; i < fabs(step); i++)
            ratio *= odds * (trials - lower - i) / (lower + i + 1);
        return step < 0 ? 1 / ratio : ratio;
    }
    return exp(step * log(odds * left / (k + 1)) - (m + 0.5) * log1p(step / (m + 1)) +
               (trials - m + 0.5) * log1p(step / left) + factorial_correction(m) +
               factorial_correction(trials - m) - factorial_correction(k) -
               factorial_correction(trials - k));
}

/* What a Poisson draw works out before it takes any random number. */
typedef struct {
    double rate;
    double chance_of_none; /* for rates below 10 */
    double b, squeeze;     /* for the others */
} PoissonPlan;

static inline PoissonPlan plan_poisson(double rate) {
    PoissonPlan plan = {rate, 0, 0, 0};
    if (rate >= 10) {
        plan.b = 0.931 + 2.53 * sqrt(rate);
        plan.squeeze = 0.9277 - 3.6224 / (plan.b - 2);
    } else {
        plan.chance_of_none = exp(-rate);
    }
    return plan;
}

/* Hörmann's transformed rejection with squeeze (1993), for rates of 10 and more. */
static inline double large_poisson(RandomSource *state, PoissonPlan plan) {
    double rate = plan.rate, b = plan.b, a = -0.059 + 0.02483 * b;
    for (;;) {
        double u = random_unit(state) - 0.5, v = random_unit(state);
        double margin = 0.5 - fabs(u), k = floor((2 * a / margin + b) * u + rate + 0.43);
        if ((margin >= 0.07) & (v <= plan.squeeze))
            return isinf(rate) ? rate : k;
        double hat_area = 1.1239 + 1.1328 / (b - 3.4);
        if (k >= 0 && v * hat_area <= (a / (margin * margin) + b) * poisson_mass(k, rate))
            return k;
    }
}

static inline double random_poisson(RandomSource *state, PoissonPlan plan) {
    if (plan.rate >= 10)
        return large_poisson(state, plan);
    /* Counts the arrivals within one unit of time. */
    double product = 1, count = 0;
    while (plan.rate > 0 && (product *= random_unit(state)) > plan.chance_of_none)
        count++;
    return count;
}

/* PyTorch works out a few values in the parameters' own precision. The same rounding gives the
 * same draws. */
static inline double rounded_to(DType dtype, double x) {
    return BY_FLOAT(dtype, (float)x, x);
}

/* Marsaglia and Tsang's method (2000), for shapes of 1 and more. Its constants are PyTorch's, which
 * are floats in either precision. */
static inline double large_gamma(RandomSource *state, DType dtype, double shape) {
    double d = rounded_to(dtype, shape - 1.f / 3), c = 1 / (3 * sqrt(d));
    while (isfinite(d)) {
        double z = random_normal(state), root = 1 + c * z, cube = root * root * root;
        if (root <= 0)
            continue;
        double u = 1 - random_unit(state), step = c * z;
        if (u < 1 - 0.0331f * (z * z) * (z * z) ||
            log(u) < z * z / 2 + d * (3 * (log1p(step) - step) - step * step * (3 + step)))
            return d * cube;
    }
    return shape;
}

/* With rate 1. Below a shape of 1, it is a draw for shape + 1 times a uniform one ** (1 / shape).
 */
static inline double random_gamma(RandomSource *state, DType dtype, double shape) {
    if (!(shape > 0))
        return 0;
    double factor = shape < 1 ? pow(1 - random_unit(state), rounded_to(dtype, 1 / shape)) : 1;
    return factor * large_gamma(state, dtype, shape < 1 ? rounded_to(dtype, shape + 1) : shape);
}

static inline double random_log_gamma(RandomSource *state, double shape) {
    if (!(shape > 0))
        return -INFINITY;
    double log_factor = shape < 1 ? log(1 - random_unit(state)) / shape : 0;
    return log_factor + log(large_gamma(state, DTYPE_FLOAT64, shape < 1 ? shape + 1 : shape));
}

/* Hörmann's transformed rejection again (1993), for p up to 1/2 and means of 10 and more. */
static inline double large_binomial(RandomSource *state, DType dtype, double trials, double p) {
    double q = rounded_to(dtype, 1 - p), odds = rounded_to(dtype, p / q);
    double mean = rounded_to(dtype, trials * p), mode = floor((trials + 1) * p);
    double spread = rounded_to(dtype, sqrt(rounded_to(dtype, mean * q)));
    double b = 1.15 + 2.53 * spread, a = -0.0873 + 0.0248 * b + 0.01 * p;
    double hat_area = (2.83 + 5.1 / b) * spread, squeeze = 0.92 - 4.2 / b;
    for (;;) {
        double u = random_unit(state) - 0.5, v = random_unit(state);
        double margin = 0.5 - fabs(u), k = floor((2 * a / margin + b) * u + (mean + 0.5));
        if (k < 0 || k > trials)
            continue;
        if (((margin >= 0.07) & (v <= squeeze)) ||
            v * hat_area <= (a / (margin * margin) + b) * binomial_ratio(trials, odds, k, mode))
            return k;
    }
}

/* Adds up the geometric waits between successes until the trials run out (Devroye, 1986). */
static inline double small_binomial(RandomSource *state, DType dtype, double trials, double p) {
    double log_failure = rounded_to(dtype, log1p(-p)), count = 0, used = 0;
    while ((used += ceil(log(random_unit(state)) / log_failure)) <= trials)
        count++;
    return count;
}

static inline double random_binomial(RandomSource *state, DType dtype, double trials, double p) {
    trials = floor(trials);
    if (!(trials > 0 && isfinite(trials) && 0 < p && p < 1))
        return p >= 1 ? trials : 0;
    double rarer = p <= 0.5 ? p : 1 - p;
    double count = rounded_to(dtype, trials * rarer) >= 10
                       ? large_binomial(state, dtype, trials, rarer)
                       : small_binomial(state, dtype, trials, rarer);
    return p <= 0.5 ? count : trials - count;
}

/* The draw for an element of a SampleJob of one of these four kinds. */
static inline double random_sample(RandomSource *state, SampleKind kind, DType dtype, double first,
                                   double second, double bound) {
    switch (kind) {
    case SAMPLE_POISSON:
        return random_poisson(state, plan_poisson(first));
    case SAMPLE_BINOMIAL:
        return random_binomial(state, dtype, first, second);
    case SAMPLE_LOG_GAMMA:
        return random_log_gamma(state, first);
    default:
        return fmax(random_gamma(state, dtype, first), bound);
    }
}
