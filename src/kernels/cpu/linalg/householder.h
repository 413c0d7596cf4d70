/* The QR decomposition of a real matrix with few rows or columns, for which LAPACK spends its time
 * on calls and on guarding the range. The layout and the signs are those of geqrf and orgqr. */
#pragma once

#include <stdint.h>

/* Of the smaller side. */
#define HOUSEHOLDER_SIDE 12

/* Its columns are contiguous, and follow each other. */
typedef struct {
    double *data;
    int64_t rows, columns;
    double *scales; /* one for each reflection */
} Reflections;

/* Leaves R on and above the diagonal, and the reflections below. Returns how many columns it did,
 * which is up to one whose squares leave the range. */
int64_t find_reflections(const Reflections *a);

/* Overwrites the first `count` reflections, and any further columns, with their product. */
void multiply_reflections(const Reflections *q, int64_t count);
