/* Kernels that make values from nothing: even steps and random numbers. */
#pragma once

#include <math.h>

#include "kernels/random.h"

typedef enum {
    SERIES_STEPS,   /* start, start + step, ...; exact if both are integers */
    SERIES_BETWEEN, /* evenly from start to end, both included exactly */
    SERIES_POWERS,  /* base, raised to each value of SERIES_BETWEEN */
    SERIES_RANDOM,  /* draws from the distribution, which advance `random` */
} SeriesKind;

typedef struct {
    SeriesKind kind;
    union {
        struct {
            Scalar start, step, end;
            double base;
        };
        Distribution distribution;
    };
    RandomState *random;
} Series;

typedef struct {
    char *out; /* consecutive elements */
    int64_t count;
    Series series;
} GenerateJob;

extern Kernel kernel_generate;

/* The formulas, for any device. */

static inline bool steps_are_exact(const Series *series, DType dtype) {
    return series->start.kind != KIND_FLOAT && series->step.kind != KIND_FLOAT &&
           !dtype_is_inexact(dtype);
}

static inline int64_t exact_step_at(const Series *series, int64_t i) {
    return (uint64_t)series->start.integer + (uint64_t)i * series->step.integer;
}

static inline double step_at(const Series *series, int64_t i) {
    return scalar_as_real(series->start) + i * scalar_as_real(series->step);
}

static inline double spacing_between(const Series *series, int64_t count) {
    const double start = scalar_as_real(series->start), end = scalar_as_real(series->end);
    if (count <= 2) /* only the ends, whose distance may overflow */
        return 0;
    return isinf(end - start) ? end / (count - 1) - start / (count - 1)
                              : (end - start) / (count - 1);
}

static inline double point_between(const Series *series, double spacing, int64_t count, int64_t i) {
    return i == 0 || i < count / 2 ? scalar_as_real(series->start) + i * spacing
                                   : scalar_as_real(series->end) - (count - 1 - i) * spacing;
}
