/* Turning the user's indices into places. Every index is checked here, before any is used:
 * at once on the CPU, and by a kernel that reports later on a CUDA device. */
#include "ops/index/plan.h"

#include "kernels/cpu/index/indirect_index.h"
#include "ops/common/dims.h"

bool check_index_dtype(const Variable *index, PyObject *error) {
    return index->dtype == DTYPE_INT64 || index->dtype == DTYPE_INT32 ||
           fail(error, "an index must have dtype int64 or int32, not %s", dtype_name(index->dtype));
}

static int64_t size_of_dims(Shape shape, int from, int to) {
    int64_t size = 1;
    for (int d = from; d < to && d < shape.ndim; d++)
        size *= shape.sizes[d];
    return size;
}

static Variable *positions_on_device(Variable *index, PositionsJob job, const char *op) {
    const bool is_readable = index->flags & IS_CONTIGUOUS &&
                             (index->dtype == DTYPE_INT64 || index->dtype == DTYPE_INT32);
    Variable *result = is_readable ? variable_new(DTYPE_INT64, index->device, shape_of(index), NULL)
                                   : copy_contiguous(index, DTYPE_INT64);
    if (!result || result->numel == 0)
        return result;
    const Variable *source = is_readable ? index : result;
    job.positions = (int64_t *)variable_fresh_data(result);
    job.index = variable_read(source);
    job.dtype = source->dtype;
    job.error =
        (DeferredError){AS_INDEX_ERROR, op, "index %S is out of bounds for dim %S with size %S"};
    if (!backends[index->device].indexing->positions(index->device, &job))
        Py_CLEAR(result);
    return result;
}

/* Turns an index for `span` dimensions from `dim` into positions, and consumes it. Unless it is on
 * a CUDA device it must be a private int64 copy. */
static Variable *to_positions(Variable *copy, Shape whole, int dim, int span, IndexRule rule) {
    if (!copy || copy->device == DEVICE_META)
        return copy;
    const int64_t size = size_of_dims(whole, dim, dim + span), count = copy->numel;
    const int64_t step = size_of_dims(whole, dim + span, whole.ndim);
    const int64_t lowest = rule.wraps ? -size : 0;
    if (UNLIKELY(copy->device != DEVICE_CPU)) {
        PositionsJob job = {
            .count = count, .lowest = lowest, .size = size, .step = step, .dim = dim};
        Py_SETREF(copy, positions_on_device(copy, job, rule.op));
        return copy;
    }
    int64_t *values = (int64_t *)variable_fresh_data(copy);
    for (int64_t i = 0; i < count; i++) {
        int64_t index = values[i];
        if (UNLIKELY(index < lowest || index >= size)) {
            Py_DECREF(copy);
            return fail(rule.error, "index %lld is out of bounds for dim %d with size %lld",
                        (long long)index, dim, (long long)size);
        }
        values[i] = (index < 0 ? index + size : index) * step;
    }
    return copy;
}

/* What to_positions takes. */
static Variable *consumable(Variable *index) {
    return device_is_cuda(index->device) ? variable_ref(index)
                                         : copy_contiguous(index, DTYPE_INT64);
}

static Variable *positions_of(Variable *index, Shape whole, int dim, int span, IndexRule rule) {
    return to_positions(consumable(index), whole, dim, span, rule);
}

/* Consumes the positions, which may be NULL. */
static bool begin_plan(IndexPlan *plan, Shape whole, Variable *positions) {
    plan->whole = whole;
    plan->ndim = plan->first = 0;
    plan->raw_dim = NO_DIM;
    plan->was_saved = plan->starts_neutral = false;
    plan->positions = positions;
    if (positions && variable_lock_layout(positions))
        return true;
    Py_XDECREF(positions);
    return false;
}

static void append_dim(IndexPlan *plan, int64_t size, int along) {
    plan->sizes[plan->ndim] = size;
    plan->along[plan->ndim++] = (int8_t)along;
}

/* Rows of an index from this length on repay being turned into offsets one by one. */
#define SHORTEST_RAW_ROW 64

static bool can_stay_raw(const Variable *index, Shape whole, int dim) {
    return index->numel >= SHORTEST_RAW_ROW && index->sizes[index->ndim - 1] >= SHORTEST_RAW_ROW &&
           index->device == DEVICE_CPU && index->dtype == DTYPE_INT64 &&
           index->flags & IS_CONTIGUOUS && dim < whole.ndim &&
           indices_are_below((const int64_t *)variable_read(index), index->numel, whole.sizes[dim]);
}

bool plan_settle(IndexPlan *plan) {
    if (plan->raw_dim == NO_DIM)
        return true;
    const Variable *index = plan->positions;
    const Shape whole = plan->whole;
    const int dim = plan->raw_dim;
    Variable *positions = variable_new(DTYPE_INT64, DEVICE_CPU, shape_of(index), NULL);
    if (!positions || !variable_lock_layout(positions)) {
        Py_XDECREF(positions);
        return false;
    }
    const RawIndex raw = {(const int64_t *)variable_read(index), whole.sizes[dim],
                          size_of_dims(whole, dim + 1, whole.ndim)};
    index_to_offsets((int64_t *)variable_fresh_data(positions), raw, index->numel);
    plan_release(plan);
    plan->positions = positions;
    plan->raw_dim = NO_DIM;
    return true;
}

