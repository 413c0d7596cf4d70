#include "kernels/backend.h"

#include "kernels/cast.h"
#include "kernels/gemm.h"

static bool cpu_map(Device device, const MapKernel *kernel, const Output *out, const Input *in,
                    unsigned host_inputs) {
    (void)device, (void)host_inputs;
    iterate(kernel->loops[cpu_target][in[0].dtype], map_nanoseconds(kernel, in[0].dtype), out, in,
            kernel->arity);
    return true;
}

static bool cpu_copy(Device to, const Output *out, Device from, const Input *in) {
    (void)to, (void)from;
    iterate(cast_loop(in->dtype, out->dtype), streaming_nanoseconds(out->dtype), out, in, 1);
    return true;
}

static bool cpu_along_dim(Device device, const DimKernel *kernel, DType dtype, const DimJob *job) {
    (void)device;
    run_along_dim(kernel, dtype, job);
    return true;
}

static bool cpu_matmul(Device device, const Output *out, const Input *a, const Input *b) {
    (void)device;
    gemm_batched(out, a, b);
    return true;
}

static bool cpu_generate(Device device, char *out, DType dtype, int64_t count,
                         const Series *series) {
    (void)device;
    generate_series(out, dtype, count, series);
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

static bool meta_map(Device device, const MapKernel *kernel, const Output *out, const Input *in,
                     unsigned host_inputs) {
    (void)device, (void)host_inputs, (void)kernel, (void)out, (void)in;
    return true;
}

static bool meta_copy(Device to, const Output *out, Device from, const Input *in) {
    (void)to, (void)out, (void)from, (void)in;
    return true;
}

static bool meta_along_dim(Device device, const DimKernel *kernel, DType dtype, const DimJob *job) {
    (void)device, (void)kernel, (void)dtype, (void)job;
    return true;
}

static bool meta_matmul(Device device, const Output *out, const Input *a, const Input *b) {
    (void)device, (void)out, (void)a, (void)b;
    return true;
}

static bool meta_generate(Device device, char *out, DType dtype, int64_t count,
                          const Series *series) {
    (void)device, (void)out, (void)dtype, (void)count, (void)series;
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
    [DEVICE_CPU] = {cpu_map, cpu_copy, cpu_along_dim, cpu_matmul, cpu_generate, cpu_layer_norm,
                    cpu_convolve, .pool = cpu_pool, .gates = cpu_rnn_cell, .sample = cpu_sample,
                    .update = cpu_update},
    [DEVICE_META] = {meta_map, meta_copy, meta_along_dim, meta_matmul, meta_generate,
                     meta_layer_norm, meta_convolve, .pool = meta_pool, .sample = meta_sample,
                     .update = meta_update},
};
