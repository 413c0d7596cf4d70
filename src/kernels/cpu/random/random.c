/* Filling an array from one distribution, on the CPU.
 *
 * The words come a batch at a time, and plain loops, which are compiled for each CPU target, turn
 * them into values. Only uniform draws and normal ones in blocks are made in the result's own
 * precision. The others are made in float64. Nothing is fused, so every CPU gives the same bits. */
#include "kernels/random.h"

#include "kernels/map_job.h"
#include "kernels/math/vector_math.h"
#include "kernels/twister.h"

/* Normal draws for a contiguous result of at least this size are made in blocks of it. */
#define NORMAL_BLOCK 16
_Static_assert(RANDOM_BATCH % NORMAL_BLOCK == 0, "a batch holds whole blocks");

/* Converts `count` values into the elements of `out` from `start` on. */
ALWAYS_INLINE void store_batch(char *out, DType dtype, int64_t start, const void *values,
                               DType from, int count) {
    if (from == DTYPE_FLOAT64 && dtype == DTYPE_FLOAT32) { /* other dtypes take two calls */
        for (int i = 0; i < count; i++)
            ((float *)out)[start + i] = (float)((const double *)values)[i];
        return;
    }
    cast_kernel(from, dtype)
        ->loops[cpu_target][from](out + start * dtype_size(dtype), (const char *[]){values},
                                  (int64_t[]){1, 1}, count);
}

/* Integers. The remainder of a word favours small values by up to one part in 16, as PyTorch's. */

/* The quotient by `reciprocal`, which is the largest word over `range`, is at most 1 too small. A
 * subtraction too many wraps round to a larger number. */
ALWAYS_INLINE uint32_t short_remainder(uint32_t word, uint32_t range, uint32_t reciprocal) {
    uint32_t rest = word - (uint32_t)((uint64_t)word * reciprocal >> 32) * range;
    return rest - range < rest ? rest - range : rest;
}

ALWAYS_INLINE uint64_t long_remainder(uint64_t bits, uint64_t range, uint64_t reciprocal) {
    uint64_t rest = bits - (uint64_t)((unsigned __int128)bits * reciprocal >> 64) * range;
    return rest - range < rest ? rest - range : rest;
}

ALWAYS_INLINE void draw_integers(RandomState *state, const Distribution *d, uint64_t *restrict out,
                                 int count) {
    const uint64_t first = d->first, range = d->last - first + 1; /* 0 for all of int64 */
    uint32_t words[2 * RANDOM_BATCH];
    random_words(state, words, d->takes_two_words ? 2 * count : count);
    if (!d->takes_two_words) {
        const uint32_t reciprocal = UINT32_MAX / (uint32_t)range;
        for (int i = 0; i < count; i++)
            out[i] = first + short_remainder(words[i], (uint32_t)range, reciprocal);
        return;
    }
    for (int i = 0; i < count; i++)
        out[i] = joined_words(words[2 * i], words[2 * i + 1]);
    const uint64_t reciprocal = range ? UINT64_MAX / range : 0;
    for (int i = 0; range && i < count; i++)
        out[i] = first + long_remainder(out[i], range, reciprocal);
}

ALWAYS_INLINE void fill_integers(RandomState *state, const Distribution *d, char *out, DType dtype,
                                 int64_t count) {
    for (int64_t done = 0; done < count; done += RANDOM_BATCH) {
        uint64_t values[RANDOM_BATCH];
        const int wanted = batch_of(count - done);
        draw_integers(state, d, dtype == DTYPE_INT64 ? (uint64_t *)out + done : values, wanted);
        if (dtype != DTYPE_INT64)
            store_batch(out, dtype, done, values, DTYPE_INT64, wanted);
    }
}

/* Permutations, by Fisher and Yates's shuffle. */

#define CACHED_ELEMENTS 32768

ALWAYS_INLINE void swap_elements(char *a, char *b, int size) {
    Element kept;
    memcpy(&kept, a, size);
    memmove(a, b, size);
    memcpy(b, &kept, size);
}

/* Each element changes places with a later one. A batch's partners are found first, so that their
 * cache misses overlap. */
