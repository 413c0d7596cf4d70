/* Large products and factorizations, through the BLAS and the LAPACK that NumPy ships with. */
#pragma once

#include "interop/buffer_export.h"
#include "interop/python_module.h"
#include "kernels/cpu/cpu_target.h"
#include "kernels/kernel.h"

/* BLAS beats only the portable loops, and only from this many multiplications per matrix. */
static inline bool blas_suits_sizes(int64_t m, int64_t n, int64_t k) {
    return cpu_target == TARGET_PORTABLE && (double)m * n * k >= 96.0 * 96 * 96;
}

/* Neither of the next two holds under vmap, since NumPy cannot be given a batched Variable. */

/* Whether BLAS would repay the cost of the call. Both operands have two or more dimensions. */
bool blas_suits(const Variable *a, const Variable *b);

/* Whether LAPACK would repay the cost of the call, for these square matrices. */
bool lapack_suits(const Variable *matrices);

/* Calls a function of varlib._core.numpy with arrays over the operands that are not NULL. NumPy
 * releases the GIL. The outcome is 1 if LAPACK gave up on some matrix: it does not say which, so
 * our own kernels must. */
enum { NUMPY_INPUTS = 2, NUMPY_OPERANDS = 4 };
typedef struct {
    LazyImport *function;
    Variable *operands[NUMPY_OPERANDS]; /* the inputs, and then the fresh results */
    const char *data[NUMPY_OPERANDS];   /* unused, since an array must hold on to its storage */
} NumpyLinalgJob;

extern Kernel kernel_numpy_linalg;
