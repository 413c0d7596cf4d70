/* The kernels' functions for a CUDA device. kernels/kernel.h gives their terms. */
#pragma once

#include "cuda/launch.h"

#include "kernels/along_dim.h"
#include "kernels/cross.h"
#include "kernels/gemm.h"
#include "kernels/map_job.h"
#include "kernels/predicates.h"
#include "kernels/update.h"

/* For Kernel.suits_cuda. */
static inline bool cuda_suits_real(DType dtype, const void *Py_UNUSED(job)) {
    return !dtype_is_complex(dtype);
}

bool cuda_suits_map(DType dtype, const void *job);
bool cuda_map(Device device, DType dtype, void *job);
/* Any strides and dtypes. It is done with the CPU's memory when it returns. */
bool cuda_transfer(Device device, DType dtype, void *job);

/* Sets on_cuda in the kernels of kernels/indexing.h and kernels/indirect.h. */
void cuda_install_indexing(void);

bool cuda_forbid(Device device, DType dtype, void *job);
bool cuda_along_dim(Device device, DType dtype, void *job);

bool cuda_layer_norm(Device device, DType dtype, void *job);
bool cuda_nll_loss(Device device, DType dtype, void *job);
bool cuda_rnn_cell(Device device, DType dtype, void *job);

/* A copy or cast from the same device, or from a single element on the host. */
bool cuda_convert(Device device, const Output *out, const Input *in, bool is_on_host);
/* Loads the kernel with which that copies one dtype. */
bool cuda_load_copy(Device device, DType dtype);

bool cuda_product(Device device, DType dtype, void *job);
bool cuda_batched_product(Device device, DType dtype, void *job);
bool cuda_cross(Device device, DType dtype, void *job);
bool cuda_convolve(Device device, DType dtype, void *job);
bool cuda_pool(Device device, DType dtype, void *job);
bool cuda_resample(Device device, DType dtype, void *job);
bool cuda_grid_sample(Device device, DType dtype, void *job);
bool cuda_bags(Device device, DType dtype, void *job);

/* A permutation is made on the host and uploaded, and so is everything where NVRTC is missing. */
bool cuda_generate(Device device, DType dtype, void *job);

bool cuda_sample(Device device, DType dtype, void *job);

bool cuda_update_batch(Device device, DType dtype, void *job);
