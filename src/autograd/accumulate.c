#include "autograd/accumulate.h"

#include "ops/common/elementwise.h"
#include "ops/common/in_place.h"
#include "variable/gil.h"

/* Only code that replaces a gradient at every chance it gets can use these up. */
#define MAX_ATTEMPTS 1000

Variable *conform_gradient(Variable *grad, const OutputInfo *info) {
    Shape shape = output_shape(info);
    if (!shape_expands_to(shape, shape_of(grad))) {
        fail(PyExc_RuntimeError, "a gradient of shape %s does not suit a Variable of shape %s",
             SHAPE_TEXT(grad), shape_text(shape).text);
        Py_DECREF(grad);
        return NULL;
    }
    if (!shape_equal(shape, shape_of(grad)))
        Py_SETREF(grad, op_sum_to_shape(grad, shape));
    grad = sum_over_samples(grad, info->batch);
    Py_XSETREF(grad, op_to(grad, info->dtype, info->device));
    return grad;
}

static bool is_private(const Variable *x) {
    return grad_mode_off && !(x->flags & REQUIRES_GRAD) && gradient_is_private(x);
}

/* The operands can be the user's own, so they are locked like any op's. */
static Variable *locked_add(Variable *a, Variable *b, bool in_place) {
    Variable *sum = NULL;
    if (variable_lock_layout(a)) {
        if (variable_lock_layout(b)) {
            Variable *operands[] = {a, b};
            sum =
                in_place ? apply_in_place(&add_op, operands) : apply_elementwise(&add_op, operands);
            variable_unlock_layout(b);
        }
        variable_unlock_layout(a);
    }
    return sum;
}

bool add_gradient(Variable **total, Variable *addend) {
    if (!*total) {
        *total = addend;
        return true;
    }
    Variable *sum;
    if (is_private(*total))
        sum = locked_add(*total, addend, true);
    else
        sum = locked_add(addend, *total, is_private(addend));
    Py_DECREF(addend);
    if (sum)
        Py_SETREF(*total, sum);
    return sum != NULL;
}

static Variable *locked_copy(Variable *grad) {
    if (!variable_lock_layout(grad))
        return NULL;
    Variable *copy = op_copy(grad, NULL);
    variable_unlock_layout(grad);
    return copy;
}

Variable *contiguous_gradient(Variable *grad) {
    return grad->flags & IS_CONTIGUOUS ? variable_ref(grad) : locked_copy(grad);
}

/* For a private gradient that users get. Whether the engine made it as a view, and how often it
 * wrote to it, depends on its short paths, and is not to show. */
static Variable *as_new(Variable *grad) {
    no_longer_a_view(grad);
    if (grad->version == &grad->storage->version)
        grad->version->value = 0;
    return grad;
}

Variable *gradient_of_its_own(Variable *grad) {
    if (grad->flags & IS_CONTIGUOUS && !grad_mode_off)
        return grad; /* a recorded one may share memory, as in PyTorch */
    if (grad->flags & IS_CONTIGUOUS && gradient_is_private(grad))
        return as_new(grad);
    Variable *copy = locked_copy(grad);
    Py_DECREF(grad);
    return copy;
}

/* A first gradient shares memory with nothing, and has a dense leaf's order of dimensions. */
static Variable *first_gradient(const Variable *variable, Variable *grad) {
    bool row_major = variable->flags & IS_CONTIGUOUS || variable->grad_fn ||
                     !strides_are_dense(shape_of(variable), strides_of(variable));
    if (row_major && grad->flags & IS_CONTIGUOUS && is_private(grad))
        return as_new(variable_ref(grad));
    if (row_major)
        return grad->flags & IS_CONTIGUOUS && !grad_mode_off ? op_clone(grad) : op_copy(grad, NULL);
    int64_t strides[MAX_DIMS];
    dense_strides_like(shape_of(variable), strides_of(variable), strides);
    return op_copy(grad, strides);
}

/* The Variable and `grad` are locked. */
static Variable *next_gradient(const Variable *variable, Variable *old, Variable *grad) {
    if (!shape_equal(shape_of(grad), shape_of(variable)))
        return fail(PyExc_RuntimeError,
                    "a gradient of shape %s reached a Variable whose data now has shape %s",
                    SHAPE_TEXT(grad), SHAPE_TEXT(variable));
    /* A gradient of another shape is left from before the data was replaced. */
    if (!old || old->device != grad->device || !shape_equal(shape_of(old), shape_of(grad)))
        return first_gradient(variable, grad);
    /* Layout locks besides the Variable's own mean that the old values are in use, perhaps as a
     * seed. */
    bool in_use = old->storage->layout_locks > (old->storage == variable->storage);
    if (in_use)
        TELL_MODE(escape, "a gradient's memory in the pass that adds to it");
    /* Only a leaf's gradient changes in place. A retained one is replaced. */
    bool in_place = grad_mode_off && !in_use && !variable->grad_fn && old->dtype == grad->dtype &&
                    old->dtype == variable->dtype && old->device == variable->device &&
                    (old->flags & IS_CONTIGUOUS ||
                     strides_overlap_themselves(shape_of(old), strides_of(old)) == 0);
    return locked_add(old, grad, in_place);
}

/* Another thread can run during any allocation and add to the same gradient. Then this attempt does
 * not count, and leaves *stored false. The Variable and `grad` are locked. */
static bool try_to_accumulate(Variable *variable, Variable *grad, bool *stored) {
    Variable *old = variable_ref(variable->grad);
    uint32_t version = old ? old->version->value : 0;
    Variable *next = next_gradient(variable, old, grad);
    bool in_place = next == old;
    if (next && (next->dtype != variable->dtype || next->device != variable->device))
        Py_SETREF(next, op_to(next, variable->dtype, variable->device));
    *stored = next && variable->grad == old && (!old || in_place || old->version->value == version);
    bool ok = next != NULL;
    if (*stored)
        Py_XSETREF(variable->grad, next);
    else
        Py_XDECREF(next);
    Py_XDECREF(old);
    return ok;
}

static bool accumulate_locked(Variable *variable, Variable *grad) {
    bool stored = false;
    for (int attempt = 0; !stored && attempt < MAX_ATTEMPTS; attempt++)
        if (!try_to_accumulate(variable, grad, &stored))
            return false;
    return stored || fail(PyExc_RuntimeError, "a gradient keeps changing while it is added to");
}

static bool check_can_hold_grad(const Variable *variable, const Variable *grad) {
    return can_hold_batch(variable, levels_of(grad)) ||
           fail(PyExc_RuntimeError,
                "under vmap, backward() cannot give a Variable from outside a gradient for each "
                "sample; use func.grad or autograd.grad");
}

bool accumulate_into_grad(Variable *variable, Variable *grad) {
    if (UNLIKELY(grad->device != variable->device)) { /* from a graph older than a move */
        Py_SETREF(grad, op_to(grad, grad->dtype, variable->device));
        if (!grad)
            return false;
    }
    bool ok = (!is_batched(grad) || check_can_hold_grad(variable, grad)) &&
              variable_lock_layout(variable);
    if (ok) {
        ok = variable_lock_layout(grad);
        if (ok) {
            gil_keepers++; /* another thread must not add to a gradient that is half added to */
            ok = accumulate_locked(variable, grad);
            gil_keepers--;
            variable_unlock_layout(grad);
        }
        variable_unlock_layout(variable);
    }
    Py_DECREF(grad);
    return ok;
}
