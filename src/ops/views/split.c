/* Cutting a Variable into pieces along one dimension. The pieces are views. */
#include "ops/common/vjp.h"

#include "ops/common/dims.h"
#include "variable/limits.h"

/* split, chunk and unbind, whose pieces share one node. */

typedef struct {
    int dim;
    bool drops_dim; /* for pieces of length 1, as in unbind */
    int64_t count;  /* a node keeps no more than this */
    /* These add up to the dimension's size. Without them, all pieces but the last are `usual`. */
    const int64_t *lengths;
    int64_t usual;
} Cuts;

static Variable *cut_vjp(Backward *b) {
    const Cuts *cuts = b->params;
    const OutputInfo *outputs = b->node->outputs;
    PyObject *tuple = PyTuple_New(cuts->count);
    Variable *zeros = NULL; /* borrowed, for the last piece that lacked a gradient */
    for (Py_ssize_t i = 0; tuple && i < cuts->count; i++) {
        Variable *piece = variable_ref(b->grads[i]);
        if (!piece)
            piece = zeros = zeros && cuts->drops_dim ? variable_ref(zeros) : zeros_for(&outputs[i]);
        PyTuple_SET_ITEM(tuple, i, (PyObject *)piece);
        if (!piece)
            Py_CLEAR(tuple);
    }
    if (!tuple)
        return NULL;
    const Tensors pieces = {cuts->count, (Variable **)PySequence_Fast_ITEMS(tuple)};
    Variable *gradient = cuts->drops_dim ? op_stack(pieces, cuts->dim) : op_cat(pieces, cuts->dim);
    Py_DECREF(tuple);
    return gradient;
}

static PyObject *cut_forward(Variable *x, const void *params) {
    const Cuts *cuts = params;
    const int dim = cuts->dim;
    if (!check_piece_count(cuts->count))
        return NULL;
    Layout layout;
    layout.ndim = 0;
    for (int d = 0; d < x->ndim; d++)
        if (d != dim || !cuts->drops_dim)
            layout_append(&layout, x->sizes[d], strides_of(x)[d]);
    PyObject *pieces = PyTuple_New(cuts->count);
    for (int64_t i = 0, start = 0, length; pieces && i < cuts->count; start += length, i++) {
        length = cuts->lengths         ? cuts->lengths[i]
                 : i + 1 < cuts->count ? cuts->usual
                                       : x->sizes[dim] - start;
        if (!cuts->drops_dim)
            layout.sizes[dim] = length;
        Variable *piece = view_new(x, layout_shape(&layout), layout.strides,
                                   x->offset + start * strides_of(x)[dim]);
        PyTuple_SET_ITEM(pieces, i, (PyObject *)piece);
        if (piece)
            piece->flags |= VIEW_AMONG_MANY;
        if (!piece || !heed_signals(i))
            Py_CLEAR(pieces);
    }
    return pieces;
}

#define CUT(name) \
    {name, cut_vjp, .forward_many = cut_forward, .params_size = offsetof(Cuts, lengths)}

static PyObject *cut(Variable *x, int dim, int64_t count, const int64_t *lengths, int64_t usual) {
    static const Primitive even = CUT("SplitBackward0"), uneven = CUT("SplitWithSizesBackward0");
    return apply_many(lengths ? &uneven : &even, x, &(Cuts){dim, false, count, lengths, usual});
}

PyObject *op_unbind(Variable *x, int dim) {
    static const Primitive op = CUT("UnbindBackward0");
    return apply_many(&op, x, &(Cuts){dim, true, x->sizes[dim], NULL, 1});
}

static bool wrap_split_dim(const Variable *x, int64_t dim, int *result) {
    if (x->ndim)
        return wrap_dim(dim, x->ndim, result);
    *result = 0;
    return fail(PyExc_RuntimeError, "the Variable has no dimensions");
}

