/* What Python sees of a custom Function's ctx, and the way into applying one. */
#include "bindings/slots.h"

#include "autograd/function.h"
#include "autograd/saved.h"
#include "interop/python_module.h"
#include "ops/common/vjp.h"

static PyObject *declare(PyObject *object, PyObject *args, Declaration what, const char *method) {
    Context *self = (Context *)object;
    const bool is_saved = what == TO_SAVE || what == FOR_JVP;
    if (!self->in_forward)
        return PyErr_Format(PyExc_RuntimeError, "%s: only forward or setup_context can call this",
                            method);
    for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(args); i++) {
        PyObject *arg = PyTuple_GET_ITEM(args, i);
        if (!is_variable(arg) && !(is_saved && arg == Py_None))
            return PyErr_Format(is_saved ? PyExc_TypeError : PyExc_RuntimeError,
                                "%s: argument %zd must be a Variable, not %s", method, i,
                                Py_TYPE(arg)->tp_name);
    }
    Py_XSETREF(self->declared[what], Py_NewRef(args));
    Py_RETURN_NONE;
}

static PyObject *save_for_backward(PyObject *self, PyObject *args) {
    return declare(self, args, TO_SAVE, "save_for_backward");
}

static PyObject *save_for_forward(PyObject *self, PyObject *args) {
    return declare(self, args, FOR_JVP, "save_for_forward");
}

static PyObject *mark_dirty(PyObject *self, PyObject *args) {
    return declare(self, args, DIRTY, "mark_dirty");
}

static PyObject *mark_non_differentiable(PyObject *self, PyObject *args) {
    return declare(self, args, NON_DIFFERENTIABLE, "mark_non_differentiable");
}

static PyObject *set_materialize_grads(PyObject *self, PyObject *args, PyObject *kwargs) {
    PyObject *value;
    if (!PyArg_ParseTupleAndKeywords(args, kwargs, "O!:set_materialize_grads",
                                     (char *[]){"value", NULL}, &PyBool_Type, &value))
        return NULL;
    ((Context *)self)->skips_missing_grads = value == Py_False;
    Py_RETURN_NONE;
}

/* Zeros whose gradients go where those of forward's arguments do. */
static PyObject *input_stand_ins(PyObject *self, PyObject *Py_UNUSED(ignored)) {
    const Node *node = (Node *)self;
    PyObject *stand_ins = PyList_New(0);
    for (int i = 0; stand_ins && i < node->edge_count; i++) {
        Edge edge = node->edges[i];
        if (!edge.node)
            continue;
        Variable *zeros = zeros_for(edge_output(&edge));
        if (zeros)
            variable_set_history(zeros, edge.node, edge.output_nr);
        if (!zeros || PyList_Append(stand_ins, (PyObject *)zeros) < 0)
            Py_CLEAR(stand_ins);
        Py_XDECREF(zeros);
    }
    return stand_ins;
}

PyMethodDef context_methods[] = {
    {"_input_stand_ins", input_stand_ins, METH_NOARGS, NULL},
    {"save_for_backward", save_for_backward, METH_VARARGS,
     "save_for_backward($self, /, *tensors)\n--\n\nKeeps Variables or None for saved_tensors."},
    {"save_for_forward", save_for_forward, METH_VARARGS,
     "save_for_forward($self, /, *tensors)\n--\n\nKeeps Variables or None for the saved_tensors of "
     "jvp."},
    {"mark_dirty", mark_dirty, METH_VARARGS,
     "mark_dirty($self, /, *tensors)\n--\n\nDeclares the arguments that forward wrote to."},
    {"mark_non_differentiable", mark_non_differentiable, METH_VARARGS,
     "mark_non_differentiable($self, /, *tensors)\n--\n\nDeclares results with no gradient."},
    {"set_materialize_grads", (PyCFunction)(void (*)(void))set_materialize_grads,
     METH_VARARGS | METH_KEYWORDS,
     "set_materialize_grads($self, /, value)\n--\n\nWhether backward gets zeros, or None, for a "
     "result that no gradient reached."},
    {0},
};

static PyObject *get_saved_for_forward(PyObject *self, void *Py_UNUSED(closure)) {
    PyObject *for_jvp = ((Context *)self)->declared[FOR_JVP];
    return for_jvp ? Py_NewRef(for_jvp) : PyTuple_New(0);
}

static PyObject *get_saved_tensors(PyObject *self, void *Py_UNUSED(closure)) {
    if (((Context *)self)->in_jvp)
        return get_saved_for_forward(self, NULL);
    Node *node = (Node *)self;
    PyObject *values = PyTuple_New(node->extras ? node->extras->kept_count : 0);
    for (Py_ssize_t i = 0; values && i < PyTuple_GET_SIZE(values); i++) {
        PyObject *value = unpack_kept(node, i, true);
        PyTuple_SET_ITEM(values, i, value);
        if (!value)
            Py_CLEAR(values);
    }
    return values ? values : name_error("saved_tensors");
}

static PyObject *get_needs_input_grad(PyObject *self, void *Py_UNUSED(closure)) {
    PyObject *needs = ((Context *)self)->needs_input_grad;
    return needs ? Py_NewRef(needs) : PyTuple_New(0);
}

static PyObject *get_in_pruned_pass(PyObject *self, void *Py_UNUSED(closure)) {
    return PyBool_FromLong(((Context *)self)->in_pruned_pass);
}

