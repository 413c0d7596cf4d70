#include "cuda/cublas.h"

#include "cuda/compute.h"
#include "variable/pauses.h"

/* Our own kernels are cheaper to launch, and need no second pass for a bias. So a call must have
 * this many multiplications, in matrices that are not thin. */
#define LEAST_WORK 0x1p24
#define LEAST_SIDE 8

enum { CUBLAS_STATUS_SUCCESS = 0, CUBLAS_STATUS_ALLOC_FAILED = 3 };
enum { CUBLAS_OP_N = 0, CUBLAS_OP_T = 1 };
enum { CUBLAS_DEFAULT_MATH = 0 }; /* which keeps float32 products out of TF32 */

typedef void *Handle;
typedef int Gemm(Handle, int a_op, int b_op, int m, int n, int k, const void *alpha, const void *a,
                 int lda, const void *b, int ldb, const void *beta, void *c, int ldc);
typedef int BatchedGemm(Handle, int a_op, int b_op, int m, int n, int k, const void *alpha,
                        const void *a, int lda, long long a_step, const void *b, int ldb,
                        long long b_step, const void *beta, void *c, int ldc, long long c_step,
                        int count);

typedef struct {
    int (*create)(Handle *);
    int (*set_math_mode)(Handle, int);
    int (*set_stream)(Handle, CUstream);
    Gemm *gemm[2]; /* for float32 and float64 */
    BatchedGemm *batched_gemm[2];
} Library;

static Library cublas;
static bool was_looked_for;

/* Leaves `cublas` empty if there is none. */
static bool load_library(void) {
    static LazyImport finder = {.module = "varlib.cuda._cublas", .name = "addresses"};
    PyObject *found = cuda_call_python(
        &finder, Py_BuildValue("(sssssss)", "cublasCreate_v2", "cublasSetMathMode",
                               "cublasSetStream_v2", "cublasSgemm_v2", "cublasDgemm_v2",
                               "cublasSgemmStridedBatched", "cublasDgemmStridedBatched"));
    if (!found)
        return false;
    unsigned long long at[7];
    _Static_assert(sizeof at == sizeof cublas, "one address for each function, in order");
    const bool is_absent = found == Py_None;
    const bool ok = is_absent || PyArg_Parse(found, "(KKKKKKK)", &at[0], &at[1], &at[2], &at[3],
                                             &at[4], &at[5], &at[6]);
    Py_DECREF(found);
    if (ok && !is_absent)
        memcpy(&cublas, at, sizeof cublas);
    was_looked_for |= ok;
    return ok;
}

static bool warn_not_started(Device device, int status) {
    pause_begin();
    const int raised =
        PyErr_WarnFormat(PyExc_RuntimeWarning, 1,
                         "cuBLAS could not start on %s (status %d), so varlib uses its own "
                         "kernels; VARLIB_CUBLAS=0 switches it off",
                         device_name(device), status);
    pause_end();
    return !raised;
}

/* In the stream's context. A lack of memory can give any status, even NOT_INITIALIZED. */
static int create_handle(const Stream *stream, Handle *handle) {
    int status = cublas.create(handle);
    if (status != CUBLAS_STATUS_SUCCESS) {
        cuda_make_room();
        status = cublas.create(handle);
    }
    if (status == CUBLAS_STATUS_SUCCESS)
        status = cublas.set_math_mode(*handle, CUBLAS_DEFAULT_MATH);
    return status == CUBLAS_STATUS_SUCCESS ? cublas.set_stream(*handle, stream->handle) : status;
}

/* Leaves the stream without a handle if there can be none for now. Streams that shared one would
 * share its workspace, and cuBLAS would pick its algorithms by how much of that is free. */
static OUT_OF_LINE bool start_on(Stream *stream) {
    static bool has_warned[DEVICE_COUNT];
    if (PyErr_Occurred()) /* from an earlier step of a formula */
        return false;
    if (!was_looked_for && !load_library())
        return false;
    if (!cublas.create || stream->cublas) /* made by another thread, meanwhile */
        return true;
    /* Memory may have been freed since a failure, but trying is slow, so it gets ever rarer. */
    const uint64_t requests = ++stream->cublas_requests;
    if (requests & (requests - 1))
        return true;
    if (!cuda_enter(stream->device))
        return false;
    Handle handle;
    const int status = create_handle(stream, &handle);
    cuda_leave();
    if (status == CUBLAS_STATUS_SUCCESS)
        stream->cublas = handle;
    if (stream->cublas || has_warned[stream->device])
        return true;
    has_warned[stream->device] = true;
    return warn_not_started(stream->device, status);
}

/* cuBLAS is column-major, so it sees a row-major matrix as its transpose, and is asked for
 * out.T = b.T a.T. */
