#include "bindings/call/arguments.h"

#include "interop/buffer_import.h"
#include "variable/c_stack.h"
#include "variable/device_object.h"
#include "variable/dtype_object.h"
#include "variable/tangents.h"

/* Converting one argument. */

/* A Variable with no dimensions can stand for a number, unless a derivative or vmap's other
 * samples would be lost. */
static bool stands_for_number(const Variable *x) {
    return x->ndim == 0 && !variable_requires_grad(x) && !has_tangent(x) && !is_batched(x);
}

static Conversion number_from_object(PyObject *object, Scalar *result) {
    if (!is_variable(object))
        return scalar_from_object(object, result);
    const Variable *x = (Variable *)object;
    if (!stands_for_number(x) || dtype_is_complex(x->dtype))
        return WRONG_TYPE;
    return variable_load_first(x, result) ? CONVERTED : CONVERSION_FAILED;
}

static Conversion any_number_from_object(PyObject *object, Argument *arg) {
    const Conversion as_real = number_from_object(object, &arg->number);
    if (!(arg->is_complex = as_real == WRONG_TYPE))
        return as_real;
    if (!is_variable(object))
        return complex_from_object(object, &arg->complex_number);
    const Variable *x = (Variable *)object;
    Element value;
    if (!stands_for_number(x))
        return WRONG_TYPE;
    if (!variable_fetch_first(x, &value))
        return CONVERSION_FAILED;
    arg->complex_number = complex_load(&value, x->dtype);
    return CONVERTED;
}

Conversion integer_from_other_object(PyObject *object, int64_t *result) {
    if (PyBool_Check(object) || !PyIndex_Check(object))
        return WRONG_TYPE;
    if (is_variable(object) && (((Variable *)object)->numel != 1 ||
                                dtype_kind(((Variable *)object)->dtype) != KIND_INTEGER))
        return WRONG_TYPE;
    PyObject *integer = check_c_stack() ? PyNumber_Index(object) : NULL;
    if (!integer &&
        PyErr_ExceptionMatches(PyExc_TypeError)) { /* arrays have __index__, and refuse */
        PyObject *type, *exception, *traceback;
        PyErr_Fetch(&type, &exception, &traceback);
        bool refused = is_numpy_array(object) || is_numpy_scalar(object);
        PyErr_Restore(type, exception, traceback);
        if (refused) {
            PyErr_Clear();
            return WRONG_TYPE;
        }
    }
    if (!integer)
        return CONVERSION_FAILED;
    int overflow;
    *result = PyLong_AsLongLongAndOverflow(integer, &overflow);
    Py_DECREF(integer);
    if (overflow)
        fail(PyExc_OverflowError, "an integer argument does not fit in 64 bits");
    return overflow ? CONVERSION_FAILED : CONVERTED;
}

static Conversion integers_from_items(PyObject *const *items, Py_ssize_t count, int64_t *values,
                                      Ints *result) {
    if (count > MAX_DIMS) {
        fail(PyExc_RuntimeError, "got %zd dimensions, but the limit is %d", count, MAX_DIMS);
        return CONVERSION_FAILED;
    }
    *result = (Ints){(int)count, values};
    Conversion conversion = CONVERTED;
    for (int i = 0; i < count && conversion == CONVERTED; i++)
        conversion = integer_from_object(items[i], &values[i]);
    return conversion;
}

Conversion integers_from_object(PyObject *object, int64_t *values, Ints *result) {
    if (PyTuple_Check(object))
        return integers_from_items(PySequence_Fast_ITEMS(object), PyTuple_GET_SIZE(object), values,
                                   result);
    if (!PyList_Check(object))
        return integers_from_items(&object, 1, values, result);
    PyObject *tuple = PyList_AsTuple(object); /* an item's __index__ could change the list */
    Conversion conversion = tuple ? integers_from_object(tuple, values, result) : CONVERSION_FAILED;
    Py_XDECREF(tuple);
    return conversion;
}

static Conversion real_from_object(PyObject *object, double *result) {
    Scalar number;
    Conversion conversion = number_from_object(object, &number);
    if (conversion == CONVERTED)
        *result = scalar_as_real(number);
    return conversion;
}

static Conversion flag_from_object(PyObject *object, bool *result) {
    Scalar number = bool_scalar(object == Py_True);
    if (!PyBool_Check(object) &&
        (!is_numpy_scalar(object) || scalar_from_object(object, &number) != CONVERTED))
        return PyErr_Occurred() ? CONVERSION_FAILED : WRONG_TYPE;
    *result = number.kind == KIND_BOOL && number.integer;
    return number.kind == KIND_BOOL ? CONVERTED : WRONG_TYPE;
}

