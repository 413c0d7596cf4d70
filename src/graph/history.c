#include "graph/history.h"

_Thread_local bool grad_mode_off;

bool warn_of_lost_gradient(void) {
    static bool given;
    return warn_once(&given,
                     "a Variable with requires_grad=True became a Python number, through which no "
                     "gradient flows. Use varlib's own functions, and stack to join Variables, or "
                     "call detach() or item() if that is meant. This warning is given only once");
}

ALWAYS_INLINE void tie_view(Variable *view, Variable *source) {
    /* A view that was made a leaf is where the gradients of its own views must end. */
    if (view_base(source) && !is_leaf_requiring_grad(source)) {
        view->base = variable_ref(source->base);
        view->flags |= source->flags & (VIEW_UNRECORDED | VIEW_AMONG_MANY);
    } else {
        view->base = variable_ref(source);
    }
    view->version_when_made = view->version->value;
    if (grad_mode_off)
        view->flags |= VIEW_UNRECORDED;
}

Variable *view_new(Variable *source, Shape shape, const int64_t *strides, int64_t offset) {
    Variable *view = variable_alias_as(source, shape, strides, offset);
    if (LIKELY(view))
        tie_view(view, source);
    return view;
}

Variable *view_retyped(Variable *source, DType dtype, Shape shape, const int64_t *strides,
                       int64_t offset) {
    Variable *view = variable_retyped(source, dtype, shape, strides, offset);
    if (view)
        tie_view(view, source);
    return view;
}

static void replace_history(Variable *variable, Node *node, uint32_t output_nr) {
    Node *old_node = variable->grad_fn;
    PyObject *old_hooks = gradient_hooks_of(variable);
    variable->grad_fn = node;
    variable->output_nr = output_nr;
    if (old_hooks)
        variable->hooks->on_gradient = NULL;
    Py_XDECREF(old_node);
    Py_XDECREF(old_hooks);
}

void variable_set_history(Variable *variable, Node *node, uint32_t output_nr) {
    variable->flags = (variable->flags | REQUIRES_GRAD) & ~IS_VOLATILE;
    replace_history(variable, (Node *)Py_NewRef(node), output_nr);
}

void variable_forget_history(Variable *variable) {
    Variable *base = variable->base;
    variable->base = NULL;
    variable->flags &= ~(REQUIRES_GRAD | VIEW_UNRECORDED | VIEW_AMONG_MANY);
    if (variable->hooks)
        variable->hooks->retains_grad = false;
    replace_history(variable, NULL, 0);
    Py_XDECREF(base);
}

bool variable_detach(Variable *result) {
    if (!variable_keep_former(result))
        return false;
    variable_forget_history(result);
    return true;
}
