/* The table through which ops reach the kernels of a device. Arguments are already checked.
 *
 * An entry that fails returns false and leaves an exception pending, which the caller passes on.
 * The CPU's and the meta device's run no Python code. A CUDA device's may, to compile a kernel or
 * to get scratch memory, but only once it is done with any pointer to the host's memory. */
#pragma once

#include "base/compiler.h"
#include "base/device.h"
#include "kernels/along_dim.h"
#include "kernels/deferred_error.h"
#include "kernels/device_indexing.h"
#include "kernels/gemm.h"
#include "kernels/map_job.h"
#include "kernels/update.h"

typedef struct {
    bool (*matmul)(Device device, const Output *out, const Input *a, const Input *b);
    /* Up to UPDATES_AT_ONCE, as if one after another, and none of them empty. With a count of 0 it
     * only makes the kernel ready. A failure lowers *count to the number that were applied. */
    bool (*update)(Device device, const UpdateKernel *kernel, DType dtype,
                   const UpdateArrays *updates, int *count);

    /* Only a CUDA device has the rest. */

    /* One product that is not empty, with a contiguous result, and an addend that is NULL or one
     * contiguous row. */
    bool (*multiply)(Device device, DType dtype, const Product *product);
    const IndexingKernels *indexing;
} Backend;

/* A CUDA device's entry is filled in before the device can be named. */
extern Backend backends[DEVICE_COUNT];

#define backend_copy copy_elements                                         /* TRANSITION */
#define cast_loop(from, to) cast_kernel(from, to)->loops[cpu_target][from] /* TRANSITION */

static inline MUST_CHECK bool backend_matmul(Device device, const Output *out, const Input *a,
                                             const Input *b) {
    return backends[device].matmul(device, out, a, b);
}

static inline MUST_CHECK bool backend_multiply(Device device, DType dtype, const Product *product) {
    return backends[device].multiply(device, dtype, product);
}

static inline MUST_CHECK bool backend_update(Device device, const UpdateKernel *kernel, DType dtype,
                                             const UpdateArrays *updates, int *count) {
    return backends[device].update(device, kernel, dtype, updates, count);
}
