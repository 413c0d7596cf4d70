#include "autograd/tangents.h"

#include "graph/node_extras.h"
#include "ops/common/vjp.h"
#include "variable/modes.h"

_Thread_local uint64_t tangents_since;

const Primitive forward_only = {"ForwardOnlyBackward", .vjp = same_gradient};

uint64_t swap_tangents_since(uint64_t value) {
    uint64_t previous = tangents_since;
    active_modes += (value != 0) - (previous != 0);
    tangents_since = value;
    return previous;
}

bool no_grad_hides_tangent(const Variable *operand) {
    const Variable *base = view_base(operand);
    const Node *node = view_history_is_stale(operand) && base ? base->grad_fn : operand->grad_fn;
    return tangents_since && grad_mode_off && !in_inference_mode() && node &&
           node->sequence >= tangents_since;
}

void *fail_hidden_tangent(const char *what) {
    return fail(PyExc_NotImplementedError,
                "forward mode cannot follow %s under no_grad; detach() its operands if they are "
                "to be constants",
                what);
}

static bool put_behind_node(PyObject *object, uint64_t sequence) {
    Variable *result = (Variable *)object;
    if (!is_variable(object) || !result->grad_fn || result->grad_fn->sequence <= sequence)
        return true;
    Node *node = node_for_existing(&forward_only, result, &result, 1, NULL);
    /* With extras it takes the engine's long path, on which a node can give no gradient. */
    bool ready = node && node_extras(node);
    if (ready)
        variable_set_history(result, node, 0);
    Py_XDECREF(node);
    return ready;
}

PyObject *for_forward_mode_only(PyObject *result, uint64_t sequence) {
    bool ok = result && put_behind_node(result, sequence);
    for (Py_ssize_t i = 0; ok && PyTuple_Check(result) && i < PyTuple_GET_SIZE(result); i++)
        ok = put_behind_node(PyTuple_GET_ITEM(result, i), sequence);
    if (!ok)
        Py_CLEAR(result);
    return result;
}
