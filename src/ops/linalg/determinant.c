/* det, slogdet and logdet. */
#include "ops/linalg/matrices.h"

#include "interop/lapack.h"
#include "kernels/spread.h"

static void factor_matrix_at(const Batch *batch, Workspace *work, int64_t position) {
    load_grid(&work->lu.grid, matrix_at(batch, &batch->a, false, position));
    lu_factor(&work->lu);
}

/* With a second result, the first takes only the signs, and the logarithms of the magnitudes go
 * there. */
static int64_t multiply_pivots(const Batch *batch, Workspace *work, int64_t position) {
    const bool logs = batch->results[1];
    const Grid *factors = &work->lu.grid;
    factor_matrix_at(batch, work, position);
    double product = lu_parity(&work->lu), sum_of_logs = 0;
    for (int64_t d = 0; d < factors->rows; d++) {
        double pivot = factors->data[d * factors->step + d];
        product *= logs ? (pivot > 0) - (pivot < 0) : pivot;
        sum_of_logs += logs ? log(fabs(pivot)) : 0;
    }
    if (UNLIKELY(!logs && !isnormal(product)))
        product = lu_parity(&work->lu) *
                  product_of_slice(&(Slice){(const char *)factors->data, DTYPE_FLOAT64,
                                            factors->rows, factors->step + 1});
    store_matrix(batch, 0, position, grid_as_matrix(&(Grid){&product, 1, 1, 1}));
    if (logs)
        store_matrix(batch, 1, position, grid_as_matrix(&(Grid){&sum_of_logs, 1, 1, 1}));
    return 0;
}

static bool fill_determinants(Variable *values, Variable *logs, Variable *a) {
    static LazyImport det = {.module = "varlib._core.numpy", .name = "det"};
    static LazyImport slogdet = {.module = "varlib._core.numpy", .name = "slogdet"};
    if (a->device == DEVICE_META || values->numel == 0)
        return true;
    int status = 0;
    if (lapack_suits(a))
        status =
            lapack_call(logs ? &slogdet : &det, (Variable *[]){a, values, logs}, 1, 1 + !!logs);
    if (status)
        return status > 0;
    return for_each_matrix(&(BatchRequest){
        .task = multiply_pivots, .a = a, .results = {values, logs}, .shape = batch_shape(a)});
}

static Variable *one_for_each_matrix(Variable *a) {
    return variable_new(a->dtype, a->device, batch_shape(a), NULL);
}

/* Consumes the result. */
static Variable *record_with_input(const Derivative *derivative, Variable *result, Variable *a) {
    Node *node = record(derivative, &result, &a, 1);
    if (node)
        node_save_input(node, 0, a);
    return result;
}

/* Each matrix times its own element of the gradient, so that a singular one which the loss leaves
 * out gets 0. Consumes the matrices. */
static Variable *times_gradient(Backward *b, Variable *matrices) {
    Variable *grad = b->grad;
    for (int added = 0; b->grad->ndim && added < 2; added++)
        grad = temp(b, op_unsqueeze(grad, b->grad->ndim));
    return op_weigh(temp(b, matrices), grad);
}

/* The cofactors are the derivative of det. Nothing here divides by the determinant, so every order
 * is right at singular matrices too. */

static Variable *cofactors(Variable *a);

/* det is linear in each row. So its slope along grad is the sum, over i, of det(A with row i taken
 * from grad), and this is the gradient of that sum. It costs n factorizations. */
static Variable *cofactors_vjp(Backward *b) {
    Variable *a = b->saved[0];
    int64_t n = column_count(a);
    int copies = a->ndim - 2;
    Variable *is_taken =
        temp(b, op_eq(temp(b, op_iota((Shape){3, (int64_t[]){n, 1, 1}}, a->device)),
                      temp(b, op_iota((Shape){2, (int64_t[]){n, 1}}, a->device))));
    Variable *mixed = temp(b, op_where(is_taken, temp(b, op_unsqueeze(b->grad, copies)),
                                       temp(b, op_unsqueeze(a, copies))));
    Variable *terms = temp(b, op_where(is_taken, constant(b, 0), temp(b, cofactors(mixed))));
    return op_sum(terms, single_dim(copies), false);
}

