/* Powers and logarithms of complex numbers that vectorize, for the usual operands. */
#pragma once

#include "kernels/math/complex_functions.h"

#define Z Complex64
#define REAL float
#define LIBRARY(function) function##f
#define NAME(function) function##_float
#include "kernels/math/complex_powers_template.h"
#define NAME(function) function##_float_fused
#include "kernels/math/complex_powers_template.h"
#undef Z
#undef REAL
#undef LIBRARY

#define Z Complex128
#define REAL double
#define LIBRARY(function) function
#define NAME(function) function##_double
#include "kernels/math/complex_powers_template.h"
#define NAME(function) function##_double_fused
#include "kernels/math/complex_powers_template.h"
#undef Z
#undef REAL
#undef LIBRARY

/* As GUARDED_COMPLEX_LOOPS, for a function of two operands. */
#define GUARDED_COMPLEX_PAIR_LOOPS(function, test, fallback)                           \
    FOR_TARGETS(LONG_COMPLEX_LOOPS, function##_complex, 2, FORM_OF(test, RE(a))(a, b), \
                FORM_OF(complex_##function, RE(a))(a, b), fallback)                    \
    COMPLEX_TEXT(function##_complex, "")
