#include "ops/common/duals.h"

#include "dispatch/vmap.h"
#include "ops/common/in_place.h"
#include "ops/common/jvp.h"
#include "ops/views/region.h"
#include "variable/c_stack.h"

static bool for_levels_up_to(DualLevel *level, bool (*step)(DualLevel *, void *), void *context) {
    if (level->outer && !(check_c_stack() && for_levels_up_to(level->outer, step, context)))
        return false;
    visible_level = level->outer;
    return step(level, context);
}

bool for_each_level(bool (*step)(DualLevel *level, void *context), void *context) {
    DualLevel *innermost = visible_level;
    const bool ok = !innermost || for_levels_up_to(innermost, step, context);
    visible_level = innermost;
    return ok;
}

/* Layouts. A tangent takes its owner's once a view needs a region of it. */

static bool is_like(const Variable *x, const Variable *model) {
    return x->dtype == model->dtype && x->device == model->device &&
           shape_equal(shape_of(x), shape_of(model));
}

static bool has_strides_of(const Variable *x, const Variable *model) {
    return x->flags & model->flags & IS_CONTIGUOUS ||
           memcmp(strides_of(x), strides_of(model), x->ndim * sizeof(int64_t)) == 0;
}

static Variable *zeros_laid_out_as(const Variable *model) {
    return zero_whole(&(ViewRegion){shape_of(model), .whole_strides = strides_of(model)}, model);
}

/* The params are the model, which does not overlap itself. */
static Variable *lay_out_forward(FORWARD_ARGUMENTS) {
    const Variable *model = params;
    Variable *copy = model->flags & IS_CONTIGUOUS ? new_like(model) : zeros_laid_out_as(model);
    return result_if(copy && copy_into(copy, in[0]), copy);
}

static Variable *laid_out_as(const Variable *model, Variable *x) {
    static const Primitive op = {"CloneBackward0", same_gradient, lay_out_forward,
                                 .jvp = linear_jvp};
    if (!variable_lock_layout(x))
        return NULL;
    Py_INCREF(x);
    Variable *copy = apply_to(&op, x, model);
    variable_unlock_layout(x);
    Py_DECREF(x);
    return copy;
}

/* The copy stands for the tangent from now on, so it keeps the history under no_grad too. */
static Variable *lasting_copy(const Variable *owner, Variable *tangent) {
    const bool was_enabled = set_grad_enabled(!in_inference_mode());
    Variable *copy = laid_out_as(owner, tangent);
    set_grad_enabled(was_enabled);
    return copy;
}

static bool check_still_suits(const Variable *tangent, const Variable *owner) {
    return is_like(tangent, owner) ||
           fail(PyExc_RuntimeError,
                "a %s Variable of shape %s has a %s tangent of shape %s, since the data of one "
                "was replaced",
                dtype_name(owner->dtype), SHAPE_TEXT(owner), dtype_name(tangent->dtype),
                SHAPE_TEXT(tangent));
}

static bool is_private(const Variable *tangent) {
    const Storage *storage = tangent->storage;
    return Py_REFCNT(tangent) == 1 && storage->references == 1 && !storage->escaped &&
           !storage_is_borrowed(storage) && !is_leaf_requiring_grad(tangent);
}

/* The owner's tangent in the owner's layout. To be written to, it is made if there is none. */
static Variable *whole_tangent(Variable *owner, DualLevel *level, bool to_write) {
    Variable *whole = stored_tangent(owner, level);
    if (whole && !check_still_suits(whole, owner))
        return NULL;
    if (whole && has_strides_of(whole, owner) && (!to_write || is_private(whole)))
        return variable_ref(whole);
    whole = whole ? lasting_copy(owner, whole) : zeros_laid_out_as(owner);
    return result_if(store_tangent(owner, level, variable_ref(whole)), whole);
}

/* The view of the owner's tangent that shows the same region as `view` does of the owner. To write
 * to a complex view of reals, it stays real: that tangent may start at an odd offset. */
static Variable *tangent_of_view(Variable *view, DualLevel *level, bool to_write) {
    Variable *owner = variable_ref(tangent_owner(view)), *part = NULL;
    view->layout_locks++, owner->layout_locks++;
    ViewRegion region;
    Layout spare;
    Variable *whole =
        region_of_view(view, owner, &region, &spare) ? whole_tangent(owner, level, to_write) : NULL;
    if (whole && variable_lock_layout(whole)) {
        Variable *reals = (region.kind == COMPLEX_WHOLE ? op_view_as_real : variable_ref)(whole);
        part = reals ? op_as_strided(reals, region.part, region.part_strides, region.offset) : NULL;
        if (region.kind == COMPLEX_PART && !to_write)
            Py_XSETREF(part, op_as_complex(part));
        Py_XDECREF(reals);
        variable_unlock_layout(whole);
    }
    view->layout_locks--, owner->layout_locks--;
    Py_XDECREF(whole);
    Py_DECREF(owner);
    return part;
}

bool find_tangent(Variable *x, DualLevel *level, Variable **tangent) {
    const Variable *owner = tangent_owner(x);
    Variable *stored = stored_tangent(owner, level);
    if (stored && owner != x)
        *tangent = tangent_of_view(x, level, false);
    else
        *tangent = stored && check_still_suits(stored, x) ? variable_ref(stored) : NULL;
    return *tangent || !stored;
}

