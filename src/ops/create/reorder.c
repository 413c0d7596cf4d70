/* flip, rot90 and roll: copies with the slices along some dimensions in another order. */
#include "ops/create/reorder.h"

#include "kernels/indirect.h"
#include "ops/common/dims.h"
#include "ops/common/jvp.h"

/* The indirect kernel serves because, unlike the iterator, it takes negative steps. */
bool copy_block(Variable *result, int64_t to, const Variable *x, int64_t from, const int64_t *sizes,
                const int64_t *steps) {
    if (shape_checked_numel((Shape){x->ndim, sizes}) == 0)
        return true;
    IndirectJob job;
    memset(&job, 0, offsetof(IndirectJob, walk.axes));
    for (int d = 0; d < x->ndim; d++)
        indirect_append(&job.walk, (IndirectAxis){sizes[d], steps[d], strides_of(result)[d], 0});
    return launch(&(Launch){
        &kernel_indirect_read, x->device, x->dtype, &job,
        ACCESSES(at_offset(reads(x, &job.from), from), at_offset(fills(result, &job.to), to))});
}

/* flip. The params are the dimensions. */

static Variable *flip_forward(FORWARD_ARGUMENTS) {
    const Variable *x = in[0];
    int64_t steps[MAX_DIMS], from = 0;
    for (int d = 0; d < x->ndim; d++) {
        const bool is_reversed = *(const DimSet *)params & single_dim(d);
        steps[d] = is_reversed ? -strides_of(x)[d] : strides_of(x)[d];
        from += is_reversed ? (x->sizes[d] - 1) * strides_of(x)[d] : 0;
    }
    Variable *result = new_like(in[0]);
    return result_if(result && copy_block(result, 0, x, from, x->sizes, steps), result);
}

Variable *op_flip(Variable *x, DimSet dims) {
    static const Primitive op = {"FlipBackward0", same_op_vjp, flip_forward,
                                 .params_size = sizeof dims, .jvp = linear_jvp};
    return apply_to(&op, x, &dims);
}

static void *call_flip(const Call *call) {
    Variable *x = call->args[0].tensor;
    DimSet dims;
    return wrap_dims(call->args[1].ints, x->ndim, &dims) ? op_flip(x, dims) : NULL;
}

static void *call_flip_one(const Call *call) {
    Variable *x = call->args[0].tensor;
    int dim = *(const int *)call->detail;
    if (x->ndim <= dim)
        return fail(PyExc_RuntimeError, "shape %s has no dim %d", SHAPE_TEXT(x), dim);
    return op_flip(x, single_dim(dim));
}

static void *call_rot90(const Call *call) {
    Variable *x = call->args[0].tensor;
    const Ints dims = call->args[2].is_none ? (Ints){2, (int64_t[]){0, 1}} : call->args[2].ints;
    const int turns = call->args[1].integer & 3;
    int plane[2], found = 0;
    while (dims.count == 2 && found < 2 && dims.values[found] >= -x->ndim &&
           dims.values[found] < x->ndim) {
        plane[found] = (dims.values[found] + x->ndim) % x->ndim;
        found++;
    }
    if (found < 2 || plane[0] == plane[1])
        return fail(PyExc_RuntimeError, "dims %s are not a plane of shape %s",
                    shape_text(ints_as_shape(dims)).text, SHAPE_TEXT(x));
    if (turns % 2 == 0)
        return turns ? op_flip(x, single_dim(plane[0]) | single_dim(plane[1])) : op_clone(x);
    Variable *result = op_flip(x, single_dim(plane[turns == 1]));
    Py_XSETREF(result, op_transpose(result, plane[0], plane[1]));
    return result;
}

/* roll */

typedef struct {
    int dim;
    int64_t shift; /* less than the size in magnitude */
} Roll;

static Variable *roll_forward(FORWARD_ARGUMENTS) {
    const Roll *roll = params;
    Variable *x = in[0], *result = new_like(x);
    if (!result)
        return NULL;
    const int dim = roll->dim;
    const int64_t size = x->sizes[dim], shift = roll->shift + (roll->shift < 0 ? size : 0);
    int64_t sizes[MAX_DIMS];
    memcpy(sizes, x->sizes, x->ndim * sizeof *sizes);
    const int64_t *steps = strides_of(x);
    sizes[dim] = shift;
    const bool copied = copy_block(result, 0, x, (size - shift) * steps[dim], sizes, steps);
    sizes[dim] = size - shift;
    return result_if(
        copied && copy_block(result, shift * strides_of(result)[dim], x, 0, sizes, steps), result);
}

static Variable *roll_vjp(Backward *b) {
    const Roll *roll = b->params;
    return apply_to(b->node->op, b->grad, &(Roll){roll->dim, -roll->shift});
}

static Variable *roll(Variable *x, int dim, int64_t shift) {
    static const Primitive op = {"RollBackward0", roll_vjp, roll_forward,
                                 .params_size = sizeof(Roll), .jvp = linear_jvp};
    return x ? apply_to(&op, x, &(Roll){dim, x->sizes[dim] ? shift % x->sizes[dim] : 0}) : NULL;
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
     "A copy in reverse order along the given dimensions.", PLAIN, call_flip},
    {"flipud(input: Tensor) -> Tensor", "A copy in reverse order along dim 0.", PLAIN,
     call_flip_one, &(const int){0}},
    {"fliplr(input: Tensor) -> Tensor", "A copy in reverse order along dim 1.", PLAIN,
     call_flip_one, &(const int){1}},
    {"rot90(input: Tensor, k: int = 1, dims: Ints | None = None) -> Tensor",
     "A copy after k quarter turns from the first of `dims` to the second: by default, 0 and 1.",
     PLAIN, call_rot90},
    {"roll(input: Tensor, shifts: Ints, dims: Ints | None = None) -> Tensor",
     "A copy shifted along `dims`, or as if flattened. What leaves one end enters at the other.",
     PLAIN, call_roll},
    {0},
};
