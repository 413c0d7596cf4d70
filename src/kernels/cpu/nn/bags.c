/* A thread takes some of the result's rows and passes over the pairs of the others, so that each
 * sum keeps the order of the pairs. */
#include "kernels/bags.h"

#include "base/shape.h"
#include "kernels/cpu/cpu_target.h"
#include "kernels/cpu/parallel.h"

#define LANES 16
#define LONGEST_RUN 64 /* whose rows stay in the cache from one pass to the next */

#define T float
#define NAME(function) function##_float32
#include "kernels/cpu/nn/bags_template.h"

#define T double
#define NAME(function) function##_float64
#include "kernels/cpu/nn/bags_template.h"

static int64_t run_bags(DType dtype, void *data) {
    const BagJob *job = data;
    const int64_t count = job->step == MULTIPLY_ROWS ? job->pairs : job->to_rows;
    const int width = job->width < LANES ? 1 : parallel_width(bag_nanoseconds(job));
    parallel_for(width, count, parts_in(count, width),
                 BY_FLOAT(dtype, tasks_float32, tasks_float64)[cpu_target], job);
    return 0;
}

Kernel kernel_bags = {"bags", run_bags, .job_size = sizeof(BagJob)};

static int64_t number_bags(MAYBE_UNUSED DType dtype, void *data) {
    const BagOffsetsJob job = *(const BagOffsetsJob *)data;
    for (int64_t bag = 0, i = 0; bag < larger(job.bags, 1); bag++) {
        const int64_t end = bag + 1 < job.bags ? job.offsets[bag + 1] : job.count;
        if ((job.bags && job.offsets[bag] != i) || end < i || end > job.count)
            return 1;
        for (; i < end; i++)
            job.out[i] = bag;
    }
    return 0;
}

Kernel kernel_bag_offsets = {"bag_offsets", number_bags, .job_size = sizeof(BagOffsetsJob)};