bool plan_elements(IndexPlan *plan, Shape whole, int dim, Variable *index, IndexRule rule) {
    const bool is_raw = can_stay_raw(index, whole, dim);
    if (!begin_plan(plan, whole,
                    is_raw ? variable_ref(index) : positions_of(index, whole, dim, 1, rule)))
        return false;
    plan->raw_dim = is_raw ? dim : NO_DIM;
    for (int d = 0; d < index->ndim; d++)
        append_dim(plan, index->sizes[d], d == dim || d >= whole.ndim ? NO_DIM : d);
    return true;
}

/* The part has the whole's dimensions that are not indexed, with the positions' before `at`. */
static bool arrange_slices(IndexPlan *plan, Shape whole, Variable *positions, DimSet indexed,
                           int at) {
    if (!begin_plan(plan, whole, positions))
        return false;
    bool fits = check_ndim(whole.ndim - __builtin_popcountll(indexed) + positions->ndim);
    for (int d = 0; fits && d <= whole.ndim; d++) {
        if (d == at) {
            plan->first = plan->ndim;
            for (int p = 0; p < positions->ndim; p++)
                append_dim(plan, positions->sizes[p], NO_DIM);
        }
        if (d < whole.ndim && !(indexed & single_dim(d)))
            append_dim(plan, whole.sizes[d], d);
    }
    if (fits && checked_numel(part_shape(plan), DTYPE_BOOL) >= 0)
        return true;
    plan_release(plan);
    return false;
}

static DimSet dim_range(int dim, int span) {
    return all_dims(dim + span) & ~all_dims(dim);
}

bool plan_slices(IndexPlan *plan, Shape whole, int dim, int span, Variable *index, IndexRule rule) {
    return arrange_slices(plan, whole, positions_of(index, whole, dim, span, rule),
                          dim_range(dim, span) & all_dims(whole.ndim), dim);
}

bool check_mask_fits(const Subscript *mask, Shape whole) {
    return shape_equal(shape_of(mask->index),
                       (Shape){mask->index->ndim, whole.sizes + mask->dim}) ||
           fail(PyExc_IndexError, "a mask of shape %s does not match shape %s from dim %d on",
                SHAPE_TEXT(mask->index), shape_text(whole).text, mask->dim);
}

/* An integer index, for to_positions, that says the same as the subscript. */
static Variable *integer_index(const Subscript *subscript, Shape whole) {
    Variable *index = subscript->index;
    if (!is_mask(index))
        return consumable(index);
    return check_mask_fits(subscript, whole) ? op_nonzero_positions(index) : NULL;
}

static bool check_broadcastable(const Variable *a, const Variable *b) {
    int64_t sizes[MAX_DIMS];
    int ndim = 0;
    return (shape_broadcast(sizes, &ndim, shape_of(a)) &&
            shape_broadcast(sizes, &ndim, shape_of(b))) ||
           fail(PyExc_IndexError, "indices of shapes %s and %s cannot be broadcast together",
                SHAPE_TEXT(a), SHAPE_TEXT(b));
}

/* NOWHERE, which is -1, stays what it is. */
INTEGER_KERNEL(positions_sum_kernel, 2, a + 1 && b + 1 ? a + b : -1);

/* Those on the CPU join those on a CUDA device. */
static Variable *add_positions(Variable *a, Variable *b) {
    if (!device_is_cuda(a->device) && !device_is_cuda(b->device))
        return op_add(a, b);
    Variable *near = a->device == DEVICE_CPU ? a : b, *far = near == a ? b : a;
    near = near->device == DEVICE_CPU ? op_to(near, DTYPE_INT64, far->device) : variable_ref(near);
    if (near)
        Py_SETREF(near, map_new(&positions_sum_kernel, DTYPE_INT64, (Variable *[]){near, far}));
    return near;
}

/* The sum of each subscript's positions. As in NumPy, indices that broadcast to nothing may be
 * out of range. */
static Variable *combined_positions(Shape whole, const Subscript *subscripts, int count) {
    const IndexRule rule = {PyExc_IndexError, .wraps = true, .op = "index"};
    bool is_empty = false;
    for (int i = 0; i < count; i++)
        is_empty |= subscripts[i].index->numel == 0;
    Variable *sum = NULL;
    for (const Subscript *s = subscripts; s < subscripts + count; s++) {
        Variable *next = integer_index(s, whole);
        if (!is_empty)
            next = to_positions(next, whole, s->dim, dims_indexed_by(s->index), rule);
        else if (next && device_is_cuda(next->device)) /* it is still the user's own */
            Py_SETREF(next, copy_contiguous(next, DTYPE_INT64));
        if (next && sum)
            Py_SETREF(next, check_broadcastable(sum, next) ? add_positions(sum, next) : NULL);
        Py_XSETREF(sum, next);
        if (!sum)
            return NULL;
    }
    return sum;
}

bool plan_subscripts(IndexPlan *plan, Shape whole, const Subscript *subscripts, int count) {
    DimSet indexed = 0;
    int at = subscripts[0].dim;
    for (int i = 0; i < count; i++) {
        indexed |= dim_range(subscripts[i].dim, dims_indexed_by(subscripts[i].index));
        if (i &&
            subscripts[i].dim != subscripts[i - 1].dim + dims_indexed_by(subscripts[i - 1].index))
            at = 0; /* subscripts that stand apart send their dimensions to the front */
    }
    return arrange_slices(plan, whole, combined_positions(whole, subscripts, count), indexed, at);
}
