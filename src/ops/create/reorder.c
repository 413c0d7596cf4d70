/* flip and roll: copies with the slices along some dimensions in another order. */
#include "ops/common/vjp.h"

#include "kernels/indirect.h"
#include "ops/common/dims.h"

/* Copies a block of x, backwards along `reversed`, to the result. `from` and `to` count elements.
 * The indirect kernel serves because, unlike the iterator, it takes negative steps. */
static bool copy_block(Variable *result, int64_t to, const Variable *x, int64_t from,
                       const int64_t *sizes, DimSet reversed) {
    if (x->device == DEVICE_META || shape_checked_numel((Shape){x->ndim, sizes}) == 0)
        return true;
    IndirectWalk walk;
    walk.count = 0;
    for (int d = 0; d < x->ndim; d++) {
        int64_t step = strides_of(x)[d];
        if (reversed & single_dim(d)) {
            from += (sizes[d] - 1) * step;
            step = -step;
        }
        indirect_append(&walk, (IndirectAxis){sizes[d], step, strides_of(result)[d], 0});
    }
    char *out = variable_fresh_data(result) + to * dtype_size(x->dtype);
    if (x->device != DEVICE_CPU) {
        const MoveJob job = {&walk, x->dtype, out,
                             .from = variable_read(x) + from * dtype_size(x->dtype)};
        return backends[x->device].indexing->read(x->device, &job);
    }
    indirect_read(&walk, x->dtype, out, variable_read(x), &from);
    return true;
}

/* flip. settings[0] is the dimensions. */

static Variable *flip(Variable *x, DimSet dims);

static Variable *flip_vjp(Backward *b) {
    return flip(b->grad, b->settings[0]);
}

static Variable *flip(Variable *x, DimSet dims) {
    static const Derivative derivative = {"FlipBackward0", flip_vjp};
    Variable *result = new_like(x);
    if (result && !copy_block(result, 0, x, 0, x->sizes, dims))
        Py_CLEAR(result);
    Node *node = record(&derivative, &result, &x, 1);
    if (node)
        node->settings[0] = dims;
    return result;
}

static void *call_flip(const Call *call) {
    Variable *x = call->args[0].tensor;
    DimSet dims;
    return wrap_dims(call->args[1].ints, x->ndim, &dims) ? flip(x, dims) : NULL;
}

static void *call_flip_one(const Call *call) {
    Variable *x = call->args[0].tensor;
    int dim = *(const int *)call->detail;
    if (x->ndim <= dim)
        return fail(PyExc_RuntimeError, "shape %s has no dim %d", SHAPE_TEXT(x), dim);
    return flip(x, single_dim(dim));
}

/* roll. The settings are the dimension and the shift. */

static Variable *roll(Variable *x, int dim, int64_t shift);

static Variable *roll_vjp(Backward *b) {
    return roll(b->grad, (int)b->settings[0], -b->settings[1]);
}

static Variable *roll(Variable *x, int dim, int64_t shift) {
    static const Derivative derivative = {"RollBackward0", roll_vjp};
    Variable *result = x ? new_like(x) : NULL;
    if (!result)
        return NULL;
    int64_t size = x->sizes[dim], sizes[MAX_DIMS];
    shift = size ? shift % size : 0;
    shift += shift < 0 ? size : 0;
    memcpy(sizes, x->sizes, x->ndim * sizeof *sizes);
    sizes[dim] = shift;
    bool copied = copy_block(result, 0, x, (size - shift) * strides_of(x)[dim], sizes, 0);
    sizes[dim] = size - shift;
    if (!copied || !copy_block(result, shift * strides_of(result)[dim], x, 0, sizes, 0))
        Py_CLEAR(result);
    Node *node = record(&derivative, &result, &x, 1);
    if (node) {
        node->settings[0] = dim;
        node->settings[1] = shift;
    }
    return result;
}

static Variable *roll_flattened(Variable *x, int64_t shift) {
    if (x->ndim == 1)
        return roll(x, 0, shift);
    Variable *result = op_reshape(x, (Shape){1, &x->numel});
    Py_XSETREF(result, roll(result, 0, shift));
    Py_XSETREF(result, no_longer_a_view(op_reshape(result, shape_of(x))));
    return result;
}

static void *call_roll(const Call *call) {
    Variable *x = call->args[0].tensor;
    Ints shifts = call->args[1].ints, dims = call->args[2].is_none ? (Ints){0} : call->args[2].ints;
    if (shifts.count != (dims.count ? dims.count : 1))
        return fail(PyExc_RuntimeError, "got %d shifts for %d dims", shifts.count, dims.count);
    if (dims.count == 0)
        return roll_flattened(x, shifts.values[0]);
    if (x->ndim == 0)
        return fail(PyExc_IndexError, "the Variable has no dimensions");
    Variable *result = variable_ref(x);
    for (int i = 0, dim; result && i < dims.count; i++)
        Py_SETREF(result, wrap_dim(dims.values[i], x->ndim, &dim)
                              ? roll(result, dim, shifts.values[i])
                              : NULL);
    return result;
}

const OpDefinition reorder_ops[] = {
    {"flip(input: Tensor, *dims: Ints) -> Tensor",
     "A copy in reverse order along the given dimensions.", PLAIN, call_flip, NULL},
    {"flipud(input: Tensor) -> Tensor", "A copy in reverse order along dim 0.", PLAIN,
     call_flip_one, &(const int){0}},
    {"fliplr(input: Tensor) -> Tensor", "A copy in reverse order along dim 1.", PLAIN,
     call_flip_one, &(const int){1}},
    {"roll(input: Tensor, shifts: Ints, dims: Ints | None = None) -> Tensor",
     "A copy shifted along `dims`, or as if flattened. What leaves one end enters at the other.",
     PLAIN, call_roll, NULL},
    {0},
};
