#include "kernels/decompose.h"

#include <math.h>
#include <string.h>

#include "kernels/cpu/linalg/householder.h"
#include "kernels/cpu/linalg/matrix.h"
#include "kernels/cpu/linalg/small_spectra.h"

/* Below this many rows or columns, double precision costs next to nothing more. */
#define SINGLE_PRECISION_SIDE 24

/* One m x n matrix, and the arrays that decompose it. LAPACK's matrices have contiguous columns. */
typedef struct {
    const LapackRoutines *lapack;
    int64_t m, n, k;                 /* k is the smaller */
    int64_t left_count, right_count; /* how many vectors svd and qr give on each side */
    bool option, any_signs, is_complex, is_single;
    int64_t left_start, right_start, values_start, work_start; /* in doubles */
    int64_t work_size, integers_size;
    double *a, *left, *right, *values, *work, *real_work;
    int64_t *integers;
} Problem;

/* More than the routine asks for, which spares asking it. */
static int64_t work_size_of(const DecomposeJob *job, const Problem *p) {
    const bool is_svd = job->kind == DECOMPOSE_SVD;
    const int64_t squares = !job->wants_vectors           ? 0
                            : is_svd                      ? 8
                            : job->kind == DECOMPOSE_EIGH ? 3
                                                          : 0;
    const int64_t lines = smaller(2 * p->k, 64) + (is_svd && p->is_complex ? 2 * p->k : 0);
    return squares * p->k * p->k + lines * larger(p->m, p->n) + 256 * p->k + 8192;
}

/* Without its arrays. */
static Problem problem_of(const DecomposeJob *job) {
    const int64_t *sizes = job->in.shape.sizes + job->in.shape.ndim - 2;
    const int64_t m = sizes[0], n = sizes[1], k = smaller(m, n);
    const bool is_eig = job->kind == DECOMPOSE_EIG;
    Problem p = {
        .lapack = job->lapack,
        .m = m,
        .n = n,
        .k = k,
        .left_count = job->option ? m : k,
        .right_count = job->option ? n : k,
        .option = job->option,
        .any_signs = job->any_signs && !(job->kind == DECOMPOSE_SVD && job->option),
        .is_complex = dtype_is_complex(job->in.dtype),
        .is_single = job->in.dtype == DTYPE_FLOAT32 && k >= SINGLE_PRECISION_SIDE && !is_eig,
    };
    const int64_t parts = p.is_complex || is_eig ? 2 : 1;
    const bool has_right = is_eig || (job->wants_vectors && job->kind == DECOMPOSE_SVD);
    const bool has_left = has_right || (job->wants_vectors && job->kind == DECOMPOSE_QR);
    p.left_start = parts * m * n;
    p.right_start = p.left_start + (has_left ? parts * m * p.left_count : 0);
    p.values_start = p.right_start + (has_right ? parts * p.right_count * n : 0);
    p.work_start = p.values_start + parts * k;
    p.work_size = work_size_of(job, &p);
    p.integers_size = 8 * k;
    return p;
}

/* A complex routine has as many pairs to work in as a real one has doubles, and as many doubles. */
static int64_t work_doubles(const Problem *p) {
    return p->work_size * (p->is_complex ? 3 : 1);
}

/* The dtype in which the routine has an array of this one. */
static DType working_dtype(const Problem *p, DType dtype) {
    return p->is_single ? dtype : dtype_is_complex(dtype) ? DTYPE_COMPLEX128 : DTYPE_FLOAT64;
}

int64_t plan_decompose(DecomposeJob *job) {
    const Problem p = problem_of(job);
    const bool is_eig = job->kind == DECOMPOSE_EIG;
    const DType dtype = is_eig ? dtype_to_complex(job->in.dtype) : job->in.dtype;
    const FactorLayout values = {
        is_eig ? dtype : dtype_to_real(dtype), p.k, 1, p.values_start, p.k, .is_vector = true};
    const FactorLayout in_place = {dtype, p.left_count, p.n, 0, p.m};
    const FactorLayout left = {dtype, p.m, p.left_count, p.left_start, p.m};
    const FactorLayout right = {dtype, p.right_count, p.n, p.right_start, p.right_count};
    const FactorLayout packed = {dtype, p.m, p.n, 0, p.m};
    const FactorLayout scales = {dtype, p.k, 1, p.values_start, p.k, .is_vector = true};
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
    return (p.work_start + work_doubles(&p) + p.integers_size) * sizeof(double);
}

