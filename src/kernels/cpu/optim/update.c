#include "kernels/update.h"

#include <math.h>

#include "kernels/cpu/parallel.h"
#include "kernels/map.h"

#define FOR_EACH_ELEMENT(i) \
    INDEPENDENT_ITERATIONS  \
    for (int64_t i = 0, count = arrays->count; i < count; i++)

#define T float
#define NAME(name) name##_float
#define SQRT sqrtf
#include "kernels/update_template.h"

#define T double
#define NAME(name) name##_double
#define SQRT sqrt
#include "kernels/update_template.h"

#define UPDATE_LOOP(dtype, Type, name, attribute, rule)                \
    attribute static void name##_##dtype(const UpdateArrays *arrays) { \
        rule##_##Type(rule##_factors_##Type(arrays), arrays);          \
    }
#define UPDATE_LOOPS(target, attribute, rule) \
    FOR_FLOATS(UPDATE_LOOP, rule##_##target, attribute, rule)
#define UPDATE_KERNEL(rule)                                                                       \
    FOR_TARGETS(UPDATE_LOOPS, rule)                                                               \
    static void rule##_factors(DType dtype, const UpdateArrays *arrays, UpdateFactors *factors) { \
        if (dtype == DTYPE_FLOAT32)                                                               \
            factors->in_float = rule##_factors_float(arrays);                                     \
        else                                                                                      \
            factors->in_double = rule##_factors_double(arrays);                                   \
    }                                                                                             \
    const UpdateKernel rule##_kernel = {                                                          \
        .name = #rule, .find_factors = rule##_factors, FLOAT_ENTRIES(rule)}

UPDATE_KERNEL(sgd);
UPDATE_KERNEL(adam);
UPDATE_KERNEL(rmsprop);
UPDATE_KERNEL(adagrad);

typedef struct {
    const UpdateKernel *kernel;
    DType dtype;
    const UpdateArrays *whole;
} SharedUpdate;

static void update_part(const void *job, int64_t begin, int64_t end, int thread) {
    (void)thread;
    const SharedUpdate *shared = job;
    UpdateArrays part = *shared->whole;
    int64_t offset = begin * dtype_size(shared->dtype);
    part.count = end - begin;
    part.grad += offset;
    for (int i = UPDATE_PARAMETER; i < UPDATE_ARRAYS; i++)
        if (part.written[i])
            part.written[i] += offset;
    shared->kernel->loops[cpu_target][shared->dtype](&part);
}

void run_update(const UpdateKernel *kernel, DType dtype, const UpdateArrays *arrays) {
    int width = parallel_width(arrays->count * 3 * streaming_nanoseconds(dtype));
    if (width == 1)
        kernel->loops[cpu_target][dtype](arrays);
    else
        parallel_for(width, arrays->count, 1024, update_part,
                     &(SharedUpdate){kernel, dtype, arrays});
}
