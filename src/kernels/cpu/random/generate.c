#include "kernels/generate.h"

#include <math.h>

#include "base/shape.h"

/* step_at, with a counter that is narrow enough for any CPU's vectors to convert. */
ALWAYS_INLINE void generate_real_steps(char *out, DType dtype, int64_t count, Series series) {
    enum { RUN = 1 << 16 };
    const double start = scalar_as_real(series.start), step = scalar_as_real(series.step);
    for (int64_t first = 0; first < count; first += RUN, out += RUN * dtype_size(dtype))
        for (int i = 0, length = (int)smaller(count - first, RUN); i < length; i++)
            store_real(out, dtype, i, start + ((double)first + i) * step);
}

static void generate_steps(char *out, DType dtype, int64_t count, Series series) {
    if (steps_are_exact(&series, dtype))
        for (int64_t i = 0; i < count; i++)
            store_integer(out, dtype, i, exact_step_at(&series, i));
    else if (dtype_is_float(dtype))
        BY_FLOAT(dtype, generate_real_steps(out, DTYPE_FLOAT32, count, series),
                 generate_real_steps(out, DTYPE_FLOAT64, count, series));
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
