#include "kernels/layer_norm.h"

#include <math.h>
#include <stddef.h>

#include "base/scalar.h"
#include "kernels/cpu/parallel.h"
#include "kernels/map.h"
#include "kernels/spread.h"

/* Sums advance this many side by side on every CPU, and a block's goes into a double. */
#define WIDTH 16
#define BLOCK 512

/* Sets `mean` to that of `term`, an expression in i, over a row. */
#define ROW_MEAN(T, mean, term)                                                         \
    do {                                                                                \
        const int64_t whole = length - length % WIDTH;                                  \
        double total = 0;                                                               \
        for (int64_t start = 0; start < whole;) {                                       \
            const int64_t end = whole - start < BLOCK ? whole : start + BLOCK;          \
            T sums[WIDTH] = {0};                                                        \
            for (; start < end; start += WIDTH)                                         \
                _Pragma("GCC unroll 1") for (int w = 0; w < WIDTH; w++) {               \
                    const int64_t i = start + w;                                        \
                    sums[w] += (term);                                                  \
                }                                                                       \
            _Pragma("GCC unroll 1") for (int w = 0; w < 8; w++) sums[w] += sums[w + 8]; \
            _Pragma("GCC unroll 1") for (int w = 0; w < 4; w++) sums[w] += sums[w + 4]; \
            total += (sums[0] + sums[2]) + (sums[1] + sums[3]);                         \
        }                                                                               \
        for (int64_t i = whole; i < length; i++)                                        \
            total += (term);                                                            \
        mean = total / length;                                                          \
    } while (0)

#define SQUARE(x) ((x) * (x))

/* Rows that the vector loops cannot serve are done in double, an element at a time. */

static double element_or(const char *data, DType dtype, int64_t i, double absent) {
    return data ? slice_element(&(Slice){data, dtype, .pitch = 1}, i) : absent;
}

static void store_statistics(const LayerNormJob *job, DType dtype, int64_t row,
                             const double *values) {
    for (int k = 0; k < STATISTIC_COUNT; k++)
        store_real(job->statistics, dtype, k * job->rows + row, values[k]);
}

static void differentiate_rare_row(const LayerNormJob *job, const Slice *x, int64_t at,
                                   const SliceSpread *spread, double scale) {
    const DType dtype = x->dtype;
    double along_ones = 0, along_y = 0;
    for (int pass = 0; pass < 2; pass++)
        for (int64_t i = 0; i < x->length; i++) {
            const double y = distance_from_mean(spread, slice_element(x, i)) * scale;
            const double grad = element_or(job->grad, dtype, at + i, 0);
            const double of_y = grad * element_or(job->weight, dtype, i, 1);
            if (pass == 0) {
                along_ones += job->centers ? of_y : 0;
                along_y += of_y * y;
                continue;
            }
            const double rest = of_y - (along_ones + y * along_y) / x->length;
            if (job->out)
                store_real(job->out, dtype, at + i, rest * scale * spread->factor);
            if (job->weight_terms)
                store_real(job->weight_terms, dtype, at + i, grad * y);
        }
}

static OUT_OF_LINE void standardize_rare_row(const LayerNormJob *job, DType dtype, int64_t row) {
    const int64_t at = row * job->length;
    const Slice x = {job->in + at * dtype_size(dtype), dtype, job->length, 1};
    const SliceSpread spread = measure_spread(&x, job->centers);
    const double factor = spread.factor, variance = spread.squares / x.length;
    const double scale = inverse_deviation(variance, job->eps, factor);
    if (job->grad) {
        differentiate_rare_row(job, &x, at, &spread, scale);
        return;
    }
    for (int64_t i = 0; i < x.length; i++) {
        const double y = distance_from_mean(&spread, slice_element(&x, i)) * scale;
        store_real(job->out, dtype, at + i,
                   y * element_or(job->weight, dtype, i, 1) + element_or(job->bias, dtype, i, 0));
    }
    if (job->statistics)
        store_statistics(job, dtype, row,
                         (double[]){(spread.anchor + spread.offset) / factor,
                                    variance / factor / factor, scale * factor});
}

#define SUITS_PLAIN_SUMS(dtype, T, mean, scale)                                              \
    (scale < (T)largest_plain_scale(dtype) && scale > (T)(1 / largest_plain_scale(dtype)) && \
     SQUARE(mean * scale) < (T)SQUARE(largest_plain_mean(dtype)))

