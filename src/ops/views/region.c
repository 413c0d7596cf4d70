#include "ops/views/region.h"

#include "dispatch/record.h"
#include "dispatch/short_map.h"
#include "kernels/cast.h"
#include "ops/common/elementwise.h"
#include "ops/common/in_place.h"

bool region_of_view(const Variable *view, const Variable *base, ViewRegion *region) {
    *region = (ViewRegion){shape_of(base), shape_of(view), strides_of(base), strides_of(view),
                           view->numel ? view->offset - base->offset : 0};
    int overlap = base->flags & IS_CONTIGUOUS
                      ? 0
                      : strides_overlap_themselves(region->whole, region->whole_strides);
    if (overlap < 0)
        return PyErr_NoMemory();
    bool inside =
        region->offset >= 0 && region->offset + strides_span(region->part, region->part_strides) <=
                                   strides_span(region->whole, region->whole_strides);
    if (overlap || !inside || view->dtype != base->dtype)
        return fail(PyExc_RuntimeError,
                    "cannot track a gradient between a view of shape %s and its base of shape %s, "
                    "which %s; clone() the view first",
                    SHAPE_TEXT(view), SHAPE_TEXT(base),
                    overlap ? "overlaps itself" : "does not contain it");
    return true;
}

/* The settings are the two ranks in one number, the offset, and then the four arrays. */
bool region_store(Node *node, const ViewRegion *region) {
    int whole = region->whole.ndim, part = region->part.ndim;
    int64_t *next = node_reserve_settings(node, 2 + 2 * (whole + part));
    if (!next)
        return false;
    *next++ = whole << 8 | part;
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
    int whole = (int)(b->settings[0] >> 8), part = b->settings[0] & 0xff;
    const int64_t *whole_dims = b->settings + 2, *part_dims = whole_dims + 2 * whole;
    return (ViewRegion){{whole, whole_dims},
                        {part, part_dims},
                        whole_dims + whole,
                        part_dims + part,
                        b->settings[1]};
}

static Variable *record_region(const Derivative *derivative, Variable *result, Variable *input,
                               const ViewRegion *region) {
    Node *node = record(derivative, &result, &input, 1);
    if (node && !region_store(node, region))
        Py_CLEAR(result);
    return result;
}

/* The region is laid over a contiguous whole, so the gradient is small whatever x's strides. */
Variable *region_record(const Derivative *derivative, Variable *view, Variable *x, LayoutRule rule,
                        const void *context) {
    int64_t strides[MAX_DIMS];
    Layout part;
    contiguous_strides(shape_of(x), strides);
    rule(shape_of(x), strides, context, &part);
    ViewRegion region = {shape_of(x), layout_shape(&part), strides, part.strides, part.offset};
    return record_region(derivative, view, x, &region);
}

Variable *region_view(const Derivative *derivative, Variable *x, LayoutRule rule,
                      const void *context) {
    Layout layout;
    rule(shape_of(x), strides_of(x), context, &layout);
    Variable *view = view_new(x, layout_shape(&layout), layout.strides, x->offset + layout.offset);
    return should_record(&x, 1) ? region_record(derivative, view, x, rule, context) : view;
}

/* A whole in the region's layout, gaps and all, that is zero throughout. */
static Variable *zero_whole(const ViewRegion *region, const Variable *like) {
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
    if (whole && !copy_into(whole, values))
        Py_CLEAR(whole);
    return whole;
}

/* Whether one call of a loop can walk both the part and the values, and with which steps. */
static bool is_one_run(const ViewRegion *region, const Variable *values, int64_t *part_step,
                       int64_t *value_step) {
    if (values->device != DEVICE_CPU || values->ndim != region->part.ndim ||
        (uint64_t)values->numel - 1 >= SHORT_PATH_ELEMENTS)
        return false;
    *part_step = values->ndim == 1 ? region->part_strides[0] : 1;
    *value_step = values->ndim == 1 ? strides_of(values)[0] : 1;
    return values->ndim <= 1 || (values->flags & IS_CONTIGUOUS &&
                                 strides_are_contiguous(region->part, region->part_strides));
}

