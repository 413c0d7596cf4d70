/* The functions of a complex number Z that vectorize, in terms of the real ones of vector_math.h.
 * Each is for the usual operands, which the test above it describes. PLAIN names a function that
 * has no fused form. */

#define NUMBER(re, im) COMPLEX_OF(Z, re, im)
#define SWAPPED(z) NUMBER(IM(z), RE(z))

/* No product of two exponentials of the real part overflows, and the other is a moderate angle. */
ALWAYS_INLINE bool NAME(has_tame_exp)(Z z) {
    return (LIBRARY(fabs)(RE(z)) < 40) & NAME(is_moderate_angle)(IM(z));
}

ALWAYS_INLINE Z NAME(complex_exp)(Z z) {
    const REAL length = NAME(exp)(RE(z));
    return NUMBER(length * NAME(cos)(IM(z)), length * NAME(sin)(IM(z)));
}

ALWAYS_INLINE Z NAME(complex_expm1)(Z z) {
    const REAL half_sine = NAME(sin)(IM(z) / 2), fall = 2 * half_sine * half_sine;
    return NUMBER(NAME(expm1)(RE(z)) * (1 - fall) - fall, NAME(exp)(RE(z)) * NAME(sin)(IM(z)));
}

ALWAYS_INLINE Z NAME(complex_sigmoid)(Z z) {
    return PLAIN(complex_quotient)(1, 1 + NAME(complex_exp)(-z));
}

ALWAYS_INLINE Z NAME(complex_sinh)(Z z) {
    return NUMBER(NAME(sinh)(RE(z)) * NAME(cos)(IM(z)), NAME(cosh)(RE(z)) * NAME(sin)(IM(z)));
}

ALWAYS_INLINE Z NAME(complex_cosh)(Z z) {
    return NUMBER(NAME(cosh)(RE(z)) * NAME(cos)(IM(z)), NAME(sinh)(RE(z)) * NAME(sin)(IM(z)));
}

/* Over a denominator that does not cancel. */
ALWAYS_INLINE Z NAME(complex_tanh)(Z z) {
    const REAL rise = NAME(sinh)(RE(z)), cosine = NAME(cos)(IM(z));
    const REAL divisor = rise * rise + cosine * cosine;
    return NUMBER(rise * NAME(cosh)(RE(z)) / divisor, NAME(sin)(IM(z)) * cosine / divisor);
}

/* The same with the parts swapped, which turns a hyperbolic function into a circular one. */
ALWAYS_INLINE bool NAME(has_tame_sin)(Z z) {
    return NAME(has_tame_exp)(SWAPPED(z));
}

ALWAYS_INLINE Z NAME(complex_sin)(Z z) {
    const Z w = NAME(complex_sinh)(SWAPPED(z));
    return SWAPPED(w);
}

ALWAYS_INLINE Z NAME(complex_cos)(Z z) {
    return NAME(complex_cosh)(NUMBER(-IM(z), RE(z)));
}

ALWAYS_INLINE Z NAME(complex_tan)(Z z) {
    const Z w = NAME(complex_tanh)(SWAPPED(z));
    return SWAPPED(w);
}

/* The square of the length is far from both ends of the range. */
ALWAYS_INLINE bool NAME(has_tame_length)(Z z) {
    const REAL square = RE(z) * RE(z) + IM(z) * IM(z);
    return (square > 0x1p-100f) & (square < 0x1p100f);
}

ALWAYS_INLINE Z NAME(complex_sqrt)(Z z) {
    const REAL length = LIBRARY(sqrt)(RE(z) * RE(z) + IM(z) * IM(z));
    const REAL major = LIBRARY(sqrt)((LIBRARY(fabs)(RE(z)) + length) / 2);
    const REAL minor = LIBRARY(fabs)(IM(z)) / (2 * major);
    return NUMBER(RE(z) < 0 ? minor : major, LIBRARY(copysign)(RE(z) < 0 ? major : minor, IM(z)));
}

