/* Turns a scalar formula into the loops of an elementwise kernel.
 *
 *     FLOAT_KERNEL(hypot_kernel, 2, sqrt(a * a + b * b));
 *
 * A formula sees its operands as a, b and c, all of the C type T. The same formula serves vector
 * bodies, their tails and strided data, so a result never depends on the layout. Its text is also
 * compiled for GPUs, so it may use only the C library's mathematics and kernels/math/formulas.h.
 *
 * Any further arguments of these macros are more initializers of the MapKernel. That is how it gets
 * the loops of kernels/complex_map.h. */
#pragma once

#include "base/compiler.h"
#include "kernels/axes.h"
#include "kernels/cpu/blocks.h"

/* Computes `count` elements. steps[0] is the output's stride and steps[1 + i] is input i's. */
typedef void (*Loop)(char *out, const char *const *in, const int64_t *steps, int64_t count);

/* The result's dtype, by the operands'. */
typedef enum __attribute__((packed)) {
    GIVES_SAME,
    GIVES_BOOL,
    GIVES_REAL,
    GIVES_COMPLEX
} MapResult;

typedef struct {
    int arity;
    MapResult gives;
    uint8_t extra_cost; /* of an element, in units of the time to stream one through memory */
    Loop loops[TARGET_COUNT][DTYPE_COUNT];  /* by operand dtype; NULL where unsupported */
    const char *formulas[KIND_COMPLEX + 1]; /* by the kind of that dtype, as they were written */
} MapKernel;

static inline DType map_result_dtype(const MapKernel *kernel, DType dtype) {
    if (LIKELY(kernel->gives == GIVES_SAME))
        return dtype;
    return kernel->gives == GIVES_BOOL   ? DTYPE_BOOL
           : kernel->gives == GIVES_REAL ? dtype_to_real(dtype)
                                         : dtype_to_complex(dtype);
}

enum { LONG_FORMULA_COST = 2, SCALAR_FORMULA_COST = 15 };

/* A rough time per element, which decides when threads are worth using. */
static inline double map_nanoseconds(const MapKernel *kernel, DType dtype) {
    return streaming_nanoseconds(dtype) * (1 + kernel->extra_cost);
}

/* One pass over the elements. Steps that are the constants 0 and 1 let it be vectorized. */
#define MAP_PASS(arity, formula, out_step, a_step, b_step, c_step)               \
    do {                                                                         \
        const T *as = (const T *)in[0], *bs = (const T *)in[arity > 1 ? 1 : 0],  \
                *cs = (const T *)in[arity - 1];                                  \
        const int64_t so = out_step, sa = a_step, sb = b_step, sc = c_step;      \
        INDEPENDENT_ITERATIONS                                                   \
        for (int64_t i = 0; i < count; i++) {                                    \
            MAYBE_UNUSED const T a = as[i * sa], b = bs[i * sb], c = cs[i * sc]; \
            ((Result *)out)[i * so] = (Result)(formula);                         \
        }                                                                        \
    } while (0)

#ifdef INSTRUMENTED /* see ALWAYS_INLINE */
#define MAP_BODY_1(formula) MAP_PASS(1, formula, steps[0], steps[1], 0, 0)
#define MAP_BODY_2(formula) MAP_PASS(2, formula, steps[0], steps[1], steps[2], 0)
#define MAP_BODY_3(formula) MAP_PASS(3, formula, steps[0], steps[1], steps[2], steps[3])
#else
#define MAP_BODY_1(formula)               \
    if (steps[0] == 1 && steps[1] == 1)   \
        MAP_PASS(1, formula, 1, 1, 0, 0); \
    else                                  \
        MAP_PASS(1, formula, steps[0], steps[1], 0, 0)

#define MAP_BODY_2(formula)                                   \
    if (steps[0] == 1 && steps[1] == 1 && steps[2] == 1)      \
        MAP_PASS(2, formula, 1, 1, 1, 0);                     \
    else if (steps[0] == 1 && steps[1] == 1 && steps[2] == 0) \
        MAP_PASS(2, formula, 1, 1, 0, 0);                     \
    else if (steps[0] == 1 && steps[1] == 0 && steps[2] == 1) \
        MAP_PASS(2, formula, 1, 0, 1, 0);                     \
    else                                                      \
        MAP_PASS(2, formula, steps[0], steps[1], steps[2], 0)

