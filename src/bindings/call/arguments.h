/* Matching a vectorcall's arguments to a signature. */
#pragma once

#include "bindings/call/operands.h"
#include "bindings/call/signature.h"
#include "variable/dtype_object.h"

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

/* These two run no Python code and raise nothing. They are false unless the arguments are of the
 * usual types and in range. */

ALWAYS_INLINE bool take_small_ints(PyObject *const *items, Py_ssize_t count, int64_t *values,
                                   Ints *result) {
    *result = (Ints){(int)count, values};
    for (Py_ssize_t i = 0; i < count; i++)
        if (i == MAX_DIMS || !read_small_int(items[i], &values[i]))
            return false;
    return true;
}

/* For an argument that needs nothing kept or locked. `integers` has room for MAX_DIMS. */
ALWAYS_INLINE bool take_plain_value(Argument *arg, const Parameter *parameter, PyObject *object,
                                    int64_t *integers) {
    if ((arg->is_none = object == Py_None))
        return parameter->allows_none;
    switch (parameter->type) {
    case TYPE_INT:
        return read_small_int(object, &arg->integer);
    case TYPE_INTS:
        if (!PyTuple_Check(object))
            return take_small_ints(&object, 1, integers, &arg->ints);
        return take_small_ints(&PyTuple_GET_ITEM(object, 0), PyTuple_GET_SIZE(object), integers,
                               &arg->ints);
    case TYPE_BOOL:
    case TYPE_FLAG:
        return (arg->flag = object == Py_True) || object == Py_False;
    case TYPE_FLOAT:
        return PyFloat_CheckExact(object) && (arg->real = PyFloat_AS_DOUBLE(object), true);
    case TYPE_NUMBER:
    case TYPE_ANY_NUMBER:
        arg->is_complex = false;
        return read_plain_number(object, &arg->number);
    case TYPE_DTYPE:
        return dtype_from_object(object, &arg->dtype) && !dtype_is_half(arg->dtype);
    case TYPE_OBJECT:
        arg->object = object;
        return true;
    default:
        return false;
    }
}

/* Sets every argument, a few at a time, so it comes before any is converted. */
#define DEFAULTS_AT_ONCE 4
_Static_assert(MAX_PARAMETERS % DEFAULTS_AT_ONCE == 0, "the last few lie within both arrays");

ALWAYS_INLINE void fill_in_defaults(Call *call, const Signature *signature) {
    for (int i = 0; i < MAX_PARAMETERS && i < signature->count; i += DEFAULTS_AT_ONCE)
        memcpy(&call->args[i], &signature->defaults[i], DEFAULTS_AT_ONCE * sizeof(Argument));
}
