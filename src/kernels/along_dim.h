/* Kernels that work along one axis: reductions, and maps such as softmax that need a whole slice.
 *
 * They see contiguous data as [outer, length, inner], and a slice is the `length` elements at one
 * outer and one inner index. The order of the arithmetic therefore depends on those three sizes
 * alone. */
#pragma once

#include "kernels/axes.h"
#include "kernels/cpu/cpu_target.h"
#include "kernels/kernel.h"

typedef struct DimKernel DimKernel;

typedef struct {
    const DimKernel *kernel;
    const char *in;
    char *out;        /* [outer, inner] for a reduction, and otherwise shaped as the input */
    int64_t *indices; /* shaped as `out`, for kernels that choose elements. See max_kernel */
    int64_t outer, length, inner;
    double divisor;    /* of each sum */
    const char *other; /* shaped as the input, for kernels that take two */
} DimJob;

struct DimKernel {
    bool reduces;
    bool gives_indices;
    bool is_linear;    /* so it takes complex numbers, as their two parts side by side */
    bool is_streaming; /* as quick as memory, and shares its work among threads by itself */
    void (*loops[TARGET_COUNT][DTYPE_COUNT])(const DimJob *job); /* NULL where unsupported */
};

/* A rough time for the job on one thread. */
static inline double along_dim_nanoseconds(const DimKernel *kernel, DType dtype,
                                           const DimJob *job) {
    return (double)job->outer * job->length * job->inner * streaming_nanoseconds(dtype) *
           (kernel->is_streaming ? 0.5 : 4);
}

extern Kernel kernel_along_dim;

/* The sum of the elements, over the divisor (which int64 ignores). */
extern const DimKernel sum_kernel;
/* The same for floats, with each NaN taken for 0. */
extern const DimKernel nansum_kernel;
/* The sum of squared distances from the mean, over the divisor; and the square root of that. */
extern const DimKernel variance_kernel, deviation_kernel;
/* The square root of the sum of squares. */
extern const DimKernel euclidean_norm_kernel;
/* The first extreme element and its index. NaN beats everything. Slices must not be empty. On the
 * CPU, `indices` may be NULL. */
extern const DimKernel max_kernel, min_kernel;
/* The extreme element so far, and the last index at which it was seen. */
extern const DimKernel cummax_kernel, cummin_kernel;
extern const DimKernel softmax_kernel, log_softmax_kernel;
/* Their inputs' gradients, from the result and, as the other input, the result's gradient. */
extern const DimKernel softmax_gradient_kernel, log_softmax_gradient_kernel;
/* log(sum(exp(x))), which is -inf for an empty slice. */
extern const DimKernel logsumexp_kernel;
/* For floats and int64. The reverse sum runs from the end of the slice. */
extern const DimKernel prod_kernel, cumsum_kernel, reverse_cumsum_kernel, cumprod_kernel;
extern const DimKernel logcumsumexp_kernel;

/* y[i] = b[i] + a[i] y[i - 1] along each slice of floats, where b is the input and a is the other;
 * and in reverse, y[i] = b[i] + a[i + 1] y[i + 1]. Each is the other's transpose, and neither reads
 * a[0]. */
extern const DimKernel recurrence_kernel, reverse_recurrence_kernel;
