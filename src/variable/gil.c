#include "variable/gil.h"

#include <time.h>

int gil_keepers;
static int kernels_running;

/* A Block that is held cannot be taken over, and an exported storage cannot start to share its
 * bytes. Either way nobody frees them. */
static void hold(ReleasedGil *gil, Variable *variable) {
    Storage *storage = variable->storage;
    variable_ref(variable)->layout_locks++;
    storage->layout_locks++;
    storage->exports += !storage->shared;
    gil->held[gil->count].variable = variable;
    gil->held[gil->count++].block = storage->shared ? block_retain(storage->shared) : NULL;
}

void release_gil(ReleasedGil *gil, Variable *const *variables, int count) {
    if (gil_keepers > 0 || count > MAX_HELD_VARIABLES)
        return;
    for (int i = 0; i < count; i++)
        if (variables[i] && variables[i]->device != DEVICE_CPU)
            return;
    gil->count = 0;
    for (int i = 0; i < count; i++)
        if (variables[i])
            hold(gil, variables[i]);
    kernels_running++;
    gil->thread = PyEval_SaveThread();
}

void reacquire_gil(ReleasedGil *gil) {
    if (!gil->thread)
        return;
    PyEval_RestoreThread(gil->thread);
    kernels_running--;
    for (int i = 0; i < gil->count; i++) {
        Variable *variable = gil->held[i].variable;
        Block *block = gil->held[i].block;
        variable->storage->exports -= !block;
        variable_unlock_layout(variable);
        if (block)
            block_release(block);
        Py_DECREF(variable);
    }
}

void await_running_kernels(void) {
    gil_keepers++;
    /* At shutdown, a daemon thread never comes back from its kernel. */
    while (kernels_running && Py_IsInitialized()) {
        Py_BEGIN_ALLOW_THREADS
        nanosleep(&(struct timespec){.tv_nsec = 50000}, NULL);
        Py_END_ALLOW_THREADS
    }
    gil_keepers--;
}

/* A kernel that ran across a fork would never end in the child, nor unlock its operands. */

static PyObject *before_fork(PyObject *Py_UNUSED(self), PyObject *Py_UNUSED(ignored)) {
    gil_keepers++;
    await_running_kernels();
    Py_RETURN_NONE;
}

static PyObject *after_fork(PyObject *Py_UNUSED(self), PyObject *Py_UNUSED(ignored)) {
    gil_keepers--;
    Py_RETURN_NONE;
}

bool gil_init(void) {
    static PyMethodDef hooks[] = {{"before", before_fork, METH_NOARGS, NULL},
                                  {"after_in_parent", after_fork, METH_NOARGS, NULL},
                                  {"after_in_child", after_fork, METH_NOARGS, NULL}};
    PyObject *posix = PyImport_ImportModule("posix");
    PyObject *enrol = posix ? PyObject_GetAttrString(posix, "register_at_fork") : NULL;
    PyObject *keywords = enrol ? PyDict_New() : NULL;
    bool ok = keywords != NULL;
    for (int i = 0; ok && i < COUNT_OF(hooks); i++) {
        PyObject *hook = PyCFunction_New(&hooks[i], NULL);
        ok = hook && PyDict_SetItemString(keywords, hooks[i].ml_name, hook) == 0;
        Py_XDECREF(hook);
    }
    PyObject *result = ok ? PyObject_VectorcallDict(enrol, NULL, 0, keywords) : NULL;
    Py_XDECREF(posix);
    Py_XDECREF(enrol);
    Py_XDECREF(keywords);
    Py_XDECREF(result);
    return result != NULL;
}
