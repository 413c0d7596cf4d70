/* Whole quotients, remainders, integer powers and powers of two, one element at a time. The floored
 * ones follow Python's // and %. */
#pragma once

#include <math.h>
#include <stdint.h>

/* The lowest integer over -1 would trap, so it wraps instead. Zero is refused beforehand. */
static inline int64_t truncated_quotient(int64_t a, int64_t b) {
    return b == 0 ? 0 : b == -1 ? -a : a / b;
}

static inline int64_t floored_quotient(int64_t a, int64_t b) {
    int64_t quotient = truncated_quotient(a, b);
    return quotient - (quotient * b != a && (a < 0) != (b < 0));
}

static inline double real_remainder(double a, double b) {
    double rest = fmod(a, b);
    return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
}

/* floor(a / b) would be one too high wherever the quotient rounds up to an integer. */
static inline double real_floored_quotient(double a, double b) {
    if (b == 0)
        return a / b;
    double rest = fmod(a, b);
    double quotient = round((a - rest) / b) - (rest != 0 && (rest < 0) != (b < 0));
    return quotient == 0 ? copysign(0, a / b) : quotient;
}

static inline int64_t integer_power(int64_t base, int64_t exponent) {
    if (exponent < 0)
        return base == 1 ? 1 : base == -1 ? 1 - 2 * (exponent & 1) : 0;
    int64_t power = 1;
    for (; exponent; exponent >>= 1, base *= base)
        power *= exponent & 1 ? base : 1;
    return power;
}

/* Divisors and multiples work on magnitudes, so that the lowest integer cannot trap. */
static inline uint64_t magnitude(int64_t x) {
    return x < 0 ? -(uint64_t)x : (uint64_t)x;
}

static inline uint64_t greatest_common_divisor(uint64_t a, uint64_t b) {
    while (b) {
        uint64_t rest = a % b;
        a = b;
        b = rest;
    }
    return a;
}

static inline uint64_t least_common_multiple(uint64_t a, uint64_t b) {
    return a ? a / greatest_common_divisor(a, b) * b : 0;
}

/* x 2^power, where the power of two alone may be out of range. */
static inline double times_exp2(double x, double power) {
    const double whole = isfinite(power) ? fmin(fmax(trunc(power), -4096.0), 4096.0) : 0;
    return ldexp(x * exp2(fabs(whole) < 4096 ? power - whole : 0), (int)whole);
}

/* The exponent that frexp gives, and 0 for what is not finite. */
static inline int binary_exponent(double x) {
    int exponent = 0;
    frexp(isfinite(x) ? x : 0.0, &exponent);
    return exponent;
}
