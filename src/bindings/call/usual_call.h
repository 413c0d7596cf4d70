/* The short path of a call, while no mode is on and nothing overrides. The arguments are some usual
 * Variables and then plain Python values, and any keywords are interned and follow the signature's
 * order. Binding those runs no Python code and raises nothing, so it can be given up at any point,
 * and the caller's references keep them alive. */
#pragma once

#include "bindings/call/arguments.h"
#include "variable/dtype_object.h"

typedef struct {
    Call call;
    unsigned numbers; /* a bit for each number that is to become a Variable */
    int64_t integers[MAX_DIMS];
} UsualCall;

ALWAYS_INLINE bool is_usual_argument(PyObject *object) {
    return is_variable(object) && is_usual_operand((Variable *)object) &&
           LIKELY(!dtype_is_half(((Variable *)object)->dtype));
}

/* `used` counts the call's integers so far. */
ALWAYS_INLINE bool take_small_ints(UsualCall *usual, Py_ssize_t *used, PyObject *const *items,
                                   Py_ssize_t count, Argument *arg) {
    int64_t *values = usual->integers + *used;
    if ((*used += count) > MAX_DIMS)
        return false;
    arg->is_none = false;
    arg->ints = (Ints){(int)count, values};
    for (Py_ssize_t i = 0; i < count; i++)
        if (!read_small_int(items[i], &values[i]))
            return false;
    return true;
}

ALWAYS_INLINE bool take_plain_value(UsualCall *usual, Py_ssize_t *used, const Signature *signature,
                                    size_t index, PyObject *object) {
    const ParameterType type = signature->parameters[index].type;
    Argument *arg = &usual->call.args[index];
    if (UNLIKELY(object == Py_None))
        return arg->is_none = signature->parameters[index].allows_none;
    arg->is_none = false;
    if (type == TYPE_INT)
        return read_small_int(object, &arg->integer);
    if (type == TYPE_INTS)
        return PyTuple_Check(object) ? take_small_ints(usual, used, &PyTuple_GET_ITEM(object, 0),
                                                       PyTuple_GET_SIZE(object), arg)
                                     : take_small_ints(usual, used, &object, 1, arg);
    if (type == TYPE_BOOL || type == TYPE_FLAG)
        return (arg->flag = object == Py_True) || object == Py_False;
    if (type == TYPE_OBJECT)
        return (arg->object = object);
    if (type == TYPE_DTYPE)
        return dtype_from_object(object, &arg->dtype) && !dtype_is_half(arg->dtype);
    if (type == TYPE_FLOAT && PyFloat_CheckExact(object)) {
        arg->real = PyFloat_AS_DOUBLE(object);
        return true;
    }
    if (type == TYPE_OPERAND)
        usual->numbers |= 1u << index;
    arg->is_complex = false;
    return (type == TYPE_NUMBER || type == TYPE_ANY_NUMBER || type == TYPE_OPERAND) &&
           read_plain_number(object, &arg->number);
}

/* The first `tensors` arguments are usual Variables, which the signature takes there. */
ALWAYS_INLINE bool bind_usual_call(UsualCall *usual, const Signature *signature, int tensors,
                                   PyObject *const *args, Py_ssize_t count, PyObject *keywords) {
    usual->numbers = 0;
    if (tensors < signature->count)
        fill_in_defaults(&usual->call, signature);
    for (int i = 0; i < tensors; i++) {
        usual->call.args[i].is_none = false;
        usual->call.args[i].tensor = (Variable *)args[i];
    }
    Py_ssize_t used = 0, next = tensors; /* integers so far, and the first parameter not yet seen */
    const Py_ssize_t last = signature->positional_count - 1;
    for (; next < count && next <= last; next++) {
        const bool takes_rest = next == last && count > next + 1;
        if (!(takes_rest
                  ? signature->is_variadic && take_small_ints(usual, &used, args + next,
                                                              count - next, &usual->call.args[next])
                  : take_plain_value(usual, &used, signature, next, args[next])))
            return false;
    }
    if (count > last + 1 && next == tensors) /* none of the surplus was taken */
        return false;
    for (Py_ssize_t k = 0; keywords && k < PyTuple_GET_SIZE(keywords); k++, next++) {
        for (; next < signature->count &&
               signature->parameters[next].name != PyTuple_GET_ITEM(keywords, k);
             next++)
            if (signature->required >> next & 1)
                return false;
        if (next == signature->count ||
            !take_plain_value(usual, &used, signature, next, args[count + k]))
            return false;
    }
    return signature->required >> next == 0;
}

/* Wraps the numbers, runs the op, and releases them. */
void *run_with_number_operands(const OpDefinition *definition, Call *call, unsigned numbers);

ALWAYS_INLINE PyObject *run_usual_call(UsualCall *usual, const OpDefinition *definition,
                                       int tensors, bool in_place, bool writes) {
    Call *call = &usual->call;
    call->detail = definition->detail;
    call->in_place = in_place;
    call->out = NULL;
    for (int i = 0; i < tensors; i++)
        variable_lock_fitting_layout(call->args[i].tensor);
    gil_keepers += writes; /* as in operands_run */
    PyObject *result = usual->numbers ? run_with_number_operands(definition, call, usual->numbers)
                                      : definition->call(call);
    gil_keepers -= writes;
    for (int i = 0; i < tensors; i++)
        variable_unlock_layout(call->args[i].tensor);
    return result;
}
