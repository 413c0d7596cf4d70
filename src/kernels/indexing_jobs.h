/* The arguments of device_indexing.h that go to kernels as they are. NVRTC compiles this too. */
#pragma once

#include "base/dtype.h"
#include "kernels/deferred_error.h"

/* The position that stands for an index out of range. It reads as 0, and is never written to. */
#define NOWHERE (-1)

/* Each index from `lowest` to below `size` gives index * step, after wrapping if it is negative. */
typedef struct {
    int64_t *positions;
    const char *index; /* may be the same memory */
    DType dtype;
    int64_t count, lowest, size, step, dim;
    DeferredError error; /* shows the index, dim and the size */
} PositionsJob;

/* out[i * out_step] becomes, or grows by, positions[i] / step % size * scale. NOWHERE stays. */
typedef struct {
    int64_t *out;
    const int64_t *positions;
    int64_t count, out_step, step, size, scale;
    bool adds;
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

/* Finding the bytes that are not 0 takes two passes over a mask, in so many stretches. */
#define MAX_STRETCHES 1024

typedef struct {
    const uint8_t *mask;
    int64_t count, stretches;
    int64_t *tallies;   /* one for each stretch, which the first pass writes */
    int64_t *positions; /* NULL in the first pass */
} NonzeroJob;
