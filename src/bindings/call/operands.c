#include "bindings/call/operands.h"

#include "autograd/watch.h"

static inline void release_list(Tensors list, Py_ssize_t held) {
    for (Py_ssize_t i = 0; i < held; i++) {
        variable_unlock_layout(list.items[i]);
        Py_DECREF(list.items[i]);
    }
    array_give((void *)list.items, list.count * sizeof *list.items);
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
    const Py_ssize_t count = PySequence_Fast_GET_SIZE(sequence);
    *result = (Tensors){0, operands->held};
    if (count == 0)
        return CONVERTED;
    /* A list could change under the op, though not under this loop, which runs no code. */
    PyObject *const *given = PySequence_Fast_ITEMS(sequence);
    Variable **items = array_take(count * sizeof *items);
    if (!items)
        return PyErr_NoMemory(), CONVERSION_FAILED;
    const Tensors list = {count, items};
    for (Py_ssize_t i = 0; i < count; i++) {
        const bool right_type = is_variable(given[i]);
        if (UNLIKELY(!right_type || !variable_lock_layout((Variable *)given[i]))) {
            release_list(list, i);
            return right_type ? CONVERSION_FAILED : WRONG_TYPE;
        }
        const Variable *x = items[i] = (Variable *)Py_NewRef(given[i]);
        operands->flags |= x->flags;
        operands->dtype_bits |= x->dtype;
    }
    *result = list;
    operands->lists[operands->list_count++] = list;
    return CONVERTED;
}

void operands_release_lists(Operands *operands) {
    for (int i = 0; i < operands->list_count; i++)
        release_list(operands->lists[i], operands->lists[i].count);
}

ALWAYS_INLINE bool any_operand(const Operands *operands, bool (*test)(const Variable *operand)) {
    for (int i = 0; i < operands->count; i++)
        if (test(operands->held[i]))
            return true;
    for (int i = 0; i < operands->list_count; i++)
        for (Py_ssize_t j = 0; j < operands->lists[i].count; j++)
            if (test(operands->lists[i].items[j]))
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
