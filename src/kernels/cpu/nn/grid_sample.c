/* The taps of a block of places are found together, and then serve the channels. */
#include "kernels/grid_sample.h"

#include <string.h>

#include "base/shape.h"
#include "kernels/cpu/cpu_target.h"
#include "kernels/cpu/parallel.h"

/* The taps of more places would not fit the smallest thread stack. */
#define BLOCK 32
#define CHANNELS_AT_ONCE 4
/* Places can share elements, so a thread that spreads takes all places for this many channels. */
#define CHANNELS_TO_SPREAD 16

#define T float
#define NAME(function) function##_float32
#include "kernels/cpu/nn/grid_sample_template.h"

#define T double
#define NAME(function) function##_float64
#include "kernels/cpu/nn/grid_sample_template.h"

static int64_t grid_sample(DType dtype, void *data) {
    const GridSampleJob *job = data;
    const int64_t parts = job->how.spreads ? parts_in(job->channels, CHANNELS_TO_SPREAD)
                                           : parts_in(job->places, BLOCK);
    parallel_for(parallel_width(grid_sample_nanoseconds(job)), job->batch * parts, 1,
                 job->how.spreads ? BY_FLOAT(dtype, spread_float32, spread_float64)
                                  : BY_FLOAT(dtype, take_float32, take_float64),
                 job);
    return 0;
}

Kernel kernel_grid_sample = {"grid_sample", grid_sample, .job_size = sizeof(GridSampleJob)};
