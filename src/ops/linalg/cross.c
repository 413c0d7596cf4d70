/* The cross product. Its node keeps the dimension in settings[0]. */
#include "ops/common/vjp.h"

#include "kernels/math/cross_product.h"
#include "ops/common/dims.h"

/* For contiguous operands of shape [outer, 3, inner]. */
#define CROSS_LOOP(dtype, T, name)                                                            \
    static void name##_##dtype(char *out, const char *left, const char *right, int64_t outer, \
                               int64_t inner) {                                               \
        const T *a = (const T *)left, *b = (const T *)right;                                  \
        T *c = (T *)out;                                                                      \
        for (int64_t o = 0; o < outer; o++, a += 3 * inner, b += 3 * inner, c += 3 * inner)   \
            for (int64_t x = 0; x < inner; x++)                                               \
                CROSS_PRODUCT(T, c, a, b, x, x + inner, x + 2 * inner);                       \
    }
#define CROSS_ENTRY(dtype, T, name) [dtype] = name##_##dtype,

FOR_INTEGERS(CROSS_LOOP, cross)
FOR_FLOATS(CROSS_LOOP, cross)

static void (*const loops[DTYPE_COUNT])(char *, const char *, const char *, int64_t, int64_t) = {
    FOR_INTEGERS(CROSS_ENTRY, cross) FOR_FLOATS(CROSS_ENTRY, cross)};

/* The values of x, laid out as the result is. */
static Variable *laid_out_as(Variable *x, const Variable *result) {
    if (x->flags & IS_CONTIGUOUS && x->numel == result->numel)
        return variable_ref(x);
    Variable *copy = variable_new(x->dtype, x->device, shape_of(result), NULL);
    if (copy && !copy_into(copy, x))
        Py_CLEAR(copy);
    return copy;
}

static bool fill_cross(Variable *result, Variable *a, Variable *b, int dim) {
    Variable *left = laid_out_as(a, result), *right = left ? laid_out_as(b, result) : NULL;
    int64_t outer = reduced_count(shape_of(result), all_dims(dim));
    bool ok = right != NULL;
    if (ok) {
        const CrossJob job = {variable_fresh_data(result), variable_read(left),
                              variable_read(right), outer, result->numel / outer / 3};
        if (a->device == DEVICE_CPU)
            loops[a->dtype](job.out, job.left, job.right, job.outer, job.inner);
        else
            ok = backends[a->device].indexing->cross(a->device, a->dtype, &job);
    }
    Py_XDECREF(left);
    Py_XDECREF(right);
    return ok;
}

static Variable *cross(Variable *a, Variable *b, int64_t wanted_dim);

static Variable *cross_vjp(Backward *b) {
    return b->input == 0 ? cross(b->saved[1], b->grad, b->settings[0])
                         : cross(b->grad, b->saved[0], b->settings[0]);
}

static Variable *cross(Variable *a, Variable *b, int64_t wanted_dim) {
    static const Derivative derivative = {"LinalgCrossBackward0", cross_vjp};
    int64_t sizes[MAX_DIMS];
    int dim, ndim = 0;
    if (!wrap_dim(wanted_dim, a->ndim, &dim))
        return NULL;
    if (a->ndim == 0 || a->ndim != b->ndim || a->sizes[dim] != 3 || b->sizes[dim] != 3 ||
        !shape_broadcast(sizes, &ndim, shape_of(a)) || !shape_broadcast(sizes, &ndim, shape_of(b)))
        return fail(PyExc_RuntimeError,
                    "shapes %s and %s must broadcast, with as many dimensions and size 3 in dim %d",
                    SHAPE_TEXT(a), SHAPE_TEXT(b), dim);
    if (!check_same_dtype_and_device(a, b))
        return NULL;
    if (!loops[a->dtype])
        return fail_unsupported_dtype(a->dtype);
    Variable *result = variable_new(a->dtype, a->device, (Shape){ndim, sizes}, NULL);
    if (result && result->numel && a->device != DEVICE_META && !fill_cross(result, a, b, dim))
        Py_CLEAR(result);
    Node *node = record(&derivative, &result, (Variable *[]){a, b}, 2);
    if (node) {
        node->settings[0] = dim;
        if (node->edges[1].node)
            node_save_input(node, 0, a);
        if (node->edges[0].node)
            node_save_input(node, 1, b);
    }
    return result;
}

/* A batch that happens to hold three vectors is the usual way to get here. */
static bool warn_of_dim(const Variable *a, int dim) {
    return PyErr_WarnFormat(PyExc_UserWarning, 1,
                            "cross without dim is deprecated, and takes dim %d of shape %s, which "
                            "is not the last; pass dim=",
                            dim, SHAPE_TEXT(a)) == 0;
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
     FUNCTION | OUT, call_cross, NULL},
    {"cross(input: Tensor, other: Tensor, dim: int | None = None) -> Tensor",
     "As linalg.cross, but by default along the first dimension of size 3.", WITH_OUT, call_cross,
     NULL},
    {0},
};
