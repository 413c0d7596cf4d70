/* Shares a batch among threads, and takes each matrix to the algorithms of factor.h or
 * factor_plain.h and back. */
#include "kernels/factorize.h"

#include <string.h>

#include "allocators/allocator.h"
#include "kernels/cpu/linalg/factor.h"
#include "kernels/cpu/linalg/factor_plain.h"
#include "kernels/cpu/parallel.h"
#include "kernels/spread.h"

/* From this order on, threads do better to share each matrix than to hold one each. */
#define SHARED_ORDER 512
/* A workspace up to this size is on the stack. */
#define STACK_BYTES 4096

/* The start of each thread's part of the workspace. Its grids follow. */
typedef struct {
    _Alignas(CPU_ALIGNMENT) Lu lu; /* its grid is n x n */
    Grid other;                    /* n x k */
    const char *loaded;            /* the matrix that the first grid holds, if a task notes that */
    int64_t loaded_fault;
    int64_t fault_position, fault; /* the earliest that this thread has met, if `fault` is not 0 */
} Bench;

static Shape batch_of(const FactorizeJob *job) {
    return (Shape){job->batch_ndim, job->out.shape.sizes};
}

static bool is_triangular(const FactorizeJob *job) {
    return job->kind == FACTORIZE_SOLVE && !(job->system & GENERAL);
}

ALWAYS_INLINE Matrix matrix_of(const FactorizeJob *job, int64_t position) {
    return matrix_at(&job->a, batch_of(job), false, position);
}

ALWAYS_INLINE Matrix right_side_of(const FactorizeJob *job, int64_t position) {
    return matrix_at(&job->b, batch_of(job), job->system & VECTORS, position);
}

#define COPY_NARROW(To, From)                                                                   \
    do {                                                                                        \
        const From *from = (const From *)m->data;                                               \
        for (int64_t i = 0; i < m->rows; i++)                                                   \
            for (int j = 0; j < 4 && j < m->columns; j++)                                       \
                ((To *)out)[i * step + j] = (To)from[i * m->row_stride + j * m->column_stride]; \
    } while (0)

/* A narrow matrix is copied sooner than matrix_convert has chosen a loop. */
ALWAYS_INLINE void copy_matrix(void *out, DType dtype, int64_t step, const Matrix *m) {
    const bool is_narrow = m->columns <= 4;
    if (is_narrow && dtype == DTYPE_FLOAT64 && m->dtype == DTYPE_FLOAT64)
        COPY_NARROW(double, double);
    else if (is_narrow && dtype == DTYPE_FLOAT64 && m->dtype == DTYPE_FLOAT32)
        COPY_NARROW(double, float);
    else if (is_narrow && dtype == DTYPE_FLOAT32 && m->dtype == DTYPE_FLOAT64)
        COPY_NARROW(float, double);
    else
        matrix_convert(out, dtype, step, m);
}

static inline void load_grid(const Grid *grid, Matrix matrix) {
    copy_matrix(grid->data, DTYPE_FLOAT64, grid->step, &matrix);
}

static inline void store_matrix(const FactorizeJob *job, char *result, int64_t position,
                                Matrix matrix) {
    const int64_t bytes = matrix.rows * matrix.columns * dtype_size(job->a.dtype);
    copy_matrix(result + position * bytes, job->a.dtype, matrix.columns, &matrix);
}

/* The tasks. Each does the matrix at one position of the batch, and returns its fault. */
typedef int64_t (*Task)(const FactorizeJob *job, Bench *bench, int64_t position);

static void load_right_side(const FactorizeJob *job, const Grid *x, int64_t position) {
    if (job->b.data) {
        load_grid(x, right_side_of(job, position));
        return;
    }
    memset(x->data, 0, x->rows * x->step * sizeof(double));
    for (int64_t i = 0; i < x->rows; i++)
        x->data[i * x->step + i] = 1;
}

