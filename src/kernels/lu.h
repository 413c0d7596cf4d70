/* The factorizations that give their pivots: LU of matrices of any shape, and LDL of symmetric
 * ones. Only the CPU has these kernels. As in LAPACK, step i of LU swaps row i with row pivots[i],
 * counted from 1. factor_plain.h describes the pivots of LDL. */
#pragma once

#include "kernels/axes.h"
#include "kernels/kernel.h"

typedef enum { LU_WITH_SWAPS, LU_WITHOUT_SWAPS, LDL_SYMMETRIC, LDL_HERMITIAN } LuMethod;

/* For contiguous operands that are not empty. The arithmetic is in double precision. */
typedef struct {
    char *out; /* L below the diagonal, and U or D in the rest */
    const char *in;
    int32_t *pivots; /* for each matrix, as many as it has diagonal elements */
    int32_t *info;   /* for each matrix, the position of its first zero pivot from 1, or 0 */
    double *workspace;
    int64_t count, rows, columns;
    LuMethod method;
} LuJob;

int64_t lu_workspace_bytes(const LuJob *job, DType dtype);

extern Kernel kernel_lu;

/* For contiguous operands that are not empty. The batches of `in` and `pivots` expand to that of
 * `out`. The outcome is 1 if a pivot names no row. */
typedef struct {
    Output out;
    Input in, pivots;
    bool undoes;
} SwapRowsJob;

extern Kernel kernel_swap_rows;

/* For `count` contiguous systems that are not empty. The workspace holds the factors and the right
 * side of one, in double precision. The outcome is 1 if no factorization has such pivots. */
typedef struct {
    char *out;
    const char *factors, *right;
    const int32_t *pivots;
    double *workspace;
    int64_t count, rows, columns; /* of the right sides */
    bool is_hermitian;
} LdlSolveJob;

extern Kernel kernel_ldl_solve;
