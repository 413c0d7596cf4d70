/* Products of vectors and matrices. */
#include "ops/common/elementwise.h"

#include "ops/common/in_place.h"
#include "ops/common/jvp.h"
#include "ops/linalg/direct_product.h"
#include "ops/linalg/matrices.h"

/* The last two dimensions swapped. A vector counts as a row if `is_row`, and else as a column. */
static Variable *transposed(Backward *b, Variable *x, bool is_row) {
    if (x->ndim < 2)
        return temp(b, op_unsqueeze(x, x->ndim && is_row));
    return temp(b, op_transpose(x, x->ndim - 2, x->ndim - 1));
}

/* Moves the batch dimensions `dims` of a product with `ndim` dimensions into x's rows, which leaves
 * them a size of 1. */
static Variable *stacked_along(Backward *b, Variable *x, DimSet dims, int ndim) {
    if (!x)
        return NULL;
    int64_t order[MAX_DIMS], sizes[MAX_DIMS], rows = row_count(x);
    int placed = 0;
    for (int moves = 0; moves < 2; moves++)
        for (int d = 0; d < x->ndim - 2; d++)
            if (moves == !!(dims & single_dim(d + ndim - x->ndim))) {
                order[placed++] = d;
                sizes[d] = moves ? 1 : x->sizes[d];
                rows *= moves ? x->sizes[d] : 1;
            }
    order[placed] = placed, order[placed + 1] = placed + 1;
    sizes[placed] = rows, sizes[placed + 1] = column_count(x);
    return temp(b, op_reshape(temp(b, op_permute(x, order)), (Shape){x->ndim, sizes}));
}

Variable *product_for_input(Backward *b, Variable *left, Variable *right) {
    if (!left || !right || left->ndim < 3 || right->ndim < 3 || !left->numel || !right->numel)
        return op_matmul(left, right);
    const Shape input = input_shape(b);
    const int ndim = larger(left->ndim, right->ndim);
    DimSet shared = 0;
    for (int back = 3; back <= smaller(left->ndim, right->ndim); back++)
        if (left->sizes[left->ndim - back] > 1 && right->sizes[right->ndim - back] > 1 &&
            (back > input.ndim || input.sizes[input.ndim - back] == 1))
            shared |= single_dim(ndim - back);
    const double m = row_count(left), n = column_count(right), k = column_count(left);
    if (!shared || m * n <= (m + n) * k)
        return op_matmul(left, right);
    Variable *tall = stacked_along(b, transposed(b, left, false), shared, ndim);
    right = tall ? stacked_along(b, right, shared, ndim) : NULL;
    return right ? op_matmul(transposed(b, tall, false), right) : NULL;
}

/* The factors are the node's last two inputs. */
static Variable *product_gradient(Backward *b, Variable *grad) {
    const int first = b->node->edge_count - 2, operand = b->input - first;
    Variable *other = b->saved[first + !operand];
    const bool left_is_vector = (operand ? other->ndim : input_info(b)->ndim) == 1;
    const bool right_is_vector = (operand ? input_info(b)->ndim : other->ndim) == 1;
    if (left_is_vector && right_is_vector)
        return op_mul(grad, other);
    if (!b->create_graph && other->ndim == 2 && grad->ndim == 2 && !left_is_vector &&
        !right_is_vector) {
        Factor left = operand == 0 ? factor_of(grad) : swapped(factor_of(other));
        Factor right = operand == 0 ? swapped(factor_of(other)) : factor_of(grad);
        if (suits_direct_product(left, right))
            return direct_matrix_product(left, right);
    }
    /* A vector's gradient comes out as a row, which the engine sums to the vector's shape. */
    if (right_is_vector && operand == 1)
        return op_matmul(temp(b, op_unsqueeze(grad, grad->ndim - 1)), other);
    if (left_is_vector || right_is_vector)
        grad = temp(b, op_unsqueeze(grad, grad->ndim - left_is_vector));
    if (operand == 0)
        return product_for_input(b, grad, transposed(b, other, false));
    return product_for_input(b, transposed(b, other, true), grad);
}

