/* The S-shaped functions and their relatives: the logistic function, the error function and the
 * normal distribution. A part of vector_math_template.h. */

DEFINE_POLYNOMIAL(erf_series, ERF)
DEFINE_POLYNOMIAL(log_erfc_series, LOG_ERFC)
DEFINE_POLYNOMIAL(erfcx_series, ERFCX)
DEFINE_POLYNOMIAL(erfinv_series, ERFINV)
DEFINE_POLYNOMIAL(tail_top, TAIL_TOP)
DEFINE_POLYNOMIAL(tail_bottom, TAIL_BOTTOM)

/* exp of a negative number cannot overflow, which keeps the left tail accurate. */
ALWAYS_INLINE REAL NAME(sigmoid)(REAL x) {
    REAL tail = NAME(exp_of_negative)(x);
    return (x < 0 ? tail : 1) / (1 + tail);
}

/* The slope of x sigmoid(z), where x_rate is x times the slope of z. */
ALWAYS_INLINE REAL NAME(gated_slope)(REAL z, REAL x_rate) {
    REAL gate = NAME(sigmoid)(z);
    return gate * MUL_ADD(x_rate, 1 - gate, 1);
}

/* log(1 + exp(x)). */
ALWAYS_INLINE REAL NAME(softplus)(REAL x) {
    return (x > 0 ? x : 0) + NAME(unit_log1p)(NAME(exp_of_negative)(x));
}

/* log(p / (1 - p)). Near 1/2 the odds are near 1, and rounding them would lose the result's digits,
 * so there the error of that rounding is added back. */
ALWAYS_INLINE REAL NAME(logit)(REAL p) {
    REAL excess = (p < (REAL)0.25 ? p : 2 * p - 1) / (1 - p);
    REAL odds = excess + (p < (REAL)0.25 ? 0 : 1);
    REAL lost = ((p < (REAL)0.25) | (p == 1)) ? 0 : (excess - (odds - 1)) / odds;
    return NAME(log)(odds) + lost;
}

/* With e = exp(x) and n = e (e + 2), mish's gate tanh(softplus(x)) is n / (n + 2). */
#define MISH_LIMIT 25 /* past this the gate is 1 */

ALWAYS_INLINE REAL NAME(mish)(REAL x) {
    REAL e = NAME(exp)(x), n = e * (e + 2);
    return x > MISH_LIMIT ? x : x * (n / (n + 2));
}

ALWAYS_INLINE REAL NAME(mish_slope)(REAL x) {
    REAL e = NAME(exp)(x), n = e * (e + 2);
    return x > MISH_LIMIT ? 1 : (n + 4 * x * e * (e + 1) / (n + 2)) / (n + 2);
}

#undef MISH_LIMIT

ALWAYS_INLINE REAL NAME(erf)(REAL x) {
    REAL near = MUL_ADD(x, NAME(erf_series)(x * x), x);
    REAL size = ABS(NAME(within)(x, PER_PRECISION(4, 6))); /* past that, erf is 1 */
    REAL carried, small = NAME(reduced_expm1)(NAME(log_erfc_series)(size - 1), &carried);
    REAL scale = NAME(power_of_two)(carried);
    return COPYSIGN(ABS(x) < 1 ? near : MUL_ADD(-small, scale, 1 - scale), x);
}

/* exp(z^2) erfc(z) / divisor, for z = x / width and a finite x >= 0. As Shepherd and Laframboise
 * found, its product with 1 + 2 z is nearly constant, and a short polynomial once the half-line is
 * mapped to an interval. */
ALWAYS_INLINE REAL NAME(right_erfcx)(REAL x, double width, REAL divisor) {
    REAL v = x / (x + (REAL)(3 * width));
    return MUL_ADD(v, NAME(erfcx_series)(v - (REAL)0.5), 1) /
           MUL_ADD(x, (REAL)(2 * divisor / width), divisor);
}

/* exp(-rate x^2), where rate is a power of two. Far out, the rounding of the square matters. */
ALWAYS_INLINE REAL NAME(bell)(REAL x, REAL rate) {
    return NAME(decay)(x * x * -rate, NAME(product_error)(x, x) * -rate);
}

ALWAYS_INLINE REAL NAME(erfc)(REAL x) {
    REAL tail = ABS(x) > 40 ? 0 : NAME(bell)(x, 1) * NAME(right_erfcx)(ABS(x), 1, 1);
    return x < 0 ? 2 - tail : tail;
}

ALWAYS_INLINE REAL NAME(erfcx)(REAL x) {
    REAL right = ABS(x) == (REAL)INFINITY ? 0 : NAME(right_erfcx)(ABS(x), 1, (REAL)0.5) / 2;
    REAL growth = NAME(exp)(x * x) * (x < -40 ? 1 : 1 + NAME(product_error)(x, x));
    return x < 0 ? 2 * growth - right : right;
}

/* Of the standard normal distribution. A formula that has both takes one exponential. The bell over
 * the tail is a straight line and a falling rest, whose own rounding hardly shows. */
ALWAYS_INLINE REAL NAME(normal_cdf)(REAL x) {
    REAL size = ABS(x), rest = NAME(tail_top)(size) / NAME(tail_bottom)(size);
    REAL ratio = MUL_ADD(size, PER_PRECISION(TAIL_SLOPE_float, TAIL_SLOPE_double), rest);
    REAL tail = size > 40 ? 0 : NAME(bell)(x, (REAL)0.5) / ratio;
    return x < 0 ? tail : 1 - tail;
}

ALWAYS_INLINE REAL NAME(normal_density)(REAL x) {
    return NAME(bell)(x, (REAL)0.5) * (REAL)NORMAL_DENSITY_AT_ZERO;
}

/* Whether erfinv holds for y, and normal_quantile for (1 + y) / 2. */
ALWAYS_INLINE bool NAME(is_central)(REAL y) {
    return ABS(y) < (REAL)0.998;
}

/* erfinv(y) / y, given 1 - y^2. As Giles found, that is nearly linear in the logarithm. */
ALWAYS_INLINE REAL NAME(erfinv_ratio)(REAL complement) {
    return NAME(erfinv_series)(-2 - NAME(positive_log)(complement));
}

ALWAYS_INLINE REAL NAME(erfinv)(REAL y) {
    return y * NAME(erfinv_ratio)((1 - y) * (1 + y));
}

ALWAYS_INLINE REAL NAME(normal_quantile)(REAL p) {
    return (2 * p - 1) * NAME(erfinv_ratio)(4 * p * (1 - p)) * (REAL)M_SQRT2;
}
