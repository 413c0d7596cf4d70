/* The LU and LDL factorizations. The public ops are in varlib/_composed/systems.py. */
#include "ops/common/algebra.h"

#include "kernels/lu.h"
#include "ops/common/jvp.h"
#include "ops/linalg/matrices.h"

/* Row swaps. The params say whether to undo them, as a bool. */

static Variable *swap_rows(Variable *x, Variable *pivots, bool undoes);

static Variable *new_swapped(Variable *x, Variable *pivots) {
    int64_t sizes[MAX_DIMS + 1];
    int ndim = 0;
    Device device;
    if (pivots->dtype != DTYPE_INT32)
        return fail(PyExc_RuntimeError, "pivots must be int32, not %s", dtype_name(pivots->dtype));
    if (x->ndim < 2 || pivots->ndim < 1 || pivots->ndim == MAX_DIMS ||
        column_count(pivots) > row_count(x) || !shape_broadcast(sizes, &ndim, batch_shape(x)) ||
        !shape_broadcast(sizes, &ndim, (Shape){pivots->ndim - 1, pivots->sizes}))
        return fail(PyExc_RuntimeError, "pivots of shape %s do not suit shape %s",
                    SHAPE_TEXT(pivots), SHAPE_TEXT(x));
    if (!common_device((Variable *[]){x, pivots}, 2, &device))
        return NULL;
    sizes[ndim++] = row_count(x);
    sizes[ndim++] = column_count(x);
    return variable_new(x->dtype, device, (Shape){ndim, sizes}, NULL);
}

static Variable *swap_rows_forward(FORWARD_ARGUMENTS) {
    Variable *result = new_swapped(in[0], in[1]);
    if (!result || result->numel == 0)
        return result;
    Variable *x = contiguous_values(in[0], in[0]->dtype);
    Variable *pivots = x ? contiguous_values(in[1], DTYPE_INT32) : NULL;
    int64_t is_bad = 0;
    bool ok = pivots != NULL;
    if (ok) {
        SwapRowsJob job = {output_like(result), input_like(x), input_like(pivots),
                           *(const bool *)params};
        ok = launch(&(Launch){&kernel_swap_rows, x->device, x->dtype, &job,
                              ACCESSES(fills(result, &job.out.data), reads(x, &job.in.data),
                                       reads(pivots, &job.pivots.data)),
                              .outcome = &is_bad});
    }
    Py_XDECREF(x);
    Py_XDECREF(pivots);
    return result_if(ok && (!is_bad || fail(PyExc_RuntimeError, "pivots must be from 1 to %lld",
                                            (long long)row_count(result))),
                     result);
}

static Variable *swap_rows_vjp(Backward *b) {
    return swap_rows(b->grad, b->saved[SLOT_B], !*(const bool *)b->params);
}

static Variable *swap_rows(Variable *x, Variable *pivots, bool undoes) {
    static const Primitive op = {
        "SwapRowsBackward0", swap_rows_vjp,        swap_rows_forward, .params_size = sizeof(bool),
        .saves = {USES_B},   .constant_inputs = 1, .jvp = linear_jvp};
    return apply(&op, (Variable *[]){x, pivots}, 2, &undoes);
}

static void *call_swap_rows(const Call *call) {
    return swap_rows(call->args[0].tensor, call->args[1].tensor, call->args[2].flag);
}

/* The factorization */

typedef struct {
    LuMethod method;
    Variable **pivots, **info; /* which the caller owns even on failure */
} LuParams;