static Conversion truth_of_object(PyObject *object, bool *result) {
    const int truth = check_c_stack() ? PyObject_IsTrue(object) : -1;
    *result = truth > 0;
    return truth < 0 ? CONVERSION_FAILED : CONVERTED;
}

static Conversion text_from_object(PyObject *object, const char **result) {
    Py_ssize_t length;
    if (!PyUnicode_Check(object))
        return WRONG_TYPE;
    if (!(*result = PyUnicode_AsUTF8AndSize(object, &length)))
        return CONVERSION_FAILED;
    if ((Py_ssize_t)strlen(*result) == length)
        return CONVERTED;
    fail(PyExc_ValueError, "%R contains a null character", object);
    return CONVERSION_FAILED;
}

ALWAYS_INLINE Conversion convert(BoundCall *bound, int index, const Parameter *parameter,
                                 PyObject *object) {
    Argument *arg = &bound->call.args[index];
    if ((arg->is_none = object == Py_None && parameter->allows_none))
        return CONVERTED;
    if (LIKELY(parameter->type == TYPE_TENSOR)) {
        if (!is_variable(object))
            return WRONG_TYPE;
        arg->tensor = operands_hold(&bound->operands, (Variable *)Py_NewRef(object));
        return arg->tensor ? CONVERTED : CONVERSION_FAILED;
    }
    switch (parameter->type) {
    case TYPE_OPERAND:
        return operands_take(&bound->operands, object, &arg->tensor);
    case TYPE_TENSORS:
        return operands_take_all(&bound->operands, object, &arg->tensors);
    case TYPE_NUMBER:
        return number_from_object(object, &arg->number);
    case TYPE_ANY_NUMBER:
        return any_number_from_object(object, arg);
    case TYPE_INT:
        return integer_from_object(object, &arg->integer);
    case TYPE_FLOAT:
        return real_from_object(object, &arg->real);
    case TYPE_BOOL:
        return flag_from_object(object, &arg->flag);
    case TYPE_FLAG:
        return truth_of_object(object, &arg->flag);
    case TYPE_STR:
        return text_from_object(object, &arg->text);
    case TYPE_INTS:
        return integers_from_object(object, bound->integers[index], &arg->ints);
    case TYPE_SIZES:
        if (!PyTuple_Check(object) && !PyList_Check(object))
            return WRONG_TYPE;
        return integers_from_object(object, bound->integers[index], &arg->ints);
    case TYPE_MEMORY_FORMAT:
        return format_from_object(object, &arg->format) ? CONVERTED : WRONG_TYPE;
    case TYPE_LAYOUT:
        return object == strided_object ? CONVERTED : WRONG_TYPE;
    case TYPE_DTYPE:
        if (!dtype_from_object(object, &arg->dtype))
            return WRONG_TYPE;
        bound->operands.dtype_bits |= arg->dtype;
        return CONVERTED;
    case TYPE_DEVICE:
        if (!can_name_device(object))
            return WRONG_TYPE;
        return device_from_object(object, &arg->device) ? CONVERTED : CONVERSION_FAILED;
    case TYPE_GENERATOR:
        arg->generator = (Generator *)object;
        return PyObject_TypeCheck(object, &GeneratorType) ? CONVERTED : WRONG_TYPE;
    default:
        arg->object = object;
        return CONVERTED;
    }
}

/* Matching arguments to parameters. */

static Conversion misfit(BoundCall *bound, int reason, const Parameter *parameter,
                         PyObject *culprit) {
    bound->misfit = (Misfit){reason, parameter, culprit};
    return WRONG_TYPE;
}

/* PyTorch takes NumPy's names for these too. */
static const char *usual_name(PyObject *keyword) {
    static const char *const names[][2] = {{"axis", "dim"}, {"keepdims", "keepdim"},
                                           {"x", "input"},  {"a", "input"},
                                           {"x1", "input"}, {"x2", "other"}};
    for (int i = 0; i < COUNT_OF(names); i++)
        if (PyUnicode_CompareWithASCIIString(keyword, names[i][0]) == 0)
            return names[i][1];
    return NULL;
}

static OUT_OF_LINE int find_by_text(const Signature *signature, PyObject *keyword) {
    const char *usual = usual_name(keyword);
    int by_usual_name = -1;
    for (int i = 0; i < signature->count; i++) {
        PyObject *name = signature->parameters[i].name;
        if (PyUnicode_Compare(name, keyword) == 0)
            return i;
        if (usual && PyUnicode_CompareWithASCIIString(name, usual) == 0)
            by_usual_name = i;
    }
    return by_usual_name;
}

ALWAYS_INLINE int find_parameter(const Signature *signature, PyObject *keyword, int first) {
    for (int i = first; i < signature->count; i++)
        if (signature->parameters[i].name == keyword)
            return i;
    return find_by_text(signature, keyword);
}

