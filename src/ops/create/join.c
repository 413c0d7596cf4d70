/* Joining Variables into one: cat and stack. The params of both are the dimension. */
#include "ops/common/vjp.h"

#include "cuda/launch.h"
#include "kernels/indexing.h"
#include "ops/common/dims.h"
#include "ops/common/jvp.h"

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

/* The result is taken as a matrix, whose rows are all that lies from `dim` on. So is each piece,
 * and the pieces lie side by side. This copies any piece, to the columns from `start`. */
static OUT_OF_LINE bool write_piece(Variable *result, int dim, int64_t start,
                                    const Variable *piece) {
    const bool stacks = piece->ndim < result->ndim;
    int64_t strides[MAX_DIMS];
    for (int d = 0; d < piece->ndim; d++)
        strides[d] = strides_of(result)[d + (stacks && d >= dim)];
    const Part from = all_of(piece);
    return copy_part(FILL, &(Part){result, from.shape, strides, start}, &from);
}

/* Beyond this, rows are left to the iterator, which is quicker for many short ones. */
#define MAX_COPIED_ROWS 8

static bool join_on_cpu(Variable *result, int dim, int64_t rows, int64_t columns, Tensors pieces) {
    RowsJob job = {.rows = rows, .out_step = columns};
    for (int64_t i = 0, start = 0; i < pieces.count; i++, start += job.columns) {
        const Variable *x = pieces.items[i];
        if ((job.columns = rows == 1 ? x->numel : x->numel / rows) == 0)
            continue;
        const bool is_plain = x->dtype == result->dtype && x->flags & IS_CONTIGUOUS &&
                              x->numel <= SHORT_PATH_ELEMENTS && rows <= MAX_COPIED_ROWS;
        if (!(is_plain ? launch(&(Launch){&kernel_copy_rows, DEVICE_CPU, x->dtype, &job,
                                          ACCESSES(reads(x, &job.in),
                                                   at_offset(fills(result, &job.out), start))})
                       : write_piece(result, dim, start, x)))
            return false;
    }
    return true;
}

/* The one step that walks x's dimensions from `from` to `to` in row-major order, if any. */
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

/* On a CUDA device one launch copies many pieces, if each has one step for rows and one for
 * columns. */
static OUT_OF_LINE bool join_on_device(Variable *result, int dim, int64_t rows, int64_t columns,
                                       Tensors pieces) {
    const bool joins = cuda_can_compile() && !batches_alive; /* vmap takes fewer accesses */
    JoinJob job = {.rows = rows, .columns = columns};
    Access accesses[1 + JOIN_PIECES] = {fills(result, &job.out)};
    for (int64_t i = 0, start = 0; start < columns; i++) {
        const Variable *x = pieces.items[i];
        if (x->numel == 0)
            continue;
        JoinPiece *piece = &job.pieces[job.count];
        *piece = (JoinPiece){.start = start, .columns = x->numel / rows};
        if (joins && x->dtype == result->dtype && find_single_step(x, 0, dim, &piece->row_step) &&
            find_single_step(x, dim, x->ndim, &piece->column_step))
            accesses[++job.count] = reads(x, &piece->data);
        else if (!write_piece(result, dim, start, x))
            return false;
        start += piece->columns;
        if (job.count == JOIN_PIECES || (job.count && start == columns)) {
            if (!launch_any(&(Launch){&kernel_join, result->device, result->dtype, &job,
                                      .accesses = accesses, .access_count = 1 + job.count}))
                return false;
            job.count = 0;
        }
    }
    return true;
}

static Variable *joined(Tensors pieces, Shape shape, int dim) {
    Variable *result = new_result(pieces, shape);
    if (!result || result->numel == 0 || result->device == DEVICE_META)
        return result;
    int64_t rows = 1, columns = 1;
    for (int d = 0; d < shape.ndim; d++)
        *(d < dim ? &rows : &columns) *= shape.sizes[d];
    return result_if(LIKELY(result->device == DEVICE_CPU)
                         ? join_on_cpu(result, dim, rows, columns, pieces)
                         : join_on_device(result, dim, rows, columns, pieces),
                     result);
}

static void *fail_mismatch(Tensors inputs, const Variable *model, Py_ssize_t position) {
    return fail(PyExc_RuntimeError, "shape %s at position %zd does not fit with shape %s",
                SHAPE_TEXT(inputs.items[position]), position, SHAPE_TEXT(model));
}

