/* Between Variables and nested sequences of numbers. */
#pragma once

#include "variable/variable.h"

/* Copies a number, an array, or sequences of those nested to any depth, into a new CPU Variable.
 * With `dtype` NULL it is inferred. */
Variable *variable_from_nested(PyObject *data, const DType *dtype);

/* Nested lists, or a number for no dimensions. The Variable is locked. */
PyObject *variable_to_nested(Variable *variable);
