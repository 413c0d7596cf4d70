/* Raising exceptions. This is also where Python.h comes in, so include it before system headers. */
#pragma once

#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include <stdbool.h>

#if PY_VERSION_HEX < 0x030D0000
#define Py_IsFinalizing _Py_IsFinalizing
#endif

extern PyObject *OutOfMemoryError, *LinAlgError;

void raise_unnamed(PyObject *type, const char *format, ...) __attribute__((cold));

static inline void *no_result(void) {
    return NULL;
}

/* fail(type, format, ...) raises `type`, formatting as PyUnicode_FromFormat does. It gives NULL,
 * which serves as `false` too, and is a macro so that the compiler knows. The message leaves out
 * the op's name: see name_error. */
#define fail(...) (raise_unnamed(__VA_ARGS__), no_result())

/* Puts "name: " before the message of the pending exception, if fail() raised it and it has no
 * name yet. Entry points call this, so an error names what the user called, however deep in other
 * ops it arose. Returns NULL. */
void *name_error(const char *name) __attribute__((cold));

/* After an op written in Python has failed: takes off the name of any op that it called, and makes
 * the pending exception one that name_error will name. */
void unname_error(void) __attribute__((cold));

/* Gives a UserWarning unless *given says that it has before. False if warnings are errors. */
static inline bool warn_once(bool *given, const char *message) {
    if (*given)
        return true;
    *given = true;
    return PyErr_WarnEx(PyExc_UserWarning, message, 1) == 0;
}

bool errors_init(PyObject *module);
