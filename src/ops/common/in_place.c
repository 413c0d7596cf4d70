#include "ops/common/in_place.h"

#include "dispatch/vmap.h"
#include "graph/node_extras.h"
#include "ops/common/duals.h"
#include "ops/views/region.h"

/* Why the graph cannot follow a write to this Variable, or NULL if it can. */
static const char *obstacle_to_recording(const Variable *target) {
    const Variable *base = view_base(target);
    if (is_leaf_requiring_grad(target))
        return "a leaf Variable that requires grad";
    if ((base ? base : target)->flags & STANDS_IN)
        return "a dual Variable whose primal requires grad";
    if (!base)
        return NULL;
    if (target->flags & VIEW_UNRECORDED)
        return "a view that was made under no_grad or returned by a custom Function";
    if (is_leaf_requiring_grad(base))
        return "a view of a leaf Variable that requires grad";
    if (target->flags & VIEW_AMONG_MANY)
        return "one of several views that an op returned together";
    return NULL;
}

bool check_in_place(const Variable *target, bool recording) {
    const char *obstacle = recording ? obstacle_to_recording(target) : NULL;
    if (obstacle)
        return fail(PyExc_RuntimeError,
                    "%s cannot be used in an in-place operation while gradients are recorded; use "
                    "no_grad(), or clone() it first",
                    obstacle);
    return check_writable(target);
}

static bool is_unobserved(const Variable *x) {
    return Py_REFCNT(x) == 1 && Py_IS_TYPE(x, &VariableType) && !x->weakrefs && !x->dict &&
           !x->hooks && !x->grad && !(x->flags & IS_VOLATILE);
}

/* Another stream may have yet to read the values, though every Variable for it is gone. */
static OUT_OF_LINE bool covers_storage_of_one_stream(const Variable *x) {
    Allocation memory = storage_allocation(x->storage);
    return variable_covers_storage(x) &&
           !(device_is_cuda(x->device) && cuda_hooks->has_other_users(&memory));
}

bool gradient_is_private(const Variable *x) {
    const Storage *storage = x->storage;
    if (!is_unobserved(x) || is_leaf_requiring_grad(x) || storage->escaped || storage->shrunk ||
        storage_is_borrowed(storage))
        return false;
    if (x->base &&
        !(view_base(x) && is_unobserved(x->base) && !((x->flags | x->base->flags) & REQUIRES_GRAD)))
        return false;
    if (storage->references != (x->base ? 2 : 1))
        return false;
    return UNLIKELY(side_streams_used) ? covers_storage_of_one_stream(x)
                                       : variable_covers_storage(x);
}

ALWAYS_INLINE bool write_values(Variable *target, Variable *source) {
    return any_has_tangent((Variable *[]){target, source}, 2) ? copy_with_tangents(target, source)
                                                              : copy_into(target, source);
}

static Variable *overwrite_vjp(Backward *b) {
    return b->input == 0 ? zero_gradient(b) : same_gradient(b);
}

/* The node for `owner`, the target itself or its base, after the target is overwritten. */
static Node *overwrite_node(Variable *owner, Variable *target, Variable *source) {
    static const Primitive whole = {"CopyBackwards", .vjp = overwrite_vjp};
    static const Primitive part = {"CopySlices", region_write_vjp, .save = save_region};
    ViewRegion region;
    Layout spare;
    if (owner != target && !region_of_view(target, owner, &region, &spare))
        return NULL;
    return node_for_existing(owner != target ? &part : &whole, owner, (Variable *[]){owner, source},
                             2, &region);
}

/* The node that the view is to have once its base has `base_node`, as the partner of `writer`. */
static Node *partner_for(Node *writer, Variable *view, Variable *base, Node *base_node) {
    Variable *future_base = variable_alias(base);
    if (!future_base)
        return NULL;
    variable_set_history(future_base, base_node, 0);
    Node *node = region_node_for_view(view, future_base);
    if (node && node_extras(node) && node_extras(writer)) {
        node->extras->partner = writer;
        writer->extras->partner = node;
    } else {
        Py_CLEAR(node);
    }
    Py_DECREF(future_base);
    return node;
}

/* Everything that can fail comes before the write. A view's own history is rebuilt from its
 * base's when it is next needed, or at once if there is a `writer`: a node that saved the source
 * as its result, and whose higher derivatives must pass through the view. */
static bool write_and_record(Variable *target, Variable *source, Node *writer) {
    Variable *owner = variable_ref(view_base(target) ? target->base : target);
    bool written = variable_lock_layout(owner);
    if (written) {
        /* Other threads run while a lazy copy is separated, and may write to the base's other parts
         * meanwhile. The node must come after theirs. */
        bool separate = (owner == target || storage_materialize(owner->storage, KEEP_CONTENTS)) &&
                        (!is_batched(source) || batch_for_write(owner, source));
        Node *node = separate ? overwrite_node(owner, target, source) : NULL;
        Node *view_node = node && writer ? partner_for(writer, target, owner, node) : NULL;
        written = (writer ? view_node : node) && write_values(target, source);
        if (written) {
            bump_version(target);
            variable_set_history(owner, node, 0);
            if (view_node)
                variable_set_history(target, view_node, 0);
        }
        Py_XDECREF(view_node);
        Py_XDECREF(node);
        variable_unlock_layout(owner);
    }
    Py_DECREF(owner);
    return written;
}

