/* The largest and the smallest element of each slice. */
#include "kernels/along_dim.h"
#include "kernels/map.h"

/* A contiguous slice is taken a chunk at a time. Its extreme is found with WIDTH candidates side by
 * side, as vectors, and only the winning chunk is searched for the place. */
#define CHUNK 2048
#define WIDTH 32

/* Whether x replaces best. `stays` is <= for a maximum and >= for a minimum. */
#define BEATS(x, stays, best) (!((x)stays(best)) & ((best) == (best)))

#define EXTREME_LOOP(dtype, T, name, attribute, stays)                                       \
    /* Of at least WIDTH elements, so the last group can overlap the one before. */          \
    ALWAYS_INLINE T name##_of_chunk_##dtype(const T *in, int64_t length) {                   \
        T best[WIDTH];                                                                       \
        for (int w = 0; w < WIDTH; w++)                                                      \
            best[w] = in[length - WIDTH + w];                                                \
        for (int64_t i = 0; i < length - WIDTH; i += WIDTH)                                  \
            WHOLE_BLOCK                                                                      \
        for (int w = 0; w < WIDTH; w++)                                                      \
            best[w] = BEATS(in[i + w], stays, best[w]) ? in[i + w] : best[w];                \
        UNROLLED                                                                             \
        for (int half = WIDTH / 2; half > 0; half /= 2)                                      \
            WHOLE_BLOCK                                                                      \
        for (int w = 0; w < half; w++)                                                       \
            best[w] = BEATS(best[w + half], stays, best[w]) ? best[w + half] : best[w];      \
        return best[0];                                                                      \
    }                                                                                        \
                                                                                             \
    ALWAYS_INLINE int64_t name##_of_row_##dtype(const T *in, int64_t length) {               \
        int64_t at = 0;                                                                      \
        T best = in[0];                                                                      \
        if (length < WIDTH) {                                                                \
            for (int64_t i = 1; i < length; i++)                                             \
                if (BEATS(in[i], stays, best))                                               \
                    best = in[at = i];                                                       \
            return at;                                                                       \
        }                                                                                    \
        for (int64_t next = 0; next < length; next += CHUNK) {                               \
            int64_t start = smaller(next, length - WIDTH);                                   \
            T extreme = name##_of_chunk_##dtype(in + start, smaller(CHUNK, length - start)); \
            if (BEATS(extreme, stays, best))                                                 \
                best = extreme, at = start;                                                  \
        }                                                                                    \
        for (;; at += WIDTH) {                                                               \
            at = smaller(at, length - WIDTH);                                                \
            int place = WIDTH;                                                               \
            WHOLE_BLOCK                                                                      \
            for (int w = 0; w < WIDTH; w++) {                                                \
                int mine = BEATS(best, stays, in[at + w]) ? WIDTH : w;                       \
                place = mine < place ? mine : place;                                         \
            }                                                                                \
            if (place < WIDTH || at == length - WIDTH) /* another thread may have written */ \
                return at + place % WIDTH;                                                   \
        }                                                                                    \
    }                                                                                        \
                                                                                             \
    attribute static void name##_##dtype(const DimJob *job) {                                \
        const int64_t length = job->length, inner = job->inner;                              \
        for (int64_t o = 0; o < job->outer; o++) {                                           \
            const T *in = (const T *)job->in + o * length * inner;                           \
            T *restrict best = (T *)job->out + o * inner;                                    \
            int64_t *restrict at = job->indices + o * inner;                                 \
            if (inner == 1) {                                                                \
                *best = in[*at = name##_of_row_##dtype(in, length)];                         \
                continue;                                                                    \
            }                                                                                \
            for (int64_t c = 0; c < inner; c++)                                              \
                best[c] = in[c], at[c] = 0;                                                  \
            for (int64_t i = 1; i < length; i++)                                             \
                for (int64_t c = 0; c < inner; c++) {                                        \
                    T x = in[i * inner + c];                                                 \
                    bool beats = BEATS(x, stays, best[c]);                                   \
                    at[c] = beats ? i : at[c];                                               \
                    best[c] = beats ? x : best[c];                                           \
                }                                                                            \
        }                                                                                    \
    }

#define NUMBER_LOOPS(target, attribute, name, stays)            \
    FOR_FLOATS(EXTREME_LOOP, name##_##target, attribute, stays) \
    FOR_INTEGERS(EXTREME_LOOP, name##_##target, attribute, stays)

#define EXTREME_KERNEL(name, stays)                \
    FOR_TARGETS(NUMBER_LOOPS, name, stays)         \
    FOR_BOOL(EXTREME_LOOP, name, , stays)          \
    const DimKernel name = {.reduces = true,       \
                            .gives_indices = true, \
                            FLOAT_ENTRIES(name) MAP_INTEGER_ENTRIES(name) BOOL_ENTRIES(name)}

EXTREME_KERNEL(max_kernel, <=);
EXTREME_KERNEL(min_kernel, >=);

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
