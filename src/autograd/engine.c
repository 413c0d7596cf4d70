#include "autograd/engine.h"

#include "autograd/accumulate.h"
#include "autograd/hooks.h"
#include "autograd/plain_node.h"
#include "autograd/stream_order.h"
#include "autograd/watch.h"
#include "dispatch/record.h"
#include "graph/node_extras.h"
#include "ops/ops.h"
#include "variable/modes.h"
#include "variable/pool.h"

/* Nodes between two looks at Ctrl-C. */
#define SIGNAL_INTERVAL 64
#define EDGES_ON_STACK 16

/* An input whose gradient is wanted. */
typedef struct {
    Edge edge;
    Variable **result;
} Target;

typedef struct {
    const BackwardRequest *request;
    TaskQueue queue;
    Pruning pruning;
    bool fills_leaves, detects_anomalies;
    const Target *next_target, *last_target; /* newest first, as the queue reaches them */
} Pass;

static inline void capture(Pass *pass, Task *task) {
    for (; pass->next_target != pass->last_target; pass->next_target++) {
        Edge edge = pass->next_target->edge;
        if (edge.node->sequence < task->node->sequence)
            break;
        if (edge.node == task->node)
            *pass->next_target->result = variable_ref(task_grads(task)[edge.output_nr]);
    }
}

/* Consumes `grad`, which may be NULL. */
static bool fill_leaf(Variable *leaf, Variable *grad) {
    /* It has changed since the forward pass, or is a view that only shows its base's flag. */
    if (!is_leaf_requiring_grad(leaf)) {
        Py_XDECREF(grad);
        return true;
    }
    return (!grad || accumulate_into_grad(leaf, grad)) &&
           (LIKELY(!leaf->hooks) || run_post_accumulate_hooks(leaf));
}

static OUT_OF_LINE bool run_task_with_hooks(Pass *pass, Task *task) {
    Node *node = task->node;
    Variable **grads = task_grads(task), *no_inputs[1];
    if (!run_output_hooks(node, grads))
        return false;
    capture(pass, task);
    if (!node_leaf(node))
        return evaluate_any_node(task, &pass->pruning, pass->request->retain_graph, &pass->queue);
    return !pass->fills_leaves || !pruning_keeps(&pass->pruning, node) ||
           (run_pre_hooks(node, grads) && fill_leaf(node_leaf(node), variable_ref(grads[0])) &&
            run_post_hooks(node, no_inputs, grads));
}

/* Or anything else that the short path leaves out. */
ALWAYS_INLINE bool has_hooks(const Node *node) {
    return node->extras || (node_leaf(node) && node_leaf(node)->hooks);
}

static OUT_OF_LINE bool evaluate_for_outputs(Pass *pass, Task *task) {
    return evaluate_plain_node(task, task->many_grads, task->node->output_count, &pass->pruning,
                               pass->request->retain_graph, &pass->queue);
}

ALWAYS_INLINE bool run_task(Pass *pass, Task *task) {
    Variable *leaf = node_leaf(task->node);
    if (UNLIKELY(has_hooks(task->node) || pass->detects_anomalies || !task_has_gradient(task)))
        return run_task_with_hooks(pass, task);
    capture(pass, task);
    if (UNLIKELY(task->many_grads))
        return evaluate_for_outputs(pass, task);
    if (!leaf)
        return evaluate_plain_node(task, &task->only_grad, 1, &pass->pruning,
                                   pass->request->retain_graph, &pass->queue);
    if (!pass->fills_leaves)
        return true;
    Variable *grad = task->only_grad;
    task->only_grad = NULL; /* so that the leaf may take it without a copy */
    return fill_leaf(leaf, grad);
}

static OUT_OF_LINE bool drain_quickly(Pass *pass) {
    bool ok = true;
    uint64_t done = 1;
    for (; ok && pass->queue.count; done++) {
        Task task;
        ok = queue_pop(&pass->queue, &task) && run_task(pass, &task);
        task_release(&task);
        if (ok && done % SIGNAL_INTERVAL == 0)
            ok = PyErr_CheckSignals() == 0;
    }
    if ((int64_t)done > longest_backward_pass)
        longest_backward_pass = done;
    return ok;
}

static bool will_run(const Pass *pass, const Node *node) {
    bool is_needed = node_leaf(node) && pass->fills_leaves && pruning_keeps(&pass->pruning, node);
    for (int i = 0; i < node->edge_count; i++)
        is_needed |= pruning_keeps(&pass->pruning, node->edges[i].node);
    return is_needed;
}

