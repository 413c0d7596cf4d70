/* Whole quotients and exact remainders. A part of vector_math_template.h. */

/* Whether the functions below hold for these operands. They need fused multiply-adds. */
ALWAYS_INLINE bool NAME(has_short_quotient)(REAL x, REAL y) {
    return FUSED & (ABS(x) < ABS(y) * (FIRST_COARSE / 2)) & (ABS(y) < (REAL)INFINITY);
}

/* The whole part of |x / y|. The rounded quotient may have reached the next integer. */
ALWAYS_INLINE REAL NAME(whole_quotient)(REAL x, REAL y) {
    REAL guess = (ABS(x) / ABS(y) + ROUNDER) - ROUNDER;
    return guess - (MUL_ADD(-guess, ABS(y), ABS(x)) < 0 ? 1 : 0);
}

ALWAYS_INLINE REAL NAME(fmod)(REAL x, REAL y) {
    return COPYSIGN(MUL_ADD(-NAME(whole_quotient)(x, y), ABS(y), ABS(x)), x);
}

/* Whether rounding x / y down differs from rounding it towards zero. */
ALWAYS_INLINE bool NAME(floor_differs)(REAL x, REAL y) {
    return NAME(fmod)(x, y) * COPYSIGN(1, y) < 0;
}

ALWAYS_INLINE REAL NAME(remainder)(REAL x, REAL y) {
    REAL rest = NAME(fmod)(x, y);
    return NAME(floor_differs)(x, y) ? rest + y : rest;
}

ALWAYS_INLINE REAL NAME(floor_divide)(REAL x, REAL y) {
    return COPYSIGN(NAME(whole_quotient)(x, y) + (NAME(floor_differs)(x, y) ? 1 : 0), x * y);
}
