/* Logarithms, inverse hyperbolic functions and powers. A part of vector_math_template.h. */

DEFINE_POLYNOMIAL(atanh_series, ATANH)
DEFINE_POLYNOMIAL(fine_atanh_series, FINE_ATANH)

/* Splits a positive x into 2^k (1 + f), with 1 + f between sqrt(1/2) and sqrt(2). Returns f. */
ALWAYS_INLINE REAL NAME(split_binade)(REAL x, REAL *k) {
    const BITS root_half = NAME(bits_of)((REAL)M_SQRT1_2);
    const BITS fraction_mask = ((BITS)1 << FRACTION_BITS) - 1;
    const REAL smallest_normal = PER_PRECISION(FLT_MIN, DBL_MIN), offset = ROUNDER + EXPONENT_BIAS;
    REAL normal = x * (x < smallest_normal ? FIRST_COARSE : 1);
    BITS shifted = NAME(bits_of)(normal) + (NAME(bits_of)(1) - root_half);
    *k = NAME(from_bits)(NAME(bits_of)(ROUNDER) + (shifted >> FRACTION_BITS)) -
         (x < smallest_normal ? offset + FRACTION_BITS : offset);
    return NAME(from_bits)((shifted & fraction_mask) + root_half) - 1;
}

/* log(1 + f) - f for such an f, from log(1 + f) = 2 atanh(s). The exact f carries the rest. */
ALWAYS_INLINE REAL NAME(log1p_excess)(REAL f) {
    REAL s = f / (2 + f), z = s * s;
    return s * MUL_ADD(z + z, NAME(atanh_series)(z), -f);
}

/* `result` if x is positive and finite, and otherwise x's logarithm to any base. */
ALWAYS_INLINE REAL NAME(or_special_log)(REAL result, REAL x) {
    REAL special = x == 0 ? -(REAL)INFINITY : x < 0 ? (REAL)NAN : x;
    return ((x > 0) & (x < (REAL)INFINITY)) ? result : special;
}

ALWAYS_INLINE REAL NAME(positive_log)(REAL x) {
    REAL k, f = NAME(split_binade)(x, &k);
    return MUL_ADD(k, LN2_HIGH, f + MUL_ADD(k, LN2_LOW, NAME(log1p_excess)(f)));
}

ALWAYS_INLINE REAL NAME(log)(REAL x) {
    return NAME(or_special_log)(NAME(positive_log)(x), x);
}

ALWAYS_INLINE REAL NAME(log2)(REAL x) {
    REAL k, f = NAME(split_binade)(x, &k);
    return NAME(or_special_log)(
        k + MUL_ADD(f, (REAL)M_LOG2E, NAME(log1p_excess)(f) * (REAL)M_LOG2E), x);
}

ALWAYS_INLINE REAL NAME(log10)(REAL x) {
    const REAL log2_high = PER_PRECISION(0x1.344p-2f, 0x1.3441350ap-2);
    const REAL log2_low = PER_PRECISION(0x1.3509f8p-18f, -0x1.0c0219dc1da99p-39);
    REAL k, f = NAME(split_binade)(x, &k);
    REAL small = MUL_ADD(NAME(log1p_excess)(f), (REAL)M_LOG10E, k * log2_low);
    return NAME(or_special_log)(MUL_ADD(k, log2_high, MUL_ADD(f, (REAL)M_LOG10E, small)), x);
}

ALWAYS_INLINE REAL NAME(log1p)(REAL x) {
    REAL sum = 1 + x, k, f = NAME(split_binade)(sum, &k);
    REAL lost = MUL_ADD(k, LN2_LOW, (x - (sum - 1)) / sum);
    REAL result = MUL_ADD(k, LN2_HIGH, f + (NAME(log1p_excess)(f) + lost));
    return COPYSIGN(NAME(or_special_log)(result, sum), x);
}

/* log(1 + x) for x from 0 to 1. */
ALWAYS_INLINE REAL NAME(unit_log1p)(REAL x) {
    REAL k = x > (REAL)(M_SQRT2 - 1) ? 1 : 0, f = MUL_ADD(k * (REAL)-0.5, x + 1, x);
    return MUL_ADD(k, (REAL)M_LN2, f + NAME(log1p_excess)(f));
}

