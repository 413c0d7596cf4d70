/* Joining Variables into one: cat and stack. Their nodes keep the dimension in settings[0]. */
#include "ops/common/vjp.h"

#include "ops/common/dims.h"

/* The result, with the inputs' promoted dtype. */
static Variable *new_result(Tensors inputs, Shape shape) {
    DType dtype = inputs.items[0]->dtype;
    for (Py_ssize_t i = 0; i < inputs.count; i++) {
        const Variable *x = inputs.items[i];
        if (x->device != inputs.items[0]->device)
            return fail_mixed_devices(inputs.items[0]->device, x->device);
        if (x->dtype != dtype)
            dtype = dtype_promote(dtype, x->dtype);
    }
    return variable_new(dtype, inputs.items[0]->device, shape, NULL);
}

/* Beyond this, rows are left to the iterator, which is quicker for many short ones. */
#define MAX_COPIED_ROWS 8

/* Copies a small piece that needs no conversion row by row, where a row is all that lies from `dim`
 * on. False for any other piece. */
static bool copy_rows(Variable *result, int dim, int64_t offset, const Variable *piece) {
    if (piece->device != DEVICE_CPU || piece->dtype != result->dtype ||
        !(piece->flags & IS_CONTIGUOUS) || (uint64_t)piece->numel - 1 >= SHORT_PATH_ELEMENTS)
        return false;
    int64_t rows = 1, item_size = dtype_size(piece->dtype), row_bytes = item_size;
    for (int d = 0; d < piece->ndim; d++)
        *(d < dim ? &rows : &row_bytes) *= piece->sizes[d];
    if (rows > MAX_COPIED_ROWS)
        return false;
    char *out = variable_fresh_data(result) + offset * item_size;
    int64_t pitch = dim ? strides_of(result)[dim - 1] * item_size : 0;
    for (int64_t row = 0; row < rows; row++)
        memcpy(out + row * pitch, variable_read(piece) + row * row_bytes, row_bytes);
    return true;
}

/* The piece starts at `start` along `dim`. */
static bool write_piece(Variable *result, int dim, int64_t start, const int64_t *strides,
                        const Variable *piece) {
    if (piece->numel == 0) /* its place can lie far outside the result's memory */
        return true;
    int64_t offset = start * strides_of(result)[dim];
    if (copy_rows(result, dim, offset, piece))
        return true;
    Input in = input_of(piece);
    Output out = {variable_fresh_data(result) + offset * dtype_size(result->dtype), result->dtype,
                  in.shape, strides};
    return backend_copy(result->device, &out, piece->device, &in);
}

/* The one step that walks x's dimensions from `from` to `to` in row-major order, if there is one.
 */
static bool find_single_step(const Variable *x, int from, int to, int64_t *step) {
    int64_t count = 1;
    *step = 0;
    for (int d = to - 1; d >= from; count *= x->sizes[d--]) {
        if (count == 1)
            *step = strides_of(x)[d];
        else if (x->sizes[d] != 1 && strides_of(x)[d] != count * *step)
            return false;
    }
    return true;
}

/* On a CUDA device one launch copies many pieces, if each is a matrix whose rows are all that lies
 * from `dim` on. With `stacks`, each takes one place along `dim`, and otherwise its own size. */
static OUT_OF_LINE bool write_on_device(Variable *result, int dim, const int64_t *strides,
                                        Tensors inputs, bool stacks) {
    const IndexingKernels *kernels = backends[result->device].indexing;
    if (result->numel == 0)
        return true;
    const bool joins = kernels->can_join();
    const int64_t slice = strides_of(result)[dim], columns = slice * result->sizes[dim];
    JoinJob job = {variable_fresh_data(result), result->numel / columns, .columns = columns};
    for (int64_t i = 0, start = 0; i < inputs.count; i++) {
        const Variable *x = inputs.items[i];
        if (x->numel == 0)
            continue;
        const int64_t length = stacks ? 1 : x->sizes[dim];
        JoinPiece piece = {variable_read(x), start * slice, .columns = length * slice};
        if (joins && x->dtype == result->dtype && find_single_step(x, 0, dim, &piece.row_step) &&
            find_single_step(x, dim, x->ndim, &piece.column_step))
            job.pieces[job.count++] = piece;
        else if (!write_piece(result, dim, start, strides, x))
            return false;
        start += length;
        if (job.count == JOIN_PIECES && !kernels->join(result->device, result->dtype, &job))
            return false;
        job.count %= JOIN_PIECES;
    }
    return job.count == 0 || kernels->join(result->device, result->dtype, &job);
}

static void *fail_mismatch(Tensors inputs, const Variable *model, Py_ssize_t position) {
    return fail(PyExc_RuntimeError, "shape %s at position %zd does not fit with shape %s",
                SHAPE_TEXT(inputs.items[position]), position, SHAPE_TEXT(model));
}

/* cat. The settings go on with where each input starts. */

/* As in PyTorch, shape [0] joins anything, so that a loop can start from an empty Variable. */
static bool is_placeholder(Shape shape) {
    return shape.ndim == 1 && shape.sizes[0] == 0;
}

static Variable *cat_vjp(Backward *b) {
    Shape shape = input_shape(b);
    int dim = (int)b->settings[0];
    if (is_placeholder(shape))
        return zero_gradient(b);
    return op_narrow(b->grad, dim, b->settings[1 + b->input], shape.sizes[dim]);
}

static int64_t length_along(const Variable *x, int dim) {
    return is_placeholder(shape_of(x)) ? 0 : x->sizes[dim];
}

