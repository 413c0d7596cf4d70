#include "bindings/compile/fields.h"

#include <structmember.h>

#include "base/compiler.h"

PyObject *absent;

/* Those that have no member descriptor. A class must be one written in Python. */
static Py_ssize_t named_offset(PyTypeObject *type, PyObject *name) {
    const struct {
        PyTypeObject *type;
        const char *name;
        size_t offset;
    } fields[] = {
        {&PyFunction_Type, "__code__", offsetof(PyFunctionObject, func_code)},
        {&PyFunction_Type, "__defaults__", offsetof(PyFunctionObject, func_defaults)},
        {&PyFunction_Type, "__kwdefaults__", offsetof(PyFunctionObject, func_kwdefaults)},
        {&PyFunction_Type, "__dict__", offsetof(PyFunctionObject, func_dict)},
        {&PyFunction_Type, "__name__", offsetof(PyFunctionObject, func_name)},
        {&PyFunction_Type, "__qualname__", offsetof(PyFunctionObject, func_qualname)},
        {&PyFunction_Type, "__doc__", offsetof(PyFunctionObject, func_doc)},
        {&PyFunction_Type, "__module__", offsetof(PyFunctionObject, func_module)},
        {&PyType_Type, "__name__", offsetof(PyHeapTypeObject, ht_name)},
        {&PyType_Type, "__qualname__", offsetof(PyHeapTypeObject, ht_qualname)},
        {&PyCell_Type, "cell_contents", offsetof(PyCellObject, ob_ref)},
        {&_PyWeakref_RefType, "referent", offsetof(PyWeakReference, wr_object)},
        {&PyDictProxy_Type, "mapping", sizeof(PyObject)}, /* its only field */
    };
    for (int i = 0; i < COUNT_OF(fields); i++)
        if (PyType_IsSubtype(type, fields[i].type) &&
            !PyUnicode_CompareWithASCIIString(name, fields[i].name))
            return fields[i].offset;
    return -1;
}

Py_ssize_t field_offset(PyTypeObject *type, PyObject *field) {
    Py_ssize_t offset = PyUnicode_Check(field) ? named_offset(type, field) : -1;
    if (Py_IS_TYPE(field, &PyMemberDescr_Type) && PyType_IsSubtype(type, PyDescr_TYPE(field))) {
        const PyMemberDef *member = ((PyMemberDescrObject *)field)->d_member;
        if (member->type == T_OBJECT || member->type == T_OBJECT_EX)
            offset = member->offset;
    }
    if (offset < 0)
        PyErr_Format(PyExc_TypeError, "a %s has no field %R", type->tp_name, field);
    return offset;
}

static PyObject *read_field(PyObject *Py_UNUSED(module), PyObject *args) {
    PyObject *object, *field;
    if (!PyArg_ParseTuple(args, "OO:_read_field", &object, &field))
        return NULL;
    Py_ssize_t offset = field_offset(Py_TYPE(object), field);
    if (offset < 0)
        return NULL;
    if (PyType_Check(object) && !PyType_HasFeature((PyTypeObject *)object, Py_TPFLAGS_HEAPTYPE))
        return PyErr_Format(PyExc_TypeError, "_read_field: %R is not a heap type", object);
    return Py_NewRef(*field_at(object, offset) ? *field_at(object, offset) : absent);
}

static PyObject *read_attributes(PyObject *Py_UNUSED(module), PyObject *object) {
    PyObject *dict = attributes_of(object);
    return dict || PyErr_Occurred() ? Py_XNewRef(dict) : PyDict_New();
}

/* Classes that a class statement makes all share these two functions. */
static PyObject *is_python_class(PyObject *Py_UNUSED(module), PyObject *object) {
    static destructor dealloc;
    static traverseproc traverse;
    if (!dealloc) {
        PyObject *sample = PyObject_CallFunction((PyObject *)&PyType_Type, "s(){}", "sample");
        if (!sample)
            return NULL;
        dealloc = ((PyTypeObject *)sample)->tp_dealloc;
        traverse = ((PyTypeObject *)sample)->tp_traverse;
        Py_DECREF(sample);
    }
    PyTypeObject *type = (PyTypeObject *)object;
    return PyBool_FromLong(PyType_Check(object) && type->tp_dealloc == dealloc &&
                           type->tp_traverse == traverse);
}

static PyMethodDef functions[] = {
    {"_read_field", read_field, METH_VARARGS,
     "_read_field(object, field, /)\n--\n\nWhat a field holds, or _ABSENT."},
    {"_read_attributes", read_attributes, METH_O,
     "_read_attributes(object, /)\n--\n\nIts __dict__, or an empty dict if it has none yet."},
    {"_is_python_class", is_python_class, METH_O,
     "_is_python_class(cls, /)\n--\n\nWhether a class was written in Python."},
    {0},
};

bool fields_init(PyObject *module) {
    return (absent = PyObject_CallNoArgs((PyObject *)&PyBaseObject_Type)) &&
           PyModule_AddObjectRef(module, "_ABSENT", absent) == 0 &&
           PyModule_AddFunctions(module, functions) == 0;
}
