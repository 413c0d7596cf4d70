/* Linear systems: solve, solve_triangular, cholesky_solve, cholesky_inverse and inv. */
#include "ops/common/jvp.h"
#include "ops/linalg/matrices.h"

typedef struct {
    unsigned system; /* as in a FactorizeJob. A node keeps this alone */
    const OnFault *on_fault;
} SolveParams;

/* Checks the operands, and allocates the solution. Without b, that is the inverse. */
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

/* The values alone, with nothing recorded. */
static Variable *solution(Variable *a, Variable *b, unsigned system, const OnFault *on_fault) {
    return factorized(FACTORIZE_SOLVE, system, a, b, new_solution(a, b, system), NULL, on_fault);
}

/* The matrix's gradient uses the solution. It goes in b's slot, since the last is SHARED_SLOT. */
static bool save_solution(SAVE_ARGUMENTS) {
    return !node->edges[0].node || node_save_result(node, SLOT_B, result);
}

#define SAVES_SYSTEM \
    .params_size = sizeof(unsigned), .saves = {USES_A, USES_A}, .save = save_solution

static unsigned system_of(const Backward *b) {
    return *(const unsigned *)b->params;
}

/* solve and solve_triangular */

static Variable *solve(Variable *a, Variable *b, unsigned system, const OnFault *on_fault);

Variable *op_triangle_of_system(Variable *a, unsigned system) {
    const int first_diagonal = !(system & UNIT_DIAGONAL) ? 0 : system & UPPER ? 1 : -1;
    return op_triangle(a, first_diagonal, system & UPPER);
}

/* The right side whose solution is the tangent: the right side's own, less the solution times that
 * of the matrix. The product may be NULL for a failure. */
static Variable *less_product(Forward *f, Variable *product) {
    return temp(&f->b, f->tangents[1] ? op_sub(f->tangents[1], product) : op_neg(product));
}

static Variable *solve_jvp(Forward *f) {
    Backward *b = &f->b;
    const unsigned system = system_of(b);
    Variable *moved = f->tangents[0], *x = f->result, *right = f->tangents[1];
    if (moved) {
        moved = system & GENERAL ? moved : temp(b, op_triangle_of_system(moved, system));
        Variable *columns = system & VECTORS ? temp(b, op_unsqueeze(x, x->ndim)) : x;
        Variable *product = temp(b, op_matmul(moved, columns));
        right =
            less_product(f, system & VECTORS ? temp(b, op_reshape(product, shape_of(x))) : product);
    }
    return solve(f->in[0], right, system, &ignore_faults);
}

static Variable *solve_vjp(Backward *b) {
    unsigned system = system_of(b);
    if (!b->saved[SHARED_SLOT]) {
        Variable *transposed = temp(b, op_matrix_transpose(b->saved[SLOT_A]));
        if (!share_between_inputs(b, solve(transposed, b->grad, system ^ UPPER, &ignore_faults)))
            return NULL;
    }
    Variable *of_right = b->saved[SHARED_SLOT], *x = b->saved[SLOT_B];
    if (b->input == 1)
        return variable_ref(of_right);
    Variable *negated = temp(b, op_neg(of_right));
    if (system & VECTORS)
        return op_mul(temp(b, op_unsqueeze(negated, x->ndim)),
                      temp(b, op_unsqueeze(x, x->ndim - 1)));
    Variable *of_matrix = product_for_input(b, negated, temp(b, op_matrix_transpose(x)));
    if (system & GENERAL)
        return of_matrix;
    return op_triangle_of_system(temp(b, of_matrix), system);
}

static Variable *solve_forward(FORWARD_ARGUMENTS) {
    const SolveParams *p = params;
    return solution(in[0], count > 1 ? in[1] : NULL, p->system, p->on_fault);
}

static Variable *solve(Variable *a, Variable *b, unsigned system, const OnFault *on_fault) {
    static const Primitive general = {"LinalgSolveExBackward0", solve_vjp, solve_forward,
                                      SAVES_SYSTEM, .jvp = solve_jvp};
    static const Primitive triangular = {"LinalgSolveTriangularBackward0", solve_vjp, solve_forward,
                                         SAVES_SYSTEM, .jvp = solve_jvp};
    return apply(system & GENERAL ? &general : &triangular, (Variable *[]){a, b}, 2,
                 &(SolveParams){system, on_fault});
}

Variable *op_solve(Variable *a, Variable *b) {
    return solve(a, b, GENERAL, &ignore_faults);
}

