#include "kernels/cpu/nn/hinge.h"

#include <string.h>

#define LANES 8

#define T float
#define NAME(function) function##_float32
#include "kernels/cpu/nn/hinge_template.h"

#define T double
#define NAME(function) function##_float64
#include "kernels/cpu/nn/hinge_template.h"

static int64_t hinge_rows(DType dtype, void *data) {
    HingeJob *job = data;
    const int64_t most = job->hinge.has_lists ? job->classes : 1;
    for (int64_t row = 0; row < job->rows; row++) {
        const int64_t *targets = job->targets + row * most;
        int64_t count = 0;
        for (; count < most && (uint64_t)targets[count] < (uint64_t)job->classes; count++)
            continue;
        if (count < most && !(job->hinge.has_lists && targets[count] == -1)) {
            job->bad_target = targets[count];
            return 1;
        }
        BY_FLOAT(dtype, hinge_row_float32, hinge_row_float64)(job, row, targets, count);
    }
    return 0;
}

Kernel kernel_hinge = {"hinge", hinge_rows, .job_size = sizeof(HingeJob)};
