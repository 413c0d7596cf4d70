/* The functions of a complex number, for the CPU alone. Those of <complex.h> and those declared
 * here take any operand, follow Annex G of the C standard on branch cuts, zeros and infinities, and
 * serve complex64 too. */
#pragma once

#include <complex.h>
#undef complex
#undef I

#include "kernels/math/complex_math.h"
#include "kernels/math/vector_math.h"

Complex128 complex_exp2(Complex128 z);
Complex128 complex_expm1(Complex128 z);
Complex128 complex_log1p(Complex128 z);
Complex128 complex_sigmoid(Complex128 z);
Complex128 complex_logaddexp(Complex128 a, Complex128 b);
/* Anything to the power of 0 is 1, and small whole powers are products. */
Complex128 complex_power(Complex128 base, Complex128 exponent);

/* Each part times a real number, which leaves an infinite part to itself. */
static inline Complex128 complex_scaled(Complex128 z, double factor) {
    return COMPLEX_OF(Complex128, RE(z) * factor, IM(z) * factor);
}

/* Formulas that vectorize, for the usual operands of a complex type T. */

/* For an exponential of x, or a product of two, that goes with a circular function of y. */
#define IS_TAME(x, y) (((x) > -40) & ((x) < 40) & vector_is_moderate_angle(y))
#define HAS_TAME_LENGTH(z) \
    ((complex_larger_part(z) > 0x1p-60f) & (complex_larger_part(z) < 0x1p60f))

#define TAME_EXP(x, y) COMPLEX_OF(T, vector_exp(x) * vector_cos(y), vector_exp(x) * vector_sin(y))
#define TAME_ROOT(z) complex_root(z, vector_hypot(RE(z), IM(z)))

/* The parts of tanh(x + iy), over a denominator that does not cancel. Swapped, they serve tan. */
#define TANH_DIVISOR(x, y) (vector_sinh(x) * vector_sinh(x) + vector_cos(y) * vector_cos(y))
#define TANH_REAL(x, y) (vector_sinh(x) * vector_cosh(x) / TANH_DIVISOR(x, y))
#define TANH_IMAGINARY(x, y) (vector_sin(y) * vector_cos(y) / TANH_DIVISOR(x, y))
