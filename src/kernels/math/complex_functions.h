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

/* For the usual operands there are functions that vectorize. */

#define Z Complex64
#define REAL float
#define LIBRARY(function) function##f
#define PLAIN(function) function##_float
#define NAME(function) function##_float
#include "kernels/math/vector_complex_template.h"
#define NAME(function) function##_float_fused
#include "kernels/math/vector_complex_template.h"
#undef Z
#undef REAL
#undef LIBRARY
#undef PLAIN

#define Z Complex128
#define REAL double
#define LIBRARY(function) function
#define PLAIN(function) function##_double
#define NAME(function) function##_double
#include "kernels/math/vector_complex_template.h"
#define NAME(function) function##_double_fused
#include "kernels/math/vector_complex_template.h"
#undef Z
#undef REAL
#undef LIBRARY
#undef PLAIN
