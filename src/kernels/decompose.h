/* eig, eigh, svd and qr, mostly by the routines that numpy.linalg would call. Only the CPU has this
 * kernel. */
#pragma once

#include "kernels/axes.h"
#include "kernels/kernel.h"

/* Fortran takes everything by address, and the length of each string at the end. In a routine whose
 * name starts with z, each array of doubles but those that are named as real holds pairs. In one
 * whose name starts with s, arrays hold floats. */
typedef const int64_t *FortranInt;
typedef void Geqrf(FortranInt m, FortranInt n, void *a, FortranInt a_step, void *scales, void *work,
                   FortranInt work_size, int64_t *info);
typedef void Orgqr(FortranInt m, FortranInt n, FortranInt k, void *a, FortranInt a_step,
                   const void *scales, void *work, FortranInt work_size, int64_t *info);
typedef void Syevd(const char *job, const char *triangle, FortranInt n, void *a, FortranInt a_step,
                   void *values, void *work, FortranInt work_size, int64_t *integers,
                   FortranInt integers_size, int64_t *info, size_t, size_t);
typedef void Gesdd(const char *job, FortranInt m, FortranInt n, void *a, FortranInt a_step,
                   void *values, void *u, FortranInt u_step, void *vh, FortranInt vh_step,
                   void *work, FortranInt work_size, int64_t *integers, int64_t *info, size_t);
typedef struct {
    void (*zheevd)(const char *job, const char *triangle, FortranInt n, double *a,
                   FortranInt a_step, double *real_values, double *work, FortranInt work_size,
                   double *real_work, FortranInt real_work_size, int64_t *integers,
                   FortranInt integers_size, int64_t *info, size_t, size_t);
    void (*zgesdd)(const char *job, FortranInt m, FortranInt n, double *a, FortranInt a_step,
                   double *real_values, double *u, FortranInt u_step, double *vh,
                   FortranInt vh_step, double *work, FortranInt work_size, double *real_work,
                   int64_t *integers, int64_t *info, size_t);
    void (*dgeev)(const char *left_job, const char *right_job, FortranInt n, double *a,
                  FortranInt a_step, double *real_parts, double *imaginary_parts, double *left,
                  FortranInt left_step, double *right, FortranInt right_step, double *work,
                  FortranInt work_size, int64_t *info, size_t, size_t);
    void (*zgeev)(const char *left_job, const char *right_job, FortranInt n, double *a,
                  FortranInt a_step, double *values, double *left, FortranInt left_step,
                  double *right, FortranInt right_step, double *work, FortranInt work_size,
                  double *real_work, int64_t *info, size_t, size_t);
    Syevd *ssyevd, *dsyevd;
    Gesdd *sgesdd, *dgesdd;
    Geqrf *sgeqrf, *dgeqrf, *zgeqrf;
    Orgqr *sorgqr, *dorgqr, *zungqr;
} LapackRoutines;

/* clang-format off */
#define FOR_LAPACK_ROUTINES(X)                                  \
    X(ssyevd) X(dsyevd) X(zheevd) X(sgesdd) X(dgesdd) X(zgesdd) \
    X(sgeqrf) X(dgeqrf) X(zgeqrf) X(sorgqr) X(dorgqr) X(zungqr) X(dgeev) X(zgeev)
/* clang-format on */

typedef enum {
    DECOMPOSE_EIGH,
    DECOMPOSE_SVD,
    DECOMPOSE_QR,
    DECOMPOSE_EIG,
    DECOMPOSE_REFLECTIONS /* qr, left packed */
} DecomposeKind;

#define MAX_FACTORS 3

/* One result of one matrix. With `is_vector` it is a single column. */
typedef struct {
    DType dtype;
    int64_t rows, columns;
    /* Where the routine leaves it in the workspace, in doubles, and how many elements lie between
     * its columns. */
    int64_t start, step;
    bool is_vector;
} FactorLayout;

/* The outcome is 1 if some matrix could not be decomposed. The results are then incomplete. */
typedef struct {
    DecomposeKind kind;
    bool wants_vectors;
    bool option;    /* the upper triangle for eigh, and square factors for svd and qr */
    bool any_signs; /* the vectors of eigh and of a reduced svd need not have LAPACK's */
    const LapackRoutines *lapack;
    Input in; /* not empty, and square for eig and eigh */
    char *out[MAX_FACTORS];
    double *workspace;
    int factor_count; /* this and the next are from plan_decompose */
    FactorLayout factors[MAX_FACTORS];
} DecomposeJob;

/* Completes the job, and returns the size of its workspace. */
int64_t plan_decompose(DecomposeJob *job);

extern Kernel kernel_decompose;