bool give_tangent(Variable *result, DualLevel *level, Variable *tangent) {
    if (tangent && !(Py_REFCNT(tangent) == 1 && !tangent->base && is_like(tangent, result))) {
        const bool is_dense = strides_are_dense(shape_of(result), strides_of(result));
        Variable *model = is_dense ? variable_ref(result) : new_like(result);
        Py_SETREF(tangent, model ? laid_out_as(model, tangent) : NULL);
        Py_XDECREF(model);
    }
    return store_tangent(result, level, tangent);
}

/* Writes. */

static bool write_to_part(Variable *part, DType dtype, Variable *tangent) {
    Variable *values = tangent ? variable_ref(tangent) : variable_from_number(real_scalar(0));
    bool written = values && variable_lock_layout(values);
    if (written) {
        const bool needs_pairs = tangent && part->dtype != dtype;
        Variable *cast = needs_pairs ? op_cast(values, dtype) : NULL,
                 *pairs = op_view_as_real(cast);
        written = (pairs || !needs_pairs) && assign(part, pairs ? pairs : values);
        Py_XDECREF(cast);
        Py_XDECREF(pairs);
        variable_unlock_layout(values);
    }
    Py_XDECREF(values);
    return written;
}

/* Of the two, `source` is the Variable whose tangent is written, if it is not NULL. That is looked
 * up last, since it may be a view of the target's, which would then not be private. */
static bool write_tangent_from(Variable *target, DualLevel *level, Variable *tangent,
                               Variable *source) {
    const bool is_view = tangent_owner(target) != target;
    Variable *part = is_view ? tangent_of_view(target, level, true) : NULL;
    bool ok = (part || !is_view) && (!source || find_tangent(source, level, &tangent));
    if (ok && is_view)
        ok = write_to_part(part, target->dtype, tangent);
    else if (ok)
        ok = give_tangent(target, level,
                          tangent ? variable_ref(tangent)
                                  : op_zeros(shape_of(target), target->dtype, target->device));
    if (source)
        Py_XDECREF(tangent);
    Py_XDECREF(part);
    return ok;
}

bool write_tangent(Variable *target, DualLevel *level, Variable *tangent) {
    return write_tangent_from(target, level, tangent, NULL);
}

typedef struct {
    Variable *to, *from;
} Pair;

static bool copy_step(DualLevel *level, void *context) {
    const Pair *pair = context;
    return (!stored_tangent(tangent_owner(pair->to), level) &&
            !stored_tangent(tangent_owner(pair->from), level)) ||
           write_tangent_from(pair->to, level, NULL, pair->from);
}

/* Does the parts of copy_into that can fail, and returns a source that needs none of them. */
static Variable *prepare_copy(Variable *target, Variable *source) {
    if (!unshare_all(&target, 1) || (is_batched(source) && !batch_for_write(target, source)))
        return NULL;
    return source->dtype != target->dtype || write_could_disturb(target, source)
               ? copy_new(source, target->dtype, source->device)
               : variable_ref(source);
}

bool copy_with_tangents(Variable *target, Variable *source) {
    if (tangent_owner(target)->flags & STANDS_IN)
        return fail(PyExc_RuntimeError,
                    "a dual Variable whose primal is itself being differentiated cannot be used in "
                    "an in-place operation; clone() it first");
    DualLevel *level = swap_visible_level(NULL);
    Variable *values = check_assignable(target, source) ? prepare_copy(target, source) : NULL;
    swap_visible_level(level);
    bool ok = values && (!dtype_is_inexact(target->dtype) ||
                         for_each_level(copy_step, &(Pair){target, source}));
    swap_visible_level(NULL);
    ok = ok && copy_into(target, values);
    swap_visible_level(level);
    Py_XDECREF(values);
    return ok;
}

/* Aliases. */

static bool share_step(DualLevel *level, void *context) {
    const Pair *pair = context;
    Variable *tangent;
    const bool was_enabled = set_grad_enabled(!in_inference_mode());
    const bool found = find_tangent(pair->from, level, &tangent);
    set_grad_enabled(was_enabled);
    return found && (!tangent || store_tangent(pair->to, level, tangent));
}

bool share_tangents(Variable *to, Variable *from) {
    if (!has_tangent(from))
        return true;
    /* A view that stores one tangent no longer finds the others through its base. */
    Variable *source =
        to == from ? view_new(from, shape_of(to), strides_of(to), to->offset) : variable_ref(from);
    if (source && to == from)
        Py_SETREF(source->base, variable_ref(tangent_owner(from)));
    const bool shared = source && for_each_level(share_step, &(Pair){to, source});
    Py_XDECREF(source);
    return shared;
}

Variable *alias_with_tangents(Variable *x, bool keeps_history) {
    const int overlaps = !in_forward_mode() || x->flags & IS_CONTIGUOUS
                             ? 0
                             : strides_overlap_themselves(shape_of(x), strides_of(x));
    if (overlaps < 0)
        return (Variable *)PyErr_NoMemory();
    DualLevel *level = swap_visible_level(NULL);
    const bool was_enabled = set_grad_enabled(keeps_history && !grad_mode_off);
    Variable *alias = overlaps ? op_copy(x, NULL) : keeps_history ? op_alias(x) : variable_alias(x);
    set_grad_enabled(was_enabled);
    swap_visible_level(level);
    if (!alias)
        return NULL;
    cut_from_base(alias);
    if (keeps_history && !overlaps && (alias->grad_fn || has_tangent(x)))
        alias->flags |= STANDS_IN;
    return result_if(share_tangents(alias, x), alias);
}
