/* The steps around a vjp, and the short path that they make for a node without extras. They are
 * inline, since the engine spends most of its time here. */
#pragma once

#include "autograd/accumulate.h"
#include "autograd/evaluate.h"
#include "autograd/saved.h"
#include "ops/views/region.h"

/* Consumes a value, which may be NULL, and locks it for the derivative. */
static inline bool hold_saved(Backward *b, int slot, Variable *value) {
    if (LIKELY(value && variable_lock_layout(value)))
        return (b->saved[slot] = value);
    Py_XDECREF(value);
    return false;
}

ALWAYS_INLINE bool unpack_slots(Backward *b) {
    Node *node = b->node;
    for (int slot = 0; slot < SAVED_SLOTS; slot++) {
        if (UNLIKELY(node->freed_saved))
            return fail_saved_freed(node);
        const Saved *saved = &node->saved[slot];
        if (saved->value && !hold_saved(b, slot, unpack_value(node, saved, 0, b->create_graph)))
            return false;
    }
    return true;
}

ALWAYS_INLINE void release_saved(Backward *b) {
    for (int slot = 0; slot < SAVED_SLOTS; slot++) {
        if (b->saved[slot]) {
            variable_unlock_layout(b->saved[slot]);
            Py_DECREF(b->saved[slot]);
        }
    }
}

ALWAYS_INLINE void unlock_grads(Variable *const *grads, int count) {
    for (int i = 0; i < count; i++)
        if (grads[i])
            variable_unlock_layout(grads[i]);
}

/* Derivatives trust their gradients' shapes, and a hook can have changed one while it waited. */
ALWAYS_INLINE bool lock_grads(const Node *node, Variable *const *grads, int count) {
    for (int i = 0; i < count; i++) {
        if (!grads[i])
            continue;
        bool suits = gradient_suits(grads[i], &node->outputs[i]) ||
                     fail(PyExc_RuntimeError,
                          "the data of a gradient for %s was replaced on its way", node->op->name);
        if (!suits || !variable_lock_layout(grads[i])) {
            unlock_grads(grads, i);
            return false;
        }
    }
    return true;
}

ALWAYS_INLINE Variable *input_gradient(Backward *b, Edge edge) {
    b->temporary_count = 0;
    Variable *grad = b->node->op->vjp(b);
    for (int i = 0; i < b->temporary_count; i++)
        Py_XDECREF(b->temporaries[i]);
    if (grad && needs_conforming(grad, edge_output(&edge)))
        grad = conform_gradient(grad, edge_output(&edge));
    return grad;
}

/* edge_count if the pass needs no gradient from this node. */
static inline int first_wanted_input(const Node *node, const Pruning *pruning) {
    int first = 0;
    while (first < node->edge_count && !pruning_keeps(pruning, node->edges[first].node))
        first++;
    return first;
}

/* `count` is that of the node's outputs. On success the caller owes end_backward. */
ALWAYS_INLINE bool begin_backward(Backward *b, Node *node, Variable *const *grads, int count) {
    if (UNLIKELY(!lock_grads(node, grads, count)))
        return false;
    b->node = node;
    b->grads = grads;
    b->grad = grads[0];
    b->params = node->params;
    b->create_graph = !grad_mode_off || in_forward_mode();
    b->is_last_use = false;
    for (int slot = 0; slot < SAVED_SLOTS; slot++)
        b->saved[slot] = NULL;
    return true;
}

ALWAYS_INLINE void end_backward(Backward *b, int count) {
    release_saved(b);
    unlock_grads(b->grads, count);
}

bool node_saves_complex(const Node *node);

/* Whether the gradient of a view's node went straight into one that waits for its source. */
bool add_part_to_waiting(Backward *b, TaskQueue *queue);

ALWAYS_INLINE bool send_input_gradients(Backward *b, int first, const Pruning *pruning,
                                        TaskQueue *queue) {
    const Edge *edges = b->node->edges;
    const int count = b->node->edge_count;
    for (int i = first; i < count; i++) {
        const Edge edge = edges[i];
        if (i != first && !pruning_keeps(pruning, edge.node))
            continue;
        b->input = i;
        /* Looking one edge ahead is enough for the ops that write over their gradient. */
        b->is_last_use = i + 1 == count || (i + 2 == count && !edges[i + 1].node);
        Variable *grad = input_gradient(b, edge);
        if (UNLIKELY(!grad || !queue_send(queue, edge, grad)))
            return false;
    }
    return true;
}

/* evaluate_any_node, for a node that has no extras and has been sent a gradient. */
ALWAYS_INLINE bool evaluate_plain_node(Task *task, Variable *const *grads, int output_count,
                                       const Pruning *pruning, bool retain_graph,
                                       TaskQueue *queue) {
    Node *node = task->node;
    if (UNLIKELY(dtype_is_complex(node->outputs->dtype)) && node_saves_complex(node))
        return evaluate_any_node(task, pruning, retain_graph, queue);
    const int first = first_wanted_input(node, pruning);
    if (first == node->edge_count)
        return true;
    Backward b;
    if (!begin_backward(&b, node, grads, output_count))
        return false;
    if (node->op->vjp == region_read_vjp) {
        const bool added = add_part_to_waiting(&b, queue);
        if (added || PyErr_Occurred()) {
            end_backward(&b, output_count);
            return added;
        }
    }
    const bool ok = unpack_slots(&b) && send_input_gradients(&b, first, pruning, queue);
    end_backward(&b, output_count);
    if (LIKELY(ok) && !retain_graph)
        node_free_saved(node);
    return ok;
}
