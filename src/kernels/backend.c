#include "kernels/backend.h"

#include "kernels/gemm.h"
#include "kernels/map_job.h"

static bool cpu_matmul(Device device, const Output *out, const Input *a, const Input *b) {
    (void)device;
    gemm_batched(out, a, b);
    return true;
}

static bool cpu_sample(Device device, DType dtype, const SampleJob *job) {
    (void)device;
    run_sample_job(dtype, job);
    return true;
}

static bool cpu_update(Device device, const UpdateKernel *kernel, DType dtype,
                       const UpdateArrays *updates, int *count) {
    (void)device;
    for (int i = 0; i < *count; i++)
        run_update(kernel, dtype, &updates[i]);
    return true;
}

static bool cpu_layer_norm(Device device, DType dtype, const LayerNormJob *job) {
    (void)device;
    standardize(dtype, job);
    return true;
}

static bool cpu_convolve(Device device, DType dtype, const ConvolutionJob *job) {
    (void)device;
    convolve(dtype, job);
    return true;
}

static bool cpu_pool(Device device, DType dtype, const PoolingJob *job) {
    (void)device;
    pool_windows(dtype, job);
    return true;
}

static bool cpu_rnn_cell(Device device, DType dtype, const RnnCellJob *job) {
    (void)device;
    run_rnn_cell(dtype, job);
    return true;
}

/* The meta device has no values, so all that is left of an op there is its checks and shapes. */

static bool meta_matmul(Device device, const Output *out, const Input *a, const Input *b) {
    (void)device, (void)out, (void)a, (void)b;
    return true;
}

static bool meta_sample(Device device, DType dtype, const SampleJob *job) {
    (void)device, (void)dtype, (void)job;
    return true;
}

static bool meta_update(Device device, const UpdateKernel *kernel, DType dtype,
                        const UpdateArrays *updates, int *count) {
    (void)device, (void)kernel, (void)dtype, (void)updates, (void)count;
    return true;
}

static bool meta_layer_norm(Device device, DType dtype, const LayerNormJob *job) {
    (void)device, (void)dtype, (void)job;
    return true;
}

static bool meta_convolve(Device device, DType dtype, const ConvolutionJob *job) {
    (void)device, (void)dtype, (void)job;
    return true;
}

static bool meta_pool(Device device, DType dtype, const PoolingJob *job) {
    (void)device, (void)dtype, (void)job;
    return true;
}

Backend backends[DEVICE_COUNT] = {
    [DEVICE_CPU].matmul = cpu_matmul,
    [DEVICE_META].matmul = meta_matmul,

    [DEVICE_CPU].update = cpu_update,
    [DEVICE_META].update = meta_update,

    [DEVICE_CPU].layer_norm = cpu_layer_norm,
    [DEVICE_META].layer_norm = meta_layer_norm,

    [DEVICE_CPU].convolve = cpu_convolve,
    [DEVICE_META].convolve = meta_convolve,

    [DEVICE_CPU].pool = cpu_pool,
    [DEVICE_META].pool = meta_pool,

    [DEVICE_CPU].sample = cpu_sample,
    [DEVICE_META].sample = meta_sample,

    [DEVICE_CPU].gates = cpu_rnn_cell,
};