/* As strides_overlap_themselves, which need not sort the dimensions of the usual parts. */
static int part_overlaps(const ViewRegion *region) {
    if (region->part.ndim == 0 || (region->part.ndim == 1 && region->part_strides[0] > 0) ||
        strides_are_contiguous(region->part, region->part_strides))
        return 0;
    return strides_overlap_themselves(region->part, region->part_strides);
}

/* The whole is fresh or private, and not shared. */
static char *part_data(Variable *whole, const ViewRegion *region) {
    return variable_write_unshared(whole) + region->offset * dtype_size(whole->dtype);
}

static bool write_part(Variable *whole, const ViewRegion *region, const Variable *values) {
    Output part = {part_data(whole, region), whole->dtype, region->part, region->part_strides};
    Input source = input_of(values);
    int64_t steps[2];
    if (!is_one_run(region, values, &steps[0], &steps[1]))
        return backend_copy(whole->device, &part, values->device, &source);
    cast_loop(values->dtype, whole->dtype)(part.data, &source.data, steps, values->numel);
    return true;
}

/* Rows that overlap, as sliding windows do, add up, since the iterator takes one row at a time. */
static bool add_to_part(Variable *whole, const ViewRegion *region, Variable *values) {
    char *data = part_data(whole, region);
    int64_t steps[3];
    if (is_one_run(region, values, &steps[0], &steps[2])) {
        steps[1] = steps[0];
        add_op.kernel->loops[cpu_target][whole->dtype](
            data, (const char *[]){data, variable_read(values)}, steps, values->numel);
        return true;
    }
    Input inputs[] = {{data, whole->dtype, region->part, region->part_strides}, input_of(values)};
    return backend_map(whole->device, add_op.kernel,
                       &(Output){data, whole->dtype, region->part, region->part_strides}, inputs,
                       (values->device == DEVICE_CPU) << 1);
}

static Variable *read_gradient_of_embedding(Backward *b);
static Variable *erase_vjp(Backward *b);

static const Derivative read_derivative = {"RegionReadBackward0", region_read_vjp};
static const Derivative embed_derivative = {"RegionEmbedBackward0", read_gradient_of_embedding};
static const Derivative erase_derivative = {"RegionEraseBackward0", erase_vjp};

static bool has_whole_layout(const ViewRegion *region, const Variable *whole) {
    return whole->flags & IS_CONTIGUOUS &&
           strides_are_contiguous(region->whole, region->whole_strides);
}

/* The part of a whole, as a copy. */
static Variable *region_read(Backward *b, const ViewRegion *region, Variable *whole) {
    Variable *source = has_whole_layout(region, whole) ? whole : temp(b, laid_out(region, whole));
    Variable *part = source ? temp(b, variable_alias_as(source, region->part, region->part_strides,
                                                        source->offset + region->offset))
                            : NULL;
    return record_region(&read_derivative, part ? copy_contiguous(part, part->dtype) : NULL, whole,
                         region);
}

/* Zeros, but for the part. An element that the part shows many times gets their sum. */
static Variable *region_embed(Backward *b, ViewRegion region, Variable *part) {
    int64_t distinct[MAX_DIMS];
    DimSet repeated = 0;
    for (int d = 0; d < region.part.ndim; d++) {
        bool repeats = region.part_strides[d] == 0 && region.part.sizes[d] > 1;
        repeated |= repeats ? single_dim(d) : 0;
        distinct[d] = repeats ? 1 : region.part.sizes[d];
    }
    region.part.sizes = distinct;
    if (repeated && !(part = temp(b, op_sum(part, repeated, true))))
        return NULL;
    int overlap = part_overlaps(&region);
    Variable *whole = overlap < 0 ? (Variable *)PyErr_NoMemory() : zero_whole(&region, part);
    if (whole && !(overlap ? add_to_part(whole, &region, part) : write_part(whole, &region, part)))
        Py_CLEAR(whole);
    return record_region(&embed_derivative, whole, part, &region);
}

