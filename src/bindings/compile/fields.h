/* Reading the insides of Python's objects without running any of their code. */
#pragma once

#include "variable/errors.h"

/* Stands for a NULL field or a missing key, where Python must be given an object. */
extern PyObject *absent;

/* Where instances of `type` keep a field, given its member descriptor or one of the names in
 * fields.c. -1 with an exception if they have no such field. */
Py_ssize_t field_offset(PyTypeObject *type, PyObject *field);

static inline PyObject **field_at(PyObject *object, Py_ssize_t offset) {
    return (PyObject **)((char *)object + offset);
}

/* An instance's __dict__, borrowed. NULL if it has none yet, and on failure. It may allocate. */
static inline PyObject *attributes_of(PyObject *object) {
    if (Py_TYPE(object)->tp_dictoffset > 0)
        return *field_at(object, Py_TYPE(object)->tp_dictoffset);
    PyObject *dict = PyObject_GenericGetDict(object, NULL);
    Py_XDECREF(dict);
    return dict;
}

bool fields_init(PyObject *module);
