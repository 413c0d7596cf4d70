#include "ops/create/transfer.h"

#include "cuda/allocators.h"
#include "cuda/copy.h"
#include "ops/common/in_place.h"
#include "ops/common/vjp.h"

bool check_can_pin(Device device) {
    return device == DEVICE_CPU ||
           fail(PyExc_RuntimeError, "only CPU memory can be pinned, not that of %s",
                device_name(device));
}

Variable *variable_new_pinned(DType dtype, Shape shape, const int64_t *strides) {
    int64_t numel = checked_numel(shape, dtype);
    Allocator *allocator = numel < 0 ? NULL : pinned_allocator();
    Allocation memory;
    if (!allocator || !memory_allocate(allocator, numel * dtype_size(dtype), &memory))
        return NULL;
    Storage *storage = storage_adopt(&memory);
    return storage ? variable_adopt(storage, dtype, shape, strides, 0)
                   : (Variable *)PyErr_NoMemory();
}

Variable *op_pin_memory(Variable *x) {
    static const Derivative derivative = {"PinMemoryBackward0", same_gradient};
    if (variable_is_pinned(x))
        return variable_ref(x);
    if (!check_can_pin(x->device))
        return NULL;
    int64_t strides[MAX_DIMS];
    dense_strides_like(shape_of(x), strides_of(x), strides);
    Variable *pinned = variable_new_pinned(x->dtype, shape_of(x), strides);
    if (pinned && !copy_into(pinned, x))
        Py_CLEAR(pinned);
    return recorded(&derivative, pinned, x);
}

static bool is_one_run(const Variable *x) {
    return x->numel > 0 && strides_are_dense(shape_of(x), strides_of(x));
}

static bool goes_up_from_pinned(Device to, const Variable *source) {
    return device_is_cuda(to) && variable_is_pinned(source);
}

/* The two have one layout, which is one run. The pinned side is kept from reuse meanwhile. */
static bool queue_copy(Variable *target, const Variable *source) {
    bool is_upload = device_is_cuda(target->device);
    const Storage *pinned = is_upload ? source->storage : target->storage;
    Stream *stream = current_stream(is_upload ? target->device : source->device);
    char *data;
    if (!variable_write(target, KEEP_CONTENTS, &data))
        return false;
    Allocation memory = storage_allocation(pinned);
    return allocation_record_stream(&memory, stream) &&
           cuda_queue_copy(target->device, data, source->device, variable_read(source),
                           variable_span_bytes(source));
}

Variable *op_to_without_waiting(Variable *x, DType dtype, Device device) {
    static const Derivative derivative = {"ToCopyBackward0", same_gradient};
    bool comes_down = device == DEVICE_CPU && device_is_cuda(x->device);
    if (!(comes_down || goes_up_from_pinned(device, x)) || dtype != x->dtype || !is_one_run(x))
        return op_to(x, dtype, device);
    Variable *copy = comes_down ? variable_new_pinned(dtype, shape_of(x), strides_of(x))
                                : variable_new(dtype, device, shape_of(x), strides_of(x));
    if (copy && !queue_copy(copy, x))
        Py_CLEAR(copy);
    return recorded(&derivative, copy, x);
}

static bool have_one_layout(const Variable *a, const Variable *b) {
    return a->dtype == b->dtype && shape_equal(shape_of(a), shape_of(b)) &&
           (a->flags & b->flags & IS_CONTIGUOUS ||
            shape_equal((Shape){a->ndim, strides_of(a)}, (Shape){b->ndim, strides_of(b)}));
}

bool assign_without_waiting(Variable *target, Variable *source) {
    bool comes_down = variable_is_pinned(target) && device_is_cuda(source->device);
    if (!(comes_down || goes_up_from_pinned(target->device, source)) ||
        !have_one_layout(target, source) || !is_one_run(source) ||
        should_record((Variable *[]){target, source}, 2))
        return assign(target, source);
    if (!queue_copy(target, source))
        return false;
    bump_version(target);
    return true;
}
