/* The largest and the smallest element of each slice. */
#include "kernels/along_dim.h"
#include "kernels/cpu/short_lengths.h"
#include "kernels/map.h"

/* A contiguous slice is taken a chunk at a time. Its extreme is found with WIDTH candidates side by
 * side, as vectors, and only the winning chunk is searched for the place. */
#define CHUNK 2048
#define WIDTH 32

/* Whether x replaces best. `stays` is <= for a maximum and >= for a minimum. */
#define BEATS(x, stays, best) (!((x)stays(best)) & ((best) == (best)))

/* `beats` is > or <, for numbers. */
#define EXTREME_LOOP(dtype, T, name, attribute, stays, beats)                                      \
    /* Of at least WIDTH elements, so the last group can overlap the one before. The comparisons   \
     * pass over NaN, and the sums tell whether there may be one. */                               \
    ALWAYS_INLINE T name##_of_chunk_##dtype(const T *in, int64_t length) {                         \
        T best[WIDTH], sums[WIDTH];                                                                \
        WHOLE_BLOCK                                                                                \
        for (int w = 0; w < WIDTH; w++)                                                            \
            sums[w] = best[w] = in[length - WIDTH + w];                                            \
        for (int64_t i = 0; i < length - WIDTH; i += WIDTH)                                        \
            WHOLE_BLOCK                                                                            \
        for (int w = 0; w < WIDTH; w++) {                                                          \
            best[w] = in[i + w] beats best[w] ? in[i + w] : best[w];                               \
            sums[w] += dtype_is_float(dtype) ? in[i + w] : 0;                                      \
        }                                                                                          \
        UNROLLED                                                                                   \
        for (int half = WIDTH / 2; half > 0; half /= 2)                                            \
            WHOLE_BLOCK                                                                            \
        for (int w = 0; w < half; w++) {                                                           \
            best[w] = best[w + half] beats best[w] ? best[w + half] : best[w];                     \
            sums[w] += dtype_is_float(dtype) ? sums[w + half] : 0;                                 \
        }                                                                                          \
        for (int64_t i = 0; UNLIKELY(sums[0] != sums[0]) && i < length; i++)                       \
            if (in[i] != in[i])                                                                    \
                return in[i];                                                                      \
        return best[0];                                                                            \
    }                                                                                              \
                                                                                                   \
    /* Of at least WIDTH elements. `index` may be NULL. */                                         \
    ALWAYS_INLINE T name##_of_row_##dtype(const T *in, int64_t length, int64_t *index) {           \
        int64_t at = 0;                                                                            \
        T best = in[0];                                                                            \
        for (int64_t next = 0; next < length; next += CHUNK) {                                     \
            int64_t start = smaller(next, length - WIDTH);                                         \
            T extreme = name##_of_chunk_##dtype(in + start, smaller(CHUNK, length - start));       \
            const bool wins = BEATS(extreme, stays, best);                                         \
            best = wins ? extreme : best, at = wins ? start : at;                                  \
        }                                                                                          \
        for (; index; at += WIDTH) {                                                               \
            at = smaller(at, length - WIDTH);                                                      \
            int place = WIDTH;                                                                     \
            WHOLE_BLOCK                                                                            \
            for (int w = 0; w < WIDTH; w++) {                                                      \
                int mine = BEATS(best, stays, in[at + w]) ? WIDTH : w;                             \
                place = mine < place ? mine : place;                                               \
            }                                                                                      \
            if (place < WIDTH || at == length - WIDTH) /* another thread may have written */       \
                return in[*index = at + place % WIDTH];                                            \
        }                                                                                          \
        return best;                                                                               \
    }                                                                                              \
                                                                                                   \
    /* The values and then the indices, so that neither takes a branch. */                         \
    ALWAYS_INLINE void name##_of_short_rows_##dtype(const DimJob *job, int64_t length) {           \
        const T *in = (const T *)job->in;                                                          \
        T *restrict out = (T *)job->out;                                                           \
        int64_t *restrict indices = job->indices;                                                  \
        const int64_t rows = job->outer;                                                           \
        for (int64_t o = 0; o < rows; o++) {                                                       \
            T best = in[o * length];                                                               \
            for (int64_t i = 1; i < length; i++) {                                                 \
                const T x = in[o * length + i];                                                    \
                best = x beats best ? x : best;                                                    \
                best = x != x ? x : best;                                                          \
            }                                                                                      \
            out[o] = best;                                                                         \
        }                                                                                          \
        for (int64_t o = 0; indices && o < rows; o++) {                                            \
            uint32_t winners = 1u << (length - 1);                                                 \
            for (int64_t i = 0; i < length - 1; i++)                                               \
                winners |=                                                                         \
                    (uint32_t)!((out[o] beats in[o * length + i]) |                                \
                                ((out[o] != out[o]) & (in[o * length + i] == in[o * length + i]))) \
                    << i;                                                                          \
            indices[o] = __builtin_ctz(winners);                                                   \
        }                                                                                          \
    }                                                                                              \
                                                                                                   \
    /* One pass, for the indices of rows that are too long for that to be vector code. */          \
    static void name##_of_each_row_##dtype(const DimJob *job) {                                    \
        const T *in = (const T *)job->in;                                                          \
        for (int64_t o = 0, length = job->length; o < job->outer; o++, in += length) {             \
            int64_t at = 0;                                                                        \
            T best = in[0];                                                                        \
            for (int64_t i = 1; i < length; i++)                                                   \
                if (BEATS(in[i], stays, best))                                                     \
                    best = in[at = i];                                                             \
            ((T *)job->out)[o] = best, job->indices[o] = at;                                       \
        }                                                                                          \
    }                                                                                              \
                                                                                                   \
    attribute static void name##_of_columns_##dtype(const T *in, int64_t rows, int64_t columns,    \
                                                    T *restrict best, int64_t *restrict at) {      \
        for (int64_t c = 0; c < columns; c++)                                                      \
            best[c] = in[c];                                                                       \
        for (int64_t c = 0; at && c < columns; c++)                                                \
            at[c] = 0;                                                                             \
        for (int64_t i = 1; i < rows; i++)                                                         \
            for (int64_t c = 0; c < columns; c++) {                                                \
                T x = in[i * columns + c];                                                         \
                bool wins = BEATS(x, stays, best[c]);                                              \
                if (at)                                                                            \
                    at[c] = wins ? i : at[c];                                                      \
                best[c] = wins ? x : best[c];                                                      \
            }                                                                                      \
    }                                                                                              \
                                                                                                   \
    /* The candidates are the winners of the folded matrix, and the rows that are left over. */    \
    static OUT_OF_LINE void name##_of_folded_##dtype(const T *in, int64_t rows, int64_t columns,   \
                                                     T *best, int64_t *at) {                       \
        const int64_t together = FOLDED / columns, folded = rows / together;                       \
        T winners[FOLDED];                                                                         \
        int64_t places[FOLDED];                                                                    \
        name##_of_columns_##dtype(in, folded, together * columns, winners, places);                \
        for (int64_t c = 0; c < columns; c++) {                                                    \
            int64_t first = 0;                                                                     \
            best[c] = in[c];                                                                       \
            for (int64_t k = 0; k < together + rows % together; k++) {                             \
                const int64_t row =                                                                \
                    k + together * (k < together ? places[k * columns + c] : folded - 1);          \
                const T x = in[row * columns + c];                                                 \
                if (row < first ? !BEATS(best[c], stays, x) : BEATS(x, stays, best[c]))            \
                    best[c] = x, first = row;                                                      \
            }                                                                                      \
            if (at)                                                                                \
                at[c] = first;                                                                     \
        }                                                                                          \
    }                                                                                              \
                                                                                                   \
    attribute static void name##_##dtype(const DimJob *job) {                                      \
        const int64_t length = job->length, inner = job->inner;                                    \
        if (inner == 1 && length < WIDTH) {                                                        \
            if (job->indices && length > 4)                                                        \
                name##_of_each_row_##dtype(job);                                                   \
            else if (sizeof(T) >= 4 && job->outer >= 8)                                            \
                WITH_SHORT_LENGTHS(length, name##_of_short_rows_##dtype, job);                     \
            else                                                                                   \
                name##_of_short_rows_##dtype(job, length);                                         \
            return;                                                                                \
        }                                                                                          \
        for (int64_t o = 0; o < job->outer; o++) {                                                 \
            const T *in = (const T *)job->in + o * length * inner;                                 \
            T *best = (T *)job->out + o * inner;                                                   \
            int64_t *at = job->indices ? job->indices + o * inner : NULL;                          \
            if (inner == 1)                                                                        \
                *best = name##_of_row_##dtype(in, length, at);                                     \
            else if (is_worth_folding(length, inner))                                              \
                name##_of_folded_##dtype(in, length, inner, best, at);                             \
            else                                                                                   \
                name##_of_columns_##dtype(in, length, inner, best, at);                            \
        }                                                                                          \
    }