static void *call_split(const Call *call) {
    Variable *x = call->args[0].tensor;
    int64_t length = call->args[1].integer;
    int dim;
    if (!wrap_split_dim(x, call->args[2].integer, &dim))
        return NULL;
    int64_t size = x->sizes[dim];
    if (length < 0 || (length == 0 && size > 0))
        return fail(PyExc_RuntimeError, "cannot split a size of %lld into pieces of %lld",
                    (long long)size, (long long)length);
    return cut(x, dim, size ? parts_in(size, length) : 1, NULL, length);
}

static bool read_lengths(PyObject *items, int64_t size, int64_t *lengths) {
    int64_t left = size;
    for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(items) && left >= 0; i++) {
        lengths[i] = PyNumber_AsSsize_t(PyTuple_GET_ITEM(items, i), NULL);
        if (lengths[i] == -1 && PyErr_Occurred())
            return PyErr_ExceptionMatches(PyExc_TypeError) &&
                   fail(PyExc_TypeError, "the sizes must be integers, but are %R", items);
        left = lengths[i] < 0 ? -1 : left - lengths[i];
    }
    return left == 0 ||
           fail(PyExc_RuntimeError, "the sizes %R must be non-negative and add up to %lld", items,
                (long long)size);
}

static void *call_split_with_sizes(const Call *call) {
    Variable *x = call->args[0].tensor;
    PyObject *sizes = call->args[1].object;
    int dim;
    if (!PyList_Check(sizes) && !PyTuple_Check(sizes))
        return fail(PyExc_TypeError, "expected a size or a list of sizes, not %s",
                    Py_TYPE(sizes)->tp_name);
    PyObject *items =
        wrap_split_dim(x, call->args[2].integer, &dim) ? PySequence_Tuple(sizes) : NULL;
    if (!items)
        return NULL;
    int64_t *lengths = PyMem_New(int64_t, PyTuple_GET_SIZE(items));
    PyObject *pieces = !lengths ? PyErr_NoMemory()
                       : read_lengths(items, x->sizes[dim], lengths)
                           ? cut(x, dim, PyTuple_GET_SIZE(items), lengths, 0)
                           : NULL;
    PyMem_Free(lengths);
    Py_DECREF(items);
    return pieces;
}

static void *call_chunk(const Call *call) {
    Variable *x = call->args[0].tensor;
    int64_t chunks = call->args[1].integer;
    int dim;
    if (!wrap_split_dim(x, call->args[2].integer, &dim))
        return NULL;
    if (chunks <= 0)
        return fail(PyExc_RuntimeError, "chunks must be positive, but is %lld", (long long)chunks);
    int64_t size = x->sizes[dim], length = parts_in(size, chunks);
    return cut(x, dim, size ? parts_in(size, length) : chunks, NULL, length);
}

/* tensor_split and its relatives. Each piece is a slice of its own, since they can overlap. */

/* With no `indices`, a tuple, the first pieces are the longer ones. */
static PyObject *slices_between(Variable *x, int dim, PyObject *indices, int64_t count) {
    const int64_t size = x->sizes[dim];
    PyObject *pieces = check_piece_count(count) ? PyTuple_New(count) : NULL;
    for (int64_t i = 0, start = 0, end; pieces && i < count; i++, start = end) {
        end = i + 1 == count ? size
              : indices      ? PyNumber_AsSsize_t(PyTuple_GET_ITEM(indices, i), NULL)
                             : start + size / count + (i < size % count);
        Variable *piece = NULL;
        if (end != -1 || !PyErr_Occurred()) {
            end = end < 0 ? larger(end + size, 0) : smaller(end, size);
            piece = op_narrow(x, dim, start, larger(end - start, 0));
        }
        PyTuple_SET_ITEM(pieces, i, (PyObject *)piece);
        if (!piece || !heed_signals(i))
            Py_CLEAR(pieces);
    }
    return pieces;
}

