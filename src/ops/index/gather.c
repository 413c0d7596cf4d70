/* Reading and writing along one dimension: gather, scatter, one_hot and the index_* ops. */
#include "ops/index/plan.h"

#include "dispatch/vmap.h"
#include "interop/numbers.h"
#include "ops/common/dims.h"
#include "ops/common/elementwise.h"
#include "ops/common/in_place.h"

/* Every op here starts with (input, dim, index). */
typedef struct {
    Variable *x, *index;
    int dim;
} Along;

static bool read_along(const Call *call, Along *along) {
    along->x = call->args[0].tensor;
    along->index = call->args[2].tensor;
    Device device;
    return wrap_dim(call->args[1].integer, along->x->ndim, &along->dim) &&
           common_device((Variable *[]){along->x, along->index}, 2, &device);
}

/* Reductions */

typedef struct {
    const char *name;
    Combine combine;
    bool averages;
} Reduction;

static const Reduction *find_reduction(const char *name) {
    static const Reduction reductions[] = {
        {"sum", ADD, false},          {"prod", MULTIPLY, false},     {"mean", ADD, true},
        {"amax", KEEP_LARGER, false}, {"amin", KEEP_SMALLER, false},
    };
    for (int i = 0; i < COUNT_OF(reductions); i++)
        if (strcmp(name, reductions[i].name) == 0)
            return &reductions[i];
    return fail(PyExc_RuntimeError,
                "reduce must be 'sum', 'prod', 'mean', 'amax' or 'amin', not '%s'", name);
}

/* The value that combines with any other to give that other. */
static Scalar neutral_value(Combine combine, DType dtype) {
    if (combine == ADD || combine == MULTIPLY)
        return integer_scalar(combine == MULTIPLY);
    bool lowest = combine == KEEP_LARGER;
    if (dtype_is_inexact(dtype))
        return real_scalar(lowest ? -INFINITY : INFINITY);
    if (dtype == DTYPE_BOOL || dtype == DTYPE_UINT8)
        return integer_scalar(lowest ? 0 : UINT8_MAX);
    int64_t highest = INT64_MAX >> (64 - 8 * dtype_size(dtype));
    return integer_scalar(lowest ? -highest - 1 : highest);
}

static const Primitive reduce_op = INDEX_WRITE("ScatterReduceBackward0");

static Variable *write_constant(IndexPlan *plan, Variable *x, Scalar value, Combine combine) {
    Variable *part = x ? op_full((Shape){0}, value, x->dtype, DEVICE_CPU) : NULL;
    Py_XSETREF(part, index_write(plan, x, part, combine, false, &reduce_op));
    return part;
}

/* Consumes the sums. The mean of integers is rounded down. */
static Variable *to_means(IndexPlan *plan, Variable *sums, bool include_self) {
    bool is_float = dtype_is_inexact(sums->dtype);
    Variable *counts = op_full(plan->whole, integer_scalar(1), DTYPE_INT64, sums->device);
    if (!include_self)
        Py_XSETREF(counts, write_constant(plan, counts, integer_scalar(0), REPLACE));
    Py_XSETREF(counts, write_constant(plan, counts, integer_scalar(1), ADD));
    Variable *means = is_float ? op_div(sums, counts)
                               : apply_elementwise(&floor_divide_op, (Variable *[]){sums, counts});
    Py_XSETREF(means, op_cast(means, sums->dtype));
    Py_XDECREF(counts);
    Py_DECREF(sums);
    return means;
}

