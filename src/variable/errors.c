#include "variable/errors.h"

#include "variable/frames.h"

PyObject *OutOfMemoryError, *LinAlgError;

/* Tells our own exceptions from those that user code raised inside an op, which stay untouched. */
static PyObject *unnamed_message;
/* What name_error last made of it. */
static PyObject *named_message;

void raise_unnamed(PyObject *type, const char *format, ...) {
    if (PyErr_ExceptionMatches(PyExc_MemoryError)) /* the real cause, whatever the caller infers */
        return;
    PyErr_Clear(); /* %R and %S run Python code, which must not find an exception pending */
    va_list arguments;
    va_start(arguments, format);
    PyObject *message = PyUnicode_FromFormatV(format, arguments);
    va_end(arguments);
    if (message) {
        PyErr_SetObject(type, message);
        Py_XSETREF(unnamed_message, message);
    }
}

/* The exception's one argument, borrowed, if that is a string. */
static PyObject *message_of(PyObject *exception) {
    if (!exception || !PyExceptionInstance_Check(exception))
        return NULL;
    PyObject *args = ((PyBaseExceptionObject *)exception)->args;
    bool has_one = args && PyTuple_GET_SIZE(args) == 1;
    return has_one && PyUnicode_Check(PyTuple_GET_ITEM(args, 0)) ? PyTuple_GET_ITEM(args, 0) : NULL;
}

static void set_message(PyObject *exception, PyObject *message) {
    PyObject *args = message ? PyTuple_Pack(1, message) : NULL;
    if (args)
        Py_SETREF(((PyBaseExceptionObject *)exception)->args, args);
}

void *name_error(const char *name) {
    PyObject *type, *exception, *traceback;
    PyErr_Fetch(&type, &exception, &traceback);
    PyErr_NormalizeException(&type, &exception, &traceback);
    /* A private op goes by the name of the function that it serves. */
    PyObject *caller = name[0] == '_' && name[1] != '_' ? public_caller() : NULL;
    PyErr_Clear();
    if (caller)
        name = PyUnicode_AsUTF8(caller);
    if (unnamed_message && message_of(exception) == unnamed_message) {
        Py_XSETREF(named_message, PyUnicode_FromFormat("%s: %U", name, unnamed_message));
        set_message(exception, named_message);
    }
    Py_XDECREF(caller);
    PyErr_Restore(type, exception, traceback);
    return NULL;
}

void unname_error(void) {
    PyObject *type, *exception, *traceback;
    PyErr_Fetch(&type, &exception, &traceback);
    PyErr_NormalizeException(&type, &exception, &traceback);
    PyObject *message = message_of(exception);
    if (message && message == named_message)
        set_message(exception, unnamed_message);
    else if (message)
        Py_XSETREF(unnamed_message, Py_NewRef(message));
    PyErr_Restore(type, exception, traceback);
}

/* inspect.signature finds the arguments in tp_doc, which keeps the first docstring. */
static PyObject *add_error(PyObject *module, const char *name, const char *doc, PyObject *bases) {
    const char *short_name = strrchr(name, '.') + 1;
    char signature[64];
    snprintf(signature, sizeof signature, "%s(*args)\n--\n\n", short_name);
    PyObject *type = PyErr_NewExceptionWithDoc(name, signature, bases, NULL);
    PyObject *text = type ? PyUnicode_FromString(doc) : NULL;
    if (!text || PyObject_SetAttrString(type, "__doc__", text) < 0 ||
        PyModule_AddObjectRef(module, short_name, type) < 0)
        Py_CLEAR(type);
    Py_XDECREF(text);
    return type;
}

bool errors_init(PyObject *module) {
    PyObject *bases = PyTuple_Pack(2, PyExc_RuntimeError, PyExc_MemoryError);
    if (!bases)
        return false;
    OutOfMemoryError = add_error(
        module, "varlib.OutOfMemoryError",
        "Memory ran out, even after the caches were emptied and garbage was collected.", bases);
    Py_DECREF(bases);
    if (!OutOfMemoryError)
        return false;
    LinAlgError = add_error(
        module, "varlib.linalg.LinAlgError",
        "A matrix is singular or not positive-definite, or an iteration did not converge.",
        PyExc_RuntimeError);
    return LinAlgError != NULL;
}
