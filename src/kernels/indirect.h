/* Moving elements between a part and the places in a whole that a table of offsets names.
 *
 * Unlike the iterator, this walks the part in row-major order whatever the strides, so that the
 * last of several writes to one place wins and sums come out the same for every layout. */
#pragma once

#include "base/dtype.h"
#include "base/shape.h"
#include "kernels/combine.h"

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

void indirect_read(const IndirectWalk *walk, DType dtype, char *part, const char *whole,
                   const int64_t *offsets);

void indirect_write(const IndirectWalk *walk, DType dtype, Combine combine, char *whole,
                    const char *part, const int64_t *offsets);