/* For (input, dim, index, source, reduce, include_self). */
static Variable *reduce_into(const Call *call, IndexPlan *plan, Variable *part) {
    Variable *x = call->args[0].tensor;
    const Reduction *reduction = part ? find_reduction(call->args[4].text) : NULL;
    bool include_self = call->args[5].flag;
    if (!reduction)
        return NULL;
    if (reduction->averages && x->dtype == DTYPE_BOOL)
        return fail_unsupported_dtype(x->dtype);
    if (include_self && !reduction->averages)
        return index_write(plan, x, part, reduction->combine, call->in_place, &reduce_op);
    if (call->in_place && !check_in_place(x, should_record((Variable *[]){x, part}, 2)))
        return NULL;
    Variable *result =
        include_self
            ? variable_ref(x)
            : write_constant(plan, x, neutral_value(reduction->combine, x->dtype), REPLACE);
    plan->starts_neutral = !include_self;
    Py_XSETREF(result, index_write(plan, result, part, reduction->combine, false, &reduce_op));
    if (result && reduction->averages)
        result = to_means(plan, result, include_self);
    return call->in_place ? assigned_result(x, result) : result;
}

/* gather and scatter, for which no dimensions count as one of size 1. */

static int rank_of(const Variable *x) {
    return x->ndim ? x->ndim : 1;
}

static bool check_index_fits(const Variable *index, const Variable *x, int except) {
    if (rank_of(index) != rank_of(x))
        return fail(PyExc_RuntimeError,
                    "an index of shape %s must have as many dimensions as shape %s",
                    SHAPE_TEXT(index), SHAPE_TEXT(x));
    for (int d = 0; d < rank_of(x); d++)
        if (d != except && size_at(index, d) > size_at(x, d))
            return fail(PyExc_RuntimeError, "an index of shape %s exceeds shape %s in dim %d",
                        SHAPE_TEXT(index), SHAPE_TEXT(x), d);
    return true;
}

/* An empty index may have any shape and dtype. `source` is what a scatter writes, or else NULL. */
static bool element_plan(const Call *call, const char *op, Variable *source, IndexPlan *plan) {
    Along a;
    if (!read_along(call, &a) ||
        (a.index->numel && !(check_index_dtype(a.index, PyExc_RuntimeError) &&
                             check_index_fits(a.index, a.x, a.dim))))
        return false;
    const bool may_stay_raw = !is_differentiated((Variable *[]){a.x, source}, source ? 2 : 1) &&
                              !(call->in_place && may_overlap(a.x, a.index));
    return plan_elements(plan, a.x, a.dim, a.index,
                         (IndexRule){PyExc_RuntimeError, false, op, may_stay_raw});
}

static void *call_gather(const Call *call) {
    static const Primitive op = INDEX_READ("GatherBackward0");
    IndexPlan plan;
    if (call->args[3].flag)
        return fail(PyExc_NotImplementedError, "sparse gradients are not supported");
    if (!element_plan(call, "gather", NULL, &plan))
        return NULL;
    return plan_finish(&plan, NULL, index_read(&plan, call->args[0].tensor, &op));
}

/* x, broadcast against `other` in every dimension but `dim`. */
static Variable *broadcast_outside(Variable *x, const Variable *other, int dim) {
    int64_t sizes[MAX_DIMS];
    DimSet stretched = 0;
    for (int d = 0; d < x->ndim; d++) {
        sizes[d] = d != dim && x->sizes[d] == 1 ? other->sizes[d] : x->sizes[d];
        stretched |= sizes[d] != x->sizes[d] ? single_dim(d) : 0;
        if (d != dim && sizes[d] != other->sizes[d] && other->sizes[d] != 1)
            return fail(PyExc_RuntimeError, "shapes %s and %s cannot be broadcast outside dim %d",
                        SHAPE_TEXT(x), SHAPE_TEXT(other), dim);
    }
    return stretched ? op_spread(x, stretched, (Shape){x->ndim, sizes}) : variable_ref(x);
}

