/* varlib.dtype: one immortal object per element type. */
#pragma once

#include "variable/errors.h"

#include "base/dtype.h"

typedef struct {
    PyObject_HEAD
    DType dtype;
} DTypeObject;

extern PyTypeObject DTypeType;

/* A borrowed reference. */
PyObject *dtype_object(DType dtype);

static inline bool dtype_from_object(PyObject *object, DType *dtype) {
    if (Py_IS_TYPE(object, &DTypeType))
        *dtype = ((DTypeObject *)object)->dtype;
    else if (object == (PyObject *)&PyFloat_Type)
        *dtype = DTYPE_FLOAT64;
    else if (object == (PyObject *)&PyComplex_Type)
        *dtype = DTYPE_COMPLEX128;
    else if (object == (PyObject *)&PyLong_Type)
        *dtype = DTYPE_INT64;
    else if (object == (PyObject *)&PyBool_Type)
        *dtype = DTYPE_BOOL;
    else
        return false; /* with no exception */
    return true;
}

bool dtypes_init(PyObject *module);
