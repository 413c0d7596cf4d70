/* What Python sees of a graph node. */
#include "bindings/slots.h"

#include "graph/node_extras.h"
#include "interop/python_module.h"

/* A static subtype of Node that differs only in name, and lasts for the life of the process. */
static PyTypeObject *new_named_type(const char *name) {
    PyTypeObject *type = PyMem_RawMalloc(sizeof *type);
    if (!type)
        return (PyTypeObject *)PyErr_NoMemory();
    *type = (PyTypeObject){
        PyVarObject_HEAD_INIT(NULL, 0).tp_name = name,
        .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_DISALLOW_INSTANTIATION,
        .tp_base = &NodeType,
    };
    return PyType_Ready(type) == 0 ? type : NULL;
}

static PyTypeObject *named_type(const char *name) {
    static PyObject *types_by_name;
    if (!types_by_name && !(types_by_name = PyDict_New()))
        return NULL;
    PyObject *key = PyUnicode_FromString(name);
    PyObject *type = key ? PyDict_GetItemWithError(types_by_name, key) : NULL;
    if (!type && !PyErr_Occurred() && (type = (PyObject *)new_named_type(name)))
        type = PyDict_SetDefault(types_by_name, key, type);
    Py_XDECREF(key);
    return (PyTypeObject *)type;
}

/* A node takes the type of its op's name only when Python first sees it, so recording pays nothing.
 * The pool sets the plain type again on reuse. */
PyObject *node_for_python(Node *node) {
    if (!node)
        Py_RETURN_NONE;
    Py_INCREF(node);
    if (Py_IS_TYPE(node, &NodeType)) {
        PyTypeObject *type = named_type(node->op->name);
        if (type)
            Py_SET_TYPE(node, type);
        else
            Py_CLEAR(node);
    }
    return (PyObject *)node;
}

bool check_creator(PyObject *object) {
    if (!PyObject_TypeCheck(object, &NodeType))
        return fail(PyExc_TypeError, "the creator must be None or a graph node, not %s",
                    Py_TYPE(object)->tp_name);
    const Node *node = (Node *)object;
    return (node->sequence && node->output_count && dtype_is_inexact(node->outputs[0].dtype)) ||
           fail(PyExc_RuntimeError, "%s has no first output that could take a gradient",
                node->op->name);
}

PyObject *node_repr(PyObject *self) {
    return PyUnicode_FromFormat("<%s object at %p>", ((Node *)self)->op->name, self);
}

static PyObject *node_name(PyObject *self, PyObject *Py_UNUSED(ignored)) {
    return PyUnicode_FromString(((Node *)self)->op->name);
}

PyObject *add_hook(PyObject *hooks, PyObject *hook) {
    static LazyImport helper = {.module = "varlib._core.hooks", .name = "add_hook"};
    return hooks ? lazy_call(&helper, "(OO)", hooks, hook) : NULL;
}

static PyObject *register_hook(PyObject *self, PyObject *hook) {
    return add_hook(node_dict((Node *)self, POST_HOOKS), hook);
}

static PyObject *register_prehook(PyObject *self, PyObject *hook) {
    return add_hook(node_dict((Node *)self, PRE_HOOKS), hook);
}

PyMethodDef node_methods[] = {
    {"name", node_name, METH_NOARGS, "name($self)\n--\n\nThe name of the op's derivative."},
    {"register_hook", register_hook, METH_O,
     "register_hook($self, hook, /)\n--\n\nCalls hook(grad_inputs, grad_outputs) after the node "
     "has run. A result other than None replaces grad_inputs. Returns a handle with remove()."},
    {"register_prehook", register_prehook, METH_O,
     "register_prehook($self, hook, /)\n--\n\nCalls hook(grad_outputs) before the node runs. A "
     "result other than None replaces grad_outputs. Returns a handle with remove()."},
    {0},
};

static PyObject *get_next_functions(PyObject *self, void *Py_UNUSED(closure)) {
    const Node *node = (Node *)self;
    PyObject *pairs = PyTuple_New(node->edge_count);
    for (Py_ssize_t i = 0; pairs && i < PyTuple_GET_SIZE(pairs); i++) {
        Edge edge = node->edges[i];
        PyObject *pair =
            Py_BuildValue("(NI)", node_for_python(edge.node), edge.node ? edge.output_nr : 0);
        PyTuple_SET_ITEM(pairs, i, pair);
        if (!pair)
            Py_CLEAR(pairs);
    }
    return pairs;
}

static PyObject *get_metadata(PyObject *self, void *Py_UNUSED(closure)) {
    return Py_XNewRef(node_dict((Node *)self, METADATA));
}

static PyObject *get_variable(PyObject *self, void *Py_UNUSED(closure)) {
    const Node *node = (Node *)self;
    if (node_leaf(node))
        return Py_NewRef(node_leaf(node));
    return PyErr_Format(PyExc_AttributeError, "'%s' object has no attribute 'variable'",
                        node->op->name);
}

PyGetSetDef node_getset[] = {
    {"next_functions", get_next_functions, NULL,
     "For each input, the node that its gradient goes to, or None, and which output it was.", NULL},
    {"metadata", get_metadata, NULL, "A dict for anything that should stay with the node.", NULL},
    {"variable", get_variable, NULL, "The leaf of an AccumulateGrad node.", NULL},
    {0},
};
