/* The elementwise planner. It finds the result's layout and the axes of a MapJob, by the cheapest
 * reasoning that fits the operands: they are one run, or a few rows, or else anything. */
#include "dispatch/map.h"

#include "dispatch/copy.h"
#include "dispatch/map_broadcast.h"
#include "dispatch/map_converting.h"
#include "dispatch/map_into.h"
#include "dispatch/short_map.h"

/* Whether the operand keeps its strides when it is converted to `dtype`, and is on the CPU. */
ALWAYS_INLINE bool is_easy(const Variable *x, DType dtype) {
    return x->device == DEVICE_CPU && (x->dtype == dtype || x->flags & IS_CONTIGUOUS);
}

/* One run: each operand is a single element, or has the model's shape and one stride. */

ALWAYS_INLINE bool find_step(const Variable *x, const Variable *model, DType dtype, int64_t *step) {
    if (!is_easy(x, dtype))
        return false;
    *step = 0;
    if (x->numel == 1)
        return x->ndim <= model->ndim;
    if (x != model && !shape_equal(shape_of(x), shape_of(model)))
        return false;
    if (LIKELY(x->flags & IS_CONTIGUOUS) || x->ndim == 1 || (x->ndim == 2 && x->sizes[1] == 1)) {
        *step = x->flags & IS_CONTIGUOUS ? 1 : strides_of(x)[0];
        return true;
    }
    return strides_span(shape_of(x), strides_of(x)) == 1;
}

ALWAYS_INLINE bool plan_one_run(MapJob *job, int arity, DType dtype, Variable *const *operands,
                                const Variable *model) {
    if (UNLIKELY(model->numel > SHORT_PATH_ELEMENTS))
        return false;
    job->axis_count = 1;
    job->axes[0].size = model->numel;
    job->axes[0].steps[0] = 1;
    for (int i = 0; i < arity; i++)
        if (!find_step(operands[i], model, dtype, &job->axes[0].steps[1 + i]))
            return false;
    return true;
}

/* A few rows: a small matrix, and operands that broadcast to it. */

/* False unless operand i is at most a matrix, and agrees with sizes[0] by sizes[1]. */
ALWAYS_INLINE bool widen_to_fit(MapJob *job, int i, const Variable *x, int64_t *sizes) {
    if (x->ndim > 2 || x->numel == 0)
        return false;
    for (int axis = 0; axis < 2; axis++) {
        int d = x->ndim - 2 + axis;
        int64_t size = d < 0 ? 1 : x->sizes[d];
        job->axes[1 - axis].steps[1 + i] = size == 1 ? 0 : strides_of(x)[d];
        if (sizes[axis] == 1)
            sizes[axis] = size;
        else if (size != 1 && size != sizes[axis])
            return false;
    }
    /* Any other order of memory would be passed on to the result. */
    return x->ndim < 2 || x->flags & IS_CONTIGUOUS || !strides_of(x)[0] ||
           strides_of(x)[0] > strides_of(x)[1];
}

ALWAYS_INLINE bool plan_rows(MapJob *job, int arity, DType dtype, Variable *const *operands,
                             int64_t *sizes) {
    bool is_matrix = false;
    sizes[0] = sizes[1] = 1;
    for (int i = 0; i < arity; i++) {
        if (!is_easy(operands[i], dtype) || !widen_to_fit(job, i, operands[i], sizes))
            return false;
        is_matrix |= operands[i]->ndim == 2;
    }
    job->axis_count = 2;
    job->axes[0].size = job->axes[1].steps[0] = sizes[1];
    job->axes[1].size = sizes[0];
    job->axes[0].steps[0] = 1;
    return is_matrix && sizes[0] <= MAX_SHORT_ROWS && sizes[1] > 1 &&
           sizes[1] <= SHORT_PATH_ELEMENTS / MAX_SHORT_ROWS;
}

/* The launch that every plan ends in. If axis_count is 0, the axes are found here, once the
 * operands are converted. */
ALWAYS_INLINE bool launch_map(MapJob *job, const MapKernel *kernel, int arity, DType dtype,
                              AccessKind kind, Variable *out, Variable *const *operands) {
    if (UNLIKELY(out->numel > MAX_COPIED_ELEMENTS) &&
        converts_in_tiles(arity, dtype, out, operands))
        return map_in_tiles(kernel, dtype, kind, out, operands);
    Variable *in[MAX_INPUTS] = {0};
    bool ok = true;
    job->kernel = kernel;
    job->out_dtype = out->dtype;
    job->host_inputs = 0;
    for (int i = 0; i < arity; i++) {
        Variable *x = in[i] = operands[i];
        if (LIKELY((job->in_dtypes[i] = x->dtype) == dtype))
            continue;
        if (x->numel == 1 && x->device == DEVICE_CPU && !is_batched(x))
            job->host_inputs |= 1 << i;
        else if (ok)
            ok = (in[i] = copy_new(x, job->in_dtypes[i] = dtype, x->device)) != NULL;
    }
    if (ok && out->numel) {
        const double nanoseconds = job->axis_count ? 0 : plan_any_axes(job, dtype, out, in);
        ok = launch(&(Launch){&kernel_map, out->device, dtype, job,
                              ACCESSES({kind, out, &job->out, 0}, reads(in[0], &job->in[0]),
                                       reads(arity > 1 ? in[1] : NULL, &job->in[1]),
                                       reads(arity > 2 ? in[2] : NULL, &job->in[2])),
                              nanoseconds});
    }
    for (int i = 0; i < arity; i++)
        if (UNLIKELY(in[i] != operands[i]))
            Py_XDECREF(in[i]);
    return ok;
}

