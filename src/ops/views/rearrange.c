/* Conveniences that come down to a few views, joins or subtractions, and turn up in inner loops. */
#include "ops/common/elementwise.h"

#include "ops/common/dims.h"

/* hstack and its relatives, which give each piece the dimensions that it lacks and then join. */

typedef struct {
    int ndim;     /* the fewest that a piece may have */
    int own_dim;  /* where a vector's one dimension goes */
    int join_dim; /* unless the pieces are left as vectors */
} Stacking;

static Variable *widened_piece(Variable *x, const Stacking *how) {
    if (x->ndim >= how->ndim)
        return variable_ref(x);
    int64_t sizes[] = {1, 1, 1};
    memcpy(x->ndim == 1 ? sizes + how->own_dim : sizes, x->sizes, x->ndim * sizeof *sizes);
    return op_reshape(x, (Shape){how->ndim, sizes});
}

static void *call_stack_along(const Call *call) {
    const Stacking *how = call->detail;
    Tensors given = call->args[0].tensors;
    if (given.count == 0)
        return fail(PyExc_RuntimeError, "expected at least one Variable");
    Variable **pieces = PyMem_New(Variable *, given.count);
    if (!pieces)
        return PyErr_NoMemory();
    Py_ssize_t count = 0;
    while (count < given.count && (pieces[count] = widened_piece(given.items[count], how)))
        count++;
    Variable *result = NULL;
    if (count == given.count)
        result = op_cat((Tensors){count, pieces}, pieces[0]->ndim > 1 ? how->join_dim : 0);
    while (count > 0)
        Py_DECREF(pieces[--count]);
    PyMem_Free(pieces);
    return result;
}

static void *call_unflatten(const Call *call) {
    Variable *x = call->args[0].tensor;
    Shape parts = ints_as_shape(call->args[2].ints);
    if (parts.ndim == 0 || x->ndim == 0)
        return fail(PyExc_RuntimeError, "cannot unflatten shape %s into sizes %s", SHAPE_TEXT(x),
                    shape_text(parts).text);
    int dim;
    if (!wrap_dim(call->args[1].integer, x->ndim, &dim) || !check_ndim(x->ndim - 1 + parts.ndim))
        return NULL;
    int64_t sizes[MAX_DIMS], *split = sizes + dim;
    memcpy(sizes, x->sizes, dim * sizeof *sizes);
    memcpy(split + parts.ndim, x->sizes + dim + 1, (x->ndim - dim - 1) * sizeof *sizes);
    /* -1 is resolved on that dimension alone, since the others may have no elements. */
    if (!resolve_sizes(parts, x->sizes[dim], split))
        return fail(PyExc_RuntimeError, "sizes %s do not make up dim %d of shape %s",
                    shape_text(parts).text, dim, SHAPE_TEXT(x));
    return op_reshape(x, (Shape){x->ndim - 1 + parts.ndim, sizes});
}

static void *call_movedim(const Call *call) {
    Variable *x = call->args[0].tensor;
    Ints from = call->args[1].ints, to = call->args[2].ints;
    DimSet sources, places;
    if (!wrap_dims(from, x->ndim, &sources) || !wrap_dims(to, x->ndim, &places))
        return NULL;
    if (from.count != to.count)
        return fail(PyExc_RuntimeError, "cannot move dims %s to %s",
                    shape_text(ints_as_shape(from)).text, shape_text(ints_as_shape(to)).text);
    int64_t order[MAX_DIMS];
    for (int i = 0; x->ndim && i < from.count; i++)
        order[(to.values[i] + x->ndim) % x->ndim] = (from.values[i] + x->ndim) % x->ndim;
    for (int d = 0, other = 0; d < x->ndim; d++) {
        if (places & single_dim(d))
            continue;
        while (sources & single_dim(other))
            other++;
        order[d] = other++;
    }
    return op_permute(x, order);
}

