/* What the random ops share. As in PyTorch, elements get their draws in the order that they have in
 * memory: that of the Variable that is filled, of the model, or of out=. */
#pragma once

#include "ops/create/factories.h"

/* The call's out= if it will keep its layout and that is not row-major, and otherwise NULL. */
static inline const Variable *strided_out(const Call *call, Shape shape) {
    const Variable *out = call->out && is_variable(call->out) ? (Variable *)call->out : NULL;
    return out && !(out->flags & IS_CONTIGUOUS) && shape_equal(shape_of(out), shape) ? out : NULL;
}

/* Ones and zeros are drawn in the dtype of an out= that no float could be cast to. */
static inline DType dtype_of_bits(const Call *call, const Variable *input) {
    const Variable *out = call->out && is_variable(call->out) ? (Variable *)call->out : input;
    return dtype_is_inexact(out->dtype) ? input->dtype : out->dtype;
}

/* Dense strides in the order of those of `layout`, which may be NULL, or NULL for row-major order.
 * An out= has no layout lock, so it may have another shape by now. */
static inline const int64_t *strides_in_order_of(const Variable *layout, Shape shape,
                                                 int64_t *strides) {
    if (!layout || layout->flags & IS_CONTIGUOUS || !shape_equal(shape_of(layout), shape))
        return NULL;
    dense_strides_like(shape, strides_of(layout), strides);
    return strides;
}

/* Fills a fresh, dense Variable. Takes it, or NULL, and returns it or releases it. */
static inline Variable *drawn(Variable *fresh, const Distribution *d, const Argument *generator) {
    if (!fresh)
        return NULL;
    return generated(fresh, &(Series){SERIES_RANDOM, .distribution = *d,
                                      .random = stream_of(generator, fresh->device)});
}
