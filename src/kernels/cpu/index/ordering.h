/* Sorting, selecting and searching. NaN comes after every number, and the two zeros are equal. */
#pragma once

#include "base/dtype.h"

/* An element as an unsigned number with the same order, and where it came from. */
typedef struct {
    uint64_t key;
    int64_t index;
} Keyed;

typedef enum {
    FIRST_RANKS,   /* the first `count` elements of the order */
    ONE_RANK,      /* the one at `rank` */
    MEDIAN,        /* the lower middle one, or the first NaN */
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
    DType dtype;
    int64_t outer, length, inner;
    int64_t *indices; /* [outer, count, inner] */
    Keyed *scratch;   /* 2 * length */
} RankJob;

/* Equal elements keep their order. A slice takes O(length log length) at worst. */
void find_ranks(const RankJob *job, Ranks ranks);

typedef struct {
    const char *sorted; /* [rows, length] */
    const char *values; /* [rows, count] */
    int64_t *indices;   /* [rows, count] */
    int64_t rows, length, count;
    bool after_equals;
} SearchJob;

/* Where each value would be inserted in its row. */
void search_sorted(const SearchJob *job, DType dtype);
