/* Filling and copying runs of elements, and rows of them. */
#include "kernels/indexing.h"

#include <string.h>

#include "kernels/map_job.h"

/* A single number is common, and is not worth a call. */
static inline void copy_bytes(char *out, const char *in, int64_t nbytes) {
    if (nbytes == 4)
        memcpy(out, in, 4);
    else if (nbytes == 8)
        memcpy(out, in, 8);
    else
        memcpy(out, in, nbytes);
}

static OUT_OF_LINE int64_t fill_by_copying(DType dtype, const FillJob *job) {
    MapJob copy;
    plan_copy(&copy, &(Output){job->out, dtype, {1, &job->count}, &job->step},
              &(Input){.data = job->value.bytes, .dtype = dtype});
    return kernel_map.on_cpu(dtype, &copy);
}

static int64_t fill(DType dtype, void *context) {
    const FillJob *job = context;
    if (job->count == 1)
        copy_bytes(job->out, job->value.bytes, dtype_size(dtype));
    else if (!memcmp(&job->value, &(Element){0}, sizeof(Element)) && job->step == 1)
        memset(job->out, 0, job->count * dtype_size(dtype));
    else
        return fill_by_copying(dtype, job);
    return 0;
}

static OUT_OF_LINE void copy_each_row(const RowsJob *job, int64_t size) {
    for (int64_t row = 0; row < job->rows; row++)
        copy_bytes(job->out + row * job->out_step * size, job->in + row * job->columns * size,
                   job->columns * size);
}

static int64_t copy_rows(DType dtype, void *context) {
    const RowsJob *job = context;
    if (job->rows == 1)
        copy_bytes(job->out, job->in, job->columns * dtype_size(dtype));
    else
        copy_each_row(job, dtype_size(dtype));
    return 0;
}

static int64_t zero_triangle(DType dtype, void *context) {
    const TriangleJob job = *(const TriangleJob *)context;
    const int64_t size = dtype_size(dtype);
    for (char *line = job.data; line < job.data + job.count * size;) {
        for (int64_t row = 0; row < job.rows; row++, line += job.columns * size) {
            int64_t edge = smaller(larger(row + job.diagonal + !job.keeps_upper, 0), job.columns);
            memset(line + (job.keeps_upper ? 0 : edge) * size, 0,
                   (job.keeps_upper ? edge : job.columns - edge) * size);
        }
    }
    return 0;
}

Kernel kernel_fill = {"fill", .on_cpu = fill, .job_size = sizeof(FillJob), TAKES_ANY_DTYPE};
Kernel kernel_copy_rows = {"copy_rows", .on_cpu = copy_rows, .job_size = sizeof(RowsJob),
                           TAKES_ANY_DTYPE};
Kernel kernel_join = {.name = "join", TAKES_ANY_DTYPE};
Kernel kernel_triangle = {"triangle", .on_cpu = zero_triangle, .job_size = sizeof(TriangleJob),
                          TAKES_ANY_DTYPE};
