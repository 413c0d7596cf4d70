/* Linear systems: solve, solve_triangular, cholesky_solve and inv. */
#include "ops/linalg/matrices.h"

#include "interop/lapack.h"

/* A system is described by the options of triangular_solve, or by GENERAL. With VECTORS, the
 * right-hand sides are vectors. The nodes keep all this in settings[0]. */
enum { GENERAL = 8, VECTORS = 16 };

static const OnFault ignore_faults = {0};

/* Checks the operands, and makes room for the solution. Without b, that is the inverse. */
static Variable *new_solution(Variable *a, Variable *b, unsigned system) {
    if (!check_square_matrices(a))
        return NULL;
    if (!b)
        return new_like(a);
    int own = system & VECTORS ? 1 : 2, ndim = 0;
    int64_t sizes[MAX_DIMS];
    if (b->ndim < own || b->sizes[b->ndim - own] != column_count(a) ||
        !shape_broadcast(sizes, &ndim, batch_shape(a)) ||
        !shape_broadcast(sizes, &ndim, (Shape){b->ndim - own, b->sizes}))
        return fail(PyExc_RuntimeError, "matrices of shape %s do not suit a right side of shape %s",
                    SHAPE_TEXT(a), SHAPE_TEXT(b));
    if (!check_same_dtype_and_device(a, b))
        return NULL;
    for (int d = b->ndim - own; d < b->ndim; d++)
        sizes[ndim++] = b->sizes[d];
    return variable_new(a->dtype, a->device, (Shape){ndim, sizes}, NULL);
}

static void load_right_side(const Batch *batch, const Grid *x, int64_t position) {
    if (batch->b.data) {
        load_grid(x, matrix_at(batch, &batch->b, batch->options & VECTORS, position));
        return;
    }
    memset(x->data, 0, x->rows * x->step * sizeof(double));
    for (int64_t i = 0; i < x->rows; i++)
        x->data[i * x->step + i] = 1;
}

static int64_t solve_one(const Batch *batch, Workspace *work, int64_t position) {
    const bool is_general = batch->options & GENERAL;
    Matrix a = matrix_at(batch, &batch->a, false, position);
    if (is_general || a.dtype != DTYPE_FLOAT64) {
        if (a.data != work->loaded) { /* a matrix that is broadcast is factored once */
            load_grid(&work->lu.grid, a);
            work->loaded = a.data;
            work->report = is_general ? lu_factor(&work->lu) : 0;
        }
        a = grid_as_matrix(&work->lu.grid);
    }
    load_right_side(batch, &work->other, position);
    if (is_general)
        lu_solve(&work->lu, &work->other);
    else
        triangular_solve(&a, batch->options, &work->other);
    store_matrix(batch, 0, position, grid_as_matrix(&work->other));
    return is_general ? work->report : 0;
}

static int64_t solve_for_vector(const Batch *batch, Workspace *work, int64_t position) {
    const Matrix a = matrix_at(batch, &batch->a, false, position);
    store_matrix(batch, 0, position,
                 matrix_at(batch, &batch->b, batch->options & VECTORS, position));
    triangular_solve_vector(&a, batch->options,
                            batch->results[0] + position * a.rows * dtype_size(a.dtype),
                            work->other.data);
    return 0;
}

static bool solve_each(Variable *x, Variable *a, Variable *b, unsigned system,
                       const OnFault *on_fault) {
    const int64_t k = system & VECTORS ? 1 : column_count(x);
    const bool is_triangular = !(system & GENERAL);
    const bool is_long_vector = is_triangular && k == 1 && column_count(a) >= LONG_RIGHT_SIDE;
    return for_each_matrix(&(BatchRequest){
        .task = is_long_vector ? solve_for_vector : solve_one,
        .a = a,
        .b = b,
        .results = {x},
        .shape = {x->ndim - (system & VECTORS ? 1 : 2), x->sizes},
        .k = k,
        .options = system,
        .is_triangular = is_triangular,
        .needs_no_grid = is_long_vector || (is_triangular && a->dtype == DTYPE_FLOAT64),
        .on_fault = on_fault,
        .complaint = "singular: pivot %lld is zero",
    });
}

static bool solve_general(Variable *x, Variable *a, Variable *b, unsigned system,
                          const OnFault *on_fault) {
    static LazyImport for_vectors = {.module = "varlib._core.numpy", .name = "solve_vectors"};
    static LazyImport for_matrices = {.module = "varlib._core.numpy", .name = "solve"};
    static LazyImport invert = {.module = "varlib._core.numpy", .name = "invert"};
    int status = 0;
    if (lapack_suits(a) && x->ndim < NUMPY_MAX_DIMS)
        status = b ? lapack_call(system & VECTORS ? &for_vectors : &for_matrices,
                                 (Variable *[]){a, b, x}, 2, 1)
                   : lapack_call(&invert, (Variable *[]){a, x}, 1, 1);
    return status ? status > 0 : solve_each(x, a, b, system, on_fault);
}

