/* A stand-in for the part of libcublas that varlib calls, over the simulated driver, on which the
 * real one cannot start. It refuses what cuBLAS's manual calls invalid or undefined, and computes
 * in stream order. A handle works only in the context that made it. */
#include <stdbool.h>
#include <stdlib.h>

#include "simulated_driver/routines.h"

typedef enum {
    SUCCESS = 0,
    NOT_INITIALIZED = 1,
    ALLOC_FAILED = 3,
    INVALID_VALUE = 7,
    EXECUTION_FAILED = 13,
    NOT_SUPPORTED = 15,
} Status;

enum { OP_N, OP_T, OP_C };
enum { DEFAULT_MATH = 0, PEDANTIC_MATH = 2 };

/* For tests: how many products were queued and refused, and statuses to fail with. */
int cublassim_queued, cublassim_refused, cublassim_create_failure, cublassim_gemm_failure;
/* The bytes that must be free on the device to make a handle, and to queue a product. */
int cublassim_room_to_create, cublassim_room_to_multiply;
/* Products on another stream than their handle's last, whose bits cuBLAS need not repeat. */
int cublassim_stream_changes;

int cuGetProcAddress_v2(const char *name, void **function, int version, uint64_t flags, int *found);

static void *current_context(void) {
    int (*get)(void **) = NULL;
    void *context = NULL;
    cuGetProcAddress_v2("cuCtxGetCurrent", (void **)&get, 4000, 0, NULL);
    get(&context);
    return context;
}

static bool lacks_room(size_t nbytes) {
    int (*get)(size_t *, size_t *) = NULL;
    size_t available = 0, total;
    cuGetProcAddress_v2("cuMemGetInfo", (void **)&get, 3020, 0, NULL);
    get(&available, &total);
    return available < nbytes;
}

typedef struct {
    void *context, *stream, *last_used;
} Handle;

static bool is_usable(const Handle *handle) {
    return handle && handle->context == current_context();
}

Status cublasCreate_v2(Handle **handle) {
    if (cublassim_create_failure)
        return cublassim_create_failure;
    if (lacks_room(cublassim_room_to_create))
        return ALLOC_FAILED;
    if (!current_context() || !(*handle = calloc(1, sizeof **handle)))
        return NOT_INITIALIZED;
    (*handle)->context = current_context();
    return SUCCESS;
}

/* The modes that give up precision are not simulated. */
Status cublasSetMathMode(Handle *handle, int mode) {
    if (!is_usable(handle))
        return NOT_INITIALIZED;
    return mode == DEFAULT_MATH || mode == PEDANTIC_MATH ? SUCCESS : NOT_SUPPORTED;
}

Status cublasSetStream_v2(Handle *handle, void *stream) {
    if (!is_usable(handle))
        return NOT_INITIALIZED;
    handle->stream = stream;
    return SUCCESS;
}

/* A batch of column-major matrices. `rows` and `columns` are those of op(matrix). */
typedef struct {
    const void *data;
    int op, rows, columns, leading;
    long long step;
} Matrices;

typedef struct {
    size_t element_size;
    Matrices a, b, c;
    int count;
    double alpha, beta;
} Gemm;

static int stored_rows(const Matrices *x) {
    return x->op == OP_N ? x->rows : x->columns;
}

static size_t offset_of(const Matrices *x, int entry, size_t row, size_t column) {
    return entry * x->step +
           (x->op == OP_N ? row + column * x->leading : column + row * x->leading);
}

static size_t span_of(const Matrices *x, int count) {
    return x->rows && x->columns ? offset_of(x, count - 1, x->rows - 1, x->columns - 1) + 1 : 0;
}

static bool is_valid(const Matrices *x, size_t element_size) {
    return x->op >= OP_N && x->op <= OP_C && x->rows >= 0 && x->columns >= 0 && x->leading >= 1 &&
           x->leading >= stored_rows(x) && x->step >= 0 && (uintptr_t)x->data % element_size == 0;
}

