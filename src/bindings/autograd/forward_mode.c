/* Forward mode for varlib.func and varlib.autograd.forward_ad. */
#include "bindings/slots.h"
#include "ops/common/duals.h"
#include "ops/ops.h"
#include "variable/c_stack.h"

static bool check_variable(PyObject *object, const char *what) {
    return is_variable(object) ||
           fail(PyExc_TypeError, "%s must be a Variable, not %s", what, Py_TYPE(object)->tp_name);
}

static Variable *alias_of(PyObject *object, bool keeps_history) {
    Variable *x = (Variable *)object;
    if (!check_variable(object, "the input") || !variable_lock_layout(x))
        return NULL;
    Variable *alias = alias_with_tangents(x, keeps_history);
    variable_unlock_layout(x);
    return alias;
}

static bool check_tangent(const Variable *primal, const Variable *tangent) {
    if (!dtype_is_inexact(primal->dtype) || !dtype_is_inexact(tangent->dtype))
        return fail(PyExc_ValueError, "a primal and its tangent must be floats, not %s and %s",
                    dtype_name(primal->dtype), dtype_name(tangent->dtype));
    return shape_equal(shape_of(primal), shape_of(tangent)) ||
           fail(PyExc_RuntimeError, "a tangent of shape %s does not suit a primal of shape %s",
                SHAPE_TEXT(tangent), SHAPE_TEXT(primal));
}

/* An alias of the primal that has the tangent in the visible level. */
static PyObject *new_dual(PyObject *primal, PyObject *object) {
    Variable *tangent = (Variable *)object;
    if (!check_variable(primal, "a primal") || !check_variable(object, "a tangent") ||
        !variable_lock_layout(tangent))
        return NULL;
    Variable *dual = alias_of(primal, true);
    bool ok = dual && check_tangent(dual, tangent) &&
              (visible_level || fail(PyExc_RuntimeError, "no level of forward mode is open"));
    if (ok && stored_tangent(dual, visible_level))
        ok = fail(PyExc_RuntimeError, "the primal has a tangent in this level already");
    if (ok) {
        DualLevel *level = swap_visible_level(visible_level->outer);
        ok = store_tangent(dual, level, op_to(tangent, dual->dtype, dual->device));
        swap_visible_level(level);
    }
    variable_unlock_layout(tangent);
    if (!ok)
        Py_CLEAR(dual);
    return (PyObject *)dual;
}

/* Or None. */
static PyObject *tangent_in(DualLevel *level, PyObject *object) {
    Variable *tangent = NULL;
    DualLevel *previous = swap_visible_level(level->outer);
    const bool found =
        check_variable(object, "a result") && find_tangent((Variable *)object, level, &tangent);
    swap_visible_level(previous);
    return found && !tangent ? Py_NewRef(Py_None) : (PyObject *)tangent;
}

/* The level of the innermost _push_forward, which only that may close. */
static _Thread_local const DualLevel *pushing_level;

static PyObject *call_on_duals(DualLevel *level, PyObject *function, PyObject *primals,
                               PyObject *tangents) {
    PyObject *duals = PyTuple_New(PyTuple_GET_SIZE(primals));
    for (Py_ssize_t i = 0; duals && i < PyTuple_GET_SIZE(duals); i++) {
        PyObject *dual = new_dual(PyTuple_GET_ITEM(primals, i), PyTuple_GET_ITEM(tangents, i));
        PyTuple_SET_ITEM(duals, i, dual);
        if (!dual)
            Py_CLEAR(duals);
    }
    PyObject *results = duals ? PyObject_Call(function, duals, NULL) : NULL;
    Py_XDECREF(duals);
    if (results)
        Py_SETREF(results, PyList_Check(results) || PyTuple_Check(results)
                               ? PySequence_Tuple(results)
                               : fail(PyExc_TypeError, "expected a list or a tuple, not %s",
                                      Py_TYPE(results)->tp_name));
    PyObject *pushed = results ? PyTuple_New(PyTuple_GET_SIZE(results)) : NULL;
    for (Py_ssize_t i = 0; pushed && i < PyTuple_GET_SIZE(pushed); i++) {
        PyObject *tangent = tangent_in(level, PyTuple_GET_ITEM(results, i));
        PyTuple_SET_ITEM(pushed, i, tangent);
        if (!tangent)
            Py_CLEAR(pushed);
    }
    PyObject *both = pushed ? PyTuple_Pack(2, results, pushed) : NULL;
    Py_XDECREF(results);
    Py_XDECREF(pushed);
    return both;
}

