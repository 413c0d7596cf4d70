#include "kernels/backend.h"

#include "kernels/gemm.h"
#include "kernels/map_job.h"

static bool cpu_matmul(Device device, const Output *out, const Input *a, const Input *b) {
    (void)device;
    gemm_batched(out, a, b);
    return true;
}

static bool cpu_update(Device device, const UpdateKernel *kernel, DType dtype,
                       const UpdateArrays *updates, int *count) {
    (void)device;
    for (int i = 0; i < *count; i++)
        run_update(kernel, dtype, &updates[i]);
    return true;
}

/* The meta device has no values, so all that is left of an op there is its checks and shapes. */

static bool meta_matmul(Device device, const Output *out, const Input *a, const Input *b) {
    (void)device, (void)out, (void)a, (void)b;
    return true;
}

static bool meta_update(Device device, const UpdateKernel *kernel, DType dtype,
                        const UpdateArrays *updates, int *count) {
    (void)device, (void)kernel, (void)dtype, (void)updates, (void)count;
    return true;
}

Backend backends[DEVICE_COUNT] = {
    [DEVICE_CPU].matmul = cpu_matmul,
    [DEVICE_META].matmul = meta_matmul,

    [DEVICE_CPU].update = cpu_update,
    [DEVICE_META].update = meta_update,
};
