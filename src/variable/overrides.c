#include "variable/overrides.h"

int overriders;
_Thread_local PyObject *function_modes, *default_device;
PyObject *override_name, *disabled_override;

PyObject *swap_thread_setting(PyObject **setting, PyObject *value) {
    PyObject *previous = *setting;
    const int change = (value != NULL) - (previous != NULL);
    overriders += change;
    active_modes += change;
    *setting = value;
    return previous;
}

/* Unlike getattr on the class, this makes no exception for the usual answer. */
bool type_overrides(PyTypeObject *type) {
    if (!PyType_HasFeature(type, Py_TPFLAGS_HEAPTYPE) || !type->tp_mro)
        return false;
    PyObject *bases = Py_NewRef(type->tp_mro), *found = NULL;
    for (Py_ssize_t i = 0; !found && i < PyTuple_GET_SIZE(bases); i++) {
        PyObject *members = ((PyTypeObject *)PyTuple_GET_ITEM(bases, i))->tp_dict;
        found = members ? PyDict_GetItem(members, override_name) : NULL;
    }
    Py_DECREF(bases);
    return found && found != disabled_override;
}
