/* A thread takes some of the result's rows and passes over the pairs of the others, so that each
 * sum keeps the order of the pairs. */
#include "kernels/bags.h"

#include "base/shape.h"
#include "kernels/cpu/cpu_target.h"
#include "kernels/cpu/parallel.h"

#define LANES 16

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
