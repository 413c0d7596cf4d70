#include "kernels/cpu/nn/random_windows.h"

#include "kernels/cpu/parallel.h"

#define T float
#define NAME(function) function##_float32
#include "kernels/cpu/nn/random_windows_template.h"

#define T double
#define NAME(function) function##_float64
#include "kernels/cpu/nn/random_windows_template.h"

static int64_t find_winners(DType dtype, void *data) {
    const RandomWindowsJob *job = data;
    parallel_for(
        parallel_width((double)job->planes * window_count(job->axes) * window_size(job->axes)),
        job->planes, 1, BY_FLOAT(dtype, in_planes_float32, in_planes_float64), job);
    return 0;
}

Kernel kernel_random_windows = {"random_windows", find_winners,
                                .job_size = sizeof(RandomWindowsJob)};
