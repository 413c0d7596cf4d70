/* Factorizations that factor.h does not have: those of complex matrices, of indefinite ones, and
 * of those with few rows that are not square. They work in double precision, and report faults in
 * its way. Most go a row at a time, but large triangular systems and LU are halved as there. */
#pragma once

#include "kernels/cpu/linalg/matrix.h"
#include "kernels/factorize.h"

/* Elements to work on, of one double each or of two, in contiguous rows that are `step` apart. */
typedef struct {
    double *data;
    int64_t rows, columns, step;
    bool is_complex;
} PlainGrid;

static inline Matrix plain_as_matrix(const PlainGrid *g) {
    const DType dtype = g->is_complex ? DTYPE_COMPLEX128 : DTYPE_FLOAT64;
    return (Matrix){(const char *)g->data, dtype, g->rows, g->columns, g->step, 1};
}

/* Without `swaps`, each pivot is the diagonal element. */
int64_t plain_lu_factor(const PlainGrid *a, int64_t *pivots, bool swaps);
/* The same, and quicker for a large matrix, but equal rows need not cancel exactly. */
int64_t plain_lu_by_halves(const PlainGrid *a, int64_t *pivots, bool swaps);

void plain_lu_solve(const PlainGrid *lu, const int64_t *pivots, const PlainGrid *b);

/* A complex number as fraction * 2 ** exponent, which neither overflows nor underflows. */
typedef struct {
    Complex128 fraction;
    int64_t exponent;
} Scaled;

Complex128 scaled_value(Scaled x);

Scaled plain_lu_determinant(const PlainGrid *lu, const int64_t *pivots);

/* Overwrites the factors, and as many integers again after the pivots. */
void plain_lu_cofactors(const PlainGrid *lu, int64_t *pivots, const PlainGrid *out);

/* For a Hermitian matrix, whose upper triangle becomes the U for which A = U.H U. */
int64_t plain_cholesky_factor(const PlainGrid *a);

void plain_triangular_solve(const PlainGrid *a, unsigned options, const PlainGrid *b);

/* A = L D L.T, or L D L.H if `is_hermitian`, from the lower triangle and into it, where D has
 * blocks of order 1 and 2 (Bunch and Kaufman, 1977). The format is that of LAPACK's sytrf: pivots
 * count from 1, and the two of a block of order 2 are negative. */
int64_t plain_ldl_factor(const PlainGrid *a, int32_t *pivots, bool is_hermitian);

/* Overwrites the upper triangle of `ld`. False if no factorization has such pivots. */
bool plain_ldl_solve(const PlainGrid *ld, const int32_t *pivots, bool is_hermitian,
                     const PlainGrid *b);
