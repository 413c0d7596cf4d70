/* Reading other objects through the buffer protocol, NumPy's arrays among them. */
#pragma once

#include "interop/borrowed.h"

/* Never imports NumPy, and never raises. */
bool is_numpy_array(PyObject *object);
bool is_numpy_scalar(PyObject *object);

/* Describes an object's buffer. After success the caller owes PyBuffer_Release(view). */
bool buffer_open(PyObject *object, Py_buffer *view, ForeignArray *array);

/* After buffer_open has failed: whether that was for the dtype. If so, it clears the exception. */
bool forget_refused_dtype(void);

/* A Variable that shares the object's memory, on the terms of variable_borrow. */
Variable *variable_from_buffer(PyObject *object);

/* A Storage over a contiguous buffer, which is copied at the first write and so never written. */
Storage *storage_from_snapshot(PyObject *object);
