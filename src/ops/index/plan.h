/* Places: the elements of a whole that index Variables name, arranged as a part.
 *
 * Reading the part and adding a part into zeros are each other's derivative. gather, scatter, the
 * index_* ops, advanced indexing and the values of sort are all built from those two. */
#pragma once

#include "ops/common/vjp.h"

#include "kernels/indirect.h"

#define NO_DIM (-1)

/* Each dimension of the part runs along one of the whole's, along one of the positions', or both.
 * An element of the part lies at its position, plus its index in the dimensions it runs along. */
typedef struct {
    Shape whole; /* borrowed */
    int ndim;
    int64_t sizes[MAX_DIMS];
    int8_t along[MAX_DIMS]; /* the whole's dimension, or NO_DIM */
    int first;              /* the part's dimension at which those of the positions begin */
    /* Owned and pinned, contiguous int64: offsets into the whole as if it were in row-major order.
     * They are in range, and are never the user's own index, which could change once it is checked.
     * On a CUDA device, an index out of range has become NOWHERE. */
    Variable *positions;
    /* The exception: unless this is NO_DIM, `positions` is still the user's index along this
     * dimension, which spares a copy. See RawIndex. */
    int raw_dim;
    bool was_saved; /* by a node, whose hooks may have replaced the positions */
    /* The whole holds only a neutral value at the places, which must not count in a tie. */
    bool starts_neutral;
} Places;

static inline Shape part_shape(const Places *places) {
    return (Shape){places->ndim, places->sizes};
}

/* Building places (plan_build.c). After success the caller owes places_release. */

typedef struct {
    PyObject *error; /* for an index that is out of range */
    bool wraps;      /* whether a negative index counts from the end */
    const char *op;  /* for a device to name, since it reports after the op has returned */
} IndexRule;

/* Raises unless the dtype is int32 or int64. */
bool check_index_dtype(const Variable *index, PyObject *error);

/* As for gather: the index has the part's shape, which fits in the whole's outside `dim`. */
bool places_of_elements(Places *places, Shape whole, int dim, Variable *index, IndexRule rule);

/* Replaces an index that is still the user's own with positions. */
bool places_settle(Places *places);

/* As for index_select: the index's dimensions take the place of the whole's from `dim` to
 * `dim + span`, in which it counts in row-major order. */
bool places_of_slices(Places *places, Shape whole, int dim, int span, Variable *index,
                      IndexRule rule);

/* An integer index for the dimension `dim`, or a mask for as many as it has from there. */
typedef struct {
    Variable *index;
    int dim;
} Subscript;

static inline bool is_mask(const Variable *index) {
    return index->dtype == DTYPE_BOOL || index->dtype == DTYPE_UINT8;
}

static inline int dims_indexed_by(const Variable *index) {
    return is_mask(index) ? index->ndim : 1;
}

/* As for x[i, :, mask]. There is at least one subscript, and they are in order and in range. */
bool places_of_subscripts(Places *places, Shape whole, const Subscript *subscripts, int count);

/* Raises unless the mask has the shape of the dimensions that it indexes. */
bool check_mask_fits(const Subscript *mask, Shape whole);

static inline void places_release(Places *places) {
    variable_unpin(places->positions);
    Py_DECREF(places->positions);
}

/* Moving elements, with no record (plan_move.c). */

Variable *places_read_values(Places *places, Variable *whole);
bool places_write_values(Places *places, Variable *whole, Variable *part, Combine combine);

/* For saved positions that a hook has made unfit. Returns NULL. */
void *fail_places_changed(void);

/* Using them (plan.c). These record themselves under the given derivative, and pass NULL on. */

/* The part of x, as a contiguous copy. The derivative's gradient is places_read_gradient. */
Variable *places_read(Places *places, Variable *x, const Derivative *derivative);

/* x with `part`, which has x's dtype and is broadcast, combined into the places: a copy, or x
 * itself. The derivative's gradient is places_write_gradient. */
Variable *places_write(Places *places, Variable *x, Variable *part, Combine combine, bool in_place,
                       const Derivative *derivative);

Variable *places_read_gradient(Backward *b);
Variable *places_write_gradient(Backward *b);

/* A number or a Variable with no dimensions, as a part to write to x. */
Variable *fill_value_for(const Variable *x, Variable *value);
