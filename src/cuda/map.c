/* Elementwise kernels, copies and casts on a device. */
#include "cuda/compute.h"

#include "cuda/kernels/map_parameters.h"
#include "kernels/map_job.h"

static const char map_file[] = "map";

typedef struct {
    Device device;
    KernelName name;
    int arity;
    int64_t out_size, in_size; /* of an element */
} MapLaunch;

static bool launch_once(const MapLaunch *launch, MapParameters *p, const WalkAxis *axes,
                        int count) {
    p->count = 1;
    p->axis_count = count;
    for (int a = 0; a < count; a++) {
        p->axes[a] = axes[a];
        p->count *= axes[a].size;
    }
    return cuda_launch(launch->device, &launch->name, grid_for_items(p->count), p);
}

/* The axis that the host must loop over, or -1. Threads would race on an output that overlaps
 * itself, whereas launches follow each other. */
static int axis_for_host(const WalkAxis *axes, int count) {
    int chosen = first_overlapping_axis(axes, count);
    if (chosen > 0 && axes[chosen - 1].size < axes[chosen].size)
        return chosen - 1;
    for (int a = 0; count > MAP_AXES && a < count; a++)
        if (chosen < 0 || axes[a].size < axes[chosen].size)
            chosen = a;
    return chosen;
}

static bool launch_all(const MapLaunch *launch, MapParameters *p, WalkAxis *axes, int count) {
    int chosen = axis_for_host(axes, count);
    if (LIKELY(chosen < 0))
        return launch_once(launch, p, axes, count);
    const WalkAxis looped = axes[chosen];
    const size_t later_bytes = (count - 1 - chosen) * sizeof(WalkAxis);
    memmove(&axes[chosen], &axes[chosen + 1], later_bytes);
    MapParameters part = *p;
    bool queued = true;
    for (int64_t i = 0; queued && i < looped.size; i++) {
        queued = launch_all(launch, &part, axes, count - 1);
        part.out += looped.steps[0] * launch->out_size;
        for (int k = 0; k < launch->arity; k++)
            if (part.in[k])
                part.in[k] += looped.steps[1 + k] * launch->in_size;
    }
    memmove(&axes[chosen + 1], &axes[chosen], later_bytes);
    axes[chosen] = looped;
    return queued;
}

bool cuda_suits_map(DType dtype, const void *job) {
    const char *formula = ((const MapJob *)job)->kernel->formulas[dtype_kind(dtype)];
    return formula && *formula;
}

bool cuda_map(Device device, DType dtype, void *context) {
    MapJob *job = context;
    const int arity = job->kernel->arity;
    const MapLaunch launch = {
        device,
        {map_file, job->kernel->formulas[dtype_kind(dtype)], dtype, job->out_dtype, arity},
        arity,
        dtype_size(job->out_dtype),
        dtype_size(dtype)};
    MapParameters p;
    p.out = job->out;
    for (int k = 0; k < arity; k++) {
        Element spare;
        p.in[k] = job->host_inputs >> k & 1 ? NULL : job->in[k];
        if (!p.in[k])
            memcpy(&p.constants[k], element_as(dtype, job->in[k], job->in_dtypes[k], &spare),
                   launch.in_size);
    }
    return launch_all(&launch, &p, job->axes, job->axis_count);
}

bool cuda_convert(Device device, const Output *out, const Input *in, bool is_on_host) {
    MapJob job;
    if (!plan_copy(&job, out, in))
        return true;
    job.host_inputs = is_on_host;
    job.in_dtypes[0] = in->dtype;
    return cuda_map(device, in->dtype, &job);
}

bool cuda_load_copy(Device device, DType dtype) {
    const char *formula = cast_kernel(dtype, dtype)->formulas[dtype_kind(dtype)];
    return cuda_load(device, &(KernelName){map_file, formula, dtype, dtype, 1});
}
