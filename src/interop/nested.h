/* Between Variables and nested sequences of numbers. */
#pragma once

#include "variable/variable.h"

/* Copies a number, an array, or sequences of those nested to any depth, into a new CPU Variable.
 * With `dtype` NULL it is inferred. If `left` is a list, some Variables among the numbers are left
 * for the caller to copy, and it gains (position, Variable) for each. */
Variable *variable_from_nested_leaving(PyObject *data, const DType *dtype, PyObject *left);

static inline Variable *variable_from_nested(PyObject *data, const DType *dtype) {
    return variable_from_nested_leaving(data, dtype, NULL);
}

/* Nested lists, or a number for no dimensions. The Variable is locked. */
PyObject *variable_to_nested(Variable *variable);