#define MAP_BODY_3(formula)                                                    \
    if (steps[0] == 1 && steps[1] == 1 && steps[2] == 1 && steps[3] == 1)      \
        MAP_PASS(3, formula, 1, 1, 1, 1);                                      \
    else if (steps[0] == 1 && steps[1] == 1 && steps[2] == 1 && steps[3] == 0) \
        MAP_PASS(3, formula, 1, 1, 1, 0);                                      \
    else if (steps[0] == 1 && steps[1] == 1 && steps[2] == 0 && steps[3] == 0) \
        MAP_PASS(3, formula, 1, 1, 0, 0);                                      \
    else                                                                       \
        MAP_PASS(3, formula, steps[0], steps[1], steps[2], steps[3])
#endif

#define MAP_LOOP(dtype, Operand, name, attribute, R, arity, formula)                        \
    attribute static OUT_OF_LINE void name##_##dtype(char *out, const char *const *in,      \
                                                     const int64_t *steps, int64_t count) { \
        typedef Operand T;                                                                  \
        typedef R Result;                                                                   \
        MAP_BODY_##arity(formula);                                                          \
    }

/* Loops that go a block at a time read an operand whose step is 0 from a block filled with its
 * value, so that one copy of the formula serves every mix of dense and repeated operands. */

ALWAYS_INLINE bool is_dense_or_repeated(int arity, const int64_t *steps) {
    uint64_t all = steps[1] | steps[arity > 1 ? 2 : 1] | steps[arity];
    return steps[0] == 1 && (arity == 1 ? all == 1 : all <= 1);
}

#define FOR_OPERANDS(k, arity) \
    UNROLLED                   \
    for (int k = 0; k < arity; k++)

/* Declares `from`, where each operand's next block is, and `spare`, a block for each. */
#define MAP_OPEN_BLOCKS(arity)                                  \
    _Alignas(MAX_BLOCK_BYTES) T spare[arity][WIDTH];            \
    const T *from[arity];                                       \
    int64_t advance[arity];                                     \
    FOR_OPERANDS (k, arity) {                                   \
        from[k] = (const T *)in[k];                             \
        advance[k] = arity == 1 ? WIDTH : steps[1 + k] * WIDTH; \
        if (!advance[k]) {                                      \
            for (int i = 0; i < WIDTH; i++)                     \
                spare[k][i] = *from[k];                         \
            from[k] = spare[k];                                 \
        }                                                       \
    }

#define MAP_OPERANDS(arity, i) \
    MAYBE_UNUSED const T a = from[0][i], b = from[arity > 1 ? 1 : 0][i], c = from[arity - 1][i]

#define MAP_BLOCK(arity, formula, to) \
    WHOLE_BLOCK                       \
    for (int i = 0; i < WIDTH; i++) { \
        MAP_OPERANDS(arity, i);       \
        (to)[i] = (Result)(formula);  \
    }

/* A short formula for a wide target. It takes the whole blocks of long rows, and leaves all else to
 * the loop of a narrower target, which is as quick there and is compiled anyway. */
#define MAP_WIDE_LOOP(dtype, Operand, name, target, attribute, narrower, R, arity, formula)       \
    attribute static OUT_OF_LINE void name##_##target##_blocks_##dtype(                           \
        char *out, const char *const *in, const int64_t *steps, int64_t count) {                  \
        typedef Operand T;                                                                        \
        typedef R Result;                                                                         \
        enum { WIDTH = BLOCK_BYTES(target) / (sizeof(T) < sizeof(R) ? sizeof(T) : sizeof(R)) };   \
        MAP_OPEN_BLOCKS(arity)                                                                    \
        for (; count >= WIDTH; count -= WIDTH, out += WIDTH * sizeof(R)) {                        \
            MAP_BLOCK(arity, formula, (Result *)out)                                              \
            FOR_OPERANDS (k, arity)                                                               \
                from[k] += advance[k];                                                            \
        }                                                                                         \
        const char *rest[] = {(const char *)from[0], (const char *)from[arity > 1 ? 1 : 0],       \
                              (const char *)from[arity - 1]};                                     \
        if (count)                                                                                \
            name##_##narrower##_##dtype(out, rest, steps, count);                                 \
    }                                                                                             \
    static void name##_##target##_##dtype(char *out, const char *const *in, const int64_t *steps, \
                                          int64_t count) {                                        \
        if (count >= MAP_LONG_ROW && is_dense_or_repeated(arity, steps))                          \
            name##_##target##_blocks_##dtype(out, in, steps, count);                              \
        else                                                                                      \
            name##_##narrower##_##dtype(out, in, steps, count);                                   \
    }
#define MAP_LONG_ROW 64

/* Integers and bools have a full loop for the portable target alone, which keeps the build short.
 */
