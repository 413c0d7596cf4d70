#include "kernels/bins.h"

#include <string.h>

#include "base/shape.h"

/* Positions are worked out in T and in this order, so that an element on an edge falls as in
 * PyTorch. */
#define COUNT_IN_BINS(T)                                                                  \
    static int64_t count_##T(const BinsJob *job) {                                        \
        const T *in = (const T *)job->in;                                                 \
        double low = job->low, high = job->high;                                          \
        if (low == high) {                                                                \
            bool has_nan = false;                                                         \
            low = high = in[0];                                                           \
            for (int64_t i = 0; i < job->length; i++) {                                   \
                low = in[i] < low ? in[i] : low, high = in[i] > high ? in[i] : high;      \
                has_nan |= in[i] != in[i];                                                \
            }                                                                             \
            if (has_nan || !suits_bins(low, high, job->bins))                             \
                return 1;                                                                 \
        }                                                                                 \
        const int64_t last = job->bins - 1;                                               \
        const T first = low, end = high, width = high - low, bins = job->bins;            \
        memset(job->counts, 0, job->bins * sizeof *job->counts);                          \
        for (int64_t i = 0; i < job->length; i++) {                                       \
            const T x = in[i], position = (x - first) * bins / width;                     \
            if (x >= first && x <= end)                                                   \
                job->counts[position < bins ? smaller((int64_t)position, last) : last]++; \
        }                                                                                 \
        for (int64_t i = 0; i <= last; i++)                                               \
            ((T *)job->out)[i] = job->counts[i];                                          \
        return 0;                                                                         \
    }

COUNT_IN_BINS(float)
COUNT_IN_BINS(double)

static int64_t count_in_bins(DType dtype, void *job) {
    return BY_FLOAT(dtype, count_float, count_double)(job);
}

Kernel kernel_count_in_bins = {"count_in_bins", count_in_bins, .job_size = sizeof(BinsJob)};
