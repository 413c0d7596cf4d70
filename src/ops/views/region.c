#include "ops/views/region.h"

#include "dispatch/record.h"
#include "dispatch/short_map.h"
#include "kernels/cast.h"
#include "ops/common/elementwise.h"
#include "ops/common/in_place.h"

bool window_of_view(const Variable *view, const Variable *base, Window *window) {
    *window = (Window){shape_of(base), shape_of(view), strides_of(base), strides_of(view),
                       view->numel ? view->offset - base->offset : 0};
    int overlap = base->flags & IS_CONTIGUOUS
                      ? 0
                      : strides_overlap_themselves(window->whole, window->whole_strides);
    if (overlap < 0)
        return PyErr_NoMemory();
    bool inside =
        window->offset >= 0 && window->offset + strides_span(window->part, window->part_strides) <=
                                   strides_span(window->whole, window->whole_strides);
    if (overlap || !inside || view->dtype != base->dtype)
        return fail(PyExc_RuntimeError,
                    "cannot track a gradient between a view of shape %s and its base of shape %s, "
                    "which %s; clone() the view first",
                    SHAPE_TEXT(view), SHAPE_TEXT(base),
                    overlap ? "overlaps itself" : "does not contain it");
    return true;
}

/* The settings are the two ranks in one number, the offset, and then the four arrays. */
bool window_store(Node *node, const Window *window) {
    int whole = window->whole.ndim, part = window->part.ndim;
    int64_t *next = node_reserve_settings(node, 2 + 2 * (whole + part));
    if (!next)
        return false;
    *next++ = whole << 8 | part;
    *next++ = window->offset;
    for (int d = 0; d < whole; d++) {
        next[d] = window->whole.sizes[d];
        next[whole + d] = window->whole_strides[d];
    }
    next += 2 * whole;
    for (int d = 0; d < part; d++) {
        next[d] = window->part.sizes[d];
        next[part + d] = window->part_strides[d];
    }
    return true;
}

static Window window_load(const Backward *b) {
    int whole = (int)(b->settings[0] >> 8), part = b->settings[0] & 0xff;
    const int64_t *whole_dims = b->settings + 2, *part_dims = whole_dims + 2 * whole;
    return (Window){{whole, whole_dims},
                    {part, part_dims},
                    whole_dims + whole,
                    part_dims + part,
                    b->settings[1]};
}

static Variable *record_window(const Derivative *derivative, Variable *result, Variable *input,
                               const Window *window) {
    Node *node = record(derivative, &result, &input, 1);
    if (node && !window_store(node, window))
        Py_CLEAR(result);
    return result;
}

/* The window is laid over a contiguous whole, so the gradient is small whatever x's strides. */
Variable *window_record(const Derivative *derivative, Variable *view, Variable *x, LayoutRule rule,
                        const void *context) {
    int64_t strides[MAX_DIMS];
    Layout part;
    contiguous_strides(shape_of(x), strides);
    rule(shape_of(x), strides, context, &part);
    Window window = {shape_of(x), layout_shape(&part), strides, part.strides, part.offset};
    return record_window(derivative, view, x, &window);
}

Variable *window_view(const Derivative *derivative, Variable *x, LayoutRule rule,
                      const void *context) {
    Layout layout;
    rule(shape_of(x), strides_of(x), context, &layout);
    Variable *view = view_new(x, layout_shape(&layout), layout.strides, x->offset + layout.offset);
    return should_record(&x, 1) ? window_record(derivative, view, x, rule, context) : view;
}

/* A whole in the window's layout, gaps and all, that is zero throughout. */
static Variable *zero_whole(const Window *window, const Variable *like) {
    if (strides_are_contiguous(window->whole, window->whole_strides))
        return op_zeros(window->whole, like->dtype, like->device);
    int64_t span = strides_span(window->whole, window->whole_strides);
    Variable *flat = op_zeros((Shape){1, &span}, like->dtype, like->device);
    if (flat)
        Py_SETREF(flat, variable_alias_as(flat, window->whole, window->whole_strides, 0));
    return flat;
}

static Variable *laid_out(const Window *window, Variable *values) {
    Variable *whole = zero_whole(window, values);
    if (whole && !copy_into(whole, values))
        Py_CLEAR(whole);
    return whole;
}

