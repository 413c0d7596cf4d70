/* The derivatives of eig (Boeddeker et al., "On the computation of complex-valued gradients with
 * application to statistically optimum beamforming"). Its values come from varlib/_composed/,
 * packed as one result: the eigenvalues in a row, above the eigenvectors. */
#include "ops/common/algebra.h"

#include "dispatch/vmap.h"
#include "ops/common/jvp.h"
#include "ops/linalg/matrices.h"

/* The share of a gradient that may turn a phase, and still pass for rounding. */
#define PHASE_TOLERANCE 0.01

typedef struct {
    Variable *values, *vectors; /* the first is a row */
} Eigenpairs;

static Eigenpairs unpacked(Backward *b, Variable *packed) {
    const int rows = packed->ndim - 2;
    Variable *values = temp(b, op_narrow(packed, rows, 0, 1));
    return (Eigenpairs){values,
                        values ? temp(b, op_narrow(packed, rows, 1, column_count(packed))) : NULL};
}

static Variable *diagonal_mask(const Variable *x) {
    const int64_t n = column_count(x);
    Variable *rows = op_iota((Shape){2, (int64_t[]){n, 1}}, x->device);
    Variable *columns = rows ? op_iota((Shape){1, &n}, x->device) : NULL;
    Variable *mask = op_eq(rows, columns);
    Py_XDECREF(rows);
    Py_XDECREF(columns);
    return mask;
}

/* The helpers below each have temporaries of their own, and return a new reference. */

static Variable *finished(Backward *own, Variable *result) {
    release_temporaries(own);
    return result;
}

/* terms[i, j] / (values[j] - values[i]). It is 0 on the diagonal, and for 0 / 0. */
static Variable *over_gaps(Variable *terms, Variable *values, Variable *is_diagonal) {
    Backward own = {0}, *b = &own;
    Variable *gaps = minus(b, values, temp(b, op_matrix_transpose(values)));
    Variable *are_zero =
        temp(b, op_and(with_number(b, &eq_op, terms, 0), with_number(b, &eq_op, gaps, 0)));
    Variable *is_void = temp(b, op_or(are_zero, is_diagonal));
    Variable *quotients = over(b, terms, temp(b, op_where(is_void, constant(b, 1), gaps)));
    return finished(b, op_where(is_void, constant(b, 0), quotients));
}

/* The sum of each column of x * y, as a row. */
static Variable *column_products(Backward *b, Variable *x, Variable *y) {
    Variable *terms = times(b, x, y);
    return terms ? temp(b, op_sum(terms, single_dim(terms->ndim - 2), true)) : NULL;
}

/* Each column of x, less `along` times the real part of that column's product with `against`. This
 * keeps the vectors at length 1. */
static Variable *less_stretch(Variable *x, Variable *against, Variable *along) {
    Backward own = {0}, *b = &own;
    Variable *products = column_products(b, x, against);
    Variable *stretch = temp(b, op_real(products));
    return finished(b, op_sub(x, times(b, along, stretch)));
}

/* A vector's phase is arbitrary, so a loss that depends on it has no gradient. */
static bool check_ignores_phases(Variable *vectors, Variable *of_vectors) {
    Backward own = {0}, *b = &own;
    Variable *products = column_products(b, vectors, of_vectors);
    Variable *turns = temp(b, op_abs(temp(b, op_imag(products))));
    Variable *sizes = temp(b, op_abs(of_vectors));
    Variable *limits =
        scaled(b, shifted(b, column_products(b, sizes, constant(b, 1)), 1), PHASE_TOLERANCE);
    bool depends = false;
    const bool ok = find_any_true(temp(b, op_lt(limits, turns)), &depends);
    release_temporaries(b);
    return ok && (!depends ||
                  fail(PyExc_RuntimeError, "linalg.eig: the loss depends on the phases of the "
                                           "eigenvectors, which are arbitrary"));
}

static Variable *eig_vjp(Backward *b) {
    const Eigenpairs pairs = unpacked(b, b->saved[SLOT_RESULT]);
    const Eigenpairs grads = pairs.vectors ? unpacked(b, b->grad) : pairs;
    if (!grads.vectors || (!in_vmap() && !check_ignores_phases(pairs.vectors, grads.vectors)))
        return NULL;
    Variable *transposed = temp(b, op_matrix_transpose(pairs.vectors));
    Variable *is_diagonal = temp(b, diagonal_mask(pairs.vectors));
    Variable *of_directions =
        temp(b, less_stretch(grads.vectors, pairs.vectors, conjugated(b, pairs.vectors)));
    Variable *turns = temp(
        b, over_gaps(temp(b, op_matmul(transposed, of_directions)), pairs.values, is_diagonal));
    Variable *core = temp(b, op_where(is_diagonal, grads.values, turns));
    return op_solve(transposed, temp(b, op_matmul(core, transposed)));
}

static Variable *eig_jvp(Forward *f) {
    Backward *b = &f->b;
    const Eigenpairs pairs = unpacked(b, f->result);
    Variable *vectors = pairs.vectors;
    Variable *core = temp(b, op_solve(vectors, temp(b, op_matmul(f->tangents[0], vectors))));
    Variable *is_diagonal = core ? temp(b, diagonal_mask(core)) : NULL;
    Variable *moved =
        temp(b, op_matmul(vectors, temp(b, over_gaps(core, pairs.values, is_diagonal))));
    Variable *of_vectors = temp(b, less_stretch(moved, conjugated(b, vectors), vectors));
    if (!of_vectors)
        return NULL;
    const int rows = core->ndim - 2;
    Variable *of_values =
        temp(b, op_unsqueeze(temp(b, op_diagonal(core, 0, rows, rows + 1)), rows));
    return of_values ? op_cat((Tensors){2, (Variable *[]){of_values, of_vectors}}, rows) : NULL;
}

static Variable *eig_forward(FORWARD_ARGUMENTS) {
    Variable *a = in[0], *packed = in[1];
    if (!check_square_matrices(a) || !check_same_dtype_and_device(a, packed))
        return NULL;
    if (packed->ndim != a->ndim || !shape_equal(batch_shape(packed), batch_shape(a)) ||
        row_count(packed) != row_count(a) + 1 || column_count(packed) != column_count(a))
        return fail(PyExc_RuntimeError, "shape %s does not hold the eigenpairs of shape %s",
                    SHAPE_TEXT(packed), SHAPE_TEXT(a));
    return copy_contiguous(packed, packed->dtype);
}

static void *call_as_eigenpairs(const Call *call) {
    static const Primitive op = {"LinalgEigBackward0", eig_vjp,
                                 eig_forward,          .saves = {USES_RESULT},
                                 .constant_inputs = 1, .jvp = eig_jvp};
    return apply(&op, (Variable *[]){call->args[0].tensor, call->args[1].tensor}, 2, NULL);
}

const OpDefinition eigen_ops[] = {
    {"_as_eigenpairs(input: Tensor, packed: Tensor) -> Tensor",
     "The values of `packed` as a function of the input, whose eigenvalues are its first row and "
     "whose eigenvectors are the rest.",
     FUNCTION, call_as_eigenpairs},
    {0},
};
