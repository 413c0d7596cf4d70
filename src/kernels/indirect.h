/* Moving elements between a part and the places in a whole that a table of offsets names.
 *
 * Unlike the iterator, this walks the part in row-major order whatever the strides, so that the
 * last of several writes to one place wins and sums come out the same for every layout. */
#pragma once

#include "base/shape.h"
#include "kernels/combine.h"
#include "kernels/kernel.h"

/* One dimension of the part, and how far a step along it moves in each of the three arrays. */
typedef struct {
    int64_t size, whole_step, part_step, offsets_step;
} IndirectAxis;

typedef struct {
    int count;
    IndirectAxis axes[MAX_DIMS]; /* outermost first, and none of size 0 */
} IndirectWalk;

/* Adds an axis inside the others, as part of the last one if it can be. */
void indirect_append(IndirectWalk *walk, IndirectAxis axis);

typedef struct {
    char *to;
    const char *from;
    const int64_t *offsets; /* NULL, in a read, for a single 0 */
    /* The first offset from which the walk would leave the whole. A device reports any from there
     * on, and takes it as NOWHERE. The CPU looks only if `checks_offsets`. */
    int64_t limit;
    /* On the CPU, unless `raw_size` is 0, the offsets are a *raw index* along one dimension, which
     * has this size and stride. Another thread may be writing to it, so each value is checked as it
     * is used, and counts as 0 if it has left the range. It is contiguous along the last axis. */
    int64_t raw_size, raw_step;
    Combine combine; /* on a device, any but REPLACE needs elements of 4 or 8 bytes */
    bool checks_offsets;
    bool is_from_host; /* for a write of a single element on a device */
    IndirectWalk walk;
} IndirectJob;

/* From the whole to the part, and back. The outcome is whether the check of the offsets failed, and
 * then nothing has moved. */
extern Kernel kernel_indirect_read, kernel_indirect_write;
