/* Fills an array of T with the even steps of the SeriesKind that is VARIANT. */
#include "cuda/kernels/generate_parameters.h"

#include "cuda/kernels/stored.cuh"

static inline T value_at(const StepsParameters &p, int64_t i) {
    if constexpr (VARIANT == SERIES_STEPS)
        return steps_are_exact(&p.series, T_DTYPE) ? stored(exact_step_at(&p.series, i))
                                                   : stored(step_at(&p.series, i));
    const double point = point_between(&p.series, p.spacing, p.count, i);
    return stored(VARIANT == SERIES_POWERS ? pow(p.series.base, point) : point);
}

KERNEL(StepsParameters) {
    FOR_EACH_ITEM (i, p.count)
        ((T *)p.out)[i] = value_at(p, i);
}