static Variable *matmul_vjp(Backward *b) {
    return product_gradient(b, b->grad);
}

/* One matrix of a batch. A vector counts as a row. */
static Factor last_matrix(Variable *x) {
    const int last = x->ndim - 1, row = larger(last - 1, 0);
    return (Factor){x, last ? x->sizes[row] : 1, x->sizes[last], strides_of(x)[row],
                    strides_of(x)[last]};
}

/* Fills in the sizes of the product's batch dimensions. */
static bool check_operands(Variable *a, Variable *b, int64_t *sizes, int *batch_ndim) {
    *batch_ndim = 0;
    if (a->ndim == 0 || b->ndim == 0 ||
        a->sizes[a->ndim - 1] != b->sizes[b->ndim > 1 ? b->ndim - 2 : 0] ||
        !shape_broadcast(sizes, batch_ndim, batch_shape(a)) ||
        !shape_broadcast(sizes, batch_ndim, batch_shape(b)))
        return fail(PyExc_RuntimeError, "shapes %s and %s cannot be multiplied", SHAPE_TEXT(a),
                    SHAPE_TEXT(b));
    return check_same_dtype_and_device(a, b) &&
           (a->dtype != DTYPE_BOOL || fail_unsupported_dtype(a->dtype));
}

static OUT_OF_LINE Variable *multiply_any(Variable *a, Variable *b) {
    int64_t sizes[MAX_DIMS];
    int batch_ndim;
    if (!check_operands(a, b, sizes, &batch_ndim))
        return NULL;
    const Factor left = last_matrix(a);
    const Factor right = b->ndim > 1 ? last_matrix(b) : swapped(last_matrix(b));
    if (dtype_is_complex(b->dtype) && b->numel && right.columns > 1 && right.column_stride != 1 &&
        !is_tiny_complex_product(left.rows, right.columns, left.columns)) {
        Variable *rows = copy_contiguous(b, b->dtype),
                 *product = rows ? multiply_any(a, rows) : NULL;
        Py_XDECREF(rows);
        return product;
    }
    int ndim = batch_ndim;
    if (a->ndim > 1)
        sizes[ndim++] = left.rows;
    if (b->ndim > 1)
        sizes[ndim++] = right.columns;
    Variable *result = variable_new(a->dtype, a->device, (Shape){ndim, sizes}, NULL);
    if (!result || result->numel == 0)
        return result;

    static LazyImport matmul = {.module = "varlib._core.numpy", .name = "matmul"};
    if (a->ndim > 1 && b->ndim > 1 && blas_suits(a, b))
        return result_if(fill_through_numpy(&matmul, a, b, result, NULL, NULL), result);
    BatchedProductJob job;
    job.out = output_like(result), job.a = batch_input(a), job.b = batch_input(b);
    describe_product(&job.each, left, right);
    job.out.shape.ndim = batch_ndim;
    const double each = gemm_nanoseconds(a->dtype, left.rows, right.columns, left.columns);
    const bool ok = launch(&(Launch){
        &kernel_batched_product, a->device, a->dtype, &job,
        ACCESSES(fills(result, &job.out.data), reads(a, &job.a.data), reads(b, &job.b.data)),
        .nanoseconds = each * result->numel / (left.rows * right.columns)});
    return result_if(ok, result);
}

static Variable *matmul_forward(FORWARD_ARGUMENTS) {
    Variable *a = in[0], *b = in[1];
    if (a->ndim && a->ndim <= 2 && b->ndim && b->ndim <= 2) {
        Factor left = factor_of(a), right = b->ndim == 2 ? factor_of(b) : swapped(factor_of(b));
        int64_t sizes[] = {left.rows, right.columns};
        if (suits_direct_product(left, right))
            return direct_product(left, right, NULL,
                                  (Shape){a->ndim + b->ndim - 2, sizes + (a->ndim == 1)});
    }
    return multiply_any(a, b);
}

