/* Adding an op to the graph. */
#pragma once

#include "graph/history.h"

static inline bool should_record(Variable *const *inputs, Py_ssize_t count) {
    for (Py_ssize_t i = 0; i < count; i++)
        if (variable_requires_grad(inputs[i]))
            return !grad_mode_off;
    return false;
}

/* Brings a view's grad_fn up to date with in-place ops on its base. */
bool refresh_history(Variable *variable);

/* Where the Variable's gradient goes: a new reference, or a NULL node if it needs none. */
bool gradient_edge(Variable *variable, Edge *edge);

/* A sealed node with edges to the inputs. Its outputs are yet to be described. */
Node *node_for_inputs(const Derivative *derivative, Variable *const *inputs, Py_ssize_t count,
                      Py_ssize_t output_count);

/* Makes a fresh result an output of the node. */
bool attach_output(Node *node, uint32_t output_nr, Variable *result);

/* If the op should be recorded, gives the fresh *result a node and returns it (borrowed), for the
 * caller to add settings and saved values. Otherwise returns NULL. On failure it also releases and
 * clears *result, and a NULL *result passes through, so the caller just returns *result. */
Node *record_now(const Derivative *derivative, Variable **result, Variable *const *inputs,
                 Py_ssize_t count);

static inline Node *record(const Derivative *derivative, Variable **result, Variable *const *inputs,
                           Py_ssize_t count) {
    if (!*result || !should_record(inputs, count))
        return NULL;
    return record_now(derivative, result, inputs, count);
}

/* The whole of recording, for an op with one input and nothing to remember. Consumes `result`. */
static inline Variable *recorded(const Derivative *derivative, Variable *result, Variable *input) {
    record(derivative, &result, &input, 1);
    return result;
}

/* As node_save_result, but failing as `record` does. */
static inline void save_result(Node *node, int slot, Variable **result) {
    if (!node_save_result(node, slot, *result))
        Py_CLEAR(*result);
}

/* Puts one of an op's several views in its fresh tuple. Consumes the view, which may be NULL. The
 * node is NULL if the op is not recorded. */
static inline bool add_piece(PyObject *pieces, int64_t position, Variable *view, Node *node) {
    PyTuple_SET_ITEM(pieces, position, (PyObject *)view);
    if (!view || (node && !attach_output(node, (uint32_t)position, view)))
        return false;
    view->flags |= VIEW_AMONG_MANY;
    return true;
}
