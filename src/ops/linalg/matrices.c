#include "ops/linalg/matrices.h"

#include "kernels/cpu/parallel.h"
#include "ops/common/cpu_fallback.h"
#include "variable/gil.h"

bool check_square_matrices(Variable *x) {
    if (x->ndim < 2 || x->sizes[x->ndim - 2] != column_count(x))
        return fail(PyExc_RuntimeError, "expected square matrices, but got shape %s",
                    SHAPE_TEXT(x));
    return check_floating_dtype(x);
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

/* The start of each thread's part of the room. Its grids follow. */
typedef struct {
    _Alignas(CPU_ALIGNMENT) Workspace work;
    int64_t fault_position, fault; /* the earliest that this thread has met, if `fault` is not 0 */
} Bench;

typedef struct {
    Batch batch;
    int64_t (*task)(const Batch *batch, Workspace *work, int64_t position);
    int32_t *info;
    char *workspace;
    int64_t bytes_each;
} Job;

static Bench *bench_of(const Job *job, int thread) {
    return (Bench *)(job->workspace + thread * job->bytes_each);
}

/* Of the square grid and of the panel together. */
static int64_t square_rows(const BatchRequest *request) {
    return request->needs_no_grid ? 0 : column_count(request->a) + LU_PANEL_COLUMNS;
}

static void lay_out(Bench *bench, const BatchRequest *request) {
    const int64_t n = column_count(request->a), step = grid_step(n);
    const int64_t k = request->k, rows = square_rows(request);
    double *square = (double *)(bench + 1), *other = square + ((rows * step + 7) & -8);
    bench->work.lu = (Lu){{square, n, n, step},
                          (int64_t *)(other + n * grid_step(k)),
                          square + smaller(n, rows) * step};
    bench->work.other = (Grid){other, n, k, grid_step(k)};
    bench->work.loaded = NULL;
    bench->fault = 0;
}

static void run_tasks(const void *context, int64_t begin, int64_t end, int thread) {
    const Job *job = context;
    Bench *bench = bench_of(job, thread);
    for (int64_t i = begin; i < end; i++) {
        const int64_t report = job->task(&job->batch, &bench->work, i);
        if (LIKELY(report == 0))
            continue;
        const int64_t position = own_position(job->batch.a.shape, job->batch.shape, i);
        if (job->info) /* several threads can meet a matrix that is broadcast */
            __atomic_store_n(job->info + position, (int32_t)report, __ATOMIC_RELAXED);
        if (!bench->fault || position < bench->fault_position)
            bench->fault_position = position, bench->fault = report;
    }
}

static bool check_no_fault(const BatchRequest *request, const Job *job, int width) {
    const Bench *first = NULL;
    for (int thread = 0; thread < width; thread++) {
        const Bench *bench = bench_of(job, thread);
        if (bench->fault && (!first || bench->fault_position < first->fault_position))
            first = bench;
    }
    if (LIKELY(!first) || !request->on_fault->raise)
        return true;
    char reason[120];
    snprintf(reason, sizeof reason, request->complaint, (long long)first->fault);
    if (request->a->ndim == 2)
        return fail(LinAlgError, "the matrix is %s", reason);
    return fail(LinAlgError, "batch element %lld of shape %s is %s",
                (long long)first->fault_position, SHAPE_TEXT(request->a), reason);
}

/* From this order on, threads do better to share each matrix than to hold one each. */
#define SHARED_ORDER 512

/* For (a, b, the two results, info). */
static bool repeat_on_host(Variable *const *operands, const void *context) {
    BatchRequest request = *(const BatchRequest *)context;
    const OnFault on_fault = {request.on_fault && request.on_fault->raise, operands[4]};
    request.a = operands[0];
    request.b = operands[1];
    request.results[0] = operands[2];
    request.results[1] = operands[3];
    request.on_fault = &on_fault;
    return for_each_matrix(&request);
}

bool for_each_matrix(const BatchRequest *request) {
    Variable *a = request->a, *b = request->b, *const *results = request->results;
    Variable *info = request->on_fault ? request->on_fault->info : NULL;
    if (UNLIKELY(a->device != DEVICE_CPU))
        return cpu_fallback(repeat_on_host, request,
                            (Variable *[]){a, b, results[0], results[1], info}, 2, 3);
    const int64_t n = column_count(a), k = request->k, count = shape_checked_numel(request->shape);
    /* An expanded operand can have more elements than any memory. */
    if ((double)n * ((double)n + k) > 0x1p48)
        return fail(OutOfMemoryError, "no room to factor a matrix of order %lld", (long long)n);
    const double depth = k + (request->is_triangular ? 0 : n / 3);
    const double nanoseconds = count * (20.0 * n + gemm_nanoseconds(DTYPE_FLOAT64, n, n, depth));
    const int width =
        count > 1 && n < SHARED_ORDER ? smaller(parallel_width(nanoseconds), count) : 1;
    const int64_t doubles = square_rows(request) * grid_step(n) + n * grid_step(k) + n;
    const int64_t bytes_each = sizeof(Bench) + ((doubles + 15) & -8) * sizeof(double);

    _Alignas(CPU_ALIGNMENT) char small[4096];
    Storage *storage = NULL;
    if (width * bytes_each > COUNT_OF(small) &&
        !(storage = storage_new(DEVICE_CPU, width * bytes_each)))
        return false;
    const Job job = {
        .batch = {input_of(a),
                  b ? input_of(b) : (Input){0},
                  request->shape,
                  {variable_fresh_data(results[0]),
                   results[1] ? variable_fresh_data(results[1]) : NULL},
                  request->options},
        .task = request->task,
        .info = info ? (int32_t *)variable_fresh_data(info) : NULL,
        .workspace = storage ? storage->memory.data : small,
        .bytes_each = bytes_each,
    };
    for (int thread = 0; thread < width; thread++)
        lay_out(bench_of(&job, thread), request);
    ReleasedGil gil;
    release_gil_for(&gil, nanoseconds, (Variable *[]){a, b, results[0], results[1], info}, 5);
    parallel_for(width, count, 1, run_tasks, &job);
    reacquire_gil(&gil);
    const bool ok = check_no_fault(request, &job, width);
    if (storage)
        storage_release(storage);
    return ok;
}

PyObject *result_with_info(const Call *call, Factoring op, bool check_errors, PairKind kind) {
    Variable *a = call->args[0].tensor;
    Variable *info = op_zeros(batch_shape(a), DTYPE_INT32, a->device);
    Variable *result = info ? op(call, &(OnFault){check_errors, info}) : NULL;
    return named_pair(kind, result, info);
}
