/* An IndexPlan: the *places* of a whole that index Variables name, arranged as a part.
 *
 * Reading the part and adding a part into zeros are each other's derivative. gather, scatter, the
 * index_* ops, advanced indexing and the values of sort are all built from those two. */
#pragma once

#include "ops/common/vjp.h"

#include "kernels/indexing.h"
#include "ops/common/jvp.h"

#define NO_DIM (-1)

/* Each dimension of the part runs along one of the whole's, along one of the positions', or both.
 * An element of the part lies at its position, plus its index in the dimensions it runs along. */
typedef struct {
    Shape whole; /* borrowed */
    int ndim;
    int64_t sizes[MAX_DIMS];
    int8_t along[MAX_DIMS]; /* the whole's dimension, or NO_DIM */
    int first;              /* the part's dimension at which those of the positions begin */
    /* Owned and locked, contiguous int64: offsets into the whole as if it were in row-major order.
     * They are in range, and are never the user's own index, which could change once it is checked.
     * On a CUDA device, an index out of range has become NOWHERE. */
    Variable *positions;
    /* The exception: unless this is NO_DIM, `positions` is still the user's index along this
     * dimension, which spares a copy. See IndirectJob. */
    int raw_dim;
    bool was_saved; /* by a node, whose hooks may have replaced the positions */
    /* The whole holds only a neutral value at the places, which must not count in a tie. */
    bool starts_neutral;
} IndexPlan;

static inline Shape part_shape(const IndexPlan *plan) {
    return (Shape){plan->ndim, plan->sizes};
}

/* Building a plan (plan_build.c). After success the caller owes plan_release. */

typedef struct {
    PyObject *error;   /* for an index that is out of range */
    bool wraps;        /* whether a negative index counts from the end */
    const char *op;    /* for a device to name, since it reports after the op has returned */
    bool may_stay_raw; /* for plan_elements: no node will save the index, and no write changes it */
} IndexRule;

/* Raises unless the dtype is int32 or int64. */
bool check_index_dtype(const Variable *index, PyObject *error);

/* As for gather: the index has the part's shape, which fits in the whole's outside `dim`. */
bool plan_elements(IndexPlan *plan, const Variable *whole, int dim, Variable *index,
                   IndexRule rule);

/* As for index_select: the index's dimensions take the place of the whole's from `dim` to
 * `dim + span`, in which it counts in row-major order. */
bool plan_slices(IndexPlan *plan, Shape whole, int dim, int span, Variable *index, IndexRule rule);

/* An integer index for the dimension `dim`, or a mask for as many as it has from there. */
typedef struct {
    Variable *index;
    int dim;
    bool
        is_integer; /* in each sample of vmap, so it has no say in the order of the result's dims */
} Subscript;

static inline bool is_mask(const Variable *index) {
    return index->dtype == DTYPE_BOOL || index->dtype == DTYPE_UINT8;
}

static inline int dims_indexed_by(const Variable *index) {
    return is_mask(index) ? index->ndim : 1;
}

/* As for x[i, :, mask]. There is at least one subscript, and they are in order and in range. */
bool plan_subscripts(IndexPlan *plan, Shape whole, const Subscript *subscripts, int count);

/* Raises unless the mask has the shape of the dimensions that it indexes. */
bool check_mask_fits(const Subscript *mask, Shape whole);

static inline void plan_release(IndexPlan *plan) {
    variable_unlock_layout(plan->positions);
    Py_DECREF(plan->positions);
}

/* Ends an op: releases the plan and the part, which may be NULL, and gives the result. */
static inline Variable *plan_finish(IndexPlan *plan, Variable *part, Variable *result) {
    Py_XDECREF(part);
    plan_release(plan);
    return result;
}

/* Moving elements, with no record (plan_move.c). The positions take the place of the plan's. */

Variable *index_read_values(const IndexPlan *plan, Variable *whole, Variable *positions);
bool index_write_values(const IndexPlan *plan, Variable *whole, Variable *part, Variable *positions,
                        Combine combine);

/* Row-major positions in `shape` as a row of coordinates each, or as offsets given strides. */
Variable *split_positions(Variable *positions, Shape shape, const int64_t *strides);

/* For saved positions that a hook has made unfit. Returns NULL. */
void *fail_plan_changed(void);

/* Using a plan (plan.c). These pass NULL on. Their ops take the positions as their last input. */

/* The part of x, as a contiguous copy. The op is an INDEX_READ. */
Variable *index_read(IndexPlan *plan, Variable *x, const Primitive *op);

/* x with `part`, which has x's dtype and is broadcast, combined into the places: a copy, or x
 * itself. The op is an INDEX_WRITE. */
Variable *index_write(IndexPlan *plan, Variable *x, Variable *part, Combine combine, bool in_place,
                      const Primitive *op);

#define INDEX_OP(name, vjp, forward, rule) \
    {name, vjp, forward, .jvp = rule, .constant_inputs = 1, .save = save_plan}
#define INDEX_READ(name) INDEX_OP(name, index_read_vjp, index_read_forward, linear_jvp)
#define INDEX_WRITE(name) INDEX_OP(name, index_write_vjp, index_write_forward, index_write_jvp)

Variable *index_read_forward(FORWARD_ARGUMENTS), *index_write_forward(FORWARD_ARGUMENTS);
Variable *index_read_vjp(Backward *b), *index_write_vjp(Backward *b);
Variable *index_write_jvp(Forward *f);
bool save_plan(SAVE_ARGUMENTS);

/* A number or a Variable with no dimensions, as a part to write to x. */
Variable *fill_value_for(const Variable *x, Variable *value);
