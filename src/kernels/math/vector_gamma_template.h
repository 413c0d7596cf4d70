/* lgamma and digamma of positive, finite numbers. A part of vector_math_template.h.
 *
 * From 1 to 3 each is a polynomial times the distances to its roots, so it keeps its digits there.
 * Below, the recurrence takes one step up. Above, the asymptotic form holds. */

DEFINE_POLYNOMIAL(lgamma_series, LGAMMA)
DEFINE_POLYNOMIAL(stirling_series, STIRLING)
DEFINE_POLYNOMIAL(digamma_series, DIGAMMA)
DEFINE_POLYNOMIAL(far_digamma_series, FAR_DIGAMMA)

ALWAYS_INLINE bool NAME(is_finite_positive)(REAL x) {
    return (x > 0) & (x < (REAL)INFINITY);
}

ALWAYS_INLINE REAL NAME(lgamma)(REAL x) {
    const REAL constant = (REAL)0.41893853320467274178; /* (log(2 pi) - 1) / 2 */
    REAL log_x = NAME(positive_log)(x), inverse = 1 / x;
    REAL less_one = x - (x < 1 ? 0 : 1), less_two = x - (x < 1 ? 1 : 2);
    REAL near = MUL_ADD(less_one * less_two, NAME(lgamma_series)(less_two), x < 1 ? -log_x : 0);
    REAL excess = MUL_ADD(inverse, NAME(stirling_series)(inverse * inverse), constant);
    return x < 3 ? near : MUL_ADD(x - (REAL)0.5, log_x - 1, excess);
}

ALWAYS_INLINE REAL NAME(digamma)(REAL x) {
    const REAL root = PER_PRECISION(0x1.762d86p+0f, 0x1.762d86356be3fp+0);
    const REAL root_low = PER_PRECISION(0x1.ab5f2p-27f, 0x1.b86a722197829p-54);
    REAL inverse = 1 / x, less_two = x - (x < 1 ? 1 : 2);
    REAL past_root = (x - (x < 1 ? root - 1 : root)) - root_low;
    REAL near = MUL_ADD(past_root, NAME(digamma_series)(less_two), x < 1 ? -inverse : 0);
    REAL excess = MUL_ADD(inverse, NAME(far_digamma_series)(inverse * inverse), (REAL)-0.5);
    return x < 3 ? near : MUL_ADD(inverse, excess, NAME(positive_log)(x));
}
