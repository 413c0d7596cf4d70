/* A kernel is one kind of work on raw memory, with a function for each kind of device. Ops run
 * kernels through dispatch/launch.h, and have checked their arguments by then.
 *
 * Its arguments are a *job*: a struct of plain data. A job points only to elements, to static
 * data, and to the shapes and strides of its Inputs and Outputs. */
#pragma once

#include <stddef.h>

#include "base/compiler.h"
#include "base/device.h"
#include "base/dtype.h"

#define KERNEL_FAILED (-1)

typedef struct {
    const char *name;
    /* Returns its *outcome*: 0, or a count or a verdict, which is all that an op may act on. Only a
     * kernel that calls NumPy runs Python code, or returns KERNEL_FAILED with an exception set. */
    int64_t (*on_cpu)(DType dtype, void *job);
    /* Queues the work on the current stream, or returns false with an exception set. It may run
     * Python code, to compile or to get memory, but only once it is done with any pointer to the
     * host's memory. cuda/device.c fills it in. If it is NULL, the CPU works on copies. */
    bool (*on_cuda)(Device device, DType dtype, void *job);
    /* Optional: whether on_cuda can do this job. If not, the CPU works on copies. */
    bool (*suits_cuda)(DType dtype, const void *job);
    /* The halves and complex dtypes that it takes, as a DTYPE_SET. `launch` refuses the others. */
    uint16_t extra_dtypes;

    /* How a tape copies a job. One that has no size cannot be replayed. */
    uint32_t job_size;
    size_t (*used_size)(const void *job); /* optional: less, for one that ends in a long array */
    uint16_t strided[3], strided_count;   /* the offsets of its Inputs and Outputs */
    uint16_t stream;                      /* the offset of its RandomState pointer, or 0 */
} Kernel;

#define TAKES_ANY_DTYPE .extra_dtypes = DTYPE_SET(FOR_HALVES) | DTYPE_SET(FOR_COMPLEX)

/* Nothing runs on the meta device, which has no values. */
static inline MUST_CHECK int64_t run_on_device(const Kernel *kernel, Device device, DType dtype,
                                               void *job) {
    if (LIKELY(device == DEVICE_CPU))
        return kernel->on_cpu(dtype, job);
    return device == DEVICE_META || kernel->on_cuda(device, dtype, job) ? 0 : KERNEL_FAILED;
}