#if defined(__x86_64__)
#define MAP_VECTOR_LOOPS(group, name, ...)                          \
    group(MAP_LOOP, name##_TARGET_PORTABLE, , __VA_ARGS__)          \
        group(MAP_LOOP, name##_TARGET_AVX2, WITH_AVX2, __VA_ARGS__) \
            group(MAP_WIDE_LOOP, name, TARGET_AVX512, WITH_AVX512, TARGET_AVX2, __VA_ARGS__)
#define MAP_EXACT_LOOPS(group, name, ...)                                                \
    group(MAP_LOOP, name##_TARGET_PORTABLE, , __VA_ARGS__)                               \
        group(MAP_WIDE_LOOP, name, TARGET_AVX2, WITH_AVX2, TARGET_PORTABLE, __VA_ARGS__) \
            group(MAP_WIDE_LOOP, name, TARGET_AVX512, WITH_AVX512, TARGET_PORTABLE, __VA_ARGS__)
#else
#define MAP_VECTOR_LOOPS MAP_EXACT_LOOPS
#define MAP_EXACT_LOOPS(group, name, ...) group(MAP_LOOP, name##_TARGET_PORTABLE, , __VA_ARGS__)
#endif
#define MAP_FLOAT_LOOPS(name, ...) MAP_VECTOR_LOOPS(FOR_FLOATS, name, __VA_ARGS__)
#define MAP_INTEGER_LOOPS(name, ...) MAP_EXACT_LOOPS(FOR_INTEGERS, name, __VA_ARGS__)
#define MAP_BOOL_LOOPS(name, ...) MAP_EXACT_LOOPS(FOR_BOOL, name, __VA_ARGS__)

/* Initializers for a `loops` table. */
#define LOOP_ENTRY(dtype, T, target, name) .loops[target][dtype] = name##_##dtype,
#define PER_TARGET_ENTRIES(target, attribute, group, name) \
    group(LOOP_ENTRY, target, name##_##target)
#define SHARED_ENTRIES(target, attribute, group, name) group(LOOP_ENTRY, target, name)
#define FLOAT_ENTRIES(name) FOR_TARGETS(PER_TARGET_ENTRIES, FOR_FLOATS, name)
#define INTEGER_ENTRIES(name) FOR_TARGETS(SHARED_ENTRIES, FOR_INTEGERS, name)
#define BOOL_ENTRIES(name) FOR_TARGETS(SHARED_ENTRIES, FOR_BOOL, name)
#define MAP_INTEGER_ENTRIES(name) FOR_TARGETS(PER_TARGET_ENTRIES, FOR_INTEGERS, name)
#define MAP_BOOL_ENTRIES(name) FOR_TARGETS(PER_TARGET_ENTRIES, FOR_BOOL, name)

/* Only the outermost macro sees a formula before its own macros are expanded, so each quotes its
 * own. */
#define FORMULAS(floats, integers, bools)                               \
    .formulas[KIND_FLOAT] = floats, .formulas[KIND_INTEGER] = integers, \
    .formulas[KIND_BOOL] = bools,

#define FLOAT_KERNEL(name, n, formula, ...)    \
    MAP_FLOAT_LOOPS(name, T, n, formula)       \
    static const MapKernel name = {.arity = n, \
                                   FORMULAS(#formula, NULL, NULL) FLOAT_ENTRIES(name) __VA_ARGS__}

/* Floats and integers, but not bools. */
#define NUMBER_KERNEL(name, n, float_formula, integer_formula, ...)                 \
    MAP_FLOAT_LOOPS(name, T, n, float_formula)                                      \
    MAP_INTEGER_LOOPS(name, T, n, integer_formula)                                  \
    static const MapKernel name = {.arity = n,                                      \
                                   FORMULAS(#float_formula, #integer_formula, NULL) \
                                       FLOAT_ENTRIES(name) MAP_INTEGER_ENTRIES(name) __VA_ARGS__}

#define ANY_KERNEL(name, n, float_formula, integer_formula, bool_formula, ...)               \
    MAP_FLOAT_LOOPS(name, T, n, float_formula)                                               \
    MAP_INTEGER_LOOPS(name, T, n, integer_formula)                                           \
    MAP_BOOL_LOOPS(name, T, n, bool_formula)                                                 \
    static const MapKernel name = {.arity = n,                                               \
                                   FORMULAS(#float_formula, #integer_formula, #bool_formula) \
                                       FLOAT_ENTRIES(name) MAP_INTEGER_ENTRIES(name)         \
                                           MAP_BOOL_ENTRIES(name) __VA_ARGS__}

#define INTEGER_KERNEL(name, n, formula)       \
    MAP_INTEGER_LOOPS(name, T, n, formula)     \
    static const MapKernel name = {.arity = n, \
                                   FORMULAS(NULL, #formula, NULL) MAP_INTEGER_ENTRIES(name)}

/* Integers and bools, but not floats. */
#define BITWISE_KERNEL(name, n, integer_formula, bool_formula)                     \
    MAP_INTEGER_LOOPS(name, T, n, integer_formula)                                 \
    MAP_BOOL_LOOPS(name, T, n, bool_formula)                                       \
    static const MapKernel name = {.arity = n,                                     \
                                   FORMULAS(NULL, #integer_formula, #bool_formula) \
                                       MAP_INTEGER_ENTRIES(name) MAP_BOOL_ENTRIES(name)}

/* Any dtype in, bool out. */
#define COMPARISON_KERNEL(name, op, ...) \
    PREDICATE_KERNEL(name, 2, a op b, (a != 0) op(b != 0), __VA_ARGS__)
#define PREDICATE_KERNEL(name, n, formula, bool_formula, ...)                                      \
    MAP_FLOAT_LOOPS(name, uint8_t, n, formula)                                                     \
    MAP_INTEGER_LOOPS(name, uint8_t, n, formula)                                                   \
    MAP_BOOL_LOOPS(name, uint8_t, n, bool_formula)                                                 \
    static const MapKernel name = {.arity = n,                                                     \
                                   .gives = GIVES_BOOL,                                            \
                                   FORMULAS(#formula, #formula, #bool_formula) FLOAT_ENTRIES(name) \
                                       MAP_INTEGER_ENTRIES(name) MAP_BOOL_ENTRIES(name)            \
                                           __VA_ARGS__}

/* A formula that calls the C library or branches cannot be vectorized, so these give it a single
 * loop for all strides and CPU targets, which is far quicker to compile. */
#define MAP_SCALAR_LOOP(dtype, Operand, name, R, arity, formula)                              \
    static void name##_##dtype(char *out, const char *const *in, const int64_t *steps,        \
                               int64_t count) {                                               \
        typedef Operand T;                                                                    \
        typedef R Result;                                                                     \
        MAP_PASS(arity, formula, steps[0], steps[1], steps[arity > 1 ? 2 : 1], steps[arity]); \
    }
#define SCALAR_FLOAT_ENTRIES(name) FOR_TARGETS(SHARED_ENTRIES, FOR_FLOATS, name)

#define SCALAR_FLOAT_KERNEL(name, n, formula, ...)                                           \
    FOR_FLOATS(MAP_SCALAR_LOOP, name, T, n, formula)                                         \
    static const MapKernel name = {.arity = n,                                               \
                                   .extra_cost = SCALAR_FORMULA_COST,                        \
                                   FORMULAS(#formula, NULL, NULL) SCALAR_FLOAT_ENTRIES(name) \
                                       __VA_ARGS__}

#define SCALAR_INTEGER_KERNEL(name, n, formula)                       \
    FOR_INTEGERS(MAP_SCALAR_LOOP, name, T, n, formula)                \
    static const MapKernel name = {.arity = n,                        \
                                   .extra_cost = SCALAR_FORMULA_COST, \
                                   FORMULAS(NULL, #formula, NULL) INTEGER_ENTRIES(name)}

/* Floats in, bool out. */
#define FLOAT_PREDICATE_KERNEL(name, n, formula, ...)   \
    MAP_FLOAT_LOOPS(name, uint8_t, n, formula)          \
    static const MapKernel name = {.arity = n,          \
                                   .gives = GIVES_BOOL, \
                                   FORMULAS(#formula, NULL, NULL) FLOAT_ENTRIES(name) __VA_ARGS__}

/* Runs a loop on strided operands by copying them, a batch at a time, to and from dense buffers.
 * All the elements have `size` bytes, which is 4, 8 or 16. */
void map_through_buffers(Loop loop, int arity, int64_t size, char *out, const char *const *in,
                         const int64_t *steps, int64_t count);

/* For a long formula, such as one with exp in it. There is one copy of it, for a whole block: the
 * last block is padded, and strided operands go through buffers. So a tiny tensor takes a single
 * vector step, and multiply-adds can be fused without making a result depend on its position.
 *
 * Elements for which `holds` is false get the scalar `fallback` instead. */
#define MAP_LONG_LOOP(dtype, Operand, name, target, attribute, arity, holds, formula, fallback) \
    attribute static void name##_##target##_##dtype(char *out, const char *const *in,           \
                                                    const int64_t *steps, int64_t count) {      \
        typedef Operand T, Result;                                                              \
        enum { WIDTH = BLOCK_BYTES(target) / sizeof(T), FUSES = TARGET_FUSES(target) };         \
        if (UNLIKELY(count > 1 && !is_dense_or_repeated(arity, steps))) {                       \
            map_through_buffers(name##_##target##_##dtype, arity, sizeof(T), out, in, steps,    \
                                count);                                                         \
            return;                                                                             \
        }                                                                                       \
        MAP_OPEN_BLOCKS(arity)                                                                  \
        _Alignas(MAX_BLOCK_BYTES) T staged[WIDTH];                                              \
        for (; count > 0; count -= WIDTH, out += sizeof staged) {                               \
            int64_t length = count < WIDTH ? count : WIDTH;                                     \
            if (count < WIDTH)                                                                  \
                FOR_OPERANDS (k, arity)                                                         \
                    if (advance[k]) {                                                           \
                        LOAD_PART(target, spare[k], from[k], count * sizeof(T));                \
                        from[k] = spare[k];                                                     \
                    }                                                                           \
            int misses = 0;                                                                     \
            WHOLE_BLOCK                                                                         \
            for (int i = 0; i < WIDTH; i++) {                                                   \
                MAP_OPERANDS(arity, i);                                                         \
                misses |= (holds) ? 0 : 1;                                                      \
            }                                                                                   \
            T *to = count < WIDTH || misses ? staged : (T *)out;                                \
            MAP_BLOCK(arity, formula, to)                                                       \
            if (UNLIKELY(misses))                                                               \
                _Pragma("GCC unroll 1") for (int i = 0; i < length; i++) {                      \
                    MAP_OPERANDS(arity, i);                                                     \
                    if (!(holds))                                                               \
                        staged[i] = fallback;                                                   \
                }                                                                               \
            if (count >= WIDTH && misses)                                                       \
                memcpy(out, staged, sizeof staged);                                             \
            if (count < WIDTH)                                                                  \
                STORE_PART(target, out, staged, length * sizeof(T));                            \
            FOR_OPERANDS (k, arity)                                                             \
                from[k] += advance[k];                                                          \
        }                                                                                       \
    }
#define MAP_LONG_LOOPS(target, attribute, name, ...) \
    FOR_FLOATS(MAP_LONG_LOOP, name, target, attribute, __VA_ARGS__)

#define LONG_KERNEL(name, n, ...)   \
    static const MapKernel name = { \
        .arity = n, .extra_cost = LONG_FORMULA_COST, __VA_ARGS__ FLOAT_ENTRIES(name)}

#define LONG_FLOAT_KERNEL(name, n, formula, ...)           \
    FOR_TARGETS(MAP_LONG_LOOPS, name, n, true, formula, 0) \
    LONG_KERNEL(name, n, FORMULAS(#formula, NULL, NULL) __VA_ARGS__)

/* Computes `holds ? formula : fallback`, where the fallback is rare and need not vectorize. */
#define GUARDED_FLOAT_KERNEL(name, n, holds, formula, fallback, ...)                          \
    FOR_TARGETS(MAP_LONG_LOOPS, name, n, holds, formula, fallback)                            \
    LONG_KERNEL(name, n,                                                                      \
                FORMULAS("(" #holds ") ? (T)(" #formula ") : (T)(" #fallback ")", NULL, NULL) \
                    __VA_ARGS__)

/* The same two, with a scalar formula for integers. */
#define LONG_NUMBER_KERNEL(name, n, formula, integer_formula, ...) \
    FOR_TARGETS(MAP_LONG_LOOPS, name, n, true, formula, 0)         \
    FOR_INTEGERS(MAP_SCALAR_LOOP, name, T, n, integer_formula)     \
    LONG_KERNEL(name, n,                                           \
                FORMULAS(#formula, #integer_formula, NULL) INTEGER_ENTRIES(name) __VA_ARGS__)

#define GUARDED_NUMBER_KERNEL(name, n, holds, formula, fallback, integer_formula, ...) \
    FOR_TARGETS(MAP_LONG_LOOPS, name, n, holds, formula, fallback)                     \
    FOR_INTEGERS(MAP_SCALAR_LOOP, name, T, n, integer_formula)                         \
    LONG_KERNEL(name, n,                                                               \
                FORMULAS("(" #holds ") ? (T)(" #formula ") : (T)(" #fallback ")",      \
                         #integer_formula, NULL) INTEGER_ENTRIES(name) __VA_ARGS__)