static Variable *region_erase(Backward *b, const ViewRegion *region, Variable *whole) {
    Variable *zero = temp(b, op_zeros((Shape){0}, whole->dtype, whole->device));
    Variable *result = zero ? laid_out(region, whole) : NULL;
    if (result && !write_part(result, region, zero))
        Py_CLEAR(result);
    return record_region(&erase_derivative, result, whole, region);
}

Variable *region_read_vjp(Backward *b) {
    return region_embed(b, region_load(b), b->grad);
}

static Variable *read_gradient_of_embedding(Backward *b) {
    ViewRegion region = region_load(b);
    return region_read(b, &region, b->grad);
}

static Variable *erase_vjp(Backward *b) {
    ViewRegion region = region_load(b);
    return region_erase(b, &region, b->grad);
}

/* A loop over the rows of a Variable sends it one gradient for each row. Each of those changes the
 * one whole in place, or the loop's backward pass would take quadratic time. */

static bool can_change_in_place(const ViewRegion *region, const Variable *whole) {
    return whole->device == DEVICE_CPU && !whole->base && !whole->storage->shared &&
           has_whole_layout(region, whole) && gradient_is_private(whole) &&
           !(grad_mode_off && whole->flags & REQUIRES_GRAD);
}

/* Gives a private whole, inputs[0], the history of the change that is about to be made to it. */
static bool record_change(const Derivative *derivative, Variable *const *inputs, int count,
                          const ViewRegion *region) {
    if (!should_record(inputs, count))
        return true;
    variable_lock_fitting_layout(inputs[0]);
    Node *node = node_for_inputs(derivative, inputs, count, 1);
    bool ready = node && node_describe_output(node, 0, inputs[0]) && region_store(node, region);
    if (ready)
        variable_set_history(inputs[0], node, 0);
    Py_XDECREF(node);
    variable_unlock_layout(inputs[0]);
    return ready;
}

static Variable *gradient_of_addition(Backward *b) {
    return b->input == 0 ? same_gradient(b) : read_gradient_of_embedding(b);
}

bool region_add_gradient(Backward *b, Variable **total) {
    static const Derivative copy_derivative = {"CloneBackward0", same_gradient};
    static const Derivative add_derivative = {"RegionAddBackward0", gradient_of_addition};
    ViewRegion region = region_load(b);
    Variable *whole = *total, *part = b->grad;
    if (whole->device != DEVICE_CPU || part->device != DEVICE_CPU || whole->dtype != part->dtype ||
        !part->numel || !shape_equal(shape_of(whole), region.whole) ||
        !shape_equal(shape_of(part), region.part) ||
        !strides_are_contiguous(region.whole, region.whole_strides) || part_overlaps(&region) != 0)
        return false;
    if (!can_change_in_place(&region, whole)) {
        if (!variable_lock_layout(whole))
            return false;
        Variable *copy = recorded(&copy_derivative, copy_contiguous(whole, whole->dtype), whole);
        variable_unlock_layout(whole);
        if (!copy)
            return false;
        Py_SETREF(*total, copy);
    }
    return record_change(&add_derivative, (Variable *[]){*total, part}, 2, &region) &&
           add_to_part(*total, &region, part);
}

/* The part is read first, and kept for the gradient of input 1. */
static Variable *erase_in_place(Backward *b, const ViewRegion *region) {
    if (b->node->edges[1].node && !share_between_inputs(b, region_read(b, region, b->grad)))
        return NULL;
    Variable *zero = constant(b, 0);
    bool erased = zero && record_change(&erase_derivative, &b->grad, 1, region) &&
                  write_part(b->grad, region, zero);
    return erased ? variable_ref(b->grad) : NULL;
}

Variable *region_write_vjp(Backward *b) {
    ViewRegion region = region_load(b);
    if (b->input == 1)
        return b->saved[SHARED_SLOT] ? variable_ref(b->saved[SHARED_SLOT])
                                     : region_read(b, &region, b->grad);
    /* A hook on the node is still to be shown the gradient as it came. */
    if (!b->node->extras && can_change_in_place(&region, b->grad))
        return erase_in_place(b, &region);
    return region_erase(b, &region, b->grad);
}
