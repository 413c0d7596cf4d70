/* The same work on each of a batch of square floating or complex matrices. The arithmetic is in
 * double precision, but for a long real triangular system with one right side. Only the CPU has
 * this kernel. */
#pragma once

#include "kernels/axes.h"
#include "kernels/kernel.h"

typedef enum {
    FACTORIZE_SOLVE,       /* out = inverse(a) b, or without b the inverse itself */
    FACTORIZE_CHOLESKY,    /* the lower factor, from the lower triangle */
    FACTORIZE_DETERMINANT, /* with `logs`, `out` takes only the signs */
    FACTORIZE_COFACTORS,
    FACTORIZE_CHOLESKY_GRADIENT, /* of a real matrix, from its lower factor a and that one's, b */
} FactorizeKind;

/* A system's matrix is GENERAL, or one of its triangles. With VECTORS, each right side is the last
 * dimension of b alone. */
enum { LOWER = 0, UPPER = 1, UNIT_DIAGONAL = 2, GENERAL = 8, VECTORS = 16 };

/* A *fault* is the position, from 1, of a general system's first zero pivot, or the order of the
 * first leading minor that stops Cholesky. It leaves a result that is not finite. */
typedef struct {
    FactorizeKind kind;
    unsigned system;
    bool reports_fault; /* then the outcome is 1 if there is any */
    int batch_ndim;     /* of `out`. The batches of a and b expand to its own */
    int64_t n, k;       /* the order, and the columns of a solution or of the cofactors */
    Input a, b;         /* the second has no data if there are no right sides */
    Output out;         /* contiguous and not empty */
    char *logs;         /* NULL, or the logarithm of each determinant's magnitude */
    int32_t *info;      /* NULL, or for each of a's own matrices its fault or 0 */
    char *workspace;
    int64_t count, threads, bytes_each; /* from plan_factorize */
    int64_t fault, fault_position; /* left with an outcome of 1: the first among a's matrices */
} FactorizeJob;

/* Completes the job. Returns the size of its workspace, and gives a rough time on one thread. */
int64_t plan_factorize(FactorizeJob *job, double *nanoseconds);

extern Kernel kernel_factorize;