bool assign(Variable *target, Variable *source) {
    bool recording =
        dtype_is_inexact(target->dtype) && should_record((Variable *[]){target, source}, 2);
    if (!warn_if_imaginary_is_lost(source, target->dtype) || !check_in_place(target, recording))
        return false;
    if (recording)
        return write_and_record(target, source, NULL);
    if (!write_values(target, source))
        return false;
    bump_version(target);
    return true;
}

/* Operands that the write is about to change are saved as copies instead. */
static bool protect_saved_inputs(Node *node, const Variable *target) {
    for (int slot = 0; slot < SAVED_SLOTS; slot++) {
        Variable *value = node->saved[slot].value;
        if (!value || (value->storage != target->storage && value->version != target->version))
            continue;
        Variable *copy = op_clone(value);
        if (!copy)
            return false;
        node_save_input(node, slot, copy);
        Py_DECREF(copy);
        Py_DECREF(value);
    }
    return true;
}

/* Whether the node saves its result, or may have packed it, and has no partner yet. */
static bool needs_partner(const Node *node) {
    bool saves_result = node->extras && node->extras->kept;
    for (int slot = 0; slot < SAVED_SLOTS; slot++)
        saves_result |= node->saved[slot].value && node->saved[slot].is_result;
    return saves_result && !(node->extras && node->extras->partner);
}

/* A saved result now lives in the target, which frees the temporary's memory. */
static void move_saved_result(Node *node, Variable *alias, uint32_t version) {
    for (int slot = 0; slot < SAVED_SLOTS; slot++) {
        Saved *saved = &node->saved[slot];
        if (saved->value && saved->is_result) {
            saved->version = version;
            Py_SETREF(saved->value, variable_ref(alias));
        }
    }
}

bool assign_result(Variable *target, Variable *result) {
    Node *node = result->grad_fn;
    if (!check_assignable(target, result) || (node && !protect_saved_inputs(node, target)))
        return false;
    if (!node || result->dtype != target->dtype || !shape_equal(shape_of(result), shape_of(target)))
        return assign(target, result);

    Variable *alias = variable_alias(target);
    uint32_t next_version = target->version->value + 1;
    bool is_view = view_base(target);
    bool written = alias && share_tangents(alias, result) &&
                   (is_view ? write_and_record(target, result, needs_partner(node) ? node : NULL)
                            : write_values(target, result));
    if (written && !is_view) {
        bump_version(target);
        variable_set_history(target, node, 0);
    }
    if (written)
        move_saved_result(node, alias, next_version);
    Py_XDECREF(alias);
    return written;
}

bool become_view(Variable *variable, Variable *view) {
    if (view->grad_fn && is_leaf_requiring_grad(variable))
        return check_in_place(variable, true);
    if (variable->grad_fn && !view->grad_fn)
        return fail(PyExc_RuntimeError, "cannot rearrange a recorded result under no_grad()");
    const bool moves_tangents = !view_base(variable) && has_tangent(variable);
    if ((moves_tangents && !share_tangents(view, view)) || !variable_check_unlocked(variable))
        return false;
    if (stores_tangents(variable) && stores_tangents(view))
        swap_tangents(variable, view);
    /* It stays a view of whatever it was a view of. */
    Variable *base = variable_ref(variable->base);
    uint8_t view_flags = variable->flags & (VIEW_UNRECORDED | VIEW_AMONG_MANY);
    cut_from_base(view);
    variable_swap_data(variable, view);
    variable->base = base;
    variable->flags |= view_flags;
    bump_version(variable);
    if (view->grad_fn)
        variable_set_history(variable, view->grad_fn, 0);
    return true;
}

static bool grow_storage_to_fit(const Variable *layout) {
    int64_t nbytes;
    /* Slicing what is empty can push the offset as far as wrapping around. */
    if (layout->offset < 0 || __builtin_add_overflow(layout->numel, layout->offset, &nbytes) ||
        __builtin_mul_overflow(nbytes, dtype_size(layout->dtype), &nbytes))
        return fail(PyExc_RuntimeError, "shape %s overflows 64 bits", SHAPE_TEXT(layout));
    return layout->numel == 0 || (size_t)nbytes <= layout->storage->memory.nbytes ||
           storage_resize(layout->storage, nbytes);
}

Variable *resize_prepare(Variable *variable, Shape shape) {
    if (variable_requires_grad(variable) || has_tangent(variable))
        return fail(PyExc_RuntimeError, "cannot resize a Variable that %s",
                    has_tangent(variable) ? "has a tangent" : "requires grad");
    if (!variable_check_unlocked(variable))
        return NULL;
    Variable *resized = variable_alias_as(variable, shape, NULL, variable->offset);
    if (resized && !grow_storage_to_fit(resized))
        Py_CLEAR(resized);
    return resized;
}

bool resize_finish(Variable *variable, Variable *resized) {
    if (!variable_check_unlocked(variable))
        return false;
    bump_version(variable);
    variable_swap_data(variable, resized);
    return true;
}

bool resize_variable(Variable *variable, Shape shape) {
    if (shape_equal(shape_of(variable), shape) && !variable->storage->shrunk)
        return true;
    Variable *resized = resize_prepare(variable, shape);
    bool done = resized && resize_finish(variable, resized);
    Py_XDECREF(resized);
    return done;
}