ALWAYS_INLINE Variable *map_with_arity(const MapKernel *kernel, int arity, DType dtype,
                                       Variable *const *operands) {
    const DType result_dtype = map_result_dtype(kernel, dtype);
    const Variable *model = operands[0];
    for (int i = 1; i < arity; i++)
        if (model->numel == 1 && operands[i]->ndim >= model->ndim)
            model = operands[i];
    MapJob job;
    int64_t sizes[2];
    Variable *result;
    if (plan_one_run(&job, arity, dtype, operands, model)) {
        result = variable_new(result_dtype, DEVICE_CPU, shape_of(model), NULL);
    } else if (plan_rows(&job, arity, dtype, operands, sizes)) {
        result = variable_new(result_dtype, DEVICE_CPU, (Shape){2, sizes}, NULL);
    } else {
        job.axis_count = 0;
        result = new_broadcast_result(result_dtype, arity, operands);
    }
    return result_if(result && launch_map(&job, kernel, arity, dtype, FILL, result, operands),
                     result);
}

Variable *map_planned(const MapKernel *kernel, DType dtype, Variable *const *operands) {
    if (UNLIKELY(!kernel->loops[TARGET_PORTABLE][dtype]))
        return map_widened(kernel, dtype, operands);
    if (kernel->arity == 2)
        return map_with_arity(kernel, 2, dtype, operands);
    return kernel->arity == 1 ? map_with_arity(kernel, 1, dtype, operands)
                              : map_with_arity(kernel, 3, dtype, operands);
}

ALWAYS_INLINE Variable *map_any(const MapKernel *kernel, int arity, DType dtype,
                                Variable *const *operands) {
    const Variable *model = short_map_model(arity, operands, false);
    const Loop loop = kernel->loops[cpu_target][dtype];
    return model && model->dtype == dtype && loop
               ? short_map_new(kernel, loop, arity, operands, model, false)
               : map_planned(kernel, dtype, operands);
}

Variable *map_new(const MapKernel *kernel, DType dtype, Variable *const *operands) {
    if (kernel->arity == 2)
        return map_any(kernel, 2, dtype, operands);
    return kernel->arity == 1 ? map_any(kernel, 1, dtype, operands)
                              : map_any(kernel, 3, dtype, operands);
}

/* Writing into an existing Variable. */

static bool can_write_directly(const MapKernel *kernel, DType dtype, Variable *const *operands) {
    const Variable *target = operands[0];
    if (target->dtype != dtype || map_result_dtype(kernel, dtype) != dtype ||
        !kernel->loops[TARGET_PORTABLE][dtype])
        return false;
    for (int i = 1; i < kernel->arity; i++)
        if (write_could_disturb(target, operands[i]))
            return false;
    return true;
}

static bool check_in_place_operands(int arity, Variable *const *operands) {
    Device device;
    if (!common_device(operands, arity, &device))
        return false;
    if (operands[0]->device == DEVICE_CPU && device_is_cuda(device))
        return fail_mixed_devices(DEVICE_CPU, device); /* a device can only read the CPU's scalar */
    for (int i = 1; i < arity; i++)
        if (!check_assignable(operands[0], operands[i]))
            return false;
    return true;
}

ALWAYS_INLINE bool update_with_arity(const MapKernel *kernel, int arity, DType dtype,
                                     Variable *const *operands) {
    Variable *target = operands[0];
    MapJob job;
    if (!(target->flags & IS_CONTIGUOUS && plan_one_run(&job, arity, dtype, operands, target))) {
        job.axis_count = 0;
        if (!check_in_place_operands(arity, operands))
            return false;
    }
    if (!can_write_directly(kernel, dtype, operands)) {
        Variable *result = map_new(kernel, dtype, operands);
        bool copied = result && copy_into(target, result);
        Py_XDECREF(result);
        return copied;
    }
    gil_keepers++; /* while operands are converted too, or another thread could make them overlap */
    bool done = launch_map(&job, kernel, arity, dtype, UPDATE, target, operands);
    gil_keepers--;
    return done;
}

bool map_in_place(const MapKernel *kernel, DType dtype, Variable *const *operands) {
    return kernel->arity == 2
               ? update_with_arity(kernel, 2, dtype, operands)
               : update_with_arity(kernel, kernel->arity == 1 ? 1 : 3, dtype, operands);
}

bool can_map_into(const MapKernel *kernel, DType dtype, const Variable *out,
                  Variable *const *operands) {
    if (out->device != DEVICE_CPU || !(out->flags & IS_CONTIGUOUS) || out->storage->shrunk ||
        map_result_dtype(kernel, dtype) != out->dtype || !kernel->loops[TARGET_PORTABLE][dtype])
        return false;
    int64_t sizes[MAX_DIMS];
    int ndim = 0;
    for (int i = 0; i < kernel->arity; i++)
        if (operands[i]->device != DEVICE_CPU || write_could_disturb(out, operands[i]) ||
            !shape_broadcast(sizes, &ndim, shape_of(operands[i])))
            return false;
    return shape_equal((Shape){ndim, sizes}, shape_of(out));
}

bool map_into(const MapKernel *kernel, DType dtype, Variable *out, Variable *const *operands) {
    MapJob job;
    job.axis_count = 0;
    gil_keepers++; /* as for an op in place */
    const bool done = launch_map(&job, kernel, kernel->arity, dtype, UPDATE, out, operands);
    gil_keepers--;
    return done;
}
