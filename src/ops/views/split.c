/* Cutting a Variable into pieces along one dimension. The pieces are views, and share one node. */
#include "ops/common/vjp.h"

#include "ops/common/dims.h"
#include "variable/limits.h"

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
    return x->ndim ? wrap_dim(dim, x->ndim, result)
                   : (bool)fail(PyExc_RuntimeError, "the Variable has no dimensions");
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
    {0},
};
