/* The cross product. Its params are the dimension, as an int. */
#include "ops/common/vjp.h"

#include "kernels/cross.h"
#include "ops/common/dims.h"
#include "ops/common/jvp.h"

/* The values of x, laid out as the result is. */
static Variable *laid_out_as(Variable *x, const Variable *result) {
    if (x->flags & IS_CONTIGUOUS && x->numel == result->numel)
        return variable_ref(x);
    Variable *copy = new_like(result);
    return result_if(copy && copy_into(copy, x), copy);
}

static Variable *cross_forward(FORWARD_ARGUMENTS) {
    Variable *a = in[0], *b = in[1];
    const int dim = *(const int *)params;
    int64_t sizes[MAX_DIMS];
    int ndim = 0;
    if (a->ndim == 0 || a->ndim != b->ndim || a->sizes[dim] != 3 || b->sizes[dim] != 3 ||
        !shape_broadcast(sizes, &ndim, shape_of(a)) || !shape_broadcast(sizes, &ndim, shape_of(b)))
        return fail(PyExc_RuntimeError,
                    "shapes %s and %s must broadcast, with as many dimensions and size 3 in dim %d",
                    SHAPE_TEXT(a), SHAPE_TEXT(b), dim);
    if (!check_same_dtype_and_device(a, b))
        return NULL;
    if (a->dtype == DTYPE_BOOL)
        return fail_unsupported_dtype(a->dtype);
    Variable *result = variable_new(a->dtype, a->device, (Shape){ndim, sizes}, NULL);
    if (!result || result->numel == 0)
        return result;
    Variable *left = laid_out_as(a, result), *right = left ? laid_out_as(b, result) : NULL;
    const int64_t outer = reduced_count(shape_of(result), all_dims(dim));
    CrossJob job = {.outer = outer, .inner = result->numel / outer / 3};
    const bool ok =
        right && launch(&(Launch){&kernel_cross, a->device, a->dtype, &job,
                                  ACCESSES(fills(result, &job.out), reads(left, &job.left),
                                           reads(right, &job.right))});
    Py_XDECREF(left);
    Py_XDECREF(right);
    return result_if(ok, result);
}

static Variable *cross_vjp(Backward *b) {
    Variable *in[] = {b->saved[SLOT_B], b->grad, b->saved[SLOT_A]};
    return apply(b->node->op, in + b->input, 2, b->params);
}

static Variable *cross(Variable *a, Variable *b, int64_t wanted_dim) {
    static const Primitive op = {
        "LinalgCrossBackward0",    cross_vjp,          cross_forward, .params_size = sizeof(int),
        .saves = {USES_B, USES_A}, .jvp = bilinear_jvp};
    int dim;
    return wrap_dim(wanted_dim, a->ndim, &dim) ? apply(&op, (Variable *[]){a, b}, 2, &dim) : NULL;
}

/* A batch that happens to hold three vectors is the usual way to get here. */
static bool warn_of_dim(const Variable *a, int dim) {
    return warn(PyExc_UserWarning,
                "cross without dim is deprecated, and takes dim %d of shape %s, which "
                "is not the last; pass dim=",
                dim, SHAPE_TEXT(a));
}

static void *call_cross(const Call *call) {
    Variable *a = call->args[0].tensor, *b = call->args[1].tensor;
    if (!call->args[2].is_none)
        return cross(a, b, call->args[2].integer);
    for (int d = 0; d < a->ndim; d++)
        if (a->sizes[d] == 3)
            return d == a->ndim - 1 || warn_of_dim(a, d) ? cross(a, b, d) : NULL;
    return fail(PyExc_RuntimeError, "shape %s has no dimension of size 3", SHAPE_TEXT(a));
}

const OpDefinition cross_ops[] = {
    {"linalg.cross(input: Tensor, other: Tensor, *, dim: int = -1) -> Tensor",
     "The cross products of the vectors of length 3 along `dim`, after broadcasting.",
     FUNCTION | OUT, call_cross},
    {"cross(input: Tensor, other: Tensor, dim: int | None = None) -> Tensor",
     "As linalg.cross, but by default along the first dimension of size 3.", WITH_OUT, call_cross},
    {0},
};
