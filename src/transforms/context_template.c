/* The part of a GraphTemplate that only the nodes of custom Functions have. */
#include "autograd/function.h"
#include "transforms/graph_template.h"
#include "variable/device_object.h"
#include "variable/dtype_object.h"
#include "variable/size_object.h"

#define MOST_TUPLE_DEPTH 4

/* Describing. */

/* Whether every replay's ctx can share the object. */
static bool is_immutable(PyObject *value, int depth) {
    const PyTypeObject *type = Py_TYPE(value);
    const bool is_known = value == Py_None || type == &PyBool_Type || type == &PyLong_Type ||
                          type == &PyFloat_Type || type == &PyComplex_Type ||
                          type == &PyUnicode_Type || type == &DTypeType || type == &DeviceType ||
                          type == &SizeType;
    if (is_known || !PyTuple_CheckExact(value) || depth == MOST_TUPLE_DEPTH)
        return is_known;
    for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(value); i++)
        if (!is_immutable(PyTuple_GET_ITEM(value, i), depth + 1))
            return false;
    return true;
}

static bool describe_attributes(Recorder *recorder, Node *node, ContextTemplate *template,
                                PyObject *variables) {
    PyObject *dict = PyObject_GenericGetDict((PyObject *)node, NULL), *name, *value;
    PyObject *all = template->attributes = dict ? PyTuple_New(2 * PyDict_GET_SIZE(dict)) : NULL;
    bool ok = allocated(recorder, all);
    for (Py_ssize_t at = 0, i = 0; ok && PyDict_Next(dict, &at, &name, &value); i += 2) {
        const bool is_saved = is_variable(value);
        PyTuple_SET_ITEM(all, i, Py_NewRef(name));
        PyTuple_SET_ITEM(all, i + 1, Py_NewRef(is_saved ? Py_Ellipsis : value));
        ok = is_saved
                 ? allocated(recorder, PyList_Append(variables, value) == 0)
                 : is_immutable(value, 0) ||
                       refuse(recorder,
                              "a custom Function keeps a mutable object or a function in its ctx");
    }
    ok = ok && keep_object(recorder, all);
    Py_XDECREF(dict);
    Py_XDECREF(all);
    return ok;
}

static bool is_own_op(PyTypeObject *type) {
    static const char package[] = "varlib._composed.";
    PyObject *module = PyDict_GetItemString(type->tp_dict, "__module__");
    const char *name = module && PyUnicode_Check(module) ? PyUnicode_AsUTF8(module) : NULL;
    return name && strncmp(name, package, sizeof package - 1) == 0;
}

PyObject *describe_context(Recorder *recorder, Node *node, NodeTemplate *template) {
    const Context *context = (Context *)node;
    ContextTemplate own = {
        Py_TYPE(node),
        context->needs_input_grad,
        keep_bytes(recorder, context->is_variable_output, node->output_count * sizeof(bool)),
        context->skips_missing_grads,
        is_own_op(Py_TYPE(node)),
        (int32_t)node->extras->kept_count};
    const Primitive named = {keep_bytes(recorder, node->op->name, strlen(node->op->name) + 1)};
    template->op = keep_bytes(recorder, &named, sizeof named);
    PyObject *variables = hidden_list();
    const bool ok = allocated(recorder, variables) && recorder->is_listening &&
                    keep_object(recorder, own.type) &&
                    keep_object(recorder, own.needs_input_grad) &&
                    describe_attributes(recorder, node, &own, variables) &&
                    (template->context = keep_bytes(recorder, &own, sizeof own));
    if (!ok)
        Py_CLEAR(variables);
    return variables;
}

/* Rebuilding. */

Node *context_like(const NodeTemplate *template) {
    const ContextTemplate *own = template->context;
    Context *context = context_new(own->type);
    if (!context)
        return NULL;
    Py_XSETREF(context->needs_input_grad, Py_NewRef(own->needs_input_grad));
    context->skips_missing_grads = own->skips_missing_grads;
    const size_t nbytes = template->output_count * sizeof(bool);
    if (!((context->is_variable_output = PyMem_Malloc(nbytes)) || PyErr_NoMemory()) ||
        !node_set_edge_count(&context->node, template->edge_count) ||
        !node_set_output_count(&context->node, template->output_count)) {
        Py_DECREF(context);
        return NULL;
    }
    memcpy(context->is_variable_output, own->is_variable_output, nbytes);
    return &context->node;
}

bool fill_context(Node *node, const NodeTemplate *template, Saved *values) {
    const ContextTemplate *own = template->context;
    KeptValue *kept = own->kept_count ? node_reserve_kept(node, own->kept_count) : NULL;
    bool ok = kept || !own->kept_count;
    for (int32_t i = 0; ok && i < own->kept_count; i++) {
        kept[i] = (KeptValue){values[i], template->saved[i].output_nr};
        values[i].value = NULL;
    }
    const Saved *next = values + own->kept_count;
    for (Py_ssize_t i = 0; ok && i < PyTuple_GET_SIZE(own->attributes); i += 2) {
        PyObject *value = PyTuple_GET_ITEM(own->attributes, i + 1);
        ok = PyObject_GenericSetAttr((PyObject *)node, PyTuple_GET_ITEM(own->attributes, i),
                                     value == Py_Ellipsis ? (PyObject *)next++->value : value) == 0;
    }
    return ok;
}
