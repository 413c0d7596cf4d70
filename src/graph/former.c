/* The former selves of bases that were detached in place or given other data (see history.h).
 *
 * Each is linked to the one before it, and a base has at most one for a storage. */
#include "graph/history.h"

/* A graph can hold an earlier detached base, whose former self holds an earlier graph, and so on
 * through a whole training run. So only the newest keep theirs. */
#define MAX_FORMER_GRAPHS 16

/* Of the base's hooks or a former self's, those whose `former` is over the storage. Or NULL. */
static VariableHooks *link_to_former(const Variable *base, const Storage *storage) {
    for (; base->hooks && base->hooks->former; base = base->hooks->former)
        if (base->hooks->former->storage == storage)
            return base->hooks;
    return NULL;
}

/* Whether the view was there, and had not caught up, when the former self was made. */
static bool lags_behind_former(const Variable *view, const VariableHooks *link) {
    return view_lags_behind(view, link->former) &&
           (view->grad_fn || (int32_t)(link->former_version - view->version_when_made) > 0);
}

/* Whether the view's history is one that its base had before it was detached. */
static bool has_former_history(const Variable *view, const VariableHooks *link) {
    return view->grad_fn ? view->grad_fn->edge_count && view->grad_fn->edges[0].node
                         : lags_behind_former(view, link);
}

/* Then its layout is the one that the history was recorded for, which `.data =` may have changed.
 */
static bool has_same_history(const VariableHooks *link, const Variable *base) {
    return link && link->former->grad_fn && base->grad_fn &&
           link->former->grad_fn->sequence == base->grad_fn->sequence;
}

Variable *history_source_of_view(const Variable *view) {
    Variable *base = view_base(view);
    const VariableHooks *link = link_to_former(view->base, view->storage);
    if (base && view_lags_behind(view, base))
        return has_same_history(link, base) ? link->former : base;
    if (!link)
        return NULL;
    /* A write to a detached base is not recorded, but it does end what went before. */
    if (base && !(base->flags & REQUIRES_GRAD) && view->version->value != link->former_version)
        return has_former_history(view, link) ? base : NULL;
    return lags_behind_former(view, link) ? link->former : NULL;
}

/* A node's saved results use the storage too, but are no views. */
static bool may_have_views(const Variable *base) {
    uint32_t others = base->storage->references - 1;
    for (int slot = 0; slot < SAVED_SLOTS; slot++) {
        const Saved *saved = &base->grad_fn->saved[slot];
        others -= saved->value && saved->is_result && saved->value->storage == base->storage;
    }
    return others > 0;
}

/* Unlinks one that is over the base's present storage, or that no view can need any more. */
static Variable *take_needless_former(Variable *base) {
    for (Variable *owner = base; owner->hooks->former; owner = owner->hooks->former) {
        Variable *former = owner->hooks->former;
        if (former->storage == base->storage || former->storage->references == 1) {
            owner->hooks->former = former->hooks->former;
            owner->hooks->former_version = former->hooks->former_version;
            former->hooks->former = NULL;
            return former;
        }
    }
    return NULL;
}

const Primitive freed_history = {.name = "FreedHistory"};

/* The node that is left keeps the old one's place in the order, so the same views lag behind it. */
static bool let_go_of_graph(Variable *former) {
    Node *node = node_new(&freed_history, 0, 1);
    bool ready = node && node_describe_output(node, 0, former);
    if (ready && former->grad_fn) { /* gc.get_objects lets anyone detach it */
        node->sequence = former->grad_fn->sequence;
        variable_set_history(former, node, 0);
    }
    Py_XDECREF(node);
    return ready;
}

static bool enrol(Variable *former) {
    static PyObject *newest[MAX_FORMER_GRAPHS]; /* weak references */
    static unsigned count;
    PyObject *reference = PyWeakref_NewRef((PyObject *)former, NULL);
    if (!reference)
        return false;
    PyObject **place = &newest[count++ % MAX_FORMER_GRAPHS], *old_reference = *place;
    *place = reference;
    PyObject *oldest = old_reference ? PyObject_CallNoArgs(old_reference) : Py_NewRef(Py_None);
    bool done = oldest && (oldest == Py_None || let_go_of_graph((Variable *)oldest));
    Py_XDECREF(oldest);
    Py_XDECREF(old_reference);
    return done;
}

bool variable_keep_former(Variable *base) {
    if (!base->grad_fn || view_base(base) || !may_have_views(base))
        return true;
    VariableHooks *link = link_to_former(base, base->storage);
    if (has_same_history(link, base)) {
        link->former_version = base->version->value;
        return true;
    }
    Variable *former = variable_alias(base);
    /* Unless there has been a write, every view has its history already. */
    if (former && base->grad_fn && base->version->value != 0)
        variable_set_history(former, base->grad_fn, base->output_nr);
    if (!former || (former->grad_fn && !enrol(former)) || !variable_hooks(former) ||
        !variable_hooks(base)) {
        Py_XDECREF(former);
        return false;
    }
    Variable *needless = take_needless_former(base);
    former->hooks->former = base->hooks->former;
    former->hooks->former_version = base->hooks->former_version;
    base->hooks->former = former;
    base->hooks->former_version = base->version->value;
    Py_XDECREF(needless);
    return true;
}