ALWAYS_INLINE void shuffle(RandomState *state, char *out, int size, int64_t count) {
    for (int64_t done = 0; done < count - 1; done += RANDOM_BATCH) {
        uint32_t partners[RANDOM_BATCH];
        const int wanted = batch_of(count - 1 - done);
        random_words(state, partners, wanted);
        for (int i = 0; i < wanted; i++) { /* doubles have a vector division, and it is exact */
            const int32_t place = (int32_t)done + i, choices = (int32_t)count - place;
            partners[i] += place - (uint32_t)((double)partners[i] / choices) * choices;
        }
        for (int i = 0; count > CACHED_ELEMENTS && i < wanted; i++)
            PREFETCH(out, (int64_t)partners[i] * size);
        for (int i = 0; i < wanted; i++)
            swap_elements(out + (done + i) * size, out + (int64_t)partners[i] * size, size);
    }
}

ALWAYS_INLINE void fill_permutation(RandomState *state, char *out, DType dtype, int64_t count) {
    const int size = dtype_size(dtype);
    for (int64_t i = 0; i < count; i++)
        store_integer(out, dtype, i, i);
    if (count >= UINT32_MAX / 20) { /* one word would be too biased; partners are earlier here */
        for (int64_t i = 0; i < count; i++)
            swap_elements(out + i * size, out + random_bits(state) % (i + 1) * size, size);
    } else if (size == 8) {
        shuffle(state, out, 8, count);
    } else {
        shuffle(state, out, size, count);
    }
}

/* Uniform draws. */

ALWAYS_INLINE void draw_units(RandomState *state, double *restrict out, int count) {
    uint32_t words[2 * RANDOM_BATCH];
    random_words(state, words, 2 * count);
    for (int i = 0; i < count; i++)
        out[i] = double_unit(words[2 * i], words[2 * i + 1]);
}

ALWAYS_INLINE void draw_single_units(RandomState *state, float *restrict out, int count) {
    uint32_t words[RANDOM_BATCH];
    random_words(state, words, count);
    for (int i = 0; i < count; i++)
        out[i] = single_unit(words[i]);
}

/* Rounding can reach `high`, which is left out, so such a value goes round to `low`. The sum is
 * rounded once, as by PyTorch's fused multiply-add. */
ALWAYS_INLINE float single_between(float unit, float low, float high) {
    const float value = (float)((double)unit * (high - low) + low);
    return value < high ? value : low;
}

ALWAYS_INLINE void fill_single_uniform(RandomState *state, float low, float high, float *out,
                                       int64_t count) {
    for (int64_t done = 0; done < count; done += RANDOM_BATCH) {
        const int wanted = batch_of(count - done);
        float *values = out + done;
        draw_single_units(state, values, wanted);
        for (int i = 0; (low != 0 || high != 1) && i < wanted; i++)
            values[i] = single_between(values[i], low, high);
    }
}

/* Normal draws, by Box and Muller's method: two uniform draws give a radius and an angle, and so a
 * point whose two coordinates are independent. */

#define TO_POINT(T, for_radius, for_angle, x, y)                                 \
    do {                                                                         \
        const T radius = REAL_FUNCTION(sqrt)(-2 * vector_log(1 - (for_radius))); \
        const T angle = (T)(2 * M_PI) * (for_angle);                             \
        x = radius * vector_cos(angle), y = radius * vector_sin(angle);          \
    } while (0)

/* Within a block, the first half gives radii and the second angles. The halves of a whole batch are
 * put side by side, for vectors wider than one of them. */
#define DEFINE_NORMAL_BLOCKS(name, Real, draw)                                               \
    ALWAYS_INLINE void name(RandomState *state, Real mean, Real std, Real *out, int count) { \
        typedef Real T;                                                                      \
        enum { HALF = NORMAL_BLOCK / 2 };                                                    \
        T firsts[RANDOM_BATCH / 2], seconds[RANDOM_BATCH / 2];                               \
        draw(state, out, count);                                                             \
        for (int i = 0; i < count / 2; i += HALF) {                                          \
            memcpy(firsts + i, out + 2 * i, sizeof(T[HALF]));                                \
            memcpy(seconds + i, out + 2 * i + HALF, sizeof(T[HALF]));                        \
        }                                                                                    \
        for (int i = 0; i < count / 2; i++) {                                                \
            T x, y;                                                                          \
            TO_POINT(T, firsts[i], seconds[i], x, y);                                        \
            firsts[i] = x * std + mean, seconds[i] = y * std + mean;                         \
        }                                                                                    \
        for (int i = 0; i < count / 2; i += HALF) {                                          \
            memcpy(out + 2 * i, firsts + i, sizeof(T[HALF]));                                \
            memcpy(out + 2 * i + HALF, seconds + i, sizeof(T[HALF]));                        \
        }                                                                                    \
    }
