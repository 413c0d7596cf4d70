/* Running sums and products along slices, and whole products. Floats run in double. */
#include <math.h>

#include "kernels/along_dim.h"
#include "kernels/cpu/reduce/product.h"
#include "kernels/cpu/short_lengths.h"
#include "kernels/map.h"
#include "kernels/math/complex_functions.h"
#include "kernels/spread.h"

/* Neighbouring slices that advance together. */
#define COLUMNS 256

static inline double log_add_exp(double a, double b) {
    if (a == b) /* which covers equal infinities */
        return a + M_LN2;
    return (a > b ? a : b) + log1p(exp(-fabs(a - b)));
}

/* The kinds of scan. */
enum { FORWARD, BACKWARD, LAST_ONLY };

/* A whole product that is not a normal number may have left the range only on the way. */
#define LAST_VALUE(dtype, T, running, first, pitch)            \
    (dtype == DTYPE_INT64 || LIKELY(isnormal((double)running)) \
         ? (T)running                                          \
         : (T)product_of_slice(&(Slice){(const char *)(first), dtype, length, pitch}))

/* `step` is a formula in the running value and the element x. */
#define SCAN_LOOP(dtype, T, name, Running, kind, start, step)                                    \
    /* Of `count` slices from column `first`. A constant count keeps the states in registers. */ \
    ALWAYS_INLINE void name##_columns_##dtype(const DimJob *job, int64_t o, int64_t first,       \
                                              int64_t length, int64_t inner, int64_t count) {    \
        const T *in = (const T *)job->in + o * length * inner + first;                           \
        T *restrict out = (T *)job->out + o * (kind == LAST_ONLY ? 1 : length) * inner + first;  \
        Running states[COLUMNS];                                                                 \
        for (int64_t c = 0; c < count; c++)                                                      \
            states[c] = start;                                                                   \
        for (int64_t i = 0; i < length; i++)                                                     \
            for (int64_t c = 0; c < count; c++) {                                                \
                const int64_t at = (kind == BACKWARD ? length - 1 - i : i) * inner + c;          \
                Running running = states[c], x = in[at];                                         \
                states[c] = step;                                                                \
                if (kind != LAST_ONLY)                                                           \
                    out[at] = (T)states[c];                                                      \
            }                                                                                    \
        for (int64_t c = 0; kind == LAST_ONLY && c < count; c++)                                 \
            out[c] = LAST_VALUE(dtype, T, states[c], in + c, inner);                             \
    }                                                                                            \
                                                                                                 \
    ALWAYS_INLINE void name##_rows_##dtype(DimJob job, int64_t length) {                         \
        for (int64_t o = 0; o < job.outer; o++)                                                  \
            name##_columns_##dtype(&job, o, 0, length, 1, 1);                                    \
    }                                                                                            \
                                                                                                 \
    static void name##_##dtype(const DimJob *job) {                                              \
        const int64_t length = job->length, inner = job->inner;                                  \
        if (kind == LAST_ONLY && dtype != DTYPE_INT64 && length >= LONG_PRODUCT)                 \
            multiply_long_slices(job, dtype);                                                    \
        else if (inner == 1)                                                                     \
            WITH_SHORT_LENGTHS(length, name##_rows_##dtype, *job);                               \
        else                                                                                     \
            for (int64_t o = 0; o < job->outer; o++)                                             \
                for (int64_t first = 0; first < inner; first += COLUMNS)                         \
                    WITH_SHORT_LENGTHS(smaller(inner - first, COLUMNS), name##_columns_##dtype,  \
                                       job, o, first, length, inner);                            \
    }

/* For complex numbers, a slice at a time. Each scan starts from the first element itself. */
#define COMPLEX_SCAN_LOOP(dtype, T, name, kind, step)                                         \
    static void name##_##dtype(const DimJob *job) {                                           \
        const int64_t length = job->length, inner = job->inner;                               \
        for (int64_t slice = 0; slice < job->outer * inner; slice++) {                        \
            const int64_t first =                                                             \
                inner == 1 ? slice * length : slice / inner * length * inner + slice % inner; \
            Complex128 running = 1;                                                           \
            const bool is_done =                                                              \
                kind == LAST_ONLY && inner == 1 && length >= LONG_PRODUCT &&                  \
                multiply_complex_row(job->in + first * sizeof(T), dtype, length, &running);   \
            for (int64_t i = 0; !is_done && i < length; i++) {                                \
                const Complex128 x = ((const T *)job->in)[first + i * inner];                 \
                running = i == 0 ? x : step;                                                  \
                if (kind != LAST_ONLY)                                                        \
                    ((T *)job->out)[first + i * inner] = (T)running;                          \
            }                                                                                 \
            if (kind == LAST_ONLY)                                                            \
                ((T *)job->out)[slice] = (T)running;                                          \
        }                                                                                     \
    }