/* cat */

/* As in PyTorch, shape [0] joins anything, so that a loop can start from an empty Variable. */
static bool is_placeholder(Shape shape) {
    return shape.ndim == 1 && shape.sizes[0] == 0;
}

typedef struct {
    int dim;
    int64_t starts[]; /* of the inputs along it */
} SavedCat;

static bool save_starts(SAVE_ARGUMENTS) {
    SavedCat *saved = node_reserve_params(node, sizeof *saved + node->edge_count * sizeof(int64_t));
    if (!saved)
        return false;
    const int dim = saved->dim = *(const int *)params;
    for (int64_t i = 0, start = 0; i < node->edge_count; i++) {
        saved->starts[i] = start;
        start += is_placeholder(shape_of(in[i])) ? 0 : in[i]->sizes[dim];
    }
    return true;
}

static Variable *cat_vjp(Backward *b) {
    const SavedCat *saved = b->params;
    Shape shape = input_shape(b);
    if (is_placeholder(shape))
        return zero_gradient(b);
    return op_narrow(b->grad, saved->dim, saved->starts[b->input], shape.sizes[saved->dim]);
}

/* The first input that is no placeholder, if there is one. */
static const Variable *model_for_cat(Tensors inputs) {
    Py_ssize_t i = 0;
    while (i + 1 < inputs.count && is_placeholder(shape_of(inputs.items[i])))
        i++;
    return inputs.items[i];
}

static Variable *cat_forward(FORWARD_ARGUMENTS) {
    const Tensors inputs = {count, in};
    const Variable *model = model_for_cat(inputs);
    const int dim = *(const int *)params;
    int64_t sizes[MAX_DIMS];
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
    return joined(inputs, (Shape){model->ndim, sizes}, dim);
}

Variable *op_cat(Tensors inputs, int64_t wanted_dim) {
    static const Primitive op = {"CatBackward0", cat_vjp, cat_forward, .save = save_starts,
                                 .jvp = linear_jvp};
    if (inputs.count == 0)
        return fail(PyExc_ValueError, "expected at least one Variable");
    for (Py_ssize_t i = 0; i < inputs.count; i++)
        if (inputs.items[i]->ndim == 0)
            return fail(PyExc_RuntimeError, "the Variable at position %zd has no dimensions", i);
    const Variable *model = model_for_cat(inputs);
    int dim = 0;
    if (!is_placeholder(shape_of(model)) && !wrap_dim(wanted_dim, model->ndim, &dim))
        return NULL;
    return apply(&op, inputs.items, inputs.count, &dim);
}

static void *call_cat(const Call *call) {
    return op_cat(call->args[0].tensors, call->args[1].integer);
}

/* stack */

static Variable *stack_vjp(Backward *b) {
    return op_select(b->grad, *(const int *)b->params, b->input);
}

static Variable *stack_forward(FORWARD_ARGUMENTS) {
    const Tensors inputs = {count, in};
    const int dim = *(const int *)params;
    const Variable *model = inputs.items[0];
    for (Py_ssize_t i = 1; i < inputs.count; i++)
        if (!shape_equal(shape_of(inputs.items[i]), shape_of(model)))
            return fail_mismatch(inputs, model, i);
    if (!check_ndim(model->ndim + 1))
        return NULL;
    int64_t sizes[MAX_DIMS];
    for (int d = 0; d <= model->ndim; d++)
        sizes[d] = d == dim ? inputs.count : model->sizes[d - (d > dim)];
    return joined(inputs, (Shape){model->ndim + 1, sizes}, dim);
}

Variable *op_stack(Tensors inputs, int dim) {
    static const Primitive op = {"StackBackward0", stack_vjp, stack_forward,
                                 .params_size = sizeof dim, .jvp = linear_jvp};
    return apply(&op, inputs.items, inputs.count, &dim);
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
     "Joins Variables along an existing dimension.", FUNCTION | OUT, call_cat},
    {"concat(tensors: Tensors, dim: int = 0) -> Tensor", "Another name for cat.", FUNCTION | OUT,
     call_cat},
    {"concatenate(tensors: Tensors, dim: int = 0) -> Tensor", "Another name for cat.",
     FUNCTION | OUT, call_cat},
    {"stack(tensors: Tensors, dim: int = 0) -> Tensor",
     "Joins Variables of one shape along a new dimension.", FUNCTION | OUT, call_stack},
    {0},
};
