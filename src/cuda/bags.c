/* Bags of embeddings on a device. */
#include "cuda/compute.h"

#include "kernels/bags.h"

bool cuda_bags(Device device, DType dtype, void *data) {
    const BagJob *job = data;
    const int64_t rows = job->step == FIND_LARGEST_ROWS ? job->to_rows : job->pairs;
    return cuda_launch(device, &(KernelName){"bags", NULL, dtype, dtype, job->step},
                       grid_for_items(job->step == MULTIPLY_ROWS ? rows : rows * job->width), job);
}