/* Narrower integers and bools are widened first. */
#define FOR_WIDE_DTYPES(X, ...) FOR_FLOATS(X, __VA_ARGS__) X(DTYPE_INT64, int64_t, __VA_ARGS__)
#define FOR_INEXACT(X, ...) FOR_FLOATS(X, __VA_ARGS__) FOR_COMPLEX(X, __VA_ARGS__)

#define SCAN_LOOPS(name, kind, start, step)                \
    FOR_FLOATS(SCAN_LOOP, name, double, kind, start, step) \
    SCAN_LOOP(DTYPE_INT64, int64_t, name, int64_t, kind, start, step)

#define SUM_KERNEL(name, kind)             \
    SCAN_LOOPS(name, kind, 0, running + x) \
    const DimKernel name = {.is_linear = true, FOR_TARGETS(SHARED_ENTRIES, FOR_WIDE_DTYPES, name)}

#define PRODUCT_KERNEL(name, kind)                                             \
    SCAN_LOOPS(name, kind, 1, (running) * (x))                                 \
    FOR_COMPLEX(COMPLEX_SCAN_LOOP, name, kind, complex_product(running, x))    \
    const DimKernel name = {.reduces = kind == LAST_ONLY,                      \
                            FOR_TARGETS(SHARED_ENTRIES, FOR_WIDE_DTYPES, name) \
                                FOR_TARGETS(SHARED_ENTRIES, FOR_COMPLEX, name)}

SUM_KERNEL(cumsum_kernel, FORWARD);
SUM_KERNEL(reverse_cumsum_kernel, BACKWARD);
PRODUCT_KERNEL(cumprod_kernel, FORWARD);
PRODUCT_KERNEL(prod_kernel, LAST_ONLY);

FOR_FLOATS(SCAN_LOOP, logcumsumexp, double, FORWARD, -INFINITY, log_add_exp(running, x))
FOR_COMPLEX(COMPLEX_SCAN_LOOP, logcumsumexp, FORWARD, complex_logaddexp(running, x))
const DimKernel logcumsumexp_kernel = {FOR_TARGETS(SHARED_ENTRIES, FOR_INEXACT, logcumsumexp)};

#define RECURRENCE_LOOP(dtype, T, name, backward)                                     \
    ALWAYS_INLINE void name##_slices_##dtype(const DimJob *job, int64_t inner) {      \
        const int64_t length = job->length, step = backward ? -inner : inner;         \
        for (int64_t o = 0; o < job->outer; o++) {                                    \
            const int64_t first = (o * length + (backward ? length - 1 : 0)) * inner; \
            T *restrict y = (T *)job->out + first;                                    \
            const T *b = (const T *)job->in + first;                                  \
            const T *a = (const T *)job->other + first + backward * inner;            \
            for (int64_t c = 0; c < inner; c++)                                       \
                y[c] = b[c];                                                          \
            T last = y[0]; /* a single slice keeps it in a register */                \
            for (int64_t i = 1, at = step; i < length; i++, at += step)               \
                for (int64_t c = at; c < at + inner; c++)                             \
                    y[c] = last = b[c] + a[c] * (inner == 1 ? last : y[c - step]);    \
        }                                                                             \
    }                                                                                 \
    static void name##_##dtype(const DimJob *job) {                                   \
        if (job->inner == 1)                                                          \
            name##_slices_##dtype(job, 1);                                            \
        else                                                                          \
            name##_slices_##dtype(job, job->inner);                                   \
    }

FOR_INEXACT(RECURRENCE_LOOP, forward, false)
FOR_INEXACT(RECURRENCE_LOOP, reverse, true)
const DimKernel recurrence_kernel = {FOR_TARGETS(SHARED_ENTRIES, FOR_INEXACT, forward)};
const DimKernel reverse_recurrence_kernel = {FOR_TARGETS(SHARED_ENTRIES, FOR_INEXACT, reverse)};
