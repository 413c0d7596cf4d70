#include "variable/tangents.h"

/* It is in two lists, and goes when its owner dies or its level closes. */
struct Tangent {
    Variable *value;
    Variable *owner; /* borrowed */
    DualLevel *level;
    Tangent *next_of_owner;
    Tangent *next_of_level, **link_in_level;
};

_Thread_local DualLevel *visible_level, *newest_dual_level;

DualLevel *open_dual_level(void) {
    DualLevel *level = PyMem_Malloc(sizeof(DualLevel));
    if (!level)
        return (DualLevel *)PyErr_NoMemory();
    *level = (DualLevel){visible_level, newest_dual_level, .is_inference = inference_mode_on,
                         .meets_origin = visible_level && visible_level->meets_origin};
    active_modes++;
    return visible_level = newest_dual_level = level;
}

/* Gives the value, which the caller then owns. */
static Variable *unlink_tangent(Tangent *tangent) {
    Tangent **link = &tangent->owner->hooks->tangents;
    while (*link != tangent)
        link = &(*link)->next_of_owner;
    *link = tangent->next_of_owner;
    if ((*tangent->link_in_level = tangent->next_of_level))
        tangent->next_of_level->link_in_level = tangent->link_in_level;
    Variable *value = tangent->value;
    PyMem_Free(tangent);
    return value;
}

/* Short paths are closed to a Variable that has hooks, even empty ones. */
static void free_hooks_if_empty(Variable *x) {
    const VariableHooks *hooks = x->hooks;
    if (hooks->tangents || hooks->on_gradient || hooks->post_accumulate || hooks->former ||
        hooks->retains_grad)
        return;
    PyMem_Free(x->hooks);
    x->hooks = NULL;
}

void close_dual_level(DualLevel *level) {
    for (bool is_last = false; !is_last;) {
        DualLevel *closing = newest_dual_level;
        is_last = closing == level;
        visible_level = closing->outer;
        newest_dual_level = closing->below;
        while (closing->tangents) {
            Variable *owner = closing->tangents->owner, *value = unlink_tangent(closing->tangents);
            free_hooks_if_empty(owner);
            Py_DECREF(value);
        }
        active_modes--;
        PyMem_Free(closing);
    }
}

Variable *tangent_owner(const Variable *x) {
    while (x->base && x->base->storage == x->storage && !stores_tangents(x))
        x = x->base;
    return (Variable *)x;
}

static Tangent *record_of(const Variable *owner, const DualLevel *level) {
    Tangent *tangent = owner->hooks ? owner->hooks->tangents : NULL;
    while (tangent && tangent->level != level)
        tangent = tangent->next_of_owner;
    return tangent;
}

Variable *stored_tangent(const Variable *owner, const DualLevel *level) {
    const Tangent *tangent = record_of(owner, level);
    return tangent && (level->is_inference || !in_inference_mode()) ? tangent->value : NULL;
}

bool store_tangent(Variable *owner, DualLevel *level, Variable *value) {
    if (!value)
        return false;
    Tangent *tangent = record_of(owner, level);
    if (tangent) {
        Py_SETREF(tangent->value, value);
        return true;
    }
    if (!variable_hooks(owner) || !(tangent = PyMem_Malloc(sizeof(Tangent)))) {
        Py_DECREF(value);
        return PyErr_NoMemory();
    }
    *tangent =
        (Tangent){value, owner, level, owner->hooks->tangents, level->tangents, &level->tangents};
    if (level->tangents)
        level->tangents->link_in_level = &tangent->next_of_level;
    level->tangents = owner->hooks->tangents = tangent;
    return true;
}

bool has_visible_tangent(const Variable *x) {
    const Variable *owner = tangent_owner(x);
    if (!stores_tangents(owner))
        return false;
    for (const DualLevel *level = visible_level; level; level = level->outer)
        if (stored_tangent(owner, level))
            return true;
    return false;
}

static void give_tangents(Variable *owner, Tangent *first) {
    for (Tangent *tangent = owner->hooks->tangents = first; tangent;
         tangent = tangent->next_of_owner)
        tangent->owner = owner;
}

void swap_tangents(Variable *a, Variable *b) {
    Tangent *of_a = a->hooks->tangents;
    give_tangents(a, b->hooks->tangents);
    give_tangents(b, of_a);
}

void drop_tangents(Variable *owner) {
    while (stores_tangents(owner)) {
        Variable *value = unlink_tangent(owner->hooks->tangents);
        Py_DECREF(value);
    }
}

int traverse_tangents(const Variable *owner, visitproc visit, void *arg) {
    for (const Tangent *tangent = owner->hooks->tangents; tangent; tangent = tangent->next_of_owner)
        Py_VISIT(tangent->value);
    return 0;
}
