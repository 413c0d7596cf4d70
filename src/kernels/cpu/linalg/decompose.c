#include "kernels/decompose.h"

#include <math.h>
#include <string.h>

#include "kernels/cpu/linalg/matrix.h"

/* One m x n matrix, and the arrays that decompose it. LAPACK's matrices have contiguous columns. */
typedef struct {
    const LapackRoutines *lapack;
    int64_t m, n, k; /* k is the smaller */
    bool option, is_complex;
    int64_t square, side; /* in doubles: the room for a matrix, and for a vector */
    int64_t work_size, integers_size;
    double *a, *left, *right, *values, *work, *real_work;
    int64_t *integers;
} Problem;

/* Without its arrays. `work` is more than any routine asks for, which spares asking them. */
static Problem problem_of(const DecomposeJob *job) {
    const int64_t *sizes = job->in.shape.sizes + job->in.shape.ndim - 2;
    const int64_t m = sizes[0], n = sizes[1], side = larger(m, n);
    const bool is_complex = dtype_is_complex(job->in.dtype);
    const int64_t parts = is_complex || job->kind == DECOMPOSE_EIG ? 2 : 1;
    return (Problem){job->lapack,
                     m,
                     n,
                     smaller(m, n),
                     job->option,
                     is_complex,
                     parts * side * side,
                     parts * side,
                     .work_size = 8 * side * side + 256 * side + 8192,
                     .integers_size = 8 * side};
}

/* A complex routine has as many pairs to work in as a real one has doubles, and as many doubles. */
static int64_t work_doubles(const Problem *p) {
    return p->work_size * (p->is_complex ? 3 : 1);
}

/* How many vectors svd and qr give for a side of this length. */
static int64_t vector_count(const Problem *p, int64_t side) {
    return p->option ? side : p->k;
}

int64_t plan_decompose(DecomposeJob *job) {
    const Problem p = problem_of(job);
    const int64_t rank = vector_count(&p, p.m);
    const bool is_eig = job->kind == DECOMPOSE_EIG;
    const DType dtype = is_eig ? dtype_to_complex(job->in.dtype) : job->in.dtype;
    const FactorLayout values = {
        is_eig ? dtype : dtype_to_real(dtype), p.k, 1, 3 * p.square, p.k, .is_vector = true};
    const FactorLayout in_place = {dtype, rank, p.n, 0, p.m};
    const FactorLayout left = {dtype, p.m, rank, p.square, p.m};
    const FactorLayout right = {dtype, vector_count(&p, p.n), p.n, 2 * p.square, p.n};
    const FactorLayout packed = {dtype, p.m, p.n, 0, p.m};
    const FactorLayout scales = {dtype, p.k, 1, 3 * p.square, p.k, .is_vector = true};
    FactorLayout *next = job->factors;
    if (job->kind == DECOMPOSE_REFLECTIONS) {
        *next++ = packed, *next++ = scales;
    } else {
        if (job->wants_vectors && (job->kind == DECOMPOSE_SVD || job->kind == DECOMPOSE_QR))
            *next++ = left;
        *next++ = job->kind == DECOMPOSE_QR ? in_place : values;
        if (job->wants_vectors && job->kind != DECOMPOSE_QR)
            *next++ = job->kind == DECOMPOSE_EIGH ? in_place : right;
    }
    job->factor_count = (int)(next - job->factors);
    return (3 * p.square + p.side + work_doubles(&p) + p.integers_size) * sizeof(double);
}

/* Whether some consecutive elements of the matrix are finite. LAPACK can lose a NaN, or loop on one
 * for ever. */
static bool are_finite(const Problem *p, int64_t first, int64_t count) {
    for (int64_t i = first << p->is_complex; i < (first + count) << p->is_complex; i++)
        if (!isfinite(p->a[i]))
            return false;
    return true;
}

static bool run_eigh(const Problem *p, bool wants_vectors) {
    const int64_t n = p->n;
    for (int64_t j = 0; j < n; j++)
        if (p->m != n ||
            !(p->option ? are_finite(p, j * n, j + 1) : are_finite(p, j * n + j, n - j)))
            return false;
    const char *job = wants_vectors ? "V" : "N", *triangle = p->option ? "U" : "L";
    int64_t info;
    if (p->is_complex)
        p->lapack->zheevd(job, triangle, &n, p->a, &n, p->values, p->work, &p->work_size,
                          p->real_work, &p->work_size, p->integers, &p->integers_size, &info, 1, 1);
    else
        p->lapack->dsyevd(job, triangle, &n, p->a, &n, p->values, p->work, &p->work_size,
                          p->integers, &p->integers_size, &info, 1, 1);
    return info == 0;
}

static bool run_svd(const Problem *p, bool wants_vectors) {
    if (!are_finite(p, 0, p->m * p->n))
        return false;
    const char *job = !wants_vectors ? "N" : p->option ? "A" : "S";
    int64_t info;
    if (p->is_complex)
        p->lapack->zgesdd(job, &p->m, &p->n, p->a, &p->m, p->values, p->left, &p->m, p->right,
                          &p->n, p->work, &p->work_size, p->real_work, p->integers, &info, 1);
    else
        p->lapack->dgesdd(job, &p->m, &p->n, p->a, &p->m, p->values, p->left, &p->m, p->right,
                          &p->n, p->work, &p->work_size, p->integers, &info, 1);
    return info == 0;
}

