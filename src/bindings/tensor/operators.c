/* Python's operators. */
#include "bindings/slots.h"

#include "bindings/call/operands.h"
#include "bindings/call/overriding.h"
#include "interop/buffer_import.h"
#include "interop/python_module.h"
#include "ops/common/elementwise.h"

typedef struct {
    const Primitive *op; /* NULL for @ */
    bool in_place;
    Variable *operands[2];
} Operation;

static inline void *run_operation(const void *context) {
    const Operation *operation = context;
    if (!operation->op)
        return op_matmul(operation->operands[0], operation->operands[1]);
    return operation->in_place ? apply_in_place(operation->op, operation->operands)
                               : apply_elementwise(operation->op, operation->operands);
}

/* An array is copied, because the graph could not notice a later write to it. */
ALWAYS_INLINE Conversion take(Operands *held, PyObject *object, Variable **operand) {
    Conversion conversion = operands_take(held, object, operand);
    if (LIKELY(conversion != WRONG_TYPE) || !is_numpy_array(object))
        return conversion;
    *operand = operands_hold(held, op_tensor(object, NULL, NULL));
    return *operand ? CONVERTED : CONVERSION_FAILED;
}

/* The method that __torch_function__ is given for an operator, as in PyTorch. */
static const char *method_for(const char *name, bool is_reflected) {
    static const struct {
        const char *name, *method, *reflected;
    } methods[] = {
        {"sub", "sub", "__rsub__"},
        {"div", "div", "__rtruediv__"},
        {"matmul", "matmul", "__rmatmul__"},
        {"remainder", "remainder", "__rmod__"},
        {"floor_divide", "__floordiv__", "__rfloordiv__"},
        {"pow", "__pow__", "__rpow__"},
        {"bitwise_and", "__and__", "bitwise_and"},
        {"bitwise_or", "__or__", "bitwise_or"},
        {"bitwise_xor", "__xor__", "bitwise_xor"},
        {"bitwise_left_shift", "__lshift__", "__rlshift__"},
        {"bitwise_right_shift", "__rshift__", "__rrshift__"},
        {"bitwise_not", "__invert__"},
        {"eq", "__eq__"},
        {"pow_", "__ipow__"},
        {"bitwise_and_", "__iand__"},
        {"bitwise_or_", "__ior__"},
        {"bitwise_xor_", "__ixor__"},
        {"bitwise_left_shift_", "__ilshift__"},
        {"bitwise_right_shift_", "__irshift__"},
    };
    for (int i = 0; i < COUNT_OF(methods); i++)
        if (strcmp(methods[i].name, name) == 0)
            return is_reflected ? methods[i].reflected : methods[i].method;
    return name;
}

/* As in PyTorch, a TypeError leaves the operator to the other operand. */
static OUT_OF_LINE PyObject *override_operator(const char *name, PyObject *left, PyObject *right) {
    const bool is_reflected = !is_variable(left);
    PyObject *other = is_reflected ? left : right;
    if (!other)
        return call_self_override(method_for(name, false), left);
    /* Methods take no arrays. */
    other = is_numpy_array(other) ? (PyObject *)op_tensor(other, NULL, NULL) : Py_NewRef(other);
    if (!other)
        return name_error(name);
    PyObject *result = call_method_override(method_for(name, is_reflected),
                                            (PyObject *[]){is_reflected ? right : left, other}, 2);
    Py_DECREF(other);
    if (result || !PyErr_ExceptionMatches(PyExc_TypeError))
        return result;
    PyErr_Clear();
    Py_RETURN_NOTIMPLEMENTED;
}

static OUT_OF_LINE bool is_operator_overridden(PyObject *left, PyObject *right) {
    return has_override((PyObject *[]){left, right}, right ? 2 : 1);
}

/* `right` is NULL for a unary operator. */
static OUT_OF_LINE PyObject *operate(const char *name, const Primitive *op, bool in_place,
                                     PyObject *left, PyObject *right) {
    if (UNLIKELY(overriders) && is_operator_overridden(left, right))
        return override_operator(name, left, right);
    Operation operation = {op, in_place, {NULL, NULL}};
    Operands held;
    operands_init(&held);
    Conversion conversion = take(&held, left, &operation.operands[0]);
    if (conversion == CONVERTED && right)
        conversion = take(&held, right, &operation.operands[1]);
    PyObject *result = NULL;
    if (conversion == WRONG_TYPE || (conversion == CONVERTED && !op && held.flags & IS_NUMBER))
        result = Py_NewRef(Py_NotImplemented);
    else if (conversion == CONVERTED)
        result =
            operands_run(&held, run_operation, &operation, in_place ? operation.operands[0] : NULL);
    operands_release(&held);
    if (UNLIKELY(conversion == WRONG_TYPE) && !overriders && is_operator_overridden(left, right))
        Py_SETREF(result, override_operator(name, left, right));
    return LIKELY(result) ? result : name_error(name);
}

