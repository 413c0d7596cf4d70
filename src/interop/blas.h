/* Large matrix products, through the BLAS that NumPy ships with. */
#pragma once

#include "variable/variable.h"

#include "kernels/cpu/cpu_target.h"

/* BLAS beats only the portable loops, and only from this many multiplications per matrix. */
static inline bool blas_suits_sizes(int64_t m, int64_t n, int64_t k) {
    return cpu_target == TARGET_PORTABLE && (double)m * n * k >= 96.0 * 96 * 96;
}

/* Whether BLAS would repay the cost of the call. Both operands have two or more dimensions. */
bool blas_suits(const Variable *a, const Variable *b);

/* out = a @ b, where `out` is fresh. Releases the GIL. */
bool blas_matmul(Variable *out, Variable *a, Variable *b);
