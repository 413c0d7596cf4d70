/* The short path of a call, while no mode is on and nothing overrides: every argument is a usual
 * Variable or a plain Python value, and any keywords are interned and follow the signature's order.
 * Binding such arguments runs no Python code, so it can be given up at any point, and the caller's
 * references keep them alive. */
#pragma once

#include "bindings/call/arguments.h"

typedef struct {
    Call call;
    unsigned tensors, numbers; /* a bit for each Variable, and each number that is to become one */
    int64_t integers[MAX_PARAMETERS][MAX_DIMS];
} UsualCall;

ALWAYS_INLINE bool is_usual_argument(PyObject *object) {
    return is_variable(object) && is_usual_operand((Variable *)object) &&
           LIKELY(!dtype_is_half(((Variable *)object)->dtype));
}

ALWAYS_INLINE bool bind_usual_argument(UsualCall *usual, const Signature *signature, size_t index,
                                       PyObject *object) {
    const Parameter *parameter = &signature->parameters[index];
    Argument *arg = &usual->call.args[index];
    if (parameter->type != TYPE_TENSOR && parameter->type != TYPE_OPERAND)
        return take_plain_value(arg, parameter, object, usual->integers[index]);
    arg->is_none = false;
    if (LIKELY(is_usual_argument(object))) {
        arg->tensor = (Variable *)object;
        usual->tensors |= 1u << index;
        return true;
    }
    if (object == Py_None)
        return arg->is_none = parameter->allows_none;
    usual->numbers |= 1u << index;
    return parameter->type == TYPE_OPERAND && read_plain_number(object, &arg->number);
}

ALWAYS_INLINE bool bind_usual_call(UsualCall *usual, const Signature *signature,
                                   PyObject *const *args, Py_ssize_t count, PyObject *keywords) {
    usual->tensors = usual->numbers = 0;
    if (count < signature->count || signature->is_variadic)
        fill_in_defaults(&usual->call, signature);
    Py_ssize_t positional = count, single = count;
    if (count > signature->positional_count) {
        positional = signature->positional_count, single = positional - 1;
        if (!signature->is_variadic || single < 0)
            return false;
        Argument *rest = &usual->call.args[single];
        if (!take_small_ints(args + single, count - single, usual->integers[single], &rest->ints))
            return false;
        rest->is_none = false;
    }
    for (Py_ssize_t i = 0; i < single; i++)
        if (!bind_usual_argument(usual, signature, i, args[i]))
            return false;
    unsigned missing = signature->required >> positional << positional;
    for (Py_ssize_t k = 0, i = positional; keywords && k < PyTuple_GET_SIZE(keywords); k++, i++) {
        while (i < signature->count &&
               signature->parameters[i].name != PyTuple_GET_ITEM(keywords, k))
            i++;
        if (i >= signature->count || !bind_usual_argument(usual, signature, i, args[count + k]))
            return false;
        missing &= ~(1u << i);
    }
    return !missing;
}

ALWAYS_INLINE Variable *tensor_at_lowest(const Call *call, unsigned bits) {
    return call->args[__builtin_ctz(bits)].tensor;
}

/* Wraps the numbers, runs the op, and releases them. The Variables are locked. */
void *run_with_number_operands(const OpDefinition *definition, Call *call, unsigned numbers);

ALWAYS_INLINE PyObject *run_usual_call(UsualCall *usual, const OpDefinition *definition,
                                       bool in_place) {
    Call *call = &usual->call;
    call->detail = definition->detail;
    call->in_place = in_place;
    call->out = NULL;
    const unsigned tensors = usual->tensors;
    const bool writes = in_place || definition->forms & MUTATES;
    for (unsigned rest = tensors; rest; rest &= rest - 1)
        variable_lock_fitting_layout(tensor_at_lowest(call, rest));
    gil_keepers += writes; /* as in operands_run */
    PyObject *result = usual->numbers ? run_with_number_operands(definition, call, usual->numbers)
                                      : definition->call(call);
    gil_keepers -= writes;
    for (unsigned rest = tensors; rest; rest &= rest - 1)
        variable_unlock_layout(tensor_at_lowest(call, rest));
    return result;
}