/* A batch times one matrix is one tall product, whose gradient needs no matrix per batch entry. */
static Variable *multiply_folded(Variable *a, Variable *b) {
    int64_t sizes[MAX_DIMS], depth = b->sizes[0];
    memcpy(sizes, a->sizes, a->ndim * sizeof *sizes);
    sizes[a->ndim - 1] = b->sizes[1];
    Variable *tall = op_reshape(a, (Shape){2, (int64_t[]){a->numel / depth, depth}});
    Variable *product = op_matmul(tall, b);
    Variable *result = op_reshape(product, (Shape){a->ndim, sizes});
    Py_XDECREF(tall);
    Py_XDECREF(product);
    return no_longer_a_view(result);
}

/* So is one matrix times a batch of columns, once those are rows. */
static Variable *multiply_columns(Variable *a, Variable *b) {
    int64_t sizes[MAX_DIMS], depth = a->sizes[1];
    memcpy(sizes, b->sizes, b->ndim * sizeof *sizes);
    sizes[b->ndim - 2] = a->sizes[0];
    Variable *tall = op_reshape(b, (Shape){2, (int64_t[]){b->numel / depth, depth}});
    Variable *right = tall ? op_transpose(a, 0, 1) : NULL, *product = op_matmul(tall, right);
    Variable *result = op_reshape(product, (Shape){b->ndim, sizes});
    Py_XDECREF(tall);
    Py_XDECREF(right);
    Py_XDECREF(product);
    return no_longer_a_view(result);
}

/* With fewer multiplications, the views of multiply_columns cost more than they save. */
#define WORTH_FOLDING 4096

#define MATMUL(name) \
    name, matmul_vjp, matmul_forward, .saves = {USES_B, USES_A}, .jvp = bilinear_jvp

Variable *op_matmul(Variable *a, Variable *b) {
    static const Primitive dot = {MATMUL("DotBackward0")}, mv = {MATMUL("MvBackward0")};
    static const Primitive mm = {MATMUL("MmBackward0")}, bmm = {MATMUL("BmmBackward0")};
    if (!a || !b)
        return NULL;
    if (a->ndim > 2 && b->ndim == 2 && a->numel && a->sizes[a->ndim - 1] == b->sizes[0])
        return multiply_folded(a, b);
    if (b->ndim > 2 && a->ndim == 2 && column_count(b) == 1 && row_count(b) == a->sizes[1] &&
        (double)a->sizes[0] * b->numel >= WORTH_FOLDING)
        return multiply_columns(a, b);
    const int ranks = a->ndim + b->ndim;
    const Primitive *op = ranks == 2 ? &dot : ranks == 3 ? &mv : ranks == 4 ? &mm : &bmm;
    return apply(op, (Variable *[]){a, b}, 2, NULL);
}

/* `ranks` holds the number of dimensions that each operand must have. */
static bool check_ranks(const int *ranks, const Variable *a, const Variable *b) {
    if (a->ndim != ranks[0] || b->ndim != ranks[1])
        return fail(PyExc_RuntimeError, "expected %d and %d dimensions, but got shapes %s and %s",
                    ranks[0], ranks[1], SHAPE_TEXT(a), SHAPE_TEXT(b));
    if (ranks[0] == 3 && a->sizes[0] != b->sizes[0])
        return fail(PyExc_RuntimeError, "the batch sizes of shapes %s and %s differ", SHAPE_TEXT(a),
                    SHAPE_TEXT(b));
    return true;
}

/* The detail, if there is one, is the ranks. */
static void *call_matmul(const Call *call) {
    Variable *a = call->args[0].tensor, *b = call->args[1].tensor;
    return !call->detail || check_ranks(call->detail, a, b) ? op_matmul(a, b) : NULL;
}

