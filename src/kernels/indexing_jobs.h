/* The jobs of indexing.h that go to a CUDA device as they are. NVRTC compiles this too. */
#pragma once

#include "base/dtype.h"
#include "kernels/deferred_error.h"

/* The position that stands for an index out of range. It reads as 0, and is never written to. */
#define NOWHERE (-1)

/* Each index from `lowest` to below `size` gives index * step, after wrapping if it is negative. */
typedef struct {
    int64_t *positions; /* on the CPU, NULL to check the index and no more */
    const char *index;  /* int32 or int64 */
    int64_t count, lowest, size, step, dim;
    int64_t bad_index;   /* the first, which the CPU leaves here */
    DeferredError error; /* shows the index, dim and the size */
} PositionsJob;

#define MAX_COORDINATES 64

/* Splits row-major positions in a shape into a row of coordinates each. With `sums`, a position
 * gives one number instead: its offset in the strides, or NOWHERE if it was that. */
typedef struct {
    int64_t *out;
    const int64_t *positions;
    int64_t count;
    int ndim; /* at least 1 */
    bool sums;
    struct {
        int64_t size, stride;
    } dims[MAX_COORDINATES];
} CoordinatesJob;

/* A matrix that goes into each row of the result from the column `start`. */
typedef struct {
    const char *data;
    int64_t start, columns, row_step, column_step;
} JoinPiece;

#define JOIN_PIECES 64

typedef struct {
    char *out;
    int64_t rows, columns, count;
    JoinPiece pieces[JOIN_PIECES];
} JoinJob;

/* Zeros one side of a diagonal, which is from -rows to columns, in each matrix. */
typedef struct {
    char *data;
    int64_t count, rows, columns, diagonal;
    bool keeps_upper;
} TriangleJob;

/* Finding the bytes that are not 0 takes two passes over a mask, on a device in stretches. */
#define MAX_STRETCHES 1024

typedef struct {
    const uint8_t *mask;
    int64_t count, stretches, total; /* the first pass gives the second its total */
    int64_t *tallies;   /* on a device, one for each stretch, which the first pass writes */
    int64_t *positions; /* NULL in the first pass */
} NonzeroJob;
