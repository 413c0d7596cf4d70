/* Fills an array of T from the DistributionKind that is VARIANT, with arithmetic in U. */
#include "cuda/kernels/generate_parameters.h"

#include "cuda/kernels/philox.cuh"
#include "cuda/kernels/stored.cuh"

static inline U real_of(const Element &element) {
    return BY_FLOAT(U_DTYPE, (U)element.single, (U)element.real);
}

static inline bool succeeds(const RandomParameters &p, RandomSource *source) {
    return (T_DTYPE == DTYPE_FLOAT64 ? random_bits(source) >> 11 : random_word(source)) <
           p.threshold;
}

/* Normal draws come in pairs, and `spare` keeps the second for the next call. */
static inline T draw(const RandomParameters &p, RandomSource *source, U *spare, bool has_spare) {
    const U location = real_of(p.location), scale = real_of(p.scale);
    if constexpr (VARIANT == DRAW_UNIFORM && BY_FLOAT(T_DTYPE, true, false)) {
        return uniform_float(random_word(source), location, p.high.single, scale);
    } else if constexpr (VARIANT == DRAW_UNIFORM) {
        return random_uniform(source, location, p.high.real);
    } else if constexpr (VARIANT == DRAW_NORMAL || VARIANT == DRAW_LOG_NORMAL) {
        U z = *spare;
        if (!has_spare)
            standard_normals(source, &z, spare);
        z = location + scale * z;
        return VARIANT == DRAW_NORMAL ? z : BY_PRECISION(U, expf, (exp))(z);
    } else if constexpr (VARIANT == DRAW_CAUCHY) {
        U x, y;
        random_direction(source, &x, &y);
        return location + scale * (y / x);
    } else if constexpr (VARIANT == DRAW_EXPONENTIAL) {
        return scale * standard_exponential<U>(source);
    } else if constexpr (VARIANT == DRAW_GEOMETRIC) {
        return stored(ceil(scale * standard_exponential<U>(source)));
    } else if constexpr (VARIANT == DRAW_BERNOULLI) {
        return succeeds(p, source);
    } else if constexpr (VARIANT == DRAW_MASK) {
        return succeeds(p, source) ? scale : 0;
    } else {
        return stored((int64_t)(p.first + random_up_to(source, p.span)));
    }
}

KERNEL(RandomParameters) {
    FOR_EACH_ITEM (item, items_for_draws(p.count)) {
        RandomSource source = random_source(p.key, item);
        const int64_t lane = item & (DRAW_STRIDE - 1),
                      first = (item - lane) * DRAWS_PER_ITEM + lane;
        U spare = 0;
#pragma unroll
        for (int k = 0; k < DRAWS_PER_ITEM; k++) {
            const int64_t i = first + k * DRAW_STRIDE;
            if (i >= p.count)
                break;
            ((T *)p.out)[i] = draw(p, &source, &spare, k % 2);
        }
    }
}
