#include "kernels/generate.h"

#include <math.h>

static void generate_steps(char *out, DType dtype, int64_t count, Series series) {
    if (steps_are_exact(&series, dtype))
        for (int64_t i = 0; i < count; i++)
            store_integer(out, dtype, i, exact_step_at(&series, i));
    else
        for (int64_t i = 0; i < count; i++)
            store_real(out, dtype, i, step_at(&series, i));
}

static void generate_between(char *out, DType dtype, int64_t count, Series series) {
    double spacing = spacing_between(&series, count);
    for (int64_t i = 0; i < count; i++) {
        double value = point_between(&series, spacing, count, i);
        store_real(out, dtype, i, series.kind == SERIES_POWERS ? pow(series.base, value) : value);
    }
}

static int64_t generate(DType dtype, void *data) {
    const GenerateJob *job = data;
    const Series *series = &job->series;
    if (series->kind == SERIES_RANDOM)
        random_fill(series->random, &series->distribution, job->out, dtype, job->count);
    else if (series->kind == SERIES_STEPS)
        generate_steps(job->out, dtype, job->count, *series);
    else
        generate_between(job->out, dtype, job->count, *series);
    return 0;
}

Kernel kernel_generate = {"generate", generate, .job_size = sizeof(GenerateJob),
                          .stream = offsetof(GenerateJob, series.random), TAKES_ANY_DTYPE};