/* Whether some consecutive elements of the matrix are finite. LAPACK can lose a NaN, or loop on one
 * for ever. */
static bool are_finite(const Problem *p, int64_t first, int64_t count) {
    for (int64_t i = first << p->is_complex; i < (first + count) << p->is_complex; i++)
        if (!isfinite(p->is_single ? ((const float *)p->a)[i] : p->a[i]))
            return false;
    return true;
}

static bool wants_small_spectrum(const Problem *p, bool wants_vectors) {
    return (!wants_vectors || p->any_signs) && !p->is_complex &&
           larger(p->m, p->n) <= SMALL_SPECTRUM_SIDE;
}

static bool run_eigh(const Problem *p, bool wants_vectors) {
    const int64_t n = p->n;
    if (wants_small_spectrum(p, wants_vectors) &&
        small_eigenvalues(p->a, (int)n, p->option, p->values, wants_vectors ? p->a : NULL))
        return true;
    for (int64_t j = 0; j < n; j++)
        if (!(p->option ? are_finite(p, j * n, j + 1) : are_finite(p, j * n + j, n - j)))
            return false;
    const char *job = wants_vectors ? "V" : "N", *triangle = p->option ? "U" : "L";
    int64_t info;
    if (p->is_complex)
        p->lapack->zheevd(job, triangle, &n, p->a, &n, p->values, p->work, &p->work_size,
                          p->real_work, &p->work_size, p->integers, &p->integers_size, &info, 1, 1);
    else
        (p->is_single ? p->lapack->ssyevd : p->lapack->dsyevd)(
            job, triangle, &n, p->a, &n, p->values, p->work, &p->work_size, p->integers,
            &p->integers_size, &info, 1, 1);
    return info == 0;
}

static bool is_narrow(const Problem *p) {
    return !p->is_complex && p->k <= HOUSEHOLDER_SIDE;
}

static bool run_svd(const Problem *p, bool wants_vectors);

/* A tall matrix goes by way of its R, as it would in LAPACK. */
static bool run_tall_svd(const Problem *p, bool wants_vectors) {
    const int64_t m = p->m, n = p->n;
    const Reflections tall = {p->a, m, n, p->values};
    if (find_reflections(&tall) < n)
        return false;
    Problem square = *p;
    square.m = n, square.a = p->work, square.left = square.a + n * n;
    square.work = square.left + n * n, square.work_size -= 2 * n * n;
    for (int64_t j = 0; j < n; j++)
        for (int64_t i = 0; i < n; i++)
            square.a[j * n + i] = i <= j ? p->a[j * m + i] : 0;
    if (wants_vectors)
        multiply_reflections(&tall, n);
    if (!run_svd(&square, wants_vectors))
        return false;
    if (wants_vectors)
        gemm(DTYPE_FLOAT64,
             &(Product){(char *)p->left, (char *)square.left, (char *)p->a, n, m, n, .out_row = m,
                        .a_row = n, .a_column = 1, .b_row = m, .b_column = 1});
    return true;
}

