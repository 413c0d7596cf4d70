/* The Cholesky factorization. */
#include "ops/linalg/matrices.h"

#include "interop/lapack.h"

static int64_t factor_one(const Batch *batch, Workspace *work, int64_t position) {
    const Grid *upper = &work->lu.grid;
    load_grid(upper, matrix_transposed(matrix_at(batch, &batch->a, false, position)));
    const int64_t report = cholesky_factor(upper);
    store_matrix(batch, 0, position, matrix_transposed(grid_as_matrix(upper)));
    return report;
}

static bool factor_each(Variable *factor, Variable *a, const OnFault *on_fault) {
    return for_each_matrix(&(BatchRequest){
        .task = factor_one,
        .a = a,
        .results = {factor},
        .shape = batch_shape(a),
        .on_fault = on_fault,
        .complaint = "not positive-definite: its leading minor of order %lld is not positive",
    });
}

static bool factor_all(Variable *factor, Variable *a, const OnFault *on_fault) {
    static LazyImport cholesky = {.module = "varlib._core.numpy", .name = "cholesky"};
    int status = lapack_suits(a) ? lapack_call(&cholesky, (Variable *[]){a, factor}, 1, 1) : 0;
    return status ? status > 0 : factor_each(factor, a, on_fault);
}

/* inverse(L).T S inverse(L), where S is half the lower triangle of L.T grad, mirrored (I. Murray,
 * "Differentiation of the Cholesky decomposition"). The input is taken to be symmetric, so its
 * gradient is symmetric too. */
static Variable *cholesky_vjp(Backward *b) {
    Variable *transposed = temp(b, op_matrix_transpose(b->saved[0]));
    Variable *half = temp(b, op_mul(temp(b, op_matmul(transposed, b->grad)), constant(b, 0.5)));
    Variable *mirror = temp(b, op_triangle(temp(b, op_matrix_transpose(half)), 1, true));
    Variable *middle = temp(b, op_add(temp(b, op_triangle(half, 0, false)), mirror));
    Variable *left = temp(b, op_solve_triangular(transposed, middle, UPPER));
    return op_solve_triangular(transposed, temp(b, op_matrix_transpose(left)), UPPER);
}

static Variable *lower_factor(Variable *a, const OnFault *on_fault) {
    static const Derivative derivative = {"LinalgCholeskyExBackward0", cholesky_vjp};
    Variable *factor = new_like(a);
    if (factor && factor->numel && a->device != DEVICE_META && !factor_all(factor, a, on_fault))
        Py_CLEAR(factor);
    Node *node = record(&derivative, &factor, &a, 1);
    if (node)
        save_result(node, 0, &factor);
    return factor;
}

static Variable *cholesky_as_called(const Call *call, const OnFault *on_fault) {
    Variable *a = call->args[0].tensor;
    if (!check_square_matrices(a))
        return NULL;
    if (!call->args[1].flag)
        return lower_factor(a, on_fault);
    Variable *result = op_matrix_transpose(a);
    if (result)
        Py_SETREF(result, lower_factor(result, on_fault));
    Py_XSETREF(result, op_matrix_transpose(result));
    return no_longer_a_view(result);
}

static void *call_cholesky(const Call *call) {
    return cholesky_as_called(call, &(OnFault){.raise = true});
}

static void *call_cholesky_ex(const Call *call) {
    return result_with_info(call, cholesky_as_called, call->args[2].flag, FACTOR_INFO);
}

const OpDefinition cholesky_ops[] = {
    {"linalg.cholesky(input: Tensor, *, upper: bool = False) -> Tensor",
     "The lower triangular L for which input = L @ L.mT, or with `upper` its transpose. Reads that "
     "triangle alone. Raises LinAlgError unless every matrix is positive-definite.",
     FUNCTION | OUT, call_cholesky, NULL},
    {"cholesky(input: Tensor, upper: bool = False) -> Tensor", "Another name for linalg.cholesky.",
     WITH_OUT, call_cholesky, NULL},
    {"linalg.cholesky_ex(input: Tensor, *, upper: bool = False, check_errors: bool = False) -> "
     "FactorInfo",
     "As cholesky, but a failure shows in `info`: the order of the first leading minor that is not "
     "positive.",
     FUNCTION | OUT, call_cholesky_ex, NULL},
    {0},
};
