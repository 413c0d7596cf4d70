/* Variable's methods that say how the graph is to treat it. */
#include "bindings/slots.h"

#include "dispatch/record.h"
#include "interop/python_module.h"
#include "ops/ops.h"

static void *call_requires_grad(const Call *call) {
    Variable *self = (Variable *)call->args[0].object;
    return set_requires_grad(self, call->args[1].flag) ? variable_ref(self) : NULL;
}

static void *call_detach_in_place(const Call *call) {
    if (!is_variable(call->args[0].object))
        return fail(PyExc_TypeError, "expected a Variable, not %s",
                    Py_TYPE(call->args[0].object)->tp_name);
    Variable *self = (Variable *)call->args[0].object;
    if (view_base(self))
        return fail(PyExc_RuntimeError, "cannot detach a view in place; use detach() instead");
    if (self->grad_fn && !variable_detach(self))
        return NULL;
    self->flags &= ~REQUIRES_GRAD;
    drop_tangents(self);
    return variable_ref(self);
}

static bool check_requires_grad(const Variable *self) {
    return variable_requires_grad(self) ||
           fail(PyExc_RuntimeError, "the Variable does not require grad");
}

static void *call_retain_grad(const Call *call) {
    Variable *self = call->args[0].tensor;
    if (!check_requires_grad(self))
        return NULL;
    if (variable_is_leaf(self))
        Py_RETURN_NONE;
    if (!variable_hooks(self))
        return NULL;
    const bool retained = self->hooks->retains_grad;
    self->hooks->retains_grad = true;
    Edge edge; /* taking it tells the node, for the uses that are already recorded */
    if (!gradient_edge(self, &edge)) {
        self->hooks->retains_grad &= retained;
        return NULL;
    }
    Py_XDECREF(edge.node);
    Py_RETURN_NONE;
}

static void *call_register_hook(const Call *call) {
    static LazyImport register_hook = {.module = "varlib._core.hooks", .name = "register_hook"};
    return lazy_call(&register_hook, "(OO)", call->args[0].object, call->args[1].object);
}

static void *call_register_post_accumulate_hook(const Call *call) {
    Variable *self = (Variable *)call->args[0].object;
    if (!check_requires_grad(self))
        return NULL;
    if (!variable_is_leaf(self))
        return fail(PyExc_RuntimeError, "only a leaf accumulates gradients");
    PyObject *hooks = PyDict_New();
    if (!hooks || !variable_hooks(self))
        Py_CLEAR(hooks);
    else if (self->hooks->post_accumulate)
        Py_SETREF(hooks, Py_NewRef(self->hooks->post_accumulate));
    else
        self->hooks->post_accumulate = Py_NewRef(hooks);
    PyObject *handle = add_hook(hooks, call->args[1].object);
    Py_XDECREF(hooks);
    return handle;
}

static void *call_history_is_stale(const Call *call) {
    return PyBool_FromLong(view_history_is_stale((Variable *)call->args[0].object));
}

static void *call_is_inference(const Call *call) {
    return PyBool_FromLong(call->args[0].tensor->storage->inference);
}

static bool check_subclass(PyObject *type) {
    return (PyType_Check(type) && PyType_IsSubtype((PyTypeObject *)type, &VariableType)) ||
           fail(PyExc_TypeError, "expected Variable or a subclass of it, not %R", type);
}

static void *call_as_subclass(const Call *call) {
    PyObject *type = call->args[1].object;
    return check_subclass(type)
               ? variable_into_type(op_alias(call->args[0].tensor), (PyTypeObject *)type)
               : NULL;
}

static void *call_make_subclass(const Call *call) {
    Variable *data = call->args[1].tensor;
    bool requires_grad = call->args[2].flag;
    if (!check_subclass(call->args[0].object) ||
        (requires_grad && !check_can_require_grad(data->dtype)))
        return NULL;
    Variable *leaf = variable_into_type(variable_alias(data), (PyTypeObject *)call->args[0].object);
    if (leaf && requires_grad)
        leaf->flags |= REQUIRES_GRAD;
    return leaf;
}

const OpDefinition tracking_ops[] = {
    {"requires_grad_(input: object, requires_grad: bool = True) -> Tensor",
     "Sets requires_grad and returns this Variable.", METHOD, call_requires_grad},
    {"detach_(input: object) -> Tensor", "Cuts this Variable from its graph, and returns it.",
     PLAIN, call_detach_in_place},
    {"retain_grad(input: Tensor) -> None", "Has backward passes fill in this result's `grad`.",
     METHOD, call_retain_grad},
    {"register_hook(input: object, hook: object) -> Any",
     "Calls hook(grad) whenever this Variable's gradient is computed. A result other than None "
     "replaces the gradient. Returns a handle with remove().",
     METHOD, call_register_hook},
    {"register_post_accumulate_grad_hook(input: object, hook: object) -> Any",
     "Calls hook(leaf) after each addition to this leaf's `grad`. Returns a handle with remove().",
     METHOD, call_register_post_accumulate_hook},
    {"is_inference(input: Tensor) -> bool", "Whether the memory was made in inference mode.", PLAIN,
     call_is_inference},
    {"_history_is_stale(input: object) -> bool",
     "Whether this view's grad_fn will be rebuilt from its base's when next needed.", METHOD,
     call_history_is_stale},
    {"as_subclass(input: Tensor, cls: object) -> Tensor",
     "A view of class `cls` that stays in the graph.", METHOD | ANY_CLASS, call_as_subclass},
    {"_make_subclass(cls: object, data: Tensor, require_grad: bool = False) -> Tensor",
     "A leaf of class `cls` over the same memory.", FUNCTION | ANY_CLASS, call_make_subclass},
    {0},
};
