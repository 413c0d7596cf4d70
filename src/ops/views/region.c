#include "ops/views/region.h"

#include "ops/common/dims.h"
#include "ops/common/elementwise.h"
#include "ops/common/in_place.h"
#include "ops/common/jvp.h"

static bool express_in_reals(const Variable *view, const Variable *base, ViewRegion *region,
                             Layout *spare) {
    const Variable *z = dtype_is_complex(base->dtype) ? base : view;
    if (!check_ndim(z->ndim + 1))
        return false;
    layout_of_parts(shape_of(z), strides_of(z), true, spare);
    region->kind = z == base ? COMPLEX_WHOLE : COMPLEX_PART;
    *(z == base ? &region->whole : &region->part) = layout_shape(spare);
    *(z == base ? &region->whole_strides : &region->part_strides) = spare->strides;
    if (view->numel)
        region->offset += z == base ? -z->offset : z->offset;
    return true;
}

bool region_of_view(const Variable *view, const Variable *base, ViewRegion *region, Layout *spare) {
    *region = (ViewRegion){shape_of(base), shape_of(view), strides_of(base), strides_of(view),
                           view->numel ? view->offset - base->offset : 0};
    const bool are_related = dtype_to_real(view->dtype) == dtype_to_real(base->dtype);
    if (UNLIKELY(view->dtype != base->dtype) && are_related &&
        !express_in_reals(view, base, region, spare))
        return false;
    int overlap = base->flags & IS_CONTIGUOUS
                      ? 0
                      : strides_overlap_themselves(region->whole, region->whole_strides);
    if (overlap < 0)
        return PyErr_NoMemory();
    bool inside =
        region->offset >= 0 && region->offset + strides_span(region->part, region->part_strides) <=
                                   strides_span(region->whole, region->whole_strides);
    if (overlap || !inside || !are_related)
        return fail(PyExc_RuntimeError,
                    "cannot track a gradient between a view of shape %s and its base of shape %s, "
                    "which %s; clone() the view first",
                    SHAPE_TEXT(view), SHAPE_TEXT(base),
                    overlap ? "overlaps itself" : "does not contain it");
    return true;
}

/* A node keeps the kind and the two ranks in one number, the offset, and then the four arrays. */
static bool region_store(Node *node, const ViewRegion *region) {
    int whole = region->whole.ndim, part = region->part.ndim;
    int64_t *next = node_reserve_params(node, (2 + 2 * (whole + part)) * sizeof *next);
    if (!next)
        return false;
    *next++ = region->kind << 16 | whole << 8 | part;
    *next++ = region->offset;
    for (int d = 0; d < whole; d++) {
        next[d] = region->whole.sizes[d];
        next[whole + d] = region->whole_strides[d];
    }
    next += 2 * whole;
    for (int d = 0; d < part; d++) {
        next[d] = region->part.sizes[d];
        next[part + d] = region->part_strides[d];
    }
    return true;
}

static ViewRegion region_load(const Backward *b) {
    const int64_t *kept = b->params;
    int whole = kept[0] >> 8 & 0xff, part = kept[0] & 0xff;
    const int64_t *whole_dims = kept + 2, *part_dims = whole_dims + 2 * whole;
    return (ViewRegion){{whole, whole_dims}, {part, part_dims}, whole_dims + whole,
                        part_dims + part,    kept[1],           (RegionKind)(kept[0] >> 16)};
}

bool save_region(SAVE_ARGUMENTS) {
    return region_store(node, params);
}

bool save_region_of_view(SAVE_ARGUMENTS) {
    ViewRegion region;
    Layout spare;
    return region_of_view(result, in[0], &region, &spare) && region_store(node, &region);
}

Node *region_node_for_view(Variable *view, Variable *base) {
    static const Primitive op = {"AsStridedBackward0", region_read_vjp,
                                 .save = save_region_of_view};
    return node_for_existing(&op, view, &base, 1, NULL);
}

/* The region is laid over a contiguous whole, so the gradient is small whatever x's strides. */
bool save_region_by_rule(Node *node, const Variable *x, LayoutRule rule, const void *context) {
    int64_t strides[MAX_DIMS];
    Layout part;
    contiguous_strides(shape_of(x), strides);
    rule(shape_of(x), strides, context, &part);
    return region_store(
        node, &(ViewRegion){shape_of(x), layout_shape(&part), strides, part.strides, part.offset});
}

Variable *view_by_rule(FORWARD_ARGUMENTS) {
    Variable *x = in[0];
    Layout layout;
    (*(const LayoutRule *)op->detail)(shape_of(x), strides_of(x), params, &layout);
    return view_new(x, layout_shape(&layout), layout.strides, x->offset + layout.offset);
}

