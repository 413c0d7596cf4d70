/* NumPy's arrays, and whatever else gives one through `__array__`. */
#pragma once

#include "interop/borrowed.h"

/* 1 or 0, or -1 with an exception. Variables and NumPy's scalars have that method too. */
int has_array_method(PyObject *object);

/* As buffer_open, for any object with that method. The elements of a dtype that varlib lacks are
 * converted to `wanted`, or widened without loss if that is NULL. */
bool array_open(PyObject *object, const DType *wanted, Py_buffer *view, ForeignArray *array);

/* A Variable that shares a NumPy array's memory, on the terms of variable_borrow. An array that has
 * to be widened gets a stand-in too. */
Variable *variable_from_array(PyObject *array);
