/* Diagonals and triangles of matrices. */
#include "kernels/indexing.h"
#include "ops/common/dims.h"
#include "ops/common/in_place.h"
#include "ops/common/jvp.h"
#include "ops/views/region.h"

typedef struct {
    int64_t offset; /* above the main diagonal, or below if negative */
    int row_dim, column_dim;
} Diagonal;

/* The two dimensions go, and the diagonal comes last. */
static void lay_out_diagonal(Shape shape, const int64_t *strides, const void *context,
                             Layout *result) {
    const Diagonal *diagonal = context;
    int rows = diagonal->row_dim, columns = diagonal->column_dim;
    result->ndim = 0;
    for (int d = 0; d < shape.ndim; d++)
        if (d != rows && d != columns)
            layout_append(result, shape.sizes[d], strides[d]);
    int skipped = diagonal->offset < 0 ? rows : columns, other = rows + columns - skipped;
    uint64_t distance =
        diagonal->offset < 0 ? -(uint64_t)diagonal->offset : (uint64_t)diagonal->offset;
    int64_t length =
        distance < (uint64_t)shape.sizes[skipped] ? shape.sizes[skipped] - (int64_t)distance : 0;
    length = length < shape.sizes[other] ? length : shape.sizes[other];
    result->offset = length ? (int64_t)distance * strides[skipped] : 0;
    layout_append(result, length, length > 1 ? strides[rows] + strides[columns] : 1);
}

static const Primitive diagonal_op = VIEW_BY_RULE("DiagonalBackward0", lay_out_diagonal);

Variable *op_diagonal(Variable *x, int64_t offset, int dim1, int dim2) {
    return apply_to(&diagonal_op, x, &(Diagonal){offset, dim1, dim2});
}

static bool wrap_two_dims(const Argument *args, int ndim, int *dim1, int *dim2) {
    return wrap_dim(args[0].integer, ndim, dim1) && wrap_dim(args[1].integer, ndim, dim2) &&
           (*dim1 != *dim2 || fail(PyExc_RuntimeError, "dim1 and dim2 are both %d", *dim1));
}

static void *call_diagonal(const Call *call) {
    Variable *x = call->args[0].tensor;
    int dim1, dim2;
    if (!wrap_two_dims(call->args + 2, x->ndim, &dim1, &dim2))
        return NULL;
    return op_diagonal(x, call->args[1].integer, dim1, dim2);
}

/* diag_embed. The params are a Diagonal of the result. */

static Variable *diag_embed_vjp(Backward *b) {
    return apply_to(&diagonal_op, b->grad, b->params);
}

static Variable *diag_embed_forward(FORWARD_ARGUMENTS) {
    const Diagonal *diagonal = params;
    const int64_t offset = diagonal->offset;
    const Variable *x = in[0];
    if (!check_ndim(x->ndim + 1))
        return NULL;
    int64_t side, sizes[MAX_DIMS];
    if (offset < 0 ? __builtin_sub_overflow(x->sizes[x->ndim - 1], offset, &side)
                   : __builtin_add_overflow(x->sizes[x->ndim - 1], offset, &side))
        return fail(PyExc_RuntimeError, "offset %lld is too large", (long long)offset);
    for (int d = 0, batch = 0; d <= x->ndim; d++)
        sizes[d] = d == diagonal->row_dim || d == diagonal->column_dim ? side : x->sizes[batch++];
    Variable *result = op_zeros((Shape){x->ndim + 1, sizes}, x->dtype, x->device);
    if (!result)
        return NULL;
    Layout layout;
    lay_out_diagonal(shape_of(result), strides_of(result), diagonal, &layout);
    const Part to = {result, layout_shape(&layout), layout.strides, layout.offset},
               from = all_of(x);
    return result_if(copy_part(FILL, &to, &from), result);
}

/* x has dimensions. */
static Variable *diag_embed(Variable *x, int64_t offset, int dim1, int dim2) {
    static const Primitive op = {"DiagEmbedBackward0", diag_embed_vjp, diag_embed_forward,
                                 .params_size = sizeof(Diagonal), .jvp = linear_jvp};
    return apply_to(&op, x, &(Diagonal){offset, dim1, dim2});
}

static void *call_diag_embed(const Call *call) {
    Variable *x = call->args[0].tensor;
    int dim1, dim2;
    if (x->ndim == 0)
        return fail(PyExc_IndexError, "the Variable has no dimensions");
    if (!wrap_two_dims(call->args + 2, x->ndim + 1, &dim1, &dim2))
        return NULL;
    return diag_embed(x, call->args[1].integer, dim1, dim2);
}

/* diag and trace */