bool save_view_by_rule(SAVE_ARGUMENTS) {
    return save_region_by_rule(node, in[0], *(const LayoutRule *)node->op->detail, params);
}

Variable *zero_whole(const ViewRegion *region, const Variable *like) {
    if (strides_are_contiguous(region->whole, region->whole_strides))
        return op_zeros(region->whole, like->dtype, like->device);
    int64_t span = strides_span(region->whole, region->whole_strides);
    Variable *flat = op_zeros((Shape){1, &span}, like->dtype, like->device);
    if (flat)
        Py_SETREF(flat, variable_alias_as(flat, region->whole, region->whole_strides, 0));
    return flat;
}

static Variable *laid_out(const ViewRegion *region, Variable *values) {
    Variable *whole = zero_whole(region, values);
    return result_if(whole && copy_into(whole, values), whole);
}

/* As strides_overlap_themselves, which need not sort the dimensions of the usual parts. */
static int part_overlaps(const ViewRegion *region) {
    if (region->part.ndim == 0 || (region->part.ndim == 1 && region->part_strides[0] > 0) ||
        strides_are_contiguous(region->part, region->part_strides))
        return 0;
    return strides_overlap_themselves(region->part, region->part_strides);
}

static Part part_in(Variable *whole, const ViewRegion *region) {
    return (Part){whole, region->part, region->part_strides, region->offset};
}

/* The whole is fresh or private. */
static bool write_part(Variable *whole, const ViewRegion *region, const Variable *values) {
    const Part to = part_in(whole, region), from = all_of(values);
    return copy_part(UPDATE, &to, &from);
}

/* Rows that overlap, as sliding windows do, add up. */
static bool add_to_part(Variable *whole, const ViewRegion *region, const Variable *values) {
    const Part to = part_in(whole, region), from = all_of(values);
    return combine_part(add_op.kernel, &to, &from);
}

static bool has_whole_layout(const ViewRegion *region, const Variable *whole) {
    return whole->flags & IS_CONTIGUOUS &&
           strides_are_contiguous(region->whole, region->whole_strides);
}

/* The three ops. Their params are a ViewRegion. */

/* The part of a whole, as a copy. */
static Variable *read_forward(FORWARD_ARGUMENTS) {
    const ViewRegion *region = params;
    Variable *whole =
        has_whole_layout(region, in[0]) ? variable_ref(in[0]) : laid_out(region, in[0]);
    Variable *part = whole ? variable_new(whole->dtype, whole->device, region->part, NULL) : NULL;
    if (part) {
        const Part to = all_of(part), from = part_in(whole, region);
        part = result_if(copy_part(FILL, &to, &from), part);
    }
    Py_XDECREF(whole);
    return part;
}

/* Zeros, but for the part. An element that the part shows many times gets their sum. */
static Variable *embed_forward(FORWARD_ARGUMENTS) {
    const int overlap = part_overlaps(params);
    if (overlap < 0)
        return (Variable *)PyErr_NoMemory();
    const DType dtype = in[0]->dtype;
    Variable *part = converted_to(overlap ? dtype_widened(dtype) : dtype, variable_ref(in[0]));
    Variable *whole = part ? zero_whole(params, part) : NULL;
    whole = result_if(whole && (overlap ? add_to_part : write_part)(whole, params, part), whole);
    Py_XDECREF(part);
    return converted_to(dtype, whole);
}

static Variable *erase_forward(FORWARD_ARGUMENTS) {
    Variable *zero = op_zeros((Shape){0}, in[0]->dtype, in[0]->device);
    Variable *result = zero ? laid_out(params, in[0]) : NULL;
    result = result_if(result && write_part(result, params, zero), result);
    Py_XDECREF(zero);
    return result;
}

static Variable *embed_vjp(Backward *b);
static Variable *erase_vjp(Backward *b);

static const Primitive read_op = {"RegionReadBackward0", region_read_vjp, read_forward,
                                  .save = save_region, .jvp = linear_jvp};
static const Primitive embed_op = {"RegionEmbedBackward0", embed_vjp, embed_forward,
                                   .save = save_region, .jvp = linear_jvp};
static const Primitive erase_op = {"RegionEraseBackward0", erase_vjp, erase_forward,
                                   .save = save_region, .jvp = linear_jvp};

/* Applies one of the three to a region of any kind, given the sides that its input and its result
 * are on. */
static Variable *apply_to_region(const Primitive *op, Backward *b, Variable *x, ViewRegion *region,
                                 RegionKind from, RegionKind to) {
    const RegionKind kind = region->kind;
    if (LIKELY(kind == SAME_DTYPE))
        return apply_to(op, x, region);
    region->kind = SAME_DTYPE;
    Variable *result = apply_to(op, kind == from ? temp(b, op_view_as_real(x)) : x, region);
    return kind == to ? op_as_complex(temp(b, result)) : result;
}