static int64_t solve_one(const FactorizeJob *job, Bench *bench, int64_t position) {
    const bool is_general = job->system & GENERAL;
    Matrix a = matrix_of(job, position);
    if (is_general || BY_FLOAT(a.dtype, true, false)) {
        if (a.data != bench->loaded) { /* a matrix that is broadcast is factored once */
            load_grid(&bench->lu.grid, a);
            bench->loaded = a.data;
            bench->loaded_fault = is_general ? lu_factor(&bench->lu) : 0;
        }
        a = grid_as_matrix(&bench->lu.grid);
    }
    load_right_side(job, &bench->other, position);
    if (is_general)
        lu_solve(&bench->lu, &bench->other);
    else
        triangular_solve(&a, job->system, &bench->other);
    store_matrix(job, job->out.data, position, grid_as_matrix(&bench->other));
    return is_general ? bench->loaded_fault : 0;
}

static int64_t solve_for_vector(const FactorizeJob *job, Bench *bench, int64_t position) {
    const Matrix a = matrix_of(job, position);
    store_matrix(job, job->out.data, position, right_side_of(job, position));
    triangular_solve_vector(&a, job->system,
                            job->out.data + position * a.rows * dtype_size(a.dtype),
                            bench->other.data);
    return 0;
}

static int64_t cholesky_of_one(const FactorizeJob *job, Bench *bench, int64_t position) {
    const Grid *upper = &bench->lu.grid;
    load_grid(upper, matrix_transposed(matrix_of(job, position)));
    const int64_t report = cholesky_factor(upper);
    store_matrix(job, job->out.data, position, matrix_transposed(grid_as_matrix(upper)));
    return report;
}

static int64_t cholesky_gradient_of_one(const FactorizeJob *job, Bench *bench, int64_t position) {
    load_grid(&bench->lu.grid, matrix_of(job, position));
    load_right_side(job, &bench->other, position);
    cholesky_gradient(&bench->lu, &bench->other);
    store_matrix(job, job->out.data, position, grid_as_matrix(&bench->other));
    return 0;
}

static void factor_matrix_at(const FactorizeJob *job, Bench *bench, int64_t position) {
    load_grid(&bench->lu.grid, matrix_of(job, position));
    lu_factor(&bench->lu);
}

static int64_t multiply_pivots(const FactorizeJob *job, Bench *bench, int64_t position) {
    const bool logs = job->logs;
    const Grid *factors = &bench->lu.grid;
    factor_matrix_at(job, bench, position);
    double product = lu_parity(&bench->lu), sum_of_logs = 0;
    for (int64_t d = 0; d < factors->rows; d++) {
        double pivot = factors->data[d * factors->step + d];
        product *= logs ? (pivot > 0) - (pivot < 0) : pivot;
        sum_of_logs += logs ? log(fabs(pivot)) : 0;
    }
    if (UNLIKELY(!logs && !isnormal(product)))
        product = lu_parity(&bench->lu) *
                  product_of_slice(&(Slice){(const char *)factors->data, DTYPE_FLOAT64,
                                            factors->rows, factors->step + 1});
    store_matrix(job, job->out.data, position, grid_as_matrix(&(Grid){&product, 1, 1, 1}));
    if (logs)
        store_matrix(job, job->logs, position, grid_as_matrix(&(Grid){&sum_of_logs, 1, 1, 1}));
    return 0;
}

static int64_t cofactors_of_one(const FactorizeJob *job, Bench *bench, int64_t position) {
    factor_matrix_at(job, bench, position);
    lu_cofactors(&bench->lu, &bench->other);
    store_matrix(job, job->out.data, position, grid_as_matrix(&bench->other));
    return 0;
}

/* The same for complex matrices, whose grids take the place of the bench's own. */

typedef struct {
    PlainGrid square, other;
    int64_t *pivots; /* with room for as many integers again */
} ComplexBench;

static ComplexBench complex_bench(const FactorizeJob *job, Bench *bench) {
    const int64_t n = job->n, k = job->k;
    double *square = (double *)(bench + 1), *other = square + 2 * n * n;
    return (ComplexBench){
        {square, n, n, n, true}, {other, n, k, k, true}, (int64_t *)(other + 2 * n * k)};
}