DEFINE_NORMAL_BLOCKS(draw_single_blocks, float, draw_single_units)
DEFINE_NORMAL_BLOCKS(draw_double_blocks, double, draw_units)

ALWAYS_INLINE bool comes_in_blocks(const Distribution *d, int64_t count) {
    return d->kind == DRAW_NORMAL && count >= NORMAL_BLOCK && !d->is_strided;
}

/* The words for the elements beyond the last whole block are passed over, and one more block is
 * drawn over the last elements. */
ALWAYS_INLINE void fill_normal_blocks(RandomState *state, const Distribution *d, char *out,
                                      DType dtype, int64_t count) {
    const int rest = count % NORMAL_BLOCK;
    for (int64_t done = 0; done < count;) {
        int wanted = batch_of(count - rest - done);
        if (wanted == 0) {
            uint32_t unused[2 * NORMAL_BLOCK];
            random_words(state, unused, BY_FLOAT(dtype, rest, 2 * rest));
            wanted = NORMAL_BLOCK;
            done = count - NORMAL_BLOCK;
        }
        if (BY_FLOAT(dtype, true, false))
            draw_single_blocks(state, (float)d->location, (float)d->scale, (float *)out + done,
                               wanted);
        else
            draw_double_blocks(state, d->location, d->scale, (double *)out + done, wanted);
        done += wanted;
    }
}

/* Otherwise they come pair by pair, with the angle first. One that is left over waits in the state.
 */
ALWAYS_INLINE void draw_normal_pairs(RandomState *state, double *restrict out, int count) {
    typedef double T;
    if (state->has_spare) {
        *out++ = state->spare;
        count--;
    }
    double points[RANDOM_BATCH];
    const int pairs = (count + 1) / 2;
    draw_units(state, points, 2 * pairs);
    for (int i = 0; i < pairs; i++)
        TO_POINT(T, points[2 * i + 1], points[2 * i], points[2 * i], points[2 * i + 1]);
    for (int i = 0; i < count; i++)
        out[i] = points[i];
    if ((state->has_spare = count % 2))
        state->spare = points[count];
}

/* The distributions whose draws are each a function of one uniform or normal draw in float64. */

ALWAYS_INLINE void transform(const Distribution *d, double *restrict x, int count) {
    const double location = d->location, scale = d->scale, probability = d->probability;
    switch (d->kind) {
    case DRAW_UNIFORM:
        for (int i = 0; i < count; i++) {
            const double value = x[i] * (d->high - d->low) + d->low;
            x[i] = value < d->high ? value : d->low;
        }
        break;
    case DRAW_NORMAL:
        for (int i = 0; i < count; i++)
            x[i] = x[i] * scale + location;
        break;
    case DRAW_LOG_NORMAL:
        for (int i = 0; i < count; i++)
            x[i] = vector_exp(x[i] * scale + location);
        break;
    case DRAW_CAUCHY:
        for (int i = 0; i < count; i++)
            x[i] = location + scale * vector_tan(M_PI * (x[i] - 0.5));
        break;
    case DRAW_EXPONENTIAL:
        for (int i = 0; i < count; i++)
            x[i] = -1 / d->rate * vector_log(1 - x[i]);
        break;
    case DRAW_GEOMETRIC: {
        const double log_failure = log1p(-probability);
        for (int i = 0; i < count; i++)
            x[i] = ceil(vector_log(x[i]) / log_failure);
        break;
    }
    default: {
        const double success = d->kind == DRAW_MASK ? scale : 1;
        for (int i = 0; i < count; i++)
            x[i] = x[i] < probability ? success : 0;
    }
    }
}