static void *call_take_along_dim(const Call *call) {
    static const Primitive op = INDEX_READ("GatherBackward0");
    Variable *x = call->args[0].tensor, *index = call->args[1].tensor, *result = NULL;
    const bool is_flat = call->args[2].is_none;
    int dim = 0;
    Device device;
    if (index->dtype != DTYPE_INT64)
        return fail(PyExc_RuntimeError, "the indices must have dtype int64, not %s",
                    dtype_name(index->dtype));
    if (!is_flat && x->ndim != index->ndim)
        return fail(PyExc_RuntimeError,
                    "indices of shape %s must have as many dimensions as shape %s",
                    SHAPE_TEXT(index), SHAPE_TEXT(x));
    if (!is_flat && x->ndim == 0)
        return fail(PyExc_IndexError, "the Variable has no dimensions");
    if ((!is_flat && !wrap_dim(call->args[2].integer, x->ndim, &dim)) ||
        !common_device((Variable *[]){x, index}, 2, &device))
        return NULL;
    Variable *whole =
        is_flat ? op_reshape(x, (Shape){1, &x->numel}) : broadcast_outside(x, index, dim);
    index = !whole    ? NULL
            : is_flat ? op_reshape(index, (Shape){1, &index->numel})
                      : broadcast_outside(index, x, dim);
    IndexPlan plan;
    if (index && plan_elements(&plan, whole, dim, index,
                               (IndexRule){PyExc_RuntimeError, !is_flat, .op = "take_along_dim"}))
        result = plan_finish(&plan, NULL, index_read(&plan, whole, &op));
    Py_XDECREF(whole);
    Py_XDECREF(index);
    return result;
}

/* The corner of the source that has the index's shape. */
static Variable *scattered_part(Variable *source, const Variable *index) {
    if (shape_equal(shape_of(source), shape_of(index)))
        return variable_ref(source);
    if (index->numel && !check_index_fits(index, source, NO_DIM))
        return NULL;
    Variable *corner = source->ndim ? variable_ref(source) : op_unsqueeze(source, 0);
    for (int d = 0; corner && d < corner->ndim; d++)
        Py_SETREF(corner, op_narrow(corner, d, 0, index->numel ? size_at(index, d) : 0));
    Py_XSETREF(corner, op_reshape(corner, shape_of(index)));
    return corner;
}

static Variable *scatter(const Call *call, const char *name, Combine combine, const Primitive *op) {
    Variable *x = call->args[0].tensor, *source = call->args[3].tensor;
    IndexPlan plan;
    if (!element_plan(call, name, source, &plan))
        return NULL;
    bool is_value = call->detail;
    Variable *part =
        is_value ? fill_value_for(x, source) : scattered_part(source, call->args[2].tensor);
    return plan_finish(&plan, part, index_write(&plan, x, part, combine, call->in_place, op));
}

static void *call_scatter(const Call *call) {
    static const Primitive op = INDEX_WRITE("ScatterBackward0");
    const Argument *reduce = &call->args[4];
    if (reduce->is_none)
        return scatter(call, "scatter", REPLACE, &op);
    bool adds = strcmp(reduce->text, "add") == 0;
    if (!adds && strcmp(reduce->text, "multiply") != 0)
        return fail(PyExc_RuntimeError, "reduce must be 'add' or 'multiply', not '%s'",
                    reduce->text);
    return scatter(call, "scatter", adds ? ADD : MULTIPLY, &op);
}

static void *call_scatter_add(const Call *call) {
    static const Primitive op = INDEX_WRITE("ScatterAddBackward0");
    return scatter(call, "scatter_add", ADD, &op);
}

static void *call_scatter_reduce(const Call *call) {
    IndexPlan plan;
    if (!element_plan(call, "scatter_reduce", call->args[3].tensor, &plan))
        return NULL;
    Variable *part = scattered_part(call->args[3].tensor, call->args[2].tensor);
    return plan_finish(&plan, part, reduce_into(call, &plan, part));
}

/* Just enough for the largest index. */
static bool count_classes(Variable *indices, int64_t *count) {
    if (indices->numel == 0)
        return fail(PyExc_RuntimeError, "num_classes is needed when there are no indices");
    Variable *largest = op_amax(indices, all_dims(indices->ndim), false);
    const int64_t last = largest ? PyNumber_AsSsize_t((PyObject *)largest, NULL) : -1;
    Py_XDECREF(largest);
    if (last == INT64_MAX)
        return fail(PyExc_RuntimeError, "the class index %lld is too large", (long long)last);
    *count = larger(last, 0) + 1;
    return last != -1 || !PyErr_Occurred();
}

