#include "ops/linalg/matrices.h"

#include "variable/c_stack.h"

/* For the tiles of a system with many columns, and for halving it down to those. */
#define BLOCKED_SOLVER_STACK_BYTES ((size_t)32 << 10)

bool check_square_matrices(Variable *x) {
    if (x->ndim < 2 || row_count(x) != column_count(x))
        return fail(PyExc_RuntimeError, "expected square matrices, but got shape %s",
                    SHAPE_TEXT(x));
    return check_inexact_dtype(x);
}

bool fill_through_numpy(LazyImport *function, Variable *a, Variable *b, Variable *out,
                        Variable *second, int64_t *gave_up) {
    NumpyLinalgJob job = {function, {a, b, out, second}};
    return check_c_stack_has(LAPACK_STACK_BYTES) &&
           launch(&(Launch){&kernel_numpy_linalg, DEVICE_CPU, a->dtype, &job,
                            ACCESSES(reads(a, &job.data[0]), reads(b, &job.data[1]),
                                     fills(out, &job.data[2]), fills(second, &job.data[3])),
                            .outcome = gave_up});
}

#define NUMPY(function) {.module = "varlib._core.numpy", .name = #function}

/* NULL if NumPy has none. */
static LazyImport *numpy_function(FactorizeKind kind, unsigned system, bool has_b, bool has_logs) {
    static LazyImport solve = NUMPY(solve), solve_vectors = NUMPY(solve_vectors);
    static LazyImport invert = NUMPY(invert), cholesky = NUMPY(cholesky);
    static LazyImport det = NUMPY(det), slogdet = NUMPY(slogdet);
    if (system & GENERAL)
        return !has_b ? &invert : system & VECTORS ? &solve_vectors : &solve;
    if (kind == FACTORIZE_DETERMINANT)
        return has_logs ? &slogdet : &det;
    return kind == FACTORIZE_CHOLESKY ? &cholesky : NULL;
}

/* Libraries look for "singular" and "input is not positive-definite" in these messages. */
static OUT_OF_LINE bool fail_fault(const FactorizeJob *job, const Variable *a) {
    char reason[120];
    snprintf(reason, sizeof reason,
             job->kind == FACTORIZE_CHOLESKY
                 ? "not positive-definite: its leading minor of order %lld is not positive"
                 : "singular: pivot %lld is zero",
             (long long)job->fault);
    if (a->ndim == 2)
        return fail(LinAlgError, "the input is %s", reason);
    return fail(LinAlgError, "batch element %lld of shape %s: the input is %s",
                (long long)job->fault_position, SHAPE_TEXT(a), reason);
}

Variable *factorized(FactorizeKind kind, unsigned system, Variable *a, Variable *b, Variable *out,
                     Variable *logs, const OnFault *on_fault) {
    Variable *info = NULL;
    if (out && on_fault->info &&
        !(info = *on_fault->info = op_zeros(batch_shape(a), DTYPE_INT32, a->device)))
        Py_CLEAR(out);
    if (!out || out->numel == 0 || out->device == DEVICE_META)
        return out;
    int64_t has_fault;
    if (UNLIKELY(lapack_suits(a) && out->ndim < NUMPY_MAX_DIMS)) {
        LazyImport *function = numpy_function(kind, system, b, logs);
        const bool ok = !function || fill_through_numpy(function, a, b, out, logs, &has_fault);
        if (!ok || (function && !has_fault))
            return result_if(ok, out);
    }
    const int own_ndim = kind == FACTORIZE_DETERMINANT ? 0 : system & VECTORS ? 1 : 2;
    const int64_t n = column_count(a);
    const int64_t k = kind == FACTORIZE_CHOLESKY ? 0 : own_ndim < 2 ? own_ndim : column_count(out);
    /* An expanded operand can have more elements than any memory. */
    if ((double)n * ((double)n + k) > 0x1p48)
        return result_if(
            fail(OutOfMemoryError, "no room to factor a matrix of order %lld", (long long)n), out);
    if (n >= 16 && k > 1 && !check_c_stack_has(BLOCKED_SOLVER_STACK_BYTES))
        return result_if(false, out);
    FactorizeJob job; /* no initializer, which would first clear it all */
    job.kind = kind, job.system = system, job.reports_fault = on_fault->raise;
    job.batch_ndim = out->ndim - own_ndim, job.n = n, job.k = k;
    job.a = input_like(a), job.b = input_like(b ? b : a), job.out = output_like(out);
    double nanoseconds;
    const int64_t nbytes = plan_factorize(&job, &nanoseconds);
    const bool ok = launch(&(Launch){
        &kernel_factorize, a->device, a->dtype, &job,
        ACCESSES(reads(a, &job.a.data), reads(b, &job.b.data), fills(out, &job.out.data),
                 fills(logs, &job.logs), fills(info, &job.info), workspace(nbytes, &job.workspace)),
        .nanoseconds = nanoseconds, .outcome = &has_fault});
    return result_if(ok && (!has_fault || fail_fault(&job, a)), out);
}

PyObject *result_with_info(const Call *call, Factoring op, bool check_errors, PairKind kind) {
    Variable *info = NULL, *result = op(call, &(OnFault){check_errors, &info});
    return named_pair(kind, result, info);
}
