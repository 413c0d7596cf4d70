/* Resizing and sampling on a device. */
#include "cuda/compute.h"

#include "kernels/grid_sample.h"
#include "kernels/resample.h"

bool cuda_resample(Device device, DType dtype, void *data) {
    const ResampleJob *job = data;
    return cuda_launch(device,
                       &(KernelName){"resample", NULL, dtype, dtype, job->along.is_transposed},
                       grid_for_items(job->outer * length_out(&job->along) * job->inner), job);
}

bool cuda_grid_sample(Device device, DType dtype, void *data) {
    const GridSampleJob *job = data;
    return cuda_launch(device, &(KernelName){"grid_sample", NULL, dtype, dtype, job->how.spreads},
                       grid_for_items(job->batch * job->places), job);
}
