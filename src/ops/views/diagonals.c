/* Diagonals and triangles of matrices. */
#include "ops/common/vjp.h"

#include "ops/common/dims.h"
#include "ops/common/in_place.h"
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

/* diag_embed. The settings are the offset and the two dimensions. */

static Variable *diag_embed_vjp(Backward *b) {
    return op_diagonal(b->grad, b->settings[0], (int)b->settings[1], (int)b->settings[2]);
}

/* x has dimensions, and dim1 and dim2 are the result's. */
static Variable *diag_embed(Variable *x, int64_t offset, int dim1, int dim2) {
    static const Derivative derivative = {"DiagEmbedBackward0", diag_embed_vjp};
    if (!check_ndim(x->ndim + 1))
        return NULL;
    int64_t side, sizes[MAX_DIMS];
    if (offset < 0 ? __builtin_sub_overflow(x->sizes[x->ndim - 1], offset, &side)
                   : __builtin_add_overflow(x->sizes[x->ndim - 1], offset, &side))
        return fail(PyExc_RuntimeError, "offset %lld is too large", (long long)offset);
    for (int d = 0, batch = 0; d <= x->ndim; d++)
        sizes[d] = d == dim1 || d == dim2 ? side : x->sizes[batch++];
    Variable *result = op_zeros((Shape){x->ndim + 1, sizes}, x->dtype, x->device);
    if (!result)
        return NULL;
    Layout layout;
    lay_out_diagonal(shape_of(result), strides_of(result), &(Diagonal){offset, dim1, dim2},
                     &layout);
    Output out = {variable_fresh_data(result) + layout.offset * dtype_size(x->dtype), x->dtype,
                  layout_shape(&layout), layout.strides};
    Input in = input_of(x);
    if (!backend_copy(x->device, &out, x->device, &in))
        Py_CLEAR(result);
    Node *node = record(&derivative, &result, &x, 1);
    if (node) {
        node->settings[0] = offset;
        node->settings[1] = dim1;
        node->settings[2] = dim2;
    }
    return result;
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
    if (diagonal)
        Py_SETREF(diagonal, op_clone(diagonal));
    return diagonal;
}

static void *call_trace(const Call *call) {
    Variable *x = call->args[0].tensor;
    if (x->ndim != 2)
        return fail(PyExc_RuntimeError, "expected a matrix, but got shape %s", SHAPE_TEXT(x));
    if (x->dtype == DTYPE_BOOL)
        return fail_unsupported_dtype(x->dtype);
    Variable *diagonal = op_diagonal(x, 0, 0, 1);
    if (diagonal)
        Py_SETREF(diagonal, op_sum(diagonal, all_dims(1), false));
    return diagonal;
}

/* tril and triu. The settings are the diagonal and whether it is the upper triangle. */

static int64_t clamp_to(int64_t value, int64_t low, int64_t high) {
    return value < low ? low : value > high ? high : value;
}

static bool zero_other_triangle(Variable *fresh, int64_t diagonal, bool upper) {
    int64_t rows = fresh->sizes[fresh->ndim - 2], columns = fresh->sizes[fresh->ndim - 1];
    int64_t item_size = dtype_size(fresh->dtype);
    diagonal = clamp_to(diagonal, -rows, columns);
    char *line = variable_fresh_data(fresh);
    if (fresh->device != DEVICE_CPU)
        return backends[fresh->device].indexing->triangle(
            fresh->device, fresh->dtype,
            &(TriangleJob){line, fresh->numel, rows, columns, diagonal, upper});
    for (int64_t done = 0; done < fresh->numel; done += rows * columns) {
        for (int64_t row = 0; row < rows; row++, line += columns * item_size) {
            int64_t edge = clamp_to(row + diagonal + !upper, 0, columns);
            memset(line + (upper ? 0 : edge) * item_size, 0,
                   (upper ? edge : columns - edge) * item_size);
        }
    }
    return true;
}

static Variable *triangle_vjp(Backward *b) {
    return op_triangle(b->grad, b->settings[0], b->settings[1]);
}

Variable *op_triangle(Variable *x, int64_t diagonal, bool upper) {
    static const Derivative derivatives[] = {{"TrilBackward0", triangle_vjp},
                                             {"TriuBackward0", triangle_vjp}};
    if (!x)
        return NULL;
    if (x->ndim < 2)
        return fail(PyExc_RuntimeError, "expected at least 2 dimensions, but got shape %s",
                    SHAPE_TEXT(x));
    Variable *result = copy_contiguous(x, x->dtype);
    if (result && result->numel && x->device != DEVICE_META &&
        !zero_other_triangle(result, diagonal, upper))
        Py_CLEAR(result);
    Node *node = record(&derivatives[upper], &result, &x, 1);
    if (node) {
        node->settings[0] = diagonal;
        node->settings[1] = upper;
    }
    return result;
}

static void *call_triangle(const Call *call) {
    Variable *x = call->args[0].tensor;
    Variable *result = op_triangle(x, call->args[1].integer, *(const bool *)call->detail);
    return call->in_place ? assigned(x, result) : result;
}

const OpDefinition diagonal_ops[] = {
    {"diagonal(input: Tensor, offset: int = 0, dim1: int = 0, dim2: int = 1) -> Tensor",
     "A view of a diagonal of two dimensions, which becomes the last dimension.", PLAIN,
     call_diagonal, NULL},
    {"diag_embed(input: Tensor, offset: int = 0, dim1: int = -2, dim2: int = -1) -> Tensor",
     "Matrices of zeros with the last dimension along a diagonal.", PLAIN, call_diag_embed, NULL},
    {"diag(input: Tensor, diagonal: int = 0) -> Tensor",
     "A matrix with the vector on a diagonal, or a copy of the matrix's diagonal.", WITH_OUT,
     call_diag, NULL},
    {"trace(input: Tensor) -> Tensor", "The sum of a matrix's diagonal.", PLAIN, call_trace, NULL},
    {"tril(input: Tensor, diagonal: int = 0) -> Tensor",
     "Each matrix with zeros above the given diagonal.", ALL_FORMS, call_triangle,
     &(const bool){false}},
    {"triu(input: Tensor, diagonal: int = 0) -> Tensor",
     "Each matrix with zeros below the given diagonal.", ALL_FORMS, call_triangle,
     &(const bool){true}},
    {0},
};
