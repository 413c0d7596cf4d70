#include "bindings/tensor/index_arrays.h"

#include "interop/buffer_import.h"
#include "interop/nested.h"
#include "ops/index/subscript.h"

/* PyTorch's limit for reading a list as if it were a tuple. */
#define MAX_LIST_AS_TUPLE 31

static bool is_sequence(PyObject *object) {
    return PySequence_Check(object) && !PyUnicode_Check(object) && !PyBytes_Check(object);
}

bool is_single_integer(const Variable *x) {
    return x->ndim == 0 && dtype_kind(x->dtype) == KIND_INTEGER && !is_mask(x);
}

/* One that vmap has batched is many integers, and so is taken as an array. */
static bool stands_for_integer(const Variable *x) {
    return is_single_integer(x) && !is_batched(x);
}

bool is_index_array(PyObject *item) {
    if (is_variable(item))
        return !stands_for_integer((Variable *)item);
    return PyBool_Check(item) || is_sequence(item);
}

/* Old code writes x[[rows, columns]] for x[rows, columns]. */
static bool means_tuple(PyObject *index) {
    if (!PyList_Check(index) || PyList_GET_SIZE(index) > MAX_LIST_AS_TUPLE)
        return false;
    for (Py_ssize_t i = 0; i < PyList_GET_SIZE(index); i++) {
        PyObject *item = PyList_GET_ITEM(index, i);
        if (is_sequence(item) || PySlice_Check(item) || item == Py_None || item == Py_Ellipsis)
            return true;
    }
    return false;
}

static PyObject *items_of(PyObject *index) {
    if (PyTuple_Check(index))
        return Py_NewRef(index);
    if (!means_tuple(index))
        return PyTuple_Pack(1, index);
    if (!warn(PyExc_UserWarning,
              "this list is read as one index per dimension, which is deprecated; write "
              "x[tuple(items)] for that, or x[varlib.tensor(items)] for a single index"))
        return NULL;
    return PyList_AsTuple(index);
}

/* Data that is not a Variable may have integers of any width, and when empty, any dtype. */
static Variable *array_from(PyObject *item) {
    if (is_variable(item))
        return is_single_integer((Variable *)item) ? op_cast((Variable *)item, DTYPE_INT64)
                                                   : variable_ref((Variable *)item);
    bool is_array = is_numpy_array(item);
    Variable *array = variable_from_nested(item, NULL);
    if (!array && is_array && PyErr_ExceptionMatches(PyExc_TypeError))
        return fail(PyExc_IndexError, "an array must hold integers or bools to be an index");
    if (array && !is_mask(array) && (array->numel == 0 || !dtype_is_inexact(array->dtype)))
        Py_SETREF(array, op_cast(array, DTYPE_INT64));
    return array;
}

static bool take_item(IndexArrays *taken, PyObject *item, Operands *operands) {
    Variable **slot = &taken->arrays[taken->count++];
    *slot = NULL;
    if (!is_index_array(item))
        return true;
    Variable *array = array_from(item);
    if (array && is_numpy_array(item) && stands_for_integer(array)) {
        Py_DECREF(array);
        return true;
    }
    if (!array || !variable_lock_layout(array)) {
        Py_XDECREF(array);
        return false;
    }
    operands->flags |= array->flags;
    return check_subscript(*slot = array);
}

bool index_arrays_take(IndexArrays *taken, PyObject *index, Operands *operands) {
    taken->count = 0;
    if (!(taken->items = items_of(index)))
        return false;
    Py_ssize_t count = PyTuple_GET_SIZE(taken->items);
    if (count > MAX_INDEX_ITEMS)
        return fail(PyExc_IndexError, "too many indices (%zd)", count);
    for (Py_ssize_t i = 0; i < count; i++)
        if (!take_item(taken, PyTuple_GET_ITEM(taken->items, i), operands))
            return false;
    return true;
}

void index_arrays_release(IndexArrays *taken) {
    for (int i = 0; i < taken->count; i++) {
        if (taken->arrays[i]) {
            variable_unlock_layout(taken->arrays[i]);
            Py_DECREF(taken->arrays[i]);
        }
    }
    Py_XDECREF(taken->items);
}
