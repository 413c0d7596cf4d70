/* Launching kernels on a device's current stream, and building them at their first use.
 *
 * A kernel is a file in cuda/kernels/, compiled with a few macros that pick one form of it. The
 * file defines `KERNEL(Parameters) { ... }`, whose one argument `p` is a plain struct from a header
 * that the host includes too. */
#pragma once

#include "cuda/streams.h"

#include "allocators/allocator.h"
#include "base/dtype.h"
#include "interop/python_module.h"

/* The strings are static, and are told apart by their addresses. */
typedef struct {
    const char *file;    /* "map" for cuda/kernels/map.cu */
    const char *formula; /* the macro FORMULA; may be NULL */
    DType t, u;          /* the types T and U, and the dtypes T_DTYPE and U_DTYPE */
    int variant;         /* the macro VARIANT */
} KernelName;

typedef struct {
    uint32_t x, y, z;
} Dim3;

typedef struct {
    Dim3 blocks, threads; /* none of the six is 0 */
} Grid;

#define BLOCK_THREADS 256
/* Several times what the largest devices run at once. Kernels loop over any further work. */
#define MAX_BLOCKS 16384

static inline Grid grid_of_blocks(int64_t blocks, uint32_t threads) {
    return (Grid){{blocks < MAX_BLOCKS ? (uint32_t)blocks : MAX_BLOCKS, 1, 1}, {threads, 1, 1}};
}

/* For a kernel that uses FOR_EACH_ITEM over `count` > 0 items. */
static inline Grid grid_for_items(int64_t count) {
    return count < BLOCK_THREADS ? grid_of_blocks(1, (uint32_t)(count + 31) / 32 * 32)
                                 : grid_of_blocks((count - 1) / BLOCK_THREADS + 1, BLOCK_THREADS);
}

/* Queues the kernel, with a copy of its parameters. The first launch of each runs Python code. */
MUST_CHECK bool cuda_launch(Device device, const KernelName *name, Grid grid,
                            const void *parameters);

/* Consumes the tuple of arguments, which may be NULL after an error. The op that is waiting holds
 * data pointers, so this is a pause (variable/pauses.h), and the collector is kept from running. */
PyObject *cuda_call_python(LazyImport *function, PyObject *arguments);

/* Builds and loads the kernel now, so that its first launch does not have to. */
MUST_CHECK bool cuda_load(Device device, const KernelName *name);

/* Whether NVRTC is installed. Raises nothing. */
bool cuda_can_compile(void);

/* Memory for kernels to pass results through. Release it as soon as the
 * last of them is queued: it is not reused before the stream has passed them. */
MUST_CHECK bool cuda_scratch(Device device, int64_t count, size_t item_size, Allocation *scratch);
/* For work that can do without: a lack of memory is only `false`, with no exception. */
MUST_CHECK bool cuda_spare_scratch(Device device, size_t nbytes, Allocation *scratch);
void cuda_release_scratch(Allocation *scratch);

/* A dict of the files that kernels can include, by their paths within src/. */
PyObject *cuda_kernel_sources(void);
