#include "autograd/saved.h"

#include "autograd/accumulate.h"
#include "dispatch/copy.h"
#include "dispatch/record.h"
#include "ops/common/duals.h"
#include "variable/c_stack.h"

static void *fail_modified(const Node *node, const Variable *value, uint32_t saved_version) {
    return fail(PyExc_RuntimeError,
                "one of the variables needed for gradient computation has been modified by an "
                "inplace operation: %s saved a %s Variable of shape %s at version %u, and it is "
                "now at version %u",
                node->op->name, dtype_name(value->dtype), SHAPE_TEXT(value), saved_version,
                value->version->value);
}

void *fail_saved_changed(const Node *node, const Saved *saved) {
    if (saved->value->version->value != saved->version)
        return fail_modified(node, saved->value, saved->version);
    return fail(PyExc_RuntimeError,
                "%s saved a Variable whose data has since been replaced by data of another "
                "shape, %s",
                node->op->name, SHAPE_TEXT(saved->value));
}

void *fail_saved_detached(const Node *node) {
    return fail(PyExc_RuntimeError,
                "%s saved a Variable that has since been detached in place, so create_graph cannot "
                "follow it; use detach() instead",
                node->op->name);
}

void *fail_saved_freed(const Node *node) {
    return fail(PyExc_RuntimeError,
                "trying to backward through the graph a second time, but %s has freed its saved "
                "values; pass retain_graph=True the first time",
                node->op->name);
}

/* A result that was written to a view comes from the view's node, which leads to this one through
 * the base, unless that node is dead or waiting to be freed. */
static Node *origin_of_result(Node *node, uint32_t output_nr) {
    Node *of_view = node->extras && output_nr == 0 ? node->extras->partner : NULL;
    return of_view && Py_REFCNT(of_view) > 0 ? of_view : node;
}

Variable *linked_result(Node *node, Variable *value, uint32_t output_nr) {
    Py_INCREF(value); /* allocating can run code that frees the saved values */
    Variable *alias = variable_alias(value);
    if (alias && has_tangent(value) && !share_tangents(alias, value))
        Py_CLEAR(alias);
    Py_DECREF(value);
    if (alias)
        variable_set_history(alias, origin_of_result(node, output_nr), output_nr);
    return alias;
}

/* Hooks are no part of the computation, so nothing that they do is recorded. */
static PyObject *call_unrecorded(PyObject *hook, PyObject *argument) {
    if (!check_c_stack())
        return NULL;
    Py_INCREF(hook);
    Py_INCREF(argument);
    bool previous_mode = set_grad_enabled(false);
    PyObject *result = PyObject_CallOneArg(hook, argument);
    set_grad_enabled(previous_mode);
    Py_DECREF(argument);
    Py_DECREF(hook);
    return result;
}

/* Derivatives trust the shapes of what they saved. */
static bool check_unpacked(const Node *node, const KeptValue *kept, const Variable *value) {
    if (node->freed_saved) /* by the hook, or by another thread */
        return fail_saved_freed(node);
    if (value->version == kept->counter && value->version->value != kept->saved.version)
        return fail_modified(node, value, kept->saved.version);
    return gradient_suits(value, &kept->info) ||
           fail(PyExc_RuntimeError, "%s saved %s %s on %s, but the unpack hook gave %s %s on %s",
                node->op->name, dtype_name(kept->info.dtype),
                shape_text(output_shape(&kept->info)).text, device_name(kept->info.device),
                dtype_name(value->dtype), SHAPE_TEXT(value), device_name(value->device));
}

static Variable *run_unpack_hook(Node *node, const KeptValue *kept, bool linked) {
    PyObject *result = call_unrecorded(kept->unpack_hook, kept->packed);
    if (!result)
        return NULL;
    Variable *value = is_variable(result)
                          ? variable_alias((Variable *)result)
                          : fail(PyExc_TypeError, "an unpack hook must return a Variable, not %s",
                                 Py_TYPE(result)->tp_name);
    Py_DECREF(result);
    if (value && !check_unpacked(node, kept, value))
        Py_CLEAR(value);
    Edge origin = kept->saved.is_result
                      ? (Edge){origin_of_result(node, kept->output_nr), kept->output_nr}
                      : kept->origin;
    if (value && linked && origin.node)
        variable_set_history(value, origin.node, origin.output_nr);
    return value;
}

PyObject *unpack_kept(Node *node, Py_ssize_t position, bool linked) {
    const KeptValue *kept = &node->extras->kept[position];
    if (node->freed_saved)
        return fail_saved_freed(node);
    if (kept->unpack_hook)
        return (PyObject *)run_unpack_hook(node, kept, linked);
    if (!kept->saved.value)
        Py_RETURN_NONE;
    return (PyObject *)unpack_value(node, &kept->saved, kept->output_nr, linked);
}

static bool pack(Node *node, KeptValue *kept, PyObject *pack_hook, PyObject *unpack_hook) {
    Variable *value = unpack_value(node, &kept->saved, 0, false);
    if (!value)
        return false;
    kept->counter = version_retain(value->version);
    Edge origin = {0};
    PyObject *packed = output_info_set(&kept->info, value) && gradient_edge(value, &origin)
                           ? call_unrecorded(pack_hook, (PyObject *)value)
                           : NULL;
    if (packed) {
        kept->packed = packed;
        kept->unpack_hook = Py_NewRef(unpack_hook);
        kept->origin = origin;
        Py_CLEAR(kept->saved.value);
    } else {
        Py_XDECREF(origin.node);
    }
    Py_DECREF(value);
    return packed != NULL;
}

/* A Python number is not the user's Variable, and hooks never see it. Nor do they see a
 * value that has a tangent, which they could lose. */
static bool can_pack(const Saved *saved) {
    return saved->value && !(saved->value->flags & IS_NUMBER) && !has_tangent(saved->value);
}

/* Whether the op's own `save` has put an alias beside its second input, as linear does with its
 * weight. Hooks should not store that twice. */
static bool has_spare_alias(const Node *node) {
    const Variable *input = node->saved[SLOT_B].value, *alias = node->saved[SLOT_C].value;
    const uint8_t *saves = node->op->saves;
    return input && alias && saves[0] == USES_B && saves[1] == USES_A && !saves[2] &&
           shows_same_elements(alias, input);
}

static bool move_slots_to_kept(Node *node) {
    if (has_spare_alias(node))
        Py_CLEAR(node->saved[SLOT_C].value);
    bool any = false;
    for (int slot = 0; slot < SAVED_SLOTS; slot++)
        any |= can_pack(&node->saved[slot]);
    if (!any)
        return true;
    KeptValue *kept = node_reserve_kept(node, SAVED_SLOTS);
    for (int slot = 0; kept && slot < SAVED_SLOTS; slot++) {
        kept[slot].saved = node->saved[slot];
        node->saved[slot].value = NULL;
    }
    return kept != NULL;
}

bool pack_saved_values(Node *node, PyObject *pack_hook, PyObject *unpack_hook) {
    if (node_leaf(node))
        return true;
    bool ok = move_slots_to_kept(node);
    for (Py_ssize_t i = 0; ok && node->extras && i < node->extras->kept_count; i++)
        if (can_pack(&node->extras->kept[i].saved))
            ok = pack(node, &node->extras->kept[i], pack_hook, unpack_hook);
    return ok;
}
