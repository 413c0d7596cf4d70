#include "autograd/evaluate.h"

#include "autograd/accumulate.h"
#include "autograd/function.h"
#include "autograd/hooks.h"
#include "autograd/saved.h"
#include "autograd/stream_order.h"
#include "autograd/watch.h"
#include "ops/views/region.h"

const Pruning *pruning_of_whole_vjp;

/* Consumes a value, which may be NULL, and locks it for the derivative. */
static inline bool hold_saved(Backward *b, int slot, Variable *value) {
    if (LIKELY(value && variable_lock_layout(value)))
        return (b->saved[slot] = value);
    Py_XDECREF(value);
    return false;
}

static inline bool unpack_slots(Backward *b) {
    for (int slot = 0; slot < SAVED_SLOTS; slot++) {
        if (UNLIKELY(b->node->freed_saved))
            return fail_saved_freed(b->node);
        const Saved *saved = &b->node->saved[slot];
        if (saved->value && !hold_saved(b, slot, unpack_value(b->node, saved, 0, b->create_graph)))
            return false;
    }
    return true;
}

/* For a node whose values were saved under hooks. */
static bool unpack_kept_slots(Backward *b) {
    for (int slot = 0; slot < SAVED_SLOTS; slot++) {
        PyObject *value = unpack_kept(b->node, slot, b->create_graph);
        if (value == Py_None)
            Py_DECREF(value);
        else if (!hold_saved(b, slot, (Variable *)value))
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

static void unlock_grads(Variable *const *grads, int count) {
    for (int i = 0; i < count; i++)
        if (grads[i])
            variable_unlock_layout(grads[i]);
}

/* Derivatives trust their gradients' shapes, and a hook can have changed one while it waited. */
ALWAYS_INLINE bool lock_grads(const Node *node, Variable *const *grads) {
    for (int i = 0; i < node->output_count; i++) {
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

ALWAYS_INLINE Variable *input_gradient(Backward *b) {
    b->temporary_count = 0;
    Variable *grad = b->node->op->vjp(b);
    for (int i = 0; i < b->temporary_count; i++)
        Py_XDECREF(b->temporaries[i]);
    if (grad && needs_conforming(grad, input_info(b)))
        grad = conform_gradient(grad, input_info(b));
    return grad;
}

static OUT_OF_LINE bool saves_complex(const Node *node) {
    for (int slot = 0; slot < SAVED_SLOTS; slot++)
        if (node->saved[slot].value && dtype_is_complex(node->saved[slot].value->dtype))
            return true;
    return false;
}

/* edge_count if the pass needs no gradient from this node. */
static inline int first_wanted_input(const Node *node, const Pruning *pruning) {
    int first = 0;
    while (first < node->edge_count && !pruning_keeps(pruning, node->edges[first].node))
        first++;
    return first;
}

/* On success the caller owes end_backward. */
ALWAYS_INLINE bool begin_backward(Backward *b, Task *task) {
    b->node = task->node;
    b->grads = task_grads(task);
    b->grad = b->grads[0];
    b->params = task->node->params;
    b->create_graph = !grad_mode_off || in_forward_mode();
    for (int slot = 0; slot < SAVED_SLOTS; slot++)
        b->saved[slot] = NULL;
    return lock_grads(task->node, b->grads);
}

ALWAYS_INLINE void end_backward(Backward *b) {
    release_saved(b);
    unlock_grads(b->grads, b->node->output_count);
}

/* Whether the gradient of a view's node went straight into one that waits for its source. */
static OUT_OF_LINE bool add_part_to_waiting(Backward *b, TaskQueue *queue) {
    Edge edge = b->node->edges[0];
    Task *task = queue_find(queue, edge.node);
    Variable **total = task ? &task_grads(task)[edge.output_nr] : NULL;
    return total && *total && region_add_gradient(b, total);
}

bool evaluate_plain_node(Task *task, const Pruning *pruning, bool retain_graph, TaskQueue *queue) {
    Node *node = task->node;
    if (UNLIKELY(dtype_is_complex(node->outputs->dtype)) && saves_complex(node))
        return evaluate_any_node(task, pruning, retain_graph, queue);
    int first = first_wanted_input(node, pruning);
    if (first == node->edge_count)
        return true;
    Backward b;
    if (!begin_backward(&b, task))
        return false;
    if (node->op->vjp == region_read_vjp) {
        bool added = add_part_to_waiting(&b, queue);
        if (added || PyErr_Occurred()) {
            end_backward(&b);
            return added;
        }
    }
    bool ok = unpack_slots(&b);
    for (b.input = first; ok && b.input < node->edge_count; b.input++) {
        if (b.input == first || pruning_keeps(pruning, node->edges[b.input].node)) {
            Variable *grad = input_gradient(&b);
            ok = grad && queue_send(queue, node->edges[b.input], grad);
        }
    }
    end_backward(&b);
    if (ok && !retain_graph)
        node_free_saved(node);
    return ok;
}

/* The long way, on which all of a node's gradients are computed before any is sent. */

static bool run_vjps(Backward *b, const Pruning *pruning, Variable **results) {
    bool ok = true;
    for (b->input = 0; ok && b->input < b->node->edge_count; b->input++)
        if (pruning_keeps(pruning, b->node->edges[b->input].node))
            ok = (results[b->input] = input_gradient(b)) != NULL;
    return ok;
}

/* For a complex result. By PyTorch's convention the slope of a holomorphic op enters its gradient
 * as the conjugate. A vjp that has no complex value to work with has a real slope. */
static bool run_complex_vjps(Backward *b, const Pruning *pruning, Variable **results) {
    bool has_complex = false;
    for (int slot = 0; slot < SAVED_SLOTS; slot++)
        has_complex |= b->saved[slot] && dtype_is_complex(b->saved[slot]->dtype);
    b->create_graph |= has_complex;
    if (!has_complex || b->node->op->conjugates_itself || b->node->output_count > 1)
        return run_vjps(b, pruning, results);
    Variable *const *grads = b->grads;
    Variable *conjugate = op_conj(b->grad);
    if (!conjugate)
        return false;
    variable_lock_fitting_layout(b->grad = conjugate);
    b->grads = &b->grad;
    bool ok = run_vjps(b, pruning, results);
    b->grads = grads;
    variable_unlock_layout(conjugate);
    Py_DECREF(conjugate);
    for (int i = 0; ok && i < b->node->edge_count; i++) {
        if (results[i]) {
            Py_SETREF(results[i], op_conj(results[i]));
            ok = results[i] != NULL;
        }
    }
    return ok;
}

static bool compute_gradients(Task *task, const Pruning *pruning, Variable **results) {
    Node *node = task->node;
    if (is_custom_node(node)) {
        ((Context *)node)->in_pruned_pass = pruning->oldest > 0;
        return function_backward((Context *)node, task_grads(task), results);
    }
    if (!task_has_gradient(task))
        return true;
    if (node->op->whole_vjp) {
        pruning_of_whole_vjp = pruning;
        return node->op->whole_vjp(node, task_grads(task), results);
    }
    Backward b;
    if (!begin_backward(&b, task))
        return false;
    bool ok = node->extras && node->extras->kept ? unpack_kept_slots(&b) : unpack_slots(&b);
    ok = ok && (dtype_is_complex(node->outputs->dtype) ? run_complex_vjps : run_vjps)(&b, pruning,
                                                                                      results);
    end_backward(&b);
    return ok;
}

static bool send_gradients(const Node *node, const Pruning *pruning, Variable **results,
                           TaskQueue *queue) {
    for (int i = 0; i < node->edge_count; i++) {
        Variable *grad = results[i];
        if (!pruning_keeps(pruning, node->edges[i].node))
            continue;
        results[i] = NULL;
        if (!(grad ? send_gradient : queue_send)(queue, node->edges[i], grad))
            return false;
    }
    return true;
}

/* Of the nodes that such a one stands for, some have not run, and a later pass may need them. */
static bool has_run_in_part(const Node *node, const Pruning *pruning) {
    for (int i = 0; node->op->whole_vjp && i < node->edge_count; i++)
        if (node->edges[i].node && !pruning_keeps(pruning, node->edges[i].node))
            return true;
    return false;
}

bool evaluate_any_node(Task *task, const Pruning *pruning, bool retain_graph, TaskQueue *queue) {
    Node *node = task->node;
    if (first_wanted_input(node, pruning) == node->edge_count)
        return true;
    Variable **results = PyMem_Calloc(node->edge_count, sizeof(Variable *));
    if (!results)
        return PyErr_NoMemory();
    bool checks_nan = anomaly_mode.enabled && anomaly_mode.checks_nan;
    bool ok = run_pre_hooks(node, task_grads(task)) && compute_gradients(task, pruning, results) &&
              run_post_hooks(node, results, task_grads(task)) &&
              (!checks_nan || check_no_nan(node, results)) &&
              send_gradients(node, pruning, results, queue);
    if (!ok && anomaly_mode.enabled)
        explain_failure(node);
    for (int i = 0; i < node->edge_count; i++)
        Py_XDECREF(results[i]);
    PyMem_Free(results);
    if (ok && !retain_graph && !has_run_in_part(node, pruning)) {
        node_free_saved(node);
        if (node->extras)
            extras_free_kept(node);
    }
    return ok;
}
