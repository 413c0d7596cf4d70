/* det, slogdet and logdet. */
#include "ops/common/jvp.h"
#include "ops/linalg/matrices.h"

static Variable *one_for_each_matrix(Variable *a) {
    return check_square_matrices(a) ? variable_new(a->dtype, a->device, batch_shape(a), NULL)
                                    : NULL;
}

/* With `logs` to fill, only their signs. */
static Variable *determinants(Variable *a, Variable *logs) {
    return factorized(FACTORIZE_DETERMINANT, 0, a, NULL, one_for_each_matrix(a), logs,
                      &ignore_faults);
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
    Variable *a = b->saved[SLOT_A];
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

static Variable *cofactors_forward(FORWARD_ARGUMENTS) {
    Variable *result = check_square_matrices(in[0]) ? new_like(in[0]) : NULL;
    return factorized(FACTORIZE_COFACTORS, 0, in[0], NULL, result, NULL, &ignore_faults);
}

static Variable *cofactors(Variable *a) {
    static const Primitive op = {"CofactorsBackward0", cofactors_vjp, cofactors_forward,
                                 .saves = {USES_A}, .jvp = symmetric_jvp};
    return apply_to(&op, a, NULL);
}

/* For one number from each matrix. */
static Variable *matrices_jvp(Forward *f) {
    const int ndim = f->in[0]->ndim;
    return op_sum(temp(&f->b, times_slopes(f, f->op->vjp, 0)), all_dims(ndim) & ~all_dims(ndim - 2),
                  false);
}

static Variable *det_vjp(Backward *b) {
    return times_gradient(b, cofactors(b->saved[SLOT_A]));
}

static Variable *det_forward(FORWARD_ARGUMENTS) {
    return determinants(in[0], NULL);
}

static void *call_det(const Call *call) {
    static const Primitive op = {"LinalgDetBackward0", det_vjp, det_forward, .saves = {USES_A},
                                 .jvp = matrices_jvp};
    return apply_to(&op, call->args[0].tensor, NULL);
}

/* slogdet and logdet */

static Variable *log_vjp(Backward *b) {
    return times_gradient(b, op_inverse(temp(b, op_matrix_transpose(b->saved[SLOT_A]))));
}

typedef struct {
    Variable **signs; /* which the caller owns even on failure */
} SlogdetParams;

/* Gives the logarithms of the magnitudes. */
static Variable *slogdet_forward(FORWARD_ARGUMENTS) {
    Variable **signs = ((const SlogdetParams *)params)->signs, *logs = one_for_each_matrix(in[0]);
    return result_if(logs && (*signs = determinants(in[0], logs)), logs);
}

/* The values of the second input, as a function of the first. */
static Variable *signs_forward(FORWARD_ARGUMENTS) {
    return variable_alias(in[1]);
}

static void *call_slogdet(const Call *call) {
    static const Primitive of_log = {"LinalgSlogdetBackward0", log_vjp, slogdet_forward,
                                     .saves = {USES_A}, .jvp = matrices_jvp};
    static const Primitive of_sign = {"LinalgSlogdetBackward0", zero_gradient, signs_forward,
                                      .constant_inputs = 1, .jvp = zero_tangent};
    Variable *a = call->args[0].tensor, *signs = NULL;
    Variable *logs = apply_to(&of_log, a, &(SlogdetParams){&signs});
    if (logs && variable_requires_grad(logs))
        Py_SETREF(signs, apply(&of_sign, (Variable *[]){a, signs}, 2, NULL));
    return named_pair(SIGN_LOGABSDET, signs, logs);
}

static Variable *logdet_forward(FORWARD_ARGUMENTS) {
    Variable *signs = NULL, *logs = slogdet_forward(op, in, 1, &(SlogdetParams){&signs});
    Py_XSETREF(signs, op_log(signs));
    Py_XSETREF(logs, op_add(logs, signs));
    Py_XDECREF(signs);
    return logs;
}

static void *call_logdet(const Call *call) {
    static const Primitive op = {"LogdetBackward0", log_vjp, logdet_forward, .saves = {USES_A},
                                 .jvp = matrices_jvp};
    return apply_to(&op, call->args[0].tensor, NULL);
}

const OpDefinition determinant_ops[] = {
    {"linalg.det(A: Tensor) -> Tensor", "The determinant of each matrix.", FUNCTION | OUT,
     call_det},
    {"det(input: Tensor) -> Tensor", "Another name for linalg.det.", PLAIN, call_det},
    {"linalg.slogdet(A: Tensor) -> SignLogabsdet",
     "The sign of each determinant and the logarithm of its magnitude, which cannot overflow.",
     FUNCTION | OUT, call_slogdet},
    {"slogdet(input: Tensor) -> SignLogabsdet", "Another name for linalg.slogdet.", WITH_OUT,
     call_slogdet},
    {"logdet(input: Tensor) -> Tensor",
     "The logarithm of each determinant: -inf if that is 0, and NaN if it is negative.", PLAIN,
     call_logdet},
    {0},
};
