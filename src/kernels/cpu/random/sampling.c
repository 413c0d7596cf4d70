/* Draws whose parameters are the elements of arrays, on the CPU. */
#include "kernels/random.h"

#include <float.h>
#include <string.h>

#include "base/shape.h"
#include "kernels/cpu/cpu_target.h"
#include "kernels/cpu/index/ordering.h"
#include "kernels/math/vector_math.h"
#include "kernels/twister.h"

static const Distribution standard_uniform = {DRAW_UNIFORM, .low = 0, .high = 1};

/* Uniform draws in float64 for the methods that cannot tell how many they need. They are made
 * ahead, by vector loops, but never past a twist, so that those left over can be put back. */
typedef struct {
    RandomState *state;
    int next, end, most;
    double units[64];
} RandomSource;

static OUT_OF_LINE void draw_ahead(RandomSource *source) {
    const int ready = (source->state->end - source->state->next) / 2;
    source->next = 0;
    source->end = ready == 0 ? 1 : ready < source->most ? ready : source->most;
    random_fill(source->state, &standard_uniform, (char *)source->units, DTYPE_FLOAT64,
                source->end);
}

static void put_back(RandomSource *source) {
    source->state->next -= 2 * (source->end - source->next);
}

static inline double random_unit(RandomSource *source) {
    if (UNLIKELY(source->next == source->end))
        draw_ahead(source);
    return source->units[source->next++];
}

/* What one element of a short DRAW_NORMAL gets. */
static inline double random_normal(RandomSource *source) {
    RandomState *state = source->state;
    state->has_spare = !state->has_spare;
    if (!state->has_spare)
        return state->spare;
    const double angle = 2 * M_PI * random_unit(source);
    const double radius = sqrt(-2 * log(1 - random_unit(source)));
    state->spare = radius * vector_sin(angle);
    return radius * vector_cos(angle);
}

#include "kernels/random_draws.h"

typedef union {
    float singles[RANDOM_BATCH];
    double doubles[RANDOM_BATCH];
    char bytes[RANDOM_BATCH * sizeof(double)];
} Batch;

ALWAYS_INLINE bool find_outside(SampleJob *job, DType dtype) {
    for (int64_t i = 0; i < job->count; i++) {
        const double value = load_real(job->first, dtype, i);
        if (!(value >= 0 && value <= job->bound))
            return job->fault = value, true;
    }
    return false;
}

/* Categories. */

/* By a power of two, which changes no rounding. */
static int64_t scale_rows(double *weights, int64_t rows, int64_t categories) {
    for (int64_t r = 0; r < rows; r++) {
        double *row = weights + r * categories, largest = 0;
        for (int64_t i = 0; i < categories; i++)
            largest = row[i] > largest ? row[i] : largest;
        if (largest == 0)
            return r;
        if (largest < 0x1p-60 || largest > 0x1p60)
            for (int64_t i = 0, exponent = ilogb(largest); i < categories; i++)
                row[i] = scalbln(row[i], -exponent);
    }
    return -1;
}

/* Turns weights into running shares of their sum. */
#define DEFINE_ACCUMULATE(name, T)                      \
    static void name(double *row, int64_t categories) { \
        T sum = 0;                                      \
        for (int64_t i = 0; i < categories; i++)        \
            row[i] = sum += (T)row[i];                  \
        for (int64_t i = 0; i < categories; i++)        \
            row[i] = (T)row[i] / sum;                   \
    }
DEFINE_ACCUMULATE(accumulate_singles, float)
DEFINE_ACCUMULATE(accumulate_doubles, double)

/* Finds the first running share above each uniform draw, which is never that of a weight of 0. A
 * batch's binary searches take their steps together, so that their cache misses overlap. */
static void search_shares(const double *points, const double *shares, int64_t categories,
                          int64_t *restrict chosen, int count) {
    memset(chosen, 0, count * sizeof *chosen);
    for (int64_t length = categories; length > 1; length -= length / 2)
        for (int i = 0; i < count; i++)
            chosen[i] += -(int64_t)(shares[chosen[i] + length / 2 - 1] <= points[i]) & length / 2;
}

/* Rows with few samples share a batch of draws. */
static void choose_with_replacement(const SampleJob *job) {
    double points[RANDOM_BATCH];
    int64_t undrawn = job->count * job->samples;
    int drawn = 0, used = 0;
    for (int64_t r = 0; r < job->count; r++) {
        double *row = (double *)job->first + r * job->categories;
        int64_t *chosen = job->chosen + r * job->samples;
        /* A float sum of more would stall, and PyTorch refuses them. */
        if (BY_FLOAT(job->weight_dtype, true, false) && job->categories <= 1 << FLT_MANT_DIG)
            accumulate_singles(row, job->categories);
        else
            accumulate_doubles(row, job->categories);
        for (int64_t done = 0; done < job->samples;) {
            if (used == drawn) {
                drawn = batch_of(undrawn), undrawn -= drawn, used = 0;
                random_fill(job->random, &standard_uniform, (char *)points, DTYPE_FLOAT64, drawn);
            }
            const int count = (int)smaller(job->samples - done, drawn - used);
            search_shares(points + used, row, job->categories, chosen + done, count);
            used += count, done += count;
        }
    }
}

static int64_t place_of_largest(const double *values, int64_t count) {
    int64_t place = 0;
    double largest = values[0];
    for (int64_t i = 1; i < count; i++)
        if (values[i] > largest)
            largest = values[place = i];
    return place;
}

