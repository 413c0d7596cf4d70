#include "kernels/along_dim.h"

#include "kernels/cpu/parallel.h"

typedef struct {
    const LaneKernel *kernel;
    DType dtype;
    const LaneJob *whole;
} SharedJob;

static void run_part(const void *job, int64_t begin, int64_t end, int thread) {
    (void)thread;
    const SharedJob *shared = job;
    LaneJob part = *shared->whole;
    int64_t lanes = begin * part.inner, size = dtype_size(shared->dtype);
    part.outer = end - begin;
    part.in += lanes * part.length * size;
    int64_t results = lanes * (shared->kernel->reduces ? 1 : part.length);
    part.out += results * size;
    if (part.other)
        part.other += lanes * part.length * size;
    if (part.indices)
        part.indices += results;
    shared->kernel->loops[cpu_target][shared->dtype](&part);
}

void run_lanes(const LaneKernel *kernel, DType dtype, const LaneJob *job) {
    int width = parallel_width(lanes_nanoseconds(kernel, dtype, job));
    if (width == 1 || kernel->is_streaming)
        kernel->loops[cpu_target][dtype](job);
    else
        parallel_for(width, job->outer, 1, run_part, &(SharedJob){kernel, dtype, job});
}
