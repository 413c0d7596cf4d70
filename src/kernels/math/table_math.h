/* exp and log for AVX-512, which can keep a table of 16 entries in registers and has instructions
 * that take floats apart. No compiler finds those from a scalar formula. */
#pragma once

#include "kernels/map.h"

#if defined(__x86_64__)
typedef void TableLoop(char *out, const char *const *in, const int64_t *steps, int64_t count);
TableLoop exp_kernel_TARGET_AVX512_DTYPE_FLOAT32, exp_kernel_TARGET_AVX512_DTYPE_FLOAT64;
TableLoop log_kernel_TARGET_AVX512_DTYPE_FLOAT32, log_kernel_TARGET_AVX512_DTYPE_FLOAT64;

/* A LONG_FLOAT_KERNEL whose loops for AVX-512 are those above. */
#define TABLED_FLOAT_KERNEL(name, n, formula, ...)                    \
    MAP_LONG_LOOPS(TARGET_PORTABLE, , name, n, true, formula, 0)      \
    MAP_LONG_LOOPS(TARGET_AVX2, WITH_AVX2, name, n, true, formula, 0) \
    LONG_KERNEL(name, n, FORMULAS(#formula, NULL, NULL) __VA_ARGS__)
#else
#define TABLED_FLOAT_KERNEL LONG_FLOAT_KERNEL
#endif