/* Equal infinities would have no difference. */
ALWAYS_INLINE REAL NAME(gap)(REAL x, REAL y) {
    return x == y ? COPYSIGN(0, x) : x - y;
}

ALWAYS_INLINE REAL NAME(logaddexp)(REAL x, REAL y) {
    return (x > y ? x : y) + NAME(unit_log1p)(NAME(exp_of_negative)(NAME(gap)(x, y)));
}

ALWAYS_INLINE REAL NAME(logaddexp2)(REAL x, REAL y) {
    return (x > y ? x : y) + NAME(unit_log1p)(NAME(exp2)(-ABS(NAME(gap)(x, y)))) * (REAL)M_LOG2E;
}

/* For large x, this and acosh are log(x) + log(2), and the square might overflow. */
ALWAYS_INLINE REAL NAME(asinh)(REAL x) {
    REAL size = ABS(x), extra = x * x / (1 + SQRT(MUL_ADD(x, x, 1)));
    REAL result = NAME(log1p)(size + (size < FIRST_COARSE ? extra : 0));
    return COPYSIGN(result + (size < FIRST_COARSE ? 0 : (REAL)M_LN2), x);
}

ALWAYS_INLINE REAL NAME(acosh)(REAL x) {
    REAL above = x - 1, extra = SQRT(MUL_ADD(above, above, above + above));
    REAL result = NAME(log1p)(above + (x < FIRST_COARSE ? extra : 0));
    return x < 1 ? (REAL)NAN : result + (x < FIRST_COARSE ? 0 : (REAL)M_LN2);
}

ALWAYS_INLINE REAL NAME(atanh)(REAL x) {
    REAL size = ABS(x);
    return COPYSIGN(NAME(log1p)(2 * size / (1 - size)) * (REAL)0.5, x);
}

/* log(x) for a positive, finite x, as the result plus *low. That has about ten more bits than a
 * float, which a power loses again. The first two terms of 2 atanh(s) need the extra bits. */
ALWAYS_INLINE REAL NAME(fine_log)(REAL x, REAL *low) {
    const REAL third = (REAL)(1. / 3), third_low = PER_PRECISION(-0x1p-25f, 0x1p-54) * third;
    REAL k, f = NAME(split_binade)(x, &k), bottom = 2 + f, inverse = 1 / bottom, s = f * inverse;
    REAL left_over = (f - s * bottom) - NAME(product_error)(s, bottom);
    REAL s_low = MUL_ADD(-s, NAME(sum_error)(2, f), left_over) * inverse;

    REAL z = s * s, cube = s * z;
    REAL cube_low = MUL_ADD(s, NAME(product_error)(s, s), NAME(product_error)(s, z));
    REAL second = cube * third;
    REAL rest = MUL_ADD(cube_low, third, NAME(product_error)(cube, third));
    rest = MUL_ADD(cube, MUL_ADD(z, NAME(fine_atanh_series)(z), third_low), rest);
    rest += MUL_ADD(s_low, MUL_ADD(z, z, z), s_low) + NAME(sum_error)(s, second);

    REAL whole = k * LN2_HIGH, part = 2 * (s + second), sum = whole + part;
    rest = MUL_ADD(k, LN2_LOW, MUL_ADD(2, rest, NAME(sum_error)(whole, part)));
    *low = NAME(sum_error)(sum, rest);
    return sum + rest;
}

/* The special cases are those of C's pow. */
ALWAYS_INLINE REAL NAME(pow)(REAL x, REAL y) {
    REAL low, high = NAME(or_special_log)(NAME(fine_log)(ABS(x), &low), ABS(x));
    REAL size = NAME(exp_of_sum)(y * high, MUL_ADD(y, low, NAME(product_error)(y, high)));
    size = ((y == 0) | (ABS(x) == 1)) ? 1 : size;

    REAL shift = ABS(y) < FIRST_COARSE ? FIRST_COARSE : 0, rounded = ABS(y) + shift;
    REAL whole = rounded - shift;
    REAL sign = NAME(by_parity)(NAME(bits_of)(rounded), 1, x);
    REAL for_whole = ABS(y) < 2 * FIRST_COARSE ? COPYSIGN(size, sign) : size;
    REAL for_fraction = ((x < 0) & (x > -(REAL)INFINITY)) ? (REAL)NAN : size;
    return whole == ABS(y) ? for_whole : for_fraction;
}
