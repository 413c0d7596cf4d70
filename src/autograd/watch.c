#include "autograd/watch.h"

#include "autograd/saved.h"
#include "interop/python_module.h"

#define ANOMALY_MODULE "varlib.autograd.anomaly_mode"

AnomalyMode anomaly_mode = {.checks_nan = true};
static _Thread_local PyObject *saved_value_hooks;

void set_anomaly_mode(AnomalyMode mode) {
    active_modes += mode.enabled - anomaly_mode.enabled;
    anomaly_mode = mode;
}

PyObject *swap_saved_value_hooks(PyObject *hooks) {
    PyObject *previous = saved_value_hooks;
    active_modes += (hooks != NULL) - (previous != NULL);
    saved_value_hooks = hooks;
    return previous;
}

bool has_saved_value_hooks(void) {
    return saved_value_hooks != NULL;
}

static bool succeeded(PyObject *result) {
    Py_XDECREF(result);
    return result != NULL;
}

bool watch_node(Node *node) {
    static LazyImport note_origin = {.module = ANOMALY_MODULE, .name = "_note_origin"};
    if (anomaly_mode.enabled && !node_leaf(node) &&
        !succeeded(lazy_call(&note_origin, "(O)", node)))
        return false;
    PyObject *hooks = Py_XNewRef(saved_value_hooks);
    bool ok =
        !hooks || pack_saved_values(node, PyTuple_GET_ITEM(hooks, 0), PyTuple_GET_ITEM(hooks, 1));
    Py_XDECREF(hooks);
    return ok;
}

bool watch_begin(Watch *watch) {
    PyObject *nodes = PyList_New(0);
    if (!nodes)
        return false;
    PyObject_GC_UnTrack(nodes); /* so that Python cannot come by it */
    watch->outer_nodes = new_nodes;
    new_nodes = nodes;
    return true;
}

PyObject *watch_end(Watch *watch, PyObject *result) {
    PyObject *nodes = new_nodes;
    new_nodes = watch->outer_nodes;
    for (Py_ssize_t i = 0; result && i < PyList_GET_SIZE(nodes); i++) {
        PyObject *node = PyList_GET_ITEM(nodes, i);
        if (Py_REFCNT(node) > 1 && !watch_node((Node *)node))
            Py_CLEAR(result);
    }
    Py_DECREF(nodes);
    return result;
}

bool check_no_nan(Node *node, Variable *const *grads) {
    static LazyImport check = {.module = ANOMALY_MODULE, .name = "_check_no_nan"};
    for (int i = 0; i < node->edge_count; i++)
        if (grads[i] && !succeeded(lazy_call(&check, "(OiO)", node, i, grads[i])))
            return false;
    return true;
}

void explain_failure(Node *node) {
    static LazyImport explain = {.module = ANOMALY_MODULE, .name = "_explain_failure"};
    PyObject *type, *exception, *traceback;
    PyErr_Fetch(&type, &exception, &traceback);
    Py_XDECREF(lazy_call(&explain, "(O)", node));
    PyErr_Restore(type, exception, traceback);
}
