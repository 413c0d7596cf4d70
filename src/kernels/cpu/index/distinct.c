#include "kernels/cpu/index/distinct.h"

#include "kernels/cpu/cpu_target.h"

#define RUNS_LOOP(dtype, T, name)                                                               \
    static int64_t name##_of_values_##dtype(const T *in, int64_t count, T *restrict values) {   \
        int64_t last = 0;                                                                       \
        T before = values[0] = in[0];                                                           \
        _Pragma("GCC unroll 4") for (int64_t i = 1; i < count; i++) { /* with no branch */      \
            const T x = values[last + 1] = in[i];                                               \
            last += x != before;                                                                \
            before = x;                                                                         \
        }                                                                                       \
        return last + 1;                                                                        \
    }                                                                                           \
    static int64_t name##_##dtype(RunsJob job) {                                                \
        if (!job.order && !job.firsts && !job.counts && !job.inverse)                           \
            return name##_of_values_##dtype((const T *)job.rows, job.count, (T *)job.values);   \
        int64_t last = -1;                                                                      \
        const T *before = NULL;                                                                 \
        for (int64_t i = 0; i < job.count; i++) {                                               \
            const int64_t at = job.order ? job.order[i] : i;                                    \
            const T *row = (const T *)job.rows + at * job.width;                                \
            bool is_new = !before || row[0] != before[0];                                       \
            for (int64_t c = 1; c < job.width && !is_new; c++)                                  \
                is_new = row[c] != before[c];                                                   \
            before = row;                                                                       \
            /* These describe the next run, in case this row starts it. */                      \
            if (job.values)                                                                     \
                ((T *)job.values)[last + 1] = row[0];                                           \
            if (job.firsts)                                                                     \
                job.firsts[last + 1] = at;                                                      \
            if (job.counts)                                                                     \
                job.counts[last + 1] = i;                                                       \
            last += is_new;                                                                     \
            if (job.inverse)                                                                    \
                job.inverse[at] = last;                                                         \
        }                                                                                       \
        for (int64_t run = 0; job.counts && run <= last; run++)                                 \
            job.counts[run] = (run < last ? job.counts[run + 1] : job.count) - job.counts[run]; \
        return last + 1;                                                                        \
    }
#define ENTRY(dtype, T, name) [dtype] = name##_##dtype,

FOR_PLAIN(RUNS_LOOP, runs)

static int64_t find_runs(DType dtype, void *job) {
    static int64_t (*const loops[DTYPE_COUNT])(RunsJob) = {FOR_PLAIN(ENTRY, runs)};
    return loops[dtype](*(const RunsJob *)job);
}

/* As unsigned numbers, the negative ones are the largest. */
#define LARGEST_LOOP(target, attribute, name)                                          \
    attribute static uint64_t name##_##target(const uint64_t *values, int64_t count) { \
        uint64_t largest = 0;                                                          \
        for (int64_t i = 0; i < count; i++)                                            \
            largest = values[i] > largest ? values[i] : largest;                       \
        return largest;                                                                \
    }

FOR_TARGETS(LARGEST_LOOP, largest)

static int64_t find_largest(MAYBE_UNUSED DType dtype, void *context) {
    static uint64_t (*const loops[TARGET_COUNT])(const uint64_t *,
                                                 int64_t) = {FOR_TARGETS(TARGET_ENTRY, largest)};
    const LargestJob *job = context;
    const uint64_t largest = loops[cpu_target]((const uint64_t *)job->values, job->count);
    return largest > INT64_MAX ? HAS_NEGATIVE : (int64_t)largest;
}

Kernel kernel_runs = {"runs", .on_cpu = find_runs, .job_size = sizeof(RunsJob)};
Kernel kernel_largest = {"largest", .on_cpu = find_largest, .job_size = sizeof(LargestJob)};
