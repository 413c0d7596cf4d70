#include "transforms/native/functions.h"

#include "kernels/map.h"
#include "kernels/math/formulas.h"

void call_loop(char (*vectors)[MAX_VECTOR_BYTES], void (*loop)(void), int count) {
    static const int64_t steps[MAX_OPERANDS] = {1, 1, 1, 1};
    ((Loop)loop)(vectors[0], (const char *[]){vectors[1], vectors[2], vectors[3]}, steps, count);
}

#if defined(__x86_64__)

/* X(name, arity, holds, formula, scalar). A lane for which the formula does not hold takes the
 * scalar form. That is the C library's where its tables and branches answer sooner than our
 * polynomials. */
#define OURS(X, name) X(name, 1, true, vector_##name(a), vector_##name(a))
#define LIBRARY(X, name, holds) X(name, 1, holds, vector_##name(a), REAL_FUNCTION(name)(a))
#define FOR_FUNCTIONS(X)                                        \
    OURS(X, expm1)                                              \
    OURS(X, log1p)                                              \
    OURS(X, tanh)                                               \
    OURS(X, sigmoid)                                            \
    OURS(X, softplus)                                           \
    LIBRARY(X, exp, true)                                       \
    LIBRARY(X, log, true)                                       \
    LIBRARY(X, sin, vector_is_moderate_angle(a))                \
    LIBRARY(X, cos, vector_is_moderate_angle(a))                \
    LIBRARY(X, tan, vector_is_moderate_angle(a))                \
    X(pow, 2, true, vector_pow(a, b), REAL_FUNCTION(pow)(a, b)) \
    X(atan2, 2, true, vector_atan2(a, b), vector_atan2(a, b))

#define SCALAR_INSTANCE(Real, name, formula)                                              \
    WITH_AVX2 static OUT_OF_LINE Real name##_scalar_##Real(Real a, MAYBE_UNUSED Real b) { \
        typedef MAYBE_UNUSED Real T;                                                      \
        enum { FUSES = true };                                                            \
        return formula;                                                                   \
    }

#define VECTOR_INSTANCE(Real, bytes, attribute, name, arity, holds, formula)                      \
    attribute static Real##_##bytes name##_##bytes##_##Real(Real##_##bytes x, Real##_##bytes y) { \
        enum { WIDTH = bytes / sizeof(Real), FUSES = true };                                      \
        union {                                                                                   \
            Real##_##bytes vector;                                                                \
            Real lanes[WIDTH];                                                                    \
        } as = {x}, bs = {arity > 1 ? y : x}, results;                                            \
        int misses = 0;                                                                           \
        WHOLE_BLOCK                                                                               \
        for (int i = 0; i < WIDTH; i++) {                                                         \
            MAYBE_UNUSED const Real a = as.lanes[i], b = bs.lanes[i];                             \
            misses |= (holds) ? 0 : 1;                                                            \
            results.lanes[i] = formula;                                                           \
        }                                                                                         \
        for (int i = 0; UNLIKELY(misses) && i < WIDTH; i++) {                                     \
            results.lanes[i] = name##_scalar_##Real(as.lanes[i], bs.lanes[i]);                    \
            KEEP_AS_LOOP;                                                                         \
        }                                                                                         \
        return results.vector;                                                                    \
    }

typedef float float_32 __attribute__((vector_size(32))), float_64 __attribute__((vector_size(64)));
typedef double double_32 __attribute__((vector_size(32))),
    double_64 __attribute__((vector_size(64)));

#if VECTORS_GO_IN_REGISTERS
#define LOOP_INSTANCE(Vector, attribute, function)
#define AS_CALLED(prefix) prefix
#else
#define LOOP_INSTANCE(Vector, attribute, function)                              \
    attribute static void loop_of_##function(char *out, const char *const *in,  \
                                             MAYBE_UNUSED const int64_t *steps, \
                                             MAYBE_UNUSED int64_t count) {      \
        Vector x, y;                                                            \
        memcpy(&x, in[0], sizeof x);                                            \
        memcpy(&y, in[1], sizeof y);                                            \
        x = function(x, y);                                                     \
        memcpy(out, &x, sizeof x);                                              \
    }
#define AS_CALLED(prefix) loop_of_##prefix
#endif

#define INSTANCES_FOR(Real, name, arity, holds, formula, scalar)        \
    SCALAR_INSTANCE(Real, name, scalar)                                 \
    VECTOR_INSTANCE(Real, 32, WITH_AVX2, name, arity, holds, formula)   \
    VECTOR_INSTANCE(Real, 64, WITH_AVX512, name, arity, holds, formula) \
    LOOP_INSTANCE(Real##_32, WITH_AVX2, name##_32_##Real)               \
    LOOP_INSTANCE(Real##_64, WITH_AVX512, name##_64_##Real)
#define INSTANCES(...) INSTANCES_FOR(float, __VA_ARGS__) INSTANCES_FOR(double, __VA_ARGS__)

FOR_FUNCTIONS(INSTANCES)

#define BOTH(prefix) {(void (*)(void))prefix##_float, (void (*)(void))prefix##_double}
#define BOTH_VECTORS(prefix) \
    {(void (*)(void))AS_CALLED(prefix##_float), (void (*)(void))AS_CALLED(prefix##_double)}
#define ENTRY(name, arity, ...) \
    {"vector_" #name,           \
     arity,                     \
     {BOTH(name##_scalar), BOTH_VECTORS(name##_32), BOTH_VECTORS(name##_64)}},

#else
#define FOR_FUNCTIONS(X)
#endif

const MathFunction *find_math_function(const char *name, size_t length) {
    static const MathFunction functions[] = {FOR_FUNCTIONS(ENTRY){NULL}};
    for (const MathFunction *function = functions; function->name; function++)
        if (!strncmp(function->name, name, length) && !function->name[length])
            return function;
    return NULL;
}