/* The values alone, with nothing recorded. */
static Variable *solution(Variable *a, Variable *b, unsigned system, const OnFault *on_fault) {
    Variable *x = new_solution(a, b, system);
    if (!x || x->device == DEVICE_META || x->numel == 0)
        return x;
    if (!(system & GENERAL ? solve_general : solve_each)(x, a, b, system, on_fault))
        Py_CLEAR(x);
    return x;
}

/* Consumes x. The node saves the matrix in slot 0 and, if its gradient is wanted, x in slot 1. */
static Variable *record_solution(const Derivative *derivative, Variable *x, Variable *a,
                                 Variable *b, unsigned system) {
    Node *node = record(derivative, &x, (Variable *[]){a, b}, 2);
    if (node) {
        node->settings[0] = system;
        node_save_input(node, 0, a);
        if (node->edges[0].node)
            save_result(node, 1, &x);
    }
    return x;
}

/* solve and solve_triangular */

static Variable *solve(Variable *a, Variable *b, unsigned system, const OnFault *on_fault);

static Variable *solve_vjp(Backward *b) {
    unsigned system = b->settings[0];
    if (!b->saved[SHARED_SLOT]) {
        Variable *transposed = temp(b, op_matrix_transpose(b->saved[0]));
        if (!share_between_inputs(b, solve(transposed, b->grad, system ^ UPPER, &ignore_faults)))
            return NULL;
    }
    Variable *of_right = b->saved[SHARED_SLOT], *x = b->saved[1];
    if (b->input == 1)
        return variable_ref(of_right);
    Variable *negated = temp(b, op_neg(of_right));
    if (system & VECTORS)
        return op_mul(temp(b, op_unsqueeze(negated, x->ndim)),
                      temp(b, op_unsqueeze(x, x->ndim - 1)));
    Variable *of_matrix = op_matmul(negated, temp(b, op_matrix_transpose(x)));
    if (system & GENERAL)
        return of_matrix;
    int first_diagonal = !(system & UNIT_DIAGONAL) ? 0 : system & UPPER ? 1 : -1;
    return op_triangle(temp(b, of_matrix), first_diagonal, system & UPPER);
}

static Variable *solve(Variable *a, Variable *b, unsigned system, const OnFault *on_fault) {
    static const Derivative general = {"LinalgSolveExBackward0", solve_vjp};
    static const Derivative triangular = {"LinalgSolveTriangularBackward0", solve_vjp};
    if (!a || !b)
        return NULL;
    return record_solution(system & GENERAL ? &general : &triangular,
                           solution(a, b, system, on_fault), a, b, system);
}

Variable *op_solve_triangular(Variable *a, Variable *b, unsigned options) {
    return solve(a, b, options, &ignore_faults);
}

/* x a = b is a.T x.T = b.T. */
static Variable *solve_from_right(Variable *a, Variable *b, unsigned system,
                                  const OnFault *on_fault) {
    if (!check_square_matrices(a))
        return NULL;
    if (system & VECTORS || b->ndim < 2 || column_count(b) != column_count(a))
        return fail(PyExc_RuntimeError, "X @ A = B cannot hold for shapes %s and %s", SHAPE_TEXT(a),
                    SHAPE_TEXT(b));
    Variable *left = op_matrix_transpose(a), *right = left ? op_matrix_transpose(b) : NULL;
    Variable *x = solve(left, right, system ^ UPPER, on_fault);
    Py_XDECREF(left);
    Py_XDECREF(right);
    Py_XSETREF(x, op_matrix_transpose(x));
    return no_longer_a_view(x);
}

static Variable *solve_as_called(const Call *call, const OnFault *on_fault) {
    Variable *a = call->args[0].tensor, *b = call->args[1].tensor;
    bool vectors = b->ndim == 1 || shape_equal(shape_of(b), (Shape){a->ndim - 1, a->sizes});
    unsigned system = GENERAL | (vectors ? VECTORS : 0);
    return (call->args[2].flag ? solve : solve_from_right)(a, b, system, on_fault);
}

static void *call_solve(const Call *call) {
    return solve_as_called(call, &(OnFault){.raise = true});
}

static void *call_solve_ex(const Call *call) {
    return result_with_info(call, solve_as_called, call->args[3].flag, RESULT_INFO);
}

static void *call_solve_triangular(const Call *call) {
    Variable *a = call->args[0].tensor, *b = call->args[1].tensor;
    unsigned system =
        (call->args[2].flag ? UPPER : LOWER) | (call->args[4].flag ? UNIT_DIAGONAL : 0);
    /* Alone among the solvers, PyTorch's converts the right side. */
    if (!check_floating_dtype(a) || !(b = op_cast(b, a->dtype)))
        return NULL;
    Py_SETREF(b, (call->args[3].flag ? solve : solve_from_right)(a, b, system, &ignore_faults));
    return b;
}

/* cholesky_solve */

static Variable *cholesky_solve(Variable *factor, Variable *b, unsigned triangle);

/* The triangle that was read, with the history of the whole. */
static Variable *as_read(Backward *b, Variable *factor) {
    static const Derivative derivative = {"AliasBackward0", same_gradient};
    Variable *triangle = op_triangle(temp(b, variable_alias(factor)), 0, b->settings[0] == UPPER);
    return temp(b, recorded(&derivative, triangle, factor));
}

