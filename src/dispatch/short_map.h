/* The shortest path of an elementwise kernel, inline for its few callers: small, contiguous CPU
 * floats of one dtype and shape, and Python numbers. */
#pragma once

#include "dispatch/launch.h"

/* From here on the general path costs little beside the loop, and can use threads. */
#define SHORT_PATH_ELEMENTS 8192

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
    if (arity > 1 && UNLIKELY(model->flags & IS_NUMBER))
        model = operands[1];
    if (!dtype_is_float(model->dtype) || model->device != DEVICE_CPU ||
        (model->flags & (IS_CONTIGUOUS | IS_NUMBER)) != IS_CONTIGUOUS ||
        (uint64_t)model->numel - 1 >= SHORT_PATH_ELEMENTS)
        return NULL;
    for (int i = 1; i < arity; i++) {
        const Variable *x = operands[i];
        if (!(x->flags & IS_NUMBER) && !is_like_model(x, model))
            return NULL;
    }
    return model;
}

ALWAYS_INLINE void short_map_run(Loop loop, int arity, Variable *const *operands,
                                 const Variable *model, char *out) {
    int64_t steps[1 + MAX_INPUTS] = {1};
    const char *data[MAX_INPUTS];
    Element converted[MAX_INPUTS];
    int64_t item_size = model->dtype == DTYPE_FLOAT32 ? sizeof(float) : sizeof(double);
    for (int i = 0; i < arity; i++) {
        const Variable *x = operands[i];
        steps[1 + i] = !(x->flags & IS_NUMBER);
        if (LIKELY(x->dtype == model->dtype)) {
            data[i] = storage_read(x->storage) + x->offset * item_size;
            continue;
        }
        if (x->dtype == DTYPE_FLOAT64)
            converted[i].single = (float)*(const double *)variable_read(x);
        else
            scalar_store(&converted[i], model->dtype, scalar_load(variable_read(x), x->dtype));
        data[i] = converted[i].bytes;
    }
    loop(out, data, steps, model->numel);
}

/* map_new, given the model and a kernel that supports its dtype. */
ALWAYS_INLINE Variable *short_map_new(const MapKernel *kernel, int arity, Variable *const *operands,
                                      const Variable *model) {
    Variable *result = variable_new(kernel->gives_bool ? DTYPE_BOOL : model->dtype, DEVICE_CPU,
                                    shape_of(model), NULL);
    if (LIKELY(result))
        short_map_run(kernel->loops[cpu_target][model->dtype], arity, operands, model,
                      variable_fresh_data(result));
    return result;
}
