/* Views that show some of a Variable's elements. */
#include "ops/common/vjp.h"

#include "dispatch/record.h"
#include "ops/common/dims.h"
#include "ops/views/region.h"
#include "variable/limits.h"

/* The layout that the picks leave, with its offset counted from the source's. */
ALWAYS_INLINE void apply_picks(Shape shape, const int64_t *strides, const Pick *picks, int count,
                               Layout *result) {
    result->ndim = 0;
    result->offset = 0;
    int d = 0;
    for (const Pick *pick = picks; pick < picks + count; pick++) {
        for (; d < pick->dim; d++)
            layout_append(result, shape.sizes[d], strides[d]);
        if (pick->kind == PICK_NEW_DIM) {
            layout_append(result, 1, d < shape.ndim ? shape.sizes[d] * strides[d] : 1);
            continue;
        }
        result->offset += pick->start * strides[d];
        /* A step that is never taken may be too large to multiply by. */
        if (pick->kind == PICK_RANGE)
            layout_append(result, pick->length, strides[d] * (pick->length > 1 ? pick->step : 1));
        d++;
    }
    for (; d < shape.ndim; d++)
        layout_append(result, shape.sizes[d], strides[d]);
}

typedef struct {
    const Pick *picks;
    int count;
} Picks;

static void lay_out_picks(Shape shape, const int64_t *strides, const void *context,
                          Layout *result) {
    const Picks *all = context;
    apply_picks(shape, strides, all->picks, all->count, result);
}

static OUT_OF_LINE Variable *record_picks(Variable *result, Variable *x, const Pick *picks,
                                          int count) {
    static const Derivative alias = {"AliasBackward0", same_gradient};
    static const Derivative by_last_pick[] = {
        [PICK_INDEX] = {"SelectBackward0", region_read_vjp},
        [PICK_RANGE] = {"SliceBackward0", region_read_vjp},
        [PICK_NEW_DIM] = {"UnsqueezeBackward0", region_read_vjp},
    };
    if (count == 0)
        return recorded(&alias, result, x);
    return region_record(&by_last_pick[picks[count - 1].kind], result, x, lay_out_picks,
                         &(Picks){picks, count});
}

static Variable *picked_view(Variable *x, const Pick *picks, int count) {
    Layout layout;
    apply_picks(shape_of(x), strides_of(x), picks, count, &layout);
    return view_new(x, layout_shape(&layout), layout.strides, x->offset + layout.offset);
}

Variable *op_pick(Variable *x, const Pick *picks, int count) {
    if (!x)
        return NULL;
    Variable *result = picked_view(x, picks, count);
    return should_record(&x, 1) ? record_picks(result, x, picks, count) : result;
}

Variable *op_select(Variable *x, int dim, int64_t index) {
    return op_pick(x, &(Pick){.kind = PICK_INDEX, .dim = dim, .start = index}, 1);
}

Variable *op_narrow(Variable *x, int dim, int64_t start, int64_t length) {
    return op_pick(x, &(Pick){PICK_RANGE, dim, start, length, 1}, 1);
}

static bool wrap_existing_dim(const Variable *x, int64_t dim, PyObject *error, int *result) {
    if (x->ndim == 0)
        return fail(error, "the Variable has no dimensions");
    return wrap_dim(dim, x->ndim, result);
}

static void *call_select(const Call *call) {
    Variable *x = call->args[0].tensor;
    int64_t index = call->args[2].integer;
    int dim;
    if (!wrap_existing_dim(x, call->args[1].integer, PyExc_IndexError, &dim) ||
        !wrap_index(&index, x, dim))
        return NULL;
    return op_select(x, dim, index);
}

static void *call_narrow(const Call *call) {
    Variable *x = call->args[0].tensor;
    int64_t start = call->args[2].integer, length = call->args[3].integer;
    int dim;
    if (!wrap_existing_dim(x, call->args[1].integer, PyExc_RuntimeError, &dim) ||
        (start != x->sizes[dim] && !wrap_index(&start, x, dim)))
        return NULL;
    if (length < 0 || length > x->sizes[dim] - start)
        return fail(PyExc_RuntimeError, "length %lld from %lld does not fit dim %d of shape %s",
                    (long long)length, (long long)start, dim, SHAPE_TEXT(x));
    return op_narrow(x, dim, start, length);
}

/* unbind. settings[0] is the dimension. */

static Variable *unbind_vjp(Backward *b) {
    Py_ssize_t count = b->node->output_count;
    Variable *zeros = temp(b, zeros_for(&b->node->outputs[0]));
    if (!zeros)
        return NULL;
    Variable **pieces = PyMem_New(Variable *, count);
    if (!pieces)
        return (Variable *)PyErr_NoMemory();
    for (Py_ssize_t i = 0; i < count; i++)
        pieces[i] = b->grads[i] ? b->grads[i] : zeros;
    Variable *gradient = op_stack((Tensors){count, pieces}, (int)b->settings[0]);
    PyMem_Free(pieces);
    return gradient;
}

PyObject *op_unbind(Variable *x, int dim) {
    static const Derivative derivative = {"UnbindBackward0", unbind_vjp};
    int64_t count = x->sizes[dim];
    if (!check_piece_count(count))
        return NULL;
    Node *node = NULL;
    if (count && should_record(&x, 1)) {
        if (!(node = node_for_inputs(&derivative, &x, 1, count)))
            return NULL;
        node->settings[0] = dim;
    }
    PyObject *pieces = PyTuple_New(count);
    for (int64_t i = 0; pieces && i < count; i++) {
        Variable *piece = picked_view(x, &(Pick){.kind = PICK_INDEX, .dim = dim, .start = i}, 1);
        if (!add_piece(pieces, i, piece, node) || !heed_signals(i))
            Py_CLEAR(pieces);
    }
    Py_XDECREF(node);
    return pieces;
}

static void *call_unbind(const Call *call) {
    Variable *x = call->args[0].tensor;
    int dim;
    return wrap_existing_dim(x, call->args[1].integer, PyExc_IndexError, &dim) ? op_unbind(x, dim)
                                                                               : NULL;
}

const OpDefinition selection_ops[] = {
    {"select(input: Tensor, dim: int, index: int) -> Tensor",
     "A view of one position along `dim`, without that dimension.", PLAIN, call_select, NULL},
    {"narrow(input: Tensor, dim: int, start: int, length: int) -> Tensor",
     "A view of a range of positions along `dim`.", PLAIN, call_narrow, NULL},
    {"unbind(input: Tensor, dim: int = 0) -> tuple[Tensor, ...]",
     "A view of each position along `dim`.", PLAIN, call_unbind, NULL},
    {0},
};
