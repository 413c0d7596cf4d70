#include "bindings/call/out.h"

#include "dispatch/copy.h"
#include "ops/common/in_place.h"

static void *fail_needs_graph(void) {
    return fail(PyExc_RuntimeError,
                "out= does not support automatic differentiation, but an argument requires grad");
}

bool prepare_out(BoundCall *bound, const Signature *signature) {
    if (!grad_mode_off && operands_require_grad(&bound->operands))
        return fail_needs_graph();
    for (int i = 0; i < signature->count && is_variable(bound->call.out); i++) {
        Argument *arg = &bound->call.args[i];
        DType dtype = ((Variable *)bound->call.out)->dtype;
        if (signature->parameters[i].type != TYPE_DTYPE)
            continue;
        if (!arg->is_none && arg->dtype != dtype)
            return fail(PyExc_RuntimeError, "dtype is %s, but out has dtype %s",
                        dtype_name(arg->dtype), dtype_name(dtype));
        *arg = (Argument){.dtype = dtype};
        bound->operands.dtype_bits |= dtype;
    }
    return true;
}

/* An op written in Python returns whatever the methods of an operand's subclass gave it. */
static bool check_receiver(PyObject *object, PyObject *returned) {
    if (!is_variable(returned))
        return fail(PyExc_TypeError, "a result of type %s cannot be written to out",
                    Py_TYPE(returned)->tp_name);
    if (!is_variable(object))
        return fail(PyExc_TypeError, "out must be a Variable, not %s", Py_TYPE(object)->tp_name);
    const Variable *out = (Variable *)object, *result = (Variable *)returned;
    if (!grad_mode_off && (variable_requires_grad(out) || variable_requires_grad(result)))
        return fail_needs_graph();
    if (!dtype_can_cast(result->dtype, out->dtype))
        return fail(PyExc_RuntimeError, "result type %s can't be cast to out's dtype %s",
                    dtype_name(result->dtype), dtype_name(out->dtype));
    if (result->device != out->device)
        return fail(PyExc_RuntimeError, "the result is on %s, but out is on %s",
                    device_name(result->device), device_name(out->device));
    if (out->numel && !shape_equal(shape_of(out), shape_of(result)))
        return warn(PyExc_UserWarning, "out was resized from shape %s to %s", SHAPE_TEXT(out),
                    SHAPE_TEXT(result));
    return check_writable(out);
}

/* What the result is written to: `out`, or an alias with the layout that `out` is about to take. */
static Variable *target_for(Variable *out, const Variable *result) {
    return shape_equal(shape_of(out), shape_of(result)) ? variable_ref(out)
                                                        : resize_prepare(out, shape_of(result));
}

/* check_receiver has passed, so there is nothing to record. */
static bool write_result(Variable *out, Variable *target, Variable *result) {
    if (!variable_lock_layout(target))
        return false;
    bool written = variable_lock_layout(result); /* an op may return one of its operands */
    if (written) {
        written = result == target || copy_into(target, result);
        variable_unlock_layout(result);
    }
    variable_unlock_layout(target);
    if (!written)
        return false;
    bump_version(target);
    if (result->flags & IS_VOLATILE && !variable_requires_grad(out))
        out->flags |= IS_VOLATILE;
    return target == out || resize_finish(out, target);
}

static bool deliver_one(Variable *out, Variable *result) {
    Variable *target = target_for(out, result);
    bool written = target && write_result(out, target, result);
    Py_XDECREF(target);
    return written;
}

static Variable *item_of(PyObject *tuple, Py_ssize_t i) {
    return (Variable *)PyTuple_GET_ITEM(tuple, i);
}

/* Every out has its memory before the first is written to. */
static bool write_results(PyObject *outs, PyObject *results) {
    Py_ssize_t count = PyTuple_GET_SIZE(outs);
    Variable **targets = PyMem_Calloc(count, sizeof(Variable *));
    bool ok = targets || PyErr_NoMemory();
    for (Py_ssize_t i = 0; ok && i < count; i++)
        ok = (targets[i] = target_for(item_of(outs, i), item_of(results, i))) &&
             storage_materialize(targets[i]->storage, KEEP_CONTENTS);
    for (Py_ssize_t i = 0; ok && i < count; i++)
        ok = write_result(item_of(outs, i), targets[i], item_of(results, i));
    for (Py_ssize_t i = 0; targets && i < count; i++)
        Py_XDECREF(targets[i]);
    PyMem_Free(targets);
    return ok;
}

/* The same kind of tuple as the op's own, holding the outs. */
static PyObject *deliver_several(PyObject *results, PyObject *out) {
    Py_ssize_t count = PyTuple_GET_SIZE(results);
    if (!(PyTuple_Check(out) || PyList_Check(out)) || Py_SIZE(out) != count)
        return fail(PyExc_TypeError, "out must be a tuple of %zd Variables", count);
    PyObject *outs = PySequence_Tuple(out);
    bool ok =
        outs && (PyTuple_GET_SIZE(outs) == count || fail(PyExc_TypeError, "out changed size"));
    for (Py_ssize_t i = 0; ok && i < count; i++)
        ok = check_receiver(PyTuple_GET_ITEM(outs, i), PyTuple_GET_ITEM(results, i));
    PyObject *delivered = ok ? PyObject_CallOneArg((PyObject *)Py_TYPE(results), outs) : NULL;
    if (delivered && !write_results(outs, results))
        Py_CLEAR(delivered);
    Py_XDECREF(outs);
    return delivered;
}

PyObject *deliver_out(PyObject *result, PyObject *out) {
    PyObject *delivered = NULL;
    if (PyTuple_Check(result))
        delivered = deliver_several(result, out);
    else if (check_receiver(out, result) && deliver_one((Variable *)out, (Variable *)result))
        delivered = Py_NewRef(out);
    Py_DECREF(result);
    return delivered;
}
