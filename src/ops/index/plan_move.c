/* Moving elements between a whole and its places, on any device. Nothing here records. */
#include "ops/index/plan.h"

void *fail_plan_changed(void) {
    return fail(PyExc_RuntimeError, "the Variables that were saved for the gradient have changed");
}

/* Positions on the CPU go with a whole on any device. */
static bool check_operands(const IndexPlan *plan, Variable *whole, Variable *part,
                           const Variable *positions) {
    Device device;
    if (plan->was_saved && !shape_equal(shape_of(whole), plan->whole))
        return fail_plan_changed();
    if (positions->device != DEVICE_CPU && positions->device != whole->device)
        return fail_mixed_devices(whole->device, positions->device);
    return !part || (common_device((Variable *[]){whole, part}, 2, &device) &&
                     (device == whole->device || fail_mixed_devices(whole->device, device)));
}

Variable *split_positions(Variable *positions, Shape shape, const int64_t *strides) {
    _Static_assert(MAX_COORDINATES == MAX_DIMS, "a job holds any shape");
    const Shape rows = {2, (int64_t[]){positions->numel, shape.ndim}};
    Variable *result =
        variable_new(DTYPE_INT64, positions->device, strides ? shape_of(positions) : rows, NULL);
    if (!result || result->numel == 0)
        return result;
    CoordinatesJob job;
    job.count = positions->numel;
    job.ndim = shape.ndim;
    job.sums = strides != NULL;
    for (int d = 0; d < shape.ndim; d++) {
        job.dims[d].size = shape.sizes[d];
        job.dims[d].stride = strides ? strides[d] : 0;
    }
    return result_if(
        launch(&(Launch){&kernel_coordinates, result->device, DTYPE_INT64, &job,
                         ACCESSES(reads(positions, &job.positions), fills(result, &job.out))}),
        result);
}

/* The positions on the whole's device, as offsets in its strides. A raw index stays as it is. */
static Variable *offsets_in(const IndexPlan *plan, const Variable *whole, Variable *positions) {
    Variable *offsets = positions->device == whole->device
                            ? variable_ref(positions)
                            : copy_new(positions, DTYPE_INT64, whole->device);
    if (offsets && !(whole->flags & IS_CONTIGUOUS) && plan->raw_dim == NO_DIM)
        Py_SETREF(offsets, split_positions(offsets, shape_of(whole), strides_of(whole)));
    return offsets;
}

static void plan_walk(IndirectWalk *walk, const IndexPlan *plan, const Variable *whole,
                      const Variable *part, const Variable *offsets) {
    walk->count = 0;
    for (int d = 0; d < plan->ndim; d++) {
        int in_part = d - (plan->ndim - part->ndim), in_offsets = d - plan->first;
        IndirectAxis axis = {.size = plan->sizes[d]};
        if (plan->along[d] != NO_DIM)
            axis.whole_step = strides_of(whole)[plan->along[d]];
        if (in_part >= 0 && part->sizes[in_part] != 1)
            axis.part_step = strides_of(part)[in_part];
        if (in_offsets >= 0 && in_offsets < offsets->ndim)
            axis.offsets_step = strides_of(offsets)[in_offsets];
        indirect_append(walk, axis);
    }
}

static int64_t offset_limit(const IndirectWalk *walk, const Variable *whole) {
    int64_t limit = strides_span(shape_of(whole), strides_of(whole));
    for (int a = 0; a < walk->count; a++)
        limit -= (walk->axes[a].size - 1) * walk->axes[a].whole_step;
    return limit;
}

/* Fills in a fresh part, or with `writes`, combines the part into the whole. */
ALWAYS_INLINE bool move(const IndexPlan *plan, Variable *whole, Variable *part, Variable *positions,
                        bool writes, Combine combine) {
    Variable *offsets = offsets_in(plan, whole, positions);
    if (!offsets)
        return false;
    const bool is_raw = plan->raw_dim != NO_DIM;
    IndirectJob job;
    plan_walk(&job.walk, plan, whole, part, offsets);
    job.raw_size = is_raw ? whole->sizes[plan->raw_dim] : 0;
    job.raw_step = is_raw ? strides_of(whole)[plan->raw_dim] : 0;
    job.combine = combine;
    job.checks_offsets = plan->was_saved && !is_raw;
    job.is_from_host = part->device != whole->device;
    job.limit =
        job.checks_offsets || whole->device != DEVICE_CPU ? offset_limit(&job.walk, whole) : 0;
    int64_t is_outside;
    const bool moved = launch(&(Launch){
        writes ? &kernel_indirect_write : &kernel_indirect_read, whole->device, whole->dtype, &job,
        ACCESSES(writes ? updates(whole, &job.to) : fills(part, &job.to),
                 reads(writes ? part : whole, &job.from), reads(offsets, &job.offsets)),
        .outcome = &is_outside});
    Py_DECREF(offsets);
    return moved && (!is_outside || fail_plan_changed());
}

Variable *index_read_values(const IndexPlan *plan, Variable *whole, Variable *positions) {
    if (!check_operands(plan, whole, NULL, positions))
        return NULL;
    Variable *part = variable_new(whole->dtype, whole->device, part_shape(plan), NULL);
    if (!part || part->numel == 0)
        return part;
    return result_if(move(plan, whole, part, positions, false, REPLACE), part);
}

/* Terms that are added to one place, one after another, lose their digits as the total grows. */
#define MANY_TERMS 16384

/* The dtype in which to combine so many elements into the whole. A device has no atomic operations
 * on single bytes. */
static DType combining_dtype(const Variable *whole, int64_t count, Combine combine) {
    if (combine != REPLACE && dtype_is_half(whole->dtype))
        return DTYPE_FLOAT32;
    if (combine == ADD && dtype_is_float(whole->dtype) && count / MANY_TERMS >= whole->numel)
        return DTYPE_FLOAT64;
    const bool is_narrow =
        combine != REPLACE && device_is_cuda(whole->device) && dtype_size(whole->dtype) < 4;
    return is_narrow ? DTYPE_INT32 : whole->dtype;
}

bool index_write_values(const IndexPlan *plan, Variable *whole, Variable *part, Variable *positions,
                        Combine combine) {
    if (!check_operands(plan, whole, part, positions))
        return false;
    if (dtype_is_complex(whole->dtype) && (combine == KEEP_LARGER || combine == KEEP_SMALLER))
        return fail_unsupported_dtype(whole->dtype);
    const int64_t count = shape_checked_numel(part_shape(plan));
    if (count == 0 || whole->device == DEVICE_META)
        return true;
    const DType dtype = combining_dtype(whole, count, combine);
    const bool widens = dtype != whole->dtype;
    part = widens || may_overlap(whole, part) ? copy_contiguous(part, dtype) : variable_ref(part);
    Variable *target = !part ? NULL : widens ? copy_contiguous(whole, dtype) : variable_ref(whole);
    const bool written = target && move(plan, target, part, positions, true, combine) &&
                         (!widens || copy_into(whole, target));
    Py_XDECREF(target);
    Py_XDECREF(part);
    return written;
}