Variable *op_solve_triangular(Variable *a, Variable *b, unsigned system) {
    return solve(a, b, system, &ignore_faults);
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
    if (!check_inexact_dtype(a) || !warn_if_imaginary_is_lost(b, a->dtype) ||
        !(b = op_cast(b, a->dtype)))
        return NULL;
    Py_SETREF(b, (call->args[3].flag ? solve : solve_from_right)(a, b, system, &ignore_faults));
    return b;
}

/* cholesky_solve */

static Variable *cholesky_solve(Variable *factor, Variable *b, unsigned triangle);

/* The triangle that was read, with the history of the whole. */
static Variable *as_read_forward(FORWARD_ARGUMENTS) {
    Variable *result = variable_alias(in[0]);
    Py_XSETREF(result, op_triangle(result, 0, *(const unsigned *)params == UPPER));
    return result;
}

static const Primitive as_read = {"AliasBackward0", same_gradient, as_read_forward,
                                  .jvp = same_tangent};

/* As in PyTorch, the factor's gradient is that of inverse(L L.H) b for any L, so it is not
 * confined to the triangle. */
static Variable *cholesky_solve_vjp(Backward *b) {
    Variable *factor = temp(b, op_conj(b->saved[SLOT_A]));
    if (!factor)
        return NULL;
    if (!b->saved[SHARED_SLOT] &&
        !share_between_inputs(b, cholesky_solve(factor, b->grad, system_of(b))))
        return NULL;
    Variable *of_right = b->saved[SHARED_SLOT];
    if (b->input == 1)
        return variable_ref(of_right);
    Variable *negated = temp(b, op_neg(of_right));
    Variable *half =
        temp(b, product_for_input(b, negated, temp(b, op_matrix_transpose(b->saved[SLOT_B]))));
    Variable *both = temp(b, op_add(half, adjoint_of(b, half)));
    factor = temp(b, apply_to(&as_read, factor, b->params));
    return system_of(b) == UPPER ? op_matmul(factor, both) : op_matmul(both, factor);
}

static Variable *cholesky_solve_jvp(Forward *f) {
    Backward *b = &f->b;
    Variable *moved = f->tangents[0], *right = f->tangents[1];
    if (moved) {
        Variable *factor = temp(b, apply_to(&as_read, f->in[0], b->params));
        Variable *transposed = adjoint_of(b, factor);
        Variable *half = temp(b, system_of(b) == UPPER ? op_matmul(transposed, moved)
                                                       : op_matmul(moved, transposed));
        Variable *both = temp(b, op_add(half, adjoint_of(b, half)));
        right = less_product(f, temp(b, op_matmul(both, f->result)));
    }
    return cholesky_solve(f->in[0], right, system_of(b));
}

static Variable *cholesky_solve_forward(FORWARD_ARGUMENTS) {
    Variable *factor = in[0], *b = in[1];
    const unsigned triangle = *(const unsigned *)params;
    if (!check_square_matrices(factor))
        return NULL;
    Variable *transposed = variable_alias(factor);
    Py_XSETREF(transposed, op_matrix_transpose(transposed));
    Py_XSETREF(transposed, op_conj(transposed));
    if (!transposed)
        return NULL;
    Variable *x = solution(triangle == UPPER ? transposed : factor, b, LOWER, &ignore_faults);
    if (x)
        Py_SETREF(x, solution(triangle == UPPER ? factor : transposed, x, UPPER, &ignore_faults));
    Py_DECREF(transposed);
    return x;
}

static Variable *cholesky_solve(Variable *factor, Variable *b, unsigned triangle) {
    static const Primitive op = {"CholeskySolveBackward0", cholesky_solve_vjp,
                                 cholesky_solve_forward, SAVES_SYSTEM, .jvp = cholesky_solve_jvp};
    return apply(&op, (Variable *[]){factor, b}, 2, &triangle);
}

static void *call_cholesky_solve(const Call *call) {
    return cholesky_solve(call->args[1].tensor, call->args[0].tensor,
                          call->args[2].flag ? UPPER : LOWER);
}

/* Raises, naming the first matrix with a zero on its diagonal, if there is one. */
static bool check_diagonals(Variable *factor) {
    static LazyImport check = {.module = "varlib._composed.matrices", .name = "check_diagonals"};
    Variable *diagonals = variable_alias(factor);
    Py_XSETREF(diagonals, op_diagonal(diagonals, 0, factor->ndim - 2, factor->ndim - 1));
    PyObject *passed = !diagonals ? NULL
                       : known_within(diagonals, 0x1p-126, INFINITY)
                           ? Py_NewRef(Py_None)
                           : lazy_call(&check, "(O)", diagonals);
    if (!passed)
        unname_error();
    Py_XDECREF(diagonals);
    Py_XDECREF(passed);
    return passed != NULL;
}

