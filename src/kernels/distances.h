/* The kernels of cdist and pdist, for floats. Only the CPU has them. */
#pragma once

#include "kernels/gemm.h"

/* A batch of PointPairs. `out` is contiguous and not empty. The three show only their dimensions
 * before the matrices, and those of the inputs expand to the result's, which the weights have. */
typedef struct {
    Output out;
    Input points, others;
    PointPairs each; /* of its pointers, only the weights */
} ComparePointsJob;

extern Kernel kernel_compare_points;

static inline double comparison_nanoseconds(DType dtype, const PointPairs *p) {
    return 2 * gemm_nanoseconds(dtype, p->rows, p->columns, p->depth + 8);
}

/* Lays end to end what a contiguous matrix has above its diagonal. If it `spreads`, the reverse,
 * with zeros elsewhere. There are no more rows than columns. */
typedef struct {
    char *out;
    const char *in;
    int64_t rows, columns;
    bool spreads;
} AboveDiagonalJob;

extern Kernel kernel_above_diagonal;