static PyObject *split_by_object(Variable *x, int dim, PyObject *cuts, bool must_be_equal) {
    if (PyList_Check(cuts) || PyTuple_Check(cuts)) {
        PyObject *indices = PySequence_Tuple(cuts);
        PyObject *pieces =
            indices ? slices_between(x, dim, indices, PyTuple_GET_SIZE(indices) + 1) : NULL;
        Py_XDECREF(indices);
        return pieces;
    }
    const int64_t count = PyNumber_AsSsize_t(cuts, NULL);
    if (count == -1 && PyErr_Occurred())
        return NULL;
    if (count <= 0)
        return fail(PyExc_RuntimeError, "the number of sections must be positive, but is %lld",
                    (long long)count);
    if (must_be_equal && x->sizes[dim] % count)
        return fail(PyExc_RuntimeError, "cannot split a length of %lld into %lld equal sections",
                    (long long)x->sizes[dim], (long long)count);
    return slices_between(x, dim, NULL, count);
}

static PyObject *split_at(Variable *x, int dim, PyObject *given, bool must_be_equal) {
    PyObject *cuts =
        is_variable(given) ? PyObject_CallMethod(given, "tolist", NULL) : Py_NewRef(given);
    PyObject *pieces = cuts ? split_by_object(x, dim, cuts, must_be_equal) : NULL;
    Py_XDECREF(cuts);
    return pieces;
}

static void *call_tensor_split(const Call *call) {
    Variable *x = call->args[0].tensor;
    int dim;
    return wrap_split_dim(x, call->args[2].integer, &dim)
               ? split_at(x, dim, call->args[1].object, false)
               : NULL;
}

/* The detail is the fewest dimensions that x may have, and then the one to cut unless x is a
 * vector. */
static void *call_split_along(const Call *call) {
    const int *rule = call->detail;
    Variable *x = call->args[0].tensor;
    if (x->ndim < rule[0])
        return fail(PyExc_RuntimeError, "shape %s has too few dimensions", SHAPE_TEXT(x));
    return split_at(x, x->ndim > 1 ? rule[1] : 0, call->args[1].object, true);
}

/* The cuts go by any of three keywords. */
#define BY_CUTS(name, rest, doc, ...)                                                   \
    {name "(input: Tensor, indices_or_sections: object" rest, doc, PLAIN, __VA_ARGS__}, \
        {name "(input: Tensor, *, sections: object" rest, NULL, PLAIN, __VA_ARGS__}, {  \
        name "(input: Tensor, *, indices: object" rest, NULL, PLAIN, __VA_ARGS__        \
    }
#define SPLIT_ALONG(name, doc, ndim, dim)                                                          \
    BY_CUTS(name, ") -> tuple[Tensor, ...]", doc " The sections must be equal.", call_split_along, \
            ((const int[]){ndim, dim}))
#define PIECES ", dim: int = 0) -> tuple[Tensor, ...]"

const OpDefinition split_ops[] = {
    {"split(tensor: Tensor, split_size_or_sections: int" PIECES,
     "Views of consecutive pieces along `dim`: of one size (the last may be shorter), or of each "
     "size in a list.",
     FUNCTION, call_split},
    {"split(tensor: Tensor, split_size_or_sections: object" PIECES, NULL, FUNCTION,
     call_split_with_sizes},
    {"split(input: Tensor, split_size: int" PIECES,
     "Views of consecutive pieces along `dim`, of one size or of each size in a list.", METHOD,
     call_split},
    {"split(input: Tensor, split_size: object" PIECES, NULL, METHOD, call_split_with_sizes},
    {"split_with_sizes(input: Tensor, split_sizes: object" PIECES,
     "Views of consecutive pieces along `dim`, of each size in a list.", PLAIN,
     call_split_with_sizes},
    {"chunk(input: Tensor, chunks: int" PIECES,
     "Views of at most `chunks` pieces along `dim`, of one size but for the last.", PLAIN,
     call_chunk},
    BY_CUTS(
        "tensor_split", PIECES,
        "Views of so many nearly equal pieces along `dim`, or of those between the given indices.",
        call_tensor_split),
    {"tensor_split(input: Tensor, *, tensor_indices_or_sections: object" PIECES, NULL, PLAIN,
     call_tensor_split},
    SPLIT_ALONG("hsplit", "As tensor_split along dim 1, or along a vector.", 1, 1),
    SPLIT_ALONG("vsplit", "As tensor_split along dim 0 of at least two.", 2, 0),
    SPLIT_ALONG("dsplit", "As tensor_split along dim 2.", 3, 2),
    {0},
};
