/* The Variables that one call from Python works on: kept alive, locked, and watched for volatile.
 */
#pragma once

#include "graph/history.h"
#include "interop/numbers.h"
#include "ops/op.h"
#include "variable/gil.h"
#include "variable/modes.h"

typedef struct {
    int count, list_count;
    uint8_t flags;      /* of all of them together */
    uint8_t dtype_bits; /* the same of their dtypes and any dtype argument; see may_have_halves */
    Variable *held[MAX_PARAMETERS];
    Tensors lists[MAX_PARAMETERS]; /* of more of them, each from array_take */
} Operands;

static inline void operands_init(Operands *operands) {
    operands->count = operands->list_count = operands->flags = operands->dtype_bits = 0;
}

/* Consumes a reference, which may be NULL, and lends it back until operands_release. */
ALWAYS_INLINE Variable *operands_hold(Operands *operands, Variable *variable) {
    if (UNLIKELY(!variable || !variable_lock_layout(variable))) {
        Py_XDECREF(variable);
        return NULL;
    }
    operands->flags |= variable->flags;
    operands->dtype_bits |= variable->dtype;
    return operands->held[operands->count++] = variable;
}

Conversion operands_take_complex(Operands *operands, PyObject *object, Variable **result);

/* A Variable, or a number to be wrapped as one. */
ALWAYS_INLINE Conversion operands_take(Operands *operands, PyObject *object, Variable **result) {
    Variable *variable;
    if (!PyFloat_CheckExact(object) && is_variable(object)) {
        variable = (Variable *)Py_NewRef(object);
    } else {
        Scalar number;
        Conversion conversion = scalar_from_object(object, &number);
        if (UNLIKELY(conversion != CONVERTED))
            return conversion == WRONG_TYPE ? operands_take_complex(operands, object, result)
                                            : conversion;
        variable = variable_from_number(number);
    }
    return (*result = operands_hold(operands, variable)) ? CONVERTED : CONVERSION_FAILED;
}

/* A list or tuple of Variables. */
Conversion operands_take_all(Operands *operands, PyObject *sequence, Tensors *result);

void operands_release_lists(Operands *operands);

ALWAYS_INLINE void operands_release(Operands *operands) {
    for (int i = 0; i < operands->count; i++) {
        variable_unlock_layout(operands->held[i]);
        Py_DECREF(operands->held[i]);
    }
    if (UNLIKELY(operands->list_count))
        operands_release_lists(operands);
}

/* Whether an op on this operand needs nothing from operands_run, and locking it cannot fail. */
ALWAYS_INLINE bool is_usual_operand(const Variable *x) {
    return LIKELY(!((x->flags & (IS_VOLATILE | OVERRIDES)) | x->storage->shrunk | active_modes));
}

bool operands_require_grad(const Operands *operands);

/* What an op runs as. `context` is the caller's own. */
typedef void *(*OpRunner)(const void *context);

PyObject *run_unusual(const Operands *operands, OpRunner run, const void *context,
                      Variable *target);

/* Runs an op. With a volatile operand it records nothing, and its results are volatile, as is
 * `target`, the Variable that it writes to (or NULL). An op that has one keeps the GIL, or a write
 * by another thread could come between its reading the target and its writing it, and be lost. */
ALWAYS_INLINE PyObject *operands_run(const Operands *operands, OpRunner run, const void *context,
                                     Variable *target) {
    if (target)
        gil_keepers++;
    PyObject *result = UNLIKELY((operands->flags & IS_VOLATILE) | active_modes)
                           ? run_unusual(operands, run, context, target)
                           : run(context);
    if (target)
        gil_keepers--;
    return result;
}

/* The whole of an op that reads one Variable, which is its context. */
ALWAYS_INLINE PyObject *run_on_one(OpRunner run, Variable *x) {
    Operands operands;
    operands_init(&operands);
    if (!operands_hold(&operands, variable_ref(x)))
        return NULL;
    PyObject *result = operands_run(&operands, run, x, NULL);
    operands_release(&operands);
    return result;
}

/* A new list of the items of a tuple or a list. In Python 3.11, PySequence_List leaks its argument
 * if memory runs out. */
static inline PyObject *list_of_items(PyObject *sequence) {
    PyObject *list = PyList_New(0);
    if (list && PyList_SetSlice(list, 0, 0, sequence) < 0)
        Py_CLEAR(list);
    return list;
}
