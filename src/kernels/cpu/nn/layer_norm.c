#include "kernels/layer_norm.h"

#include <math.h>
#include <stddef.h>

#include "base/scalar.h"
#include "kernels/cpu/blocks.h"
#include "kernels/cpu/linalg/dense/loops.h"
#include "kernels/cpu/parallel.h"
#include "kernels/map.h"
#include "kernels/spread.h"

/* Sums advance this many side by side on every CPU, and a block's goes into a double. */
#define WIDTH 16
#define BLOCK 512

/* Sets `mean` to that of `term`, an expression in i, over a row of the type T. */
#define ROW_MEAN(mean, term)                                                            \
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

/* Short rows of which a good part lies past the whole vectors are *turned*: a group of them is
 * transposed, so that each has a lane. */
#define GROUP (64 / (int)sizeof(T))
#define LONGEST_TURNED_ROW 64
#define FOR_EACH_LANE(r) \
    WHOLE_BLOCK          \
    for (int r = 0; r < GROUP; r++)

static inline bool is_worth_turning(int64_t length) {
    return length <= LONGEST_TURNED_ROW && length <= 8 * (length % WIDTH);
}

/* As ROW_MEAN, with the same results, for each lane r of a turned group. */
#define LANE_MEANS(means, term)                                                     \
    do {                                                                            \
        double totals[GROUP] = {0};                                                 \
        int64_t i = 0;                                                              \
        if (length >= WIDTH) {                                                      \
            T sums[WIDTH][GROUP];                                                   \
            for (; i < WIDTH; i++)                                                  \
                FOR_EACH_LANE (r)                                                   \
                    sums[i][r] = (term);                                            \
            for (; i < length - length % WIDTH; i++)                                \
                FOR_EACH_LANE (r)                                                   \
                    sums[i & (WIDTH - 1)][r] += (term);                             \
            FOR_EACH_LANE (r)                                                       \
                totals[r] += (QUARTER(0) + QUARTER(2)) + (QUARTER(1) + QUARTER(3)); \
        }                                                                           \
        for (; i < length; i++)                                                     \
            FOR_EACH_LANE (r)                                                       \
                totals[r] += (term);                                                \
        FOR_EACH_LANE (r)                                                           \
            means[r] = totals[r] / length;                                          \
    } while (0)
#define QUARTER(w) ((sums[w][r] + sums[w + 8][r]) + (sums[w + 4][r] + sums[w + 12][r]))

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

/* Short rows take each step this many at a time, since a row's steps wait for one another. */
#define BATCH 16
#define LONGEST_BATCHED_ROW 256

#define T float
#define DTYPE DTYPE_FLOAT32
#define NAME(function) function##_DTYPE_FLOAT32
#include "kernels/cpu/nn/layer_norm_template.h"

#define T double
#define DTYPE DTYPE_FLOAT64
#define NAME(function) function##_DTYPE_FLOAT64
#include "kernels/cpu/nn/layer_norm_template.h"

#define DEFINE_TASK(dtype, T, name, attribute)                                        \
    attribute static void name##_##dtype(const void *job, int64_t begin, int64_t end, \
                                         MAYBE_UNUSED int thread) {                   \
        rows_##dtype(job, begin, end);                                                \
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
