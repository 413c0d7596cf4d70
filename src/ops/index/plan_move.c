/* Moving elements between a whole and its places, on any device. Nothing here records. */
#include "ops/index/plan.h"

#include "kernels/cpu/index/indirect_index.h"

void *fail_plan_changed(void) {
    return fail(PyExc_RuntimeError, "the Variables that were saved for the gradient have changed");
}

/* Positions on the CPU go with a whole on any device. */
static bool check_operands(const IndexPlan *plan, Variable *whole, Variable *part) {
    Variable *positions = plan->positions->device == DEVICE_CPU ? NULL : plan->positions;
    Device device;
    if (plan->was_saved && !shape_equal(shape_of(whole), plan->whole))
        return fail_plan_changed();
    if (positions && positions->device != whole->device)
        return fail_mixed_devices(whole->device, positions->device);
    return common_device((Variable *[]){whole, part}, 2, &device) &&
           (device == whole->device || fail_mixed_devices(whole->device, device));
}

static DimSet indexed_dims(const IndexPlan *plan) {
    DimSet dims = all_dims(plan->whole.ndim);
    for (int d = 0; d < plan->ndim; d++)
        if (plan->along[d] != NO_DIM)
            dims &= ~single_dim(plan->along[d]);
    return dims;
}

/* The positions as offsets in the whole's own strides. The whole is not empty. A raw index
 * stays as it is. */
static Variable *offsets_in(const IndexPlan *plan, const Variable *whole) {
    if (whole->flags & IS_CONTIGUOUS || plan->raw_dim != NO_DIM)
        return variable_ref(plan->positions);
    Variable *result = op_zeros(shape_of(plan->positions), DTYPE_INT64, DEVICE_CPU);
    if (!result)
        return NULL;
    int64_t *offsets = (int64_t *)variable_fresh_data(result);
    const int64_t *positions = (const int64_t *)variable_read(plan->positions);
    DimSet indexed = indexed_dims(plan);
    int64_t step = 1;
    for (int d = whole->ndim - 1; d >= 0; step *= whole->sizes[d--])
        for (int64_t i = 0; indexed & single_dim(d) && i < result->numel; i++)
            offsets[i] += positions[i] / step % whole->sizes[d] * strides_of(whole)[d];
    return result;
}

static RawIndex raw_index(const IndexPlan *plan, const Variable *whole) {
    return (RawIndex){(const int64_t *)variable_read(plan->positions), whole->sizes[plan->raw_dim],
                      strides_of(whole)[plan->raw_dim]};
}

static void plan_walk(IndirectWalk *walk, const IndexPlan *plan, const Variable *whole,
                      const Variable *part) {
    const Variable *positions = plan->positions;
    walk->count = 0;
    for (int d = 0; d < plan->ndim; d++) {
        int in_part = d - (plan->ndim - part->ndim), in_positions = d - plan->first;
        IndirectAxis axis = {.size = plan->sizes[d]};
        if (plan->along[d] != NO_DIM)
            axis.whole_step = strides_of(whole)[plan->along[d]];
        if (in_part >= 0 && part->sizes[in_part] != 1)
            axis.part_step = strides_of(part)[in_part];
        if (in_positions >= 0 && in_positions < positions->ndim)
            axis.offsets_step = strides_of(positions)[in_positions];
        indirect_append(walk, axis);
    }
}

/* The first offset from which the walk would leave the whole. */
static int64_t offset_limit(const IndirectWalk *walk, const Variable *whole) {
    int64_t limit = strides_span(shape_of(whole), strides_of(whole));
    for (int a = 0; a < walk->count; a++)
        limit -= (walk->axes[a].size - 1) * walk->axes[a].whole_step;
    return limit;
}

/* No Python code may run between this check and the kernel. */
static bool check_saved_offsets(const IndirectWalk *walk, const Variable *whole,
                                const Variable *offsets) {
    const uint64_t limit = offset_limit(walk, whole);
    const uint64_t *values = (const uint64_t *)variable_read(offsets);
    bool outside = false;
    for (int64_t i = 0; i < offsets->numel; i++)
        outside |= values[i] >= limit;
    return !outside || fail_plan_changed();
}

static bool moves_elements(const IndexPlan *plan, const Variable *whole) {
    return whole->device != DEVICE_META && shape_checked_numel(part_shape(plan)) > 0;
}

/* Positions that the places own stay on the device, where the gradient will want them too. */
static Variable *positions_on(Device device, IndexPlan *plan) {
    Variable *positions = op_to(plan->positions, DTYPE_INT64, device);
    if (!positions || positions == plan->positions || plan->was_saved)
        return positions;
    if (!variable_lock_layout(positions)) {
        Py_DECREF(positions);
        return NULL;
    }
    plan_release(plan);
    return variable_ref(plan->positions = positions);
}

/* As offsets_in, for a whole on a CUDA device. */
static Variable *device_offsets_in(IndexPlan *plan, const Variable *whole) {
    const Device device = whole->device;
    const DimSet indexed = indexed_dims(plan);
    Variable *positions = positions_on(device, plan);
    if (!positions || whole->flags & IS_CONTIGUOUS || !indexed)
        return positions;
    Variable *result = variable_new(DTYPE_INT64, device, shape_of(positions), NULL);
    CoordinatesJob job = {.count = positions->numel, .out_step = 1, .step = 1};
    for (int d = whole->ndim - 1; result && d >= 0; job.step *= whole->sizes[d--]) {
        if (!(indexed & single_dim(d)))
            continue;
        job.out = (int64_t *)variable_fresh_data(result);
        job.positions = (const int64_t *)variable_read(positions);
        job.size = whole->sizes[d];
        job.scale = strides_of(whole)[d];
        if (!backends[device].indexing->coordinates(device, &job))
            Py_CLEAR(result);
        job.adds = true;
    }
    Py_DECREF(positions);
    return result;
}