static void *call_cholesky_inverse(const Call *call) {
    Variable *factor = call->args[0].tensor;
    if (!check_square_matrices(factor) || !check_diagonals(factor))
        return NULL;
    Backward held = {0}, *b = &held;
    Variable *identity = temp(b, op_cast(temp(b, op_diagonal_mask(factor)), factor->dtype));
    Variable *inverse =
        temp(b, cholesky_solve(factor, identity, call->args[1].flag ? UPPER : LOWER));
    Variable *twice =
        temp(b, op_add(inverse, adjoint_of(b, inverse))); /* Hermitian to the last bit */
    Variable *result = twice ? op_mul(twice, constant(b, 0.5)) : NULL;
    release_temporaries(b);
    return result;
}

/* inv */

static Variable *inverse_vjp(Backward *b) {
    Variable *transposed = temp(b, op_matrix_transpose(b->saved[SLOT_RESULT]));
    return op_neg(temp(b, op_matmul(transposed, temp(b, op_matmul(b->grad, transposed)))));
}

static Variable *inverse_jvp(Forward *f) {
    Variable *right = temp(&f->b, op_matmul(f->tangents[0], f->result));
    return op_neg(temp(&f->b, op_matmul(f->result, right)));
}

static Variable *inverse(Variable *a, const OnFault *on_fault) {
    static const Primitive op = {"LinalgInvExBackward0", inverse_vjp, solve_forward,
                                 .saves = {USES_RESULT}, .jvp = inverse_jvp};
    return apply_to(&op, a, &(SolveParams){GENERAL, on_fault});
}

Variable *op_inverse(Variable *a) {
    return inverse(a, &ignore_faults);
}

Variable *op_checked_inverse(Variable *a) {
    return inverse(a, &(OnFault){.raise = true});
}

static Variable *inverse_as_called(const Call *call, const OnFault *on_fault) {
    return inverse(call->args[0].tensor, on_fault);
}

static void *call_inverse(const Call *call) {
    return op_checked_inverse(call->args[0].tensor);
}

static void *call_inverse_ex(const Call *call) {
    return result_with_info(call, inverse_as_called, call->args[1].flag, INVERSE_INFO);
}

const OpDefinition solve_ops[] = {
    {"linalg.solve(A: Tensor, B: Tensor, *, left: bool = True) -> Tensor",
     "The X for which A @ X = B, or X @ A = B unless `left`. B holds vectors if it has one "
     "dimension or the shape A.shape[:-1]. Raises LinAlgError if a matrix is singular.",
     FUNCTION | OUT, call_solve},
    {"linalg.solve_ex(A: Tensor, B: Tensor, *, left: bool = True, check_errors: bool = False) -> "
     "ResultInfo",
     "As solve, but a singular matrix shows in `info`: the position of its zero pivot, from 1.",
     FUNCTION | OUT, call_solve_ex},
    {"linalg.solve_triangular(input: Tensor, B: Tensor, *, upper: bool, left: bool = True, "
     "unitriangular: bool = False) -> Tensor",
     "As solve, reading one triangle of each matrix. `unitriangular` takes the diagonal as ones. "
     "A zero on the diagonal gives infinities and NaNs.",
     FUNCTION | OUT, call_solve_triangular},
    {"cholesky_solve(input: Tensor, input2: Tensor, upper: bool = False) -> Tensor",
     "The X for which A @ X = input, given A's Cholesky factor as input2.", WITH_OUT,
     call_cholesky_solve},
    {"cholesky_inverse(input: Tensor, upper: bool = False) -> Tensor",
     "The inverse of a positive-definite matrix, given its Cholesky factor.", WITH_OUT,
     call_cholesky_inverse},
    {"linalg.inv(A: Tensor) -> Tensor",
     "The inverse of each matrix. Raises LinAlgError if one is singular.", FUNCTION | OUT,
     call_inverse},
    {"inverse(input: Tensor) -> Tensor", "Another name for linalg.inv.", WITH_OUT, call_inverse},
    {"linalg.inv_ex(A: Tensor, *, check_errors: bool = False) -> InverseInfo",
     "As inv, but a singular matrix shows in `info`: the position of its zero pivot, from 1.",
     FUNCTION | OUT, call_inverse_ex},
    {0},
};