ALWAYS_INLINE Z NAME(complex_rsqrt)(Z z) {
    const Z root = NAME(complex_sqrt)(z);
    const REAL length = LIBRARY(sqrt)(RE(z) * RE(z) + IM(z) * IM(z));
    return NUMBER(RE(root) / length, -IM(root) / length);
}

/* log(z), given z - 1 too, from which the length is more exact near 1. */
ALWAYS_INLINE Z NAME(log_given_offset)(Z z, Z offset) {
    const REAL square = RE(z) * RE(z) + IM(z) * IM(z);
    const REAL near = NAME(log1p)(RE(offset) * (2 + RE(offset)) + IM(z) * IM(z));
    const REAL far = NAME(log)(square);
    return NUMBER((square < (REAL)0.5 ? far : near) / 2, NAME(atan2)(IM(z), RE(z)));
}

ALWAYS_INLINE Z NAME(complex_log)(Z z) {
    return NAME(log_given_offset)(z, z - 1);
}

/* So are those of z + 1 and z - 1. The inverse functions are Kahan's (Branch Cuts for Complex
 * Elementary Functions, 1987), in which the sign of a zero picks the side of a cut. */
ALWAYS_INLINE bool NAME(is_tame_for_asin)(Z z) {
    return (int)NAME(has_tame_length)(z + 1) & NAME(has_tame_length)(z - 1);
}

ALWAYS_INLINE Z NAME(complex_log1p)(Z z) {
    return NAME(log_given_offset)(NUMBER(1 + RE(z), IM(z)), z);
}

ALWAYS_INLINE Z NAME(complex_asin)(Z z) {
    const Z a = NAME(complex_sqrt)(NUMBER(1 - RE(z), -IM(z)));
    const Z b = NAME(complex_sqrt)(NUMBER(1 + RE(z), IM(z)));
    return NUMBER(NAME(atan2)(RE(z), RE(a) * RE(b) - IM(a) * IM(b)),
                  NAME(asinh)(RE(a) * IM(b) - IM(a) * RE(b)));
}

ALWAYS_INLINE Z NAME(complex_acos)(Z z) {
    const Z a = NAME(complex_sqrt)(NUMBER(1 - RE(z), -IM(z)));
    const Z b = NAME(complex_sqrt)(NUMBER(1 + RE(z), IM(z)));
    return NUMBER(2 * NAME(atan2)(RE(a), RE(b)), -NAME(asinh)(RE(a) * IM(b) - IM(a) * RE(b)));
}

ALWAYS_INLINE Z NAME(complex_acosh)(Z z) {
    const Z w = NAME(complex_acos)(z);
    return NUMBER(LIBRARY(fabs)(IM(w)), LIBRARY(copysign)(RE(w), IM(z)));
}

ALWAYS_INLINE Z NAME(complex_atanh)(Z z) {
    const REAL x = LIBRARY(fabs)(RE(z)), y = IM(z);
    const REAL growth = NAME(log1p)(4 * x / ((1 - x) * (1 - x) + y * y));
    return NUMBER(LIBRARY(copysign)(growth / 4, RE(z)),
                  NAME(atan2)(2 * y, (1 - x) * (1 + x) - y * y) / 2);
}

/* The same with the parts swapped. */
ALWAYS_INLINE bool NAME(is_tame_for_atan)(Z z) {
    return NAME(is_tame_for_asin)(SWAPPED(z));
}

ALWAYS_INLINE Z NAME(complex_asinh)(Z z) {
    const Z w = NAME(complex_asin)(SWAPPED(z));
    return SWAPPED(w);
}

ALWAYS_INLINE Z NAME(complex_atan)(Z z) {
    const Z w = NAME(complex_atanh)(SWAPPED(z));
    return SWAPPED(w);
}

#undef NUMBER
#undef SWAPPED
#undef NAME