/* As in PyTorch, the factor's gradient is that of inverse(L L.T) b for any L, so it is not
 * confined to the triangle. */
static Variable *cholesky_solve_vjp(Backward *b) {
    Variable *factor = b->saved[0];
    if (!b->saved[SHARED_SLOT] &&
        !share_between_inputs(b, cholesky_solve(factor, b->grad, b->settings[0])))
        return NULL;
    Variable *of_right = b->saved[SHARED_SLOT];
    if (b->input == 1)
        return variable_ref(of_right);
    Variable *negated = temp(b, op_neg(of_right));
    Variable *half = temp(b, op_matmul(negated, temp(b, op_matrix_transpose(b->saved[1]))));
    Variable *both = temp(b, op_add(half, temp(b, op_matrix_transpose(half))));
    factor = as_read(b, factor);
    return b->settings[0] == UPPER ? op_matmul(factor, both) : op_matmul(both, factor);
}

static Variable *cholesky_solve(Variable *factor, Variable *b, unsigned triangle) {
    static const Derivative derivative = {"CholeskySolveBackward0", cholesky_solve_vjp};
    if (!check_square_matrices(factor))
        return NULL;
    Variable *transposed = variable_alias(factor);
    Py_XSETREF(transposed, op_matrix_transpose(transposed));
    if (!transposed)
        return NULL;
    Variable *x = solution(triangle == UPPER ? transposed : factor, b, LOWER, &ignore_faults);
    if (x)
        Py_SETREF(x, solution(triangle == UPPER ? factor : transposed, x, UPPER, &ignore_faults));
    Py_DECREF(transposed);
    return record_solution(&derivative, x, factor, b, triangle);
}

static void *call_cholesky_solve(const Call *call) {
    return cholesky_solve(call->args[1].tensor, call->args[0].tensor,
                          call->args[2].flag ? UPPER : LOWER);
}

/* inv */

static Variable *inverse_vjp(Backward *b) {
    Variable *transposed = temp(b, op_matrix_transpose(b->saved[0]));
    return op_neg(temp(b, op_matmul(transposed, temp(b, op_matmul(b->grad, transposed)))));
}

static Variable *inverse(Variable *a, const OnFault *on_fault) {
    static const Derivative derivative = {"LinalgInvExBackward0", inverse_vjp};
    Variable *result = solution(a, NULL, GENERAL, on_fault);
    Node *node = record(&derivative, &result, &a, 1);
    if (node)
        save_result(node, 0, &result);
    return result;
}

Variable *op_inverse(Variable *a) {
    return a ? inverse(a, &ignore_faults) : NULL;
}

static Variable *inverse_as_called(const Call *call, const OnFault *on_fault) {
    return inverse(call->args[0].tensor, on_fault);
}

static void *call_inverse(const Call *call) {
    return inverse_as_called(call, &(OnFault){.raise = true});
}

static void *call_inverse_ex(const Call *call) {
    return result_with_info(call, inverse_as_called, call->args[1].flag, INVERSE_INFO);
}

const OpDefinition solve_ops[] = {
    {"linalg.solve(A: Tensor, B: Tensor, *, left: bool = True) -> Tensor",
     "The X for which A @ X = B, or X @ A = B unless `left`. B holds vectors if it has one "
     "dimension or the shape A.shape[:-1]. Raises LinAlgError if a matrix is singular.",
     FUNCTION | OUT, call_solve, NULL},
    {"linalg.solve_ex(A: Tensor, B: Tensor, *, left: bool = True, check_errors: bool = False) -> "
     "ResultInfo",
     "As solve, but a singular matrix shows in `info`: the position of its zero pivot, from 1.",
     FUNCTION | OUT, call_solve_ex, NULL},
    {"linalg.solve_triangular(input: Tensor, B: Tensor, *, upper: bool, left: bool = True, "
     "unitriangular: bool = False) -> Tensor",
     "As solve, reading one triangle of each matrix. `unitriangular` takes the diagonal as ones. "
     "A zero on the diagonal gives infinities and NaNs.",
     FUNCTION | OUT, call_solve_triangular, NULL},
    {"cholesky_solve(input: Tensor, input2: Tensor, upper: bool = False) -> Tensor",
     "The X for which A @ X = input, given A's Cholesky factor as input2.", WITH_OUT,
     call_cholesky_solve, NULL},
    {"linalg.inv(A: Tensor) -> Tensor",
     "The inverse of each matrix. Raises LinAlgError if one is singular.", FUNCTION | OUT,
     call_inverse, NULL},
    {"inverse(input: Tensor) -> Tensor", "Another name for linalg.inv.", WITH_OUT, call_inverse,
     NULL},
    {"linalg.inv_ex(A: Tensor, *, check_errors: bool = False) -> InverseInfo",
     "As inv, but a singular matrix shows in `info`: the position of its zero pivot, from 1.",
     FUNCTION | OUT, call_inverse_ex, NULL},
    {0},
};
