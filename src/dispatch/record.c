#include "dispatch/record.h"

#include "graph/node_extras.h"

Node *(*node_for_view)(Variable *view, Variable *base);

/* The ops that made the view are forgotten. All that matters is which of the base's elements it
 * shows. */
static OUT_OF_LINE bool rebuild_view_history(Variable *view) {
    if (view->flags & VIEW_UNRECORDED)
        return fail(PyExc_RuntimeError,
                    "the base of a view that was made under no_grad or returned by a custom "
                    "Function has been modified in place, so the view's history is lost; clone() "
                    "the view first");
    Variable *base = view->base->hooks ? history_source_of_view(view) : view->base;
    if (base->grad_fn && base->grad_fn->op == &freed_history)
        return fail(PyExc_RuntimeError,
                    "this view was not used between a write to its base and that base's detach_() "
                    "or change of data, and its history has since been freed; detach() it now, or "
                    "clone() it before");
    if (!variable_lock_layout(view))
        return false;
    Py_INCREF(base);
    Node *node = NULL;
    if (variable_lock_layout(base)) {
        node = node_for_view(view, base);
        variable_unlock_layout(base);
    }
    variable_unlock_layout(view);
    const bool rebuilt = node != NULL;
    if (rebuilt)
        variable_set_history(view, node, 0);
    Py_XDECREF(node);
    Py_DECREF(base);
    return rebuilt;
}

bool refresh_history(Variable *variable) {
    return !view_history_is_stale(variable) || rebuild_view_history(variable);
}

/* After `.data =` or with a `creator`, a result can have another shape than its node expects, and
 * derivatives take their inputs' shapes from those nodes. So a node of the present shape comes
 * between them, and the engine checks the gradient that it passes on. Consumes the edge. */
static OUT_OF_LINE bool bridge_shapes(Variable *variable, Edge *edge) {
    static const Primitive op = {"ReplacedDataBackward", .vjp = same_gradient};
    Node *bridge = node_new(&op, 1, 1);
    if (!bridge || !node_describe_output(bridge, 0, variable)) {
        Py_XDECREF(bridge);
        Py_CLEAR(edge->node);
        return false;
    }
    bridge->edges[0] = *edge;
    node_seal(bridge);
    *edge = (Edge){bridge, 0};
    variable_set_history(variable, bridge, 0);
    return true;
}

/* A Variable that retains its gradient tells its node so at each use, since in-place ops give it
 * new nodes. Consumes the edge on failure. */
static OUT_OF_LINE bool finish_unusual_edge(Variable *variable, Edge *edge) {
    Shape expected = output_shape(edge_output(edge));
    if (!shape_equal(shape_of(variable), expected) && !bridge_shapes(variable, edge))
        return false;
    if (variable_retains_grad(variable) && !node_add_retainer(edge->node, variable))
        Py_CLEAR(edge->node);
    return edge->node != NULL;
}

static OUT_OF_LINE bool prepare_view(Variable *view) {
    return refresh_history(view) &&
           (!(view_base(view) && view->grad_fn && view->base->flags & IS_VOLATILE) ||
            fail(PyExc_RuntimeError,
                 "this view's base has turned volatile, so its history is lost"));
}

/* The edge is empty so far. */
ALWAYS_INLINE bool fill_edge(Variable *variable, Edge *edge) {
    if (!variable_requires_grad(variable))
        return true;
    if (UNLIKELY(variable->base) && !prepare_view(variable))
        return false;
    if (!variable->grad_fn) {
        *edge = (Edge){node_accumulator_of(variable), 0};
        return edge->node != NULL;
    }
    *edge = (Edge){(Node *)Py_NewRef(variable->grad_fn), variable->output_nr};
    Shape expected = output_shape(edge_output(edge));
    return LIKELY(shape_equal(shape_of(variable), expected) && !variable->hooks) ||
           finish_unusual_edge(variable, edge);
}

bool gradient_edge(Variable *variable, Edge *edge) {
    edge->node = NULL;
    return fill_edge(variable, edge);
}

