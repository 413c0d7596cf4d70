/* The one path that goes around `launch`, inline for its few callers: an elementwise kernel on
 * small, contiguous CPU operands of one inexact dtype and shape, and Python numbers. No mode ever
 * takes it.
 */
#pragma once

#include "dispatch/map.h"
#include "kernels/map_job.h"
#include "variable/modes.h"

/* Whether x is a Python number that takes on the model's dtype, if that is inexact. */
ALWAYS_INLINE bool is_number_for(const Variable *x, const Variable *model) {
    return x->flags & IS_NUMBER &&
           (LIKELY(x->dtype != DTYPE_COMPLEX128) || dtype_is_complex(model->dtype));
}

ALWAYS_INLINE bool is_like_model(const Variable *x, const Variable *model) {
    if (x->dtype != model->dtype || x->device != DEVICE_CPU || x->ndim != model->ndim ||
        x->numel != model->numel || !(x->flags & IS_CONTIGUOUS))
        return false;
    /* The first size follows from the others and the count, which is not zero. */
    for (int d = 1; d < x->ndim; d++)
        if (x->sizes[d] != model->sizes[d])
            return false;
    return true;
}

/* The operand whose dtype and shape the result takes, or NULL if they are not of that kind. */
ALWAYS_INLINE const Variable *short_map_model(int arity, Variable *const *operands) {
    const Variable *model = operands[0];
    if (arity > 1 && UNLIKELY(is_number_for(model, operands[1])))
        model = operands[1];
    if (UNLIKELY(active_modes) || !dtype_is_inexact(model->dtype) || model->device != DEVICE_CPU ||
        (model->flags & (IS_CONTIGUOUS | IS_NUMBER)) != IS_CONTIGUOUS ||
        (uint64_t)model->numel - 1 >= SHORT_PATH_ELEMENTS)
        return NULL;
    for (int i = 1; i < arity; i++) {
        const Variable *x = operands[i];
        if (!is_number_for(x, model) && !is_like_model(x, model))
            return NULL;
    }
    return model;
}

ALWAYS_INLINE void short_map_run(Loop loop, int arity, Variable *const *operands,
                                 const Variable *model, char *out) {
    int64_t steps[1 + MAX_INPUTS] = {1};
    const char *data[MAX_INPUTS];
    Element converted[MAX_INPUTS];
    const int64_t item_size = dtype_size(model->dtype);
    for (int i = 0; i < arity; i++) {
        const Variable *x = operands[i];
        steps[1 + i] = !(x->flags & IS_NUMBER);
        data[i] = LIKELY(x->dtype == model->dtype)
                      ? storage_read(x->storage) + x->offset * item_size
                      : element_as(model->dtype, variable_read(x), x->dtype, &converted[i]);
    }
    loop(out, data, steps, model->numel);
}

/* map_new, given the model and a kernel that supports its dtype. */
ALWAYS_INLINE Variable *short_map_new(const MapKernel *kernel, int arity, Variable *const *operands,
                                      const Variable *model) {
    Variable *result =
        variable_new(map_result_dtype(kernel, model->dtype), DEVICE_CPU, shape_of(model), NULL);
    if (LIKELY(result))
        short_map_run(kernel->loops[cpu_target][model->dtype], arity, operands, model,
                      variable_fresh_data(result));
    return result;
}

/* map_in_place, if the operands are of that kind and no other can overlap the target. */
ALWAYS_INLINE bool short_map_in_place(const MapKernel *kernel, int arity,
                                      Variable *const *operands) {
    Variable *target = operands[0];
    if (kernel->gives != GIVES_SAME || short_map_model(arity, operands) != target ||
        target->storage->shared)
        return false;
    Loop loop = kernel->loops[cpu_target][target->dtype];
    char *out = variable_write_unshared(target);
    uintptr_t nbytes = target->numel * dtype_size(target->dtype);
    for (int i = 1; i < arity; i++) {
        uintptr_t distance = (uintptr_t)variable_read(operands[i]) - (uintptr_t)out;
        if (distance != 0 && distance + nbytes - 1 < 2 * nbytes - 1)
            return false;
    }
    if (loop)
        short_map_run(loop, arity, operands, target, out);
    return loop != NULL;
}

/* Fills a fresh copy of any dtype, if both are small and contiguous. */
ALWAYS_INLINE bool short_copy(Variable *copy, const Variable *source) {
    if (UNLIKELY(active_modes) || copy->device != DEVICE_CPU || source->device != DEVICE_CPU ||
        !(copy->flags & source->flags & IS_CONTIGUOUS) || copy->numel > SHORT_PATH_ELEMENTS)
        return false;
    cast_kernel(source->dtype, copy->dtype)
        ->loops[cpu_target][source->dtype](variable_fresh_data(copy),
                                           (const char *[]){variable_read(source)},
                                           (const int64_t[]){1, 1}, copy->numel);
    return true;
}
