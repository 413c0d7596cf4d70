#include "dispatch/record.h"

#include "graph/node_extras.h"
#include "ops/views/region.h"

static const Derivative as_strided_derivative = {"AsStridedBackward0", region_read_vjp};

/* The ops that made the view are forgotten. All that matters is which of the base's elements it
 * shows. */
static OUT_OF_LINE bool rebuild_view_history(Variable *view) {
    if (view->flags & VIEW_UNRECORDED)
        return fail(PyExc_RuntimeError,
                    "the base of a view that was made under no_grad or returned by a custom "
                    "Function has been modified in place, so the view's history is lost; clone() "
                    "the view first");
    Variable *base = view->base->hooks ? history_source_of_view(view) : view->base;
    if (base->grad_fn && base->grad_fn->derivative == &freed_history)
        return fail(PyExc_RuntimeError,
                    "this view was not used between a write to its base and that base's detach_() "
                    "or change of data, and its history has since been freed; detach() it now, or "
                    "clone() it before");
    if (!variable_lock_layout(view))
        return false;
    Py_INCREF(base);
    Node *node = NULL;
    bool rebuilt = variable_lock_layout(base);
    if (rebuilt) {
        ViewRegion region;
        rebuilt = region_of_view(view, base, &region) &&
                  (node = node_for_inputs(&as_strided_derivative, &base, 1, 1)) &&
                  region_store(node, &region) && node_describe_output(node, 0, view);
        variable_unlock_layout(base);
    }
    variable_unlock_layout(view);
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
    static const Derivative derivative = {"ReplacedDataBackward", same_gradient};
    Node *bridge = node_new(&derivative, 1, 1);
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
    if (variable->flags & RETAINS_GRAD && !node_add_retainer(edge->node, variable))
        Py_CLEAR(edge->node);
    return edge->node != NULL;
}

bool gradient_edge(Variable *variable, Edge *edge) {
    edge->node = NULL;
    if (!variable_requires_grad(variable))
        return true;
    if (UNLIKELY(view_history_is_stale(variable)) && !rebuild_view_history(variable))
        return false;
    if (UNLIKELY(view_base(variable) && variable->grad_fn && variable->base->flags & IS_VOLATILE))
        return fail(PyExc_RuntimeError,
                    "this view's base has turned volatile, so its history is lost");
    if (!variable->grad_fn) {
        *edge = (Edge){node_accumulator_of(variable), 0};
        return edge->node != NULL;
    }
    *edge = (Edge){(Node *)Py_NewRef(variable->grad_fn), variable->output_nr};
    Shape expected = output_shape(edge_output(edge));
    return LIKELY(shape_equal(shape_of(variable), expected) && !(variable->flags & RETAINS_GRAD)) ||
           finish_unusual_edge(variable, edge);
}

Node *node_for_inputs(const Derivative *derivative, Variable *const *inputs, Py_ssize_t count,
                      Py_ssize_t output_count) {
    Node *node = node_new(derivative, count, output_count);
    if (!node)
        return NULL;
    for (Py_ssize_t i = 0; i < count; i++) {
        if (!gradient_edge(inputs[i], &node->edges[i])) {
            Py_DECREF(node);
            return NULL;
        }
    }
    node_seal(node);
    return node;
}

bool attach_output(Node *node, uint32_t output_nr, Variable *result) {
    if (!node_describe_output(node, output_nr, result))
        return false;
    result->grad_fn = (Node *)Py_NewRef(node);
    result->output_nr = output_nr;
    result->flags |= REQUIRES_GRAD;
    return true;
}

Node *record_now(const Derivative *derivative, Variable **result, Variable *const *inputs,
                 Py_ssize_t count) {
    if (!dtype_is_float((*result)->dtype))
        return NULL;
    Node *node = node_for_inputs(derivative, inputs, count, 1);
    bool attached = node && attach_output(node, 0, *result);
    Py_XDECREF(node);
    if (attached)
        return node;
    Py_CLEAR(*result);
    return NULL;
}
