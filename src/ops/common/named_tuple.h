/* Tuples of Variables, among them the named ones that ops with several results return. */
#pragma once

#include "variable/variable.h"

/* With None for each item that is NULL. */
PyObject *tuple_of_variables(Variable *const *items, Py_ssize_t count);

/* The named tuples that C makes. Ops written in Python have some more. */
typedef enum {
    VALUES_INDICES,
    MIN_MAX,
    SIGN_LOGABSDET,
    RESULT_INFO,
    INVERSE_INFO,
    FACTOR_INFO,
    MANTISSA_EXPONENT
} PairKind;

/* Consumes both items, and either may be NULL. */
PyObject *named_pair(PairKind kind, Variable *first, Variable *second);

static inline PyObject *values_and_indices(Variable *values, Variable *indices) {
    return named_pair(VALUES_INDICES, values, indices);
}

bool named_tuples_init(PyObject *module);