/* Each size of a, and then of b, on dimensions that the other broadcasts along. */
static void *call_kron(const Call *call) {
    Variable *a = call->args[0].tensor, *b = call->args[1].tensor;
    int ndim = a->ndim > b->ndim ? a->ndim : b->ndim;
    if (!check_ndim(2 * ndim))
        return NULL;
    int64_t left[MAX_DIMS], right[MAX_DIMS], merged[MAX_DIMS];
    for (int d = 0; d < ndim; d++) {
        left[2 * d] = d < ndim - a->ndim ? 1 : a->sizes[d - ndim + a->ndim];
        right[2 * d + 1] = d < ndim - b->ndim ? 1 : b->sizes[d - ndim + b->ndim];
        left[2 * d + 1] = right[2 * d] = 1;
        merged[d] = left[2 * d] * right[2 * d + 1]; /* the product fails if this overflows */
    }
    Variable *blocks = op_reshape(a, (Shape){2 * ndim, left});
    Variable *within = blocks ? op_reshape(b, (Shape){2 * ndim, right}) : NULL;
    Variable *result = op_mul(blocks, within);
    Py_XDECREF(blocks);
    Py_XDECREF(within);
    Py_XSETREF(result, op_reshape(result, (Shape){ndim, merged}));
    return no_longer_a_view(result);
}

static Variable *differences(Variable *x, int dim) {
    int64_t length = x->sizes[dim] ? x->sizes[dim] - 1 : 0;
    Variable *earlier = op_narrow(x, dim, 0, length);
    Variable *later = earlier ? op_narrow(x, dim, x->sizes[dim] - length, length) : NULL;
    Variable *result = apply_elementwise(x->dtype == DTYPE_BOOL ? &xor_op : &sub_op,
                                         (Variable *[]){later, earlier});
    Py_XDECREF(earlier);
    Py_XDECREF(later);
    return result;
}

static void *call_diff(const Call *call) {
    const Argument *args = call->args, *in_order[] = {&args[3], &args[0], &args[4]};
    Variable *x = args[0].tensor, *parts[3];
    int64_t times = args[1].integer;
    int dim, count = 0;
    if (x->ndim == 0 || times < 0)
        return fail(PyExc_RuntimeError, "cannot take %lld differences of shape %s",
                    (long long)times, SHAPE_TEXT(x));
    if (!wrap_dim(args[2].integer, x->ndim, &dim))
        return NULL;
    if (times == 0)
        return op_clone(x);
    for (int i = 0; i < 3; i++)
        if (!in_order[i]->is_none)
            parts[count++] = in_order[i]->tensor;
    Variable *result = count > 1 ? op_cat((Tensors){count, parts}, dim) : variable_ref(x);
    if (result && (result->numel == 0 || result->device == DEVICE_META)) {
        /* With no values only the shape matters, and one step can give it. */
        int64_t size = result->sizes[dim];
        Py_SETREF(result, op_narrow(result, dim, 0, times > size ? 0 : size - (times - 1)));
        times = 1;
    }
    while (result) {
        Py_SETREF(result, PyErr_CheckSignals() == 0 ? differences(result, dim) : NULL);
        if (!result || --times == 0 || result->sizes[dim] == 0)
            break;
    }
    return result;
}

#define STACK(name, doc, ...)                                                    \
    {name "(tensors: Tensors) -> Tensor", doc, FUNCTION | OUT, call_stack_along, \
     (&(const Stacking){__VA_ARGS__})}
#define MOVE(name)                                                                         \
    {name "(input: Tensor, source: Ints, destination: Ints) -> Tensor",                    \
     "A view with some dimensions in new places, and the rest in their old order.", PLAIN, \
     call_movedim}

const OpDefinition rearrange_ops[] = {
    STACK("hstack", "Joins along dim 1, or end to end if the Variables are vectors.", 1, 0, 1),
    STACK("vstack", "Joins along dim 0, with vectors taken as rows.", 2, 1, 0),
    STACK("row_stack", "Another name for vstack.", 2, 1, 0),
    STACK("column_stack", "Joins along dim 1, with vectors taken as columns.", 2, 0, 1),
    STACK("dstack", "Joins along dim 2, with vectors taken as rows.", 3, 1, 2),
    MOVE("movedim"),
    MOVE("moveaxis"),
    {"unflatten(input: Tensor, dim: int, sizes: Ints) -> Tensor",
     "A view with one dimension split into several, of which one size may be -1.", PLAIN,
     call_unflatten},
    {"kron(input: Tensor, other: Tensor) -> Tensor",
     "The Kronecker product: a block for each element of input, holding it times other.", WITH_OUT,
     call_kron},
    {"diff(input: Tensor, n: int = 1, dim: int = -1, prepend: Tensor | None = None, append: Tensor "
     "| None = None) -> Tensor",
     "The differences between neighbours along `dim`, taken n times. For bools, exclusive or.",
     WITH_OUT, call_diff},
    {0},
};