static Variable *one_hot(Variable *column, int64_t classes) {
    static const Primitive op = INDEX_WRITE("ScatterBackward0");
    const int last = column->ndim - 1;
    int64_t sizes[MAX_DIMS];
    memcpy(sizes, column->sizes, last * sizeof *sizes);
    sizes[last] = classes;
    Variable *zeros = op_zeros((Shape){column->ndim, sizes}, DTYPE_INT64, column->device);
    Variable *result = NULL;
    IndexPlan plan;
    if (zeros && plan_elements(&plan, zeros, last, column,
                               (IndexRule){PyExc_RuntimeError, false, "one_hot", true})) {
        Variable *one = op_full((Shape){0}, integer_scalar(1), DTYPE_INT64, DEVICE_CPU);
        /* All the samples of vmap share the zeros, and so cannot write to them. */
        result = plan_finish(&plan, one, index_write(&plan, zeros, one, REPLACE, !in_vmap(), &op));
    }
    Py_XDECREF(zeros);
    return result;
}

static void *call_one_hot(const Call *call) {
    Variable *indices = call->args[0].tensor;
    int64_t classes = call->args[1].integer;
    if (indices->dtype != DTYPE_INT64)
        return fail(PyExc_RuntimeError, "class indices must have dtype int64, not %s",
                    dtype_name(indices->dtype));
    if (classes < -1)
        return fail(PyExc_RuntimeError, "num_classes must be -1 or at least 0, not %lld",
                    (long long)classes);
    if (classes == -1 && !count_classes(indices, &classes))
        return NULL;
    Variable *column = op_unsqueeze(indices, indices->ndim);
    Variable *result = column ? one_hot(column, classes) : NULL;
    Py_XDECREF(column);
    return result;
}

/* The index_* ops, whose index is a vector that names whole slices. */

static bool slice_plan(const Call *call, IndexRule rule, IndexPlan *plan) {
    Along a;
    if (!read_along(call, &a) || !check_index_dtype(a.index, PyExc_RuntimeError))
        return false;
    if (a.index->ndim > 1)
        return fail(PyExc_IndexError, "the index must be a vector, but has shape %s",
                    SHAPE_TEXT(a.index));
    /* The part has as many dimensions as x, if it can. */
    Shape shape = {a.x->ndim || a.index->numel != 1, &a.index->numel};
    Variable *index =
        shape.ndim == a.index->ndim ? variable_ref(a.index) : op_reshape(a.index, shape);
    bool made = index && plan_slices(plan, shape_of(a.x), a.dim, 1, index, rule);
    Py_XDECREF(index);
    return made;
}

static void *call_index_select(const Call *call) {
    static const Primitive op = INDEX_READ("IndexSelectBackward0");
    Variable *x = call->args[0].tensor, *index = call->args[2].tensor;
    if (x->ndim == 0 && index->numel != 1)
        return fail(PyExc_RuntimeError,
                    "a Variable with no dimensions takes one index, but got shape %s",
                    SHAPE_TEXT(index));
    IndexPlan plan;
    if (!slice_plan(call, (IndexRule){PyExc_IndexError, .op = "index_select"}, &plan))
        return NULL;
    return plan_finish(&plan, NULL, index_read(&plan, x, &op));
}

