/* Gives an elementwise kernel its loops for the complex dtypes.
 *
 *     COMPLEX_LOOPS(complex_mul, 2, complex_product(a, b));
 *     ANY_KERNEL(mul_kernel, 2, a * b, a * b, a && b, COMPLEX_ENTRIES(complex_mul));
 *
 * T is the complex type. A formula that keeps its text, for GPUs, may use only
 * kernels/math/formulas.h. The others run on the CPU, with kernels/math/complex_functions.h. */
#pragma once

#include "kernels/map.h"
#include "kernels/math/complex_functions.h"

#define COMPLEX_TEXT(name, text) static const char name##_text[] = text

/* These two have a loop for each CPU target, and go with COMPLEX_ENTRIES. */

#define COMPLEX_LOOPS(name, n, formula)                \
    MAP_VECTOR_LOOPS(FOR_COMPLEX, name, T, n, formula) \
    COMPLEX_TEXT(name, #formula)

/* Defines `function`_complex from vector_complex_template.h. Operands that fail the test there get
 * the scalar fallback. */
#define GUARDED_COMPLEX_LOOPS(function, test, fallback)                             \
    FOR_TARGETS(LONG_COMPLEX_LOOPS, function##_complex, 1, FORM_OF(test, RE(a))(a), \
                FORM_OF(complex_##function, RE(a))(a), fallback)                    \
    COMPLEX_TEXT(function##_complex, "")
#define LONG_COMPLEX_LOOPS(target, attribute, name, ...) \
    FOR_COMPLEX(MAP_LONG_LOOP, name, target, attribute, __VA_ARGS__)

#define COMPLEX_ENTRIES(name) \
    .formulas[KIND_COMPLEX] = name##_text, FOR_TARGETS(PER_TARGET_ENTRIES, FOR_COMPLEX, name)

/* These have one plain loop, and go with SCALAR_COMPLEX_ENTRIES. R is the result's type. */

#define SCALAR_COMPLEX_LOOPS(name, R, n, formula)     \
    FOR_COMPLEX(MAP_SCALAR_LOOP, name, R, n, formula) \
    COMPLEX_TEXT(name, #formula)

#define LIBRARY_COMPLEX_LOOPS(name, n, formula)       \
    FOR_COMPLEX(MAP_SCALAR_LOOP, name, T, n, formula) \
    COMPLEX_TEXT(name, "")

/* A real kernel of two operands, on the two parts. Its `first` operand is 0 for the real part. */
#define LOOPS_ON_PARTS(name, kernel, first, formula) \
    FOR_COMPLEX(LOOP_ON_PARTS, name, kernel, first)  \
    COMPLEX_TEXT(name, #formula)
#define LOOP_ON_PARTS(dtype, T, name, kernel, first)                                           \
    static void name##_##dtype(char *out, const char *const *in, const int64_t *steps,         \
                               int64_t count) {                                                \
        const char *parts[] = {in[0] + first * sizeof(T) / 2, in[0] + !first * sizeof(T) / 2}; \
        (kernel)->loops[cpu_target][dtype_to_real(dtype)](                                     \
            out, parts, (const int64_t[]){steps[0], 2 * steps[1], 2 * steps[1]}, count);       \
    }

#define SCALAR_COMPLEX_ENTRIES(name) \
    .formulas[KIND_COMPLEX] = name##_text, FOR_TARGETS(SHARED_ENTRIES, FOR_COMPLEX, name)