static Variable *lu_forward(FORWARD_ARGUMENTS) {
    const LuParams *p = params;
    Variable *a = in[0];
    const int64_t m = row_count(a), n = column_count(a);
    int64_t sizes[MAX_DIMS];
    memcpy(sizes, a->sizes, a->ndim * sizeof *sizes);
    sizes[a->ndim - 2] = smaller(m, n);
    if (!(*p->pivots = variable_new(DTYPE_INT32, a->device, (Shape){a->ndim - 1, sizes}, NULL)) ||
        !(*p->info = a->numel ? variable_new(DTYPE_INT32, a->device, batch_shape(a), NULL)
                              : op_zeros(batch_shape(a), DTYPE_INT32, a->device)))
        return NULL;
    Variable *result = new_like(a);
    if (!result || result->numel == 0)
        return result;
    Variable *values = contiguous_values(a, a->dtype);
    LuJob job = {.count = a->numel / (m * n), .rows = m, .columns = n, .method = p->method};
    const bool ok =
        values &&
        launch(&(Launch){&kernel_lu, a->device, a->dtype, &job,
                         ACCESSES(fills(result, &job.out), reads(values, &job.in),
                                  fills(*p->pivots, &job.pivots), fills(*p->info, &job.info),
                                  workspace(lu_workspace_bytes(&job, a->dtype), &job.workspace)),
                         .nanoseconds = a->numel * (5 + smaller(m, n) / 8.0)});
    Py_XDECREF(values);
    return result_if(ok, result);
}

static bool save_pivots(SAVE_ARGUMENTS) {
    node_save_input(node, SLOT_A, *((const LuParams *)params)->pivots);
    return true;
}

/* The derivatives are written for tall matrices. The transpose of a wide one is factored too, but
 * with the ones on the diagonal of its upper factor. */
typedef struct {
    bool is_wide;
    unsigned lower, upper;  /* the two triangular systems */
    Variable *top, *bottom; /* the square part of the packed factors, and the rows below it */
} Factors;

/* Splits x, or its transpose if that is the tall one. */
static void split_rows(Backward *b, Variable *x, bool is_wide, Variable **top, Variable **bottom) {
    x = is_wide ? temp(b, op_matrix_transpose(x)) : x;
    *top = x, *bottom = NULL;
    if (!x || row_count(x) == column_count(x))
        return;
    const int64_t k = column_count(x);
    *bottom = temp(b, op_narrow(x, x->ndim - 2, k, row_count(x) - k));
    *top = *bottom ? temp(b, op_narrow(x, x->ndim - 2, 0, k)) : NULL;
}

/* Undoes split_rows, and consumes both parts. Without `bottom`, the top is all. */
static Variable *join_rows(Variable *top, Variable *bottom, bool is_wide) {
    if (top && bottom)
        Py_SETREF(top, op_cat((Tensors){2, (Variable *[]){top, bottom}}, top->ndim - 2));
    Py_XDECREF(bottom);
    if (is_wide)
        Py_XSETREF(top, op_matrix_transpose(top));
    return top;
}

static Factors factors_of(Backward *b, Variable *packed) {
    Factors f = {row_count(packed) < column_count(packed)};
    f.lower = f.is_wide ? LOWER : LOWER | UNIT_DIAGONAL;
    f.upper = f.is_wide ? UPPER | UNIT_DIAGONAL : UPPER;
    split_rows(b, packed, f.is_wide, &f.top, &f.bottom);
    return f;
}

/* Where a step of a formula has many intermediate results, it consumes its operand `x`. */

/* T x, or x T unless `is_left`, where T is the system's triangle of `a`. */
static Variable *times_triangle(Variable *x, Variable *a, unsigned system, bool is_left) {
    Variable *triangle = x ? op_triangle_of_system(a, system) : NULL;
    Variable *product = is_left ? op_matmul(triangle, x) : op_matmul(x, triangle);
    if (system & UNIT_DIAGONAL)
        Py_XSETREF(product, op_add(product, x));
    Py_XDECREF(triangle);
    Py_XDECREF(x);
    return product;
}

/* x inverse(T.T), for the same T. */
static Variable *over_transpose(Variable *x, Variable *a, unsigned system) {
    Py_XSETREF(x, op_matrix_transpose(x));
    Py_XSETREF(x, op_solve_triangular(a, x, system));
    Py_XSETREF(x, op_matrix_transpose(x));
    return x;
}

static Variable *triangle_only(Variable *x, unsigned system) {
    Py_XSETREF(x, op_triangle_of_system(x, system));
    return x;
}

