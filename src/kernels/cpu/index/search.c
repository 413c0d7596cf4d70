/* Binary searches. */
#include <math.h>

#include "kernels/cpu/index/ordering.h"

#define SEARCHES_TOGETHER 8

/* Each step of a search waits for the one before, so several searches advance together, without a
 * branch. NaN sorts last: the comparisons are right for one among the sorted, and one among the
 * values is placed afterwards. */
#define SEARCH_LOOP(dtype, T, value_of)                                                           \
    ALWAYS_INLINE void search_together_##dtype(const T *sorted, int64_t length, const T *values,  \
                                               int64_t *indices, int together,                    \
                                               bool after_equals) {                               \
        const T *lows[SEARCHES_TOGETHER];                                                         \
        for (int i = 0; i < together; i++)                                                        \
            lows[i] = sorted;                                                                     \
        for (int64_t left = length; left > 0; left /= 2)                                          \
            _Pragma("GCC unroll 8") for (int i = 0; i < together; i++) {                          \
                const T middle = value_of(lows[i][(left - 1) / 2]), value = value_of(values[i]);  \
                lows[i] +=                                                                        \
                    -(int64_t)(after_equals ? middle <= value : middle < value) & (left + 1) / 2; \
            }                                                                                     \
        for (int i = 0; i < together; i++)                                                        \
            indices[i] = lows[i] - sorted;                                                        \
    }                                                                                             \
    static int64_t first_nan_##dtype(const T *sorted, int64_t length) {                           \
        int64_t low = 0;                                                                          \
        for (int64_t left = length; left > 0; left /= 2)                                          \
            low += isnan((double)sorted[low + (left - 1) / 2]) ? 0 : (left + 1) / 2;              \
        return low;                                                                               \
    }                                                                                             \
    static void search_##dtype(const SearchJob *job, int64_t row) {                               \
        const int64_t length = job->length, count = job->count;                                   \
        const T *sorted = (const T *)job->sorted + row * length;                                  \
        const T *values = (const T *)job->values + row * count;                                   \
        int64_t *indices = job->indices + row * count, i = 0;                                     \
        for (; i + SEARCHES_TOGETHER <= count; i += SEARCHES_TOGETHER)                            \
            if (job->after_equals)                                                                \
                search_together_##dtype(sorted, length, values + i, indices + i,                  \
                                        SEARCHES_TOGETHER, true);                                 \
            else                                                                                  \
                search_together_##dtype(sorted, length, values + i, indices + i,                  \
                                        SEARCHES_TOGETHER, false);                                \
        for (; i < count; i++)                                                                    \
            search_together_##dtype(sorted, length, values + i, indices + i, 1,                   \
                                    job->after_equals);                                           \
        for (i = 0; i < count; i++)                                                               \
            if (UNLIKELY(isnan((double)values[i])))                                               \
                indices[i] = job->after_equals ? length : first_nan_##dtype(sorted, length);      \
    }

#define AS_IT_IS(value) (value)

#define AS_TRUTH(value) ((value) != 0)

FOR_FLOATS(SEARCH_LOOP, AS_IT_IS)
FOR_INTEGERS(SEARCH_LOOP, AS_IT_IS)
FOR_BOOL(SEARCH_LOOP, AS_TRUTH)

#define ENTRY(dtype, T, name) [dtype] = name##_##dtype,

static void (*const searchers[DTYPE_COUNT])(const SearchJob *,
                                            int64_t) = {FOR_PLAIN(ENTRY, search)};

static int64_t search_sorted(DType dtype, void *context) {
    const SearchJob *job = context;
    for (int64_t row = 0; row < job->rows; row++)
        searchers[dtype](job, row);
    return 0;
}

Kernel kernel_search = {"search", .on_cpu = search_sorted, .job_size = sizeof(SearchJob)};
