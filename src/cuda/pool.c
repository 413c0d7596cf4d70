/* Pooling and its gradients on a device. */
#include "cuda/compute.h"

#include "cuda/kernels/pool.h"

/* From this many taps on, a window gives each lane of a warp enough to do. */
#define LARGE_WINDOW 128

bool cuda_pool(Device device, DType dtype, void *data) {
    const PoolingJob *job = data;
    const Axis *axes = job->sizes.axes;
    const bool spreads = job->step >= SPREAD_WINNERS;
    const bool visits_taps = job->step == FIND_MAXIMA || job->step == TAKE_MEANS;
    const PoolParameters p = {
        .job = *job,
        .count = job->sizes.planes * (spreads ? plane_size(axes) : window_count(axes)),
        .team = visits_taps && window_size(axes) >= LARGE_WINDOW ? POOL_WARP : 1,
    };
    return cuda_launch(device, &(KernelName){"pool", NULL, dtype, dtype, job->step},
                       grid_for_items(p.count * p.team), &p);
}