#define NUMBER_LOOPS(target, attribute, name, ...)                    \
    FOR_FLOATS(EXTREME_LOOP, name##_##target, attribute, __VA_ARGS__) \
    FOR_INTEGERS(EXTREME_LOOP, name##_##target, attribute, __VA_ARGS__)

#define EXTREME_KERNEL(name, ...)                  \
    FOR_TARGETS(NUMBER_LOOPS, name, __VA_ARGS__)   \
    FOR_BOOL(EXTREME_LOOP, name, , __VA_ARGS__)    \
    const DimKernel name = {.reduces = true,       \
                            .gives_indices = true, \
                            FLOAT_ENTRIES(name) MAP_INTEGER_ENTRIES(name) BOOL_ENTRIES(name)}

EXTREME_KERNEL(max_kernel, <=, >);
EXTREME_KERNEL(min_kernel, >=, <);

#define RUNNING_LOOP(dtype, T, name, stays, beats)                                           \
    /* With the state in registers, and a branch that is rarely taken. */                    \
    static void name##_row_##dtype(T *best, int64_t *indices, const T *in, int64_t length) { \
        for (int64_t i = 0; i < length;) {                                                   \
            const int64_t record = i;                                                        \
            const T value = in[i];                                                           \
            do                                                                               \
                best[i] = value, indices[i] = record;                                        \
            while (++i < length && (value == value ? value beats in[i] : in[i] == in[i]));   \
        }                                                                                    \
    }                                                                                        \
    static void name##_##dtype(const DimJob *job) {                                          \
        const T *in = (const T *)job->in;                                                    \
        T *best = (T *)job->out;                                                             \
        for (int64_t o = 0; job->inner == 1 && o < job->outer; o++)                          \
            name##_row_##dtype(best + o * job->length, job->indices + o * job->length,       \
                               in + o * job->length, job->length);                           \
        for (int64_t o = 0, at = 0; job->inner != 1 && o < job->outer; o++)                  \
            for (int64_t i = 0; i < job->length; i++)                                        \
                for (int64_t c = 0; c < job->inner; c++, at++) {                             \
                    int64_t before = at - job->inner;                                        \
                    bool keeps = i > 0 && BEATS(best[before], stays, in[at]);                \
                    best[at] = keeps ? best[before] : in[at];                                \
                    job->indices[at] = keeps ? job->indices[before] : i;                     \
                }                                                                            \
    }

#define RUNNING_KERNEL(name, stays, beats)      \
    FOR_PLAIN(RUNNING_LOOP, name, stays, beats) \
    const DimKernel name = {.gives_indices = true, FOR_TARGETS(SHARED_ENTRIES, FOR_PLAIN, name)}

RUNNING_KERNEL(cummax_kernel, <=, >);
RUNNING_KERNEL(cummin_kernel, >=, <);