/* For each parameter i that a keyword names, fills in by_keyword[i] and sets bit i of *given. */
static Conversion place_keywords(BoundCall *bound, const Signature *signature, bool takes_out,
                                 PyObject *const *values, PyObject *keywords, unsigned *given,
                                 PyObject **by_keyword) {
    for (Py_ssize_t k = 0; k < PyTuple_GET_SIZE(keywords); k++) {
        PyObject *keyword = PyTuple_GET_ITEM(keywords, k);
        int index = find_parameter(signature, keyword, __builtin_ctz(~*given));
        if (index < 0 && takes_out && PyUnicode_CompareWithASCIIString(keyword, "out") == 0)
            bound->call.out = values[k] == Py_None ? NULL : values[k];
        else if (index < 0)
            return misfit(bound, UNKNOWN_KEYWORD, NULL, keyword);
        else if (*given >> index & 1)
            return misfit(bound, GIVEN_TWICE, &signature->parameters[index], NULL);
        else
            by_keyword[index] = values[k], *given |= 1u << index;
    }
    return CONVERTED;
}

Conversion bind_arguments(BoundCall *bound, const Signature *signature, bool takes_out,
                          PyObject *const *args, Py_ssize_t count, PyObject *keywords) {
    operands_init(&bound->operands);
    bound->call.out = NULL;
    bool spreads = count > signature->positional_count;
    if (spreads && !signature->is_variadic)
        return misfit(bound, TOO_MANY, NULL, NULL);
    int positional = spreads ? signature->positional_count : (int)count;

    PyObject *by_keyword[MAX_PARAMETERS];
    unsigned given = (1u << positional) - 1;
    if (keywords && place_keywords(bound, signature, takes_out, args + count, keywords, &given,
                                   by_keyword) != CONVERTED)
        return WRONG_TYPE;
    if (positional < signature->count) {
        unsigned missing = signature->required & ~given;
        if (missing)
            return misfit(bound, MISSING, &signature->parameters[__builtin_ctz(missing)], NULL);
        fill_in_defaults(&bound->call, signature);
    }
    for (; given; given &= given - 1) {
        int i = __builtin_ctz(given);
        const Parameter *parameter = &signature->parameters[i];
        Argument *arg = &bound->call.args[i];
        PyObject *object = i < positional ? args[i] : by_keyword[i];
        Conversion conversion;
        if (UNLIKELY(spreads && i == positional - 1)) {
            arg->is_none = false;
            conversion = integers_from_items(args + i, count - i, bound->integers[i], &arg->ints);
        } else {
            conversion = convert(bound, i, parameter, object);
        }
        if (UNLIKELY(conversion != CONVERTED))
            return conversion == WRONG_TYPE ? misfit(bound, BAD_TYPE, parameter, object)
                                            : conversion;
    }
    return CONVERTED;
}

static void *fail_bad_type(const Misfit *misfit) {
    const Parameter *parameter = misfit->parameter;
    PyObject *culprit = misfit->culprit;
    bool is_sequence = PyList_Check(culprit) || PyTuple_Check(culprit);
    bool item_at_fault =
        parameter->type == TYPE_INTS
            ? is_sequence || PyLong_CheckExact(culprit)
            : is_sequence && (parameter->type == TYPE_TENSORS || parameter->type == TYPE_SIZES);
    if (culprit && is_variable(culprit) && is_batched((Variable *)culprit) &&
        !((Variable *)culprit)->ndim)
        return fail(PyExc_RuntimeError,
                    "argument '%U' must be %s, which vmap cannot make of a batched Variable",
                    parameter->name, type_description(parameter->type));
    return fail(PyExc_TypeError, "argument '%U' must be %s%s, %s%s", parameter->name,
                type_description(parameter->type), parameter->allows_none ? " or None" : "",
                item_at_fault ? "but has an item of another type" : "not ",
                item_at_fault ? "" : Py_TYPE(culprit)->tp_name);
}

void *fail_misfit(const Signature *signature, const Misfit *misfit) {
    switch (misfit->reason) {
    case TOO_MANY:
        return fail(PyExc_TypeError, "too many positional arguments for %s",
                    signature->definition->signature);
    case MISSING:
        return fail(PyExc_TypeError, "missing argument '%U'", misfit->parameter->name);
    case UNKNOWN_KEYWORD:
        return fail(PyExc_TypeError, "unexpected keyword argument '%U'", misfit->culprit);
    case GIVEN_TWICE:
        return fail(PyExc_TypeError, "got multiple values for argument '%U'",
                    misfit->parameter->name);
    default:
        return fail_bad_type(misfit);
    }
}