static void *call_diag(const Call *call) {
    Variable *x = call->args[0].tensor;
    if (x->ndim == 1)
        return diag_embed(x, call->args[1].integer, 0, 1);
    if (x->ndim != 2)
        return fail(PyExc_RuntimeError, "expected a vector or a matrix, but got shape %s",
                    SHAPE_TEXT(x));
    Variable *diagonal = op_diagonal(x, call->args[1].integer, 0, 1);
    Py_XSETREF(diagonal, op_clone(diagonal));
    return diagonal;
}

static void *call_trace(const Call *call) {
    Variable *x = call->args[0].tensor;
    if (x->ndim != 2)
        return fail(PyExc_RuntimeError, "expected a matrix, but got shape %s", SHAPE_TEXT(x));
    if (x->dtype == DTYPE_BOOL)
        return fail_unsupported_dtype(x->dtype);
    Variable *diagonal = op_diagonal(x, 0, 0, 1);
    Py_XSETREF(diagonal, op_sum(diagonal, all_dims(1), false));
    return diagonal;
}

/* fill_diagonal_ */

static bool fill_view(Variable *view, Variable *value) {
    const bool is_locked = view && variable_lock_layout(view);
    const bool filled = is_locked && assign(view, value);
    if (is_locked)
        variable_unlock_layout(view);
    Py_XDECREF(view);
    return filled;
}

/* The places whose indices are all equal, in `count` cubes that each start a row after the end of
 * the last. The first cube starts at `row`. */
static Variable *main_diagonals(Variable *x, int64_t row, int64_t count) {
    const int64_t *strides = strides_of(x), side = smaller(x->sizes[0] - row, x->sizes[1]);
    int64_t steps[] = {count > 1 ? (side + 1) * strides[0] : 0, 0};
    for (int d = 0; side > 1 && d < x->ndim; d++)
        steps[1] += strides[d];
    return op_as_strided(x, (Shape){2, (int64_t[]){count, side}}, steps,
                         side ? row * strides[0] : 0);
}

static void *call_fill_diagonal(const Call *call) {
    Variable *x = call->args[0].tensor;
    bool fits = x->ndim >= 2;
    for (int d = 1; x->ndim > 2 && d < x->ndim; d++)
        fits &= x->sizes[d] == x->sizes[0];
    if (!fits)
        return fail(PyExc_RuntimeError, "expected a matrix or equal sizes, not shape %s",
                    SHAPE_TEXT(x));
    const bool wraps = call->args[2].flag && x->numel && x->sizes[0] > x->sizes[1];
    const int64_t count = wraps ? x->sizes[0] / (x->sizes[1] + 1) : 1;
    const int64_t rest = wraps ? count * (x->sizes[1] + 1) : x->sizes[0];
    Variable *value = number_operand(&call->args[1]);
    const bool filled = value && check_number_fits(value, x->dtype) &&
                        check_in_place(x, should_record(&x, 1)) &&
                        fill_view(main_diagonals(x, 0, count), value) &&
                        (rest == x->sizes[0] || fill_view(main_diagonals(x, rest, 1), value));
    Py_XDECREF(value);
    return filled ? variable_ref(x) : NULL;
}

/* block_diag. A node keeps each block's first row and column. */

static void block_sizes(Shape shape, int64_t *rows, int64_t *columns) {
    *rows = shape.ndim == 2 ? shape.sizes[0] : 1;
    *columns = shape.ndim ? shape.sizes[shape.ndim - 1] : 1;
}

static bool save_corners(SAVE_ARGUMENTS) {
    int64_t *corner = node_reserve_params(node, 2 * node->edge_count * sizeof *corner);
    for (int64_t i = 0, row = 0, column = 0, rows, columns; corner && i < node->edge_count; i++) {
        block_sizes(shape_of(in[i]), &rows, &columns);
        corner[2 * i] = row, corner[2 * i + 1] = column;
        row += rows, column += columns;
    }
    return corner != NULL;
}

static Variable *block_diag_vjp(Backward *b) {
    const int64_t *corner = (const int64_t *)b->params + 2 * b->input;
    const Shape shape = input_shape(b);
    Pick picks[] = {{shape.ndim == 2 ? PICK_RANGE : PICK_INDEX, 0, corner[0], .step = 1},
                    {shape.ndim ? PICK_RANGE : PICK_INDEX, 1, corner[1], .step = 1}};
    block_sizes(shape, &picks[0].length, &picks[1].length);
    return op_pick(b->grad, picks, 2);
}

