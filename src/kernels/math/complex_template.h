/* The functions of complex_math.h in one precision: Z is the complex type and REAL that of its
 * parts. None has a branch, so loops over them vectorize. */

/* -x, in a way that GCC cannot see through. It takes a sum beside a difference of products for one
 * fused instruction, whatever -ffp-contract says, and so would round by an element's position. */
ALWAYS_INLINE REAL NAME(flipped)(REAL x) {
    BITS bits;
    memcpy(&bits, &x, sizeof x);
    bits ^= (BITS)1 << (8 * sizeof x - 1);
    memcpy(&x, &bits, sizeof x);
    return x;
}

/* C's own product calls a function, to recover infinities. PyTorch's does not. */
ALWAYS_INLINE Z NAME(complex_product)(Z a, Z b) {
    return COMPLEX_OF(Z, RE(a) * RE(b) + NAME(flipped)(IM(a)) * IM(b),
                      RE(a) * IM(b) + IM(a) * RE(b));
}

ALWAYS_INLINE REAL NAME(larger_part)(Z z) {
    return LIBRARY(fabs)(RE(z)) > LIBRARY(fabs)(IM(z)) ? LIBRARY(fabs)(RE(z))
                                                       : LIBRARY(fabs)(IM(z));
}

/* Smith's method (1962), which divides through by the divisor's larger part and squares nothing.
 * Operands next to the end of the range are halved, since its sums could still overflow. */
ALWAYS_INLINE Z NAME(complex_quotient)(Z a, Z b) {
    const bool is_huge =
        (int)(NAME(larger_part)(a) > LARGEST / 2) | (NAME(larger_part)(b) > LARGEST / 2);
    const REAL scale = is_huge ? (REAL)0.5 : 1;
    const bool swaps = LIBRARY(fabs)(IM(b)) > LIBRARY(fabs)(RE(b));
    const REAL major = scale * (swaps ? IM(b) : RE(b)), minor = scale * (swaps ? RE(b) : IM(b));
    const REAL x = scale * (swaps ? IM(a) : RE(a)), y = scale * (swaps ? -RE(a) : IM(a));
    const bool is_level = LIBRARY(fabs)(minor) == LIBRARY(fabs)(major); /* as both 0 or infinite */
    const REAL unit = major == 0 ? 0 : minor == major ? 1 : -1;
    const REAL ratio = is_level ? unit : minor / major, turn = swaps ? -ratio : ratio;
    const REAL divisor = major + minor * ratio;
    return COMPLEX_OF(Z, (x + y * turn) / divisor, (y - x * turn) / divisor);
}

/* z / |z|, and 0 for 0. */
ALWAYS_INLINE Z NAME(complex_sign)(Z z) {
    const REAL size = NAME(larger_part)(z), one = 1;
    const REAL x = LIBRARY(fabs)(RE(z)) == size ? LIBRARY(copysign)(one, RE(z)) : RE(z) / size;
    const REAL y = LIBRARY(fabs)(IM(z)) == size ? LIBRARY(copysign)(one, IM(z)) : IM(z) / size;
    const REAL length = LIBRARY(sqrt)(x * x + y * y);
    const bool is_zero = !IS_NONZERO(z);
    return COMPLEX_OF(Z, is_zero ? 0 : x / length, is_zero ? 0 : y / length);
}

#undef Z
#undef REAL
#undef BITS
#undef LARGEST
#undef LIBRARY
#undef NAME
