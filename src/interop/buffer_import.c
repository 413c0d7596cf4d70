#include "interop/buffer_import.h"

#include "interop/buffer_export.h"
#include "interop/python_module.h"

#define MAX_OWNER_LINKS 8

bool is_numpy_array(PyObject *object) {
    static LazyImport ndarray = {.module = "numpy", .name = "ndarray"};
    return lazy_is_instance(object, &ndarray);
}

bool is_numpy_scalar(PyObject *object) {
    static LazyImport generic = {.module = "numpy", .name = "generic"};
    return lazy_is_instance(object, &generic);
}

/* Reads a format of the struct module. */
static bool parse_format(const Py_buffer *view, ForeignArray *array) {
    const char *format = view->format ? view->format : "B";
    array->byte_swapped =
        view->itemsize > 1 && *format && strchr(PY_BIG_ENDIAN ? "<" : ">!", *format);
    if (*format && strchr("@=<>!", *format))
        format++;
    if (format[0] == 'Z' && (format[1] == 'f' || format[1] == 'd') && !format[2])
        format = format[1] == 'f' ? "F" : "D"; /* from NumPy's notation to the struct module's */
    if (!format[0] || format[1])
        return false;
    for (array->dtype = 0; array->dtype < DTYPE_COUNT; array->dtype++)
        if (strchr(dtype_table[array->dtype].formats, *format) &&
            view->itemsize == dtype_size(array->dtype))
            return true;
    return false;
}

#define LISTED(dtype, T, name, ...) name ", "

static bool fail_dtype(PyObject *object, const char *format) {
    PyErr_Clear();
    PyObject *name = PyObject_GetAttrString(object, "dtype");
    if (!name) {
        PyErr_Clear();
        name = PyUnicode_FromFormat("'%s'", format);
    }
    if (name)
        fail(PyExc_TypeError, "varlib has no dtype %S; it has %s", name,
             INTEGER_ROWS(LISTED, 0) HALF_ROWS(LISTED, 0) FLOAT_ROWS(LISTED, 0)
                 COMPLEX_ROWS(LISTED, 0) "and bool");
    Py_XDECREF(name);
    return false;
}

bool buffer_open(PyObject *object, Py_buffer *view, ForeignArray *array) {
    if (PyObject_GetBuffer(object, view, PyBUF_RECORDS_RO) < 0) {
        /* NumPy's answer for dtypes that the protocol cannot describe, such as dates. */
        if (PyErr_ExceptionMatches(PyExc_ValueError) && PyObject_CheckBuffer(object) &&
            !PyMemoryView_Check(object))
            fail_dtype(object, "?");
        return false;
    }
    if (view->ndim > MAX_DIMS || !parse_format(view, array)) {
        fail_dtype(object, view->format ? view->format : "B");
        PyBuffer_Release(view);
        return false;
    }
    array->data = view->buf;
    array->ndim = view->ndim;
    int64_t step = view->itemsize;
    for (int d = view->ndim - 1; d >= 0; d--) {
        array->sizes[d] = view->shape[d];
        array->byte_strides[d] = view->strides ? view->strides[d] : step; /* ctypes omits them */
        step *= view->shape[d];
    }
    return true;
}

bool forget_refused_dtype(void) {
    bool refused = PyErr_ExceptionMatches(PyExc_TypeError);
    if (refused)
        PyErr_Clear();
    return refused;
}

typedef struct {
    Loan loan;
    Py_buffer view;
} BufferLoan;

static void give_buffer_back(Loan *loan) {
    PyBuffer_Release(&((BufferLoan *)loan)->view);
    PyMem_Free(loan);
}

static BufferLoan *new_loan(void) {
    BufferLoan *loan = PyMem_Malloc(sizeof(BufferLoan));
    if (!loan)
        return (BufferLoan *)PyErr_NoMemory();
    loan->loan = (Loan){.give_back = give_buffer_back};
    return loan;
}

/* A read-only array is often a window on writable memory, or on a file that others can change, so
 * what counts is the object at the end of the chain of owners. An array that owns its memory will
 * not do: its flag can be cleared again, and does not bind the views that were made before it was
 * set. */
static bool owner_is_immutable(PyObject *object, int links_left) {
    Py_buffer view;
    if (links_left == 0 || PyObject_GetBuffer(object, &view, PyBUF_RECORDS_RO) < 0) {
        PyErr_Clear();
        return false;
    }
    bool immutable = false;
    if (view.readonly && view.obj) {
        bool is_array = is_numpy_array(view.obj);
        if (is_array || PyMemoryView_Check(view.obj)) {
            PyObject *owner = PyObject_GetAttrString(view.obj, is_array ? "base" : "obj");
            immutable = owner && owner != Py_None && owner_is_immutable(owner, links_left - 1);
            Py_XDECREF(owner);
            PyErr_Clear();
        } else {
            immutable = PyBytes_Check(view.obj) || is_snapshot(view.obj);
        }
    }
    PyBuffer_Release(&view);
    return immutable;
}

Variable *variable_from_buffer(PyObject *object) {
    ForeignArray array;
    BufferLoan *loan = new_loan();
    if (!loan || !buffer_open(object, &loan->view, &array)) {
        PyMem_Free(loan);
        return NULL;
    }
    loan->loan.read_only = loan->view.readonly;
    loan->loan.immutable = loan->view.readonly && owner_is_immutable(object, MAX_OWNER_LINKS);
    return variable_borrow(&array, &loan->loan);
}

Storage *storage_from_snapshot(PyObject *object) {
    BufferLoan *loan = new_loan();
    if (!loan || PyObject_GetBuffer(object, &loan->view, PyBUF_SIMPLE) < 0) {
        PyMem_Free(loan);
        return NULL;
    }
    loan->loan.read_only = true;
    loan->loan.immutable = owner_is_immutable(object, MAX_OWNER_LINKS);
    return storage_borrow(loan->view.buf, loan->view.len, &loan->loan);
}
