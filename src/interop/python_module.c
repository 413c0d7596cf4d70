#include "interop/python_module.h"

/* Outermost package first. Python locks a module before its package, and so would deadlock with a
 * thread that is importing the package. */
static PyObject *import_in_order(const char *name) {
    for (const char *dot = strchr(name, '.'); dot; dot = strchr(dot + 1, '.')) {
        PyObject *package = PyUnicode_FromStringAndSize(name, dot - name);
        if (package)
            Py_SETREF(package, PyImport_Import(package));
        if (!package)
            return NULL;
        Py_DECREF(package);
    }
    return PyImport_ImportModule(name);
}

PyObject *lazy_import(LazyImport *import) {
    if (!import->value) {
        PyObject *module = import_in_order(import->module);
        PyObject *value = module ? PyObject_GetAttrString(module, import->name) : NULL;
        Py_XDECREF(module);
        if (!value)
            return NULL;
        Py_XSETREF(import->value, value);
    }
    return import->value;
}

PyObject *lazy_call(LazyImport *import, const char *tuple_format, ...) {
    va_list values;
    va_start(values, tuple_format);
    PyObject *args = Py_VaBuildValue(tuple_format, values);
    va_end(values);
    PyObject *function = args ? lazy_import(import) : NULL;
    PyObject *result = function ? PyObject_Call(function, args, NULL) : NULL;
    Py_XDECREF(args);
    return result;
}

/* Borrowed, or NULL. With no memory for the key it searches, since "absent" would be a lie. */
static PyObject *item_named(PyObject *dict, const char *name) {
    PyObject *key = PyUnicode_FromString(name), *item;
    if (key) {
        item = PyDict_GetItem(dict, key);
        Py_DECREF(key);
        return item;
    }
    PyErr_Clear();
    for (Py_ssize_t at = 0; PyDict_Next(dict, &at, &key, &item);)
        if (PyUnicode_Check(key) && PyUnicode_CompareWithASCIIString(key, name) == 0)
            return item;
    return NULL;
}

bool lazy_is_instance(PyObject *object, LazyImport *type) {
    if (!type->value) {
        PyObject *module = item_named(PyImport_GetModuleDict(), type->module);
        if (!module || !PyModule_Check(module))
            return false;
        type->value = Py_XNewRef(item_named(PyModule_GetDict(module), type->name));
    }
    return type->value && PyType_Check(type->value) &&
           PyObject_TypeCheck(object, (PyTypeObject *)type->value);
}

int has_attribute(PyObject *object, PyObject *name) {
    PyObject *value;
#if PY_VERSION_HEX >= 0x030d0000
    int found = PyObject_GetOptionalAttr(object, name, &value);
#else
    int found = _PyObject_LookupAttr(object, name, &value);
#endif
    Py_XDECREF(value);
    if (found >= 0 || PyErr_ExceptionMatches(PyExc_MemoryError) ||
        !PyErr_ExceptionMatches(PyExc_Exception))
        return found;
    PyErr_Clear();
    return 0;
}

bool pack_arguments(PyObject *const *args, Py_ssize_t count, PyObject *keywords,
                    PyObject **positional, PyObject **named) {
    *positional = PyTuple_New(count);
    *named = *positional ? PyDict_New() : NULL;
    for (Py_ssize_t i = 0; *named && i < count; i++)
        PyTuple_SET_ITEM(*positional, i, Py_NewRef(args[i]));
    for (Py_ssize_t i = 0; *named && keywords && i < PyTuple_GET_SIZE(keywords); i++)
        if (PyDict_SetItem(*named, PyTuple_GET_ITEM(keywords, i), args[count + i]) < 0)
            Py_CLEAR(*named);
    if (!*named)
        Py_CLEAR(*positional);
    return *named != NULL;
}
