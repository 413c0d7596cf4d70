/* What the types need in order to pass for PyTorch's, once varlib is aliased as torch.
 *
 * Libraries that serve several back ends choose one by type(x).__module__, so Variable takes
 * PyTorch's name. A pickle names a class by the same attribute, unless its metaclass has a reducer.
 * So the renamed classes get a metaclass, which also lets libraries add methods to Tensor. */
#include "bindings/slots.h"
#include "interop/python_module.h"
#include "variable/format_object.h"

/* The pool and the vectorcall bypass the first three. The others are descriptors of `type`, which
 * write to fields that a static type does not have. */
static bool is_fixed(PyObject *name) {
    static const char *const fixed[] = {
        "__new__",  "__init__",     "__del__",   "__class__",       "__dict__",
        "__name__", "__qualname__", "__bases__", "__type_params__", "__abstractmethods__",
        "__doc__",  "__module__",   "__mro__",   "__annotations__", "__annotate__",
    };
    for (int i = 0; i < COUNT_OF(fixed); i++)
        if (PyUnicode_CompareWithASCIIString(name, fixed[i]) == 0)
            return true;
    return false;
}

/* Variable must be immutable whenever Python code runs, or an object could take on the pooled type
 * through __class__. So the old value is held until the flag is back. */
static int set_class_attribute(PyObject *cls, PyObject *name, PyObject *value) {
    if (cls != (PyObject *)&VariableType || !PyUnicode_CheckExact(name) || is_fixed(name))
        return PyType_Type.tp_setattro(cls, name, value);
    PyObject *old = Py_XNewRef(PyDict_GetItem(VariableType.tp_dict, name));
    int was_collecting = PyGC_Disable();
    VariableType.tp_flags &= ~Py_TPFLAGS_IMMUTABLETYPE;
    int status = PyType_Type.tp_setattro(cls, name, value);
    VariableType.tp_flags |= Py_TPFLAGS_IMMUTABLETYPE;
    if (was_collecting)
        PyGC_Enable();
    Py_XDECREF(old);
    static LazyImport forget = {.module = "varlib._alias.names", .name = "forget_recordings"};
    PyObject *done = status == 0 ? lazy_call(&forget, "()") : NULL;
    Py_XDECREF(done);
    return done ? 0 : -1;
}

static PyTypeObject TensorMetaType = {
    PyVarObject_HEAD_INIT(NULL, 0).tp_name = "varlib._varext._TensorMeta",
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE,
    .tp_setattro = set_class_attribute,
};

static PyObject *take_torch_names(PyObject *Py_UNUSED(self), PyObject *subclasses) {
    TensorMetaType.tp_base = &PyType_Type;
    if (PyType_Ready(&TensorMetaType) < 0)
        return NULL;
    for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(subclasses); i++) {
        PyObject *cls = PyTuple_GET_ITEM(subclasses, i);
        if (PyType_CheckExact(cls) && PyType_IsSubtype((PyTypeObject *)cls, &VariableType))
            Py_SET_TYPE(cls, &TensorMetaType);
    }
    Py_SET_TYPE(&VariableType, &TensorMetaType);
    VariableType.tp_name = "torch.Tensor";
    PyType_Modified(&VariableType);
    package_in_reprs = "torch";
    Py_RETURN_NONE;
}

PyMethodDef torch_name_functions[] = {
    {"_take_torch_names", take_torch_names, METH_VARARGS,
     "Renames Variable and the reprs, and gives it and these subclasses a metaclass."},
    {0},
};
