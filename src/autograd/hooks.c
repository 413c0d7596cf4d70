#include "autograd/hooks.h"

#include "autograd/accumulate.h"
#include "graph/node_extras.h"
#include "ops/common/named_tuple.h"
#include "variable/c_stack.h"
#include "variable/modes.h"

static bool share_with_node(Node *node, uint32_t output_nr, PyObject *hooks) {
    PyObject *by_output = node_dict(node, OUTPUT_HOOKS);
    PyObject *key = by_output ? PyLong_FromLong(output_nr) : NULL;
    bool shared = key && PyDict_SetItem(by_output, key, hooks ? hooks : Py_None) == 0;
    Py_XDECREF(key);
    return shared;
}

bool set_hooks(Variable *variable, PyObject *hooks) {
    Node *node = (Node *)Py_XNewRef(variable->grad_fn);
    bool shared = variable_hooks(variable) &&
                  (!node || share_with_node(node, variable->output_nr, hooks)) &&
                  variable_hooks(variable); /* sharing can run code that resets the Variable */
    if (shared)
        Py_XSETREF(variable->hooks->on_gradient, Py_XNewRef(hooks));
    Py_XDECREF(node);
    return shared;
}

/* Calls `run` for each value that the dict, which may be NULL or None, has now. So hooks can add
 * and remove hooks while they run. */
static bool for_each(PyObject *dict, bool (*run)(PyObject *value, void *context), void *context) {
    if (!dict || dict == Py_None)
        return true;
    if (!check_c_stack())
        return false;
    Py_INCREF(dict);
    PyObject *values = PyMapping_Values(dict);
    Py_DECREF(dict);
    if (values) /* a subclass of dict may have handed out a list of its own */
        Py_SETREF(values, PySequence_Tuple(values));
    bool ok = values != NULL, mode = !grad_mode_off;
    for (Py_ssize_t i = 0; ok && i < PyTuple_GET_SIZE(values); i++) {
        ok = run(PyTuple_GET_ITEM(values, i), context);
        set_grad_enabled(mode); /* whatever the hook left it as */
    }
    Py_XDECREF(values);
    return ok;
}

static bool check_still_suits(const Variable *grad, const OutputInfo *info) {
    return gradient_suits(grad, info) ||
           fail(PyExc_RuntimeError, "a hook changed a gradient from %s %s on %s to %s %s on %s",
                dtype_name(info->dtype), shape_text(output_shape(info)).text,
                device_name(info->device), dtype_name(grad->dtype), SHAPE_TEXT(grad),
                device_name(grad->device));
}

static bool replace_gradient(Variable **grad, PyObject *replacement, const OutputInfo *info) {
    if (!is_variable(replacement))
        return fail(PyExc_TypeError, "a hook must return None or a Variable, not %s",
                    Py_TYPE(replacement)->tp_name);
    if (!*grad)
        return fail(PyExc_RuntimeError, "a hook can't replace a None gradient with a Variable");
    Py_SETREF(*grad, (Variable *)Py_NewRef(replacement));
    return check_still_suits(*grad, info) &&
           (!info->batch || (*grad = repeat_for_samples(*grad, info->batch)));
}

/* Hooks on outputs. */

typedef struct {
    Variable **grad;
    const OutputInfo *info;
} OneGradient;

static bool run_output_hook(PyObject *hook, void *context) {
    const OneGradient *one = context;
    if (*one->grad) {
        Py_SETREF(*one->grad, contiguous_gradient(*one->grad));
        if (!*one->grad)
            return false;
    }
    PyObject *result = PyObject_CallOneArg(hook, *one->grad ? (PyObject *)*one->grad : Py_None);
    bool ok = result && (result == Py_None ? !*one->grad || check_still_suits(*one->grad, one->info)
                                           : replace_gradient(one->grad, result, one->info));
    Py_XDECREF(result);
    return ok;
}

static bool run_hooks_of_output(Node *node, int output_nr, Variable **grad) {
    OneGradient one = {grad, &node->outputs[output_nr]};
    if (node_leaf(node) && !for_each(gradient_hooks_of(node_leaf(node)), run_output_hook, &one))
        return false;
    PyObject *by_output = node_dict_if_any(node, OUTPUT_HOOKS);
    if (!by_output)
        return true;
    PyObject *key = PyLong_FromLong(output_nr);
    PyObject *hooks = key ? PyDict_GetItemWithError(by_output, key) : NULL;
    Py_XDECREF(key);
    return !PyErr_Occurred() && for_each(hooks, run_output_hook, &one);
}

