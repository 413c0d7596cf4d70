#include "variable/dtype_object.h"

#include "variable/format_object.h"

static PyObject *objects[DTYPE_COUNT];

PyObject *dtype_object(DType dtype) {
    return objects[dtype];
}

static DType dtype_of(PyObject *self) {
    return ((DTypeObject *)self)->dtype;
}

static PyObject *dtype_repr(PyObject *self) {
    return PyUnicode_FromFormat("%s.%s", package_in_reprs, dtype_name(dtype_of(self)));
}

/* A string tells pickle and copy that this is a global of that name. */
static PyObject *dtype_reduce(PyObject *self, PyObject *Py_UNUSED(ignored)) {
    return PyUnicode_FromString(dtype_name(dtype_of(self)));
}

static PyObject *get_module(PyObject *Py_UNUSED(self), void *Py_UNUSED(closure)) {
    return PyUnicode_FromString("varlib");
}

static PyObject *get_is_floating_point(PyObject *self, void *Py_UNUSED(closure)) {
    return PyBool_FromLong(dtype_is_floating(dtype_of(self)));
}

static PyObject *get_is_complex(PyObject *self, void *Py_UNUSED(closure)) {
    return PyBool_FromLong(dtype_is_complex(dtype_of(self)));
}

static PyObject *to_real(PyObject *self, PyObject *Py_UNUSED(ignored)) {
    return Py_NewRef(objects[dtype_to_real(dtype_of(self))]);
}

static PyObject *to_complex(PyObject *self, PyObject *Py_UNUSED(ignored)) {
    const DType dtype = dtype_of(self);
    if (!dtype_is_inexact(dtype))
        return PyErr_Format(PyExc_RuntimeError, "to_complex: %s has no complex form",
                            dtype_name(dtype));
    return Py_NewRef(objects[dtype_to_complex(dtype)]);
}

static PyObject *get_is_signed(PyObject *self, void *Py_UNUSED(closure)) {
    return PyBool_FromLong(dtype_table[dtype_of(self)].first_integer < 0);
}

static PyObject *get_itemsize(PyObject *self, void *Py_UNUSED(closure)) {
    return PyLong_FromLongLong(dtype_size(dtype_of(self)));
}

PyTypeObject DTypeType = {
    PyVarObject_HEAD_INIT(NULL, 0).tp_name = "varlib.dtype",
    .tp_doc = "The type of a Variable's elements.",
    .tp_basicsize = sizeof(DTypeObject),
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_DISALLOW_INSTANTIATION,
    .tp_repr = dtype_repr,
    .tp_methods =
        (PyMethodDef[]){
            {"__reduce__", dtype_reduce, METH_NOARGS, NULL},
            {"to_real", to_real, METH_NOARGS,
             "to_real($self)\n--\n\nThe dtype of a complex number's parts, or this one if it is "
             "real."},
            {"to_complex", to_complex, METH_NOARGS,
             "to_complex($self)\n--\n\nThe narrowest complex dtype whose parts are as precise as "
             "this one."},
            {0},
        },
    .tp_getset =
        (PyGetSetDef[]){
            {.name = "__module__", .get = get_module},
            {"is_floating_point", get_is_floating_point, NULL,
             "Whether elements are real floating point numbers.", NULL},
            {"is_complex", get_is_complex, NULL, "Whether this is complex64 or complex128.", NULL},
            {"is_signed", get_is_signed, NULL, "Whether elements can be negative.", NULL},
            {"itemsize", get_itemsize, NULL, "The bytes in one element.", NULL},
            {0},
        },
};

bool dtypes_init(PyObject *module) {
    if (PyModule_AddType(module, &DTypeType) < 0)
        return false;
    for (DType dtype = 0; dtype < DTYPE_COUNT; dtype++) {
        DTypeObject *object = PyObject_New(DTypeObject, &DTypeType);
        if (!object)
            return false;
        object->dtype = dtype;
        objects[dtype] = (PyObject *)object;
        if (PyModule_AddObjectRef(module, dtype_name(dtype), objects[dtype]) < 0)
            return false;
    }
    return true;
}
