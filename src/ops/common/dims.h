/* Checking the dimensions that a user names. */
#pragma once

#include "ops/op.h"

/* Counts a negative dimension from the end. With no dimensions, 0 and -1 are allowed and mean 0. */
static inline bool wrap_dim(int64_t dim, int ndim, int *result) {
    int count = ndim ? ndim : 1;
    *result = (int)(dim < 0 ? dim + count : dim);
    return LIKELY(dim >= -count && dim < count) ||
           fail(PyExc_IndexError, "dim %lld is out of range [%d, %d]", (long long)dim, -count,
                count - 1);
}

/* For a dim from wrap_dim. */
static inline int64_t size_at(const Variable *x, int dim) {
    return x->ndim ? x->sizes[dim] : 1;
}

static inline bool wrap_dims(Ints dims, int ndim, DimSet *result) {
    *result = 0;
    for (int i = 0, dim; i < dims.count; i++) {
        if (!wrap_dim(dims.values[i], ndim, &dim))
            return false;
        if (*result & single_dim(dim))
            return fail(PyExc_RuntimeError, "dim %d appears more than once", dim);
        *result |= single_dim(dim);
    }
    *result &= all_dims(ndim);
    return true;
}

/* The `dim: Ints | None` of a reduction, where None and () both mean every dimension. */
static inline bool reduced_dims(const Argument *dims, int ndim, DimSet *result) {
    *result = all_dims(ndim);
    return dims->is_none || dims->ints.count == 0 || wrap_dims(dims->ints, ndim, result);
}

static inline bool check_ndim(int ndim) {
    return ndim <= MAX_DIMS ||
           fail(PyExc_RuntimeError, "a Variable can have at most %d dimensions", MAX_DIMS);
}

/* Copies the sizes, with a -1 replaced by the one that fits. False, with no exception, unless they
 * multiply to `numel`. */
static inline bool resolve_sizes(Shape wanted, int64_t numel, int64_t *sizes) {
    int unknown = -1;
    for (int d = 0; d < wanted.ndim; d++)
        if (UNLIKELY((sizes[d] = wanted.sizes[d]) == -1) && unknown < 0)
            sizes[unknown = d] = 1;
    const int64_t known = shape_checked_numel((Shape){wanted.ndim, sizes});
    if (unknown < 0)
        return known == numel;
    return known > 0 && (sizes[unknown] = numel / known) * known == numel;
}

/* How many elements a reduction over `dims` folds into one. */
static inline int64_t reduced_count(Shape shape, DimSet dims) {
    int64_t count = 1;
    for (int d = 0; d < shape.ndim; d++)
        if (dims & single_dim(d))
            count *= shape.sizes[d];
    return count;
}

/* Counts a negative index from the end of the dimension. */
static inline bool wrap_index(int64_t *index, const Variable *x, int dim) {
    int64_t size = x->sizes[dim];
    if (UNLIKELY(*index < -size || *index >= size))
        return fail(PyExc_IndexError, "index %lld is out of bounds for dim %d with size %lld",
                    (long long)*index, dim, (long long)size);
    *index += *index < 0 ? size : 0;
    return true;
}
