#include "bindings/call/operands.h"

#include "autograd/watch.h"

static Variable *const *items_of(PyObject *tuple) {
    return (Variable *const *)((PyTupleObject *)tuple)->ob_item;
}

static void release_tuple(PyObject *tuple, Py_ssize_t locked) {
    for (Py_ssize_t i = 0; i < locked; i++)
        variable_unlock_layout(items_of(tuple)[i]);
    Py_DECREF(tuple);
}

Conversion operands_take_complex(Operands *operands, PyObject *object, Variable **result) {
    Complex128 value;
    const Conversion conversion = complex_from_object(object, &value);
    if (conversion != CONVERTED)
        return conversion;
    return (*result = operands_hold(operands, variable_from_complex(value))) ? CONVERTED
                                                                             : CONVERSION_FAILED;
}

Conversion operands_take_all(Operands *operands, PyObject *sequence, Tensors *result) {
    if (!PyList_Check(sequence) && !PyTuple_Check(sequence))
        return WRONG_TYPE;
    /* A list could change under the op. */
    PyObject *tuple =
        PyList_CheckExact(sequence) ? PyList_AsTuple(sequence) : PySequence_Tuple(sequence);
    if (!tuple)
        return CONVERSION_FAILED;
    *result = (Tensors){PyTuple_GET_SIZE(tuple), items_of(tuple)};
    for (Py_ssize_t i = 0; i < result->count; i++) {
        bool right_type = is_variable((PyObject *)result->items[i]);
        if (!right_type || !variable_lock_layout(result->items[i])) {
            release_tuple(tuple, i);
            return right_type ? CONVERSION_FAILED : WRONG_TYPE;
        }
        operands->flags |= result->items[i]->flags;
        operands->dtype_bits |= result->items[i]->dtype;
    }
    operands->tuples[operands->tuple_count++] = tuple;
    return CONVERTED;
}

void operands_release_tuples(Operands *operands) {
    for (int i = 0; i < operands->tuple_count; i++)
        release_tuple(operands->tuples[i], PyTuple_GET_SIZE(operands->tuples[i]));
}

ALWAYS_INLINE bool any_operand(const Operands *operands, bool (*test)(const Variable *operand)) {
    for (int i = 0; i < operands->count; i++)
        if (test(operands->held[i]))
            return true;
    for (int i = 0; i < operands->tuple_count; i++)
        for (Py_ssize_t j = 0; j < PyTuple_GET_SIZE(operands->tuples[i]); j++)
            if (test(items_of(operands->tuples[i])[j]))
                return true;
    return false;
}

bool operands_require_grad(const Operands *operands) {
    return any_operand(operands, variable_requires_grad);
}

/* An operand that an op returns as it is has other references, and stays as it is. */
static void mark_if_new(PyObject *result) {
    if (is_variable(result) && Py_REFCNT(result) == 1 &&
        !(((Variable *)result)->flags & REQUIRES_GRAD))
        ((Variable *)result)->flags |= IS_VOLATILE;
}

/* A result can leave its graph and turn volatile. A leaf cannot, and nor can part of a result. */
static bool check_can_turn_volatile(const Variable *target) {
    if (!variable_requires_grad(target) || (target->grad_fn && !view_base(target)))
        return true;
    return fail(PyExc_RuntimeError, "cannot write volatile data in place to a leaf or a view that "
                                    "requires grad, except under no_grad()");
}

static PyObject *run_volatile(OpRunner run, const void *context, Variable *target) {
    if (target && grad_mode_off && variable_requires_grad(target))
        target = NULL; /* an update of a parameter leaves it a parameter */
    if (target && !check_can_turn_volatile(target))
        return NULL;
    bool previous_mode = set_grad_enabled(false);
    PyObject *result = run(context);
    set_grad_enabled(previous_mode);
    if (!result)
        return NULL;
    if (target && target->grad_fn)
        variable_forget_history(target);
    if (target && !(target->flags & REQUIRES_GRAD))
        target->flags |= IS_VOLATILE;
    mark_if_new(result);
    for (Py_ssize_t i = 0; PyTuple_Check(result) && i < PyTuple_GET_SIZE(result); i++)
        mark_if_new(PyTuple_GET_ITEM(result, i));
    return result;
}

PyObject *run_unusual(const Operands *operands, OpRunner run, const void *context,
                      Variable *target) {
    if (operands->flags & IS_VOLATILE)
        return run_volatile(run, context, target);
    if (!anomaly_mode.enabled && !has_saved_value_hooks() && !new_nodes)
        return run(context);
    Watch watch;
    return watch_begin(&watch) ? watch_end(&watch, run(context)) : NULL;
}
