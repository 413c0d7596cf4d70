#include "kernels/along_dim.h"

#include "kernels/cpu/parallel.h"

typedef struct {
    DType dtype;
    const DimJob *whole;
} SharedJob;

static void run_part(const void *job, int64_t begin, int64_t end, MAYBE_UNUSED int thread) {
    const SharedJob *shared = job;
    DimJob part = *shared->whole;
    int64_t slices = begin * part.inner, size = dtype_size(shared->dtype);
    part.outer = end - begin;
    part.in += slices * part.length * size;
    int64_t results = slices * (part.kernel->reduces ? 1 : part.length);
    part.out += results * size;
    if (part.other)
        part.other += slices * part.length * size;
    if (part.indices)
        part.indices += results;
    part.kernel->loops[cpu_target][shared->dtype](&part);
}

/* Threads share the outer indices of a large job. */
static int64_t run_along_dim(DType dtype, void *context) {
    const DimJob *job = context;
    const DimKernel *kernel = job->kernel;
    int width =
        kernel->is_streaming ? 1 : parallel_width(along_dim_nanoseconds(kernel, dtype, job));
    if (width == 1)
        kernel->loops[cpu_target][dtype](job);
    else
        parallel_for(width, job->outer, 1, run_part, &(SharedJob){dtype, job});
    return 0;
}

Kernel kernel_along_dim = {"along_dim", run_along_dim, .job_size = sizeof(DimJob), TAKES_ANY_DTYPE};
