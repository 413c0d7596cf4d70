/* The moves of indirect.h, led by an index along one dimension in place of a table of offsets. */
#pragma once

#include "kernels/indirect.h"

/* Another thread may be writing to the values, so each is checked again as it is used, and counts
 * as 0 if it has left the range. They are contiguous along the walk's innermost axis. */
typedef struct {
    const int64_t *values;
    int64_t size, step; /* of the whole's dimension, which is not empty */
} RawIndex;

bool indices_are_below(const int64_t *values, int64_t count, int64_t size);

void index_to_offsets(int64_t *offsets, RawIndex index, int64_t count);

void indirect_read_by_index(const IndirectWalk *walk, DType dtype, char *part, const char *whole,
                            RawIndex index);

void indirect_write_by_index(const IndirectWalk *walk, DType dtype, Combine combine, char *whole,
                             const char *part, RawIndex index);
