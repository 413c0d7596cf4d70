/* What every kernel starts from. varlib/cuda/_kernels.py includes this, then defines KERNEL_NAME,
 * T, U, T_DTYPE, U_DTYPE, VARIANT and FORMULA, and then includes the kernel's file. A bool is a
 * byte, as on the CPU, and may hold any value. */
#pragma once

#pragma nv_diag_suppress 161 /* the shared headers have pragmas for GCC */

#include <math.h>
#include <stdint.h>

#include "base/dtype.h"

#define NAME_C_TYPE(dtype, T, unused) typedef T dtype##_TYPE;
FOR_DTYPES(NAME_C_TYPE, 0)

#define KERNEL(Parameters) \
    extern "C" __global__ void KERNEL_NAME(const __grid_constant__ Parameters p)

/* Shares the indices below `count` among all the threads of a one-dimensional grid. */
#define FOR_EACH_ITEM(i, count)                                                          \
    _Pragma("unroll 1") for (int64_t i = (int64_t)blockIdx.x * blockDim.x + threadIdx.x; \
                             i < (count); i += (int64_t)gridDim.x * blockDim.x)

/* Divides *index by size and returns the remainder. 64-bit division is many times slower. */
static inline int64_t split_index(int64_t *index, int64_t size) {
    int64_t whole = *index;
    *index = (whole | size) >> 32 ? whole / size : (uint32_t)whole / (uint32_t)size;
    return whole - *index * size;
}

/* C++ has no _Generic, with which kernels/math/vector_math.h defines the last two for the CPU. */
#define BY_PRECISION(x, for_float, for_double)    \
    [](auto... operands) {                        \
        if constexpr (sizeof(x) == sizeof(float)) \
            return for_float(operands...);        \
        else                                      \
            return for_double(operands...);       \
    }
#define FORM_OF(function, x) BY_PRECISION(x, function##_float_fused, function##_double_fused)
#define REAL_FUNCTION(function) BY_PRECISION(T, function##f, (function))
