#include "kernels/distances.h"

#include <string.h>

#include "kernels/cpu/parallel.h"

/* An item of work has this many columns of one result, which suits every target's tiles. */
#define ITEM_COLUMNS 64

static void compare_items(const void *context, int64_t begin, int64_t end,
                          MAYBE_UNUSED int thread) {
    const ComparePointsJob *job = context;
    PointPairs p = job->each;
    const int64_t parts = parts_in(p.columns, ITEM_COLUMNS);
    const int64_t row_bytes = p.columns * dtype_size(job->out.dtype);
    for (int64_t item = begin; item < end; item++) {
        const int64_t position = item / parts, first = item % parts * ITEM_COLUMNS;
        p.out = job->out.data + position * (p.weights ? p.depth : p.rows) * row_bytes;
        p.points = matrix_in_batch(&job->points, 0, job->out.shape, position);
        p.others = matrix_in_batch(&job->others, 0, job->out.shape, position);
        if (p.weights)
            p.weights =
                job->each.weights + position * p.rows * (p.norm == MAX_NORM ? 2 : 1) * row_bytes;
        dense_loops(job->out.dtype)
            ->compare_points(&p, first, smaller(first + ITEM_COLUMNS, p.columns));
    }
}

static int64_t compare_points(DType dtype, void *context) {
    const ComparePointsJob *job = context;
    const int64_t count = shape_checked_numel(job->out.shape);
    parallel_for(parallel_width(count * comparison_nanoseconds(dtype, &job->each)),
                 count * parts_in(job->each.columns, ITEM_COLUMNS), 1, compare_items, job);
    return 0;
}

Kernel kernel_compare_points = {
    "compare_points", compare_points, .job_size = sizeof(ComparePointsJob),
    .strided = {offsetof(ComparePointsJob, out), offsetof(ComparePointsJob, points),
                offsetof(ComparePointsJob, others)},
    .strided_count = 3};

static int64_t above_diagonal(DType dtype, void *context) {
    const AboveDiagonalJob *job = context;
    const int64_t size = dtype_size(dtype), row_bytes = job->columns * size;
    for (int64_t i = 0, packed = 0; i < job->rows; i++) {
        const int64_t skipped = (i + 1) * size, kept = row_bytes - skipped;
        if (job->spreads) {
            memset(job->out + i * row_bytes, 0, skipped);
            memcpy(job->out + i * row_bytes + skipped, job->in + packed, kept);
        } else {
            memcpy(job->out + packed, job->in + i * row_bytes + skipped, kept);
        }
        packed += kept;
    }
    return 0;
}

Kernel kernel_above_diagonal = {"above_diagonal", above_diagonal,
                                .job_size = sizeof(AboveDiagonalJob)};
