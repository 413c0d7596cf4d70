#include "kernels/lu.h"

#include <string.h>

#include "kernels/cpu/linalg/factor.h"
#include "kernels/cpu/linalg/factor_plain.h"

/* Most real matrices have the quicker algorithm of factor.h. */
static bool suits_blocks(const LuJob *job, DType dtype) {
    return job->method == LU_WITH_SWAPS && !dtype_is_complex(dtype) &&
           (job->rows == job->columns || job->rows > LU_PANEL_COLUMNS);
}

static int64_t grid_doubles(const LuJob *job, DType dtype) {
    return suits_blocks(job, dtype)
               ? job->rows * grid_step(job->columns) + LU_PANEL_COLUMNS * grid_step(job->rows)
               : job->rows * job->columns * (1 + dtype_is_complex(dtype));
}

int64_t lu_workspace_bytes(const LuJob *job, DType dtype) {
    return (grid_doubles(job, dtype) + smaller(job->rows, job->columns)) * sizeof(double);
}

static int64_t factor_one(const LuJob *job, DType dtype, int32_t *pivots) {
    const int64_t m = job->rows, n = job->columns;
    const PlainGrid plain = {job->workspace, m, n, n, dtype_is_complex(dtype)};
    if (job->method == LDL_SYMMETRIC || job->method == LDL_HERMITIAN)
        return plain_ldl_factor(&plain, pivots, job->method == LDL_HERMITIAN);
    const Grid grid = {job->workspace, m, n, grid_step(n)};
    int64_t *rows = (int64_t *)(job->workspace + grid_doubles(job, dtype));
    const int64_t fault = suits_blocks(job, dtype)
                              ? lu_factor(&(Lu){grid, rows, grid.data + m * grid.step})
                              : plain_lu_by_halves(&plain, rows, job->method == LU_WITH_SWAPS);
    for (int64_t i = 0; i < smaller(m, n); i++)
        pivots[i] = (int32_t)rows[i] + 1;
    return fault;
}

static int64_t factor_each(DType dtype, void *context) {
    const LuJob *job = context;
    const int64_t m = job->rows, n = job->columns, nbytes = m * n * dtype_size(dtype);
    Matrix factors =
        plain_as_matrix(&(PlainGrid){job->workspace, m, n, n, dtype_is_complex(dtype)});
    factors.row_stride = suits_blocks(job, dtype) ? grid_step(n) : n;
    for (int64_t i = 0; i < job->count; i++) {
        matrix_convert(job->workspace, factors.dtype, factors.row_stride,
                       &(Matrix){job->in + i * nbytes, dtype, m, n, n, 1});
        job->info[i] = (int32_t)factor_one(job, dtype, job->pivots + i * smaller(m, n));
        matrix_convert(job->out + i * nbytes, dtype, n, &factors);
    }
    return 0;
}

Kernel kernel_lu = {"lu", factor_each, .extra_dtypes = DTYPE_SET(FOR_COMPLEX),
                    .job_size = sizeof(LuJob)};

static void swap_bytes(char *restrict a, char *restrict b, int64_t nbytes) {
    for (int64_t i = 0; i < nbytes; i++) {
        const char held = a[i];
        a[i] = b[i];
        b[i] = held;
    }
}

static int64_t swap_each(DType dtype, void *context) {
    const SwapRowsJob *job = context;
    const Shape batch = {job->out.shape.ndim - 2, job->out.shape.sizes};
    const int64_t rows = batch.sizes[batch.ndim];
    const int64_t row_bytes = batch.sizes[batch.ndim + 1] * dtype_size(dtype);
    const int64_t steps = job->pivots.shape.sizes[job->pivots.shape.ndim - 1];
    for (int64_t position = 0, count = shape_checked_numel(batch); position < count; position++) {
        char *out = job->out.data + position * rows * row_bytes;
        const int32_t *pivots = (const int32_t *)matrix_in_batch(&job->pivots, 1, batch, position);
        memcpy(out, matrix_in_batch(&job->in, 2, batch, position), rows * row_bytes);
        for (int64_t step = 0; step < steps; step++) {
            const int64_t i = job->undoes ? steps - 1 - step : step, other = (int64_t)pivots[i] - 1;
            if (other < 0 || other >= rows)
                return 1;
            if (other != i)
                swap_bytes(out + i * row_bytes, out + other * row_bytes, row_bytes);
        }
    }
    return 0;
}

Kernel kernel_swap_rows = {"swap_rows",
                           swap_each,
                           .extra_dtypes = DTYPE_SET(FOR_COMPLEX),
                           .job_size = sizeof(SwapRowsJob),
                           .strided = {offsetof(SwapRowsJob, out), offsetof(SwapRowsJob, in),
                                       offsetof(SwapRowsJob, pivots)},
                           .strided_count = 3};

static int64_t solve_each(DType dtype, void *context) {
    const LdlSolveJob *job = context;
    const int64_t n = job->rows, k = job->columns, size = dtype_size(dtype);
    const PlainGrid factors = {job->workspace, n, n, n, dtype_is_complex(dtype)};
    const PlainGrid right = {factors.data + (n * n << factors.is_complex), n, k, k,
                             factors.is_complex};
    const Matrix solution = plain_as_matrix(&right);
    for (int64_t i = 0; i < job->count; i++) {
        matrix_convert(factors.data, solution.dtype, n,
                       &(Matrix){job->factors + i * n * n * size, dtype, n, n, n, 1});
        matrix_convert(right.data, solution.dtype, k,
                       &(Matrix){job->right + i * n * k * size, dtype, n, k, k, 1});
        if (!plain_ldl_solve(&factors, job->pivots + i * n, job->is_hermitian, &right))
            return 1;
        matrix_convert(job->out + i * n * k * size, dtype, k, &solution);
    }
    return 0;
}

Kernel kernel_ldl_solve = {"ldl_solve", solve_each, .extra_dtypes = DTYPE_SET(FOR_COMPLEX),
                           .job_size = sizeof(LdlSolveJob)};
