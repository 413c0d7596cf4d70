/* exp, log, sin and their relatives, with no branches or tables so that loops over them vectorize.
 *
 * The methods are the textbook ones (Cody and Waite's range reduction, then a polynomial), and
 * docs/accuracy.md gives their errors. Each function exists in both precisions, with and without
 * fused multiply-adds. The vector_* names at the end choose among the four. */
#pragma once

#include <float.h>
#include <math.h>
#include <stdint.h>
#include <string.h>

#include "base/compiler.h"
#include "kernels/cpu/cpu_target.h"
#include "kernels/math/vector_coefficients.h"

#define NORMAL_DENSITY_AT_ZERO (M_2_SQRTPI * M_SQRT1_2 / 2)

#define REAL float
#define BITS uint32_t
#define PER_PRECISION(for_float, for_double) for_float
#define FUSED 0
#define NAME(function) function##_float
#include "kernels/math/vector_math_template.h"
#define FUSED 1
#define NAME(function) function##_float_fused
#include "kernels/math/vector_math_template.h"
#undef REAL
#undef BITS
#undef PER_PRECISION

#define REAL double
#define BITS uint64_t
#define PER_PRECISION(for_float, for_double) for_double
#define FUSED 0
#define NAME(function) function##_double
#include "kernels/math/vector_math_template.h"
#define FUSED 1
#define NAME(function) function##_double_fused
#include "kernels/math/vector_math_template.h"
#undef REAL
#undef BITS
#undef PER_PRECISION

#if !defined(__CUDACC__) /* cuda/kernels/kernel.cuh has these for the device */
/* The form of a function that suits x's type, and FUSES of cpu_target.h. */
#define BY_FUSION(function) __builtin_choose_expr(FUSES, function##_fused, function)
#define FORM_OF(function, x) \
    _Generic((x), float: BY_FUSION(function##_float), double: BY_FUSION(function##_double))

/* The C library's function in the precision of T, as in REAL_FUNCTION(sqrt)(a). */
#define REAL_FUNCTION(function) _Generic((T)0, float: function##f, double: function)
#endif

#define vector_exp(x) FORM_OF(exp, x)(x)
#define vector_exp2(x) FORM_OF(exp2, x)(x)
#define vector_expm1(x) FORM_OF(expm1, x)(x)
#define vector_sinh(x) FORM_OF(sinh, x)(x)
#define vector_cosh(x) FORM_OF(cosh, x)(x)
#define vector_tanh(x) FORM_OF(tanh, x)(x)
#define vector_log(x) FORM_OF(log, x)(x)
#define vector_log2(x) FORM_OF(log2, x)(x)
#define vector_log10(x) FORM_OF(log10, x)(x)
#define vector_log1p(x) FORM_OF(log1p, x)(x)
#define vector_asinh(x) FORM_OF(asinh, x)(x)
#define vector_acosh(x) FORM_OF(acosh, x)(x)
#define vector_atanh(x) FORM_OF(atanh, x)(x)
#define vector_is_moderate_angle(x) FORM_OF(is_moderate_angle, x)(x)
#define vector_sin(x) FORM_OF(sin, x)(x)
#define vector_cos(x) FORM_OF(cos, x)(x)
#define vector_tan(x) FORM_OF(tan, x)(x)
#define vector_asin(x) FORM_OF(asin, x)(x)
#define vector_acos(x) FORM_OF(acos, x)(x)
#define vector_atan(x) FORM_OF(atan, x)(x)
#define vector_erf(x) FORM_OF(erf, x)(x)
#define vector_erfc(x) FORM_OF(erfc, x)(x)
#define vector_erfcx(x) FORM_OF(erfcx, x)(x)
#define vector_normal_cdf(x) FORM_OF(normal_cdf, x)(x)
#define vector_normal_density(x) FORM_OF(normal_density, x)(x)
#define vector_is_central(x) FORM_OF(is_central, x)(x)
#define vector_erfinv(x) FORM_OF(erfinv, x)(x)
#define vector_normal_quantile(x) FORM_OF(normal_quantile, x)(x)
#define vector_is_finite_positive(x) FORM_OF(is_finite_positive, x)(x)
#define vector_lgamma(x) FORM_OF(lgamma, x)(x)
#define vector_digamma(x) FORM_OF(digamma, x)(x)
#define vector_sigmoid(x) FORM_OF(sigmoid, x)(x)
#define vector_softplus(x) FORM_OF(softplus, x)(x)
#define vector_logit(x) FORM_OF(logit, x)(x)
#define vector_mish(x) FORM_OF(mish, x)(x)
#define vector_mish_slope(x) FORM_OF(mish_slope, x)(x)
#define vector_pow(x, y) FORM_OF(pow, x)(x, y)
#define vector_atan2(x, y) FORM_OF(atan2, x)(x, y)
#define vector_hypot(x, y) FORM_OF(hypot, x)(x, y)
#define vector_gated_slope(x, y) FORM_OF(gated_slope, x)(x, y)
#define vector_logaddexp(x, y) FORM_OF(logaddexp, x)(x, y)
#define vector_logaddexp2(x, y) FORM_OF(logaddexp2, x)(x, y)
#define vector_nextafter(x, y) FORM_OF(nextafter, x)(x, y)
#define vector_fmod(x, y) FORM_OF(fmod, x)(x, y)
#define vector_remainder(x, y) FORM_OF(remainder, x)(x, y)
#define vector_floor_divide(x, y) FORM_OF(floor_divide, x)(x, y)
#define vector_has_short_quotient(x, y) FORM_OF(has_short_quotient, x)(x, y)
#define vector_is_normal_positive(x) FORM_OF(is_normal_positive, x)(x)
#define vector_lgamma_rest(x) FORM_OF(lgamma_rest, x)(x)
#define vector_digamma_rest(x) FORM_OF(digamma_rest, x)(x)
#define vector_binary_entropy(x) FORM_OF(binary_entropy, x)(x)
#define vector_cauchy_quantile(x) FORM_OF(cauchy_quantile, x)(x)
#define vector_log_quotient(x, y) FORM_OF(log_quotient, x)(x, y)
#define vector_deviance(x, y) FORM_OF(deviance, x)(x, y)
#define vector_unit_deviance(x, y) FORM_OF(unit_deviance, x)(x, y)
#define vector_poisson_log_mass(x, y) FORM_OF(poisson_log_mass, x)(x, y)
#define vector_is_plain_binomial(x, y, z) FORM_OF(is_plain_binomial, x)(x, y, z)
#define vector_binomial_log_mass(x, y, z) FORM_OF(binomial_log_mass, x)(x, y, z)
#define vector_gamma_log_density(x, y, z) FORM_OF(gamma_log_density, x)(x, y, z)