ALWAYS_INLINE void fill_transformed(RandomState *state, const Distribution *d, char *out,
                                    DType dtype, int64_t count) {
    for (int64_t done = 0; done < count; done += RANDOM_BATCH) {
        double buffer[RANDOM_BATCH],
            *values = dtype == DTYPE_FLOAT64 ? (double *)out + done : buffer;
        const int wanted = batch_of(count - done);
        if (d->kind == DRAW_NORMAL || d->kind == DRAW_LOG_NORMAL)
            draw_normal_pairs(state, values, wanted);
        else
            draw_units(state, values, wanted);
        transform(d, values, wanted);
        if (dtype != DTYPE_FLOAT64)
            store_batch(out, dtype, done, values, DTYPE_FLOAT64, wanted);
    }
}

#define DEFINE_FILL(target, attribute, name)                                                    \
    attribute static void name##_##target(RandomState *state, const Distribution *d, char *out, \
                                          DType dtype, int64_t count) {                         \
        fill(state, d, out, dtype, count);                                                      \
    }

ALWAYS_INLINE void fill(RandomState *state, const Distribution *d, char *out, DType dtype,
                        int64_t count) {
    if (d->kind == DRAW_UNIFORM && BY_FLOAT(dtype, true, false))
        fill_single_uniform(state, (float)d->low, (float)d->high, (float *)out, count);
    else if (comes_in_blocks(d, count))
        fill_normal_blocks(state, d, out, dtype, count);
    else if (d->kind == DRAW_INTEGERS)
        fill_integers(state, d, out, dtype, count);
    else if (d->kind == DRAW_PERMUTATION)
        fill_permutation(state, out, dtype, count);
    else
        fill_transformed(state, d, out, dtype, count);
}
FOR_TARGETS(DEFINE_FILL, fill)

/* Draws in float32, rounded. Unlike floats, halves pass over no words before their last block. */
static OUT_OF_LINE void fill_halves(RandomState *state, const Distribution *d, char *out,
                                    DType dtype, int64_t count) {
    Element high, low;
    scalar_store(&high, dtype, real_scalar((float)d->high));
    scalar_store(&low, dtype, real_scalar((float)d->low));
    const int size = dtype_size(dtype);
    for (int64_t done = 0; done < count;) {
        float values[RANDOM_BATCH];
        int wanted = batch_of(count - done);
        if (d->kind == DRAW_NORMAL && (wanted -= wanted % NORMAL_BLOCK) == 0) {
            wanted = NORMAL_BLOCK;
            done = count - NORMAL_BLOCK;
        }
        random_fill(state, d, (char *)values, DTYPE_FLOAT32, wanted);
        store_batch(out, dtype, done, values, DTYPE_FLOAT32, wanted);
        for (int64_t i = done; d->kind == DRAW_UNIFORM && i < done + wanted; i++)
            if (!memcmp(out + i * size, &high, sizeof(Float16))) /* as in single_between */
                memcpy(out + i * size, &low, sizeof(Float16));
        done += wanted;
    }
}

/* Each part gets a draw, and half of a normal distribution's variance. */
static OUT_OF_LINE void fill_complex(RandomState *state, const Distribution *d, char *out,
                                     DType dtype, int64_t count) {
    Distribution of_parts = *d;
    of_parts.scale /= M_SQRT2;
    random_fill(state, &of_parts, out, dtype_to_real(dtype), 2 * count);
}

void random_fill(RandomState *state, const Distribution *d, char *out, DType dtype, int64_t count) {
    static typeof(random_fill) *const fills[] = {FOR_TARGETS(TARGET_ENTRY, fill)};
    /* A few values would only be slowed down by the set-up of the wide loops. */
    if (count <= 8 && d->kind == DRAW_UNIFORM && dtype == DTYPE_FLOAT32)
        for (int i = 0; i < count; i++)
            ((float *)out)[i] =
                single_between(single_unit(random_word(state)), (float)d->low, (float)d->high);
    else if (dtype_is_complex(dtype))
        fill_complex(state, d, out, dtype, count);
    else if (dtype_is_half(dtype) && (d->kind == DRAW_UNIFORM || comes_in_blocks(d, count)))
        fill_halves(state, d, out, dtype, count);
    else
        fills[cpu_target](state, d, out, dtype, count);
}