typedef struct {
    int op, leading;
} Operand;

/* Its lines must be contiguous and must not overlap, and it must be within reach of an int. */
static bool describe(int64_t rows, int64_t columns, int64_t row_stride, int64_t column_stride,
                     Operand *operand) {
    if ((double)rows * row_stride + (double)columns * column_stride > INT32_MAX)
        return false;
    if (column_stride == 1 && row_stride >= columns)
        *operand = (Operand){CUBLAS_OP_N, (int)row_stride};
    else if (row_stride == 1 && column_stride >= rows)
        *operand = (Operand){CUBLAS_OP_T, (int)column_stride};
    else
        return false;
    return true;
}

typedef struct {
    Handle handle;
    DType dtype;
    Operand a, b, out;
    const WalkAxis *axes;
    const WalkAxis *batched; /* the axis that cuBLAS walks; NULL for a single product */
} Calls;

static int call_gemm(const Calls *c, const Product *p) {
    static const float floats[] = {0, 1};
    static const double doubles[] = {0, 1};
    const bool is_double = BY_FLOAT(c->dtype, false, true), adds = p->addend != NULL;
    const void *alpha = is_double ? (const void *)&doubles[1] : &floats[1];
    const void *beta = is_double ? (const void *)&doubles[adds] : &floats[adds];
    const int m = (int)p->m, n = (int)p->n, k = (int)p->k;
    if (!c->batched)
        return cublas.gemm[is_double](c->handle, c->b.op, c->a.op, n, m, k, alpha, p->b,
                                      c->b.leading, p->a, c->a.leading, beta, p->out,
                                      c->out.leading);
    const int64_t *steps = c->batched->steps;
    return cublas.batched_gemm[is_double](
        c->handle, c->b.op, c->a.op, n, m, k, alpha, p->b, c->b.leading, steps[2], p->a,
        c->a.leading, steps[1], beta, p->out, c->out.leading, steps[0], (int)c->batched->size);
}

/* Walks the first `count` axes, apart from the batched one. */
static bool call_for_each(const Calls *c, Product p, int count) {
    if (count == 0)
        return CUDA_WITH_ROOM(call_gemm(c, &p), CUBLAS_STATUS_ALLOC_FAILED) ==
               CUBLAS_STATUS_SUCCESS;
    const WalkAxis *axis = &c->axes[count - 1];
    for (int64_t i = 0; i < (axis == c->batched ? 1 : axis->size); i++) {
        if (!call_for_each(c, p, count - 1))
            return false;
        p.out += axis->steps[0] * dtype_size(c->dtype);
        p.a += axis->steps[1] * dtype_size(c->dtype);
        p.b += axis->steps[2] * dtype_size(c->dtype);
    }
    return true;
}

static bool plan_calls(Calls *c, const Product *p, int count) {
    int64_t batch = 1;
    for (const WalkAxis *axis = c->axes; count > 0; axis++, count--)
        if (axis->size > batch)
            c->batched = axis, batch = axis->size;
    return (double)batch * p->m * p->n * p->k >= LEAST_WORK && batch <= INT32_MAX &&
           dtype_is_float(c->dtype) && smaller(p->k, smaller(p->m, p->n)) >= LEAST_SIDE &&
           describe(p->m, p->k, p->a_row, p->a_column, &c->a) &&
           describe(p->k, p->n, p->b_row, p->b_column, &c->b) &&
           describe(p->m, p->n, p->n, 1, &c->out);
}

static bool fill_with_addend(Device device, DType dtype, const Product *p) {
    const int64_t sizes[] = {p->m, p->n}, strides[] = {p->n, 1};
    return cuda_convert(device, &(Output){p->out, dtype, {2, sizes}, strides},
                        &(Input){p->addend, dtype, {1, &sizes[1]}, &strides[1]}, false);
}

CublasOutcome cublas_multiply(Device device, DType dtype, const Product *first,
                              const WalkAxis *axes, int count) {
    Calls calls = {.dtype = dtype, .axes = axes};
    if (!plan_calls(&calls, first, count))
        return CUBLAS_DECLINED;
    Stream *stream = current_stream(device);
    if (!stream->cublas && !start_on(stream))
        return CUBLAS_RAISED;
    if (!(calls.handle = stream->cublas))
        return CUBLAS_DECLINED;
    if ((first->addend && !fill_with_addend(device, dtype, first)) || !cuda_enter(device))
        return CUBLAS_RAISED;
    /* If the device is at fault, and not cuBLAS or its workspace, our own launch will say how. */
    const bool queued = call_for_each(&calls, *first, count);
    cuda_leave();
    return queued ? CUBLAS_QUEUED : CUBLAS_DECLINED;
}