/* With F = inverse(L) dA inverse(U), dL is L times the lower part of F, and dU is the upper part of
 * F times U. The rows below the square are those of A times inverse(U). */
static Variable *lu_jvp(Forward *forward) {
    Backward *b = &forward->b;
    const Factors f = factors_of(b, forward->result);
    Variable *pivots = *((const LuParams *)b->params)->pivots, *top, *bottom;
    split_rows(b, temp(b, swap_rows(forward->tangents[0], pivots, false)), f.is_wide, &top,
               &bottom);
    Variable *turned = temp(b, op_matrix_transpose(f.top));
    Variable *core =
        temp(b, over_transpose(op_solve_triangular(f.top, top, f.lower), turned, f.upper ^ UPPER));
    Variable *upper_part = temp(b, op_triangle_of_system(core, f.upper));
    Variable *of_lower =
        temp(b, times_triangle(op_triangle_of_system(core, f.lower), f.top, f.lower, true));
    Variable *of_upper = temp(b, times_triangle(variable_ref(upper_part), f.top, f.upper, false));
    Variable *of_bottom = NULL;
    if (f.bottom &&
        !(of_bottom = op_sub(temp(b, over_transpose(variable_ref(bottom), turned, f.upper ^ UPPER)),
                             temp(b, op_matmul(f.bottom, upper_part)))))
        return NULL;
    return join_rows(op_add(of_lower, of_upper), of_bottom, f.is_wide);
}

/* The transpose of that. */
static Variable *lu_vjp(Backward *b) {
    const Factors f = factors_of(b, b->saved[SLOT_RESULT]);
    Variable *top, *bottom;
    split_rows(b, b->grad, f.is_wide, &top, &bottom);
    Variable *turned = temp(b, op_matrix_transpose(f.top));
    Variable *lower_part =
        temp(b, triangle_only(times_triangle(variable_ref(top), turned, f.lower ^ UPPER, true),
                              f.lower));
    Variable *upper_part =
        temp(b, times_triangle(variable_ref(top), turned, f.upper ^ UPPER, false));
    if (f.bottom)
        upper_part = minus(b, upper_part,
                           temp(b, op_matmul(temp(b, op_matrix_transpose(f.bottom)), bottom)));
    Variable *core = plus(b, lower_part, temp(b, op_triangle_of_system(upper_part, f.upper)));
    Variable *gradient =
        join_rows(op_solve_triangular(turned, core, f.lower ^ UPPER), variable_ref(bottom), false);
    gradient = join_rows(over_transpose(gradient, f.top, f.upper), NULL, f.is_wide);
    return swap_rows(temp(b, gradient), b->saved[SLOT_A], true);
}

static PyObject *factor_with_pivots(const Primitive *op, Variable *a, LuMethod method) {
    Variable *results[3] = {NULL};
    if (a->ndim < 2 || row_count(a) > INT32_MAX)
        return fail(PyExc_RuntimeError, "expected matrices of under 2 ** 31 rows, but got shape %s",
                    SHAPE_TEXT(a));
    if (check_inexact_dtype(a))
        results[0] = apply_to(op, a, &(LuParams){method, results + 1, results + 2});
    PyObject *tuple = results[0] ? tuple_of_variables(results, 3) : NULL;
    for (int i = 0; i < 3; i++)
        Py_XDECREF(results[i]);
    return tuple;
}

static void *call_lu(const Call *call) {
    static const Primitive op = {
        "LinalgLuFactorExBackward0", lu_vjp,       lu_forward, .saves = {USES_RESULT},
        .save = save_pivots,         .jvp = lu_jvp};
    return factor_with_pivots(&op, call->args[0].tensor,
                              call->args[1].flag ? LU_WITH_SWAPS : LU_WITHOUT_SWAPS);
}

/* LDL */

static Variable *ldl_vjp(Backward *Py_UNUSED(b)) {
    return fail(PyExc_NotImplementedError,
                "the LDL factorization has no derivative; use linalg.solve or linalg.lu_factor");
}

