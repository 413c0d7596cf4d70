#include "kernels/math/table_math.h"

#if defined(__x86_64__)
#include <immintrin.h>
#include <math.h>

#include "kernels/math/table_math_constants.h"

#define REAL float
#define VECTOR __m512
#define PER_PRECISION(for_float, for_double) for_float
#define INTRINSIC(operation) _mm512_##operation##_ps
#define NAME(function) function##_DTYPE_FLOAT32
#include "kernels/math/table_math_template.h"

#define REAL double
#define VECTOR __m512d
#define PER_PRECISION(for_float, for_double) for_double
#define INTRINSIC(operation) _mm512_##operation##_pd
#define NAME(function) function##_DTYPE_FLOAT64
#include "kernels/math/table_math_template.h"
#endif
