/* The inner loop of varlib.optim.LBFGS: algorithm 7.4 of Nocedal and Wright, Numerical
 * Optimization (2nd edition). */
#include "ops/common/elementwise.h"

#include "variable/limits.h"

FLOAT_KERNEL(add_multiple_kernel, 3, a + b * c);

static bool dot(Variable *a, Variable *b, double *value) {
    Variable *product = op_matmul(a, b);
    Scalar first;
    bool ok = product && variable_load_first(product, &first);
    Py_XDECREF(product);
    *value = ok ? scalar_as_real(first) : 0;
    return ok;
}

static bool add_multiple(Variable *target, Variable *x, double factor) {
    Variable *number = variable_from_number(real_scalar(factor));
    bool ok = number &&
              map_in_place(&add_multiple_kernel, target->dtype, (Variable *[]){target, x, number});
    Py_XDECREF(number);
    return ok;
}

/* `weights` holds each rho, and then has room for as many alphas. */
static bool two_loops(Variable *direction, Tensors s, Tensors y, double gamma, double *weights) {
    double *rho = weights, *alpha = weights + s.count, product;
    for (Py_ssize_t i = s.count - 1; i >= 0; i--)
        if (!dot(s.items[i], direction, &product) ||
            !add_multiple(direction, y.items[i], -(alpha[i] = rho[i] * product)))
            return false;
    Variable *scale = variable_from_number(real_scalar(gamma));
    bool ok =
        scale && map_in_place(mul_op.kernel, direction->dtype, (Variable *[]){direction, scale});
    Py_XDECREF(scale);
    for (Py_ssize_t i = 0; ok && i < s.count; i++)
        ok = dot(y.items[i], direction, &product) &&
             add_multiple(direction, s.items[i], alpha[i] - rho[i] * product);
    return ok;
}

static bool check_history(const Variable *gradient, Tensors s, Tensors y, PyObject *rho) {
    if (s.count != y.count || s.count != PyTuple_GET_SIZE(rho))
        return fail(PyExc_ValueError, "the history's lists have lengths %zd, %zd and %zd", s.count,
                    y.count, PyTuple_GET_SIZE(rho));
    for (Py_ssize_t i = 0; i < 2 * s.count; i++) {
        const Variable *x = i < s.count ? s.items[i] : y.items[i - s.count];
        if (x->ndim != 1 || !shape_equal(shape_of(x), shape_of(gradient)))
            return fail(PyExc_RuntimeError, "the history has shape %s, but the gradient %s",
                        SHAPE_TEXT(x), SHAPE_TEXT(gradient));
    }
    return check_floating_dtype(gradient);
}

static void *call_direction(const Call *call) {
    Variable *gradient = call->args[0].tensor;
    Tensors s = call->args[1].tensors, y = call->args[2].tensors;
    PyObject *rho = tuple_from_iterable(call->args[3].object);
    bool ok = rho && check_history(gradient, s, y, rho);
    double *weights = ok ? PyMem_New(double, 2 * s.count) : NULL;
    ok = ok && (weights || PyErr_NoMemory());
    for (Py_ssize_t i = 0; ok && i < s.count; i++)
        ok = (weights[i] = PyFloat_AsDouble(PyTuple_GET_ITEM(rho, i))) != -1 || !PyErr_Occurred();
    bool was_enabled = set_grad_enabled(false);
    Variable *direction = ok ? op_neg(gradient) : NULL;
    if (direction && !two_loops(direction, s, y, call->args[4].real, weights))
        Py_CLEAR(direction);
    set_grad_enabled(was_enabled);
    PyMem_Free(weights);
    Py_XDECREF(rho);
    return direction;
}

const OpDefinition lbfgs_ops[] = {
    {"_lbfgs_direction(gradient: Tensor, s: Tensors, y: Tensors, rho: object, gamma: float) -> "
     "Tensor",
     "The estimated inverse Hessian times minus the gradient.", FUNCTION, call_direction},
    {0},
};
