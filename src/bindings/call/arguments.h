/* Matching a vectorcall's arguments to a signature. */
#pragma once

#include "bindings/call/operands.h"
#include "bindings/call/signature.h"

/* Why the arguments did not fit. Most misfits only lead to the next overload, so the message is
 * not made until it is needed. */
typedef struct {
    enum { TOO_MANY, MISSING, UNKNOWN_KEYWORD, GIVEN_TWICE, BAD_TYPE } reason;
    const Parameter *parameter;
    PyObject *culprit; /* borrowed from the call */
} Misfit;

/* A call's arguments, and what keeps them valid. */
typedef struct {
    Call call;
    Operands operands;
    Misfit misfit;
    int64_t integers[MAX_PARAMETERS][MAX_DIMS];
} BoundCall;

/* Whatever the outcome, the caller then owes operands_release. */
Conversion bind_arguments(BoundCall *bound, const Signature *signature, bool takes_out,
                          PyObject *const *args, Py_ssize_t count, PyObject *keywords);

/* Raises TypeError after WRONG_TYPE. */
void *fail_misfit(const Signature *signature, const Misfit *misfit);

/* Anything with __index__, except bools, arrays with dimensions and Variables of several elements.
 */
Conversion integer_from_other_object(PyObject *object, int64_t *result);

static inline Conversion integer_from_object(PyObject *object, int64_t *result) {
    return LIKELY(read_small_int(object, result)) ? CONVERTED
                                                  : integer_from_other_object(object, result);
}

/* A tuple or list of at most MAX_DIMS integers, or a single one. They go into `values`. */
Conversion integers_from_object(PyObject *object, int64_t *values, Ints *result);

/* The short path, for arguments that are of the usual types and in range. */

ALWAYS_INLINE bool take_small_ints(PyObject *const *items, Py_ssize_t count, int64_t *values,
                                   Ints *result) {
    *result = (Ints){(int)count, values};
    for (Py_ssize_t i = 0; i < count; i++)
        if (i == MAX_DIMS || !read_small_int(items[i], &values[i]))
            return false;
    return true;
}

ALWAYS_INLINE bool take_plain_tensor(Operands *operands, PyObject *object, Variable **result) {
    return is_variable(object) && LIKELY(!((Variable *)object)->storage->shrunk) &&
           (*result = operands_hold(operands, (Variable *)Py_NewRef(object)));
}

/* False, with no exception and no Python code run, if the argument needs the whole conversion. */
ALWAYS_INLINE bool convert_quickly(BoundCall *bound, int index, ParameterType type,
                                   PyObject *object) {
    Argument *arg = &bound->call.args[index];
    arg->is_none = false;
    if (LIKELY(type == TYPE_TENSOR || type == TYPE_OPERAND))
        return take_plain_tensor(&bound->operands, object, &arg->tensor);
    if (type == TYPE_INT)
        return read_small_int(object, &arg->integer);
    if (type == TYPE_INTS)
        return take_small_ints(&object, 1, bound->integers[index], &arg->ints);
    if (type == TYPE_BOOL || type == TYPE_FLAG)
        return (arg->flag = object == Py_True) || object == Py_False;
    if ((type != TYPE_NUMBER && type != TYPE_ANY_NUMBER) || !PyFloat_CheckExact(object))
        return false;
    arg->is_complex = false;
    arg->number = real_scalar(PyFloat_AS_DOUBLE(object));
    return true;
}

/* Any one argument. It notes a misfit. */
Conversion convert_argument(BoundCall *bound, int index, const Parameter *parameter,
                            PyObject *object);

ALWAYS_INLINE void fill_in_defaults(Call *call, const Signature *signature, int first) {
    for (int i = first; i < signature->count; i++) {
        call->args[i] = signature->defaults[i];
        KEEP_AS_LOOP;
    }
}

/* Finds each keyword's parameter, if the keywords are interned and follow the signature's order. */
ALWAYS_INLINE bool place_in_order(const Signature *signature, PyObject *keywords, int first,
                                  uint8_t *places, unsigned *given) {
    for (Py_ssize_t k = 0, i = first; k < PyTuple_GET_SIZE(keywords); k++, i++) {
        while (i < signature->count &&
               signature->parameters[i].name != PyTuple_GET_ITEM(keywords, k))
            i++;
        if (i >= signature->count)
            return false;
        places[k] = (uint8_t)i;
        *given |= 1u << i;
    }
    return true;
}

ALWAYS_INLINE Conversion convert_at(BoundCall *bound, const Signature *signature, int index,
                                    PyObject *object) {
    const Parameter *parameter = &signature->parameters[index];
    return LIKELY(convert_quickly(bound, index, parameter->type, object))
               ? CONVERTED
               : convert_argument(bound, index, parameter, object);
}

/* bind_arguments, with the usual calls inline. */
ALWAYS_INLINE Conversion bind_quickly(BoundCall *bound, const Signature *signature, bool takes_out,
                                      PyObject *const *args, Py_ssize_t count, PyObject *keywords) {
    int positional = (int)count, plain = positional;
    if (UNLIKELY(count > signature->positional_count)) {
        positional = signature->positional_count, plain = positional - 1;
        if (!signature->is_variadic ||
            !take_small_ints(args + plain, count - plain, bound->integers[plain],
                             &bound->call.args[plain].ints))
            return bind_arguments(bound, signature, takes_out, args, count, keywords);
        bound->call.args[plain].is_none = false;
    }
    uint8_t places[MAX_PARAMETERS];
    unsigned given = (1u << positional) - 1;
    if (UNLIKELY((keywords && !place_in_order(signature, keywords, positional, places, &given)) ||
                 signature->required & ~given))
        return bind_arguments(bound, signature, takes_out, args, count, keywords);
    operands_init(&bound->operands);
    bound->call.out = NULL;
    fill_in_defaults(&bound->call, signature, positional);
    Conversion conversion = CONVERTED;
    for (int i = 0; i < plain && conversion == CONVERTED; i++)
        conversion = convert_at(bound, signature, i, args[i]);
    for (int k = 0; keywords && k < PyTuple_GET_SIZE(keywords) && conversion == CONVERTED; k++)
        conversion = convert_at(bound, signature, places[k], args[count + k]);
    return conversion;
}
