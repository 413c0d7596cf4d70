/* One form of the functions of vector_math.h, which defines REAL, BITS, PER_PRECISION, FUSED and
 * NAME. This file has the tools that the families of functions share. */

#define FRACTION_BITS PER_PRECISION(23, 52)
#define EXPONENT_BIAS PER_PRECISION(127, 1023)
#define SQRT PER_PRECISION(sqrtf, sqrt)
#define ABS PER_PRECISION(fabsf, fabs)
#define COPYSIGN PER_PRECISION(copysignf, copysign)
#define MUL_ADD NAME(mul_add)

/* Floats from here up are whole numbers. */
#define FIRST_COARSE ((REAL)((BITS)1 << FRACTION_BITS))
/* Adding this rounds a small value to an integer, and leaves that integer in the low bits. */
#define ROUNDER (FIRST_COARSE * (REAL)1.5)
/* This has so few bits that its product with any exponent is exact. */
#define LN2_HIGH PER_PRECISION(0x1.62e4p-1f, 0x1.62e42feep-1)
#define LN2_LOW PER_PRECISION(0x1.7f7d1cp-20f, 0x1.a39ef35793c76p-33)

ALWAYS_INLINE REAL NAME(mul_add)(REAL x, REAL y, REAL z) {
    return FUSED ? PER_PRECISION(fmaf, fma)(x, y, z) : x * y + z;
}

ALWAYS_INLINE BITS NAME(bits_of)(REAL x) {
    BITS bits;
    memcpy(&bits, &x, sizeof bits);
    return bits;
}

ALWAYS_INLINE REAL NAME(from_bits)(BITS bits) {
    REAL x;
    memcpy(&x, &bits, sizeof x);
    return x;
}

/* x, negated if the last bit of `count` is set. */
ALWAYS_INLINE REAL NAME(negated_if_odd)(REAL x, BITS count) {
    return NAME(from_bits)(NAME(bits_of)(x) ^ (count << (8 * sizeof(BITS) - 1)));
}

ALWAYS_INLINE REAL NAME(by_parity)(BITS count, REAL if_even, REAL if_odd) {
    BITS odd = -(count & 1);
    return NAME(from_bits)((NAME(bits_of)(if_odd) & odd) | (NAME(bits_of)(if_even) & ~odd));
}

/* x, or `limit` with x's sign if x is further from zero. NaN passes through. */
ALWAYS_INLINE REAL NAME(within)(REAL x, REAL limit) {
    return ABS(x) > limit ? COPYSIGN(limit, x) : x;
}

/* Away from zero the next float has the next bits, and towards zero the previous ones. */
ALWAYS_INLINE REAL NAME(nextafter)(REAL x, REAL y) {
    REAL outward = NAME(from_bits)(NAME(bits_of)(x) + 1),
         inward = NAME(from_bits)(NAME(bits_of)(x) - 1);
    REAL up = x == 0 ? NAME(from_bits)(1) : x > 0 ? outward : inward;
    REAL down = x == 0 ? -NAME(from_bits)(1) : x > 0 ? inward : outward;
    return x < y ? up : x > y ? down : x == y ? y : x + y;
}

/* The leading half of x's bits, by Veltkamp's method. */
ALWAYS_INLINE REAL NAME(high_half)(REAL x) {
    REAL spread = x * (PER_PRECISION(0x1p12f, 0x1p27) + 1);
    return spread - (spread - x);
}

/* What rounding takes from x * y. Unfused, this is Dekker's product. */
ALWAYS_INLINE REAL NAME(product_error)(REAL x, REAL y) {
    if (FUSED)
        return MUL_ADD(x, y, -(x * y));
    REAL x_high = NAME(high_half)(x), x_low = x - x_high;
    REAL y_high = NAME(high_half)(y), y_low = y - y_high;
    return (x_high * y_high - x * y) + x_high * y_low + x_low * y_high + x_low * y_low;
}

/* What rounding takes from large + small, where large is 0 or has no lower exponent than small. */
ALWAYS_INLINE REAL NAME(sum_error)(REAL large, REAL small) {
    return (large - (large + small)) + small;
}

/* For three terms or more. Horner's rule runs on alternate terms side by side, which halves the
 * wait for a single vector. */
ALWAYS_INLINE REAL NAME(polynomial)(REAL x, const REAL *terms, int count) {
    REAL square = x * x, chains[2] = {terms[count - 1], terms[count - 2]};
#if defined(__clang__) /* as UNROLLED, for longer loops */
#pragma clang loop unroll(full)
#else
#pragma GCC unroll 32
#endif
    for (int done = 2; done < count - 1; done++)
        chains[done % 2] = MUL_ADD(chains[done % 2], square, terms[count - 1 - done]);
    return MUL_ADD(MUL_ADD(chains[(count - 1) % 2], x, chains[count % 2]), x, terms[0]);
}

/* Defines a function from the coefficients in vector_coefficients.h. */
#define DEFINE_POLYNOMIAL(function, name)                                                     \
    ALWAYS_INLINE REAL NAME(function)(REAL x) {                                               \
        static const REAL terms[] = {PER_PRECISION(name##_TERMS_float, name##_TERMS_double)}; \
        return NAME(polynomial)(x, terms, COUNT_OF(terms));                                   \
    }

/* Each family may use those before it. */
#include "kernels/math/vector_exp_template.h"

#include "kernels/math/vector_log_template.h"

#include "kernels/math/vector_circular_template.h"
#include "kernels/math/vector_division_template.h"
#include "kernels/math/vector_gamma_template.h"
#include "kernels/math/vector_sigmoid_template.h"

#include "kernels/math/vector_density_template.h"

#undef FRACTION_BITS
#undef EXPONENT_BIAS
#undef SQRT
#undef ABS
#undef COPYSIGN
#undef MUL_ADD
#undef FIRST_COARSE
#undef ROUNDER
#undef LN2_HIGH
#undef LN2_LOW
#undef DEFINE_POLYNOMIAL
#undef FUSED
#undef NAME
