/* Turning the user's indices into an IndexPlan. Every index is checked here, before any is used:
 * at once on the CPU, and by a kernel that reports later on a CUDA device. */
#include "ops/index/plan.h"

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

/* For an index into `span` dimensions of the whole, from `dim`. */
typedef struct {
    Shape whole;
    int dim, span;
    IndexRule rule;
    bool stays_raw; /* then the result is an alias of the index, which is only checked */
} PositionsParams;

static Variable *positions_forward(FORWARD_ARGUMENTS) {
    const PositionsParams *p = params;
    Variable *result = p->stays_raw
                           ? variable_alias(in[0])
                           : variable_new(DTYPE_INT64, in[0]->device, shape_of(in[0]), NULL);
    if (!result || result->numel == 0)
        return result;
    const int64_t size = size_of_dims(p->whole, p->dim, p->dim + p->span);
    PositionsJob job = {
        .count = result->numel,
        .lowest = p->rule.wraps ? -size : 0,
        .size = size,
        .step = size_of_dims(p->whole, p->dim + p->span, p->whole.ndim),
        .dim = p->dim,
        .error = {AS_INDEX_ERROR, p->rule.op, "index %S is out of bounds for dim %S with size %S"}};
    Variable *index = contiguous_values(in[0], in[0]->dtype);
    int64_t is_outside;
    bool found =
        index && launch(&(Launch){&kernel_positions, index->device, index->dtype, &job,
                                  ACCESSES(reads(index, &job.index),
                                           fills(p->stays_raw ? NULL : result, &job.positions)),
                                  .outcome = &is_outside});
    Py_XDECREF(index);
    if (found && is_outside)
        found = fail(p->rule.error, "index %lld is out of bounds for dim %d with size %lld",
                     (long long)job.bad_index, p->dim, (long long)size);
    return result_if(found, result);
}

/* The index is int32 or int64, or else empty. */
static Variable *positions_of(Variable *index, const PositionsParams *params) {
    static const Primitive op = {"index_positions", .forward = positions_forward};
    return apply_to(&op, index, params);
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

static bool can_stay_raw(const Variable *index, const Variable *whole) {
    return index->numel >= SHORTEST_RAW_ROW && index->sizes[index->ndim - 1] >= SHORTEST_RAW_ROW &&
           index->device == DEVICE_CPU && index->dtype == DTYPE_INT64 &&
           index->flags & IS_CONTIGUOUS && whole->device == DEVICE_CPU && whole->ndim;
}

bool plan_elements(IndexPlan *plan, const Variable *whole, int dim, Variable *index,
                   IndexRule rule) {
    const bool is_raw = rule.may_stay_raw && can_stay_raw(index, whole);
    const PositionsParams params = {shape_of(whole), dim, 1, rule, is_raw};
    if (!begin_plan(plan, params.whole, positions_of(index, &params)))
        return false;
    plan->raw_dim = is_raw ? dim : NO_DIM;
    for (int d = 0; d < index->ndim; d++)
        append_dim(plan, index->sizes[d], d == dim || d >= whole->ndim ? NO_DIM : d);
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
    return arrange_slices(plan, whole,
                          positions_of(index, &(PositionsParams){whole, dim, span, rule, false}),
                          dim_range(dim, span) & all_dims(whole.ndim), dim);
}

bool check_mask_fits(const Subscript *mask, Shape whole) {
    return shape_equal(shape_of(mask->index),
                       (Shape){mask->index->ndim, whole.sizes + mask->dim}) ||
           fail(PyExc_IndexError, "a mask of shape %s does not match shape %s from dim %d on",
                SHAPE_TEXT(mask->index), shape_text(whole).text, mask->dim);
}

/* With `is_unused`, only the shape of the positions matters, and the index is not checked. */
static Variable *subscript_positions(const Subscript *s, Shape whole, bool is_unused) {
    const PositionsParams params = {whole,
                                    s->dim,
                                    dims_indexed_by(s->index),
                                    {PyExc_IndexError, .wraps = true, .op = "index"},
                                    false};
    if (!is_mask(s->index))
        return is_unused ? op_zeros(shape_of(s->index), DTYPE_INT64, s->index->device)
                         : positions_of(s->index, &params);
    Variable *found = check_mask_fits(s, whole) ? op_nonzero_positions(s->index) : NULL;
    if (s->dim + params.span < whole.ndim)
        Py_XSETREF(found, positions_of(found, &params));
    return found;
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
    static const Primitive op = {"add_positions", .kernel = &positions_sum_kernel};
    if (!device_is_cuda(a->device) && !device_is_cuda(b->device))
        return op_add(a, b);
    Variable *near = a->device == DEVICE_CPU ? a : b, *far = near == a ? b : a;
    near = near->device == DEVICE_CPU ? op_to(near, DTYPE_INT64, far->device) : variable_ref(near);
    Py_XSETREF(near, apply_binary(&op, near, far));
    return near;
}

/* The sum of each subscript's positions. As in NumPy, indices that broadcast to nothing may be
 * out of range. */
static Variable *combined_positions(Shape whole, const Subscript *subscripts, int count) {
    bool is_empty = false;
    for (int i = 0; i < count; i++)
        is_empty |= subscripts[i].index->numel == 0;
    Variable *sum = NULL;
    for (const Subscript *s = subscripts; s < subscripts + count; s++) {
        Variable *next = subscript_positions(s, whole, is_empty);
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
    int at = 0, end = NO_DIM, integers = 0; /* `end` counts only the dims that the integers leave */
    for (const Subscript *s = subscripts; s < subscripts + count; s++) {
        indexed |= dim_range(s->dim, dims_indexed_by(s->index));
        const int dim = s->dim - integers;
        integers += s->is_integer;
        if (s->is_integer)
            continue;
        /* Subscripts that stand apart send their dimensions to the front. */
        at = end == NO_DIM ? s->dim : dim == end ? at : 0;
        end = dim + dims_indexed_by(s->index);
    }
    return arrange_slices(plan, whole, combined_positions(whole, subscripts, count), indexed, at);
}