#define DEFINE_ROWS(dtype, T, unused)                                                              \
    ALWAYS_INLINE void forward_##dtype(T *restrict out, const T *x, const T *weight,               \
                                       const T *bias, int64_t length, T mean, T scale) {           \
        if (weight && bias)                                                                        \
            for (int64_t i = 0; i < length; i++)                                                   \
                out[i] = (x[i] - mean) * scale * weight[i] + bias[i];                              \
        else if (weight)                                                                           \
            for (int64_t i = 0; i < length; i++)                                                   \
                out[i] = (x[i] - mean) * scale * weight[i];                                        \
        else if (bias)                                                                             \
            for (int64_t i = 0; i < length; i++)                                                   \
                out[i] = (x[i] - mean) * scale + bias[i];                                          \
        else                                                                                       \
            for (int64_t i = 0; i < length; i++)                                                   \
                out[i] = (x[i] - mean) * scale;                                                    \
    }                                                                                              \
                                                                                                   \
    /* `out` first holds the gradient of y, and loses its parts along 1 and along y. */            \
    ALWAYS_INLINE void backward_##dtype(T *restrict out, const T *x, const T *weight,              \
                                        const T *grad, int64_t length, T mean, T scale,            \
                                        bool centers) {                                            \
        if (weight)                                                                                \
            for (int64_t i = 0; i < length; i++)                                                   \
                out[i] = grad[i] * weight[i];                                                      \
        else                                                                                       \
            for (int64_t i = 0; i < length; i++)                                                   \
                out[i] = grad[i];                                                                  \
        T along_ones = 0, along_y;                                                                 \
        if (centers)                                                                               \
            ROW_MEAN(T, along_ones, out[i]);                                                       \
        ROW_MEAN(T, along_y, out[i] * ((x[i] - mean) * scale));                                    \
        for (int64_t i = 0; i < length; i++)                                                       \
            out[i] = (out[i] - along_ones - (x[i] - mean) * scale * along_y) * scale;              \
    }                                                                                              \
                                                                                                   \
    ALWAYS_INLINE void batch_##dtype(const LayerNormJob *job, int64_t first, int count) {          \
        const int64_t length = job->length;                                                        \
        const T *in = (const T *)job->in + first * length, *weight = (const T *)job->weight;       \
        T means[BATCH], scales[BATCH];                                                             \
        double variances[BATCH];                                                                   \
        for (int r = 0; r < count; r++) {                                                          \
            means[r] = 0;                                                                          \
            if (job->centers)                                                                      \
                ROW_MEAN(T, means[r], in[r * length + i]);                                         \
        }                                                                                          \
        for (int r = 0; r < count; r++)                                                            \
            ROW_MEAN(T, variances[r], SQUARE(in[r * length + i] - means[r]));                      \
        for (int r = 0; r < count; r++)                                                            \
            scales[r] = (T)(1 / sqrt(variances[r] + job->eps));                                    \
        for (int r = 0; r < count; r++) {                                                          \
            const int64_t at = (first + r) * length;                                               \
            const T *x = in + r * length, mean = means[r], scale = scales[r];                      \
            if (UNLIKELY(!SUITS_PLAIN_SUMS(dtype, T, mean, scale))) {                              \
                standardize_rare_row(job, dtype, first + r);                                       \
                continue;                                                                          \
            }                                                                                      \
            if (!job->grad) {                                                                      \
                if (UNLIKELY(job->statistics))                                                     \
                    store_statistics(job, dtype, first + r,                                        \
                                     (double[]){mean, variances[r], scale});                       \
                forward_##dtype((T *)job->out + at, x, weight, (const T *)job->bias, length, mean, \
                                scale);                                                            \
                continue;                                                                          \
            }                                                                                      \
            const T *grad = (const T *)job->grad + at;                                             \
            if (job->weight_terms)                                                                 \
                forward_##dtype((T *)job->weight_terms + at, x, grad, NULL, length, mean, scale);  \
            if (job->out)                                                                          \
                backward_##dtype((T *)job->out + at, x, weight, grad, length, mean, scale,         \
                                 job->centers);                                                    \
        }                                                                                          \
    }

/* Short rows take each step this many at a time, since a row's steps wait for one another. */
#define BATCH 16
#define LONGEST_BATCHED_ROW 256

FOR_FLOATS(DEFINE_ROWS, )

#define DEFINE_TASK(dtype, T, name, attribute)                                            \
    attribute static void name##_##dtype(const void *job, int64_t begin, int64_t end,     \
                                         MAYBE_UNUSED int thread) {                       \
        int step = ((const LayerNormJob *)job)->length > LONGEST_BATCHED_ROW ? 1 : BATCH; \
        for (int64_t row = begin; row < end; row += step)                                 \
            batch_##dtype(job, row, end - row < step ? (int)(end - row) : step);          \
    }

#define DEFINE_TASKS(target, attribute, name) FOR_FLOATS(DEFINE_TASK, name##_##target, attribute)

FOR_TARGETS(DEFINE_TASKS, rows)

static const struct {
    RangeTask loops[TARGET_COUNT][DTYPE_COUNT];
} tasks = {FLOAT_ENTRIES(rows)};

static int64_t standardize(DType dtype, void *data) {
    const LayerNormJob *job = data;
    parallel_for(parallel_width(layer_norm_nanoseconds(job, job->grad != NULL)), job->rows, 1,
                 tasks.loops[cpu_target][dtype], job);
    return 0;
}

Kernel kernel_layer_norm = {"layer_norm", standardize, .job_size = sizeof(LayerNormJob)};
