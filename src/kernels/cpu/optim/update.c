#include "kernels/update.h"

#include <math.h>

#include "base/scalar.h"
#include "kernels/cpu/parallel.h"
#include "kernels/map.h"

#define FOR_EACH_ELEMENT(i) \
    INDEPENDENT_ITERATIONS  \
    for (int64_t i = 0, count = job->count; i < count; i++)

/* Every parameter of a step wants the same powers, which take longer than a small update. */
static OUT_OF_LINE double decayed(int which, double beta, double step) {
    static _Thread_local struct Power {
        double beta, step, value;
    } latest[2] = {{.value = 1}, {.value = 1}};
    struct Power *power = &latest[which];
    if (power->beta != beta || power->step != step)
        *power = (struct Power){beta, step, pow(beta, step)};
    return power->value;
}
#define DECAYED decayed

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
#define UPDATE_RULE(rule, advance_rule)                                                     \
    FOR_TARGETS(UPDATE_LOOPS, rule)                                                         \
    static void rule##_factors(DType dtype, const UpdateJob *job, UpdateFactors *factors) { \
        if (BY_FLOAT(dtype, true, false))                                                   \
            factors->in_float = rule##_factors_float(job);                                  \
        else                                                                                \
            factors->in_double = rule##_factors_double(job);                                \
    }                                                                                       \
    const UpdateRule rule##_rule = {.name = #rule,                                          \
                                    .advance = advance_rule,                                \
                                    .find_factors = rule##_factors,                         \
                                    FLOAT_ENTRIES(rule)}

/* The step uses the product as it is stored, and PyTorch multiplies in that dtype. */
static void advance_nadam(UpdateJob *job) {
    UpdateNumber *product = &job->numbers[NADAM_PRODUCT];
    const double momentum = NADAM_MOMENTUM(&job->options, job->numbers[UPDATE_STEPS].after);
    product->after = dtype_size(product->dtype) == sizeof(double)
                         ? product->before * momentum
                         : (float)product->before * (float)momentum;
}

static void advance_asgd(UpdateJob *job) {
    const UpdateOptions *o = &job->options;
    const double step = job->numbers[UPDATE_STEPS].after;
    job->numbers[ASGD_RATE].after = o->lr / pow(1 + o->lambd * o->lr * step, o->alpha);
    job->numbers[ASGD_WEIGHT].after = 1 / fmax(1, step - o->t0);
}

static void store_rate(UpdateJob *job) {
    job->numbers->after = job->options.lr;
}

const UpdateRule store_rate_rule = {.name = "store_rate", .advance = store_rate};

UPDATE_RULE(sgd, NULL);
UPDATE_RULE(adam, NULL);
UPDATE_RULE(rmsprop, NULL);
UPDATE_RULE(adagrad, NULL);
UPDATE_RULE(adadelta, NULL);
UPDATE_RULE(adamax, NULL);
UPDATE_RULE(nadam, advance_nadam);
UPDATE_RULE(radam, NULL);
UPDATE_RULE(rprop, NULL);
UPDATE_RULE(asgd, advance_asgd);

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

void advance_numbers(UpdateJob *job) {
    for (UpdateNumber *number = job->numbers; number < job->numbers + job->number_count; number++) {
        number->before = scalar_as_real(scalar_load(number->data, number->dtype));
        number->after = number->before + 1;
    }
    if (job->rule->advance)
        job->rule->advance(job);
}

static int64_t update(DType dtype, void *context) {
    UpdateJob *job = context;
    advance_numbers(job);
    for (int i = 0; i < job->number_count; i++)
        store_real(job->numbers[i].data, job->numbers[i].dtype, 0, job->numbers[i].after);
    const int width = parallel_width(job->count * 3 * streaming_nanoseconds(dtype));
    if (width > 1)
        parallel_for(width, job->count, 1024, update_part, &(SharedUpdate){dtype, job});
    else if (job->count)
        job->rule->loops[cpu_target][dtype](job);
    return 0;
}

Kernel kernel_update = {"update", update, .job_size = sizeof(UpdateJob)};
Kernel kernel_update_batch = {.name = "update_batch"};
