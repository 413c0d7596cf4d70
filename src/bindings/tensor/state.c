/* __getstate__, __setstate__, and the hand-over to Python for copy.copy and copy.deepcopy. */
#include "bindings/slots.h"

#include "bindings/call/overriding.h"
#include "bindings/tensor/storage_type.h"
#include "graph/history.h"
#include "interop/python_module.h"

enum { STATE_DATA, STATE_GRAD, STATE_HOOKS, STATE_REQUIRES_GRAD, STATE_VOLATILE, STATE_SIZE };

bool check_has_state(const Variable *self) {
    return variable_is_leaf(self) ||
           fail(PyExc_RuntimeError, "only a leaf Variable can be saved, restored or deep-copied, "
                                    "since its graph cannot; call detach() on it first");
}

static PyObject *get_state(PyObject *object, PyObject *Py_UNUSED(ignored)) {
    Variable *self = (Variable *)object;
    Variable *data = check_has_state(self) ? variable_alias(self) : NULL;
    if (!data)
        return name_error("__getstate__");
    return Py_BuildValue("(NNNOO)", data, Py_NewRef(self->grad ? (PyObject *)self->grad : Py_None),
                         Py_NewRef(gradient_hooks_of(self) ? gradient_hooks_of(self) : Py_None),
                         variable_requires_grad(self) ? Py_True : Py_False,
                         self->flags & IS_VOLATILE ? Py_True : Py_False);
}

static bool check_item(bool is_right, const char *name, const char *expected, PyObject *item) {
    return is_right || fail(PyExc_RuntimeError, "%s must be %s, not %s", name, expected,
                            Py_TYPE(item)->tp_name);
}

static bool check_types(PyObject *state) {
    if (!check_item(PyTuple_Check(state), "the state", "a tuple", state))
        return false;
    if (PyTuple_GET_SIZE(state) != STATE_SIZE)
        return fail(PyExc_RuntimeError,
                    "the state must be (data, grad, backward_hooks, requires_grad, volatile), but "
                    "has %zd items",
                    PyTuple_GET_SIZE(state));
    PyObject *const *items = PySequence_Fast_ITEMS(state);
    PyObject *grad = items[STATE_GRAD], *hooks = items[STATE_HOOKS];
    return check_item(is_variable(items[STATE_DATA]), "data", "a Variable", items[STATE_DATA]) &&
           check_item(grad == Py_None || is_variable(grad), "grad", "a Variable or None", grad) &&
           check_item(hooks == Py_None || PyDict_Check(hooks), "backward_hooks", "a dict or None",
                      hooks) &&
           check_item(PyBool_Check(items[STATE_REQUIRES_GRAD]), "requires_grad", "a bool",
                      items[STATE_REQUIRES_GRAD]) &&
           check_item(PyBool_Check(items[STATE_VOLATILE]), "volatile", "a bool",
                      items[STATE_VOLATILE]);
}

/* `next` holds the new data and gradient. */
static bool check_values(const Variable *self, const Variable *next, bool requires_grad,
                         bool is_volatile) {
    if (requires_grad && is_volatile)
        return fail(PyExc_RuntimeError, "a Variable cannot be both volatile and require grad");
    return variable_check_unlocked(self) && check_has_state(self) &&
           (!requires_grad || check_can_require_grad(next->dtype)) &&
           (!next->grad || check_grad_matches(next->grad, next->grad == self ? self : next));
}

static void *ref_unless_none(PyObject *object) {
    return object == Py_None ? NULL : Py_NewRef(object);
}

static PyObject *set_state(PyObject *object, PyObject *state) {
    Variable *self = (Variable *)object;
    Variable *next =
        check_types(state) ? variable_alias((Variable *)PyTuple_GET_ITEM(state, STATE_DATA)) : NULL;
    if (!next)
        return name_error("__setstate__");
    Variable *grad = next->grad = ref_unless_none(PyTuple_GET_ITEM(state, STATE_GRAD));
    PyObject *hooks = ref_unless_none(PyTuple_GET_ITEM(state, STATE_HOOKS));
    bool requires_grad = PyTuple_GET_ITEM(state, STATE_REQUIRES_GRAD) == Py_True;
    bool is_volatile = PyTuple_GET_ITEM(state, STATE_VOLATILE) == Py_True;
    bool ok =
        check_values(self, next, requires_grad, is_volatile) && (!hooks || variable_hooks(self));
    if (ok) { /* the old values die with `next`, once self is whole again */
        variable_swap_data(self, next);
        next->grad = self->grad;
        self->grad = grad;
        if (self->hooks) {
            PyObject *old_hooks = self->hooks->on_gradient;
            self->hooks->on_gradient = hooks;
            hooks = old_hooks;
        }
        self->flags &= ~(REQUIRES_GRAD | IS_VOLATILE);
        self->flags |= (requires_grad ? REQUIRES_GRAD : 0) | (is_volatile ? IS_VOLATILE : 0);
    }
    Py_DECREF(next);
    Py_XDECREF(hooks);
    return ok ? Py_NewRef(Py_None) : name_error("__setstate__");
}

static PyObject *shallow_copy(PyObject *self, PyObject *Py_UNUSED(ignored)) {
    static LazyImport helper = {.module = "varlib._core.state", .name = "shallow_copy"};
    return lazy_call(&helper, "(O)", self);
}

static PyObject *deep_copy(PyObject *self, PyObject *memo) {
    static LazyImport helper = {.module = "varlib._core.state", .name = "deep_copy"};
    if (is_self_overridden(self))
        return call_method_override("__deepcopy__", (PyObject *[]){self, memo}, 2);
    return check_has_state((Variable *)self) ? lazy_call(&helper, "(OO)", self, memo)
                                             : name_error("deepcopy");
}

PyMethodDef state_methods[] = {
    {"__getstate__", get_state, METH_NOARGS,
     "__getstate__($self)\n--\n\n(data, grad, backward_hooks, requires_grad, volatile) of a leaf."},
    {"__setstate__", set_state, METH_O,
     "__setstate__($self, state, /)\n--\n\nTakes on a state from __getstate__."},
    {"__copy__", shallow_copy, METH_NOARGS, NULL},
    {"__deepcopy__", deep_copy, METH_O, NULL},
    {0},
};

static void *call_rebuild(const Call *call) {
    Variable *model = call->args[0].tensor;
    PyObject *storage = call->args[1].object;
    if (!Py_IS_TYPE(storage, &StorageType))
        return fail(PyExc_TypeError, "expected a Storage, not %s", Py_TYPE(storage)->tp_name);
    Storage *bytes = ((StorageObject *)storage)->storage;
    Variable *leaf = bytes == model->storage
                         ? variable_alias(model)
                         : variable_adopt(storage_retain(bytes), model->dtype, shape_of(model),
                                          strides_of(model), model->offset);
    if (!leaf || !variable_check_fits_storage(leaf)) {
        Py_XDECREF(leaf);
        return NULL;
    }
    leaf->flags |= variable_requires_grad(model) ? REQUIRES_GRAD : model->flags & IS_VOLATILE;
    return variable_into_type(leaf, Py_TYPE(model));
}

const OpDefinition state_ops[] = {
    {"_rebuild_over(model: Tensor, storage: object) -> Tensor",
     "A leaf with the model's class, layout and flags, over the given Storage.",
     FUNCTION | ANY_CLASS, call_rebuild},
    {0},
};
