/* Elementwise kernels, copies and casts on a device. */
#include "cuda/compute.h"

#include "cuda/kernels/map.h"
#include "kernels/cast.h"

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

static bool run_formula(Device device, const char *formula, int arity, const Output *out,
                        const Input *in, unsigned host_inputs) {
    WalkAxis axes[MAX_DIMS];
    int count = plan_axes(axes, out, in, arity);
    if (count == 0)
        return true;
    const MapLaunch launch = {device,
                              {map_file, formula, in->dtype, out->dtype, arity},
                              arity,
                              dtype_size(out->dtype),
                              dtype_size(in->dtype)};
    MapParameters p;
    p.out = out->data;
    for (int k = 0; k < arity; k++) {
        p.in[k] = host_inputs >> k & 1 ? NULL : in[k].data;
        if (!p.in[k])
            memcpy(&p.constants[k], in[k].data, launch.in_size);
    }
    return launch_all(&launch, &p, axes, count);
}

bool cuda_map(Device device, const MapKernel *kernel, const Output *out, const Input *in,
              unsigned host_inputs) {
    return run_formula(device, kernel->formulas[dtype_kind(in->dtype)], kernel->arity, out, in,
                       host_inputs);
}

bool cuda_convert(Device device, const Output *out, const Input *in, bool is_on_host) {
    return run_formula(device, cast_formula(in->dtype, out->dtype), 1, out, in, is_on_host);
}

bool cuda_load_copy(Device device, DType dtype) {
    return cuda_load(device, &(KernelName){map_file, cast_formula(dtype, dtype), dtype, dtype, 1});
}