static PyObject *get_has_tangents(PyObject *self, void *Py_UNUSED(closure)) {
    return PyBool_FromLong(((Context *)self)->has_tangents);
}

PyGetSetDef context_getset[] = {
    {"_has_tangents", get_has_tangents, NULL, "Whether an argument of forward had a tangent.",
     NULL},
    {"_in_pruned_pass", get_in_pruned_pass, NULL, "Whether backward is for chosen inputs.", NULL},
    {"saved_tensors", get_saved_tensors, NULL, "What forward passed to save_for_backward.", NULL},
    {"saved_for_forward", get_saved_for_forward, NULL,
     "What forward passed to save_for_forward, until jvp has run.", NULL},
    {"needs_input_grad", get_needs_input_grad, NULL,
     "For each argument of forward, whether it requires grad.", NULL},
    {0},
};

/* Applying a Function. */

static bool is_context_class(PyObject *object) {
    return object && PyType_Check(object) && object != (PyObject *)&ContextType &&
           PyType_IsSubtype((PyTypeObject *)object, &ContextType);
}

static PyObject *apply_function(PyObject *Py_UNUSED(module), PyObject *const *args,
                                Py_ssize_t count) {
    if (count != 4 || !is_context_class(args[0]) || !PyTuple_Check(args[3]))
        return PyErr_Format(PyExc_TypeError, "apply: expected a subclass of Context, forward, "
                                             "setup_context and a tuple of arguments");
    PyObject *result = function_apply((PyTypeObject *)args[0], args[1], args[2], args[3]);
    return result ? result : name_error("apply");
}

enum { BACKWARD_CLASS, FORWARD, SETUP_CONTEXT, VMAP, APPLY_IN_FULL, NAME_COUNT };
static PyObject *names[NAME_COUNT];

static bool intern_names(void) {
    static const char *const texts[] = {"_backward_cls", "forward", "setup_context", "vmap",
                                        "_apply_in_full"};
    for (int i = 0; i < NAME_COUNT; i++)
        if (!names[i] && !(names[i] = PyUnicode_InternFromString(texts[i])))
            return false;
    return true;
}

/* Borrowed, or NULL. Unlike getattr, this runs no descriptor. */
static PyObject *member_of(PyObject *class, int name) {
    return _PyType_Lookup((PyTypeObject *)class, names[name]);
}

/* Whether it has no defaults, which setup_context would have to be shown, and wraps nothing. */
static bool is_bare_function(PyObject *object) {
    const PyFunctionObject *function = (PyFunctionObject *)object;
    return PyFunction_Check(object) && !function->func_defaults &&
           !(function->func_dict && PyDict_GET_SIZE(function->func_dict));
}

/* Gives NULL with no exception for a call that is not of the usual kind. */
static PyObject *apply_usual(PyObject *class, PyObject *const *args, Py_ssize_t count) {
    static LazyImport base = {.module = "varlib.autograd.function", .name = "Function"};
    if (!lazy_import(&base) || !PyType_Check(base.value) || !PyType_Check(class) ||
        member_of(class, VMAP) != member_of(base.value, VMAP) ||
        !is_context_class(member_of(class, BACKWARD_CLASS)))
        return NULL;
    const bool takes_ctx = member_of(class, SETUP_CONTEXT) == member_of(base.value, SETUP_CONTEXT);
    PyObject *context_class = Py_NewRef(member_of(class, BACKWARD_CLASS));
    PyObject *forward = PyObject_GetAttr(class, names[FORWARD]);
    PyObject *setup_context = !forward    ? NULL
                              : takes_ctx ? Py_NewRef(Py_None)
                              : is_bare_function(forward)
                                  ? PyObject_GetAttr(class, names[SETUP_CONTEXT])
                                  : NULL;
    PyObject *packed = setup_context ? PyTuple_New(count) : NULL, *result = NULL;
    for (Py_ssize_t i = 0; packed && i < count; i++)
        PyTuple_SET_ITEM(packed, i, Py_NewRef(args[i]));
    if (packed &&
        !(result = function_apply((PyTypeObject *)context_class, forward, setup_context, packed)))
        name_error("apply");
    Py_XDECREF(packed);
    Py_XDECREF(setup_context);
    Py_XDECREF(forward);
    Py_DECREF(context_class);
    return result;
}

/* Function.apply. A Mode sees only what Python looks up. */
static PyObject *apply_class(PyObject *Py_UNUSED(module), PyObject *const *args, Py_ssize_t count,
                             PyObject *keywords) {
    if (count == 0)
        return PyErr_Format(PyExc_TypeError, "apply: expected a subclass of Function");
    if (UNLIKELY(!names[APPLY_IN_FULL]) && !intern_names())
        return NULL;
    PyObject *result = keywords || has_mode() ? NULL : apply_usual(args[0], args + 1, count - 1);
    return result || PyErr_Occurred()
               ? result
               : PyObject_VectorcallMethod(names[APPLY_IN_FULL], args, count, keywords);
}

PyMethodDef context_functions[] = {
    {"_apply_function", (PyCFunction)(void (*)(void))apply_function, METH_FASTCALL,
     "Runs and records a custom Function."},
    {"_apply_class", FAST_CALL(apply_class) | METH_KEYWORDS,
     "_apply_class(cls, /, *args, **kwargs)\n--\n\n"
     "Run forward, and record it so that the backward pass calls backward."},
    {0},
};
