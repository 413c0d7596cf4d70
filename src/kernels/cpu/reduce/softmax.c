/* softmax, log_softmax and logsumexp along slices, and the gradients of the first two. */
#include "kernels/along_dim.h"
#include "kernels/cpu/blocks.h"
#include "kernels/cpu/linalg/dense/loops.h"
#include "kernels/map.h"
#include "kernels/math/complex_functions.h"
#include "kernels/math/formulas.h"

typedef enum { SOFTMAX, LOG_SOFTMAX, LOGSUMEXP } Form;

/* A running sum takes this many terms before it is added to a double, which bounds its error. */
#define RUN_LENGTH 32
/* Rows are taken in groups of about this many elements, which stay in the nearest cache. */
#define GROUP_ELEMENTS 2048
/* Up to this many short rows are quicker one by one than in a group. */
#define FEW_ROWS 4
/* Slices that lie side by side are taken this many at a time. */
#define STRIP 512

#define JOIN(function, target, dtype) function##_##target##_##dtype
#define JOIN_EXPANDED(...) JOIN(__VA_ARGS__)
#define NAME(function) JOIN_EXPANDED(function, TARGET, DTYPE)

#define TARGET TARGET_PORTABLE
#define ATTRIBUTE
#include "kernels/cpu/reduce/softmax_template.h"

#if defined(__x86_64__)
#define TARGET TARGET_AVX2
#define ATTRIBUTE WITH_AVX2
#include "kernels/cpu/reduce/softmax_template.h"

#define TARGET TARGET_AVX512
#define ATTRIBUTE WITH_AVX512
#define NARROWER TARGET_AVX2
#include "kernels/cpu/reduce/softmax_template.h"
#endif

#define COMPLEX_LOGSUMEXP(dtype, T, name)                                                      \
    static void name##_##dtype(const DimJob *job) {                                            \
        const int64_t length = job->length, inner = job->inner;                                \
        for (int64_t slice = 0; slice < job->outer * inner; slice++) {                         \
            const T *in = (const T *)job->in + slice / inner * length * inner + slice % inner; \
            double peak = -INFINITY;                                                           \
            for (int64_t i = 0; i < length; i++)                                               \
                peak = fmax(peak, RE(in[i * inner]));                                          \
            peak = isfinite(peak) ? peak : 0;                                                  \
            Complex128 sum = 0;                                                                \
            for (int64_t i = 0; i < length; i++)                                               \
                sum += cexp(in[i * inner] - peak);                                             \
            ((T *)job->out)[slice] = (T)(clog(sum) + peak);                                    \
        }                                                                                      \
    }
FOR_COMPLEX(COMPLEX_LOGSUMEXP, logsumexp)

const DimKernel softmax_kernel = {FLOAT_ENTRIES(softmax)};
const DimKernel log_softmax_kernel = {FLOAT_ENTRIES(log_softmax)};
const DimKernel logsumexp_kernel = {
    .reduces = true, FLOAT_ENTRIES(logsumexp) FOR_TARGETS(SHARED_ENTRIES, FOR_COMPLEX, logsumexp)};
const DimKernel softmax_gradient_kernel = {FLOAT_ENTRIES(softmax_gradient)};
const DimKernel log_softmax_gradient_kernel = {FLOAT_ENTRIES(log_softmax_gradient)};
