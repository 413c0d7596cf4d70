/* What a Variable knows of the graph: grad mode, whether it needs a gradient, and view tracking. */
#pragma once

#include "graph/node.h"
#include "variable/tangents.h"

/* Per thread, and on in a new one. */
extern _Thread_local bool grad_mode_off;

/* Returns the previous setting. */
static inline bool set_grad_enabled(bool enabled) {
    bool previous = !grad_mode_off;
    grad_mode_off = !enabled;
    return previous;
}

/* The Variable that this one is a view of. NULL too once that one's data has been replaced. */
static inline Variable *view_base(const Variable *variable) {
    Variable *base = variable->base;
    return base && base->storage == variable->storage ? base : NULL;
}

/* For a view whose base has hooks, and so may have a former self: the Variable from which the view
 * is due to rebuild its history, or NULL. */
Variable *history_source_of_view(const Variable *view) __attribute__((pure));

static inline bool variable_requires_grad(const Variable *variable) {
    if (variable->flags & (REQUIRES_GRAD | IS_VOLATILE))
        return variable->flags & REQUIRES_GRAD;
    const Variable *base = variable->base;
    return base && ((base->flags & REQUIRES_GRAD && view_base(variable)) ||
                    (UNLIKELY(base->hooks) && history_source_of_view(variable)));
}

bool warn_of_lost_gradient(void);

static inline bool check_can_require_grad(DType dtype) {
    return dtype_is_inexact(dtype) ||
           fail(PyExc_RuntimeError,
                "only a floating point or complex dtype can require grad, not %s",
                dtype_name(dtype));
}

/* For a Variable that is about to become a Python number. It can run Python code. */
static inline bool warn_if_gradient_is_lost(const Variable *variable) {
    const bool is_lost =
        (variable_requires_grad(variable) && !grad_mode_off) || has_tangent(variable);
    return LIKELY(!is_lost) || warn_of_lost_gradient();
}

/* Whether the user asked for this very Variable's gradient. */
static inline bool is_leaf_requiring_grad(const Variable *variable) {
    return variable->flags & REQUIRES_GRAD && !variable->grad_fn;
}

/* Whether an in-place op has rewritten the base's history since this view got its own. A view that
 * is older than its base's need for a gradient gets a history from any write, as in PyTorch. */
static inline bool view_lags_behind(const Variable *view, const Variable *base) {
    if (view->grad_fn)
        return base->grad_fn && view->grad_fn->sequence < base->grad_fn->sequence;
    return base->flags & REQUIRES_GRAD &&
           !(view->flags & (REQUIRES_GRAD | IS_VOLATILE | VIEW_UNRECORDED)) &&
           (base->grad_fn || view->version->value != view->version_when_made);
}

static inline bool view_history_is_stale(const Variable *view) {
    const Variable *base = view->base;
    if (LIKELY(!base))
        return false;
    if (UNLIKELY(base->hooks))
        return history_source_of_view(view);
    return view_base(view) && view_lags_behind(view, base);
}

static inline bool variable_is_leaf(const Variable *variable) {
    return !variable->grad_fn && !view_history_is_stale(variable);
}

/* An alias that stays tied to the source's history. The op records its own node for it. */
Variable *view_new(Variable *source, Shape shape, const int64_t *strides, int64_t offset);
/* The same, in the source's own dtype or between a complex dtype and that of its parts. */
Variable *view_retyped(Variable *source, DType dtype, Shape shape, const int64_t *strides,
                       int64_t offset);

/* The view keeps only the tangents that it stores itself. */
static inline void cut_from_base(Variable *view) {
    view->flags &= ~(VIEW_UNRECORDED | VIEW_AMONG_MANY);
    Py_CLEAR(view->base);
}

/* For a view of a temporary that nobody else will see. One that has its tangents from that stays
 * tied to it. Takes NULL too, and returns its argument. */
static inline Variable *no_longer_a_view(Variable *view) {
    if (view && view->base && stores_tangents(view->base))
        view->flags &= ~(VIEW_UNRECORDED | VIEW_AMONG_MANY);
    else if (view)
        cut_from_base(view);
    return view;
}

/* Makes the Variable an output of `node`, which it takes a reference to. Hooks stay behind with the
 * previous node, whose values they were about. */
void variable_set_history(Variable *variable, Node *node, uint32_t output_nr);

/* Turns a result into a leaf that needs no gradient. */
void variable_forget_history(Variable *variable);

/* A view catches up with a write to its base only when it is next used. So a base that is about to
 * lose its history or its data leaves behind a *former self*, an alias that keeps both, for the
 * views that have yet to catch up. It can run Python code. */
bool variable_keep_former(Variable *base);

/* Marks the node of a former self that has had to let go of its graph. It never runs. */
extern const Primitive freed_history;

/* variable_keep_former, and then variable_forget_history. */
bool variable_detach(Variable *result);
