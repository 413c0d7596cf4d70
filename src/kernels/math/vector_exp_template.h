/* Exponentials and hyperbolic functions. A part of vector_math_template.h. */

/* Past this, exp is 0 or infinity. */
#define EXP_LIMIT PER_PRECISION(110.f, 760.)
/* An exponent k is carried as k + EXPONENT_CARRIER, whose low bits are k with twice the bias. */
#define EXPONENT_CARRIER (ROUNDER + 2 * EXPONENT_BIAS)

DEFINE_POLYNOMIAL(exp_series, EXP)
DEFINE_POLYNOMIAL(sinh_series, SINH)

/* 2^k, for a k in the range of normal floats. */
ALWAYS_INLINE REAL NAME(power_of_two)(REAL carried) {
    return NAME(from_bits)((NAME(bits_of)(carried) - EXPONENT_BIAS) << FRACTION_BITS);
}

/* (whole + part) 2^k. The power comes in two halves, since it may be out of range where the result
 * is not. */
ALWAYS_INLINE REAL NAME(times_power_of_two)(REAL whole, REAL part, REAL carried) {
    BITS both = NAME(bits_of)(carried), half = both >> 1;
    REAL first = NAME(from_bits)(half << FRACTION_BITS);
    return MUL_ADD(part, first, whole * first) * NAME(from_bits)((both - half) << FRACTION_BITS);
}

/* exp(r) - 1 for |r| <= ln(2) / 2. */
ALWAYS_INLINE REAL NAME(small_expm1)(REAL r) {
    return MUL_ADD(r * r, NAME(exp_series)(r), r);
}

/* Splits x into k ln(2) + r. Returns exp(r) - 1 and stores the carried k. */
ALWAYS_INLINE REAL NAME(reduced_expm1)(REAL x, REAL *carried) {
    *carried = MUL_ADD(x, (REAL)M_LOG2E, EXPONENT_CARRIER);
    REAL k = *carried - EXPONENT_CARRIER;
    return NAME(small_expm1)(MUL_ADD(k, -LN2_LOW, MUL_ADD(k, -LN2_HIGH, x)));
}

/* exp(x) 2^shift, for an x that is not far past EXP_LIMIT. */
ALWAYS_INLINE REAL NAME(shifted_exp)(REAL x, int shift) {
    REAL carried, small = NAME(reduced_expm1)(x, &carried);
    return NAME(times_power_of_two)(1, small, shift ? carried + shift : carried);
}

ALWAYS_INLINE REAL NAME(exp)(REAL x) {
    return NAME(shifted_exp)(NAME(within)(x, EXP_LIMIT), 0);
}

/* exp(x + low) for x <= 0 and a tiny `low`. This is quicker: the power of two needs no halves if it
 * is raised by a constant, and the input no bounds. */
ALWAYS_INLINE REAL NAME(decay)(REAL x, REAL low) {
    const REAL carrier = ROUNDER + EXPONENT_BIAS + 96;
    REAL carried = MUL_ADD(x, (REAL)M_LOG2E, carrier), k = carried - carrier;
    REAL small = NAME(small_expm1)(MUL_ADD(k, -LN2_LOW, MUL_ADD(k, -LN2_HIGH, x)) + low);
    REAL raised = NAME(from_bits)(NAME(bits_of)(carried) << FRACTION_BITS);
    return x < -EXP_LIMIT ? 0 : MUL_ADD(small, raised, raised) * (REAL)0x1p-96;
}

/* exp(-|x|). Adding a negative zero costs nothing. */
ALWAYS_INLINE REAL NAME(exp_of_negative)(REAL x) {
    return NAME(decay)(-ABS(x), (REAL)-0.0);
}

ALWAYS_INLINE REAL NAME(exp2)(REAL x) {
    x = NAME(within)(x, EXP_LIMIT * (REAL)M_LOG2E);
    REAL carried = x + EXPONENT_CARRIER, r = (x - (carried - EXPONENT_CARRIER)) * (REAL)M_LN2;
    return NAME(times_power_of_two)(1, NAME(small_expm1)(r), carried);
}

/* exp(high + low), rounded once at the end, so that a result that a float can hold is exact. */
ALWAYS_INLINE REAL NAME(exp_of_sum)(REAL high, REAL low) {
    low = ABS(high) < EXP_LIMIT ? low : 0;
    high = NAME(within)(high, EXP_LIMIT);
    REAL carried = MUL_ADD(high, (REAL)M_LOG2E, EXPONENT_CARRIER), k = carried - EXPONENT_CARRIER;
    high = MUL_ADD(k, -LN2_HIGH, high), low = MUL_ADD(k, -LN2_LOW, low);
    REAL r = high + low, whole = 1 + r;
    REAL lost = MUL_ADD(NAME(sum_error)(high, low), whole, NAME(sum_error)(1, r));
    return NAME(times_power_of_two)(whole, MUL_ADD(r * r, NAME(exp_series)(r), lost), carried);
}

/* For an x whose exponential is a normal float. */
ALWAYS_INLINE REAL NAME(moderate_expm1)(REAL x) {
    REAL carried, small = NAME(reduced_expm1)(x, &carried), scale = NAME(power_of_two)(carried);
    return MUL_ADD(small, scale, scale - 1);
}

ALWAYS_INLINE REAL NAME(expm1)(REAL x) {
    REAL bounded = NAME(within)(x, EXP_LIMIT);
    REAL near = NAME(moderate_expm1)(bounded), far = NAME(shifted_exp)(bounded, 0) - 1;
    return COPYSIGN(ABS(x) < 40 ? near : far, x);
}

ALWAYS_INLINE REAL NAME(tanh)(REAL x) {
    REAL excess = NAME(moderate_expm1)(2 * ABS(NAME(within)(x, 20)));
    return COPYSIGN(excess / (excess + 2), x);
}

ALWAYS_INLINE REAL NAME(cosh)(REAL x) {
    REAL half = NAME(shifted_exp)(ABS(NAME(within)(x, EXP_LIMIT)), -1);
    return half + (REAL)0.25 / half;
}

ALWAYS_INLINE REAL NAME(sinh)(REAL x) {
    REAL half = NAME(shifted_exp)(ABS(NAME(within)(x, EXP_LIMIT)), -1);
    REAL near = MUL_ADD(x * x * x, NAME(sinh_series)(x * x), x), far = half - (REAL)0.25 / half;
    return COPYSIGN(ABS(x) < 1 ? near : far, x);
}

#undef EXP_LIMIT
#undef EXPONENT_CARRIER