static void *call_ldl(const Call *call) {
    static const Primitive op = {"LinalgLdlFactorExBackward0", ldl_vjp, lu_forward};
    Variable *a = call->args[0].tensor;
    const LuMethod method = call->args[1].flag ? LDL_HERMITIAN : LDL_SYMMETRIC;
    return check_square_matrices(a) ? factor_with_pivots(&op, a, method) : NULL;
}

static bool check_ldl_system(Variable *factors, Variable *right, Variable *pivots) {
    Device device;
    if (!check_square_matrices(factors) || !check_same_dtype_and_device(factors, right) ||
        !common_device((Variable *[]){factors, pivots}, 2, &device))
        return false;
    const Shape rows = {factors->ndim - 1, factors->sizes};
    return (dtype_kind(pivots->dtype) == KIND_INTEGER && shape_equal(shape_of(pivots), rows) &&
            shape_equal((Shape){right->ndim - 1, right->sizes}, rows)) ||
           fail(
               PyExc_RuntimeError,
               "factors of shape %s do not suit %s pivots of shape %s and a right side of shape %s",
               SHAPE_TEXT(factors), dtype_name(pivots->dtype), SHAPE_TEXT(pivots),
               SHAPE_TEXT(right));
}

/* The params say whether the matrices are Hermitian, as a bool. */
static Variable *ldl_solve_forward(FORWARD_ARGUMENTS) {
    Variable *result = check_ldl_system(in[0], in[1], in[2]) ? new_like(in[1]) : NULL;
    if (!result || result->numel == 0)
        return result;
    const int64_t n = row_count(result), k = column_count(result);
    const DType dtype = result->dtype;
    Variable *factors = contiguous_values(in[0], dtype);
    Variable *right = factors ? contiguous_values(in[1], dtype) : NULL;
    /* A copy, or another thread could change a pivot after the kernel has checked it. */
    Variable *pivots = right ? copy_contiguous(in[2], DTYPE_INT32) : NULL;
    LdlSolveJob job = {.count = result->numel / (n * k),
                       .rows = n,
                       .columns = k,
                       .is_hermitian = *(const bool *)params};
    int64_t is_bad = 0;
    const bool ok =
        pivots &&
        launch(&(Launch){&kernel_ldl_solve, result->device, dtype, &job,
                         ACCESSES(fills(result, &job.out), reads(factors, &job.factors),
                                  reads(right, &job.right), reads(pivots, &job.pivots),
                                  workspace(n * (n + k) * sizeof(Complex128), &job.workspace)),
                         .nanoseconds = 1.0 * result->numel * n, .outcome = &is_bad});
    Py_XDECREF(factors);
    Py_XDECREF(right);
    Py_XDECREF(pivots);
    if (ok && is_bad)
        raise_unnamed(PyExc_RuntimeError,
                      "these are not pivots that ldl_factor gives for order %lld", (long long)n);
    return result_if(ok && !is_bad, result);
}

static void *call_ldl_solve(const Call *call) {
    static const Primitive op = {"LinalgLdlSolveBackward0", ldl_vjp, ldl_solve_forward,
                                 .constant_inputs = 1};
    Variable *in[] = {call->args[0].tensor, call->args[2].tensor, call->args[1].tensor};
    return apply(&op, in, 3, &call->args[3].flag);
}

const OpDefinition lu_ops[] = {
    {"_ldl(input: Tensor, hermitian: bool) -> Any", "As _lu, for the LDL factorization.", FUNCTION,
     call_ldl},
    {"_ldl_solve(factors: Tensor, pivots: Tensor, right: Tensor, hermitian: bool) -> Tensor",
     "linalg.ldl_solve, for operands of one batch shape.", FUNCTION, call_ldl_solve},
    {"_lu(input: Tensor, pivot: bool) -> Any",
     "The packed LU factors of each matrix, their pivots, and where the first zero pivot is.",
     FUNCTION, call_lu},
    {"_swap_rows(input: Tensor, pivots: Tensor, undo: bool) -> Tensor",
     "The rows in the order that the pivots of a factorization give them, or with `undo` in the "
     "order that those would restore.",
     FUNCTION, call_swap_rows},
    {0},
};
