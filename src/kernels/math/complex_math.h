/* The arithmetic of complex numbers, for formulas on any device. Sums, differences and tests of
 * equality are written with the usual operators. */
#pragma once

#include <float.h>
#include <math.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#include "base/compiler.h"
#include "base/complex.h"

#define Z Complex64
#define REAL float
#define BITS uint32_t
#define LARGEST FLT_MAX
#define LIBRARY(function) function##f
#define NAME(function) function##_float
#include "kernels/math/complex_template.h"

#define Z Complex128
#define REAL double
#define BITS uint64_t
#define LARGEST DBL_MAX
#define LIBRARY(function) function
#define NAME(function) function##_double
#include "kernels/math/complex_template.h"

#if defined(__CUDACC__)
#define COMPLEX_FORM(function, z) BY_PRECISION(RE(z), function##_float, function##_double)
#else
#define COMPLEX_FORM(function, z) \
    _Generic(RE(z), float: function##_float, double: function##_double)
#endif

#define complex_product(a, b) COMPLEX_FORM(complex_product, a)(a, b)
#define complex_quotient(a, b) COMPLEX_FORM(complex_quotient, a)(a, b)
#define complex_sign(z) COMPLEX_FORM(complex_sign, z)(z)