static bool run_svd(const Problem *p, bool wants_vectors) {
    if (is_narrow(p) && p->m >= 4 * p->n && !p->option)
        return run_tall_svd(p, wants_vectors);
    if (wants_small_spectrum(p, wants_vectors) &&
        small_singular_values(p->a, (int)p->m, (int)p->n, p->values, wants_vectors ? p->left : NULL,
                              p->right))
        return true;
    if (!are_finite(p, 0, p->m * p->n))
        return false;
    const char *job = !wants_vectors ? "N" : p->option ? "A" : "S";
    int64_t info;
    if (p->is_complex)
        p->lapack->zgesdd(job, &p->m, &p->n, p->a, &p->m, p->values, p->left, &p->m, p->right,
                          &p->right_count, p->work, &p->work_size, p->real_work, p->integers, &info,
                          1);
    else
        (p->is_single ? p->lapack->sgesdd : p->lapack->dgesdd)(
            job, &p->m, &p->n, p->a, &p->m, p->values, p->left, &p->m, p->right, &p->right_count,
            p->work, &p->work_size, p->integers, &info, 1);
    return info == 0;
}

static bool run_reflections(const Problem *p, MAYBE_UNUSED bool wants_vectors) {
    const int64_t done =
        is_narrow(p) ? find_reflections(&(Reflections){p->a, p->m, p->n, p->values}) : 0;
    int64_t info = 0;
    if (done < p->k)
        (p->is_complex  ? p->lapack->zgeqrf
         : p->is_single ? p->lapack->sgeqrf
                        : p->lapack->dgeqrf)(&(int64_t){p->m - done}, &(int64_t){p->n - done},
                                             p->a + done * (p->m + 1), &p->m, p->values + done,
                                             p->work, &p->work_size, &info);
    return info == 0;
}

/* The reflections below the diagonal move out of R, and are multiplied out to give Q. */
static bool run_qr(const Problem *p, bool wants_vectors) {
    const int64_t m = p->m, size = p->is_complex ? 16 : p->is_single ? 4 : 8;
    int64_t info = !run_reflections(p, false);
    if (wants_vectors)
        memcpy(p->left, p->a, m * p->k * size);
    for (int64_t j = 0; j < p->k; j++)
        memset((char *)p->a + (j * m + j + 1) * size, 0, (p->left_count - j - 1) * size);
    if (info == 0 && wants_vectors && is_narrow(p))
        multiply_reflections(&(Reflections){p->left, p->m, p->left_count, p->values}, p->k);
    else if (info == 0 && wants_vectors)
        (p->is_complex  ? p->lapack->zungqr
         : p->is_single ? p->lapack->sorgqr
                        : p->lapack->dorgqr)(&m, &p->left_count, &p->k, p->left, &m, p->values,
                                             p->work, &p->work_size, &info);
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
    if (!are_finite(p, 0, n * n))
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

static int64_t decompose(DType dtype, void *context) {
    typedef bool Routine(const Problem *, bool wants_vectors);
    static Routine *const routines[] = {
        [DECOMPOSE_EIGH] = run_eigh,
        [DECOMPOSE_SVD] = run_svd,
        [DECOMPOSE_QR] = run_qr,
        [DECOMPOSE_EIG] = run_eig,
        [DECOMPOSE_REFLECTIONS] = run_reflections,
    };
    const DecomposeJob *job = context;
    const Shape batch = {job->in.shape.ndim - 2, job->in.shape.sizes};
    Problem p = problem_of(job);
    p.a = job->workspace;
    p.left = p.a + p.left_start;
    p.right = p.a + p.right_start;
    p.values = p.a + p.values_start;
    p.real_work = p.a + p.work_start;
    p.work = p.real_work + (p.is_complex ? p.work_size : 0);
    p.integers = (int64_t *)(p.real_work + work_doubles(&p));
    for (int64_t position = 0, count = shape_checked_numel(batch); position < count; position++) {
        const Matrix columns = matrix_transposed(matrix_at(&job->in, batch, false, position));
        matrix_convert(p.a, working_dtype(&p, dtype), p.m, &columns);
        if (!routines[job->kind](&p, job->wants_vectors))
            return 1;
        for (int i = 0; i < job->factor_count; i++) {
            const FactorLayout f = job->factors[i];
            matrix_convert(job->out[i] + position * f.rows * f.columns * dtype_size(f.dtype),
                           f.dtype, f.columns,
                           &(Matrix){(const char *)(p.a + f.start), working_dtype(&p, f.dtype),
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
