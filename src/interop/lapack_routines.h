/* The routines of the LAPACK that NumPy has loaded, for matrices so small that a call through
 * numpy.linalg would cost more than the work. */
#pragma once

#include "variable/errors.h"

#include "base/compiler.h"

/* Fortran takes everything by address, and the length of each string at the end. */
typedef const int64_t *FortranInt;
typedef struct {
    void (*dsyevd)(const char *job, const char *triangle, FortranInt n, double *a,
                   FortranInt a_step, double *values, double *work, FortranInt work_size,
                   int64_t *integers, FortranInt integers_size, int64_t *info, size_t, size_t);
    void (*dgesdd)(const char *job, FortranInt m, FortranInt n, double *a, FortranInt a_step,
                   double *values, double *u, FortranInt u_step, double *vh, FortranInt vh_step,
                   double *work, FortranInt work_size, int64_t *integers, int64_t *info, size_t);
    void (*dgeqrf)(FortranInt m, FortranInt n, double *a, FortranInt a_step, double *scales,
                   double *work, FortranInt work_size, int64_t *info);
    void (*dorgqr)(FortranInt m, FortranInt n, FortranInt k, double *a, FortranInt a_step,
                   const double *scales, double *work, FortranInt work_size, int64_t *info);
} LapackRoutines;

/* Imports NumPy at first. The routines are NULL if it was built with a LAPACK of unknown names. */
MUST_CHECK bool find_lapack_routines(const LapackRoutines **routines);