static double load(const void *array, size_t offset, size_t element_size) {
    return element_size == sizeof(float) ? ((const float *)array)[offset]
                                         : ((const double *)array)[offset];
}

static void multiply(char *const *arrays, const void *arguments) {
    const Gemm g = *(const Gemm *)arguments;
    for (int entry = 0; entry < g.count; entry++)
        for (int j = 0; j < g.c.columns; j++)
            for (int i = 0; i < g.c.rows; i++) {
                double sum = 0;
                for (int k = 0; k < g.a.columns; k++)
                    sum += load(arrays[0], offset_of(&g.a, entry, i, k), g.element_size) *
                           load(arrays[1], offset_of(&g.b, entry, k, j), g.element_size);
                const size_t at = offset_of(&g.c, entry, i, j);
                sum *= g.alpha;
                if (g.beta != 0) /* otherwise c need not hold numbers */
                    sum += g.beta * load(arrays[2], at, g.element_size);
                if (g.element_size == sizeof(float))
                    ((float *)arrays[2])[at] = sum;
                else
                    ((double *)arrays[2])[at] = sum;
            }
}

static Status queue(Handle *handle, Gemm *g, const void *alpha, const void *beta) {
    if (!is_usable(handle))
        return NOT_INITIALIZED;
    const size_t size = g->element_size;
    if (!alpha || !beta || g->count < 0 || !is_valid(&g->a, size) || !is_valid(&g->b, size) ||
        !is_valid(&g->c, size) || (g->count > 1 && (size_t)g->c.step < span_of(&g->c, 1)))
        return INVALID_VALUE;
    if (cublassim_gemm_failure)
        return cublassim_gemm_failure;
    if (lacks_room(cublassim_room_to_multiply))
        return ALLOC_FAILED;
    cublassim_stream_changes += handle->last_used && handle->last_used != handle->stream;
    handle->last_used = handle->stream;
    if (!g->count || !g->c.rows || !g->c.columns)
        return SUCCESS;
    g->alpha = load(alpha, 0, size);
    g->beta = load(beta, 0, size);
    Routine routine = {.run = multiply, .arguments = g, .arguments_size = sizeof *g};
    const Matrices *arrays[] = {&g->a, &g->b, &g->c};
    for (int i = 0; i < ROUTINE_ARRAYS; i++) {
        routine.addresses[i] = (uintptr_t)arrays[i]->data;
        routine.sizes[i] = span_of(arrays[i], g->count) * size;
    }
    return cudasim_queue_routine(handle->stream, &routine) ? EXECUTION_FAILED : SUCCESS;
}

#define DEFINE_GEMMS(letter, T)                                                                  \
    Status cublas##letter##gemmStridedBatched(                                                   \
        Handle *handle, int a_op, int b_op, int m, int n, int k, const T *alpha, const T *a,     \
        int lda, long long a_step, const T *b, int ldb, long long b_step, const T *beta, T *c,   \
        int ldc, long long c_step, int count) {                                                  \
        Gemm g = {sizeof(T),                                                                     \
                  {a, a_op, m, k, lda, a_step},                                                  \
                  {b, b_op, k, n, ldb, b_step},                                                  \
                  {c, OP_N, m, n, ldc, c_step},                                                  \
                  .count = count};                                                               \
        const Status status = queue(handle, &g, alpha, beta);                                    \
        ++*(status ? &cublassim_refused : &cublassim_queued);                                    \
        return status;                                                                           \
    }                                                                                            \
    Status cublas##letter##gemm_v2(Handle *handle, int a_op, int b_op, int m, int n, int k,      \
                                   const T *alpha, const T *a, int lda, const T *b, int ldb,     \
                                   const T *beta, T *c, int ldc) {                               \
        return cublas##letter##gemmStridedBatched(handle, a_op, b_op, m, n, k, alpha, a, lda, 0, \
                                                  b, ldb, 0, beta, c, ldc, 0, 1);                \
    }

DEFINE_GEMMS(S, float)
DEFINE_GEMMS(D, double)