static int64_t cofactors_of_one(const Batch *batch, Workspace *work, int64_t position) {
    factor_matrix_at(batch, work, position);
    lu_cofactors(&work->lu, &work->other);
    store_matrix(batch, 0, position, grid_as_matrix(&work->other));
    return 0;
}

static bool fill_cofactors(Variable *result, Variable *a) {
    return for_each_matrix(&(BatchRequest){.task = cofactors_of_one,
                                           .a = a,
                                           .results = {result},
                                           .shape = batch_shape(a),
                                           .k = column_count(a)});
}

static Variable *cofactors(Variable *a) {
    static const Derivative derivative = {"CofactorsBackward0", cofactors_vjp};
    if (!a || !check_square_matrices(a))
        return NULL;
    Variable *result = new_like(a);
    if (result && result->numel && a->device != DEVICE_META && !fill_cofactors(result, a))
        Py_CLEAR(result);
    return record_with_input(&derivative, result, a);
}

static Variable *det_vjp(Backward *b) {
    return times_gradient(b, cofactors(b->saved[0]));
}

static void *call_det(const Call *call) {
    static const Derivative derivative = {"LinalgDetBackward0", det_vjp};
    Variable *a = call->args[0].tensor;
    Variable *result = check_square_matrices(a) ? one_for_each_matrix(a) : NULL;
    if (result && !fill_determinants(result, NULL, a))
        Py_CLEAR(result);
    return record_with_input(&derivative, result, a);
}

/* slogdet and logdet */

static Variable *log_vjp(Backward *b) {
    return times_gradient(b, op_inverse(temp(b, op_matrix_transpose(b->saved[0]))));
}

/* Returns the logarithms of the magnitudes. Sets *signs too, which is NULL on failure. */
static Variable *logs_and_signs(Variable *a, Variable **signs) {
    *signs = check_square_matrices(a) ? one_for_each_matrix(a) : NULL;
    Variable *logs = *signs ? one_for_each_matrix(a) : NULL;
    if (logs && fill_determinants(*signs, logs, a))
        return logs;
    Py_CLEAR(*signs);
    Py_XDECREF(logs);
    return NULL;
}

static void *call_slogdet(const Call *call) {
    static const Derivative of_sign = {"LinalgSlogdetBackward0", zero_gradient};
    static const Derivative of_log = {"LinalgSlogdetBackward0", log_vjp};
    Variable *a = call->args[0].tensor, *signs, *logs = logs_and_signs(a, &signs);
    return named_pair(SIGN_LOGABSDET, recorded(&of_sign, signs, a),
                      record_with_input(&of_log, logs, a));
}

static void *call_logdet(const Call *call) {
    static const Derivative derivative = {"LogdetBackward0", log_vjp};
    Variable *a = call->args[0].tensor, *signs, *logs = logs_and_signs(a, &signs);
    Py_XSETREF(signs, op_log(signs));
    Py_XSETREF(logs, op_add(logs, signs));
    Py_XDECREF(signs);
    return record_with_input(&derivative, logs, a);
}

const OpDefinition determinant_ops[] = {
    {"linalg.det(A: Tensor) -> Tensor", "The determinant of each matrix.", FUNCTION | OUT, call_det,
     NULL},
    {"det(input: Tensor) -> Tensor", "Another name for linalg.det.", PLAIN, call_det, NULL},
    {"linalg.slogdet(A: Tensor) -> SignLogabsdet",
     "The sign of each determinant and the logarithm of its magnitude, which cannot overflow.",
     FUNCTION | OUT, call_slogdet, NULL},
    {"slogdet(input: Tensor) -> SignLogabsdet", "Another name for linalg.slogdet.", WITH_OUT,
     call_slogdet, NULL},
    {"logdet(input: Tensor) -> Tensor",
     "The logarithm of each determinant: -inf if that is 0, and NaN if it is negative.", PLAIN,
     call_logdet, NULL},
    {0},
};
