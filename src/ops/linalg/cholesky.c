/* The Cholesky factorization. */
#include "ops/common/jvp.h"
#include "ops/linalg/matrices.h"

/* Above this order, the composed gradient gains more by sharing its steps among threads. */
#define LARGEST_FUSED_ORDER 192

/* A hook may have put anything in the factor's place. */
static bool suits_fused_gradient(const Variable *factor, const Variable *grad) {
    return factor->device == DEVICE_CPU && grad->device == DEVICE_CPU &&
           dtype_is_float(grad->dtype) && factor->dtype == grad->dtype &&
           shape_equal(shape_of(factor), shape_of(grad)) && row_count(grad) <= LARGEST_FUSED_ORDER;
}

/* inverse(L).T S conj(inverse(L)), where S is half the lower triangle of L.T grad, mirrored (I.
 * Murray, "Differentiation of the Cholesky decomposition"). The input is taken to be Hermitian, so
 * only the Hermitian part of its gradient means anything. The rest comes from the imaginary parts
 * on the diagonal of S, whose sign is PyTorch's if that diagonal goes with the mirror only for the
 * lower factor. The op's detail says whether it is for the upper. */
static Variable *cholesky_vjp(Backward *b) {
    Variable *factor = b->saved[SLOT_RESULT];
    if (!b->create_graph && suits_fused_gradient(factor, b->grad))
        return factorized(FACTORIZE_CHOLESKY_GRADIENT, LOWER, factor, b->grad, new_like(factor),
                          NULL, &ignore_faults);
    const int shift = *(const bool *)b->node->op->detail;
    Variable *transposed = temp(b, op_matrix_transpose(factor));
    Variable *half = temp(b, op_mul(temp(b, op_matmul(transposed, b->grad)), constant(b, 0.5)));
    Variable *mirror = temp(b, op_triangle(adjoint_of(b, half), shift, true));
    Variable *middle = temp(b, op_add(temp(b, op_triangle(half, shift - 1, false)), mirror));
    Variable *left = temp(b, op_solve_triangular(transposed, middle, UPPER));
    return op_solve_triangular(transposed, adjoint_of(b, left), UPPER);
}

/* L times the lower triangle of inverse(L) S inverse(L).H with its diagonal halved, where S is the
 * Hermitian part of the tangent. */
static Variable *cholesky_jvp(Forward *f) {
    Backward *b = &f->b;
    Variable *left = temp(b, op_solve_triangular(f->result, f->tangents[0], LOWER));
    Variable *both = temp(b, op_solve_triangular(f->result, adjoint_of(b, left), LOWER));
    Variable *twice = temp(b, op_add(both, adjoint_of(b, both)));
    Variable *lower = temp(
        b, op_add(temp(b, op_triangle(twice, 0, false)), temp(b, op_triangle(twice, -1, false))));
    return op_matmul(f->result, temp(b, op_mul(lower, constant(b, 0.25))));
}

/* The params are an OnFault. */
static Variable *cholesky_forward(FORWARD_ARGUMENTS) {
    return factorized(FACTORIZE_CHOLESKY, LOWER, in[0], NULL, new_like(in[0]), NULL, params);
}

static const Primitive for_lower = {
    "LinalgCholeskyExBackward0",    cholesky_vjp,        cholesky_forward,
    .detail = &(const bool){false}, .jvp = cholesky_jvp, .saves = {USES_RESULT}};
static const Primitive for_upper = {
    "LinalgCholeskyExBackward0",   cholesky_vjp,        cholesky_forward,
    .detail = &(const bool){true}, .jvp = cholesky_jvp, .saves = {USES_RESULT}};

static Variable *cholesky_as_called(const Call *call, const OnFault *on_fault) {
    Variable *a = call->args[0].tensor;
    if (!check_square_matrices(a))
        return NULL;
    if (!call->args[1].flag)
        return apply_to(&for_lower, a, on_fault);
    Variable *result = op_matrix_transpose(a);
    Py_XSETREF(result, apply_to(&for_upper, result, on_fault));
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
     "The lower triangular L for which input = L @ L.mH, or with `upper` L.mH. Reads that "
     "triangle alone. Raises LinAlgError unless every matrix is positive-definite.",
     FUNCTION | OUT, call_cholesky},
    {"cholesky(input: Tensor, upper: bool = False) -> Tensor", "Another name for linalg.cholesky.",
     WITH_OUT, call_cholesky},
    {"linalg.cholesky_ex(input: Tensor, *, upper: bool = False, check_errors: bool = False) -> "
     "FactorInfo",
     "As cholesky, but a failure shows in `info`: the order of the first leading minor that is not "
     "positive.",
     FUNCTION | OUT, call_cholesky_ex},
    {0},
};
