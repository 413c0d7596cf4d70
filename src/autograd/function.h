/* Custom Functions: ops whose forward and backward are written in Python.
 *
 * The `ctx` that they see is the graph node itself. Its class is a Python subclass of ContextType,
 * one for each Function, so it has attributes of its own and stays out of the pool. */
#pragma once

#include "graph/history.h"

/* What forward can declare. Each is a tuple or NULL, and is let go of when forward is done. */
typedef enum { TO_SAVE, FOR_JVP, DIRTY, NON_DIFFERENTIABLE, DECLARATION_COUNT } Declaration;

/* The node has an edge for each argument that is a Variable, and its params say which those are.
 * It has an output for each of forward's results, Variable or not. */
typedef struct {
    Node node;
    Primitive op; /* only a name, which `name` keeps alive */
    PyObject *name;
    PyObject *needs_input_grad; /* a bool for each argument */
    PyObject *declared[DECLARATION_COUNT];
    bool *is_variable_output; /* from PyMem_Malloc */
    bool in_forward, in_jvp, skips_missing_grads;
    bool has_tangents;   /* an argument had one */
    bool in_pruned_pass; /* as backward starts: the pass wants only some gradients */
} Context;

extern PyTypeObject ContextType;

static inline bool is_custom_node(const Node *node) {
    return !node->op->vjp && !node->op->whole_vjp && !node_leaf(node);
}

/* A node with no edges or outputs yet. */
Context *context_new(PyTypeObject *type);

/* Calls forward(ctx, *args), or forward(*args) and setup_context(ctx, args, result) if that is not
 * None, and records the call. `context_class` is a subclass of ContextType, and `args` a tuple. */
PyObject *function_apply(PyTypeObject *context_class, PyObject *forward, PyObject *setup_context,
                         PyObject *args);

/* Calls backward with a gradient or NULL for each output. Fills in `results`, one for each edge,
 * which start as NULL and which the caller releases, on failure too. */
bool function_backward(Context *context, Variable *const *grads, Variable **results);

/* Type slots. */
void context_dealloc(PyObject *self);
int context_traverse(PyObject *self, visitproc visit, void *arg);
int context_clear(PyObject *self);