/* Whether one call of a loop can walk both the part and the values, and with which steps. */
static bool is_one_run(const Window *window, const Variable *values, int64_t *part_step,
                       int64_t *value_step) {
    if (values->device != DEVICE_CPU || values->ndim != window->part.ndim ||
        (uint64_t)values->numel - 1 >= SHORT_PATH_ELEMENTS)
        return false;
    *part_step = values->ndim == 1 ? window->part_strides[0] : 1;
    *value_step = values->ndim == 1 ? strides_of(values)[0] : 1;
    return values->ndim <= 1 || (values->flags & IS_CONTIGUOUS &&
                                 strides_are_contiguous(window->part, window->part_strides));
}

/* As strides_overlap_themselves, which need not sort the dimensions of the usual parts. */
static int part_overlaps(const Window *window) {
    if (window->part.ndim == 0 || (window->part.ndim == 1 && window->part_strides[0] > 0) ||
        strides_are_contiguous(window->part, window->part_strides))
        return 0;
    return strides_overlap_themselves(window->part, window->part_strides);
}

/* The whole is fresh or private, and not shared. */
static char *part_data(Variable *whole, const Window *window) {
    return variable_write_unshared(whole) + window->offset * dtype_size(whole->dtype);
}

static bool write_part(Variable *whole, const Window *window, const Variable *values) {
    Output part = {part_data(whole, window), whole->dtype, window->part, window->part_strides};
    Input source = input_of(values);
    int64_t steps[2];
    if (!is_one_run(window, values, &steps[0], &steps[1]))
        return backend_copy(whole->device, &part, values->device, &source);
    cast_loop(values->dtype, whole->dtype)(part.data, &source.data, steps, values->numel);
    return true;
}

/* Rows that overlap, as sliding windows do, add up, since the iterator takes one row at a time. */
static bool add_to_part(Variable *whole, const Window *window, Variable *values) {
    char *data = part_data(whole, window);
    int64_t steps[3];
    if (is_one_run(window, values, &steps[0], &steps[2])) {
        steps[1] = steps[0];
        add_op.kernel->loops[cpu_target][whole->dtype](
            data, (const char *[]){data, variable_read(values)}, steps, values->numel);
        return true;
    }
    Input inputs[] = {{data, whole->dtype, window->part, window->part_strides}, input_of(values)};
    return backend_map(whole->device, add_op.kernel,
                       &(Output){data, whole->dtype, window->part, window->part_strides}, inputs,
                       (values->device == DEVICE_CPU) << 1);
}

static Variable *read_gradient_of_embedding(Backward *b);
static Variable *erase_gradient(Backward *b);

static const Derivative read_derivative = {"WindowReadBackward0", window_read_gradient};
static const Derivative embed_derivative = {"WindowEmbedBackward0", read_gradient_of_embedding};
static const Derivative erase_derivative = {"WindowEraseBackward0", erase_gradient};

static bool has_whole_layout(const Window *window, const Variable *whole) {
    return whole->flags & IS_CONTIGUOUS &&
           strides_are_contiguous(window->whole, window->whole_strides);
}

/* The part of a whole, as a copy. */
static Variable *window_read(Backward *b, const Window *window, Variable *whole) {
    Variable *source = has_whole_layout(window, whole) ? whole : temp(b, laid_out(window, whole));
    Variable *part = source ? temp(b, variable_alias_as(source, window->part, window->part_strides,
                                                        source->offset + window->offset))
                            : NULL;
    return record_window(&read_derivative, part ? copy_contiguous(part, part->dtype) : NULL, whole,
                         window);
}

/* Zeros, but for the part. An element that the part shows many times gets their sum. */
static Variable *window_embed(Backward *b, Window window, Variable *part) {
    int64_t distinct[MAX_DIMS];
    DimSet repeated = 0;
    for (int d = 0; d < window.part.ndim; d++) {
        bool repeats = window.part_strides[d] == 0 && window.part.sizes[d] > 1;
        repeated |= repeats ? single_dim(d) : 0;
        distinct[d] = repeats ? 1 : window.part.sizes[d];
    }
    window.part.sizes = distinct;
    if (repeated && !(part = temp(b, op_sum(part, repeated, true))))
        return NULL;
    int overlap = part_overlaps(&window);
    Variable *whole = overlap < 0 ? (Variable *)PyErr_NoMemory() : zero_whole(&window, part);
    if (whole && !(overlap ? add_to_part(whole, &window, part) : write_part(whole, &window, part)))
        Py_CLEAR(whole);
    return record_window(&embed_derivative, whole, part, &window);
}

