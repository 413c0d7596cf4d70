/* Handing a call to __torch_function__: first the innermost mode's, and then the arguments'.
 *
 * Unless `overriders` is zero, each entry point asks has_override before it locks anything. That
 * count knows only Variables, so while it is zero, one asks after it has refused its arguments. */
#pragma once

#include "variable/overrides.h"

/* Whether a mode or one of the objects takes the call. It looks inside lists and tuples. */
bool has_override(PyObject *const *objects, Py_ssize_t count);

/* The same for one Variable. */
bool has_one_override(PyObject *self);

ALWAYS_INLINE bool is_self_overridden(PyObject *self) {
    return UNLIKELY(overriders) && has_one_override(self);
}

/* The result of the first __torch_function__ that does not give NotImplemented, or else TypeError.
 * `function` is the public object, and the rest are as for a vectorcall. */
PyObject *call_override(PyObject *function, PyObject *const *args, Py_ssize_t count,
                        PyObject *keywords);

/* The same for the method Variable.name. */
PyObject *call_method_override(const char *name, PyObject *const *args, Py_ssize_t count);

/* The same, with no arguments but the Variable. */
PyObject *call_self_override(const char *name, PyObject *self);

/* The same for Variable.name.__get__, __set__ or __delete__, as `access` says. */
PyObject *call_attribute_override(const char *name, const char *access, PyObject *const *args,
                                  Py_ssize_t count);

/* For a slot that gives 1, 0 or -1: the truth of the method's result. */
int truth_of_override(const char *name, PyObject *const *args, Py_ssize_t count);

bool overriding_init(PyObject *module);
