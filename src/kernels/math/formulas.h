/* All that the formula of an elementwise kernel may use. NVRTC compiles this file too, so it and
 * those that it includes keep to the C that is also C++. */
#pragma once

#include "base/scalar.h"
#include "kernels/math/bessel.h"
#include "kernels/math/complex_math.h"
#include "kernels/math/incomplete_beta.h"
#include "kernels/math/incomplete_gamma.h"
#include "kernels/math/orthogonal_polynomials.h"
#include "kernels/math/scalar_math.h"
#include "kernels/math/special_math.h"
#include "kernels/math/vector_math.h"

/* A bound that is NaN wins. */
#define AT_LEAST(x, low) ((((low) > (x)) | ((low) != (low))) ? (low) : (x))
#define AT_MOST(x, high) ((((high) < (x)) | ((high) != (high))) ? (high) : (x))

/* Products in which a weight of 0, or either factor of 0, masks an infinity or a NaN. */
#define WEIGHED(x, weight) ((weight) == 0 ? 0 : (x) * (weight))
#define MASKED_PRODUCT(x, y) ((((x) == 0) | ((y) == 0)) ? 0 : (x) * (y))

/* x - y between logarithms. Equal infinities are level, but -inf never has a share of a sum. */
#define LOG_RATIO(x, y) ((x) == -(T)INFINITY ? (x) : (x) == (y) ? 0 : (x) - (y))

#define LAST_BIT ((T)(8 * sizeof(T) - 1))
#define SHIFT_FITS(count) (((count) & ~LAST_BIT) == 0)

#define SELU_SCALE 1.0507009873554805
#define SELU_DEPTH 1.7580993408473768 /* the scale times alpha */

/* For the tanh form of gelu. */
#define GELU_LINEAR (4 * NORMAL_DENSITY_AT_ZERO)
#define GELU_CUBIC (0.044715 * GELU_LINEAR)
#define ODD_CUBIC(x, linear, cubic) ((x) * ((T)(linear) + (T)(cubic) * (x) * (x)))

/* For densities. */
#define VALUE_OR_ONE(x, shape) ((x) + ((((x) == 0) & ((shape) == 1)) ? (T)1 : 0))
#define LOG_SQRT_2PI 0.91893853320467274178

/* For losses. */
#define DISTANCE REAL_FUNCTION(fabs)(a - b)
#define LOWEST_LOG -100
#define FLOORED(logarithm) ((logarithm) < LOWEST_LOG ? LOWEST_LOG : (logarithm))