static bool run_reflections(const Problem *p, MAYBE_UNUSED bool wants_vectors) {
    int64_t info;
    (p->is_complex ? p->lapack->zgeqrf : p->lapack->dgeqrf)(&p->m, &p->n, p->a, &p->m, p->values,
                                                            p->work, &p->work_size, &info);
    return info == 0;
}

/* The reflections below the diagonal move out of R, and are multiplied out to give Q. */
static bool run_qr(const Problem *p, bool wants_vectors) {
    const int64_t m = p->m, columns = vector_count(p, m), parts = 1 + p->is_complex;
    int64_t info = !run_reflections(p, false);
    memcpy(p->left, p->a, m * p->k * parts * sizeof(double));
    for (int64_t j = 0; j < p->k; j++)
        memset(p->a + (j * m + j + 1) * parts, 0, (m - j - 1) * parts * sizeof(double));
    if (info == 0 && wants_vectors)
        (p->is_complex ? p->lapack->zungqr : p->lapack->dorgqr)(
            &m, &columns, &p->k, p->left, &m, p->values, p->work, &p->work_size, &info);
    return info == 0;
}

/* The real routine gives a conjugate pair of vectors as the real and imaginary parts of the first.
 */
static void make_complex(const Problem *p, const double *re, const double *im,
                         const double *vectors) {
    const int64_t n = p->n;
    for (int64_t j = 0; j < n; j++) {
        ((Complex128 *)p->values)[j] = COMPLEX_OF(Complex128, re[j], im[j]);
        for (int64_t i = j * n; vectors && i < (j + 1) * n; i++)
            ((Complex128 *)p->right)[i] =
                im[j] > 0   ? COMPLEX_OF(Complex128, vectors[i], vectors[i + n])
                : im[j] < 0 ? COMPLEX_OF(Complex128, vectors[i - n], -vectors[i])
                            : vectors[i];
    }
}

static bool run_eig(const Problem *p, bool wants_vectors) {
    const int64_t n = p->n;
    if (p->m != n || !are_finite(p, 0, n * n))
        return false;
    const char *job = wants_vectors ? "V" : "N";
    int64_t info;
    if (p->is_complex) {
        p->lapack->zgeev("N", job, &n, p->a, &n, p->values, p->left, &n, p->right, &n, p->work,
                         &p->work_size, p->real_work, &info, 1, 1);
        return info == 0;
    }
    /* Each square has room for complex elements, and so is half free. */
    double *re = p->a + n * n, *im = p->left + n * n;
    p->lapack->dgeev("N", job, &n, p->a, &n, re, im, p->right, &n, p->left, &n, p->work,
                     &p->work_size, &info, 1, 1);
    if (info == 0)
        make_complex(p, re, im, wants_vectors ? p->left : NULL);
    return info == 0;
}

static DType in_double_precision(DType dtype) {
    return dtype_is_complex(dtype) ? DTYPE_COMPLEX128 : DTYPE_FLOAT64;
}

static int64_t decompose(DType dtype, void *context) {
    static bool (*const routines[])(const Problem *,
                                    bool) = {[DECOMPOSE_EIGH] = run_eigh,
                                             [DECOMPOSE_SVD] = run_svd,
                                             [DECOMPOSE_QR] = run_qr,
                                             [DECOMPOSE_EIG] = run_eig,
                                             [DECOMPOSE_REFLECTIONS] = run_reflections};
    const DecomposeJob *job = context;
    const Shape batch = {job->in.shape.ndim - 2, job->in.shape.sizes};
    Problem p = problem_of(job);
    p.a = job->workspace;
    p.left = p.a + p.square;
    p.right = p.left + p.square;
    p.values = p.right + p.square;
    p.real_work = p.values + p.side;
    p.work = p.real_work + (p.is_complex ? p.work_size : 0);
    p.integers = (int64_t *)(p.real_work + work_doubles(&p));
    for (int64_t position = 0, count = shape_checked_numel(batch); position < count; position++) {
        const Matrix columns = matrix_transposed(matrix_at(&job->in, batch, false, position));
        matrix_convert(p.a, in_double_precision(dtype), p.m, &columns);
        if (!routines[job->kind](&p, job->wants_vectors))
            return 1;
        for (int i = 0; i < job->factor_count; i++) {
            const FactorLayout f = job->factors[i];
            matrix_convert(job->out[i] + position * f.rows * f.columns * dtype_size(f.dtype),
                           f.dtype, f.columns,
                           &(Matrix){(const char *)(p.a + f.start), in_double_precision(f.dtype),
                                     f.rows, f.columns, 1, f.step});
        }
    }
    return 0;
}

Kernel kernel_decompose = {"decompose",
                           decompose,
                           .extra_dtypes = DTYPE_SET(FOR_COMPLEX),
                           .job_size = sizeof(DecomposeJob),
                           .strided = {offsetof(DecomposeJob, in)},
                           .strided_count = 1};