static bool cat_shape(Tensors inputs, const Variable *model, int dim, int64_t *sizes) {
    memcpy(sizes, model->sizes, model->ndim * sizeof *sizes);
    sizes[dim] = 0;
    for (Py_ssize_t i = 0; i < inputs.count; i++) {
        const Variable *x = inputs.items[i];
        if (is_placeholder(shape_of(x)))
            continue;
        bool fits = x->ndim == model->ndim;
        for (int d = 0; fits && d < x->ndim; d++)
            fits = d == dim || x->sizes[d] == sizes[d];
        if (!fits)
            return fail_mismatch(inputs, model, i);
        if (__builtin_add_overflow(sizes[dim], x->sizes[dim], &sizes[dim]))
            return fail(PyExc_RuntimeError, "the joined size of dim %d overflows 64 bits", dim);
    }
    return true;
}

static Variable *record_cat(Variable *result, Tensors inputs, int dim) {
    static const Derivative derivative = {"CatBackward0", cat_vjp};
    Node *node = record(&derivative, &result, inputs.items, inputs.count);
    if (!node)
        return result;
    int64_t *settings = node_reserve_settings(node, 1 + inputs.count);
    if (!settings) {
        Py_DECREF(result);
        return NULL;
    }
    settings[0] = dim;
    for (int64_t i = 0, start = 0; i < inputs.count; start += length_along(inputs.items[i++], dim))
        settings[1 + i] = start;
    return result;
}

Variable *op_cat(Tensors inputs, int64_t wanted_dim) {
    if (inputs.count == 0)
        return fail(PyExc_ValueError, "expected at least one Variable");
    const Variable *model = inputs.items[0];
    for (Py_ssize_t i = 0; i < inputs.count; i++) {
        if (inputs.items[i]->ndim == 0)
            return fail(PyExc_RuntimeError, "the Variable at position %zd has no dimensions", i);
        if (is_placeholder(shape_of(model)))
            model = inputs.items[i];
    }
    int dim = 0;
    int64_t sizes[MAX_DIMS];
    if ((!is_placeholder(shape_of(model)) && !wrap_dim(wanted_dim, model->ndim, &dim)) ||
        !cat_shape(inputs, model, dim, sizes))
        return NULL;
    Variable *result = new_result(inputs, (Shape){model->ndim, sizes});
    if (!result)
        return NULL;
    bool written = true;
    if (UNLIKELY(device_is_cuda(result->device)))
        written = write_on_device(result, dim, strides_of(result), inputs, false);
    else
        for (int64_t i = 0, start = 0; written && i < inputs.count;
             start += length_along(inputs.items[i++], dim))
            written = write_piece(result, dim, start, strides_of(result), inputs.items[i]);
    if (!written)
        Py_CLEAR(result);
    return record_cat(result, inputs, dim);
}

static void *call_cat(const Call *call) {
    return op_cat(call->args[0].tensors, call->args[1].integer);
}

/* stack */

static Variable *stack_vjp(Backward *b) {
    return op_select(b->grad, (int)b->settings[0], b->input);
}

Variable *op_stack(Tensors inputs, int dim) {
    static const Derivative derivative = {"StackBackward0", stack_vjp};
    const Variable *model = inputs.items[0];
    for (Py_ssize_t i = 1; i < inputs.count; i++)
        if (!shape_equal(shape_of(inputs.items[i]), shape_of(model)))
            return fail_mismatch(inputs, model, i);
    if (!check_ndim(model->ndim + 1))
        return NULL;
    int64_t sizes[MAX_DIMS], piece_strides[MAX_DIMS];
    for (int d = 0; d <= model->ndim; d++)
        sizes[d] = d == dim ? inputs.count : model->sizes[d - (d > dim)];
    Variable *result = new_result(inputs, (Shape){model->ndim + 1, sizes});
    if (!result)
        return NULL;
    for (int d = 0; d < model->ndim; d++)
        piece_strides[d] = strides_of(result)[d + (d >= dim)];
    bool written = true;
    if (UNLIKELY(device_is_cuda(result->device)))
        written = write_on_device(result, dim, piece_strides, inputs, true);
    else
        for (Py_ssize_t i = 0; written && i < inputs.count; i++)
            written = write_piece(result, dim, i, piece_strides, inputs.items[i]);
    if (!written)
        Py_CLEAR(result);
    Node *node = record(&derivative, &result, inputs.items, inputs.count);
    if (node)
        node->settings[0] = dim;
    return result;
}

static void *call_stack(const Call *call) {
    Tensors inputs = call->args[0].tensors;
    if (inputs.count == 0)
        return fail(PyExc_RuntimeError, "expected at least one Variable");
    int dim;
    return wrap_dim(call->args[1].integer, inputs.items[0]->ndim + 1, &dim) ? op_stack(inputs, dim)
                                                                            : NULL;
}

const OpDefinition join_ops[] = {
    {"cat(tensors: Tensors, dim: int = 0) -> Tensor",
     "Joins Variables along an existing dimension.", FUNCTION | OUT, call_cat, NULL},
    {"concat(tensors: Tensors, dim: int = 0) -> Tensor", "Another name for cat.", FUNCTION | OUT,
     call_cat, NULL},
    {"concatenate(tensors: Tensors, dim: int = 0) -> Tensor", "Another name for cat.",
     FUNCTION | OUT, call_cat, NULL},
    {"stack(tensors: Tensors, dim: int = 0) -> Tensor",
     "Joins Variables of one shape along a new dimension.", FUNCTION | OUT, call_stack, NULL},
    {0},
};