static void load_complex(const PlainGrid *grid, Matrix matrix) {
    matrix_convert(grid->data, DTYPE_COMPLEX128, grid->columns, &matrix);
}

static void solve_complex(const FactorizeJob *job, const ComplexBench *c, int64_t position) {
    if (job->b.data)
        load_complex(&c->other, right_side_of(job, position));
    for (int64_t i = 0; !job->b.data && i < job->n * job->n; i++)
        ((Complex128 *)c->other.data)[i] = i % (job->n + 1) == 0;
    if (job->system & GENERAL)
        plain_lu_solve(&c->square, c->pivots, &c->other);
    else
        plain_triangular_solve(&c->square, job->system, &c->other);
}

static void store_complex_determinant(const FactorizeJob *job, Scaled det, int64_t position) {
    const DType dtype = job->a.dtype, real = dtype_to_real(dtype);
    const double size = hypot(RE(det.fraction), IM(det.fraction));
    const Complex128 sign = size == 0 ? 0 : det.fraction / size;
    complex_store(job->out.data + position * dtype_size(dtype), dtype,
                  job->logs ? sign : scaled_value(det));
    if (job->logs)
        scalar_store(job->logs + position * dtype_size(real), real,
                     real_scalar(log(size) + det.exponent * log(2)));
}

static int64_t complex_task(const FactorizeJob *job, Bench *bench, int64_t position) {
    const ComplexBench c = complex_bench(job, bench);
    const Matrix a = matrix_of(job, position);
    if (job->kind == FACTORIZE_CHOLESKY) { /* the transpose's factor U.H U has U.T = L */
        load_complex(&c.square, matrix_transposed(a));
        const int64_t fault = plain_cholesky_factor(&c.square);
        store_matrix(job, job->out.data, position, matrix_transposed(plain_as_matrix(&c.square)));
        return fault;
    }
    const bool solves = job->kind == FACTORIZE_SOLVE;
    if (!solves || a.data != bench->loaded) {
        load_complex(&c.square, a);
        bench->loaded = a.data;
        bench->loaded_fault = is_triangular(job) ? 0 : plain_lu_factor(&c.square, c.pivots, true);
    }
    if (job->kind == FACTORIZE_DETERMINANT) {
        store_complex_determinant(job, plain_lu_determinant(&c.square, c.pivots), position);
        return 0;
    }
    if (solves)
        solve_complex(job, &c, position);
    else
        plain_lu_cofactors(&c.square, c.pivots, &c.other);
    store_matrix(job, job->out.data, position, plain_as_matrix(&c.other));
    return solves ? bench->loaded_fault : 0;
}

/* The batch. */

static bool is_long_vector(const FactorizeJob *job) {
    return job->n >= LONG_RIGHT_SIDE && job->k == 1 && is_triangular(job);
}

/* Of the square grid and of the panel together. Some triangles are read where they are. */
static int64_t square_rows(const FactorizeJob *job) {
    const bool needs_none = is_triangular(job) && dtype_is_float(job->a.dtype) &&
                            (BY_FLOAT(job->a.dtype, false, true) || is_long_vector(job));
    return needs_none ? 0 : job->n + LU_PANEL_COLUMNS;
}

int64_t plan_factorize(FactorizeJob *job, double *nanoseconds) {
    const int64_t n = job->n, k = job->k, count = job->count = shape_checked_numel(batch_of(job));
    const bool is_complex = dtype_is_complex(job->a.dtype);
    const double depth = k + (is_triangular(job) ? 0 : n / 3);
    *nanoseconds = count * (20.0 * n + (is_complex ? 1.0 * n * n * depth
                                                   : gemm_nanoseconds(DTYPE_FLOAT64, n, n, depth)));
    job->threads = count > 1 && (n < SHARED_ORDER || is_complex)
                       ? smaller(parallel_width(*nanoseconds), count)
                       : 1;
    const int64_t doubles = (square_rows(job) * grid_step(n) + n * grid_step(k) + n) << is_complex;
    job->bytes_each = sizeof(Bench) + ((doubles + 15) & -8) * sizeof(double);
    return job->threads * job->bytes_each > STACK_BYTES ? job->threads * job->bytes_each : 0;
}

