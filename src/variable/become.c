#include "variable/become.h"

#include "variable/tangents.h"

#define SWAP(type, a, b) \
    do {                 \
        type was = a;    \
        a = b;           \
        b = was;         \
    } while (0)

/* After `x.__init__(x[0])`, x cannot be its own base. */
static bool is_view_of(const Variable *view, const Variable *other) {
    while (view && view != other)
        view = view->base;
    return view;
}

void variable_become(Variable *self, Variable *built) {
    Variable *source = built->base;
    Variable *base = is_view_of(built, self) ? NULL : variable_ref(source);
    uint8_t kept = REQUIRES_GRAD | IS_VOLATILE | (base ? VIEW_UNRECORDED | VIEW_AMONG_MANY : 0);
    PyObject *old_hooks[2] = {NULL, NULL};
    built->base = NULL; /* variable_swap_data takes no view */
    variable_swap_data(self, built);
    self->base = base;
    SWAP(VersionCounter *, self->version, built->version);
    SWAP(Node *, self->grad_fn, built->grad_fn);
    SWAP(Variable *, self->grad, built->grad);
    if (self->hooks) { /* these stay, since views may need the former self that they lead to */
        SWAP(PyObject *, self->hooks->on_gradient, old_hooks[0]);
        SWAP(PyObject *, self->hooks->post_accumulate, old_hooks[1]);
        self->hooks->retains_grad = false;
    }
    self->output_nr = built->output_nr;
    self->flags = (self->flags & (IS_CONTIGUOUS | OVERRIDES)) | (built->flags & kept);
    drop_tangents(self);
    Py_XDECREF(old_hooks[0]);
    Py_XDECREF(old_hooks[1]);
    Py_XDECREF(source);
    Py_DECREF(built);
}
