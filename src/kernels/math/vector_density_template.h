/* Log-densities, and the parts that they share with entropies and divergences. A part of
 * vector_math_template.h.
 *
 * With large parameters the textbook formulas subtract terms near a log(a) to leave one near 1.
 * Here those cancel on paper instead. That leaves a deviance, which is small near the mode, and
 * what remains of lgamma (Loader, "Fast and Accurate Computation of Binomial Probabilities", 2000).
 */

/* Splits u / v into 2^k (1 + f), as split_binade does, without rounding or overflow. Returns f. */
ALWAYS_INLINE REAL NAME(split_ratio)(REAL u, REAL v, REAL *k) {
    REAL of_u, of_v;
    REAL top = 1 + NAME(split_binade)(u, &of_u), bottom = 1 + NAME(split_binade)(v, &of_v);
    REAL over = top > (REAL)M_SQRT2 * bottom ? 1 : 0, under = bottom > (REAL)M_SQRT2 * top ? 1 : 0;
    *k = of_u - of_v + (over - under);
    top *= 1 + under, bottom *= 1 + over;
    return (top - bottom) / bottom;
}

/* log(u / v). *excess gets what that exceeds u / v - 1 by if those two are near enough to cancel,
 * and is otherwise positive. */
ALWAYS_INLINE REAL NAME(log_and_excess)(REAL u, REAL v, REAL *excess) {
    REAL k, f = NAME(split_ratio)(u, v, &k), rest = NAME(log1p_excess)(f);
    REAL special = NAME(or_special_log)(0, u) - NAME(or_special_log)(0, v);
    *excess = ((k == 0) & (special == 0)) ? rest : 1;
    return special == 0 ? MUL_ADD(k, (REAL)M_LN2, f + rest) : special;
}

ALWAYS_INLINE REAL NAME(log_quotient)(REAL u, REAL v) {
    REAL unused;
    return NAME(log_and_excess)(u, v, &unused);
}

/* r - 1 - log(r), where r is u / v. */
ALWAYS_INLINE REAL NAME(unit_deviance)(REAL u, REAL v) {
    REAL excess, log_ratio = NAME(log_and_excess)(u, v, &excess);
    REAL far = log_ratio == (REAL)INFINITY ? log_ratio : (u - v) / v - log_ratio;
    return excess <= 0 ? ABS(excess) : far;
}

/* count log(count / mean) + mean - count. */
ALWAYS_INLINE REAL NAME(deviance)(REAL count, REAL mean) {
    REAL excess, log_ratio = NAME(log_and_excess)(mean, count, &excess);
    REAL far = MUL_ADD(-count, log_ratio, mean - count);
    REAL finite = excess <= 0 ? count * ABS(excess) : far;
    return ((count == 0) | ((mean == (REAL)INFINITY) & (count < mean))) ? mean : finite;
}

/* lgamma(x) - x log(x) + x, which tends to log(2 pi / x) / 2. */
ALWAYS_INLINE REAL NAME(lgamma_rest)(REAL x) {
    const REAL constant = (REAL)0.91893853320467274178; /* log(2 pi) / 2 */
    REAL log_x = NAME(positive_log)(x), inverse = 1 / x;
    REAL excess = MUL_ADD(inverse, NAME(stirling_series)(inverse * inverse), constant);
    REAL near = MUL_ADD(x, 1 - log_x, NAME(lgamma)(x));
    return x < 3 ? near : MUL_ADD(log_x, (REAL)-0.5, excess);
}

/* log(x) - digamma(x), which tends to 1 / (2 x). It is the slope of -lgamma_rest. */
ALWAYS_INLINE REAL NAME(digamma_rest)(REAL x) {
    REAL inverse = 1 / x;
    REAL excess = MUL_ADD(inverse, NAME(far_digamma_series)(inverse * inverse), (REAL)-0.5);
    return x < 3 ? NAME(positive_log)(x) - NAME(digamma)(x) : -inverse * excess;
}

/* log(k!) - k log(k) + k. */
ALWAYS_INLINE REAL NAME(factorial_rest)(REAL k) {
    return k == 0 ? 0 : NAME(lgamma_rest)(k) + NAME(positive_log)(k);
}

ALWAYS_INLINE bool NAME(is_normal_positive)(REAL x) {
    return (x >= PER_PRECISION(FLT_MIN, DBL_MIN)) & (x < (REAL)INFINITY);
}

/* For a finite count that is not negative. */
ALWAYS_INLINE REAL NAME(poisson_log_mass)(REAL count, REAL rate) {
    return -NAME(deviance)(count, rate) - NAME(factorial_rest)(count);
}

/* Whether binomial_log_mass holds: neither chance underflows. */
ALWAYS_INLINE bool NAME(is_plain_binomial)(REAL count, REAL trials, REAL logit) {
    return (count >= 0) & (count <= trials) & (trials < (REAL)INFINITY) &
           (ABS(logit) < PER_PRECISION(80, 700));
}

ALWAYS_INLINE REAL NAME(binomial_log_mass)(REAL count, REAL trials, REAL logit) {
    REAL failures = trials - count;
    REAL ways =
        NAME(factorial_rest)(trials) - NAME(factorial_rest)(count) - NAME(factorial_rest)(failures);
    return ways - NAME(deviance)(count, trials * NAME(sigmoid)(logit)) -
           NAME(deviance)(failures, trials * NAME(sigmoid)(-logit));
}

/* For a shape, a rate and a product of the rate and x that are all normal numbers. */
ALWAYS_INLINE REAL NAME(gamma_log_density)(REAL shape, REAL rate, REAL x) {
    REAL y = rate * x, excess, log_ratio = NAME(log_and_excess)(y, shape, &excess);
    REAL near = MUL_ADD(shape, excess, -log_ratio), far = MUL_ADD(shape - 1, log_ratio, shape - y);
    return (excess <= 0 ? near : far) + (NAME(positive_log)(rate) - NAME(factorial_rest)(shape));
}

/* The entropy of one trial. */
ALWAYS_INLINE REAL NAME(binary_entropy)(REAL logit) {
    REAL odds = NAME(exp_of_negative)(logit);
    return odds == 0 ? 0 : MUL_ADD(ABS(logit), odds / (1 + odds), NAME(unit_log1p)(odds));
}

/* tan(pi (p - 1/2)). In the tails that would round p away, so there it is a cotangent. */
ALWAYS_INLINE REAL NAME(cauchy_quantile)(REAL p) {
    REAL offset = p - (REAL)0.5, tail = p < (REAL)0.5 ? p : 1 - p;
    REAL tangent = NAME(tan)((REAL)M_PI * (tail < (REAL)0.25 ? tail : offset));
    return tail < 0 ? (REAL)NAN : tail < (REAL)0.25 ? COPYSIGN(1, offset) / tangent : tangent;
}