static PyObject *push_forward(PyObject *Py_UNUSED(module), PyObject *const *args,
                              Py_ssize_t count) {
    if (count != 3 || !PyTuple_Check(args[1]) || !PyTuple_Check(args[2]) ||
        PyTuple_GET_SIZE(args[1]) != PyTuple_GET_SIZE(args[2]))
        return PyErr_Format(PyExc_TypeError,
                            "jvp: expected a function, a tuple of primals and as many tangents");
    DualLevel *level = check_c_stack() ? open_dual_level() : NULL;
    if (!level)
        return name_error("jvp");
    const DualLevel *previous = pushing_level;
    pushing_level = level;
    PyObject *result = call_on_duals(level, args[0], args[1], args[2]);
    pushing_level = previous;
    close_dual_level(level);
    return result ? result : name_error("jvp");
}

static PyObject *without_history(PyObject *Py_UNUSED(module), PyObject *x) {
    Variable *alias = alias_of(x, false);
    return alias ? (PyObject *)alias : name_error("detach");
}

static PyObject *new_leaf(PyObject *module, PyObject *x) {
    Variable *leaf = (Variable *)without_history(module, x);
    if (leaf && !set_requires_grad(leaf, true)) {
        Py_DECREF(leaf);
        return name_error("requires_grad_");
    }
    return (PyObject *)leaf;
}

static PyObject *get_has_tangent(PyObject *Py_UNUSED(module), PyObject *x) {
    return PyBool_FromLong(is_variable(x) && has_tangent((Variable *)x));
}

static PyObject *get_in_forward_mode(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(ignored)) {
    return PyBool_FromLong(in_forward_mode());
}

static PyObject *get_meets_origin(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(ignored)) {
    return PyBool_FromLong(visible_level && visible_level->meets_origin);
}

/* forward_ad, whose level is always the outermost. */

static PyObject *enter_dual_level(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(ignored)) {
    if (newest_dual_level)
        return PyErr_Format(PyExc_RuntimeError,
                            "enter_dual_level: forward mode is on already; only the transforms of "
                            "varlib.func can be nested");
    return open_dual_level() ? Py_NewRef(Py_None) : NULL;
}

static PyObject *exit_dual_level(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(ignored)) {
    if (!visible_level || visible_level != newest_dual_level || pushing_level)
        return PyErr_Format(PyExc_RuntimeError,
                            "exit_dual_level: no dual level is the innermost one here");
    close_dual_level(visible_level);
    Py_RETURN_NONE;
}

static PyObject *make_dual(PyObject *Py_UNUSED(module), PyObject *const *args, Py_ssize_t count) {
    PyObject *dual = count == 2 ? new_dual(args[0], args[1])
                                : fail(PyExc_TypeError, "expected a primal and a tangent");
    return dual ? dual : name_error("make_dual");
}

static PyObject *unpack_dual(PyObject *Py_UNUSED(module), PyObject *x) {
    if (!check_variable(x, "the input"))
        return name_error("unpack_dual");
    if (!has_tangent((Variable *)x))
        return PyTuple_Pack(2, x, Py_None);
    DualLevel *level = swap_visible_level(visible_level->outer);
    PyObject *tangent = tangent_in(level, x);
    Variable *primal = tangent ? alias_of(x, true) : NULL;
    swap_visible_level(level);
    PyObject *both = primal ? PyTuple_Pack(2, primal, tangent) : name_error("unpack_dual");
    Py_XDECREF(primal);
    Py_XDECREF(tangent);
    return both;
}

PyMethodDef forward_mode_functions[] = {
    {"_push_forward", FAST_CALL(push_forward),
     "Calls a function on duals in a level of its own, and gives its results and their tangents."},
    {"_new_leaf", new_leaf, METH_O,
     "An alias with no history that requires grad and keeps tangents."},
    {"_without_history", without_history, METH_O, "As detach(), but it keeps the tangents."},
    {"_has_tangent", get_has_tangent, METH_O, "Whether forward mode follows this object."},
    {"_in_forward_mode", get_in_forward_mode, METH_NOARGS, "Whether this thread sees a level."},
    {"_meets_origin", get_meets_origin, METH_NOARGS, "Whether a length of 0 has had a tangent."},
    {"_enter_dual_level", enter_dual_level, METH_NOARGS, NULL},
    {"_exit_dual_level", exit_dual_level, METH_NOARGS, NULL},
    {"_make_dual", FAST_CALL(make_dual), NULL},
    {"_unpack_dual", unpack_dual, METH_O, NULL},
    {0},
};
