/* Sorting, selecting and searching. NaN comes after every number, and the two zeros are equal. */
#pragma once

#include "kernels/kernel.h"

/* An element as an unsigned number with the same order, and where it came from. */
typedef struct {
    uint64_t key;
    int64_t index;
} Keyed;

typedef enum {
    FIRST_RANKS,   /* the first `count` elements of the order */
    ONE_RANK,      /* the one at `rank` */
    MEDIAN,        /* the lower middle one, or the first NaN */
    MODE,          /* the last of the most frequent ones, which are the smallest of several such */
    MEDIAN_OF_REAL /* the lower middle one of those that are not NaN */
} RankChoice;

typedef struct {
    RankChoice choice;
    int64_t count; /* of indices per slice: 1, unless the choice is FIRST_RANKS */
    int64_t rank;
    bool descending;
} Ranks;

/* The input is a contiguous [outer, length, inner], as in along_dim.h, and is not empty. */
typedef struct {
    const char *in;
    int64_t outer, length, inner;
    Ranks ranks;
    int64_t *indices; /* [outer, count, inner] */
    Keyed *workspace;
} RankJob;

#define LONGEST_WITHOUT_WORKSPACE 64

static inline int64_t rank_workspace_bytes(int64_t length) {
    return length <= LONGEST_WITHOUT_WORKSPACE ? 0 : 2 * length * sizeof(Keyed);
}

/* Equal elements keep their order. A slice takes O(length log length) at worst. */
extern Kernel kernel_rank;
/* Gives the stable lexicographic order of a [length, inner] matrix's rows, as `length` indices. */
extern Kernel kernel_order_rows;

typedef struct {
    const char *sorted; /* [rows, length] */
    const char *values; /* [rows, count] */
    int64_t *indices;   /* [rows, count] */
    int64_t rows, length, count;
    bool after_equals;
} SearchJob;

/* Where each value would be inserted in its row. */
extern Kernel kernel_search;
