/* varlib.Size: the tuple that `shape` returns. */
#pragma once

#include "variable/errors.h"

#include "base/shape.h"

extern PyTypeObject SizeType;

/* These copy the numbers first, since allocating can run code that frees them. */
PyObject *size_from_shape(Shape shape);
PyObject *tuple_from_integers(const int64_t *values, int count);

bool size_init(PyObject *module);
