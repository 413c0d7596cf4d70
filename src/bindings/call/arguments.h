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

/* Sets every argument, a few at a time, so it comes before any is converted. */
#define DEFAULTS_AT_ONCE 4
_Static_assert(MAX_PARAMETERS % DEFAULTS_AT_ONCE == 0, "the last few lie within both arrays");

ALWAYS_INLINE void fill_in_defaults(Call *call, const Signature *signature) {
    const size_t nbytes = DEFAULTS_AT_ONCE * sizeof(Argument);
    memcpy(call->args, signature->defaults, nbytes);
    for (int i = DEFAULTS_AT_ONCE; i < signature->count && i < MAX_PARAMETERS;
         i += DEFAULTS_AT_ONCE)
        memcpy(&call->args[i], &signature->defaults[i], nbytes);
}
