#include "ops/common/elementwise.h"

#include "dispatch/record.h"
#include "dispatch/short_map.h"
#include "ops/common/in_place.h"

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
    if (dtype_is_float(widest[NUMBER]))
        widest[NUMBER] = default_dtype;
    DType dtype = widest[DIMENSIONED];
    for (int rank = DIMENSIONLESS; rank < RANK_COUNT; rank++)
        if (dtype_kind(widest[rank]) > dtype_kind(dtype))
            dtype = widest[rank];
    return dtype;
}

ALWAYS_INLINE bool are_all_numbers(Variable *const *operands, int arity) {
    for (int i = 0; i < arity; i++)
        if (LIKELY(!(operands[i]->flags & IS_NUMBER)))
            return false;
    return true;
}

ALWAYS_INLINE DType computing_dtype(const Elementwise *op, int arity, Variable *const *operands) {
    /* The common case: one float dtype, apart from numbers. */
    const Variable *lead = operands[0]->flags & IS_NUMBER ? operands[arity - 1] : operands[0];
    bool common = dtype_is_float(lead->dtype) && !(lead->flags & IS_NUMBER);
    for (int i = 0; i < arity; i++)
        common &= operands[i]->dtype == lead->dtype || operands[i]->flags & IS_NUMBER;
    if (LIKELY(common))
        return lead->dtype;

    DType dtype = result_dtype(operands, arity);
    if (!op->needs_float || dtype_is_float(dtype))
        return dtype;
    return are_all_numbers(operands, arity) ? DTYPE_FLOAT64 : default_dtype;
}

static Variable *record_elementwise(const Elementwise *op, Variable *result,
                                    Variable *const *operands) {
    Node *node = record_now(&op->derivative, &result, operands, op->kernel->arity);
    if (!node)
        return result;
    unsigned uses = 0;
    for (int i = 0; i < node->edge_count; i++)
        if (node->edges[i].node)
            uses |= op->uses[i];
    for (int i = 0; i < node->edge_count; i++)
        if (uses & USES_A << i)
            node_save_input(node, i, operands[i]);
    if (uses & USES_RESULT)
        save_result(node, SLOT_RESULT, &result);
    return result;
}

static OUT_OF_LINE Variable *apply_to_unlike(const Elementwise *op, Variable *const *operands) {
    int arity = op->kernel->arity;
    DType dtype = computing_dtype(op, arity, operands);
    if (op->refine && !(op = op->refine(operands, dtype)))
        return NULL;
    Variable *result = map_new(op->kernel, dtype, operands);
    if (UNLIKELY(!result))
        return NULL;
    if (should_record(operands, arity))
        return record_elementwise(op, result, operands);
    if (UNLIKELY(are_all_numbers(operands, arity)))
        result->flags |= IS_NUMBER;
    return result;
}

ALWAYS_INLINE Variable *apply(const Elementwise *op, int arity, Variable *const *operands) {
    for (int i = 0; i < arity; i++)
        if (UNLIKELY(!operands[i]))
            return NULL;
    const Variable *model = short_map_model(arity, operands);
    if (!model)
        return apply_to_unlike(op, operands);
    const Elementwise *chosen = op->refine ? op->refine(operands, model->dtype) : op;
    if (UNLIKELY(!chosen))
        return NULL;
    Variable *result =
        LIKELY(chosen->kernel->arity == arity && chosen->kernel->loops[cpu_target][model->dtype])
            ? short_map_new(chosen->kernel, arity, operands, model)
            : map_new(chosen->kernel, model->dtype, operands);
    return result && should_record(operands, arity) ? record_elementwise(chosen, result, operands)
                                                    : result;
}

OUT_OF_LINE Variable *elementwise_binary(const Elementwise *op, Variable *a, Variable *b) {
    return apply(op, 2, (Variable *[]){a, b});
}

static OUT_OF_LINE Variable *elementwise_unary(const Elementwise *op, Variable *x) {
    return apply(op, 1, &x);
}

static OUT_OF_LINE Variable *elementwise_ternary(const Elementwise *op, Variable *const *operands) {
    return apply(op, 3, operands);
}

