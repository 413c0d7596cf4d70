/* The eigenvalues or singular values of a small real matrix. Its vectors are optional, and their
 * signs may not be LAPACK's. Each function returns false for a rare matrix that needs LAPACK's
 * care, and has then written to nothing but the values. */
#pragma once

#include <stdbool.h>

#define SMALL_SPECTRUM_SIDE 12

/* Ascending. The matrix has contiguous columns, of which one triangle is read. The vectors
 * are contiguous columns too, and may take its place. */
bool small_eigenvalues(const double *a, int n, bool reads_upper, double *values, double *vectors);

/* Descending. Unless u is NULL, it and vh get the reduced factors, with contiguous columns. */
bool small_singular_values(const double *a, int m, int n, double *values, double *u, double *vh);