/* Fills in a fresh part, or with `writes`, combines the part into the whole. */
static OUT_OF_LINE bool move_on_device(IndexPlan *plan, Variable *whole, Variable *part,
                                       bool writes, Combine combine) {
    const IndexingKernels *kernels = backends[whole->device].indexing;
    Variable *offsets = plan_settle(plan) ? device_offsets_in(plan, whole) : NULL;
    if (!offsets)
        return false;
    IndirectWalk walk;
    plan_walk(&walk, plan, whole, part);
    MoveJob job = {&walk, whole->dtype, .limit = offset_limit(&walk, whole), .combine = combine,
                   .is_from_host = part->device == DEVICE_CPU};
    bool queued = variable_write(writes ? whole : part, KEEP_CONTENTS, &job.to);
    job.from = variable_read(writes ? part : whole);
    job.offsets = (const int64_t *)variable_read(offsets);
    queued = queued && (writes ? kernels->write : kernels->read)(whole->device, &job);
    Py_DECREF(offsets);
    return queued;
}

/* A device has no atomic operations on single bytes, so narrow integers are combined as int32. */
static bool write_on_device(IndexPlan *plan, Variable *whole, Variable *part, Combine combine) {
    if (combine == REPLACE || dtype_size(whole->dtype) >= 4)
        return move_on_device(plan, whole, part, true, combine);
    Variable *wide = copy_contiguous(whole, DTYPE_INT32);
    Variable *values = wide ? copy_contiguous(part, DTYPE_INT32) : NULL;
    bool queued =
        values && move_on_device(plan, wide, values, true, combine) && copy_into(whole, wide);
    Py_XDECREF(wide);
    Py_XDECREF(values);
    return queued;
}

Variable *index_read_values(IndexPlan *plan, Variable *whole) {
    if (!check_operands(plan, whole, NULL))
        return NULL;
    Variable *part = variable_new(whole->dtype, whole->device, part_shape(plan), NULL);
    if (!part || !moves_elements(plan, whole))
        return part;
    if (UNLIKELY(whole->device != DEVICE_CPU)) {
        if (!move_on_device(plan, whole, part, false, REPLACE))
            Py_CLEAR(part);
        return part;
    }
    IndirectWalk walk;
    plan_walk(&walk, plan, whole, part);
    Variable *offsets = offsets_in(plan, whole);
    if (plan->raw_dim != NO_DIM)
        indirect_read_by_index(&walk, whole->dtype, variable_fresh_data(part), variable_read(whole),
                               raw_index(plan, whole));
    else if (offsets && (!plan->was_saved || check_saved_offsets(&walk, whole, offsets)))
        indirect_read(&walk, whole->dtype, variable_fresh_data(part), variable_read(whole),
                      (const int64_t *)variable_read(offsets));
    else
        Py_CLEAR(part);
    Py_XDECREF(offsets);
    return part;
}

/* By addresses, since two storages can borrow the same memory. */
static bool may_overlap(const Variable *a, const Variable *b) {
    uintptr_t a_start = (uintptr_t)variable_read(a), b_start = (uintptr_t)variable_read(b);
    return a_start < b_start + variable_span_bytes(b) && b_start < a_start + variable_span_bytes(a);
}

/* Terms that are added to one place, one after another, lose their digits as the total grows. */
#define MANY_TERMS 16384

static bool piles_up(const IndexPlan *plan, const Variable *whole, Combine combine) {
    return combine == ADD && whole->dtype == DTYPE_FLOAT32 &&
           shape_checked_numel(part_shape(plan)) / MANY_TERMS >= whole->numel;
}

static OUT_OF_LINE bool add_in_double(IndexPlan *plan, Variable *whole, Variable *part) {
    Variable *totals = copy_contiguous(whole, DTYPE_FLOAT64);
    Variable *terms = totals ? copy_contiguous(part, DTYPE_FLOAT64) : NULL;
    bool added = terms && index_write_values(plan, totals, terms, ADD) && copy_into(whole, totals);
    Py_XDECREF(totals);
    Py_XDECREF(terms);
    return added;
}

bool index_write_values(IndexPlan *plan, Variable *whole, Variable *part, Combine combine) {
    if (!check_operands(plan, whole, part))
        return false;
    if (!moves_elements(plan, whole))
        return true;
    if (UNLIKELY(piles_up(plan, whole, combine)))
        return add_in_double(plan, whole, part);
    if (plan->raw_dim != NO_DIM && may_overlap(whole, plan->positions) && !plan_settle(plan))
        return false;
    part = may_overlap(whole, part) ? copy_contiguous(part, part->dtype) : variable_ref(part);
    if (!part)
        return false;
    if (UNLIKELY(whole->device != DEVICE_CPU)) {
        bool queued = write_on_device(plan, whole, part, combine);
        Py_DECREF(part);
        return queued;
    }
    IndirectWalk walk;
    plan_walk(&walk, plan, whole, part);
    Variable *offsets = offsets_in(plan, whole);
    char *data;
    bool ready = offsets && variable_write(whole, KEEP_CONTENTS, &data) &&
                 (!plan->was_saved || check_saved_offsets(&walk, whole, offsets));
    if (ready && plan->raw_dim != NO_DIM)
        indirect_write_by_index(&walk, whole->dtype, combine, data, variable_read(part),
                                raw_index(plan, whole));
    else if (ready)
        indirect_write(&walk, whole->dtype, combine, data, variable_read(part),
                       (const int64_t *)variable_read(offsets));
    Py_XDECREF(offsets);
    Py_DECREF(part);
    return ready;
}
