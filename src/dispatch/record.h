/* Adding an op to the graph. */
#pragma once

#include "graph/history.h"

static inline bool should_record(Variable *const *inputs, Py_ssize_t count) {
    for (Py_ssize_t i = 0; i < count; i++)
        if (variable_requires_grad(inputs[i]))
            return !grad_mode_off;
    return false;
}

/* Whether either mode of differentiation follows an op on these, so that it may take no shortcut.
 */
static inline bool is_differentiated(Variable *const *inputs, Py_ssize_t count) {
    return should_record(inputs, count) || any_has_tangent(inputs, count);
}

/* Brings a view's grad_fn up to date with in-place ops on its base. */
bool refresh_history(Variable *variable);

/* Where the Variable's gradient goes: a new reference, or a NULL node if it needs none. */
bool gradient_edge(Variable *variable, Edge *edge);

/* For `apply`. Each gives the fresh results a node, unless they are no floats or the op has no vjp.
 * It consumes them, and returns them or NULL. */
Variable *record_result(const Primitive *op, Variable *result, Variable *const *in,
                        Py_ssize_t count, const void *params);
PyObject *record_results(const Primitive *op, PyObject *tuple, Variable *x, const void *params);

/* A node for a Variable that exists already and is about to get it as its history, as after a
 * write. A new reference. */
Node *node_for_existing(const Primitive *op, Variable *output, Variable *const *in,
                        Py_ssize_t count, const void *params);

/* The node through which a view reads its base. ops/views/ provides it at start-up. */
extern Node *(*node_for_view)(Variable *view, Variable *base);
