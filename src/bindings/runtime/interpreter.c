#include "bindings/runtime/interpreter.h"

static bool was_finalized;

static bool refuse(const char *message) {
    PyErr_SetString(PyExc_ImportError, message);
    return false;
}

bool check_interpreter(void) {
    if (PyInterpreterState_Get() != PyInterpreterState_Main())
        return refuse("varlib cannot be imported in a subinterpreter; use the main interpreter, "
                      "or another process");
    if (was_finalized)
        return refuse("varlib cannot be imported again after Py_Finalize(); start another process");
    return true;
}

bool check_gil_is_enabled(void) {
#if defined(Py_GIL_DISABLED)
    PyObject *sys = PyImport_ImportModule("sys");
    PyObject *answer = sys ? PyObject_CallMethod(sys, "_is_gil_enabled", NULL) : NULL;
    bool is_enabled = answer == Py_True;
    Py_XDECREF(sys);
    if (!answer)
        return false;
    Py_DECREF(answer);
    if (!is_enabled)
        return refuse("varlib needs the GIL; start Python without PYTHON_GIL=0 and -X gil=0");
#endif
    return true;
}

static void note_finalization(void) {
    was_finalized = true;
}

void claim_interpreter(void) {
    static bool is_claimed;
    if (!is_claimed)
        is_claimed = Py_AtExit(note_finalization) == 0;
}
