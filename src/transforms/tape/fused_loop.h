/* A fused loop: several steps that take turns on a block of rows, so that what one writes is still
 * in the first-level cache when the next reads it. */
#pragma once

#include "kernels/along_dim.h"
#include "kernels/map_job.h"

typedef enum {
    MEMBER_RUN,    /* an elementwise step that is one call of its loop */
    MEMBER_MAP,    /* any other, which is cut along its outermost axis */
    MEMBER_SLICES, /* a DimJob, which is cut along its outer axis */
    MEMBER_SUM,    /* a DimJob that adds up all the rows */
} MemberKind;

/* The operands are in a MapJob's order, or in this one. */
enum { DIM_OUT, DIM_IN, DIM_OTHER, DIM_INDICES };

typedef struct {
    char *data;    /* of the first row, or NULL if it is absent or local */
    int64_t pitch; /* bytes from one row to the next */
    /* A local exists for only one block at a time, this far into a thread's scratch memory. */
    int64_t local;
} FusedOperand;

#define NOT_LOCAL (-1)

typedef struct {
    MemberKind kind;
    DType dtype;
    const void *job; /* of the whole step. Its pointers are not used */
    int64_t per_row; /* indices along the axis that is cut */
    int64_t first_sum;
    FusedOperand operands[MAX_OPERANDS];
} Member;

/* Threads share pieces, each of which has sums of its own, so that no result depends on them. */
typedef struct {
    int64_t rows, block_rows, piece_rows; /* each piece is whole blocks */
    double nanoseconds;
    int max_threads;
    char *workspace; /* the sums of each piece, and then the scratch memory of each thread */
    int64_t sum_bytes, scratch_bytes; /* of one of those */
    int member_count;
    Member members[];
} FusedJob;

extern const Kernel kernel_fused;
