/* Giving saved values back, and passing them through pack and unpack hooks. */
#pragma once

#include "graph/history.h"
#include "graph/node_extras.h"

/* Each raises, and returns NULL. */
void *fail_saved_changed(const Node *node, const Saved *saved);
void *fail_saved_detached(const Node *node);
void *fail_saved_freed(const Node *node);

/* Where a result that the node saved comes from. If it was written to a view, that is the view's
 * node, which leads here through the base, unless it is dead or waiting to be freed. */
static inline Node *origin_of_result(Node *node, uint32_t output_nr) {
    Node *of_view = node->extras && output_nr == 0 ? node->extras->partner : NULL;
    return of_view && Py_REFCNT(of_view) > 0 ? of_view : node;
}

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
    Py_INCREF(value);
    if (linked && saved->is_result) {
        Py_SETREF(value, variable_alias(value));
        if (value)
            variable_set_history(value, origin_of_result(node, output_nr), output_nr);
    }
    return value;
}

/* As unpack_value, for one of the node's kept values. Gives None for an empty place. */
PyObject *unpack_kept(Node *node, Py_ssize_t position, bool linked);

/* Replaces each of a finished node's saved values with what `pack_hook` makes of it. */
bool pack_saved_values(Node *node, PyObject *pack_hook, PyObject *unpack_hook);