/* The short path of a binary operator that makes a new result. */

ALWAYS_INLINE PyObject *operate_on_usual(const char *name, const Primitive *op, Variable *a,
                                         Variable *b) {
    variable_lock_fitting_layout(a);
    variable_lock_fitting_layout(b);
    Variable *result = op ? apply_binary(op, a, b) : op_matmul(a, b);
    variable_unlock_layout(a);
    variable_unlock_layout(b);
    return LIKELY(result) ? (PyObject *)result : name_error(name);
}

/* For x op other, or the reverse. Wrapping a number can run code that makes x unusual. */
ALWAYS_INLINE PyObject *operate_with_other(const char *name, const Primitive *op, PyObject *x,
                                           PyObject *other, bool is_reflected) {
    Scalar value;
    if (op && read_plain_number(other, &value) && is_variable(x)) {
        Variable *self = (Variable *)x, *number = variable_from_number(value);
        if (UNLIKELY(!number))
            return name_error(name);
        if (is_usual_operand(self)) {
            PyObject *result = is_reflected ? operate_on_usual(name, op, number, self)
                                            : operate_on_usual(name, op, self, number);
            Py_DECREF(number);
            return result;
        }
        Py_DECREF(number);
    }
    return is_reflected ? operate(name, op, false, other, x) : operate(name, op, false, x, other);
}

static OUT_OF_LINE PyObject *operate_with_right(PyObject *left, PyObject *right, const char *name,
                                                const Primitive *op) {
    return operate_with_other(name, op, left, right, false);
}

static OUT_OF_LINE PyObject *operate_with_left(PyObject *left, PyObject *right, const char *name,
                                               const Primitive *op) {
    return operate_with_other(name, op, right, left, true);
}

static OUT_OF_LINE PyObject *operate_on_variables(Variable *a, Variable *b, const char *name,
                                                  const Primitive *op) {
    return is_usual_operand(a) && is_usual_operand(b)
               ? operate_on_usual(name, op, a, b)
               : operate(name, op, false, (PyObject *)a, (PyObject *)b);
}

ALWAYS_INLINE PyObject *operate_on_two(PyObject *left, PyObject *right, const char *name,
                                       const Primitive *op) {
    if (PyFloat_CheckExact(right) || !is_variable(right))
        return operate_with_right(left, right, name, op);
    if (PyFloat_CheckExact(left) || !is_variable(left))
        return operate_with_left(left, right, name, op);
    return operate_on_variables((Variable *)left, (Variable *)right, name, op);
}

#define BINARY_OPERATOR(name, op)                                       \
    static PyObject *name##_operator(PyObject *left, PyObject *right) { \
        return operate_on_two(left, right, #name, op);                  \
    }                                                                   \
    static PyObject *name##_in_place(PyObject *left, PyObject *right) { \
        return operate(#name "_", op, true, left, right);               \
    }

BINARY_OPERATOR(add, &add_op)
BINARY_OPERATOR(sub, &sub_op)
BINARY_OPERATOR(mul, &mul_op)
BINARY_OPERATOR(div, &div_op)
BINARY_OPERATOR(floor_divide, &floor_divide_op)
BINARY_OPERATOR(remainder, &remainder_op)
BINARY_OPERATOR(pow, &pow_op)
BINARY_OPERATOR(bitwise_and, &and_op)
BINARY_OPERATOR(bitwise_or, &or_op)
BINARY_OPERATOR(bitwise_xor, &xor_op)
BINARY_OPERATOR(bitwise_left_shift, &left_shift_op)
BINARY_OPERATOR(bitwise_right_shift, &right_shift_op)

static PyObject *power(PyObject *base, PyObject *exponent, PyObject *modulus) {
    return modulus == Py_None ? pow_operator(base, exponent) : Py_NewRef(Py_NotImplemented);
}

static PyObject *power_in_place(PyObject *base, PyObject *exponent, PyObject *modulus) {
    return modulus == Py_None ? pow_in_place(base, exponent) : Py_NewRef(Py_NotImplemented);
}

static inline bool is_half_variable(PyObject *object) {
    return is_variable(object) && dtype_is_half(((Variable *)object)->dtype);
}

