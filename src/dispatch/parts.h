/* Working through a large input in parts, where a kernel needs a contiguous copy of it. The copies
 * then stay in the cache, and a sliding or expanded input is never written out whole. */
#pragma once

#include "dispatch/copy.h"

/* A copy of up to LARGEST_COPY elements is made whole. Otherwise the input is cut into parts of
 * about PART_ELEMENTS, or into MAX_PARTS that are cut again. */
#define LARGEST_COPY 262144
#define PART_ELEMENTS 65536
#define MAX_PARTS 16

static inline bool is_copied_whole(const Variable *x) {
    return x->numel <= LARGEST_COPY || x->device != DEVICE_CPU;
}

/* The outermost dimension that is longer than 1 and not among `uncut`, or -1. */
static inline int dim_to_cut(const Variable *x, DimSet uncut) {
    for (int d = 0; d < x->ndim; d++)
        if (x->sizes[d] > 1 && !(uncut & single_dim(d)))
            return d;
    return -1;
}

static inline int64_t part_length(const Variable *x, int dim) {
    return (x->sizes[dim] - 1) / smaller(MAX_PARTS, x->numel / PART_ELEMENTS) + 1;
}

/* The part from `start` on, with no history. An expanded input can take any length of time, so this
 * is also where Ctrl-C stops the work. */
static inline Variable *part_from(Variable *x, int dim, int64_t start) {
    if (PyErr_CheckSignals() < 0)
        return NULL;
    int64_t sizes[MAX_DIMS];
    memcpy(sizes, x->sizes, x->ndim * sizeof *sizes);
    sizes[dim] = smaller(part_length(x, dim), x->sizes[dim] - start);
    return variable_alias_as(x, (Shape){x->ndim, sizes}, strides_of(x),
                             x->offset + start * strides_of(x)[dim]);
}

/* Copies a part's fresh result into that of the whole. */
static inline bool put_part(Variable *whole, int dim, int64_t start, Variable *part) {
    const Part place = {whole, shape_of(part), strides_of(whole), start * strides_of(whole)[dim]};
    return copy_part(UPDATE, &place, &(Part){part, shape_of(part), strides_of(part), 0});
}
