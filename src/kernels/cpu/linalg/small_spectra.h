/* The eigenvalues or singular values of a small real matrix, without its vectors. Each function
 * leaves the matrix as it is, and returns false for a rare one that needs LAPACK's care. */
#pragma once

#include <stdbool.h>

#define SMALL_SPECTRUM_SIDE 12

/* Ascending. The matrix has contiguous columns, of which one triangle is read. */
bool small_eigenvalues(const double *a, int n, bool reads_upper, double *values);

/* Descending. */
bool small_singular_values(const double *a, int m, int n, double *values);