static bool run_next_on_its_stream(Pass *pass, StreamOrder *order) {
    Task task;
    if (has_mode() && will_run(pass, queue_next_node(&pass->queue)))
        TELL_MODE(node, queue_next_node(&pass->queue));
    bool entered = stream_order_enter(order, queue_next_node(&pass->queue));
    /* Only the way that hooks take sends a gradient from one stream to another. */
    bool ok = queue_pop(&pass->queue, &task) && entered &&
              (sends_to_other_streams(task.node) ? run_task_with_hooks(pass, &task)
                                                 : run_task(pass, &task));
    stream_order_leave(order);
    ok = ok && note_use_of_grads(task.node);
    task_release(&task);
    return ok;
}

/* Orders the work across streams, and tells a Mode of each node. The caller goes on to use the
 * gradients on its own streams, and need not say so. */
static OUT_OF_LINE bool drain_in_full(Pass *pass) {
    const Target *target = pass->next_target;
    StreamOrder order;
    stream_order_begin(&order);
    bool ok = true;
    while (ok && pass->queue.count)
        ok = run_next_on_its_stream(pass, &order) && PyErr_CheckSignals() == 0;
    for (; ok && target != pass->last_target; target++)
        ok = note_use_of(*target->result);
    return stream_order_end(&order) && ok;
}

static bool drain_queue(Pass *pass) {
    return UNLIKELY(side_streams_used || has_mode()) ? drain_in_full(pass) : drain_quickly(pass);
}

/* The outputs and seeds are locked. */
static Variable *seed_gradient(const Variable *output, Variable *seed, Py_ssize_t position) {
    if (seed && !shape_equal(shape_of(seed), shape_of(output)))
        return fail(PyExc_RuntimeError, "gradient %zd has shape %s, but its output has shape %s",
                    position, SHAPE_TEXT(seed), SHAPE_TEXT(output));
    if (seed && dtype_is_complex(seed->dtype) != dtype_is_complex(output->dtype))
        return fail(PyExc_RuntimeError, "gradient %zd has dtype %s, but its output has dtype %s",
                    position, dtype_name(seed->dtype), dtype_name(output->dtype));
    if (seed)
        return variable_ref(seed);
    if (dtype_is_complex(output->dtype))
        return fail(PyExc_RuntimeError,
                    "grad can be implicitly created only for real scalar outputs, but output %zd "
                    "has dtype %s",
                    position, dtype_name(output->dtype));
    if (output->numel != 1)
        return fail(PyExc_RuntimeError,
                    "grad can be implicitly created only for scalar outputs, but output %zd has "
                    "shape %s",
                    position, SHAPE_TEXT(output));
    return op_full(shape_of(output), real_scalar(1), output->dtype, output->device);
}

static bool send_seeds(Pass *pass, const Edge *roots) {
    const BackwardRequest *request = pass->request;
    for (Py_ssize_t i = 0; i < request->outputs.count; i++) {
        if (!(request->outputs.items[i]->flags & REQUIRES_GRAD))
            return fail(PyExc_RuntimeError,
                        "output %zd does not have a grad_fn: it is a view that was made under "
                        "no_grad, or before its base required grad",
                        i);
        const OutputInfo *info = edge_output(&roots[i]);
        Variable *grad = seed_gradient(request->outputs.items[i], request->seeds[i], i);
        if (grad && needs_conforming(grad, info))
            grad = conform_gradient(grad, info);
        if (!grad)
            return false;
        /* As in PyTorch, a lone output has its hooks run even if it leads to no input. */
        if (!pruning_keeps(&pass->pruning, roots[i].node) &&
            !(request->outputs.count == 1 && has_hooks(roots[i].node)))
            Py_DECREF(grad);
        else if (!send_gradient(&pass->queue, roots[i], grad))
            return false;
    }
    return true;
}

/* The gradient edges of some Variables. */
typedef struct {
    Variable *const *variables;
    Edge *edges;
    Py_ssize_t count;
    Edge on_stack[EDGES_ON_STACK];
} EdgeList;

/* The caller releases the list, on failure too. */
static bool collect_edges(EdgeList *list, Tensors variables, const char *role) {
    list->variables = variables.items;
    list->count = 0;
    list->edges =
        variables.count <= EDGES_ON_STACK ? list->on_stack : PyMem_New(Edge, variables.count);
    if (!list->edges)
        return PyErr_NoMemory();
    for (; list->count < variables.count; list->count++) {
        Edge *edge = &list->edges[list->count];
        if (!gradient_edge(variables.items[list->count], edge))
            return false;
        if (!edge->node)
            return fail(PyExc_RuntimeError,
                        "%s %zd does not require grad and does not have a grad_fn", role,
                        list->count);
    }
    return true;
}

static void release_edges(EdgeList *list) {
    for (Py_ssize_t i = 0; i < list->count; i++)
        Py_DECREF(list->edges[i].node);
    if (list->edges != list->on_stack)
        PyMem_Free(list->edges);
}

