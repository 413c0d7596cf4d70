/* det, slogdet and logdet. */
#include "ops/common/algebra.h"

#include "ops/common/jvp.h"
#include "ops/linalg/matrices.h"

static Variable *one_for_each_matrix(Variable *a, DType dtype) {
    return check_square_matrices(a) ? variable_new(dtype, a->device, batch_shape(a), NULL) : NULL;
}

/* With `logs` to fill, only their signs. */
static Variable *determinants(Variable *a, Variable *logs) {
    return factorized(FACTORIZE_DETERMINANT, 0, a, NULL, one_for_each_matrix(a, a->dtype), logs,
                      &ignore_faults);
}

/* Each matrix times its own element of the gradient, so that a singular one which the loss leaves
 * out gets 0. Consumes the matrices. */
static Variable *times_gradient(Backward *b, Variable *matrices, Variable *grad) {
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

/* The tangent of one number from each matrix, given its slopes. A slope of 0 hides a tangent that
 * is not finite. */
static Variable *along_tangent(Forward *f, Variable *slopes) {
    const int ndim = f->in[0]->ndim;
    return op_sum(temp(&f->b, apply_binary(&masked_product_op, slopes, f->tangents[0])),
                  all_dims(ndim) & ~all_dims(ndim - 2), false);
}

static Variable *det_jvp(Forward *f) {
    return along_tangent(f, temp(&f->b, cofactors(f->in[0])));
}

static Variable *det_vjp(Backward *b) {
    return times_gradient(b, cofactors(b->saved[SLOT_A]), b->grad);
}

static Variable *det_forward(FORWARD_ARGUMENTS) {
    return determinants(in[0], NULL);
}

static void *call_det(const Call *call) {
    static const Primitive op = {"LinalgDetBackward0", det_vjp, det_forward, .saves = {USES_A},
                                 .jvp = det_jvp};
    return apply_to(&op, call->args[0].tensor, NULL);
}

/* slogdet and logdet */

/* Those of the determinant's logarithm, whose real part is the logarithm of its magnitude. */
static Variable *log_slopes(Backward *b) {
    return op_inverse(temp(b, op_matrix_transpose(b->saved[SLOT_A])));
}

/* The engine conjugates only for a complex result. */
static Variable *log_vjp(Backward *b) {
    Variable *slopes = log_slopes(b);
    if (!dtype_is_complex(b->grad->dtype))
        Py_XSETREF(slopes, op_conj(slopes));
    return times_gradient(b, slopes, b->grad);
}

static Variable *log_jvp(Forward *f) {
    Variable *tangent = along_tangent(f, temp(&f->b, log_slopes(&f->b)));
    return dtype_is_complex(f->result->dtype) ? tangent : op_real(temp(&f->b, tangent));
}

/* i Im z, as a temporary. */
static Variable *imaginary_term(Backward *b, Variable *z) {
    return scaled(b, minus(b, z, conjugated(b, z)), 0.5);
}

/* A complex sign is the exponential of the logarithm's imaginary term. */
static Variable *complex_sign_vjp(Backward *b) {
    Variable *grad = imaginary_term(b, times(b, b->grad, b->saved[SLOT_RESULT]));
    return times_gradient(b, log_slopes(b), grad);
}

static Variable *complex_sign_jvp(Forward *f) {
    return op_mul(f->result, imaginary_term(&f->b, temp(&f->b, log_jvp(f))));
}

typedef struct {
    Variable **signs; /* which the caller owns even on failure */
} SlogdetParams;

/* Gives the logarithms of the magnitudes. */
static Variable *slogdet_forward(FORWARD_ARGUMENTS) {
    Variable **signs = ((const SlogdetParams *)params)->signs;
    Variable *logs = one_for_each_matrix(in[0], dtype_to_real(in[0]->dtype));
    return result_if(logs && (*signs = determinants(in[0], logs)), logs);
}

/* The values of the second input, as a function of the first. */
static Variable *signs_forward(FORWARD_ARGUMENTS) {
    return variable_alias(in[1]);
}

static void *call_slogdet(const Call *call) {
    static const Primitive of_log = {"LinalgSlogdetBackward0", log_vjp, slogdet_forward,
                                     .saves = {USES_A}, .jvp = log_jvp};
    static const Primitive of_sign = {"LinalgSlogdetBackward0", zero_gradient, signs_forward,
                                      .constant_inputs = 1, .jvp = zero_tangent};
    static const Primitive of_complex_sign = {
        "LinalgSlogdetBackward0",        complex_sign_vjp,     signs_forward,
        .saves = {USES_A | USES_RESULT}, .constant_inputs = 1, .jvp = complex_sign_jvp};
    Variable *a = call->args[0].tensor, *signs = NULL;
    Variable *logs = apply_to(&of_log, a, &(SlogdetParams){&signs});
    if (logs && dtype_is_complex(a->dtype))
        Py_SETREF(signs, apply(&of_complex_sign, (Variable *[]){a, signs}, 2, NULL));
    else if (logs && variable_requires_grad(logs))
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
                                 .jvp = log_jvp};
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
     "The logarithm of each determinant: -inf if that is 0, and NaN if it is real and negative.",
     PLAIN, call_logdet},
    {0},
};
