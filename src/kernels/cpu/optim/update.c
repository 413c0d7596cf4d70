#include "kernels/update.h"

#include <math.h>

#include "base/scalar.h"
#include "kernels/cpu/parallel.h"
#include "kernels/map.h"

#define FOR_EACH_ELEMENT(i) \
    INDEPENDENT_ITERATIONS  \
    for (int64_t i = 0, count = job->count; i < count; i++)

#define T float
#define NAME(name) name##_float
#define SQRT sqrtf
#include "kernels/update_template.h"

#define T double
#define NAME(name) name##_double
#define SQRT sqrt
#include "kernels/update_template.h"

#define UPDATE_LOOP(dtype, Type, name, attribute, rule)          \
    attribute static void name##_##dtype(const UpdateJob *job) { \
        rule##_##Type(rule##_factors_##Type(job), job);          \
    }
#define UPDATE_LOOPS(target, attribute, rule) \
    FOR_FLOATS(UPDATE_LOOP, rule##_##target, attribute, rule)
#define UPDATE_RULE(rule)                                                                   \
    FOR_TARGETS(UPDATE_LOOPS, rule)                                                         \
    static void rule##_factors(DType dtype, const UpdateJob *job, UpdateFactors *factors) { \
        if (BY_FLOAT(dtype, true, false))                                                   \
            factors->in_float = rule##_factors_float(job);                                  \
        else                                                                                \
            factors->in_double = rule##_factors_double(job);                                \
    }                                                                                       \
    const UpdateRule rule##_rule = {                                                        \
        .name = #rule, .find_factors = rule##_factors, FLOAT_ENTRIES(rule)}

UPDATE_RULE(sgd);
UPDATE_RULE(adam);
UPDATE_RULE(rmsprop);
UPDATE_RULE(adagrad);

typedef struct {
    DType dtype;
    const UpdateJob *whole;
} SharedUpdate;

static void update_part(const void *context, int64_t begin, int64_t end, MAYBE_UNUSED int thread) {
    const SharedUpdate *shared = context;
    UpdateJob part = *shared->whole;
    part.count = end - begin;
    for (int i = 0; i < UPDATE_ARRAYS; i++)
        if (part.arrays[i])
            part.arrays[i] += begin * dtype_size(shared->dtype);
    part.rule->loops[cpu_target][shared->dtype](&part);
}

double next_step(const UpdateJob *job) {
    return job->steps ? scalar_as_real(scalar_load(job->steps, job->steps_dtype)) + 1 : 0;
}

static int64_t update(DType dtype, void *context) {
    UpdateJob *job = context;
    if (job->steps)
        store_real(job->steps, job->steps_dtype, 0, job->step = next_step(job));
    const int width = parallel_width(job->count * 3 * streaming_nanoseconds(dtype));
    if (width > 1)
        parallel_for(width, job->count, 1024, update_part, &(SharedUpdate){dtype, job});
    else if (job->count)
        job->rule->loops[cpu_target][dtype](job);
    return 0;
}

Kernel kernel_update = {"update", update, .job_size = sizeof(UpdateJob)};
Kernel kernel_update_batch = {.name = "update_batch"};
