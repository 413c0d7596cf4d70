/* Products that are made of recorded ops, and so have no derivatives of their own. */
#include "ops/common/elementwise.h"

#include "ops/common/dims.h"
#include "ops/common/in_place.h"
#include "ops/elementwise/blend.h"
#include "ops/linalg/matrices.h"

/* addr */

static bool is_number(const Argument *factor, double value) {
    return factor->is_complex ? factor->complex_number == value
                              : scalar_as_real(factor->number) == value;
}

/* x * factor in the dtype, which the factor must not widen. */
static Variable *times_factor(Variable *x, const Argument *factor, DType dtype) {
    if (!x || is_number(factor, 1))
        return op_cast(x, dtype);
    const Scalar real =
        factor->is_complex ? real_scalar(RE(factor->complex_number)) : factor->number;
    const bool has_imaginary = factor->is_complex && IM(factor->complex_number) != 0;
    if (has_imaginary && !dtype_is_complex(dtype))
        return fail(PyExc_RuntimeError, "operands of %s need a real beta and alpha",
                    dtype_name(dtype));
    if (!dtype_is_inexact(dtype) && fmod(scalar_as_real(real), 1) != 0)
        return fail(PyExc_RuntimeError, "integers need a whole beta and alpha, not %s",
                    real_text(scalar_as_real(real)).text);
    Variable *number =
        has_imaginary ? number_operand(factor) : variable_from_number(number_for(dtype, real));
    Variable *result = number ? op_cast(x, dtype) : NULL;
    Py_XSETREF(result, op_mul(result, number));
    Py_XSETREF(result, op_cast(result, dtype));
    Py_XDECREF(number);
    return result;
}

/* Zeros that are in the graph, and hold none of x's NaNs. */
static Variable *zeros_from(Variable *x) {
    Variable *never = op_zeros((Shape){0}, DTYPE_BOOL, x->device);
    Variable *result = op_where(never, x, never);
    Py_XDECREF(never);
    return result;
}

static void *call_addr(const Call *call) {
    Variable *input = call->args[0].tensor, *u = call->args[1].tensor, *v = call->args[2].tensor;
    if (u->ndim != 1 || v->ndim != 1)
        return fail(PyExc_RuntimeError, "expected two vectors, but got shapes %s and %s",
                    SHAPE_TEXT(u), SHAPE_TEXT(v));
    const Shape shape = {2, (int64_t[]){u->numel, v->numel}};
    if (!shape_expands_to(shape_of(input), shape))
        return fail(PyExc_RuntimeError, "shape %s does not expand to the product's shape %s",
                    SHAPE_TEXT(input), shape_text(shape).text);
    const DType dtype = dtype_promote(input->dtype, dtype_promote(u->dtype, v->dtype));
    Variable *kept = is_number(&call->args[3], 0) ? zeros_from(input) : variable_ref(input);
    if (!is_number(&call->args[3], 0) || (kept && kept->dtype != dtype))
        Py_SETREF(kept, times_factor(kept, &call->args[3], dtype));
    Variable *column = kept ? times_factor(u, &call->args[4], dtype) : NULL, *result;
    Py_XSETREF(column, op_unsqueeze(column, 1));
    const bool is_in_place = call->in_place && kept == input && dtype != DTYPE_BOOL;
    if (!column || dtype == DTYPE_BOOL) {
        result = op_and(column, v);
        Py_XSETREF(result, op_or(kept, result));
    } else {
        result = (is_in_place ? apply_in_place
                              : apply_elementwise)(&addcmul_op, (Variable *[]){kept, column, v});
    }
    Py_XDECREF(kept);
    Py_XDECREF(column);
    if (!result || !call->in_place || is_in_place)
        return result;
    const bool fits =
        (dtype_can_cast(dtype, input->dtype) && shape_equal(shape_of(input), shape)) ||
        fail(PyExc_RuntimeError, "a result of %s and shape %s does not fit in %s and shape %s",
             dtype_name(dtype), SHAPE_TEXT(result), dtype_name(input->dtype), SHAPE_TEXT(input));
    return assigned(input, result_if(fits, result));
}

static void *call_vecdot(const Call *call) {
    Variable *x = call->args[0].tensor, *y = call->args[1].tensor;
    if (x->dtype != y->dtype)
        return fail(PyExc_RuntimeError, "expected one dtype, but got %s and %s",
                    dtype_name(x->dtype), dtype_name(y->dtype));
    int dim;
    if (!check_inexact_dtype(x) || !wrap_dim(call->args[2].integer, larger(x->ndim, y->ndim), &dim))
        return NULL;
    Variable *result = op_conj(x);
    Py_XSETREF(result, op_mul(result, y));
    if (result)
        Py_SETREF(result, op_sum(result, result->ndim ? single_dim(dim) : 0, false));
    return result;
}

/* matrix_power */

/* Through `where`, so that the result is in the graph. */
static Variable *identity_from(Variable *x) {
    Variable *is_diagonal = op_diagonal_mask(x);
    Variable *zeros = is_diagonal ? zeros_from(x) : NULL;
    Variable *result = op_where(is_diagonal, is_diagonal, zeros);
    Py_XDECREF(is_diagonal);
    Py_XDECREF(zeros);
    return result;
}