static bool retain_results(const EdgeList *inputs) {
    for (Py_ssize_t i = 0; i < inputs->count; i++) {
        if (!inputs->variables[i]->grad_fn)
            continue;
        if (!node_add_retainer(inputs->edges[i].node, inputs->variables[i]) ||
            !variable_hooks(inputs->variables[i]))
            return false;
        inputs->variables[i]->hooks->retains_grad = true;
    }
    return true;
}

/* `wanted` is NULL if every gradient is. `targets` has its edges, newest first, or is NULL to fill
 * the leaves. */
static bool run_pass(const BackwardRequest *request, const EdgeList *wanted,
                     const Target *targets) {
    Pass pass;
    pass.request = request;
    pass.fills_leaves = !targets;
    pass.detects_anomalies = anomaly_mode.enabled;
    pass.next_target = targets;
    pass.last_target = targets ? targets + wanted->count : targets;
    queue_init(&pass.queue);
    pruning_init(&pass.pruning);

    TELL_MODE(backward, wanted ? wanted->edges : NULL, wanted ? wanted->count : 0);
    EdgeList roots;
    bool previous_mode = set_grad_enabled(request->create_graph && !in_inference_mode());
    bool ok = collect_edges(&roots, request->outputs, "output") &&
              (!wanted || pruning_find(&pass.pruning, roots.edges, roots.count, wanted->edges,
                                       wanted->count)) &&
              send_seeds(&pass, roots.edges) && (!wanted || targets || retain_results(wanted)) &&
              drain_queue(&pass);
    set_grad_enabled(previous_mode);
    queue_release(&pass.queue);
    pruning_release(&pass.pruning);
    release_edges(&roots);
    return ok;
}

bool backward_into_leaves(const BackwardRequest *request) {
    return run_pass(request, NULL, NULL);
}

bool backward_into_inputs(const BackwardRequest *request, Tensors inputs) {
    EdgeList wanted;
    bool ok = collect_edges(&wanted, inputs, "input") && run_pass(request, &wanted, NULL);
    release_edges(&wanted);
    return ok;
}

PyObject *graph_leaves(Tensors outputs) {
    EdgeList roots;
    PyObject *leaves = collect_edges(&roots, outputs, "output") ? PyList_New(0) : NULL;
    if (leaves && !append_leaves(leaves, roots.edges, roots.count))
        Py_CLEAR(leaves);
    release_edges(&roots);
    return leaves;
}

static int newest_first(const void *a, const void *b) {
    uint64_t left = ((const Target *)a)->edge.node->sequence;
    uint64_t right = ((const Target *)b)->edge.node->sequence;
    return (left < right) - (left > right);
}

/* A few are sorted by insertion, which takes a fraction of qsort's time. */
static void sort_newest_first(Target *targets, Py_ssize_t count) {
    if (count > EDGES_ON_STACK) {
        qsort(targets, count, sizeof(Target), newest_first);
        return;
    }
    for (Py_ssize_t i = 1, place; i < count; i++) {
        const Target next = targets[i];
        for (place = i; place > 0 && newest_first(&targets[place - 1], &next) > 0; place--)
            targets[place] = targets[place - 1];
        targets[place] = next;
    }
}

static bool run_pass_to(const BackwardRequest *request, const EdgeList *wanted,
                        Variable **results) {
    Target on_stack[EDGES_ON_STACK];
    Target *targets = wanted->count <= EDGES_ON_STACK ? on_stack : PyMem_New(Target, wanted->count);
    if (!targets)
        return PyErr_NoMemory();
    for (Py_ssize_t i = 0; i < wanted->count; i++)
        targets[i] = (Target){wanted->edges[i], &results[i]};
    sort_newest_first(targets, wanted->count);
    bool ok = run_pass(request, wanted, targets);
    if (targets != on_stack)
        PyMem_Free(targets);
    return ok;
}

bool backward_to_inputs(const BackwardRequest *request, Tensors inputs, Variable **results) {
    EdgeList wanted;
    bool ok = collect_edges(&wanted, inputs, "input") && run_pass_to(request, &wanted, results);
    release_edges(&wanted);
    const bool mode = set_grad_enabled(request->create_graph && !in_inference_mode());
    for (Py_ssize_t i = 0; ok && i < inputs.count; i++)
        if (results[i] && inputs.items[i]->flags & IS_CONTIGUOUS)
            ok = (results[i] = gradient_of_its_own(results[i])) != NULL;
    set_grad_enabled(mode);
    return ok;
}

bool backward_to_edges(const BackwardRequest *request, Edge *edges, Py_ssize_t count,
                       Variable **results) {
    return run_pass_to(request, &(EdgeList){.edges = edges, .count = count}, results);
}