static Variable *block_diag_forward(FORWARD_ARGUMENTS) {
    int64_t sizes[] = {0, 0}, rows, columns;
    DType dtype = in[0]->dtype;
    for (Py_ssize_t i = 0; i < count; i++) {
        if (in[i]->ndim > 2)
            return fail(PyExc_RuntimeError, "expected at most 2 dimensions, but got shape %s",
                        SHAPE_TEXT(in[i]));
        if (in[i]->device != in[0]->device)
            return fail_mixed_devices(in[0]->device, in[i]->device);
        block_sizes(shape_of(in[i]), &rows, &columns);
        if (__builtin_add_overflow(sizes[0], rows, &sizes[0]) ||
            __builtin_add_overflow(sizes[1], columns, &sizes[1]))
            return fail(PyExc_RuntimeError, "the joined sizes overflow 64 bits");
        dtype = dtype_promote(dtype, in[i]->dtype);
    }
    Variable *result = op_zeros((Shape){2, sizes}, dtype, in[0]->device);
    for (int64_t i = 0, start = 0; result && i < count; i++, start += rows * sizes[1] + columns) {
        const Part from = all_of(in[i]);
        const Part to = {result, from.shape, strides_of(result) + 2 - from.shape.ndim, start};
        block_sizes(from.shape, &rows, &columns);
        result = result_if(!in[i]->numel || copy_part(FILL, &to, &from), result);
    }
    return result;
}

static void *call_block_diag(const Call *call) {
    static const Primitive op = {"BlockDiagBackward0", block_diag_vjp, block_diag_forward,
                                 .save = save_corners, .jvp = linear_jvp};
    const Tensors blocks = call->args[0].tensors;
    return blocks.count ? apply(&op, blocks.items, blocks.count, NULL)
                        : op_zeros((Shape){2, (int64_t[]){1, 0}}, default_dtype, DEVICE_CPU);
}

/* tril and triu */

typedef struct {
    int64_t diagonal;
    bool upper;
} Triangle;

static Variable *triangle_forward(FORWARD_ARGUMENTS) {
    const Triangle *kept = params;
    Variable *x = in[0];
    if (x->ndim < 2)
        return fail(PyExc_RuntimeError, "expected at least 2 dimensions, but got shape %s",
                    SHAPE_TEXT(x));
    Variable *result = copy_contiguous(x, x->dtype);
    if (!result || result->numel == 0)
        return result;
    const int64_t rows = x->sizes[x->ndim - 2], columns = x->sizes[x->ndim - 1];
    TriangleJob job = {
        NULL,       x->numel, rows, columns, smaller(larger(kept->diagonal, -rows), columns),
        kept->upper};
    return result_if(launch(&(Launch){&kernel_triangle, x->device, x->dtype, &job,
                                      ACCESSES(fills(result, &job.data))}),
                     result);
}

Variable *op_triangle(Variable *x, int64_t diagonal, bool upper) {
    static const Primitive ops[] = {{"TrilBackward0", same_op_vjp, triangle_forward,
                                     .params_size = sizeof(Triangle), .jvp = linear_jvp},
                                    {"TriuBackward0", same_op_vjp, triangle_forward,
                                     .params_size = sizeof(Triangle), .jvp = linear_jvp}};
    return apply_to(&ops[upper], x, &(Triangle){diagonal, upper});
}

static void *call_triangle(const Call *call) {
    Variable *x = call->args[0].tensor;
    Variable *result = op_triangle(x, call->args[1].integer, *(const bool *)call->detail);
    return call->in_place ? assigned(x, result) : result;
}

const OpDefinition diagonal_ops[] = {
    {"diagonal(input: Tensor, offset: int = 0, dim1: int = 0, dim2: int = 1) -> Tensor",
     "A view of a diagonal of two dimensions, which becomes the last dimension.", PLAIN,
     call_diagonal},
    {"diag_embed(input: Tensor, offset: int = 0, dim1: int = -2, dim2: int = -1) -> Tensor",
     "Matrices of zeros with the last dimension along a diagonal.", PLAIN, call_diag_embed},
    {"diag(input: Tensor, diagonal: int = 0) -> Tensor",
     "A matrix with the vector on a diagonal, or a copy of the matrix's diagonal.", WITH_OUT,
     call_diag},
    {"trace(input: Tensor) -> Tensor", "The sum of a matrix's diagonal.", PLAIN, call_trace},
    {"fill_diagonal_(input: Tensor, fill_value: AnyNumber, wrap: bool = False) -> Tensor",
     "Fills the places whose indices are all equal. With `wrap`, a tall matrix starts over.",
     METHOD | MUTATES, call_fill_diagonal},
    {"block_diag(tensors: Tensors) -> Tensor", "block_diag, of a sequence.", FUNCTION,
     call_block_diag},
    {"tril(input: Tensor, diagonal: int = 0) -> Tensor",
     "Each matrix with zeros above the given diagonal.", ALL_FORMS, call_triangle,
     &(const bool){false}},
    {"triu(input: Tensor, diagonal: int = 0) -> Tensor",
     "Each matrix with zeros below the given diagonal.", ALL_FORMS, call_triangle,
     &(const bool){true}},
    {0},
};
