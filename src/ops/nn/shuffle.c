/* Moving elements between channels and pixels. Each op is one copy, and its gradient is the copy
 * that undoes it. */
#include "ops/common/jvp.h"

typedef enum { TO_PIXELS, TO_CHANNELS, BY_GROUPS } ShuffleKind;

typedef struct {
    ShuffleKind kind;
    int64_t factor;
} Shuffle;

/* x is seen as row-major `parts`, which the result has in this order. */
static Variable *regroup(Variable *x, Shape parts, const int *order, const int64_t *result_sizes) {
    Variable *result = variable_new(x->dtype, x->device, (Shape){x->ndim, result_sizes}, NULL);
    if (!result || result->numel == 0)
        return result;
    int64_t strides[6], sizes[6], from_strides[6], to_strides[6];
    const Shape shape = {parts.ndim, sizes};
    contiguous_strides(parts, strides);
    for (int d = 0; d < parts.ndim; d++)
        sizes[d] = parts.sizes[order[d]], from_strides[d] = strides[order[d]];
    contiguous_strides(shape, to_strides);
    Variable *values = contiguous_values(x, x->dtype);
    const bool ok = values && copy_part(FILL, &(Part){result, shape, to_strides},
                                        &(Part){values, shape, from_strides});
    Py_XDECREF(values);
    return result_if(ok, result);
}

static Variable *shuffle_channels(Variable *x, int64_t groups) {
    if (x->ndim < 3 || groups < 1 || x->sizes[1] % groups)
        return fail(PyExc_RuntimeError, "the channels of shape %s do not make %lld groups",
                    SHAPE_TEXT(x), (long long)groups);
    const int64_t parts[] = {x->sizes[0], groups, x->sizes[1] / groups,
                             shape_checked_numel((Shape){x->ndim - 2, x->sizes + 2})};
    return regroup(x, (Shape){4, parts}, (const int[]){0, 2, 1, 3}, x->sizes);
}

static Variable *shuffle_pixels(Variable *x, int64_t r, bool to_pixels) {
    int64_t sizes[MAX_DIMS], *last = sizes + larger(x->ndim - 3, 0), area;
    memcpy(sizes, x->sizes, x->ndim * sizeof(int64_t));
    bool fits = x->ndim >= 3 && r >= 1 && !__builtin_mul_overflow(r, r, &area);
    for (int d = 0; fits && d < 3; d++) {
        const int64_t factor = d == 0 ? area : r;
        if ((d == 0) == to_pixels)
            fits = last[d] % factor == 0, last[d] /= factor;
        else
            fits = !__builtin_mul_overflow(last[d], factor, &last[d]);
    }
    if (!fits)
        return fail(PyExc_RuntimeError, "shape %s cannot be scaled %s by %lld", SHAPE_TEXT(x),
                    to_pixels ? "up" : "down", (long long)r);
    const int64_t planes = shape_checked_numel((Shape){x->ndim - 2, to_pixels ? sizes : x->sizes});
    const int64_t *small = (to_pixels ? x->sizes : sizes) + x->ndim - 2, h = small[0], w = small[1];
    return to_pixels ? regroup(x, (Shape){5, (int64_t[]){planes, r, r, h, w}},
                               (const int[]){0, 3, 1, 4, 2}, sizes)
                     : regroup(x, (Shape){5, (int64_t[]){planes, h, r, w, r}},
                               (const int[]){0, 2, 4, 1, 3}, sizes);
}

static Variable *shuffle_forward(FORWARD_ARGUMENTS) {
    const Shuffle *p = params;
    return p->kind == BY_GROUPS ? shuffle_channels(in[0], p->factor)
                                : shuffle_pixels(in[0], p->factor, p->kind == TO_PIXELS);
}

static Variable *shuffle_vjp(Backward *b) {
    Shuffle p = *(const Shuffle *)b->params;
    if (p.kind == BY_GROUPS)
        p.factor = larger(b->grad->sizes[1] / p.factor, 1);
    else
        p.kind = p.kind == TO_PIXELS ? TO_CHANNELS : TO_PIXELS;
    return apply_to(b->node->op, b->grad, &p);
}

static void *call_shuffle(const Call *call) {
    static const Primitive op = {"ShuffleBackward0", shuffle_vjp, shuffle_forward,
                                 .jvp = linear_jvp, .params_size = sizeof(Shuffle)};
    return apply_to(&op, call->args[0].tensor,
                    &(Shuffle){*(const ShuffleKind *)call->detail, call->args[1].integer});
}

#define SHUFFLE(kind)                                             \
    FUNCTION | KEEPS_HALVES, call_shuffle, &(const ShuffleKind) { \
        kind                                                      \
    }

const OpDefinition shuffle_ops[] = {
    {"nn.functional.pixel_shuffle(input: Tensor, upscale_factor: int) -> Tensor",
     "From [..., channels * r * r, height, width] to [..., channels, height * r, width * r].",
     SHUFFLE(TO_PIXELS)},
    {"nn.functional.pixel_unshuffle(input: Tensor, downscale_factor: int) -> Tensor",
     "The inverse of pixel_shuffle.", SHUFFLE(TO_CHANNELS)},
    {"nn.functional.channel_shuffle(input: Tensor, groups: int) -> Tensor",
     "Takes the channels of [batch, channels, ...] from each of the groups in turn.",
     SHUFFLE(BY_GROUPS)},
    {0},
};