static void lay_out(Bench *bench, const FactorizeJob *job) {
    const int64_t n = job->n, k = job->k, step = grid_step(n), rows = square_rows(job);
    double *square = (double *)(bench + 1), *other = square + ((rows * step + 7) & -8);
    bench->lu = (Lu){{square, n, n, step},
                     (int64_t *)(other + n * grid_step(k)),
                     square + smaller(n, rows) * step};
    bench->other = (Grid){other, n, k, grid_step(k)};
    bench->loaded = NULL;
    bench->fault = 0;
}

/* Which of a's own matrices stands at a position of the broadcast batch. */
static int64_t own_position(Shape a, Shape batch, int64_t position) {
    int64_t own = 0, step = 1;
    for (int d = a.ndim - 3, b = batch.ndim - 1; d >= 0; step *= a.sizes[d], d--, b--) {
        own += position % batch.sizes[b] % a.sizes[d] * step;
        position /= batch.sizes[b];
    }
    return own;
}

typedef struct {
    const FactorizeJob *job;
    char *workspace;
} Shared;

static Bench *bench_of(const Shared *shared, int thread) {
    return (Bench *)(shared->workspace + thread * shared->job->bytes_each);
}

static void run_tasks(const void *shared, int64_t begin, int64_t end, int thread) {
    static const Task tasks[] = {
        [FACTORIZE_SOLVE] = solve_one,
        [FACTORIZE_CHOLESKY] = cholesky_of_one,
        [FACTORIZE_DETERMINANT] = multiply_pivots,
        [FACTORIZE_COFACTORS] = cofactors_of_one,
        [FACTORIZE_CHOLESKY_GRADIENT] = cholesky_gradient_of_one,
    };
    const FactorizeJob *job = ((const Shared *)shared)->job;
    Bench *bench = bench_of(shared, thread);
    const Task task = dtype_is_complex(job->a.dtype) ? complex_task
                      : is_long_vector(job)          ? solve_for_vector
                                                     : tasks[job->kind];
    for (int64_t i = begin; i < end; i++) {
        const int64_t fault = task(job, bench, i);
        if (LIKELY(fault == 0))
            continue;
        const int64_t position = own_position(job->a.shape, batch_of(job), i);
        if (job->info) /* several threads can meet a matrix that is broadcast */
            __atomic_store_n(job->info + position, (int32_t)fault, __ATOMIC_RELAXED);
        if (!bench->fault || position < bench->fault_position)
            bench->fault_position = position, bench->fault = fault;
    }
}

static int64_t factorize(MAYBE_UNUSED DType dtype, void *context) {
    FactorizeJob *job = context;
    _Alignas(CPU_ALIGNMENT) char small[STACK_BYTES];
    const Shared shared = {job, job->workspace ? job->workspace : small};
    for (int thread = 0; thread < job->threads; thread++)
        lay_out(bench_of(&shared, thread), job);
    if (job->info)
        memset(job->info, 0,
               shape_checked_numel((Shape){job->a.shape.ndim - 2, job->a.shape.sizes}) *
                   sizeof *job->info);
    parallel_for(job->threads, job->count, 1, run_tasks, &shared);
    job->fault = 0;
    for (int thread = 0; thread < job->threads; thread++) {
        const Bench *bench = bench_of(&shared, thread);
        if (bench->fault && (!job->fault || bench->fault_position < job->fault_position))
            job->fault_position = bench->fault_position, job->fault = bench->fault;
    }
    return job->fault && job->reports_fault;
}

Kernel kernel_factorize = {
    "factorize",
    factorize,
    .extra_dtypes = DTYPE_SET(FOR_COMPLEX),
    .job_size = sizeof(FactorizeJob),
    .strided = {offsetof(FactorizeJob, a), offsetof(FactorizeJob, b), offsetof(FactorizeJob, out)},
    .strided_count = 3};
