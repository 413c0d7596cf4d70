/* Python's switches for the modes of autograd. varlib/autograd wraps them in context managers. */
#include "bindings/slots.h"

#include "autograd/growable.h"
#include "autograd/watch.h"
#include "graph/history.h"

static PyObject *fail_not_bool(const char *function, PyObject *value) {
    return PyErr_Format(PyExc_TypeError, "%s: expected a bool, not %s", function,
                        Py_TYPE(value)->tp_name);
}

static PyObject *is_grad_enabled(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(ignored)) {
    return PyBool_FromLong(!grad_mode_off);
}

static PyObject *swap_grad_mode(PyObject *Py_UNUSED(module), PyObject *mode) {
    if (!PyBool_Check(mode))
        return fail_not_bool("set_grad_enabled", mode);
    return PyBool_FromLong(set_grad_enabled(mode == Py_True && !in_inference_mode()));
}

static PyObject *is_inference_mode_enabled(PyObject *Py_UNUSED(module),
                                           PyObject *Py_UNUSED(ignored)) {
    return PyBool_FromLong(inference_mode_on);
}

static PyObject *swap_inference_mode(PyObject *Py_UNUSED(module), PyObject *mode) {
    if (!PyBool_Check(mode))
        return fail_not_bool("inference_mode", mode);
    bool previous = inference_mode_on;
    inference_mode_on = mode == Py_True;
    storage_watchers += inference_mode_on - previous;
    return PyBool_FromLong(previous);
}

static PyObject *get_anomaly_mode(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(ignored)) {
    return Py_BuildValue("(NN)", PyBool_FromLong(anomaly_mode.enabled),
                         PyBool_FromLong(anomaly_mode.checks_nan));
}

static PyObject *put_anomaly_mode(PyObject *Py_UNUSED(module), PyObject *args) {
    PyObject *enabled, *checks_nan;
    if (!PyArg_ParseTuple(args, "O!O!:set_detect_anomaly", &PyBool_Type, &enabled, &PyBool_Type,
                          &checks_nan))
        return NULL;
    set_anomaly_mode((AnomalyMode){enabled == Py_True, checks_nan == Py_True});
    Py_RETURN_NONE;
}

static PyObject *swap_saved_hooks(PyObject *Py_UNUSED(module), PyObject *hooks) {
    if (hooks != Py_None && !(PyTuple_Check(hooks) && PyTuple_GET_SIZE(hooks) == 2))
        return PyErr_Format(PyExc_TypeError, "saved_tensors_hooks: expected None or two hooks");
    PyObject *previous = swap_saved_value_hooks(hooks == Py_None ? NULL : Py_NewRef(hooks));
    return previous ? previous : Py_NewRef(Py_None);
}

/* The base of no_grad and enable_grad, whose classes give `_mode` and `_decorate`. Its objects have
 * no fields, so that a subclass can have any other base. Their state is in one list instead. */
typedef struct {
    const void *block;  /* never dereferenced: a block may die without having been left */
    const void *thread; /* the address of its own grad_mode_off */
    bool previous_mode;
} OpenBlock;

/* Oldest first. Threads and generators leave their blocks in any order. */
static OpenBlock first_open_blocks[16], *open_blocks = first_open_blocks;
static size_t open_count, open_capacity = COUNT_OF(first_open_blocks);

static PyObject *block_new(PyTypeObject *type, PyObject *args, PyObject *kwargs) {
    static char *keywords[] = {"function", NULL};
    PyObject *function = Py_None;
    if ((kwargs || PyTuple_GET_SIZE(args)) &&
        !PyArg_ParseTupleAndKeywords(args, kwargs, "|O", keywords, &function))
        return NULL;
    return function == Py_None
               ? type->tp_alloc(type, 0)
               : PyObject_CallMethod((PyObject *)type, "_decorate", "(O)", function);
}

static PyObject *block_enter(PyObject *object, PyObject *Py_UNUSED(ignored)) {
    static PyObject *name;
    if (!name && !(name = PyUnicode_InternFromString("_mode")))
        return NULL;
    PyObject *mode = PyObject_GetAttr(object, name);
    if (!mode)
        return NULL;
    bool enables = mode == Py_True && !in_inference_mode();
    Py_DECREF(mode);
    if (open_count == open_capacity) {
        OpenBlock *grown =
            grow_array(open_blocks, first_open_blocks, &open_capacity, sizeof(OpenBlock));
        if (!grown)
            return NULL;
        open_blocks = grown;
    }
    open_blocks[open_count++] = (OpenBlock){object, &grad_mode_off, set_grad_enabled(enables)};
    Py_RETURN_NONE;
}

/* One past the block's newest entry by this thread or else, as when a generator has moved between
 * threads, by any. 0 if there is none. */
static size_t find_entry(const void *block) {
    size_t by_any = 0;
    for (size_t next = open_count; next > 0; next--) {
        const OpenBlock *entry = &open_blocks[next - 1];
        if (entry->block == block && entry->thread == &grad_mode_off)
            return next;
        if (entry->block == block && !by_any)
            by_any = next;
    }
    return by_any;
}

static PyObject *block_exit(PyObject *object, PyObject *const *Py_UNUSED(exception),
                            Py_ssize_t Py_UNUSED(count)) {
    size_t next = find_entry(object);
    if (next == 0)
        return PyErr_Format(PyExc_RuntimeError, "%s: left without having been entered",
                            Py_TYPE(object)->tp_name);
    set_grad_enabled(open_blocks[next - 1].previous_mode && !in_inference_mode());
    for (; next < open_count; next++)
        open_blocks[next - 1] = open_blocks[next];
    open_count--;
    Py_RETURN_NONE;
}

PyTypeObject GradModeBlockType = {
    PyVarObject_HEAD_INIT(NULL, 0).tp_name = "varlib._varext._GradModeBlock",
    .tp_doc = "_GradModeBlock(function=None)\n--\n\nA block in which the grad mode is fixed.",
    .tp_basicsize = sizeof(PyObject),
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE,
    .tp_new = block_new,
    .tp_methods = (PyMethodDef[]){{"__enter__", block_enter, METH_NOARGS, NULL},
                                  {"__exit__", FAST_CALL(block_exit), NULL},
                                  {0}},
};

PyMethodDef mode_functions[] = {
    {"is_grad_enabled", is_grad_enabled, METH_NOARGS,
     "is_grad_enabled()\n--\n\nWhether this thread records ops."},
    {"is_inference_mode_enabled", is_inference_mode_enabled, METH_NOARGS,
     "is_inference_mode_enabled()\n--\n\nWhether this thread is in inference mode."},
    {"_swap_grad_mode", swap_grad_mode, METH_O, "Sets this thread's mode and returns the old one."},
    {"_swap_inference_mode", swap_inference_mode, METH_O,
     "Sets this thread's inference mode and returns the old one."},
    {"_anomaly_mode", get_anomaly_mode, METH_NOARGS, "(enabled, check_nan)"},
    {"_set_anomaly_mode", put_anomaly_mode, METH_VARARGS, "Takes enabled and check_nan."},
    {"_swap_saved_hooks", swap_saved_hooks, METH_O,
     "Sets this thread's (pack_hook, unpack_hook), or None, and returns the old setting."},
    {0},
};
