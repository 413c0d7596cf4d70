/* The rows of a table that pairs of indices put into bags, in float32 and float64. No step copies
 * out the rows of all pairs. */
#pragma once

#include "kernels/kernel.h"

typedef enum {
    ADD_ROWS,      /* out[to[i]] += other[i] * in[from[i]] */
    MULTIPLY_ROWS, /* out[i] = dot(in[from[i]], other[to[i]]) */
    /* out[to[i]] = the `from` of each column's first NaN or largest element, as int64.
     * `to` never falls. The CPU keeps the maxima in `other`. */
    FIND_LARGEST_ROWS,
} BagStep;

/* The arrays are contiguous, no size is 0, and `out` begins as zeros. */
typedef struct {
    BagStep step;
    int64_t pairs, width, from_rows, to_rows;
    const int64_t *from, *to;
    const char *in;
    char *other, *out;
} BagJob;

/* A pair with an index out of range names nothing. */
static inline bool is_pair_used(const BagJob *job, int64_t i) {
    return (uint64_t)job->from[i] < (uint64_t)job->from_rows &&
           (uint64_t)job->to[i] < (uint64_t)job->to_rows;
}

static inline double bag_nanoseconds(const BagJob *job) {
    return job->pairs * (2 + 0.1 * job->width);
}

extern Kernel kernel_bags;

/* Numbers `count` indices by the bag that they lie in, given where the bags begin. */
typedef struct {
    int64_t count, bags;
    const int64_t *offsets;
    int64_t *out;
} BagOffsetsJob;

/* The outcome is whether the offsets fail to rise from 0 to at most `count`. */
extern Kernel kernel_bag_offsets;
