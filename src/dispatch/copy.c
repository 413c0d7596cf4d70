#include "dispatch/copy.h"

#include "cuda/allocators.h"
#include "dispatch/short_map.h"

bool variable_is_pinned(const Variable *x) {
    Allocation memory = storage_allocation(x->storage);
    return allocation_is_pinned(&memory);
}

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

inline bool may_overlap(const Variable *a, const Variable *b) {
    const AddressRange one = address_range(a), other = address_range(b);
    return one.start < other.end && other.start < one.end && a->device == b->device &&
           a->device != DEVICE_META;
}

bool write_could_disturb(const Variable *target, const Variable *source) {
    if (target->storage->shared && target->storage != source->storage)
        return false; /* the write goes to bytes that only the target's storage has */
    if (target == source || !may_overlap(target, source))
        return false;
    Shape target_strides = {target->ndim, strides_of(target)};
    return variable_read(target) != variable_read(source) || target->dtype != source->dtype ||
           !shape_equal(shape_of(target), shape_of(source)) ||
           !shape_equal(target_strides, (Shape){source->ndim, strides_of(source)});
}

/* As plan_axes for a target and up to two sources, of which the last is `from` and any other is the
 * target. The usual parts are told quickly. */
ALWAYS_INLINE bool plan_parts(MapJob *job, int arity, const Part *to, const Part *from) {
    if (to->shape.ndim <= 1 && from->shape.ndim <= 1) {
        const bool is_row = to->shape.ndim, moves = from->shape.ndim && from->shape.sizes[0] != 1;
        WalkAxis *axis = job->axes;
        axis->size = is_row ? to->shape.sizes[0] : 1;
        axis->steps[0] = axis->steps[1] = is_row ? to->strides[0] : 1;
        axis->steps[arity] = moves ? from->strides[0] : 0;
        return (job->axis_count = axis->size > 0);
    }
    const Input in[] = {{.shape = to->shape, .strides = to->strides},
                        {.shape = from->shape, .strides = from->strides}};
    const Output out = {.shape = to->shape, .strides = to->strides};
    return (job->axis_count = plan_axes(job->axes, &out, in + 2 - arity, arity));
}

/* The host itself may read a source on its way to a device. Pinned memory can still be waiting for
 * a copy on the same stream, which has to come first. */
static OUT_OF_LINE bool transfer_part(AccessKind kind, const Part *to, const Part *from) {
    Variable *target = to->variable, *source = from->variable;
    if (device_is_cuda(target->device) && variable_is_pinned(source) &&
        !cuda_hooks->finish_current_stream(target->device))
        return false;
    TransferJob job = {{NULL, target->dtype, to->shape, to->strides},
                       {NULL, source->dtype, from->shape, from->strides},
                       target->device,
                       source->device};
    return launch_any(&(Launch){&kernel_transfer, job.to == DEVICE_CPU ? job.from : job.to,
                                source->dtype, &job,
                                ACCESSES({kind, target, &job.out.data, to->offset},
                                         {READ, source, &job.in.data, from->offset})});
}

/* Completes a job that has its axes. */
ALWAYS_INLINE bool launch_copy(MapJob *job, AccessKind kind, const Part *to, const Part *from) {
    Variable *target = to->variable, *source = from->variable;
    job->kernel = cast_kernel(source->dtype, target->dtype);
    job->out_dtype = target->dtype;
    job->host_inputs = 0;
    return launch(&(Launch){
        &kernel_map, DEVICE_CPU, source->dtype, job,
        ACCESSES({kind, target, &job->out, to->offset}, {READ, source, &job->in[0], from->offset}),
        target->numel > SHORT_PATH_ELEMENTS
            ? shape_checked_numel(to->shape) * streaming_nanoseconds(target->dtype)
            : 0});
}

bool copy_part(AccessKind kind, const Part *to, const Part *from) {
    if (UNLIKELY(to->variable->device != DEVICE_CPU || from->variable->device != DEVICE_CPU))
        return transfer_part(kind, to, from);
    MapJob job;
    return !plan_parts(&job, 1, to, from) || launch_copy(&job, kind, to, from);
}

bool combine_part(const MapKernel *kernel, const Part *to, const Part *from) {
    Variable *target = to->variable, *source = from->variable;
    MapJob job;
    job.kernel = kernel;
    job.out_dtype = job.in_dtypes[1] = target->dtype;
    job.host_inputs = (source->device != target->device) << 1;
    return !plan_parts(&job, 2, to, from) ||
           launch(&(Launch){&kernel_map, target->device, target->dtype, &job,
                            ACCESSES({UPDATE, target, &job.out, to->offset},
                                     {READ, target, &job.in[0], to->offset},
                                     {READ, source, &job.in[1], from->offset})});
}

/* Whether to convert a single value beforehand, since only a plain copy has a quick loop for
 * filling. */
static bool is_converted_fill(const Variable *target, const Variable *source) {
    return target->numel > 128 && source->numel == 1 && source->dtype != target->dtype &&
           target->device == DEVICE_CPU && source->device == DEVICE_CPU;
}

bool copy_into(Variable *target, Variable *source) {
    if (!check_assignable(target, source))
        return false;
    source = write_could_disturb(target, source) ? copy_new(source, source->dtype, source->device)
             : is_converted_fill(target, source) ? copy_new(source, target->dtype, DEVICE_CPU)
                                                 : variable_ref(source);
    if (!source)
        return false;
    /* Work on a CUDA device can fail, and must then leave the target as it was. */
    bool can_fail = device_is_cuda(source->device) || device_is_cuda(target->device);
    bool replaces_all = target->storage->shared && !can_fail &&
                        target->storage != source->storage && variable_covers_storage(target);
    const Part to = all_of(target), from = all_of(source);
    bool written = copy_part(replaces_all ? OVERWRITE : UPDATE, &to, &from);
    Py_DECREF(source);
    return written;
}

/* Fresh copies. */

Variable *copy_with_strides(Variable *source, DType dtype, Device device, const int64_t *strides) {
    Variable *copy = variable_new(dtype, device, shape_of(source), strides);
    if (!copy || copy->numel == 0)
        return copy;
    if (short_copy(copy, source))
        return copy;
    const Part to = all_of(copy), from = all_of(source);
    return result_if(copy_part(FILL, &to, &from), copy);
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
