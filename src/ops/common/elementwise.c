#include "ops/common/elementwise.h"

#include "dispatch/map_into.h"
#include "dispatch/short_map.h"
#include "ops/common/in_place.h"

static bool write_unrecorded(const Primitive *op, DType dtype, Variable *const *operands) {
    if ((op->refine && !(op = op->refine(operands, dtype))) ||
        !map_in_place(op->kernel, dtype, operands))
        return false;
    bump_version(operands[0]);
    return true;
}

ALWAYS_INLINE bool write_shortly(const Primitive *op, int arity, Variable *const *operands) {
    if (op->refine || should_record(operands, arity) ||
        !short_map_in_place(op->kernel, arity, operands))
        return false;
    bump_version(operands[0]);
    return true;
}

/* The graph of a tangent may save the operands, so the op reads copies of those that it changes. */
static OUT_OF_LINE Variable *write_with_tangents(const Primitive *op, Variable *const *operands) {
    Variable *target = operands[0], *in[MAX_INPUTS] = {NULL};
    const bool may_be_saved = !grad_mode_off && (op->saves[0] | op->saves[1] | op->saves[2]);
    bool ok = true;
    for (int i = 0; ok && i < op->kernel->arity; i++) {
        const bool is_changed = operands[i]->version == target->version;
        ok = (in[i] = (may_be_saved && is_changed ? op_clone : variable_ref)(operands[i])) != NULL;
    }
    Variable *result = ok ? apply_elementwise(op, in) : NULL;
    for (int i = 0; i < MAX_INPUTS; i++)
        Py_XDECREF(in[i]);
    return assigned_result(target, result);
}

Variable *apply_in_place(const Primitive *op, Variable *const *operands) {
    Variable *target = operands[0];
    if (op->kernel->arity == 2 ? write_shortly(op, 2, operands)
                               : op->kernel->arity == 3 && write_shortly(op, 3, operands))
        return variable_ref(target);
    DType dtype = computing_dtype(op, operands);
    const bool gives_bool = op->kernel->gives == GIVES_BOOL;
    if (UNLIKELY(op->kernel->gives == GIVES_REAL) && dtype_is_complex(dtype))
        return fail(PyExc_RuntimeError, "the result is real, so it cannot replace a Variable of %s",
                    dtype_name(dtype));
    if (!gives_bool && !dtype_can_cast(dtype, target->dtype))
        return fail(PyExc_RuntimeError, "result type %s can't be cast to the target's dtype %s",
                    dtype_name(dtype), dtype_name(target->dtype));
    bool recording = should_record(operands, gives_bool ? 1 : op->kernel->arity);
    if (!check_in_place(target, recording))
        return NULL;
    if (any_has_tangent(operands, op->kernel->arity))
        return write_with_tangents(op, operands);
    if (recording)
        return assigned_result(target, apply_elementwise(op, operands));
    return write_unrecorded(op, dtype, operands) ? variable_ref(target) : NULL;
}

ALWAYS_INLINE bool overwrite_gradient(Backward *b, const MapKernel *kernel, Variable *other) {
    Variable *const operands[] = {b->grad, other};
    if (!b->is_last_use || b->create_graph || Py_REFCNT(b->grad) > 1 ||
        (b->grad->flags & (REQUIRES_GRAD | IS_CONTIGUOUS)) != IS_CONTIGUOUS ||
        !gradient_is_private(b->grad))
        return false;
    return kernel->arity == 1 ? short_map_in_place(kernel, 1, operands)
                              : other && short_map_in_place(kernel, 2, operands);
}

Variable *apply_to_gradient(Backward *b, const Primitive *op, Variable *other) {
    return overwrite_gradient(b, op->kernel, other)
               ? variable_ref(b->grad)
               : apply_elementwise(op, (Variable *[]){b->grad, other});
}

Variable *fused_gradient(Backward *b, const MapKernel *kernel, int slot) {
    return overwrite_gradient(b, kernel, b->saved[slot])
               ? variable_ref(b->grad)
               : map_new(kernel, b->grad->dtype, (Variable *[]){b->grad, b->saved[slot]});
}

/* The caller copies a result to `out`, which is no cost worth saving for a small one. */
static bool is_plain_and_large(PyObject *out) {
    const Variable *x = (const Variable *)out;
    return Py_IS_TYPE(out, &VariableType) && x->numel > SHORT_PATH_ELEMENTS && !active_modes &&
           !is_batched(x) && !variable_requires_grad(x);
}

/* Gives `out` itself if the kernel could write there. The caller raises its version. */
static OUT_OF_LINE Variable *apply_into(Variable *out, const Primitive *op,
                                        Variable *const *operands) {
    const DType dtype = computing_dtype(op, operands);
    const Primitive *chosen = op->refine ? op->refine(operands, dtype) : op;
    if (!chosen)
        return NULL;
    bool is_volatile = false; /* which only a new result would pass on to `out` */
    for (int i = 0; i < op->kernel->arity; i++)
        is_volatile |= (operands[i]->flags & IS_VOLATILE) != 0;
    if (is_volatile || !can_map_into(chosen->kernel, dtype, out, operands))
        return apply_elementwise(op, operands);
    if (!variable_lock_layout(out))
        return NULL;
    const bool written = map_into(chosen->kernel, dtype, out, operands);
    variable_unlock_layout(out);
    return written ? variable_ref(out) : NULL;
}

void *run_elementwise(const Call *call, const Primitive *op, Variable *const *operands) {
    if (call->in_place)
        return apply_in_place(op, operands);
    Variable *result = UNLIKELY(call->out) && is_plain_and_large(call->out)
                           ? apply_into((Variable *)call->out, op, operands)
                           : apply_elementwise(op, operands);
    if (UNLIKELY(result && result->flags & IS_NUMBER)) { /* as in add(2, 3) */
        result->flags &= ~IS_NUMBER;
        Py_SETREF(result, op_cast(result, default_dtype_like(result->dtype)));
    }
    return result;
}

void *call_elementwise(const Call *call) {
    const Primitive *op = call->detail;
    Variable *operands[MAX_INPUTS] = {call->args[0].tensor};
    for (int i = 1; i < op->kernel->arity; i++)
        operands[i] = call->args[i].tensor;
    return run_elementwise(call, op, operands);
}

Variable *apply_with_numbers(const Primitive *op, Variable *x, const Scalar *numbers,
                             bool in_place) {
    Variable *operands[MAX_INPUTS] = {x}, *result = NULL;
    bool wrapped = true;
    for (int i = 1; wrapped && i < op->kernel->arity; i++)
        wrapped = (operands[i] = variable_from_number(numbers[i - 1])) != NULL;
    if (wrapped)
        result = in_place ? apply_in_place(op, operands) : apply_elementwise(op, operands);
    for (int i = 1; i < MAX_INPUTS; i++)
        Py_XDECREF(operands[i]);
    return result;
}
