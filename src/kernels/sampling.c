/* Draws whose parameters are the elements of arrays, on the CPU. */
#include "kernels/random.h"

#include <stdlib.h>

#include "kernels/ordering.h"
#include "kernels/twister.h"

typedef RandomState RandomSource;
#include "kernels/random_draws.h"

#define BATCH 256

ALWAYS_INLINE double real_at(const char *values, DType dtype, int64_t i) {
    return dtype == DTYPE_FLOAT32 ? ((const float *)values)[i] : ((const double *)values)[i];
}

ALWAYS_INLINE int64_t first_outside(const SampleJob *job, DType dtype) {
    for (int64_t i = 0; i < job->count; i++)
        if (!(real_at(job->first, dtype, i) >= 0 && real_at(job->first, dtype, i) <= job->bound))
            return i;
    return -1;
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

static void choose_with_replacement(const SampleJob *job) {
    for (int64_t r = 0; r < job->count; r++) {
        double *row = (double *)job->first + r * job->categories;
        int64_t *chosen = (int64_t *)job->out + r * job->samples;
        if (job->weight_dtype == DTYPE_FLOAT32)
            accumulate_singles(row, job->categories);
        else
            accumulate_doubles(row, job->categories);
        for (int64_t s = 0; s < job->samples; s++)
            chosen[s] = random_category(job->random, row, job->categories);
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

/* Each category arrives after an exponential time at the rate of its weight, and the earliest are
 * chosen (Efraimidis and Spirakis, 2006). */
bool choose_without_replacement(const SampleJob *job) {
    double *speeds = (double *)job->first;
    int64_t *chosen = (int64_t *)job->out;
    for (int64_t i = 0; i < job->count * job->categories; i++) /* a time may be 0 */
        speeds[i] /= real_at(job->second, job->weight_dtype, i) + 0x1p-200;
    if (job->samples == 1) {
        for (int64_t r = 0; r < job->count; r++)
            chosen[r] = place_of_largest(speeds + r * job->categories, job->categories);
        return true;
    }
    Keyed *scratch = calloc(job->categories, 2 * sizeof(Keyed));
    if (!scratch)
        return false;
    find_ranks(
        &(RankJob){job->first, DTYPE_FLOAT64, job->count, job->categories, 1, chosen, scratch},
        (Ranks){FIRST_RANKS, job->samples, .descending = true});
    free(scratch);
    return true;
}

/* One draw for each element. */

/* A trial takes a uniform draw of its probability's own precision. */
ALWAYS_INLINE void draw_trials(const SampleJob *job, DType dtype) {
    static const Distribution unit = {DRAW_UNIFORM, .low = 0, .high = 1};
    for (int64_t done = 0; done < job->count; done += BATCH) {
        union {
            float singles[BATCH];
            double doubles[BATCH];
        } units;
        const int wanted = job->count - done < BATCH ? (int)(job->count - done) : BATCH;
        random_fill(job->random, &unit, (char *)&units, dtype, wanted);
        const char *chances = job->first;
        char *out = job->out;
        for (int i = 0; i < wanted; i++)
            store_real(out, dtype, done + i,
                       real_at((char *)&units, dtype, i) < real_at(chances, dtype, done + i) ? 1
                                                                                             : 0);
    }
}

static void draw_each(const SampleJob *job, DType dtype) {
    for (int64_t i = 0; i < job->count; i++)
        store_real(job->out, dtype, i,
                   random_sample(job->random, job->kind, dtype, real_at(job->first, dtype, i),
                                 job->second ? real_at(job->second, dtype, i) : 0, job->bound));
}

void run_sample_job(DType dtype, const SampleJob *job) {
    const bool is_single = dtype == DTYPE_FLOAT32; /* a constant dtype lets loops be vectorized */
    switch (job->kind) {
    case SAMPLE_CHECK:
        *job->fault =
            is_single ? first_outside(job, DTYPE_FLOAT32) : first_outside(job, DTYPE_FLOAT64);
        break;
    case SAMPLE_SCALE_ROWS:
        *job->fault = scale_rows((double *)job->first, job->count, job->categories);
        break;
    case SAMPLE_CATEGORIES:
        choose_with_replacement(job);
        break;
    case SAMPLE_BERNOULLI:
        is_single ? draw_trials(job, DTYPE_FLOAT32) : draw_trials(job, DTYPE_FLOAT64);
        break;
    default:
        draw_each(job, dtype);
    }
}
