/* Calls into Python modules that are imported on first need. */
#pragma once

#include "variable/errors.h"

/* Declare one as `static LazyImport name = {.module = "...", .name = "..."}`. */
typedef struct {
    const char *module, *name;
    PyObject *value; /* kept for the life of the process */
} LazyImport;

/* A borrowed reference, or NULL. */
PyObject *lazy_import(LazyImport *import);

/* Calls the imported object with a tuple of arguments built as by Py_BuildValue. */
PyObject *lazy_call(LazyImport *import, const char *tuple_format, ...);

/* Whether `object` is an instance of the type, without importing its module: until somebody else
 * has, it can have no instances. Never raises. */
bool lazy_is_instance(PyObject *object, LazyImport *type);

/* 1 or 0, as PyObject_HasAttr, but running out of memory or an interruption gives -1. */
int has_attribute(PyObject *object, PyObject *name);

/* A vectorcall's arguments as a new tuple and a new dict. On failure both are NULL. */
bool pack_arguments(PyObject *const *args, Py_ssize_t count, PyObject *keywords,
                    PyObject **positional, PyObject **named);