/* repeat_interleave with one count for all the slices. */
static void *call_repeat_slices(const Call *call) {
    Variable *x = call->args[0].tensor;
    const int64_t repeats = call->args[1].integer;
    int64_t total;
    int dim;
    if (x->ndim == 0)
        return fail(PyExc_IndexError, "the Variable has no dimensions");
    if (!wrap_dim(call->args[2].integer, x->ndim, &dim))
        return NULL;
    if (repeats < 0 || __builtin_mul_overflow(x->sizes[dim], repeats, &total))
        return fail(PyExc_RuntimeError, "cannot repeat %lld slices %lld times",
                    (long long)x->sizes[dim], (long long)repeats);
    if (!check_ndim(x->ndim + 1))
        return NULL;
    int64_t sizes[MAX_DIMS];
    for (int d = 0; d <= x->ndim; d++)
        sizes[d] = d == dim + 1 ? repeats : x->sizes[d - (d > dim)];
    if (checked_numel((Shape){x->ndim + 1, sizes}, x->dtype) < 0)
        return NULL;
    Variable *result = op_spread(x, single_dim(dim + 1), (Shape){x->ndim + 1, sizes});
    Py_XSETREF(result, op_copy(result, NULL));
    for (int d = 0; d < x->ndim; d++)
        sizes[d] = d == dim ? total : x->sizes[d];
    Py_XSETREF(result, op_reshape(result, (Shape){x->ndim, sizes}));
    return no_longer_a_view(result);
}

/* The source is never broadcast, except that no dimensions can stand for one of size 1. */
static Variable *slices_from(Variable *source, const IndexPlan *plan, PyObject *error) {
    Shape shape = part_shape(plan);
    if (shape_equal(shape_of(source), shape))
        return variable_ref(source);
    if (source->ndim + shape.ndim == 1 && source->numel == shape_checked_numel(shape))
        return op_reshape(source, shape);
    return fail(error, "the source has shape %s, but the index selects shape %s",
                SHAPE_TEXT(source), shape_text(shape).text);
}

static Variable *times_alpha(Variable *source, const Argument *alpha) {
    if (!source || (!alpha->is_complex && scalar_as_real(alpha->number) == 1))
        return variable_ref(source);
    Variable *factor = number_operand(alpha);
    Py_XSETREF(factor, factor ? fill_value_for(source, factor) : NULL);
    Py_XSETREF(factor, op_mul(source, factor));
    return factor;
}

static void *call_index_add(const Call *call) {
    static const Primitive op = INDEX_WRITE("IndexAddBackward0");
    IndexPlan plan;
    if (!slice_plan(call, (IndexRule){PyExc_RuntimeError, .op = "index_add"}, &plan))
        return NULL;
    Variable *part = slices_from(call->args[3].tensor, &plan, PyExc_RuntimeError);
    Py_XSETREF(part, times_alpha(part, &call->args[4]));
    return plan_finish(&plan, part,
                       index_write(&plan, call->args[0].tensor, part, ADD, call->in_place, &op));
}

static void *call_index_copy(const Call *call) {
    static const Primitive op = INDEX_WRITE("IndexCopyBackward0");
    IndexPlan plan;
    if (!slice_plan(call, (IndexRule){PyExc_IndexError, .op = "index_copy"}, &plan))
        return NULL;
    Variable *part = slices_from(call->args[3].tensor, &plan, PyExc_IndexError);
    return plan_finish(
        &plan, part, index_write(&plan, call->args[0].tensor, part, REPLACE, call->in_place, &op));
}

static void *call_index_reduce(const Call *call) {
    IndexPlan plan;
    if (!slice_plan(call, (IndexRule){PyExc_IndexError, .op = "index_reduce"}, &plan))
        return NULL;
    Variable *part = slices_from(call->args[3].tensor, &plan, PyExc_RuntimeError);
    return plan_finish(&plan, part, reduce_into(call, &plan, part));
}

/* Counting each repeat of an index would multiply the value's gradient, so a value that needs one
 * is chosen through a mask instead. */
