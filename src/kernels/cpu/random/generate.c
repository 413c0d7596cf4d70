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

void generate_series(char *out, DType dtype, int64_t count, const Series *series) {
    switch (series->kind) {
    case SERIES_STEPS:
        generate_steps(out, dtype, count, *series);
        break;
    case SERIES_BETWEEN:
    case SERIES_POWERS:
        generate_between(out, dtype, count, *series);
        break;
    case SERIES_RANDOM:
        random_fill(series->random, series->distribution, out, dtype, count);
        break;
    }
}
