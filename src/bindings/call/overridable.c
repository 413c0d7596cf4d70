/* A public function written in plain Python, behind the check for __torch_function__ that every op
 * makes. It adds no frame, so warnings and tracebacks are as they would be without it. */
#include "bindings/slots.h"

#include "bindings/call/overriding.h"

typedef struct {
    PyObject_HEAD
    vectorcallfunc vectorcall;
    PyObject *function;
} Overridable;

static PyObject *overridable_call(PyObject *self, PyObject *const *args, size_t nargsf,
                                  PyObject *keywords) {
    Py_ssize_t count = PyVectorcall_NARGS(nargsf);
    if (UNLIKELY(has_override(args, count + (keywords ? PyTuple_GET_SIZE(keywords) : 0))))
        return call_override(self, args, count, keywords);
    PyObject *function = ((Overridable *)self)->function;
    return ((PyFunctionObject *)function)->vectorcall(function, args, nargsf, keywords);
}

static PyObject *overridable_new(PyTypeObject *type, PyObject *args, PyObject *Py_UNUSED(kwargs)) {
    PyObject *function;
    if (!PyArg_ParseTuple(args, "O!:_Overridable", &PyFunction_Type, &function))
        return NULL;
    Overridable *self = (Overridable *)type->tp_alloc(type, 0);
    if (self) {
        self->vectorcall = overridable_call;
        self->function = Py_NewRef(function);
    }
    return (PyObject *)self;
}

/* Any cycle passes through the function, which the collector can clear. */
static int overridable_traverse(PyObject *self, visitproc visit, void *arg) {
    Py_VISIT(((Overridable *)self)->function);
    return 0;
}

static void overridable_dealloc(PyObject *self) {
    PyObject_GC_UnTrack(self);
    Py_XDECREF(((Overridable *)self)->function);
    Py_TYPE(self)->tp_free(self);
}

/* It passes for the function, down to __class__, except where it is called or pickled. */
static PyObject *overridable_getattr(PyObject *self, PyObject *name) {
    PyObject *function = ((Overridable *)self)->function;
    if (PyUnicode_Check(name) && PyUnicode_CompareWithASCIIString(name, "__wrapped__") == 0)
        return Py_NewRef(function);
    static const char *const own[] = {"__call__", "__reduce_ex__"};
    for (int i = 0; PyUnicode_Check(name) && i < COUNT_OF(own); i++)
        if (PyUnicode_CompareWithASCIIString(name, own[i]) == 0)
            return PyObject_GenericGetAttr(self, name);
    return PyObject_GetAttr(function, name);
}

static PyObject *overridable_repr(PyObject *self) {
    return PyObject_Repr(((Overridable *)self)->function);
}

static PyObject *overridable_reduce(PyObject *self, PyObject *Py_UNUSED(protocol)) {
    return PyObject_GetAttrString(self, "__qualname__");
}

PyTypeObject OverridableType = {
    PyVarObject_HEAD_INIT(NULL, 0).tp_name = "varlib._varext._Overridable",
    .tp_doc = "_Overridable(function, /)\n--\n\nLets __torch_function__ take a function's calls.",
    .tp_basicsize = sizeof(Overridable),
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_GC | Py_TPFLAGS_HAVE_VECTORCALL,
    .tp_vectorcall_offset = offsetof(Overridable, vectorcall),
    .tp_new = overridable_new,
    .tp_call = PyVectorcall_Call,
    .tp_dealloc = overridable_dealloc,
    .tp_traverse = overridable_traverse,
    .tp_getattro = overridable_getattr,
    .tp_repr = overridable_repr,
    .tp_methods = (PyMethodDef[]){{"__reduce_ex__", overridable_reduce, METH_O, NULL}, {0}},
};
