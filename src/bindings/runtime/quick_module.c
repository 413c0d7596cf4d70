/* Quick attributes for a module that has a __getattr__.
 *
 * Python 3.11 caches no lookup in such a module, so `varlib.zeros` would cost as much as the op.
 * This subtype of module caches them by the version of the module's dict. */
#include "bindings/slots.h"

#if PY_VERSION_HEX < 0x030c0000

#define PLACE_BITS 9

/* No two dicts, and no two states of one, have the same version. */
static struct {
    PyObject *name;  /* owned, so that no other string can take its address */
    PyObject *value; /* borrowed from the dict, and alive while the version holds */
    uint64_t version;
} lookups[1 << PLACE_BITS];

static PyTypeObject QuickModuleType;

static OUT_OF_LINE PyObject *look_up_and_note(PyObject *self, PyDictObject *dict, PyObject *name,
                                              size_t place) {
    uint64_t version = dict->ma_version_tag;
    PyObject *value = PyModule_Type.tp_getattro(self, name);
    if (!value || !PyUnicode_CheckExact(name))
        return value;
    if (PyDict_GetItem((PyObject *)dict, name) == value && dict->ma_version_tag == version) {
        Py_XSETREF(lookups[place].name, Py_NewRef(name));
        lookups[place].value = value;
        lookups[place].version = version;
    }
    return value;
}

static PyObject *get_attribute(PyObject *self, PyObject *name) {
    PyDictObject *dict = *(PyDictObject **)((char *)self + QuickModuleType.tp_dictoffset);
    if (UNLIKELY(!dict))
        return PyModule_Type.tp_getattro(self, name);
    size_t place = ((uintptr_t)name ^ (uintptr_t)dict) * 0x9e3779b97f4a7c15 >> (64 - PLACE_BITS);
    if (LIKELY(lookups[place].name == name && lookups[place].version == dict->ma_version_tag))
        return Py_NewRef(lookups[place].value);
    return look_up_and_note(self, dict, name, place);
}

/* cloudpickle knows a module only by its exact type. */
static PyObject *reduce(PyObject *self, PyObject *Py_UNUSED(ignored)) {
    PyObject *importlib = PyImport_ImportModule("importlib");
    PyObject *import = importlib ? PyObject_GetAttrString(importlib, "import_module") : NULL;
    Py_XDECREF(importlib);
    return import ? Py_BuildValue("N(N)", import, PyModule_GetNameObject(self)) : NULL;
}

static PyTypeObject QuickModuleType = {
    PyVarObject_HEAD_INIT(NULL, 0).tp_name = "varlib._varext.module",
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE,
    .tp_getattro = get_attribute,
    .tp_methods = (PyMethodDef[]){{"__reduce__", reduce, METH_NOARGS, NULL}, {0}},
};

static bool quicken(PyObject *module) {
    QuickModuleType.tp_base = &PyModule_Type;
    if (PyType_Ready(&QuickModuleType) < 0)
        return false;
    if (PyModule_CheckExact(module))
        Py_SET_TYPE(module, &QuickModuleType);
    return true;
}

#else

static bool quicken(PyObject *Py_UNUSED(module)) {
    return true;
}

#endif

static PyObject *quicken_module(PyObject *Py_UNUSED(self), PyObject *name) {
    PyObject *module = PyImport_GetModule(name);
    bool ok = module ? quicken(module) : !PyErr_Occurred();
    Py_XDECREF(module);
    return ok ? Py_NewRef(Py_None) : NULL;
}

PyMethodDef quick_module_functions[] = {
    {"_quicken_module", quicken_module, METH_O,
     "Speeds up the attributes of the named module, which has a __getattr__."},
    {0},
};
