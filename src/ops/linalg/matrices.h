/* What the ops on batches of square matrices share. */
#pragma once

#include "ops/common/vjp.h"

#include "interop/numpy_linalg.h"
#include "kernels/factorize.h"
#include "ops/common/named_tuple.h"

/* The dimensions before the matrices. */
static inline Shape batch_shape(const Variable *x) {
    return (Shape){x->ndim > 2 ? x->ndim - 2 : 0, x->sizes};
}

static inline Input batch_input(const Variable *x) {
    return (Input){NULL, x->dtype, batch_shape(x), strides_of(x)};
}

static inline int64_t row_count(const Variable *x) {
    return x->sizes[x->ndim - 2];
}

static inline int64_t column_count(const Variable *x) {
    return x->sizes[x->ndim - 1];
}

static inline bool check_inexact_dtype(const Variable *x) {
    return dtype_is_complex(x->dtype) || check_floating_dtype(x);
}

/* Raises unless x holds square matrices, floating or complex. */
bool check_square_matrices(Variable *x);

/* The identity matrix as bools, with as many columns as x. */
static inline Variable *op_diagonal_mask(const Variable *x) {
    Variable *places = op_iota((Shape){1, x->sizes + x->ndim - 1}, x->device);
    Variable *rows = op_unsqueeze(places, 1), *mask = op_eq(rows, places);
    Py_XDECREF(places);
    Py_XDECREF(rows);
    return mask;
}

/* For derivatives: the conjugate transpose, as a temporary. */
static inline Variable *adjoint_of(Backward *b, Variable *x) {
    Variable *transposed = op_matrix_transpose(x);
    Py_XSETREF(transposed, op_conj(transposed));
    return temp(b, transposed);
}

/* left @ right, on the way to the current input's gradient. Where the input was broadcast, a matrix
 * for each use can far outweigh both factors, and then the product itself sums over the uses. */
Variable *product_for_input(Backward *b, Variable *left, Variable *right);

/* Launches a NumpyLinalgJob. `b`, `second` and `gave_up` may be NULL. */
MUST_CHECK bool fill_through_numpy(LazyImport *function, Variable *a, Variable *b, Variable *out,
                                   Variable *second, int64_t *gave_up);

/* What to do about a matrix that cannot be factored. With neither, its result is not finite. */
typedef struct {
    bool raise;
    Variable **info; /* gets the fault of each matrix, which the caller owns even on failure */
} OnFault;

static const OnFault ignore_faults = {0};

/* Fills a fresh result as a FactorizeJob describes, through LAPACK where that is quicker. `b` and
 * `logs` may be NULL. Consumes the result, which may be NULL too, and returns it or NULL. */
Variable *factorized(FactorizeKind kind, unsigned system, Variable *a, Variable *b, Variable *out,
                     Variable *logs, const OnFault *on_fault);

/* solve.c. Only the first raises for a singular matrix. */
Variable *op_checked_inverse(Variable *a);
Variable *op_inverse(Variable *a);
Variable *op_solve(Variable *a, Variable *b);
Variable *op_solve_triangular(Variable *a, Variable *b, unsigned system);
/* The elements that a triangular system reads. */
Variable *op_triangle_of_system(Variable *a, unsigned system);

/* Runs an op of the form name_ex, whose result goes with `info` in a named tuple.
 * `check_errors` is the argument of that name. */
typedef Variable *(*Factoring)(const Call *call, const OnFault *on_fault);
PyObject *result_with_info(const Call *call, Factoring op, bool check_errors, PairKind kind);