/* Through the function, which widens them. */
static OUT_OF_LINE PyObject *matmul_of_halves(PyObject *left, PyObject *right) {
    static LazyImport matmul = {.module = "varlib._varext", .name = "matmul"};
    PyObject *other = is_variable(left) ? right : left;
    if (!is_variable(other) && !is_numpy_array(other))
        return operate_on_two(left, right, "matmul", NULL); /* it may have __torch_function__ */
    other = is_variable(other) ? Py_NewRef(other) : (PyObject *)op_tensor(other, NULL, NULL);
    if (!other)
        return name_error("matmul");
    return is_variable(left) ? lazy_call(&matmul, "(ON)", left, other)
                             : lazy_call(&matmul, "(NO)", other, right);
}

static PyObject *matmul_operator(PyObject *left, PyObject *right) {
    if (UNLIKELY(is_half_variable(left) || is_half_variable(right)))
        return matmul_of_halves(left, right);
    return operate_on_two(left, right, "matmul", NULL);
}

static PyObject *negative(PyObject *self) {
    return operate("neg", &neg_op, false, self, NULL);
}

static PyObject *absolute(PyObject *self) {
    return operate("abs", &abs_op, false, self, NULL);
}

static PyObject *invert(PyObject *self) {
    return operate("bitwise_not", &invert_op, false, self, NULL);
}

static PyObject *positive(PyObject *self) {
    if (is_self_overridden(self))
        return call_self_override("positive", self);
    if (((Variable *)self)->dtype == DTYPE_BOOL)
        return PyErr_Format(PyExc_RuntimeError, "positive: not implemented for dtype bool");
    return Py_NewRef(self);
}

PyNumberMethods variable_as_number = {
    .nb_add = add_operator,
    .nb_inplace_add = add_in_place,
    .nb_subtract = sub_operator,
    .nb_inplace_subtract = sub_in_place,
    .nb_multiply = mul_operator,
    .nb_inplace_multiply = mul_in_place,
    .nb_true_divide = div_operator,
    .nb_inplace_true_divide = div_in_place,
    .nb_floor_divide = floor_divide_operator,
    .nb_inplace_floor_divide = floor_divide_in_place,
    .nb_remainder = remainder_operator,
    .nb_inplace_remainder = remainder_in_place,
    .nb_power = power,
    .nb_inplace_power = power_in_place,
    .nb_and = bitwise_and_operator,
    .nb_inplace_and = bitwise_and_in_place,
    .nb_or = bitwise_or_operator,
    .nb_inplace_or = bitwise_or_in_place,
    .nb_xor = bitwise_xor_operator,
    .nb_inplace_xor = bitwise_xor_in_place,
    .nb_lshift = bitwise_left_shift_operator,
    .nb_inplace_lshift = bitwise_left_shift_in_place,
    .nb_rshift = bitwise_right_shift_operator,
    .nb_inplace_rshift = bitwise_right_shift_in_place,
    .nb_matrix_multiply = matmul_operator,
    .nb_negative = negative,
    .nb_positive = positive,
    .nb_absolute = absolute,
    .nb_invert = invert,
    .nb_bool = variable_to_bool,
    .nb_int = variable_to_int,
    .nb_float = variable_to_float,
    .nb_index = variable_to_index,
};

PyObject *variable_richcompare(PyObject *self, PyObject *other, int op) {
    static const struct {
        const char *name;
        const Primitive *op;
    } comparisons[] = {
        [Py_LT] = {"lt", &lt_op}, [Py_LE] = {"le", &le_op}, [Py_EQ] = {"eq", &eq_op},
        [Py_NE] = {"ne", &ne_op}, [Py_GT] = {"gt", &gt_op}, [Py_GE] = {"ge", &ge_op},
    };
    return operate_on_two(self, other, comparisons[op].name, comparisons[op].op);
}

int variable_contains(PyObject *self, PyObject *value) {
    PyObject *const args[] = {self, value};
    if (has_override(args, 2))
        return truth_of_override("__contains__", args, 2);
    PyObject *matches = operate("in", &eq_op, false, self, value);
    if (matches == Py_NotImplemented) {
        Py_DECREF(matches);
        PyErr_Format(PyExc_RuntimeError, "in: expected a Variable or a number, not %s",
                     Py_TYPE(value)->tp_name);
        return -1;
    }
    Variable *count =
        matches ? op_sum((Variable *)matches, all_dims(((Variable *)matches)->ndim), false) : NULL;
    int found = count ? variable_to_bool((PyObject *)count) : -1;
    Py_XDECREF(matches);
    Py_XDECREF(count);
    return found;
}