/* A node's gradients, on one side of it or on both. */
typedef struct {
    Node *node;
    Variable **inputs, **outputs;
} Gradients;

/* A Variable that has been written to since comes from another node now, and is passed over. */
static bool retain_gradient(PyObject *weak_reference, void *context) {
    const Gradients *grads = context;
    PyObject *object = PyObject_CallNoArgs(weak_reference);
    if (!object)
        return false;
    Variable *x = is_variable(object) ? (Variable *)object : NULL;
    Variable *grad = x && x->grad_fn == grads->node && variable_retains_grad(x)
                         ? grads->outputs[x->output_nr]
                         : NULL;
    bool ok = !grad || accumulate_into_grad(x, variable_ref(grad));
    Py_DECREF(object);
    return ok;
}

bool run_output_hooks(Node *node, Variable **grads) {
    for (int i = 0; i < node->output_count; i++)
        if (!run_hooks_of_output(node, i, &grads[i]))
            return false;
    return for_each(node_dict_if_any(node, RETAINERS), retain_gradient,
                    &(Gradients){.node = node, .outputs = grads});
}

/* Hooks on nodes. */

/* What a gradient in that place must be like, or NULL if there can be none. */
static const OutputInfo *expected_at(const Node *node, int position, bool of_input) {
    if (!of_input)
        return dtype_is_inexact(node->outputs[position].dtype) ? &node->outputs[position] : NULL;
    const Edge *edge = &node->edges[position];
    return edge->node ? edge_output(edge) : NULL;
}

/* Consumes a hook's result, which may be NULL. */
static bool replace_gradients(const Node *node, Variable **grads, bool of_inputs,
                              PyObject *result) {
    int count = of_inputs ? node->edge_count : node->output_count;
    bool ok = result != NULL, replaces = ok && result != Py_None;
    if (replaces && !PyTuple_Check(result))
        ok = fail(PyExc_TypeError, "a hook on %s must return None or a tuple, not %s",
                  node->op->name, Py_TYPE(result)->tp_name);
    else if (replaces && PyTuple_GET_SIZE(result) != count)
        ok = fail(PyExc_RuntimeError, "a hook on %s returned %zd gradients in place of %d",
                  node->op->name, PyTuple_GET_SIZE(result), count);
    for (int i = 0; ok && replaces && i < count; i++) {
        const OutputInfo *info = expected_at(node, i, of_inputs);
        if (PyTuple_GET_ITEM(result, i) == Py_None)
            Py_CLEAR(grads[i]);
        else if (info)
            ok = replace_gradient(&grads[i], PyTuple_GET_ITEM(result, i), info);
        else
            ok = fail(PyExc_RuntimeError,
                      "a hook on %s returned a gradient at position %d, which takes none",
                      node->op->name, i);
    }
    Py_XDECREF(result);
    return ok;
}

static bool run_node_hook(PyObject *hook, void *context) {
    const Gradients *grads = context;
    const Node *node = grads->node;
    PyObject *outputs = tuple_of_variables(grads->outputs, node->output_count);
    PyObject *inputs =
        outputs && grads->inputs ? tuple_of_variables(grads->inputs, node->edge_count) : NULL;
    bool ok = false;
    if (inputs)
        ok = replace_gradients(node, grads->inputs, true,
                               PyObject_CallFunctionObjArgs(hook, inputs, outputs, NULL));
    else if (outputs && !grads->inputs)
        ok = replace_gradients(node, grads->outputs, false, PyObject_CallOneArg(hook, outputs));
    Py_XDECREF(inputs);
    Py_XDECREF(outputs);
    return ok;
}

bool run_pre_hooks(Node *node, Variable **output_grads) {
    return for_each(node_dict_if_any(node, PRE_HOOKS), run_node_hook,
                    &(Gradients){node, NULL, output_grads});
}

bool run_post_hooks(Node *node, Variable **input_grads, Variable *const *output_grads) {
    return for_each(node_dict_if_any(node, POST_HOOKS), run_node_hook,
                    &(Gradients){node, input_grads, (Variable **)output_grads});
}

/* Hooks on leaves. */

static bool run_post_accumulate_hook(PyObject *hook, void *leaf) {
    PyObject *result = PyObject_CallOneArg(hook, leaf);
    bool ok =
        result && (result == Py_None ||
                   fail(PyExc_RuntimeError, "a post-accumulate-grad hook must return None, not %s",
                        Py_TYPE(result)->tp_name));
    Py_XDECREF(result);
    return ok;
}

bool run_post_accumulate_hooks(Variable *leaf) {
    return for_each(leaf->hooks->post_accumulate, run_post_accumulate_hook, leaf);
}
