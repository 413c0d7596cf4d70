#include "variable/format_object.h"

const char *package_in_reprs = "varlib";

PyObject *format_objects[FORMAT_COUNT], *strided_object;

typedef struct {
    PyObject_HEAD
    const char *name;
} Constant;

static PyObject *constant_repr(PyObject *self) {
    return PyUnicode_FromFormat("%s.%s", package_in_reprs, ((Constant *)self)->name);
}

/* A string tells pickle and copy that this is a global of that name. */
static PyObject *constant_reduce(PyObject *self, PyObject *Py_UNUSED(ignored)) {
    return PyUnicode_FromString(((Constant *)self)->name);
}

static PyObject *get_module(PyObject *Py_UNUSED(self), void *Py_UNUSED(closure)) {
    return PyUnicode_FromString("varlib");
}

static PyMethodDef methods[] = {{"__reduce__", constant_reduce, METH_NOARGS, NULL}, {0}};
static PyGetSetDef getset[] = {{.name = "__module__", .get = get_module}, {0}};

static PyTypeObject MemoryFormatType = {
    PyVarObject_HEAD_INIT(NULL, 0).tp_name = "varlib.memory_format",
    .tp_doc = "The order in memory that a new Variable's dimensions are to have.",
    .tp_basicsize = sizeof(Constant),
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_DISALLOW_INSTANTIATION,
    .tp_repr = constant_repr,
    .tp_methods = methods,
    .tp_getset = getset,
};

static PyTypeObject LayoutType = {
    PyVarObject_HEAD_INIT(NULL, 0).tp_name = "varlib.layout",
    .tp_doc = "How elements are stored. The only one is strided.",
    .tp_basicsize = sizeof(Constant),
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_DISALLOW_INSTANTIATION,
    .tp_repr = constant_repr,
    .tp_methods = methods,
    .tp_getset = getset,
};

static bool add_constant(PyObject *module, PyTypeObject *type, const char *name, PyObject **kept) {
    Constant *self = PyObject_New(Constant, type);
    if (!self)
        return false;
    self->name = name;
    return PyModule_AddObjectRef(module, name, *kept = (PyObject *)self) == 0;
}

bool formats_init(PyObject *module) {
    return PyModule_AddType(module, &MemoryFormatType) == 0 &&
           PyModule_AddType(module, &LayoutType) == 0 &&
           add_constant(module, &MemoryFormatType, "preserve_format",
                        &format_objects[PRESERVE_FORMAT]) &&
           add_constant(module, &MemoryFormatType, "contiguous_format",
                        &format_objects[CONTIGUOUS_FORMAT]) &&
           add_constant(module, &LayoutType, "strided", &strided_object);
}
