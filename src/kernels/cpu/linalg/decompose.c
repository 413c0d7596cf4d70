#include "kernels/decompose.h"

#include <math.h>
#include <string.h>

#include "kernels/cpu/linalg/matrix.h"

/* One m x n matrix, and the arrays that decompose it. LAPACK's matrices have contiguous columns. */
typedef struct {
    const LapackRoutines *lapack;
    int64_t m, n, k; /* k is the smaller */
    bool option;
    int64_t square, work_size, integers_size;
    double *a, *left, *right, *values, *work; /* the first three have `square` elements */
    int64_t *integers;
} Problem;

/* Without its arrays. `work` is more than any routine asks for, which spares asking them. */
static Problem problem_of(const DecomposeJob *job) {
    const int64_t *sizes = job->in.shape.sizes + job->in.shape.ndim - 2;
    const int64_t m = sizes[0], n = sizes[1], side = larger(m, n), square = side * side;
    return (Problem){job->lapack,
                     m,
                     n,
                     smaller(m, n),
                     job->option,
                     square,
                     .work_size = 8 * square + 256 * side + 8192,
                     .integers_size = 8 * side};
}

/* How many vectors svd and qr give for a side of this length. */
static int64_t vector_count(const Problem *p, int64_t side) {
    return p->option ? side : p->k;
}

int64_t plan_decompose(DecomposeJob *job) {
    const Problem p = problem_of(job);
    const int64_t rank = vector_count(&p, p.m);
    const bool wants_vectors = job->wants_vectors;
    const FactorLayout values = {p.k, 1, 3 * p.square, p.k, .is_vector = true};
    FactorLayout *factors = job->factors;
    factors[0] = job->kind == DECOMPOSE_EIGH ? values : (FactorLayout){p.m, rank, p.square, p.m};
    if (job->kind == DECOMPOSE_EIGH)
        factors[1] = (FactorLayout){p.m, p.n, 0, p.m};
    else
        factors[wants_vectors] =
            job->kind == DECOMPOSE_SVD ? values : (FactorLayout){rank, p.n, 0, p.m};
    factors[2] = (FactorLayout){vector_count(&p, p.n), p.n, 2 * p.square, p.n};
    job->factor_count = !wants_vectors ? 1 : job->kind == DECOMPOSE_SVD ? 3 : 2;
    return (3 * p.square + larger(p.m, p.n) + p.work_size + p.integers_size) * sizeof(double);
}

static bool run_eigh(const Problem *p, bool wants_vectors) {
    if (p->m != p->n)
        return false;
    for (int64_t j = 0; j < p->n; j++) /* LAPACK can lose a NaN */
        for (int64_t i = p->option ? 0 : j; i < (p->option ? j + 1 : p->n); i++)
            if (!isfinite(p->a[j * p->n + i]))
                return false;
    int64_t info;
    p->lapack->dsyevd(wants_vectors ? "V" : "N", p->option ? "U" : "L", &p->n, p->a, &p->n,
                      p->values, p->work, &p->work_size, p->integers, &p->integers_size, &info, 1,
                      1);
    return info == 0;
}

static bool run_svd(const Problem *p, bool wants_vectors) {
    for (int64_t i = 0; i < p->m * p->n; i++)
        if (!isfinite(p->a[i])) /* LAPACK can loop for ever on those */
            return false;
    const char *job = !wants_vectors ? "N" : p->option ? "A" : "S";
    int64_t info;
    p->lapack->dgesdd(job, &p->m, &p->n, p->a, &p->m, p->values, p->left, &p->m, p->right, &p->n,
                      p->work, &p->work_size, p->integers, &info, 1);
    return info == 0;
}

/* The reflections below the diagonal move out of R, and are multiplied out to give Q. */
static bool run_qr(const Problem *p, bool wants_vectors) {
    const int64_t m = p->m, columns = vector_count(p, m);
    int64_t info;
    p->lapack->dgeqrf(&m, &p->n, p->a, &m, p->values, p->work, &p->work_size, &info);
    memcpy(p->left, p->a, m * p->k * sizeof(double));
    for (int64_t j = 0; j < p->k; j++)
        memset(p->a + j * m + j + 1, 0, (m - j - 1) * sizeof(double));
    if (info == 0 && wants_vectors)
        p->lapack->dorgqr(&m, &columns, &p->k, p->left, &m, p->values, p->work, &p->work_size,
                          &info);
    return info == 0;
}

static int64_t decompose(DType dtype, void *context) {
    static bool (*const routines[])(const Problem *, bool) = {
        [DECOMPOSE_EIGH] = run_eigh, [DECOMPOSE_SVD] = run_svd, [DECOMPOSE_QR] = run_qr};
    const DecomposeJob *job = context;
    const Shape batch = {job->in.shape.ndim - 2, job->in.shape.sizes};
    Problem p = problem_of(job);
    p.a = job->workspace;
    p.left = p.a + p.square;
    p.right = p.left + p.square;
    p.values = p.right + p.square;
    p.work = p.values + larger(p.m, p.n);
    p.integers = (int64_t *)(p.work + p.work_size);
    for (int64_t position = 0, count = shape_checked_numel(batch); position < count; position++) {
        const Matrix columns = matrix_transposed(matrix_at(&job->in, batch, false, position));
        matrix_convert(p.a, DTYPE_FLOAT64, p.m, &columns);
        if (!routines[job->kind](&p, job->wants_vectors))
            return 1;
        for (int i = 0; i < job->factor_count; i++) {
            const FactorLayout f = job->factors[i];
            matrix_convert(job->out[i] + position * f.rows * f.columns * dtype_size(dtype), dtype,
                           f.columns,
                           &(Matrix){(const char *)(p.a + f.start), DTYPE_FLOAT64, f.rows,
                                     f.columns, 1, f.step});
        }
    }
    return 0;
}

Kernel kernel_decompose = {"decompose", decompose, .job_size = sizeof(DecomposeJob),
                           .strided = {offsetof(DecomposeJob, in)}, .strided_count = 1};
