/* Views that show some of a Variable's elements. */
#include "ops/common/dims.h"
#include "ops/views/region.h"

/* The layout that the picks leave, with its offset counted from the source's. */
ALWAYS_INLINE void apply_picks(Shape shape, const int64_t *strides, const Pick *picks, int count,
                               Layout *result) {
    result->ndim = 0;
    result->offset = 0;
    int d = 0;
    for (const Pick *pick = picks; pick < picks + count; pick++) {
        for (; d < pick->dim; d++)
            layout_append(result, shape.sizes[d], strides[d]);
        if (pick->kind == PICK_NEW_DIM) {
            layout_append(result, 1, d < shape.ndim ? shape.sizes[d] * strides[d] : 1);
            continue;
        }
        result->offset += pick->start * strides[d];
        /* A step that is never taken may be too large to multiply by. */
        if (pick->kind == PICK_RANGE)
            layout_append(result, pick->length, strides[d] * (pick->length > 1 ? pick->step : 1));
        d++;
    }
    for (; d < shape.ndim; d++)
        layout_append(result, shape.sizes[d], strides[d]);
}

typedef struct {
    const Pick *picks;
    int count;
} Picks;

static void lay_out_picks(Shape shape, const int64_t *strides, const void *context,
                          Layout *result) {
    const Picks *all = context;
    apply_picks(shape, strides, all->picks, all->count, result);
}

static Variable *pick(FORWARD_ARGUMENTS) {
    const Picks *all = params;
    Variable *x = in[0];
    Layout layout;
    const Pick *first = all->picks;
    if (all->count == 1 && first->dim == 0 &&
        first->kind == PICK_INDEX) /* as in a loop over rows */
        return view_new(x, (Shape){x->ndim - 1, x->sizes + 1}, strides_of(x) + 1,
                        x->offset + first->start * strides_of(x)[0]);
    apply_picks(shape_of(x), strides_of(x), all->picks, all->count, &layout);
    return view_new(x, layout_shape(&layout), layout.strides, x->offset + layout.offset);
}

static bool save_picks(SAVE_ARGUMENTS) {
    return save_region_by_rule(node, in[0], lay_out_picks, params);
}

Variable *op_pick(Variable *x, const Pick *picks, int count) {
    static const Primitive by_last_pick[] = {
        [PICK_INDEX] = {"SelectBackward0", region_read_vjp, pick, .save = save_picks},
        [PICK_RANGE] = {"SliceBackward0", region_read_vjp, pick, .save = save_picks},
        [PICK_NEW_DIM] = {"UnsqueezeBackward0", region_read_vjp, pick, .save = save_picks},
    };
    return count ? apply_to(&by_last_pick[picks[count - 1].kind], x, &(Picks){picks, count})
                 : op_alias(x);
}

Variable *op_select(Variable *x, int dim, int64_t index) {
    return op_pick(x, &(Pick){.kind = PICK_INDEX, .dim = dim, .start = index}, 1);
}

Variable *op_narrow(Variable *x, int dim, int64_t start, int64_t length) {
    return op_pick(x, &(Pick){PICK_RANGE, dim, start, length, 1}, 1);
}

static bool wrap_existing_dim(const Variable *x, int64_t dim, PyObject *error, int *result) {
    if (x->ndim == 0)
        return fail(error, "the Variable has no dimensions");
    return wrap_dim(dim, x->ndim, result);
}

static void *call_select(const Call *call) {
    Variable *x = call->args[0].tensor;
    int64_t index = call->args[2].integer;
    int dim;
    if (!wrap_existing_dim(x, call->args[1].integer, PyExc_IndexError, &dim) ||
        !wrap_index(&index, x, dim))
        return NULL;
    return op_select(x, dim, index);
}

static void *call_narrow(const Call *call) {
    Variable *x = call->args[0].tensor;
    int64_t start = call->args[2].integer, length = call->args[3].integer;
    int dim;
    if (!wrap_existing_dim(x, call->args[1].integer, PyExc_RuntimeError, &dim) ||
        (start != x->sizes[dim] && !wrap_index(&start, x, dim)))
        return NULL;
    if (length < 0 || length > x->sizes[dim] - start)
        return fail(PyExc_RuntimeError, "length %lld from %lld does not fit dim %d of shape %s",
                    (long long)length, (long long)start, dim, SHAPE_TEXT(x));
    return op_narrow(x, dim, start, length);
}

static void *call_unbind(const Call *call) {
    Variable *x = call->args[0].tensor;
    int dim;
    return wrap_existing_dim(x, call->args[1].integer, PyExc_IndexError, &dim) ? op_unbind(x, dim)
                                                                               : NULL;
}

const OpDefinition selection_ops[] = {
    {"select(input: Tensor, dim: int, index: int) -> Tensor",
     "A view of one position along `dim`, without that dimension.", PLAIN, call_select},
    {"narrow(input: Tensor, dim: int, start: int, length: int) -> Tensor",
     "A view of a range of positions along `dim`.", PLAIN, call_narrow},
    {"unbind(input: Tensor, dim: int = 0) -> tuple[Tensor, ...]",
     "A view of each position along `dim`.", PLAIN, call_unbind},
    {0},
};
