#include "variable/frames.h"

#include <string.h>

bool is_own_frame(PyFrameObject *frame) {
    PyObject *globals = PyFrame_GetGlobals(frame);
    PyObject *module = PyDict_GetItemString(globals, "__name__");
    const char *name = module && PyUnicode_Check(module) ? PyUnicode_AsUTF8(module) : NULL;
    Py_DECREF(globals);
    return name && strncmp(name, "varlib", 6) == 0 && (!name[6] || name[6] == '.');
}

/* As "stats" and "Parameter.__new__" are, but not "_check", "Adam._step" or "f.<locals>.g". */
static bool is_public(const char *name) {
    const char *member = name ? strstr(name, "._") : NULL;
    return name && name[0] != '_' && !strchr(name, '<') && (!member || member[2] == '_');
}

PyObject *public_caller(void) {
    PyObject *name = NULL;
    PyFrameObject *frame = (PyFrameObject *)Py_XNewRef((PyObject *)PyEval_GetFrame());
    while (frame && !name && is_own_frame(frame)) {
        PyCodeObject *code = PyFrame_GetCode(frame);
        if (is_public(PyUnicode_AsUTF8(code->co_qualname)))
            name = Py_NewRef(code->co_qualname);
        else
            Py_SETREF(frame, PyFrame_GetBack(frame));
        Py_DECREF(code);
    }
    Py_XDECREF(frame);
    return name;
}
