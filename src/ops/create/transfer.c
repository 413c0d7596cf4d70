#include "ops/create/transfer.h"

#include "cuda/allocators.h"
#include "cuda/copy.h"
#include "ops/common/in_place.h"
#include "ops/common/jvp.h"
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

static Variable *pin_forward(FORWARD_ARGUMENTS) {
    Variable *x = in[0];
    int64_t strides[MAX_DIMS];
    dense_strides_like(shape_of(x), strides_of(x), strides);
    Variable *pinned = variable_new_pinned(x->dtype, shape_of(x), strides);
    return result_if(pinned && copy_into(pinned, x), pinned);
}

Variable *op_pin_memory(Variable *x) {
    static const Primitive op = {"PinMemoryBackward0", same_gradient, .forward = pin_forward,
                                 .jvp = linear_jvp};
    if (variable_is_pinned(x))
        return variable_ref(x);
    return check_can_pin(x->device) ? apply_to(&op, x, NULL) : NULL;
}

/* A batch is not, and its copy on the host would not be pinned. */
static bool is_one_run(const Variable *x) {
    return x->numel > 0 && !is_batched(x) && strides_are_dense(shape_of(x), strides_of(x));
}

static bool goes_up_from_pinned(Device to, const Variable *source) {
    return device_is_cuda(to) && variable_is_pinned(source);
}

/* The two have one layout, which is one run. The pinned side is kept from reuse meanwhile. */
static bool queue_copy(AccessKind kind, Variable *target, const Variable *source) {
    const bool is_upload = device_is_cuda(target->device);
    const Device device = is_upload ? target->device : source->device;
    if (!storage_materialize(target->storage, KEEP_CONTENTS)) /* which may give it other memory */
        return false;
    Allocation pinned = storage_allocation(is_upload ? source->storage : target->storage);
    TransferJob job = {output_like(target), input_like(source), target->device, source->device};
    return allocation_record_stream(&pinned, current_stream(device)) &&
           launch_any(
               &(Launch){&kernel_queue_transfer, device, source->dtype, &job,
                         ACCESSES({kind, target, &job.out.data, 0}, reads(source, &job.in.data))});
}

/* The params are the device. */
static Variable *queued_copy_forward(FORWARD_ARGUMENTS) {
    const Device device = *(const Device *)params;
    const Variable *x = in[0];
    Variable *copy = device == DEVICE_CPU
                         ? variable_new_pinned(x->dtype, shape_of(x), strides_of(x))
                         : variable_new(x->dtype, device, shape_of(x), strides_of(x));
    return result_if(copy && queue_copy(FILL, copy, x), copy);
}

Variable *op_to_without_waiting(Variable *x, DType dtype, Device device) {
    static const Primitive op = {"ToCopyBackward0", same_gradient, .forward = queued_copy_forward,
                                 .jvp = linear_jvp};
    bool comes_down = device == DEVICE_CPU && device_is_cuda(x->device);
    if (!(comes_down || goes_up_from_pinned(device, x)) || dtype != x->dtype || !is_one_run(x))
        return op_to(x, dtype, device);
    return apply_to(&op, x, &device);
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
        is_differentiated((Variable *[]){target, source}, 2))
        return assign(target, source);
    if (!queue_copy(UPDATE, target, source))
        return false;
    bump_version(target);
    return true;
}