static Variable *fill_through_mask(IndexPlan *plan, Variable *x, Variable *value, bool in_place) {
    if (in_place && !check_in_place(x, should_record((Variable *[]){x, value}, 2)))
        return NULL;
    Variable *mask = op_zeros(shape_of(x), DTYPE_BOOL, x->device);
    Py_XSETREF(mask, write_constant(plan, mask, bool_scalar(true), REPLACE));
    Variable *result = op_where(mask, value, x);
    Py_XDECREF(mask);
    return in_place ? assigned_result(x, result) : result;
}

static void *call_index_fill(const Call *call) {
    static const Primitive op = INDEX_WRITE("IndexFillBackward0");
    Variable *x = call->args[0].tensor;
    IndexPlan plan;
    if (!slice_plan(call, (IndexRule){PyExc_IndexError, .wraps = true, .op = "index_fill"}, &plan))
        return NULL;
    Variable *value = fill_value_for(x, call->args[3].tensor);
    return plan_finish(&plan, value,
                       value && is_differentiated(&value, 1)
                           ? fill_through_mask(&plan, x, value, call->in_place)
                           : index_write(&plan, x, value, REPLACE, call->in_place, &op));
}

#define ALONG "(input: Tensor, dim: int, index: Tensor"

const OpDefinition gather_ops[] = {
    {"gather" ALONG ", *, sparse_grad: bool = False) -> Tensor",
     "For each element of `index`, input's element at that position along `dim`.", WITH_OUT,
     call_gather},
    {"take_along_dim(input: Tensor, indices: Tensor, dim: int | None = None) -> Tensor",
     "As gather, but the other dimensions are broadcast. With no `dim`, both are flattened.",
     WITH_OUT, call_take_along_dim},
    {"scatter" ALONG ", src: Tensor, *, reduce: str | None = None) -> Tensor",
     "input, with each element of `src` written to the position along `dim` that `index` gives. "
     "The last of several wins, unless `reduce` is 'add' or 'multiply'.",
     ALL_FORMS, call_scatter},
    {"scatter" ALONG ", value: Operand, *, reduce: str | None = None) -> Tensor", NULL, ALL_FORMS,
     call_scatter, "one value"},
    {"nn.functional.one_hot(tensor: Tensor, num_classes: int = -1) -> Tensor",
     "Adds a last dimension that is 1 at each class index and 0 elsewhere.\n\n"
     "By default there are just enough classes for the largest index.",
     FUNCTION, call_one_hot},
    {"scatter_add" ALONG ", src: Tensor) -> Tensor",
     "input, with each element of `src` added at the position along `dim` that `index` gives.",
     ALL_FORMS, call_scatter_add},
    {"scatter_reduce" ALONG ", src: Tensor, reduce: str, *, include_self: bool = True) -> Tensor",
     "As scatter, but combining by 'sum', 'prod', 'mean', 'amax' or 'amin'.", ALL_FORMS | ONE_DTYPE,
     call_scatter_reduce},
    {"index_select" ALONG ") -> Tensor", "The slices along `dim` that a vector of indices names.",
     WITH_OUT, call_index_select},
    {"_repeat_slices(input: Tensor, repeats: int, dim: int) -> Tensor",
     "repeat_interleave with one count for all.", FUNCTION, call_repeat_slices},
    {"index_add" ALONG ", source: Tensor, *, alpha: AnyNumber = 1) -> Tensor",
     "input, with alpha times each slice of `source` added to the slice that `index` names.",
     ALL_FORMS, call_index_add},
    {"index_copy" ALONG ", source: Tensor) -> Tensor",
     "input, with each slice of `source` in place of the slice that `index` names.", ALL_FORMS,
     call_index_copy},
    {"index_reduce" ALONG ", source: Tensor, reduce: str, *, include_self: bool = True) -> Tensor",
     "As index_add, but combining by 'sum', 'prod', 'mean', 'amax' or 'amin'.",
     ALL_FORMS | ONE_DTYPE, call_index_reduce},
    {"index_fill" ALONG ", value: Operand) -> Tensor",
     "input, with one value throughout the slices that `index` names.", PLAIN | IN_PLACE,
     call_index_fill},
    {0},
};
