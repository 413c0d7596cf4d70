/* Views that may show an element many times, and the copies made from them. */
#include "ops/common/dims.h"
#include "ops/views/region.h"

/* unfold */

typedef struct {
    int dim;
    int64_t size, step;
} Unfolding;

static void lay_out_unfolding(Shape shape, const int64_t *strides, const void *context,
                              Layout *result) {
    const Unfolding *unfolding = context;
    result->ndim = 0;
    result->offset = 0;
    for (int d = 0; d < shape.ndim; d++) {
        int64_t count = (shape.sizes[d] - unfolding->size) / unfolding->step + 1;
        if (d != unfolding->dim)
            layout_append(result, shape.sizes[d], strides[d]);
        else
            layout_append(result, count, strides[d] * (count > 1 ? unfolding->step : 1));
    }
    layout_append(result, unfolding->size, shape.ndim ? strides[unfolding->dim] : 1);
}

static const Primitive unfold_op = VIEW_BY_RULE("UnfoldBackward0", lay_out_unfolding);

static void *call_unfold(const Call *call) {
    Variable *x = call->args[0].tensor;
    Unfolding unfolding = {.size = call->args[2].integer, .step = call->args[3].integer};
    if (!wrap_dim(call->args[1].integer, x->ndim, &unfolding.dim) || !check_ndim(x->ndim + 1))
        return NULL;
    int64_t available = x->ndim ? x->sizes[unfolding.dim] : 1;
    if (unfolding.size < 0 || unfolding.size > available || unfolding.step <= 0)
        return fail(PyExc_RuntimeError, "cannot take windows of size %lld and step %lld from %lld",
                    (long long)unfolding.size, (long long)unfolding.step, (long long)available);
    return apply_to(&unfold_op, x, &unfolding);
}

/* as_strided */

static bool check_within_storage(const Variable *x, Shape shape, Ints strides, int64_t offset) {
    bool valid = shape.ndim == strides.count && offset >= 0;
    for (int d = 0; valid && d < strides.count; d++)
        valid = strides.values[d] >= 0;
    int64_t span = valid ? strides_span(shape, strides.values) : -1;
    int64_t room = (int64_t)x->storage->memory.nbytes / dtype_size(x->dtype);
    return (span >= 0 && (span == 0 || offset <= room - span)) ||
           fail(PyExc_RuntimeError,
                "shape %s with strides %s and offset %lld does not lie within a storage of %lld "
                "elements",
                shape_text(shape).text, shape_text(ints_as_shape(strides)).text, (long long)offset,
                (long long)room);
}

static Variable *as_strided(FORWARD_ARGUMENTS) {
    const Part *part = params;
    return view_new(in[0], part->shape, part->strides, in[0]->offset + part->offset);
}

Variable *op_as_strided(Variable *x, Shape shape, const int64_t *strides, int64_t offset) {
    static const Primitive op = {"AsStridedBackward0", region_read_vjp, as_strided,
                                 .save = save_region_of_view};
    return apply_to(&op, x, &(Part){x, shape, strides, offset});
}

static void *call_as_strided(const Call *call) {
    Variable *x = call->args[0].tensor;
    Shape shape = ints_as_shape(call->args[1].ints);
    int64_t offset = call->args[3].is_none ? x->offset : call->args[3].integer;
    if (!call->args[3].is_none)
        TELL_MODE(escape, "as_strided with a storage_offset");
    if (checked_numel(shape, x->dtype) < 0 ||
        !check_within_storage(x, shape, call->args[2].ints, offset))
        return NULL;
    return op_as_strided(x, shape, call->args[2].ints.values, offset - x->offset);
}

/* repeat: each dimension is expanded to [repeats, size] and copied. */

static Variable *repeat(Variable *x, Ints repeats) {
    int extra = repeats.count - x->ndim;
    int64_t sizes[MAX_DIMS], spread_sizes[2 * MAX_DIMS], source_sizes[MAX_DIMS];
    DimSet repeated = 0;
    int spread_ndim = 0, source_ndim = 0;
    for (int d = 0; d < repeats.count; d++) {
        int64_t size = d < extra ? 1 : x->sizes[d - extra], count = repeats.values[d];
        if (count < 0 || __builtin_mul_overflow(size, count, &sizes[d]))
            return fail(PyExc_RuntimeError, "cannot repeat shape %s by %s", SHAPE_TEXT(x),
                        shape_text(ints_as_shape(repeats)).text);
        if (count != 1) {
            repeated |= single_dim(spread_ndim % MAX_DIMS);
            spread_sizes[spread_ndim++] = count;
        }
        if (size != 1)
            spread_sizes[spread_ndim++] = source_sizes[source_ndim++] = size;
    }
    if (!check_ndim(spread_ndim))
        return NULL;
    Variable *source = op_reshape(x, (Shape){source_ndim, source_sizes});
    Variable *spread = op_spread(source, repeated, (Shape){spread_ndim, spread_sizes});
    Variable *copy =
        spread && spread->flags & IS_CONTIGUOUS ? op_clone(spread) : op_contiguous(spread);
    Variable *result = op_reshape(copy, (Shape){repeats.count, sizes});
    Py_XDECREF(source);
    Py_XDECREF(spread);
    Py_XDECREF(copy);
    return no_longer_a_view(result);
}

