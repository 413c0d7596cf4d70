/* One form of the functions of complex_powers.h, in the manner of vector_complex_template.h. */

#define NUMBER(re, im) COMPLEX_OF(Z, re, im)
#define SQUARE(z) (RE(z) * RE(z) + IM(z) * IM(z))

/* These three need has_tame_exp or has_tame_length, and are exact at whole powers. */

ALWAYS_INLINE Z NAME(complex_exp2)(Z z) {
    const REAL length = NAME(exp2)(RE(z)), angle = IM(z) * (REAL)M_LN2;
    return NUMBER(length * NAME(cos)(angle), length * NAME(sin)(angle));
}

/* Given the logarithms of the length's square and of e, to the same base. */
ALWAYS_INLINE Z NAME(log_to_base)(Z z, REAL log_square, REAL log_e) {
    const REAL near = NAME(log1p)((RE(z) - 1) * (RE(z) + 1) + IM(z) * IM(z)) * log_e;
    const bool is_near = (SQUARE(z) > (REAL)0.5) & (SQUARE(z) < 2);
    return NUMBER((is_near ? near : log_square) / 2, NAME(atan2)(IM(z), RE(z)) * log_e);
}

ALWAYS_INLINE Z NAME(complex_log2)(Z z) {
    return NAME(log_to_base)(z, NAME(log2)(SQUARE(z)), (REAL)M_LOG2E);
}

ALWAYS_INLINE Z NAME(complex_log10)(Z z) {
    return NAME(log_to_base)(z, NAME(log10)(SQUARE(z)), (REAL)M_LOG10E);
}

/* The power is well within range. Whole and half exponents are left to complex_power, which takes
 * products and roots. */
ALWAYS_INLINE bool NAME(has_tame_power)(Z base, Z exponent) {
    const REAL rounder = sizeof(REAL) == sizeof(float) ? 0x1p23 : 0x1p52;
    const REAL size = LIBRARY(fabs)(RE(exponent)), whole = (size + rounder) - rounder;
    const bool is_simple = (IM(exponent) == 0) & ((size == whole) | (size == (REAL)0.5));
    return (SQUARE(base) > 0x1p-20f) & (SQUARE(base) < 0x1p20f) & (size < 8) &
           (LIBRARY(fabs)(IM(exponent)) < 8) & !is_simple;
}

/* exp needs only a small absolute error of the logarithm. */
ALWAYS_INLINE Z NAME(complex_pow)(Z base, Z exponent) {
    const Z logarithm =
        NUMBER(NAME(positive_log)(SQUARE(base)) / 2, NAME(atan2)(IM(base), RE(base)));
    return NAME(complex_exp)(complex_product(exponent, logarithm));
}

ALWAYS_INLINE bool NAME(has_tame_gap)(Z a, Z b) {
    return NAME(has_tame_exp)(a - b);
}

ALWAYS_INLINE Z NAME(complex_logaddexp)(Z a, Z b) {
    const bool leads = RE(a) > RE(b);
    const Z high = NUMBER(leads ? RE(a) : RE(b), leads ? IM(a) : IM(b));
    const Z low = NUMBER(leads ? RE(b) : RE(a), leads ? IM(b) : IM(a));
    return high + NAME(complex_log1p)(NAME(complex_exp)(low - high));
}

#undef NUMBER
#undef SQUARE
#undef NAME
