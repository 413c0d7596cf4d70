/* Giving saved values back, and passing them through pack and unpack hooks. */
#pragma once

#include "graph/history.h"
#include "graph/node_extras.h"

/* Each raises, and returns NULL. */
void *fail_saved_changed(const Node *node, const Saved *saved);
void *fail_saved_detached(const Node *node);
void *fail_saved_freed(const Node *node);

/* An alias of a saved result that has its history again. */
Variable *linked_result(Node *node, Variable *value, uint32_t output_nr);

/* A new reference to the value, unless it has changed since it was saved. With `linked`, a saved
 * result comes from the node again, so that higher derivatives flow through it. */
static inline Variable *unpack_value(Node *node, const Saved *saved, uint32_t output_nr,
                                     bool linked) {
    Variable *value = saved->value;
    if (UNLIKELY(value->version->value != saved->version ||
                 value->shape_stamp != saved->shape_stamp))
        return fail_saved_changed(node, saved);
    if (linked && UNLIKELY(saved->had_history && !value->grad_fn && !grad_mode_off))
        return fail_saved_detached(node);
    return linked && saved->is_result ? linked_result(node, value, output_nr)
                                      : (Variable *)Py_NewRef(value);
}

/* As unpack_value, for one of the node's kept values. Gives None for an empty place. */
PyObject *unpack_kept(Node *node, Py_ssize_t position, bool linked);

/* Replaces each of a finished node's saved values with what `pack_hook` makes of it. */
bool pack_saved_values(Node *node, PyObject *pack_hook, PyObject *unpack_hook);