Variable *region_read_vjp(Backward *b) {
    ViewRegion region = region_load(b);
    int64_t distinct[MAX_DIMS];
    DimSet repeated = 0;
    for (int d = 0; d < region.part.ndim; d++) {
        bool repeats = region.part_strides[d] == 0 && region.part.sizes[d] > 1;
        repeated |= repeats ? single_dim(d) : 0;
        distinct[d] = repeats ? 1 : region.part.sizes[d];
    }
    region.part.sizes = distinct;
    return apply_to_region(&embed_op, b,
                           repeated ? temp(b, op_sum(b->grad, repeated, true)) : b->grad, &region,
                           COMPLEX_PART, COMPLEX_WHOLE);
}

static Variable *embed_vjp(Backward *b) {
    ViewRegion region = region_load(b);
    return apply_to_region(&read_op, b, b->grad, &region, COMPLEX_WHOLE, COMPLEX_PART);
}

static Variable *erase_vjp(Backward *b) {
    ViewRegion region = region_load(b);
    return apply_to_region(&erase_op, b, b->grad, &region, COMPLEX_WHOLE, COMPLEX_WHOLE);
}

/* A loop over the rows of a Variable sends it one gradient for each row. Each of those changes the
 * one whole in place, or the loop's backward pass would take quadratic time. */

static bool can_change_in_place(const ViewRegion *region, const Variable *whole) {
    return whole->device == DEVICE_CPU && !whole->base && !whole->storage->shared &&
           has_whole_layout(region, whole) && gradient_is_private(whole) &&
           !(grad_mode_off && whole->flags & REQUIRES_GRAD);
}

/* Gives a private whole, inputs[0], the history of the change that is about to be made to it. */
static bool record_change(const Primitive *op, Variable *const *inputs, int count,
                          const ViewRegion *region) {
    if (!should_record(inputs, count))
        return true;
    variable_lock_fitting_layout(inputs[0]);
    Node *node = node_for_existing(op, inputs[0], inputs, count, region);
    const bool ready = node != NULL;
    if (ready)
        variable_set_history(inputs[0], node, 0);
    Py_XDECREF(node);
    variable_unlock_layout(inputs[0]);
    return ready;
}

static Variable *addition_vjp(Backward *b) {
    return b->input == 0 ? same_gradient(b) : embed_vjp(b);
}

bool region_add_gradient(Backward *b, Variable **total) {
    static const Primitive add_in_op = {"RegionAddBackward0", addition_vjp, .save = save_region};
    ViewRegion region = region_load(b);
    Variable *whole = *total, *part = b->grad;
    if (in_forward_mode() || whole->device != DEVICE_CPU || part->device != DEVICE_CPU ||
        whole->dtype != part->dtype || dtype_is_half(part->dtype) ||
        levels_of(whole) != levels_of(part) || !part->numel ||
        !shape_equal(shape_of(whole), region.whole) || !shape_equal(shape_of(part), region.part) ||
        !strides_are_contiguous(region.whole, region.whole_strides) || part_overlaps(&region) != 0)
        return false;
    if (!can_change_in_place(&region, whole)) {
        if (!variable_lock_layout(whole))
            return false;
        Variable *copy = op_copy(whole, NULL);
        variable_unlock_layout(whole);
        if (!copy)
            return false;
        Py_SETREF(*total, copy);
    }
    return record_change(&add_in_op, (Variable *[]){*total, part}, 2, &region) &&
           add_to_part(*total, &region, part);
}

/* The part is read first, and kept for the gradient of input 1. */
static Variable *erase_in_place(Backward *b, const ViewRegion *region) {
    if (b->node->edges[1].node && !share_between_inputs(b, apply_to(&read_op, b->grad, region)))
        return NULL;
    Variable *zero = constant(b, 0);
    bool erased =
        zero && record_change(&erase_op, &b->grad, 1, region) && write_part(b->grad, region, zero);
    return erased ? variable_ref(b->grad) : NULL;
}

Variable *region_write_vjp(Backward *b) {
    ViewRegion region = region_load(b);
    if (b->input == 1)
        return b->saved[SHARED_SLOT] ? variable_ref(b->saved[SHARED_SLOT]) : embed_vjp(b);
    /* A hook on the node is still to be shown the gradient as it came. */
    if (!b->node->extras && region.kind == SAME_DTYPE && can_change_in_place(&region, b->grad))
        return erase_in_place(b, &region);
    return erase_vjp(b);
}
