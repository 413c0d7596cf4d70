#include "interop/arrays.h"

#include "interop/buffer_import.h"
#include "interop/nested.h"
#include "interop/python_module.h"

int has_array_method(PyObject *object) {
    static PyObject *name;
    if (is_numpy_array(object) || is_numpy_scalar(object))
        return 1;
    if (!name && !(name = PyUnicode_InternFromString("__array__")))
        return -1;
    return has_attribute((PyObject *)Py_TYPE(object), name);
}

bool array_open(PyObject *object, const DType *wanted, Py_buffer *view, ForeignArray *array) {
    static LazyImport readable = {.module = "varlib._core.numpy", .name = "readable"};
    if (is_numpy_array(object) || is_numpy_scalar(object)) {
        if (buffer_open(object, view, array))
            return true;
        if (!forget_refused_dtype())
            return false;
    }
    PyObject *converted = lazy_call(&readable, "(Oz)", object, wanted ? dtype_name(*wanted) : NULL);
    if (!converted && PyErr_ExceptionMatches(PyExc_ValueError))
        unname_error();
    bool opened = converted && buffer_open(converted, view, array);
    Py_XDECREF(converted);
    return opened;
}

static bool is_read_only(PyObject *array) {
    Py_buffer view;
    if (PyObject_GetBuffer(array, &view, PyBUF_RECORDS_RO) < 0) {
        PyErr_Clear();
        return false;
    }
    PyBuffer_Release(&view);
    return view.readonly;
}

Variable *variable_from_array(PyObject *array) {
    static bool has_warned;
    Variable *result = variable_from_buffer(array);
    if (!result && forget_refused_dtype())
        return as_stand_in(variable_from_nested(array, NULL));
    /* The short test rules out the usual array, which is shared for writing. */
    bool is_apart = result && (result->storage->shared || !storage_is_borrowed(result->storage));
    if (is_apart && !has_warned && is_read_only(array) &&
        !warn_once(&has_warned,
                   "the given NumPy array is not writable, so a write to the Variable goes to a "
                   "copy and does not reach the array. This warning is given only once"))
        Py_CLEAR(result);
    return result;
}
