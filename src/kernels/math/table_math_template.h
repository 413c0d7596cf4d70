/* One precision of table_math.c, which defines REAL, VECTOR, PER_PRECISION, INTRINSIC and NAME.
 * The methods are Tang's: a table leaves so small a remainder that few terms are needed. */

#define INLINE WITH_AVX512 ALWAYS_INLINE
#define ALL(x) INTRINSIC(set1)(x)
#define MUL_ADD INTRINSIC(fmadd)
#define CONSTANT(name) PER_PRECISION(name##_float, name##_double)
#define LANES PER_PRECISION(16, 8)
/* Adding this rounds a small value to an integer, and leaves that integer in the low bits. */
#define ROUNDER PER_PRECISION(0x1.8p23f, 0x1.8p52)

/* The entries that the last four bits of each lane choose. */
INLINE VECTOR NAME(look_up)(const REAL table[16], VECTOR index) {
    return PER_PRECISION(
        _mm512_permutexvar_ps((__m512i)index, _mm512_loadu_ps(table)),
        _mm512_permutex2var_pd(_mm512_loadu_pd(table), (__m512i)index, _mm512_loadu_pd(table + 8)));
}

/* Horner's rule, on the even and the odd terms side by side. */
INLINE VECTOR NAME(polynomial)(VECTOR x, const REAL *terms, int count) {
    VECTOR chains[2] = {ALL(terms[count - 1]), ALL(terms[count - 2])};
    UNROLLED
    for (int done = 2; done < count; done++)
        chains[done % 2] = MUL_ADD(chains[done % 2], x * x, ALL(terms[count - 1 - done]));
    return MUL_ADD(chains[count % 2], x, chains[(count - 1) % 2]);
}

/* x is k ln(2) + r, where k is a whole number of sixteenths. */
INLINE VECTOR NAME(exp)(VECTOR x) {
    static const REAL powers[] = {CONSTANT(POWERS)}, errors[] = {CONSTANT(POWER_ERRORS)};
    static const REAL terms[] = {CONSTANT(NEAR_EXP_TERMS)}, ln2[] = {CONSTANT(LN2_PARTS)};
    const REAL limit = PER_PRECISION(110, 760); /* past this, the result is 0 or infinity */
    x = INTRINSIC(min)(ALL(limit), INTRINSIC(max)(ALL(-limit), x)); /* in this order, NaN stays */
    VECTOR index = MUL_ADD(x, ALL(M_LOG2E), ALL(ROUNDER / 16)), k = index - ROUNDER / 16;
    VECTOR r = MUL_ADD(k, ALL(-ln2[1]), MUL_ADD(k, ALL(-ln2[0]), x));
    VECTOR slope = MUL_ADD(r, NAME(polynomial)(r, terms, COUNT_OF(terms)), ALL(1));
    VECTOR excess = MUL_ADD(r, slope, NAME(look_up)(errors, index));
    VECTOR power = NAME(look_up)(powers, index);
    return INTRINSIC(scalef)(MUL_ADD(power, excess, power), k); /* which rounds k down */
}

/* `result` if x is positive and finite, and otherwise x's logarithm. Each hexadecimal digit is the
 * answer for one class of x. From the last: NaN, NaN, zero, one, -inf, inf, negative, positive. */
INLINE VECTOR NAME(or_special_log)(VECTOR result, VECTOR x) {
    __m512i answers = PER_PRECISION(_mm512_set1_epi32, _mm512_set1_epi64)(0x03538422);
    return INTRINSIC(fixupimm)(result, x, answers, 0);
}

/* x is 2^k (1 + r) / inverse. The inverses have so few bits that r is exact, and the leading parts
 * of the logarithms so few that `whole` is. */
INLINE VECTOR NAME(log)(VECTOR x) {
    static const REAL inverses[] = {CONSTANT(INVERSES)}, terms[] = {CONSTANT(NEAR_LOG_TERMS)};
    static const REAL logs[] = {CONSTANT(LOGS)}, rests[] = {CONSTANT(LOG_RESTS)};
    static const REAL ln2[] = {CONSTANT(LN2_PARTS)};
    VECTOR k = INTRINSIC(getexp)(x);
    VECTOR mantissa = INTRINSIC(getmant)(x, _MM_MANT_NORM_1_2, _MM_MANT_SIGN_zero);
    VECTOR index = MUL_ADD(mantissa, ALL(15), ALL(ROUNDER - 15));
    VECTOR r = MUL_ADD(mantissa, NAME(look_up)(inverses, index), ALL(-1));
    VECTOR whole = MUL_ADD(k, ALL(ln2[0]), NAME(look_up)(logs, index)), sum = whole + r;
    VECTOR rest = MUL_ADD(k, ALL(ln2[1]), NAME(look_up)(rests, index)) + ((whole - sum) + r);
    rest = MUL_ADD(r * r, NAME(polynomial)(r, terms, COUNT_OF(terms)), rest);
    return NAME(or_special_log)(sum + rest, x);
}

/* The body of `loop`, to which strided operands come back through buffers. */
INLINE void NAME(apply)(VECTOR function(VECTOR), Loop loop, char *out, const char *const *in,
                        const int64_t *steps, int64_t count) {
    if (UNLIKELY(count > 1 && !is_dense_or_repeated(1, steps))) {
        map_through_buffers(loop, 1, sizeof(REAL), out, in, steps, count);
        return;
    }
    REAL *to = (REAL *)out;
    const REAL *from = (const REAL *)in[0];
    for (; count > LANES; count -= LANES, to += LANES, from += LANES)
        INTRINSIC(storeu)(to, function(INTRINSIC(loadu)(from)));
    const unsigned last = ~(~0u << count);
    INTRINSIC(mask_storeu)(to, last, function(INTRINSIC(maskz_loadu)(last, from)));
}

WITH_AVX512 void NAME(exp_kernel_TARGET_AVX512)(char *out, const char *const *in,
                                                const int64_t *steps, int64_t count) {
    NAME(apply)(NAME(exp), NAME(exp_kernel_TARGET_AVX512), out, in, steps, count);
}

WITH_AVX512 void NAME(log_kernel_TARGET_AVX512)(char *out, const char *const *in,
                                                const int64_t *steps, int64_t count) {
    NAME(apply)(NAME(log), NAME(log_kernel_TARGET_AVX512), out, in, steps, count);
}

#undef INLINE
#undef ALL
#undef MUL_ADD
#undef CONSTANT
#undef LANES
#undef ROUNDER
#undef REAL
#undef VECTOR
#undef PER_PRECISION
#undef INTRINSIC
#undef NAME
