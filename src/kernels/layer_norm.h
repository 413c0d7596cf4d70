/* Scaling each row of a matrix to zero mean and unit variance, and the gradient of that. */
#pragma once

#include "kernels/kernel.h"

/* A row's scale is 1 / sqrt(variance + eps). */
enum { ROW_MEANS, ROW_VARIANCES, ROW_SCALES, STATISTIC_COUNT };

/* Every array is contiguous. With y = (in - mean) / sqrt(variance + eps) along each row:
 *
 *     without `grad`   out = y * weight + bias
 *     with `grad`      out = the gradient of `in`, and weight_terms = grad * y
 *
 * The weight's gradient is the sum of the rows of weight_terms. */
typedef struct {
    const char *in, *grad;     /* [rows, length] */
    const char *weight, *bias; /* [length], or NULL for ones and for zeros */
    char *out, *weight_terms;  /* [rows, length]; with `grad`, NULL for one that is not wanted */
    char *statistics;          /* [STATISTIC_COUNT, rows], or NULL; never with `grad` */
    int64_t rows, length;
    double eps;
    bool centers; /* if not, the mean counts as 0 and the variance is the mean square */
} LayerNormJob;

static inline double layer_norm_nanoseconds(const LayerNormJob *job, bool has_grad) {
    return (double)job->rows * (10 + job->length * (has_grad ? 0.6 : 0.3));
}

/* Sums in the dtype itself serve where the scale and its inverse are below the first, so that no
 * square leaves the range, and the mean times the scale is below the second, so that the rounding
 * of the mean does not show. */
static inline double largest_plain_scale(DType dtype) {
    return BY_FLOAT(dtype, 0x1p40, 0x1p300);
}

static inline double largest_plain_mean(DType dtype) {
    return BY_FLOAT(dtype, 0x1p6, 0x1p12);
}

/* For floats. */
extern Kernel kernel_layer_norm;
