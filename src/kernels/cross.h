/* The cross product, for the CPU and for devices. */
#pragma once

#include "kernels/kernel.h"

/* For contiguous operands of shape [outer, 3, inner], in any dtype but bool. */
typedef struct {
    char *out;
    const char *left, *right;
    int64_t outer, inner;
} CrossJob;

extern Kernel kernel_cross;

/* c = a x b, where x, y and z are the indices of the components in all three arrays. */
#define CROSS_PRODUCT(T, c, a, b, x, y, z)               \
    do {                                                 \
        (c)[x] = (T)((a)[y] * (b)[z] - (a)[z] * (b)[y]); \
        (c)[y] = (T)((a)[z] * (b)[x] - (a)[x] * (b)[z]); \
        (c)[z] = (T)((a)[x] * (b)[y] - (a)[y] * (b)[x]); \
    } while (0)