/* Each category arrives after an exponential time at the rate of its weight. This turns the weights
 * into the inverses of those times. */
static void draw_speeds(const SampleJob *job) {
    static const Distribution exponential = {DRAW_EXPONENTIAL, .rate = 1};
    const int64_t total = job->count * job->categories;
    for (int64_t done = 0; done < total; done += RANDOM_BATCH) {
        Batch times;
        const int wanted = batch_of(total - done);
        random_fill(job->random, &exponential, times.bytes, job->weight_dtype, wanted);
        for (int64_t i = done; i < done + wanted; i++) {
            const int64_t at =
                job->by_columns ? i % job->count * job->categories + i / job->count : i;
            ((double *)job->first)[at] /=
                load_real(times.bytes, job->weight_dtype, i - done) + 0x1p-200; /* never 0 / 0 */
        }
    }
}

int64_t sample_workspace_bytes(const SampleJob *job) {
    return job->kind == SAMPLE_DISTINCT && job->samples > 1 ? 2 * job->categories * sizeof(Keyed)
                                                            : 0;
}

/* The earliest to arrive are chosen (Efraimidis and Spirakis, 2006). */
static void choose_without_replacement(const SampleJob *job) {
    draw_speeds(job);
    if (job->samples > 1)
        kernel_rank.on_cpu(DTYPE_FLOAT64,
                           &(RankJob){job->first,
                                      job->count,
                                      job->categories,
                                      1,
                                      {FIRST_RANKS, job->samples, .descending = true},
                                      job->chosen,
                                      job->workspace});
    else
        for (int64_t r = 0; r < job->count; r++)
            job->chosen[r] =
                place_of_largest((double *)job->first + r * job->categories, job->categories);
}

/* One draw for each element. */

/* A trial takes a uniform draw of its probability's own precision. */
ALWAYS_INLINE void draw_trials(const SampleJob *job, DType dtype) {
    char *chances = job->first;
    for (int64_t done = 0; done < job->count; done += RANDOM_BATCH) {
        Batch units;
        const int wanted = batch_of(job->count - done);
        random_fill(job->random, &standard_uniform, units.bytes, dtype, wanted);
        for (int64_t i = 0; i < wanted; i++)
            store_real(chances, dtype, done + i,
                       load_real(units.bytes, dtype, i) < load_real(chances, dtype, done + i) ? 1
                                                                                              : 0);
    }
}

/* Each plan is made a draw early, so that a mispredicted branch does not have to wait for it. */
ALWAYS_INLINE void draw_poissons(const SampleJob *job, DType dtype, RandomSource *source) {
    PoissonPlan next = plan_poisson(load_real(job->first, dtype, 0));
    for (int64_t i = 0; i < job->count; i++) {
        const PoissonPlan plan = next;
        if (i + 1 < job->count && load_real(job->first, dtype, i + 1) != plan.rate)
            next = plan_poisson(load_real(job->first, dtype, i + 1));
        store_real(job->first, dtype, i, random_poisson(source, plan));
    }
}

ALWAYS_INLINE void draw_elements(const SampleJob *job, DType dtype) {
    RandomSource source;
    source.state = job->random;
    source.next = source.end = 0;
    source.most =
        job->count < COUNT_OF(source.units) / 4 ? 4 * (int)job->count : COUNT_OF(source.units);
    if (job->kind == SAMPLE_POISSON)
        draw_poissons(job, dtype, &source);
    for (int64_t i = 0; job->kind != SAMPLE_POISSON && i < job->count; i++) {
        const double first = load_real(job->first, dtype, i);
        const double second = job->second ? load_real(job->second, dtype, i) : 0;
        store_real(job->first, dtype, i,
                   random_sample(&source, job->kind, dtype, first, second, job->bound));
    }
    put_back(&source);
}

/* That loop is not vectorized, but the wider targets round without calling the C library. */
#define DEFINE_DRAW_EACH(target, attribute, name)                                        \
    attribute __attribute__((flatten)) static void name##_##target(const SampleJob *job, \
                                                                   DType dtype) {        \
        draw_elements(job, dtype);                                                       \
    }
FOR_TARGETS(DEFINE_DRAW_EACH, draw_each)
static void (*const draw_each[])(const SampleJob *, DType) = {FOR_TARGETS(TARGET_ENTRY, draw_each)};

static int64_t run_sample(DType dtype, void *data) {
    SampleJob *job = data;
    const bool is_single = BY_FLOAT(dtype, true, false); /* constant dtypes vectorize loops */
    switch (job->kind) {
    case SAMPLE_CHECK:
        return is_single ? find_outside(job, DTYPE_FLOAT32) : find_outside(job, DTYPE_FLOAT64);
    case SAMPLE_SCALE_ROWS:
        job->fault = scale_rows((double *)job->first, job->count, job->categories);
        return job->fault >= 0;
    case SAMPLE_CATEGORIES:
        choose_with_replacement(job);
        break;
    case SAMPLE_DISTINCT:
        choose_without_replacement(job);
        break;
    case SAMPLE_BERNOULLI:
        is_single ? draw_trials(job, DTYPE_FLOAT32) : draw_trials(job, DTYPE_FLOAT64);
        break;
    default:
        draw_each[cpu_target](job, dtype);
    }
    return 0;
}

Kernel kernel_sample = {"sample", run_sample, .job_size = sizeof(SampleJob),
                        .stream = offsetof(SampleJob, random)};
