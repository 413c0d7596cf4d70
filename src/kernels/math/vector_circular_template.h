/* The circular functions, their inverses and hypot. A part of vector_math_template.h. */

#define HALF_PI ((REAL)M_PI_2)
#define HALF_PI_LOW PER_PRECISION(-0x1.777a5cp-25f, 0x1.1a62633145c07p-54)

DEFINE_POLYNOMIAL(sin_series, SIN)
DEFINE_POLYNOMIAL(cos_series, COS)
DEFINE_POLYNOMIAL(asin_series, ASIN)
DEFINE_POLYNOMIAL(atan_series, ATAN)

/* Whether sin, cos and tan hold for x. */
ALWAYS_INLINE bool NAME(is_moderate_angle)(REAL x) {
    return ABS(x) < 65536;
}

/* x - k pi / 2. Unfused, the first two parts of pi / 2 have 33 bits each, so that their products
 * are exact as doubles. */
ALWAYS_INLINE REAL NAME(less_quarter_turns)(REAL x, REAL k) {
    if (!FUSED)
        return (REAL)(((x - k * 0x1.921fb544p0) - k * 0x1.0b4611a6p-34) -
                      k * 0x1.3198a2e037073p-69);
    const REAL lowest = PER_PRECISION(-0x1.ee59dap-50f, -0x1.f1976b7ed8fbcp-110);
    return MUL_ADD(k, -lowest, MUL_ADD(k, -HALF_PI_LOW, MUL_ADD(k, -HALF_PI, x)));
}

/* Splits x into k pi / 2 + r. Stores r's sine and cosine, and returns bits that end as k's do. */
ALWAYS_INLINE BITS NAME(reduced_sin_cos)(REAL x, REAL *sine, REAL *cosine) {
    REAL rounded = MUL_ADD(x, (REAL)M_2_PI, ROUNDER);
    REAL r = NAME(less_quarter_turns)(x, rounded - ROUNDER), z = r * r;
    *sine = MUL_ADD(r * z, NAME(sin_series)(z), r);
    *cosine = MUL_ADD(z, MUL_ADD(z, NAME(cos_series)(z), (REAL)-0.5), 1);
    return NAME(bits_of)(rounded);
}

/* sin(x + quarter_turns * pi / 2). */
ALWAYS_INLINE REAL NAME(shifted_sin)(REAL x, BITS quarter_turns) {
    REAL sine, cosine;
    BITS quadrant = NAME(reduced_sin_cos)(x, &sine, &cosine) + quarter_turns;
    return NAME(negated_if_odd)(NAME(by_parity)(quadrant, sine, cosine), quadrant >> 1);
}

ALWAYS_INLINE REAL NAME(sin)(REAL x) {
    return x == 0 ? x : NAME(shifted_sin)(x, 0);
}

ALWAYS_INLINE REAL NAME(cos)(REAL x) {
    return NAME(shifted_sin)(x, 1);
}

ALWAYS_INLINE REAL NAME(tan)(REAL x) {
    REAL sine, cosine;
    BITS quadrant = NAME(reduced_sin_cos)(x, &sine, &cosine);
    REAL ratio = NAME(by_parity)(quadrant, sine, cosine) / NAME(by_parity)(quadrant, cosine, -sine);
    return x == 0 ? x : ratio;
}

/* asin(|x|) up to 1/2, and acos(|x|) / 2 beyond. */
ALWAYS_INLINE REAL NAME(reduced_asin)(REAL x) {
    REAL z = ABS(x) > (REAL)0.5 ? MUL_ADD(ABS(x), (REAL)-0.5, (REAL)0.5) : x * x;
    REAL s = ABS(x) > (REAL)0.5 ? SQRT(z) : ABS(x);
    return MUL_ADD(s * z, NAME(asin_series)(z), s);
}

ALWAYS_INLINE REAL NAME(asin)(REAL x) {
    REAL angle = NAME(reduced_asin)(x);
    return COPYSIGN(ABS(x) > (REAL)0.5 ? MUL_ADD(angle, -2, HALF_PI) + HALF_PI_LOW : angle, x);
}

ALWAYS_INLINE REAL NAME(acos)(REAL x) {
    REAL angle = COPYSIGN(NAME(reduced_asin)(x), x);
    REAL outer = x < 0 ? HALF_PI + (angle + HALF_PI_LOW) : angle;
    return ABS(x) > (REAL)0.5 ? 2 * outer : HALF_PI - (angle - HALF_PI_LOW);
}

/* The angle of the point (x, y), where neither is negative. */
ALWAYS_INLINE REAL NAME(first_quadrant_angle)(REAL y, REAL x) {
    REAL t = (y > x ? x : y) / (y > x ? y : x), z = t * t;
    REAL angle = MUL_ADD(t * z, NAME(atan_series)(z), t);
    REAL diagonal = y == 0 ? 0 : (REAL)M_PI_4;
    return y == x ? diagonal : y > x ? HALF_PI - (angle - HALF_PI_LOW) : angle;
}

ALWAYS_INLINE REAL NAME(atan)(REAL x) {
    return COPYSIGN(NAME(first_quadrant_angle)(ABS(x), 1), x);
}

ALWAYS_INLINE REAL NAME(atan2)(REAL y, REAL x) {
    REAL angle = NAME(first_quadrant_angle)(ABS(y), ABS(x));
    return COPYSIGN(COPYSIGN(1, x) < 0 ? 2 * HALF_PI - (angle - 2 * HALF_PI_LOW) : angle, y);
}

/* Sides whose squares would leave the range of floats are scaled by a power of two. */
ALWAYS_INLINE REAL NAME(hypot)(REAL x, REAL y) {
    const REAL wide = PER_PRECISION(0x1p40f, 0x1p400), step = PER_PRECISION(0x1p96f, 0x1p600);
    REAL longer = ABS(x) > ABS(y) ? ABS(x) : ABS(y), shorter = ABS(x) > ABS(y) ? y : x;
    REAL scale = longer > wide ? 1 / step : longer < 1 / wide ? step : 1;
    REAL inverse = NAME(from_bits)(2 * NAME(bits_of)(1) - NAME(bits_of)(scale));
    longer *= scale, shorter *= scale;
    REAL result = SQRT(MUL_ADD(longer, longer, shorter * shorter)) * inverse;
    return ((ABS(x) == (REAL)INFINITY) | (ABS(y) == (REAL)INFINITY)) ? (REAL)INFINITY : result;
}

#undef HALF_PI
#undef HALF_PI_LOW
