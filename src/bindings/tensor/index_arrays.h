/* The items of an index that are arrays or masks: Variables, NumPy arrays, sequences and bools. */
#pragma once

#include "bindings/call/operands.h"

/* Each item takes a dimension or makes one, or is the one ellipsis. */
#define MAX_INDEX_ITEMS (2 * MAX_DIMS + 1)

/* Runs no Python code. */
bool is_index_array(PyObject *item);

typedef struct {
    PyObject *items;                   /* a tuple */
    Variable *arrays[MAX_INDEX_ITEMS]; /* locked; NULL for an item that is not an array */
    int count;
} IndexArrays;

/* Converts the arrays in an index, and tells `operands` if one is volatile. The caller owes
 * index_arrays_release even after failure. */
bool index_arrays_take(IndexArrays *taken, PyObject *index, Operands *operands);

void index_arrays_release(IndexArrays *taken);

/* Whether it is an integer with no dimensions, and no mask. */
bool is_single_integer(const Variable *x);