static Variable *window_erase(Backward *b, const Window *window, Variable *whole) {
    Variable *zero = temp(b, op_zeros((Shape){0}, whole->dtype, whole->device));
    Variable *result = zero ? laid_out(window, whole) : NULL;
    if (result && !write_part(result, window, zero))
        Py_CLEAR(result);
    return record_window(&erase_derivative, result, whole, window);
}

Variable *window_read_gradient(Backward *b) {
    return window_embed(b, window_load(b), b->grad);
}

static Variable *read_gradient_of_embedding(Backward *b) {
    Window window = window_load(b);
    return window_read(b, &window, b->grad);
}

static Variable *erase_gradient(Backward *b) {
    Window window = window_load(b);
    return window_erase(b, &window, b->grad);
}

/* A loop over the rows of a Variable sends it one gradient for each row. Each of those changes the
 * one whole in place, or the loop's backward pass would take quadratic time. */

static bool can_change_in_place(const Window *window, const Variable *whole) {
    return whole->device == DEVICE_CPU && !whole->base && !whole->storage->shared &&
           has_whole_layout(window, whole) && gradient_is_private(whole) &&
           !(grad_mode_off && whole->flags & REQUIRES_GRAD);
}

/* Gives a private whole, inputs[0], the history of the change that is about to be made to it. */
static bool record_change(const Derivative *derivative, Variable *const *inputs, int count,
                          const Window *window) {
    if (!should_record(inputs, count))
        return true;
    variable_pin_fitting(inputs[0]);
    Node *node = node_for_inputs(derivative, inputs, count, 1);
    bool ready = node && node_describe_output(node, 0, inputs[0]) && window_store(node, window);
    if (ready)
        variable_set_history(inputs[0], node, 0);
    Py_XDECREF(node);
    variable_unpin(inputs[0]);
    return ready;
}

static Variable *gradient_of_addition(Backward *b) {
    return b->input == 0 ? same_gradient(b) : read_gradient_of_embedding(b);
}

bool window_add_gradient(Backward *b, Variable **total) {
    static const Derivative copy_derivative = {"CloneBackward0", same_gradient};
    static const Derivative add_derivative = {"WindowAddBackward0", gradient_of_addition};
    Window window = window_load(b);
    Variable *whole = *total, *part = b->grad;
    if (whole->device != DEVICE_CPU || part->device != DEVICE_CPU || whole->dtype != part->dtype ||
        !part->numel || !shape_equal(shape_of(whole), window.whole) ||
        !shape_equal(shape_of(part), window.part) ||
        !strides_are_contiguous(window.whole, window.whole_strides) || part_overlaps(&window) != 0)
        return false;
    if (!can_change_in_place(&window, whole)) {
        if (!variable_pin(whole))
            return false;
        Variable *copy = recorded(&copy_derivative, copy_contiguous(whole, whole->dtype), whole);
        variable_unpin(whole);
        if (!copy)
            return false;
        Py_SETREF(*total, copy);
    }
    return record_change(&add_derivative, (Variable *[]){*total, part}, 2, &window) &&
           add_to_part(*total, &window, part);
}

/* The part is read first, and kept for the gradient of input 1. */
static Variable *erase_in_place(Backward *b, const Window *window) {
    if (b->node->edges[1].node && !share_between_inputs(b, window_read(b, window, b->grad)))
        return NULL;
    Variable *zero = constant(b, 0);
    bool erased = zero && record_change(&erase_derivative, &b->grad, 1, window) &&
                  write_part(b->grad, window, zero);
    return erased ? variable_ref(b->grad) : NULL;
}

Variable *window_write_gradient(Backward *b) {
    Window window = window_load(b);
    if (b->input == 1)
        return b->saved[SHARED_SLOT] ? variable_ref(b->saved[SHARED_SLOT])
                                     : window_read(b, &window, b->grad);
    /* A hook on the node is still to be shown the gradient as it came. */
    if (!b->node->extras && can_change_in_place(&window, b->grad))
        return erase_in_place(b, &window);
    return window_erase(b, &window, b->grad);
}
