/* Counter-based random numbers: Philox4x32-10, from Salmon, Moraes, Dror and Shaw, "Parallel random
 * numbers: as easy as 1, 2, 3" (2011).
 *
 * The host gives each launch a key. Each item of the launch's work has a stream of its own, whose
 * n-th four words come from the counter (item, n), so no value depends on the grid. */
#pragma once

typedef struct {
    uint64_t key, item, blocks_drawn;
    uint32_t words[4]; /* the next one first */
    int words_left;
} RandomSource;

static inline RandomSource random_source(uint64_t key, int64_t item) {
    return {key, (uint64_t)item};
}

static inline void refill(RandomSource *source) {
    uint32_t k0 = source->key, k1 = source->key >> 32;
    uint32_t c0 = source->item, c1 = source->item >> 32;
    uint32_t c2 = source->blocks_drawn, c3 = source->blocks_drawn >> 32;
#pragma unroll
    for (int turn = 0; turn < 10; turn++) {
        const uint64_t first = (uint64_t)c0 * 0xd2511f53, second = (uint64_t)c2 * 0xcd9e8d57;
        c0 = (uint32_t)(second >> 32) ^ c1 ^ k0;
        c1 = (uint32_t)second;
        c2 = (uint32_t)(first >> 32) ^ c3 ^ k1;
        c3 = (uint32_t)first;
        k0 += 0x9e3779b9;
        k1 += 0xbb67ae85;
    }
    *source = {source->key, source->item, source->blocks_drawn + 1, {c0, c1, c2, c3}, 4};
}

/* The words move down, since an index that varies would push them out of their registers. */
static inline uint32_t next_word(RandomSource *source) {
    const uint32_t word = source->words[0];
    for (int i = 0; i < 3; i++)
        source->words[i] = source->words[i + 1];
    source->words_left--;
    return word;
}

static inline uint32_t random_word(RandomSource *source) {
    if (source->words_left < 1)
        refill(source);
    return next_word(source);
}

static inline uint64_t random_bits(RandomSource *source) {
    if (source->words_left < 2)
        refill(source);
    const uint64_t low = next_word(source);
    return low | (uint64_t)next_word(source) << 32;
}

/* On [0, 1). */
static inline double random_unit(RandomSource *source) {
    return (double)(int64_t)(random_bits(source) >> 11) * 0x1p-53;
}

/* On (0, 1), for logarithms and tangents. */
static inline double random_open_unit(RandomSource *source) {
    return (double)(int64_t)(random_bits(source) >> 11 | 1) * 0x1p-53;
}

/* From 0 to `last` with no bias, by Lemire's multiply-and-reject. */
static inline uint64_t random_up_to(RandomSource *source, uint64_t last) {
    if (last == UINT64_MAX)
        return random_bits(source);
    uint64_t range = last + 1;
    for (;;) {
        uint64_t bits = random_bits(source), low = bits * range;
        if (low >= range || low >= -range % range)
            return __umul64hi(bits, range);
    }
}

/* Rounding can reach `high`, which is left out, so such a value goes round to `low`. */

static inline float uniform_float(uint32_t bits, float low, float high, float width) {
    float value = low + (float)(int32_t)(bits >> 8) * 0x1p-24f * width;
    return value < high ? value : low;
}

static inline double random_uniform(RandomSource *source, double low, double high) {
    double value = low + random_unit(source) * (high - low);
    return value < high ? value : low;
}

/* Draws in the precision of Real. Those for floats take one word each, and use no float64. */

template <typename Real> static inline Real standard_exponential(RandomSource *source) {
    if constexpr (sizeof(Real) == sizeof(double))
        return -log(random_open_unit(source));
    else /* all 32 bits count near 0, which gives a long tail */
        return -logf(fminf((random_word(source) + 0.5f) * 0x1p-32f, 1 - 0x1p-24f));
}

/* A point on the unit circle, and never on an axis. */
static inline void random_direction(RandomSource *source, float *x, float *y) {
    sincospif((random_word(source) >> 8 | 1) * 0x1p-23f, y, x);
}

static inline void random_direction(RandomSource *source, double *x, double *y) {
    sincospi(2 * random_open_unit(source), y, x);
}

/* Box and Muller's method. */
template <typename Real>
static inline void standard_normals(RandomSource *source, Real *a, Real *b) {
    const Real radius = BY_PRECISION(Real, sqrtf, (sqrt))(2 * standard_exponential<Real>(source));
    random_direction(source, a, b);
    *a *= radius;
    *b *= radius;
}

static inline double random_normal(RandomSource *source) {
    double z, unused;
    standard_normals(source, &z, &unused);
    return z;
}

#include "kernels/random_draws.h"