static void *call_vdot(const Call *call) {
    Variable *a = call->args[0].tensor, *b = call->args[1].tensor;
    Variable *result = check_ranks((const int[]){1, 1}, a, b) ? op_conj(a) : NULL;
    Py_XSETREF(result, op_matmul(result, b));
    return result;
}

static void *call_outer(const Call *call) {
    Variable *a = call->args[0].tensor, *b = call->args[1].tensor;
    Variable *result = check_ranks((const int[]){1, 1}, a, b) ? op_unsqueeze(a, 1) : NULL;
    Py_XSETREF(result, op_mul(result, b));
    return result;
}

/* beta * input + alpha * (a @ b) */

typedef struct {
    Scalar beta, alpha;
} AddProductParams;

static Variable *add_product_vjp(Backward *b) {
    const AddProductParams *p = b->params;
    const double factor = scalar_as_real(b->input == 0 ? p->beta : p->alpha);
    if (factor == 0)
        return zero_gradient(b);
    Variable *grad = factor == 1 ? b->grad : temp(b, op_mul(b->grad, constant(b, factor)));
    if (b->input == 0 || !grad)
        return variable_ref(grad);
    return product_gradient(b, grad);
}

static Variable *add_product_jvp(Forward *f) {
    const AddProductParams *p = f->b.params;
    if (!f->tangents[1] && !f->tangents[2])
        return linear_jvp(f);
    Variable *added = f->tangents[0], *sum = NULL;
    for (int i = 1; i <= 2; i++) {
        if (!f->tangents[i])
            continue;
        Variable *in[] = {added ? added : f->in[0], f->in[1], f->in[2]};
        in[i] = f->tangents[i];
        const AddProductParams term = {added ? p->beta : integer_scalar(0), p->alpha};
        if (!add_term(&sum, apply(f->op, in, 3, &term)))
            return NULL;
        added = NULL;
    }
    return sum;
}

/* Records nothing. */
static Variable *values_times(Variable *x, Scalar factor) {
    if (scalar_as_real(factor) == 1)
        return variable_ref(x);
    Variable *number = variable_from_number(number_for(x->dtype, factor));
    Variable *result = number ? map_new(mul_op.kernel, x->dtype, (Variable *[]){x, number}) : NULL;
    Py_XDECREF(number);
    return result;
}

/* Adds to a fresh product. With a beta of 0 the input is not read, so its NaNs do not spread. */
static bool add_scaled(Variable *product, Variable *input, Scalar beta) {
    if (!shape_expands_to(shape_of(input), shape_of(product)))
        return fail(PyExc_RuntimeError, "shape %s does not expand to the product's shape %s",
                    SHAPE_TEXT(input), SHAPE_TEXT(product));
    if (!check_same_dtype_and_device(input, product))
        return false;
    if (scalar_as_real(beta) == 0)
        return true;
    Variable *term = values_times(input, beta);
    bool added = term && map_in_place(add_op.kernel, term->dtype, (Variable *[]){product, term});
    Py_XDECREF(term);
    return added;
}

/* The op's detail is the ranks of a and b. */
static Variable *add_product_forward(FORWARD_ARGUMENTS) {
    const AddProductParams *p = params;
    Variable *result =
        check_ranks(op->detail, in[1], in[2]) ? matmul_forward(op, in + 1, 2, NULL) : NULL;
    if (result && scalar_as_real(p->alpha) == 0) /* as in BLAS, the product's NaNs do not spread */
        Py_SETREF(result, op_zeros(shape_of(result), result->dtype, result->device));
    else if (result)
        Py_SETREF(result, values_times(result, p->alpha));
    return result_if(result && add_scaled(result, in[0], p->beta), result);
}

#define ADD_PRODUCT(name, ...)                                              \
    name, add_product_vjp, add_product_forward, .jvp = add_product_jvp,     \
        .detail = (const int[]){__VA_ARGS__}, .saves = {0, USES_C, USES_B}, \
        .params_size = sizeof(AddProductParams)

