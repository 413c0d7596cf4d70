/* Copying Variables, and the checks that come before any write to one. */
#include "dispatch/launch.h"

#include "dispatch/short_map.h"
#include "kernels/cast.h"
#include "ops/create/transfer.h"
#include "variable/gil.h"

/* Writing into an existing Variable. It keeps the GIL, for the reason that map.c gives. */

bool check_writable(const Variable *target) {
    if (LIKELY(target->flags & IS_CONTIGUOUS))
        return true;
    int overlap = strides_overlap_themselves(shape_of(target), strides_of(target));
    if (overlap < 0)
        return PyErr_NoMemory();
    return !overlap ||
           fail(PyExc_RuntimeError,
                "cannot write to a Variable of shape %s and strides %s, since several of its "
                "elements share one memory location; clone() it first",
                SHAPE_TEXT(target), shape_text((Shape){target->ndim, strides_of(target)}).text);
}

bool check_assignable(const Variable *target, const Variable *source) {
    if (!shape_expands_to(shape_of(source), shape_of(target)))
        return fail(PyExc_RuntimeError, "shape %s cannot be broadcast to the target's shape %s",
                    SHAPE_TEXT(source), SHAPE_TEXT(target));
    return target->device == DEVICE_META || variable_check_has_values(source);
}

bool write_could_disturb(const Variable *target, const Variable *source) {
    if (target == source || target->device != source->device || target->device == DEVICE_META)
        return false;
    if (target->storage->shared && target->storage != source->storage)
        return false; /* the write goes to bytes that only the target's storage has */
    uintptr_t write = (uintptr_t)variable_read(target), read = (uintptr_t)variable_read(source);
    if (write >= read + variable_span_bytes(source) || read >= write + variable_span_bytes(target))
        return false;
    Shape target_strides = {target->ndim, strides_of(target)};
    return write != read || target->dtype != source->dtype ||
           !shape_equal(shape_of(target), shape_of(source)) ||
           !shape_equal(target_strides, (Shape){source->ndim, strides_of(source)});
}

/* The host itself may read a source on its way to a device. Pinned memory can still be waiting for
 * a copy on the same stream, which has to come first. */
static bool copy_in_order(Variable *target, const Output *out, Variable *source) {
    Device to = target->device;
    if (device_is_cuda(to) && variable_is_pinned(source) && !cuda_hooks->finish_current_stream(to))
        return false;
    Input in = input_of(source);
    ReleasedGil gil;
    release_gil_for(&gil, target->numel * streaming_nanoseconds(target->dtype),
                    (Variable *[]){target, source}, 2);
    bool done = backend_copy(to, out, source->device, &in);
    reacquire_gil(&gil);
    return done;
}

bool copy_into(Variable *target, Variable *source) {
    if (!check_assignable(target, source))
        return false;
    source = write_could_disturb(target, source) ? copy_new(source, source->dtype, source->device)
                                                 : variable_ref(source);
    if (!source)
        return false;
    /* Work on a CUDA device can fail, and must then leave the target as it was. */
    bool can_fail = device_is_cuda(source->device) || device_is_cuda(target->device);
    bool replaces_all = target->storage->shared && !can_fail &&
                        target->storage != source->storage && variable_covers_storage(target);
    Output out;
    gil_keepers++;
    bool written = begin_write(target, replaces_all ? DISCARD_CONTENTS : KEEP_CONTENTS, &out) &&
                   copy_in_order(target, &out, source);
    gil_keepers--;
    Py_DECREF(source);
    return written;
}

/* Fresh copies. */

static Variable *copy_with_strides(Variable *source, DType dtype, Device device,
                                   const int64_t *strides) {
    Variable *copy = variable_new(dtype, device, shape_of(source), strides);
    if (!copy || copy->numel == 0)
        return copy;
    Input in = input_of(source);
    Output out = fresh_output_of(copy);
    if (device == DEVICE_CPU && source->device == DEVICE_CPU && source->flags & IS_CONTIGUOUS &&
        copy->numel <= SHORT_PATH_ELEMENTS)
        cast_loop(in.dtype, dtype)(out.data, &in.data, (const int64_t[]){1, 1}, copy->numel);
    else if (!copy_in_order(copy, &out, source))
        Py_CLEAR(copy);
    return copy;
}

Variable *copy_new(Variable *source, DType dtype, Device device) {
    if (device != DEVICE_META && !variable_check_has_values(source))
        return NULL;
    if (source->flags & IS_CONTIGUOUS)
        return copy_with_strides(source, dtype, device, NULL);
    int64_t strides[MAX_DIMS];
    dense_strides_like(shape_of(source), strides_of(source), strides);
    return copy_with_strides(source, dtype, device, strides);
}

Variable *copy_contiguous(Variable *source, DType dtype) {
    return copy_with_strides(source, dtype, source->device, NULL);
}
