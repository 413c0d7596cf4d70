/* The one path that goes around `launch`, inline for its few callers: an elementwise kernel on
 * small, contiguous CPU operands of one inexact dtype and shape, which are those of the *model*.
 * With them may go Python numbers, and Variables of that dtype with no dimensions. A caller that
 * `spreads` also takes one operand that it first writes out in full on the stack: a mask, or one
 * that repeats along the leading dimensions, as a bias does. No mode ever takes this path. */
#pragma once

#include "dispatch/map.h"
#include "kernels/map_job.h"
#include "variable/modes.h"

/* Whether x is a Python number that takes on the model's dtype, if that is inexact. */
ALWAYS_INLINE bool is_number_for(const Variable *x, const Variable *model) {
    return x->flags & IS_NUMBER &&
           (LIKELY(x->dtype != DTYPE_COMPLEX128) || dtype_is_complex(model->dtype));
}

ALWAYS_INLINE bool has_model_layout(const Variable *x, const Variable *model) {
    if (x->ndim != model->ndim || x->numel != model->numel || !(x->flags & IS_CONTIGUOUS))
        return false;
    /* The first size follows from the others and the count, which is not zero. */
    for (int d = 1; d < x->ndim; d++)
        if (x->sizes[d] != model->sizes[d])
            return false;
    return true;
}

ALWAYS_INLINE bool can_be_model(const Variable *x) {
    return dtype_is_inexact(x->dtype) && x->device == DEVICE_CPU &&
           (x->flags & (IS_CONTIGUOUS | IS_NUMBER)) == IS_CONTIGUOUS &&
           (uint64_t)x->numel - 1 < SHORT_PATH_ELEMENTS;
}

ALWAYS_INLINE bool goes_with_model(const Variable *x, const Variable *model) {
    if (x->dtype != model->dtype)
        return is_number_for(x, model);
    return x->device == DEVICE_CPU && (LIKELY(has_model_layout(x, model)) || x->ndim == 0);
}

#define MAX_SPREAD_BYTES 4096

ALWAYS_INLINE bool can_spread(const Variable *x, const Variable *model) {
    const int leading = model->ndim - x->ndim;
    return (x->dtype == model->dtype || x->dtype == DTYPE_BOOL) && leading >= 0 &&
           x->device == DEVICE_CPU && x->flags & IS_CONTIGUOUS &&
           model->numel * dtype_size(model->dtype) <= MAX_SPREAD_BYTES &&
           shape_equal(shape_of(x), (Shape){x->ndim, model->sizes + leading});
}

ALWAYS_INLINE bool is_model_at(int position, int arity, Variable *const *operands, bool spreads) {
    const Variable *model = operands[position];
    if (!can_be_model(model))
        return false;
    UNROLLED
    for (int i = 0; i < arity; i++) {
        if (i == position || LIKELY(goes_with_model(operands[i], model)))
            continue;
        if (!spreads || !can_spread(operands[i], model))
            return false;
        spreads = false;
    }
    return true;
}

/* The operand whose dtype and shape the result takes, or NULL if they are not of that kind. */
ALWAYS_INLINE const Variable *short_map_model(int arity, Variable *const *operands, bool spreads) {
    if (UNLIKELY(active_modes))
        return NULL;
    UNROLLED
    for (int i = 0; i < arity; i++)
        if (LIKELY(is_model_at(i, arity, operands, spreads)))
            return operands[i];
    return NULL;
}

ALWAYS_INLINE void convert_elements(char *out, DType to, const Variable *x) {
    cast_kernel(x->dtype, to)
        ->loops[cpu_target][x->dtype](out, (const char *[]){variable_read(x)},
                                      (const int64_t[]){1, 1}, x->numel);
}

ALWAYS_INLINE void spread_elements(char *out, const Variable *x, const Variable *model) {
    const int64_t size = dtype_size(model->dtype), total = model->numel * size;
    int64_t done = x->numel * size;
    if (x->dtype == model->dtype)
        memcpy(out, variable_read(x), done);
    else
        convert_elements(out, model->dtype, x);
    for (; done < total; done *= 2)
        memcpy(out + done, out, smaller(done, total - done));
}

ALWAYS_INLINE void short_map_run(Loop loop, int arity, Variable *const *operands,
                                 const Variable *model, bool spreads, char *out) {
    const DType dtype = model->dtype;
    const int64_t count = model->numel, size = dtype_size(dtype);
    int64_t steps[1 + MAX_INPUTS];
    const char *data[MAX_INPUTS];
    Element numbers[MAX_INPUTS];
    _Alignas(Element) char spread[MAX_SPREAD_BYTES];
    steps[0] = 1;
    UNROLLED
    for (int i = 0; i < arity; i++) {
        const Variable *x = operands[i];
        steps[1 + i] = 1;
        if (LIKELY(x->dtype == dtype && x->numel == count)) {
            data[i] = storage_read(x->storage) + x->offset * size;
        } else if (spreads && x->numel > 1) {
            spread_elements(spread, x, model);
            data[i] = spread;
        } else {
            data[i] = element_as(dtype, variable_read(x), x->dtype, &numbers[i]);
            steps[1 + i] = count == 1;
        }
    }
    loop(out, data, steps, count);
}

/* map_new, given the model and the kernel's loop for its dtype. */
ALWAYS_INLINE Variable *short_map_new(const MapKernel *kernel, Loop loop, int arity,
                                      Variable *const *operands, const Variable *model,
                                      bool spreads) {
    Variable *result = variable_new_like(model, map_result_dtype(kernel, model->dtype));
    if (LIKELY(result))
        short_map_run(loop, arity, operands, model, spreads, variable_fresh_data(result));
    return result;
}

/* map_in_place, if the operands are of that kind and no other can overlap the target. */
ALWAYS_INLINE bool short_map_in_place(const MapKernel *kernel, int arity,
                                      Variable *const *operands) {
    Variable *target = operands[0];
    if (UNLIKELY(active_modes) || kernel->gives != GIVES_SAME ||
        !is_model_at(0, arity, operands, false) || target->storage->shared)
        return false;
    Loop loop = kernel->loops[cpu_target][target->dtype];
    char *out = variable_write_unshared(target);
    const uintptr_t nbytes = target->numel * dtype_size(target->dtype);
    UNROLLED
    for (int i = 1; i < arity; i++) {
        const Variable *x = operands[i];
        if (x->dtype != target->dtype)
            continue; /* a number, which is converted before anything is written */
        const uintptr_t distance = (uintptr_t)variable_read(x) - (uintptr_t)out;
        if (distance + nbytes - 1 < 2 * nbytes - 1 && (distance != 0 || x->numel != target->numel))
            return false;
    }
    if (loop)
        short_map_run(loop, arity, operands, target, false, out);
    return loop != NULL;
}

/* Fills a fresh copy of any dtype, if both are small and contiguous. */
ALWAYS_INLINE bool short_copy(Variable *copy, const Variable *source) {
    if (UNLIKELY(active_modes) || copy->device != DEVICE_CPU || source->device != DEVICE_CPU ||
        !(copy->flags & source->flags & IS_CONTIGUOUS) || copy->numel > SHORT_PATH_ELEMENTS)
        return false;
    convert_elements(variable_fresh_data(copy), copy->dtype, source);
    return true;
}
