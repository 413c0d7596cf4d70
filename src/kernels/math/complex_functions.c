#include "kernels/math/complex_functions.h"

/* Beyond this, a power by repeated products rounds more than one through the logarithm. */
#define LARGEST_WHOLE_POWER 100

static Complex128 number(double re, double im) {
    return COMPLEX_OF(Complex128, re, im);
}

/* Unlike a complex product, it leaves an infinite part to itself. */
static Complex128 scaled(Complex128 z, double factor) {
    return number(RE(z) * factor, IM(z) * factor);
}

static Complex128 reciprocal(Complex128 z) {
    return complex_quotient(number(1, 0), z);
}

Complex128 complex_exp2(Complex128 z) {
    if (fabs(RE(z)) < 1000 && isfinite(IM(z))) /* exact at whole powers */
        return scaled(cexp(number(0, IM(z) * M_LN2)), exp2(RE(z)));
    return cexp(scaled(z, M_LN2));
}

Complex128 complex_expm1(Complex128 z) {
    const double x = RE(z), y = IM(z);
    if (!(fabs(x) < 1 && isfinite(y)))
        return cexp(z) - 1.0;
    const double half_sine = sin(y / 2);
    return number(expm1(x) * cos(y) - 2 * half_sine * half_sine, exp(x) * sin(y));
}

Complex128 complex_log1p(Complex128 z) {
    return is_tame_for_asin_double(z) ? complex_log1p_double(z) : clog(number(1 + RE(z), IM(z)));
}

Complex128 complex_sigmoid(Complex128 z) {
    if (RE(z) >= 0)
        return reciprocal(1.0 + cexp(-z));
    const Complex128 power = cexp(z);
    return complex_quotient(power, 1.0 + power);
}

Complex128 complex_logaddexp(Complex128 a, Complex128 b) {
    const Complex128 high = RE(a) > RE(b) ? a : b, low = RE(a) > RE(b) ? b : a;
    if (RE(low) == -INFINITY)
        return high;
    return RE(low) == INFINITY ? clog(cexp(a) + cexp(b)) : high + complex_log1p(cexp(low - high));
}

/* For a count of at least 1. */
static Complex128 whole_power(Complex128 z, int count) {
    if (count == 1)
        return z;
    const Complex128 even = whole_power(complex_product(z, z), count / 2);
    return count % 2 ? complex_product(even, z) : even;
}

Complex128 complex_power(Complex128 base, Complex128 exponent) {
    const double n = RE(exponent);
    if (IM(exponent) == 0 && fabs(n) <= LARGEST_WHOLE_POWER && n == (int)n)
        return n == 0 ? 1 : whole_power(n < 0 ? reciprocal(base) : base, (int)fabs(n));
    if (IM(exponent) == 0 && fabs(n) == 0.5)
        return n < 0 ? reciprocal(csqrt(base)) : csqrt(base);
    if (base == 0 && n > 0)
        return 0;
    /* exp needs only a small absolute error of the logarithm, which is quicker to have. */
    const double square = RE(base) * RE(base) + IM(base) * IM(base);
    const Complex128 logarithm =
        isnormal(square) ? number(log(square) / 2, carg(base)) : clog(base);
    return cexp(complex_product(exponent, logarithm));
}