static const Primitive addmv = {ADD_PRODUCT("AddmvBackward0", 2, 1)};
static const Primitive addmm = {ADD_PRODUCT("AddmmBackward0", 2, 2)};
static const Primitive baddbmm = {ADD_PRODUCT("BaddbmmBackward0", 3, 3)};

/* The Primitives take real factors, so a complex one is multiplied into its operand first. */
static Variable *without_complex_factor(Variable *x, const Argument *factor, Scalar *rest) {
    const bool is_real = !factor->is_complex || IM(factor->complex_number) == 0;
    *rest = !factor->is_complex ? factor->number
                                : real_scalar(is_real ? RE(factor->complex_number) : 1);
    if (is_real)
        return variable_ref(x);
    Variable *number = number_operand(factor), *product = op_mul(x, number);
    Py_XDECREF(number);
    return product;
}

static void *call_add_product(const Call *call) {
    AddProductParams params;
    Variable *input = call->args[0].tensor;
    Variable *added = without_complex_factor(input, &call->args[3], &params.beta);
    Variable *left =
        added ? without_complex_factor(call->args[1].tensor, &call->args[4], &params.alpha) : NULL;
    Variable *result =
        apply(call->detail, (Variable *[]){added, left, call->args[2].tensor}, 3, &params);
    Py_XDECREF(added);
    Py_XDECREF(left);
    if (!result || !call->in_place)
        return result;
    bool fits = shape_equal(shape_of(input), shape_of(result)) ||
                fail(PyExc_RuntimeError, "a result of shape %s does not fit in shape %s",
                     SHAPE_TEXT(result), SHAPE_TEXT(input));
    return assigned(input, result_if(fits, result));
}

#define BETA_ALPHA ", *, beta: AnyNumber = 1, alpha: AnyNumber = 1) -> Tensor"

const OpDefinition matmul_ops[] = {
    {"matmul(input: Tensor, other: Tensor) -> Tensor",
     "input @ other: the product of vectors, matrices, or broadcast batches of matrices.", WITH_OUT,
     call_matmul},
    {"dot(input: Tensor, tensor: Tensor) -> Tensor", "The inner product of two vectors.", WITH_OUT,
     call_matmul, (const int[]){1, 1}},
    {"mv(input: Tensor, vec: Tensor) -> Tensor", "A matrix times a vector.", WITH_OUT, call_matmul,
     (const int[]){2, 1}},
    {"mm(input: Tensor, mat2: Tensor) -> Tensor", "The product of two matrices.", WITH_OUT,
     call_matmul, (const int[]){2, 2}},
    {"bmm(input: Tensor, mat2: Tensor) -> Tensor", "The products of two equal batches of matrices.",
     WITH_OUT, call_matmul, (const int[]){3, 3}},
    {"vdot(input: Tensor, other: Tensor) -> Tensor", "As dot, with the first vector conjugated.",
     WITH_OUT, call_vdot},
    {"outer(input: Tensor, vec2: Tensor) -> Tensor",
     "The matrix of the products of each element of one vector with each of another.",
     WITH_OUT | KEEPS_HALVES, call_outer},
    {"ger(input: Tensor, vec2: Tensor) -> Tensor", "Another name for outer.",
     WITH_OUT | KEEPS_HALVES, call_outer},
    {"addmv(input: Tensor, mat: Tensor, vec: Tensor" BETA_ALPHA,
     "beta * input + alpha * mv(mat, vec).", ALL_FORMS, call_add_product, &addmv},
    {"addmm(input: Tensor, mat1: Tensor, mat2: Tensor" BETA_ALPHA,
     "beta * input + alpha * mm(mat1, mat2).", ALL_FORMS, call_add_product, &addmm},
    {"baddbmm(input: Tensor, batch1: Tensor, batch2: Tensor" BETA_ALPHA,
     "beta * input + alpha * bmm(batch1, batch2).", ALL_FORMS, call_add_product, &baddbmm},
    {0},
};
