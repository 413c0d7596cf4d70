/* The one way in which a Primitive runs: its forward, and then a node if the graph needs one.
 *
 * Each of these borrows its inputs and returns a new reference. Given a NULL input it returns NULL,
 * so calls can nest and be checked once. */
#pragma once

#include "dispatch/record.h"
#include "variable/modes.h"

/* `apply` for an elementwise op. If all operands are numbers, so is the result. */
Variable *apply_elementwise(const Primitive *op, Variable *const *operands);
Variable *apply_binary(const Primitive *op, Variable *a, Variable *b);

/* `apply` for an op with a forward_many. */
PyObject *apply_many(const Primitive *op, Variable *x, const void *params);

/* Any of them, through the thread's mode if it has one, and without asking that. */
void *apply_in_modes(const Primitive *op, Variable *const *in, Py_ssize_t count,
                     const void *params);
void *apply_plain(const Primitive *op, Variable *const *in, Py_ssize_t count, const void *params);

/* Runs an op one of whose inputs has a tangent. ops/common/jvp.c provides it at start-up. */
extern void *(*apply_in_levels)(const Primitive *op, Variable *const *in, Py_ssize_t count,
                                const void *params);

ALWAYS_INLINE bool are_all_given(Variable *const *in, Py_ssize_t count) {
    for (Py_ssize_t i = 0; i < count; i++)
        if (UNLIKELY(!in[i]))
            return false;
    return true;
}

ALWAYS_INLINE Variable *forward_and_record(const Primitive *op, Variable *const *in,
                                           Py_ssize_t count, const void *params) {
    Variable *result = op->forward(op, in, count, params);
    return result && should_record(in, count - op->constant_inputs)
               ? record_result(op, result, in, count, params)
               : result;
}

ALWAYS_INLINE Variable *apply(const Primitive *op, Variable *const *in, Py_ssize_t count,
                              const void *params) {
    if (op->kernel)
        return apply_elementwise(op, in);
    if (!are_all_given(in, count))
        return NULL;
    return UNLIKELY(active_modes) ? apply_in_modes(op, in, count, params)
                                  : forward_and_record(op, in, count, params);
}

ALWAYS_INLINE Variable *apply_to(const Primitive *op, Variable *x, const void *params) {
    return apply(op, &x, 1, params);
}

/* PyTorch's promotion: within a kind, dimensioned Variables outrank those with no dimensions, and
 * those outrank Python numbers. */
DType result_dtype(Variable *const *operands, Py_ssize_t count);

/* The dtype in which an elementwise op computes. */
DType computing_dtype(const Primitive *op, Variable *const *operands);