static void *call_matrix_power(const Call *call) {
    Variable *x = call->args[0].tensor;
    const int64_t n = call->args[1].integer;
    if (x->ndim < 2 || row_count(x) != column_count(x))
        return fail(PyExc_RuntimeError, "expected square matrices, but got shape %s",
                    SHAPE_TEXT(x));
    if (n == 0 || n == 1)
        return n ? op_clone(x) : identity_from(x);
    const uint64_t count = n < 0 ? -(uint64_t)n : (uint64_t)n;
    Variable *base = n < 0 ? op_checked_inverse(x) : variable_ref(x), *result = base;
    Py_XINCREF(result);
    for (int bit = 62 - __builtin_clzll(count); result && bit >= 0; bit--) {
        Py_SETREF(result, op_matmul(result, result));
        if (count >> bit & 1)
            Py_XSETREF(result, op_matmul(result, base));
    }
    Py_XDECREF(base);
    return result;
}

/* multi_dot */

/* The cheapest way to multiply a run of a chain: the matrix at which its second part starts. */
typedef struct {
    double cost;
    Py_ssize_t split;
} Run;

/* Matrix i has this many rows. The one past the last has as many as that has columns. */
static double rows_at(Tensors chain, Py_ssize_t i) {
    const Variable *x = chain.items[i - (i == chain.count)];
    return i == chain.count    ? (x->ndim == 2 ? x->sizes[1] : 1)
           : i || x->ndim == 2 ? x->sizes[0]
                               : 1;
}

/* runs[first * count + last] is for the matrices from the first to the last. */
static bool plan_runs(Tensors chain, Run *runs) {
    const Py_ssize_t count = chain.count;
    for (Py_ssize_t first = count - 1; first >= 0; first--) {
        Run *from_first = runs + first * count;
        from_first[first].cost = 0;
        for (Py_ssize_t last = first + 1; last < count; last++) {
            const double area = rows_at(chain, first) * rows_at(chain, last + 1);
            for (Py_ssize_t split = first + 1; split <= last; split++) {
                const double cost = from_first[split - 1].cost + runs[split * count + last].cost +
                                    area * rows_at(chain, split);
                if (split == first + 1 || cost < from_first[last].cost)
                    from_first[last] = (Run){cost, split};
            }
        }
        if (count - first > 64 && PyErr_CheckSignals() < 0)
            return false;
    }
    return true;
}

static Variable *product_of_run(Tensors chain, const Run *runs, Py_ssize_t first, Py_ssize_t last) {
    if (first == last)
        return variable_ref(chain.items[first]);
    if (Py_EnterRecursiveCall(" in a chain of matrices"))
        return NULL;
    const Py_ssize_t split = runs[first * chain.count + last].split;
    Variable *left = product_of_run(chain, runs, first, split - 1);
    Variable *right = left ? product_of_run(chain, runs, split, last) : NULL;
    Py_LeaveRecursiveCall();
    Py_XSETREF(left, op_matmul(left, right));
    Py_XDECREF(right);
    return left;
}

static void *call_multi_dot(const Call *call) {
    const Tensors chain = call->args[0].tensors;
    if (chain.count < 2)
        return fail(PyExc_RuntimeError, "expected at least 2 Variables, but got %zd", chain.count);
    for (Py_ssize_t i = 0; i < chain.count; i++) {
        const Variable *x = chain.items[i];
        if (x->ndim != 2 && (x->ndim != 1 || (i > 0 && i < chain.count - 1)))
            return fail(PyExc_RuntimeError, "item %zd of a chain of matrices cannot have shape %s",
                        i, SHAPE_TEXT(x));
    }
    Run few[16];
    const double size = (double)chain.count * chain.count;
    Run *runs = size <= COUNT_OF(few) ? few : size < 0x1p48 ? PyMem_New(Run, (size_t)size) : NULL;
    if (!runs)
        return PyErr_NoMemory();
    Variable *result =
        plan_runs(chain, runs) ? product_of_run(chain, runs, 0, chain.count - 1) : NULL;
    if (runs != few)
        PyMem_Free(runs);
    return result;
}

#define POWER                                        \
    "matrix_power(input: Tensor, n: int) -> Tensor", \
        "Each matrix multiplied by itself n times. A negative n uses the inverse."

const OpDefinition product_ops[] = {
    {"addr(input: Tensor, vec1: Tensor, vec2: Tensor, *, beta: AnyNumber = 1, alpha: AnyNumber = "
     "1) -> Tensor",
     "beta * input + alpha * outer(vec1, vec2).", ALL_FORMS, call_addr},
    {"linalg.vecdot(x: Tensor, y: Tensor, *, dim: int = -1) -> Tensor",
     "The inner products of the vectors along `dim`, after broadcasting. x is conjugated.",
     FUNCTION | OUT | ONE_DTYPE, call_vecdot},
    {POWER, WITH_OUT, call_matrix_power},
    {"linalg." POWER, FUNCTION | OUT, call_matrix_power},
    {"linalg.multi_dot(tensors: Tensors) -> Tensor",
     "The product of a chain of matrices, in the cheapest order. The two ends may be vectors.",
     FUNCTION | OUT | ONE_DTYPE, call_multi_dot},
    {0},
};
