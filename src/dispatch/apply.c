#include "dispatch/apply.h"

#include "dispatch/short_map.h"

/* Elementwise ops. */

DType result_dtype(Variable *const *operands, Py_ssize_t count) {
    if (count == 2 && operands[0]->dtype == operands[1]->dtype)
        return operands[0]->dtype;
    enum { DIMENSIONED, DIMENSIONLESS, NUMBER, RANK_COUNT };
    DType widest[RANK_COUNT] = {DTYPE_BOOL, DTYPE_BOOL, DTYPE_BOOL};
    bool only_numbers = true;
    for (Py_ssize_t i = 0; i < count; i++) {
        const Variable *x = operands[i];
        int rank = x->ndim ? DIMENSIONED : x->flags & IS_NUMBER ? NUMBER : DIMENSIONLESS;
        widest[rank] = dtype_promote(widest[rank], x->dtype);
        only_numbers &= rank == NUMBER;
    }
    if (only_numbers)
        return widest[NUMBER];
    widest[NUMBER] = default_dtype_like(widest[NUMBER]);
    DType dtype = widest[DIMENSIONED];
    for (int rank = DIMENSIONLESS; rank < RANK_COUNT; rank++)
        if (dtype_kind(widest[rank]) > dtype_kind(dtype))
            dtype = dtype_is_floating(dtype) ? dtype_to_complex(dtype) : widest[rank];
    return dtype;
}

ALWAYS_INLINE bool are_all_numbers(Variable *const *operands, int arity) {
    for (int i = 0; i < arity; i++)
        if (LIKELY(!(operands[i]->flags & IS_NUMBER)))
            return false;
    return true;
}

DType computing_dtype(const Primitive *op, Variable *const *operands) {
    const int arity = op->kernel->arity;
    /* The common cases: one float dtype, apart from numbers. */
    if (arity == 2 && operands[0]->dtype == operands[1]->dtype &&
        dtype_is_float(operands[0]->dtype))
        return operands[0]->dtype;
    const Variable *lead = operands[0]->flags & IS_NUMBER ? operands[arity - 1] : operands[0];
    bool common = dtype_is_float(lead->dtype) && !(lead->flags & IS_NUMBER);
    for (int i = 0; i < arity; i++)
        common &= operands[i]->dtype == lead->dtype || is_number_for(operands[i], lead);
    if (LIKELY(common))
        return lead->dtype;

    DType dtype = result_dtype(operands, arity);
    if (!op->needs_float || dtype_is_inexact(dtype))
        return dtype;
    if (are_all_numbers(operands, arity))
        return DTYPE_FLOAT64;
    /* As a half, a large integer would pass for infinite. */
    return op->kernel->gives == GIVES_BOOL ? dtype_widened(default_dtype) : default_dtype;
}

static OUT_OF_LINE Variable *map_and_record(const Primitive *op, Variable *const *operands) {
    const int arity = op->kernel->arity;
    const DType dtype = computing_dtype(op, operands);
    if (op->refine && !(op = op->refine(operands, dtype)))
        return NULL;
    Variable *result = map_planned(op->kernel, dtype, operands);
    if (UNLIKELY(!result))
        return NULL;
    if (should_record(operands, arity))
        return record_result(op, result, operands, op->kernel->arity, NULL);
    if (UNLIKELY(are_all_numbers(operands, arity)))
        result->flags |= IS_NUMBER;
    return result;
}

ALWAYS_INLINE Variable *apply_shortly(const Primitive *op, int arity, Variable *const *operands,
                                      const Variable *model, bool spreads) {
    const Primitive *chosen = op->refine ? op->refine(operands, model->dtype) : op;
    if (UNLIKELY(!chosen))
        return NULL;
    const MapKernel *kernel = chosen->kernel;
    const Loop loop = kernel->loops[cpu_target][model->dtype];
    Variable *result = LIKELY(kernel->arity == arity && loop)
                           ? short_map_new(kernel, loop, arity, operands, model, spreads)
                           : map_new(kernel, model->dtype, operands);
    return result && should_record(operands, arity)
               ? record_result(chosen, result, operands, kernel->arity, NULL)
               : result;
}

ALWAYS_INLINE Variable *apply_with_arity(const Primitive *op, int arity,
                                         Variable *const *operands) {
    const Variable *model = short_map_model(arity, operands, arity > 1);
    if (model)
        return apply_shortly(op, arity, operands, model, arity > 1);
    return UNLIKELY(active_modes) ? apply_in_modes(op, operands, arity, NULL)
                                  : map_and_record(op, operands);
}

static OUT_OF_LINE Variable *apply_to_any_two(const Primitive *op, Variable *a, Variable *b) {
    return apply_with_arity(op, 2, (Variable *[]){a, b});
}

/* The commonest call of all has code of its own, in which the first operand is the model. */
OUT_OF_LINE Variable *apply_binary(const Primitive *op, Variable *a, Variable *b) {
    if (UNLIKELY(!a || !b))
        return NULL;
    if (UNLIKELY(active_modes) || !can_be_model(a) || !goes_with_model(b, a))
        return apply_to_any_two(op, a, b);
    return apply_shortly(op, 2, (Variable *[]){a, b}, a, false);
}

static OUT_OF_LINE Variable *apply_unary(const Primitive *op, Variable *x) {
    return LIKELY(x) ? apply_with_arity(op, 1, &x) : NULL;
}

static OUT_OF_LINE Variable *apply_ternary(const Primitive *op, Variable *const *operands) {
    return are_all_given(operands, 3) ? apply_with_arity(op, 3, operands) : NULL;
}

Variable *apply_elementwise(const Primitive *op, Variable *const *operands) {
    if (op->kernel->arity == 2)
        return apply_binary(op, operands[0], operands[1]);
    return op->kernel->arity == 1 ? apply_unary(op, operands[0]) : apply_ternary(op, operands);
}

/* Any op. */

void *apply_plain(const Primitive *op, Variable *const *in, Py_ssize_t count, const void *params) {
    if (op->kernel)
        return map_and_record(op, in);
    if (op->forward)
        return forward_and_record(op, in, count, params);
    PyObject *results = op->forward_many(in[0], params);
    return results && should_record(in, 1) ? record_results(op, results, in[0], params) : results;
}

void *(*apply_in_levels)(const Primitive *op, Variable *const *in, Py_ssize_t count,
                         const void *params);

void *apply_in_modes(const Primitive *op, Variable *const *in, Py_ssize_t count,
                     const void *params) {
    if (visible_level && any_has_tangent(in, count))
        return apply_in_levels(op, in, count, params);
    return (current_mode ? current_mode->apply : apply_plain)(op, in, count, params);
}

PyObject *apply_many(const Primitive *op, Variable *x, const void *params) {
    return !x ? NULL : (UNLIKELY(active_modes) ? apply_in_modes : apply_plain)(op, &x, 1, params);
}