static void *call_repeat(const Call *call) {
    Variable *x = call->args[0].tensor;
    Ints repeats = call->args[1].ints;
    if (repeats.count < x->ndim)
        return fail(PyExc_RuntimeError, "repeats %s has fewer dimensions than shape %s",
                    shape_text(ints_as_shape(repeats)).text, SHAPE_TEXT(x));
    return repeat(x, repeats);
}

static void *call_tile(const Call *call) {
    Variable *x = call->args[0].tensor;
    Ints given = call->args[1].ints;
    int64_t repeats[MAX_DIMS];
    int missing = x->ndim > given.count ? x->ndim - given.count : 0;
    for (int d = 0; d < missing + given.count; d++)
        repeats[d] = d < missing ? 1 : given.values[d - missing];
    return repeat(x, (Ints){missing + given.count, repeats});
}

/* meshgrid and cartesian_prod */

static bool check_axes(Tensors axes, int fewest_dims) {
    if (axes.count == 0)
        return fail(PyExc_RuntimeError, "expected at least one Variable");
    const Variable *first = axes.items[0];
    for (Py_ssize_t i = 0; i < axes.count; i++) {
        const Variable *x = axes.items[i];
        if (x->ndim < fewest_dims || x->ndim > 1 || x->dtype != first->dtype ||
            x->device != first->device)
            return fail(PyExc_RuntimeError,
                        "expected vectors of %s on %s, but got shape %s of %s on %s",
                        dtype_name(first->dtype), device_name(first->device), SHAPE_TEXT(x),
                        dtype_name(x->dtype), device_name(x->device));
    }
    return check_ndim(smaller(axes.count, MAX_DIMS + 1));
}

static PyObject *grids_of(Tensors axes) {
    int64_t sizes[MAX_DIMS];
    const Shape shape = {axes.count, sizes};
    for (int d = 0; d < shape.ndim; d++)
        sizes[d] = axes.items[d]->numel;
    PyObject *grids =
        checked_numel(shape, axes.items[0]->dtype) < 0 ? NULL : PyTuple_New(shape.ndim);
    for (int d = 0; grids && d < shape.ndim; d++) {
        Variable *x = axes.items[d];
        Variable *grid = op_spread(x, all_dims(shape.ndim) & ~(x->ndim ? single_dim(d) : 0), shape);
        PyTuple_SET_ITEM(grids, d, (PyObject *)grid);
        if (!grid)
            Py_CLEAR(grids);
    }
    return grids;
}

static void *call_meshgrid(const Call *call) {
    return check_axes(call->args[0].tensors, 0) ? grids_of(call->args[0].tensors) : NULL;
}

static void *call_cartesian_prod(const Call *call) {
    const Tensors axes = call->args[0].tensors;
    if (!check_axes(axes, 1))
        return NULL;
    if (axes.count == 1)
        return variable_ref(axes.items[0]);
    PyObject *grids = grids_of(axes);
    if (!grids)
        return NULL;
    Variable *rows =
        op_stack((Tensors){axes.count, (Variable **)PySequence_Fast_ITEMS(grids)}, axes.count);
    Py_DECREF(grids);
    if (rows)
        Py_SETREF(rows,
                  op_reshape(rows, (Shape){2, (int64_t[]){rows->numel / axes.count, axes.count}}));
    return no_longer_a_view(rows);
}

const OpDefinition strided_ops[] = {
    {"unfold(input: Tensor, dimension: int, size: int, step: int) -> Tensor",
     "A view of sliding windows along a dimension, each in a new last dimension.", METHOD,
     call_unfold},
    {"as_strided(input: Tensor, size: Ints, stride: Ints, storage_offset: int | None = None) -> "
     "Tensor",
     "A view of the storage with any shape and strides that fit in it.", PLAIN, call_as_strided},
    {"repeat(input: Tensor, *repeats: Ints) -> Tensor",
     "Copies of this Variable side by side, so many along each dimension.", METHOD, call_repeat},
    {"tile(input: Tensor, *dims: Ints) -> Tensor",
     "As repeat, but leading dimensions that are not given are not repeated.", PLAIN, call_tile},
    {"meshgrid(tensors: Tensors) -> tuple[Tensor, ...]",
     "meshgrid of a sequence, with 'ij' indexing.", FUNCTION, call_meshgrid},
    {"cartesian_prod(tensors: Tensors) -> Tensor", "cartesian_prod, of a sequence.", FUNCTION,
     call_cartesian_prod},
    {0},
};
