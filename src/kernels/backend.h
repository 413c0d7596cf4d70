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
#include "kernels/gemm.h"
#include "kernels/map_job.h"

typedef struct {

    /* Only a CUDA device has the rest. */

} Backend;

/* A CUDA device's entry is filled in before the device can be named. */
extern Backend backends[DEVICE_COUNT];

#define backend_copy copy_elements                                         /* TRANSITION */
#define cast_loop(from, to) cast_kernel(from, to)->loops[cpu_target][from] /* TRANSITION */
