#include "autograd/evaluate.h"

#include "autograd/accumulate.h"
#include "autograd/function.h"
#include "autograd/hooks.h"
#include "autograd/plain_node.h"
#include "autograd/stream_order.h"
#include "autograd/watch.h"

const Pruning *pruning_of_whole_vjp;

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

bool node_saves_complex(const Node *node) {
    for (int slot = 0; slot < SAVED_SLOTS; slot++)
        if (node->saved[slot].value && dtype_is_complex(node->saved[slot].value->dtype))
            return true;
    return false;
}

bool add_part_to_waiting(Backward *b, TaskQueue *queue) {
    Edge edge = b->node->edges[0];
    Task *task = queue_find(queue, edge.node);
    Variable **total = task ? &task_grads(task)[edge.output_nr] : NULL;
    return total && *total && region_add_gradient(b, total);
}

/* The long way, on which all of a node's gradients are computed before any is sent. */

static bool run_vjps(Backward *b, const Pruning *pruning, Variable **results) {
    bool ok = true;
    for (b->input = 0; ok && b->input < b->node->edge_count; b->input++)
        if (pruning_keeps(pruning, b->node->edges[b->input].node))
            ok = (results[b->input] = input_gradient(b, b->node->edges[b->input])) != NULL;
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
    if (!begin_backward(&b, node, task_grads(task), node->output_count))
        return false;
    bool ok = node->extras && node->extras->kept ? unpack_kept_slots(&b) : unpack_slots(&b);
    ok = ok && (dtype_is_complex(node->outputs->dtype) ? run_complex_vjps : run_vjps)(&b, pruning,
                                                                                      results);
    end_backward(&b, node->output_count);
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
    const size_t results_bytes = node->edge_count * sizeof(Variable *);
    Variable **results = array_take(results_bytes);
    if (!results)
        return PyErr_NoMemory();
    memset(results, 0, results_bytes);
    bool checks_nan = anomaly_mode.enabled && anomaly_mode.checks_nan;
    bool ok = run_pre_hooks(node, task_grads(task)) && compute_gradients(task, pruning, results) &&
              run_post_hooks(node, results, task_grads(task)) &&
              (!checks_nan || check_no_nan(node, results)) &&
              send_gradients(node, pruning, results, queue);
    if (!ok && anomaly_mode.enabled)
        explain_failure(node);
    for (int i = 0; i < node->edge_count; i++)
        Py_XDECREF(results[i]);
    array_give(results, results_bytes);
    if (ok && !retain_graph && !has_run_in_part(node, pruning)) {
        node_free_saved(node);
        if (node->extras)
            extras_free_kept(node);
    }
    return ok;
}