/* A sealed node with edges to the inputs. Its outputs are yet to be described. `uses` gets what
 * the gradients along those edges need. */
ALWAYS_INLINE Node *node_for_inputs(const Primitive *op, Variable *const *in, Py_ssize_t edge_count,
                                    Py_ssize_t output_count, unsigned *uses) {
    Node *node = node_new(op, edge_count, output_count);
    if (UNLIKELY(!node))
        return NULL;
    Edge *edges = edge_count <= INLINE_EDGES ? node->inline_edges : node->edges;
    for (Py_ssize_t i = 0; i < edge_count; i++) {
        if (UNLIKELY(!fill_edge(in[i], &edges[i]))) {
            Py_DECREF(node);
            return NULL;
        }
        if (i < SAVED_SLOTS && edges[i].node)
            *uses |= op->saves[i];
    }
    node_seal(node);
    return node;
}

static OUT_OF_LINE bool copy_params(Node *node, const void *params) {
    void *copy = node_reserve_params(node, node->op->params_size);
    return copy && memcpy(copy, params, node->op->params_size);
}

/* Gives the node what the needed gradients use, and nothing else. */
ALWAYS_INLINE bool save_for_vjp(Node *node, Variable *const *in, Py_ssize_t count, Variable *result,
                                const void *params, unsigned uses) {
    const Primitive *op = node->op;
    for (int i = 0; uses && i < count && i < SAVED_SLOTS; i++)
        if (uses & USES_A << i)
            node_save_input(node, i, in[i]);
    return (!(uses & USES_RESULT) || node_save_result(node, SLOT_RESULT, result)) &&
           (!op->params_size || copy_params(node, params)) &&
           (!op->save || op->save(node, in, result, params));
}

ALWAYS_INLINE void attach_output(Node *node, uint32_t output_nr, Variable *result) {
    result->grad_fn = node;
    result->output_nr = output_nr;
    result->flags |= REQUIRES_GRAD;
}

ALWAYS_INLINE Node *node_for(const Primitive *op, Variable *output, Variable *const *in,
                             Py_ssize_t count, Py_ssize_t edge_count, const void *params) {
    unsigned uses = 0;
    Node *node = node_for_inputs(op, in, edge_count, 1, &uses);
    if (node && UNLIKELY(!(output_info_set(&node->inline_output, output) &&
                           save_for_vjp(node, in, count, output, params, uses))))
        Py_CLEAR(node);
    return node;
}

OUT_OF_LINE Node *node_for_existing(const Primitive *op, Variable *output, Variable *const *in,
                                    Py_ssize_t count, const void *params) {
    return node_for(op, output, in, count, count - op->constant_inputs, params);
}

Variable *record_result(const Primitive *op, Variable *result, Variable *const *in,
                        Py_ssize_t count, const void *params) {
    if (!dtype_is_inexact(result->dtype) || !op->vjp)
        return result;
    /* The usual counts get code with no loops. */
    Node *node = count > 2 || op->constant_inputs ? node_for_existing(op, result, in, count, params)
                 : count == 2                     ? node_for(op, result, in, 2, 2, params)
                                                  : node_for(op, result, in, 1, 1, params);
    if (LIKELY(node))
        attach_output(node, 0, result);
    else
        Py_CLEAR(result);
    return result;
}

PyObject *record_results(const Primitive *op, PyObject *tuple, Variable *x, const void *params) {
    const Py_ssize_t count = PyTuple_GET_SIZE(tuple);
    if (count == 0 || !op->vjp)
        return tuple;
    unsigned uses = 0;
    Node *node = node_for_inputs(op, &x, 1, count, &uses);
    bool ok = node && save_for_vjp(node, &x, 1, NULL, params, uses);
    for (Py_ssize_t i = 0; ok && i < count; i++) {
        Variable *result = (Variable *)PyTuple_GET_ITEM(tuple, i);
        if ((ok = node_describe_output(node, (int)i, result)))
            attach_output((Node *)Py_NewRef(node), (uint32_t)i, result);
    }
    Py_XDECREF(node);
    if (!ok)
        Py_CLEAR(tuple);
    return tuple;
}