Variable *elementwise(const Elementwise *op, Variable *const *operands) {
    if (op->kernel->arity == 2)
        return elementwise_binary(op, operands[0], operands[1]);
    return op->kernel->arity == 1 ? elementwise_unary(op, operands[0])
                                  : elementwise_ternary(op, operands);
}

static bool write_recorded(const Elementwise *op, Variable *const *operands) {
    Variable *result = elementwise(op, operands);
    bool written = result && assign_result(operands[0], result);
    Py_XDECREF(result);
    return written;
}

static bool write_unrecorded(const Elementwise *op, DType dtype, Variable *const *operands) {
    if ((op->refine && !(op = op->refine(operands, dtype))) ||
        !map_in_place(op->kernel, dtype, operands))
        return false;
    bump_version(operands[0]);
    return true;
}

/* The short path, where nothing is recorded and no other operand can overlap the target. */
ALWAYS_INLINE bool write_shortly(const Elementwise *op, int arity, Variable *const *operands) {
    Variable *target = operands[0];
    if (op->refine || op->kernel->gives_bool || short_map_model(arity, operands) != target ||
        target->storage->shared || should_record(operands, arity))
        return false;
    Loop loop = op->kernel->loops[cpu_target][target->dtype];
    char *out = variable_write_unshared(target);
    uintptr_t nbytes = target->numel * dtype_size(target->dtype);
    for (int i = 1; i < arity; i++) {
        uintptr_t distance = (uintptr_t)variable_read(operands[i]) - (uintptr_t)out;
        if (distance != 0 && distance + nbytes - 1 < 2 * nbytes - 1)
            return false;
    }
    if (!loop)
        return false;
    short_map_run(loop, arity, operands, target, out);
    bump_version(target);
    return true;
}

Variable *elementwise_in_place(const Elementwise *op, Variable *const *operands) {
    Variable *target = operands[0];
    if (op->kernel->arity == 2 ? write_shortly(op, 2, operands)
                               : op->kernel->arity == 3 && write_shortly(op, 3, operands))
        return variable_ref(target);
    DType dtype = computing_dtype(op, op->kernel->arity, operands);
    if (!op->kernel->gives_bool && !dtype_can_cast(dtype, target->dtype))
        return fail(PyExc_RuntimeError, "result type %s can't be cast to the target's dtype %s",
                    dtype_name(dtype), dtype_name(target->dtype));
    bool recording = should_record(operands, op->kernel->gives_bool ? 1 : op->kernel->arity);
    if (!check_in_place(target, recording))
        return NULL;
    bool written = recording ? write_recorded(op, operands) : write_unrecorded(op, dtype, operands);
    return written ? variable_ref(target) : NULL;
}

void *run_elementwise(const Call *call, const Elementwise *op, Variable *const *operands) {
    if (call->in_place)
        return elementwise_in_place(op, operands);
    Variable *result = elementwise(op, operands);
    if (UNLIKELY(result && result->flags & IS_NUMBER)) { /* as in add(2, 3) */
        result->flags &= ~IS_NUMBER;
        if (dtype_is_float(result->dtype))
            Py_SETREF(result, op_cast(result, default_dtype));
    }
    return result;
}

void *call_elementwise(const Call *call) {
    const Elementwise *op = call->detail;
    Variable *operands[MAX_INPUTS] = {call->args[0].tensor};
    for (int i = 1; i < op->kernel->arity; i++)
        operands[i] = call->args[i].tensor;
    return run_elementwise(call, op, operands);
}

Variable *elementwise_with_numbers(const Elementwise *op, Variable *x, const Scalar *numbers,
                                   bool in_place) {
    Variable *operands[MAX_INPUTS] = {x}, *result = NULL;
    bool wrapped = true;
    for (int i = 1; wrapped && i < op->kernel->arity; i++)
        wrapped = (operands[i] = variable_from_number(numbers[i - 1])) != NULL;
    if (wrapped)
        result = in_place ? elementwise_in_place(op, operands) : elementwise(op, operands);
    for (int i = 1; i < MAX_INPUTS; i++)
        Py_XDECREF(operands[i]);
    return result;
}
