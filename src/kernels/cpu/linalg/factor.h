/* Factorizations of matrices, and the solvers that use them.
 *
 * They work on doubles, whatever the operands' dtype. A zero divisor stops nothing: it gives
 * infinities and NaNs. Where a function reports a fault, it returns the position of the first one
 * on the diagonal, counted from 1, and otherwise 0. */
#pragma once

#include "kernels/cpu/linalg/matrix.h"
#include "kernels/factorize.h"

/* Doubles to work on, in contiguous rows that are `step` apart. */
typedef struct {
    double *data;
    int64_t rows, columns, step;
} Grid;

static inline Matrix grid_as_matrix(const Grid *g) {
    return (Matrix){(const char *)g->data, DTYPE_FLOAT64, g->rows, g->columns, g->step, 1};
}

/* Long rows start on lines of the cache, an odd number apart so that they spread over its sets. */
static inline int64_t grid_step(int64_t columns) {
    return columns < 8 ? columns : ((columns + 7) & -8) | (columns > 32 ? 8 : 0);
}

/* A matrix, and what its LU factorization needs besides. It is square, except that lu_factor takes
 * any with more than LU_PANEL_COLUMNS rows. */
typedef struct {
    Grid grid;
    int64_t *pivots; /* one for each element of the diagonal */
    double *panel;   /* room for LU_PANEL_COLUMNS columns, of grid_step(rows) each */
} Lu;

#define LU_PANEL_COLUMNS 8

/* Overwrites the matrix with L below the diagonal and U on and above it, choosing the largest pivot
 * in each column. Step i swaps rows i and pivots[i]. Reports a zero pivot. */
int64_t lu_factor(const Lu *lu);

/* Overwrites b with the solution of A x = b. */
void lu_solve(const Lu *lu, const Grid *b);

/* The determinant of the row swaps: 1 or -1. */
double lu_parity(const Lu *lu);

/* The matrix of cofactors, det(A) inverse(A).T, which a singular matrix has too. */
void lu_cofactors(const Lu *lu, const Grid *out);

/* Overwrites a symmetric matrix, of which it reads the upper triangle, with the upper triangular U
 * for which A = U.T U. Reports the first leading minor that is not positive, and stops there. */
int64_t cholesky_factor(const Grid *a);

/* Overwrites the gradient of the lower factor in the grid, L, with that of L L.T. Uses the panel.
 */
void cholesky_gradient(const Lu *factor, const Grid *grad);

/* Overwrites b with the solution of T x = b, where T is the triangle of the float64 matrix that
 * `options` names. */
void triangular_solve(const Matrix *a, unsigned options, const Grid *b);

/* The same for one long right side, where reading the matrix is all the cost and it is therefore
 * not converted. x is contiguous and of the matrix's dtype, and `workspace` holds as many doubles.
 */
#define LONG_RIGHT_SIDE 48
void triangular_solve_vector(const Matrix *a, unsigned options, char *x, double *workspace);
