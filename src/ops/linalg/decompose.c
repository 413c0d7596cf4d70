/* eigh, svd and qr of small matrices, by the routines that numpy.linalg would call, and like it in
 * float64. The checks, the derivatives and all other cases are in varlib/_composed/. */
#include "ops/op.h"

#include "interop/lapack_routines.h"
#include "ops/linalg/matrices.h"
#include "variable/gil.h"

/* Beyond this many rows or columns, NumPy's overhead no longer shows. */
#define LARGEST_SIDE 64
#define MAX_FACTORS 3

/* One m x n matrix, and room to decompose it. LAPACK's matrices have contiguous columns. */
typedef struct {
    const LapackRoutines *lapack;
    int64_t m, n, k; /* k is the smaller */
    bool option;     /* the upper triangle for eigh, and square factors for svd and qr */
    double *a, *left, *right, *values, *work;
    int64_t *integers, work_size, integers_size;
} Problem;

/* Where a routine leaves one result. With `is_vector` it is a single column. */
typedef struct {
    const double *data;
    int64_t rows, columns, step;
    bool is_vector;
} Factor;

typedef struct {
    const char *name;
    bool wants_vectors;
    int (*list_factors)(const Problem *p, bool wants_vectors, Factor *factors); /* and count them */
    bool (*run)(const Problem *p, bool wants_vectors);
} Decomposition;

static Factor values_of(const Problem *p) {
    return (Factor){p->values, p->k, 1, p->k, .is_vector = true};
}

/* How many vectors svd and qr give for a side of this length. */
static int64_t vector_count(const Problem *p, int64_t side) {
    return p->option ? side : p->k;
}

static int list_eigh(const Problem *p, bool wants_vectors, Factor *factors) {
    factors[0] = values_of(p);
    factors[1] = (Factor){p->a, p->m, p->n, p->m, false};
    return 1 + wants_vectors;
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

static int list_svd(const Problem *p, bool wants_vectors, Factor *factors) {
    factors[0] = (Factor){p->left, p->m, vector_count(p, p->m), p->m, false};
    factors[wants_vectors] = values_of(p);
    factors[2] = (Factor){p->right, vector_count(p, p->n), p->n, p->n, false};
    return wants_vectors ? 3 : 1;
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

static int list_qr(const Problem *p, bool wants_vectors, Factor *factors) {
    factors[0] = (Factor){p->left, p->m, vector_count(p, p->m), p->m, false};
    factors[wants_vectors] = (Factor){p->a, vector_count(p, p->m), p->n, p->m, false};
    return 1 + wants_vectors;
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

static const Decomposition *find_decomposition(const char *name) {
    static const Decomposition all[] = {
        {"qr", true, list_qr, run_qr},       {"r", false, list_qr, run_qr},
        {"eigh", true, list_eigh, run_eigh}, {"eigvalsh", false, list_eigh, run_eigh},
        {"svd", true, list_svd, run_svd},    {"svdvals", false, list_svd, run_svd},
    };
    for (int i = 0; i < COUNT_OF(all); i++)
        if (strcmp(name, all[i].name) == 0)
            return &all[i];
    return fail(PyExc_ValueError, "there is no decomposition '%s'", name);
}

/* The work array is more than any of the routines asks for, which spares asking them. */
static Storage *make_room(Problem *p) {
    const int64_t side = p->m + p->n - p->k, square = side * side;
    p->work_size = 8 * square + 256 * side + 8192;
    p->integers_size = 8 * side;
    const int64_t doubles = 3 * square + side + p->work_size;
    Storage *workspace = storage_new(DEVICE_CPU, (doubles + p->integers_size) * sizeof(double));
    if (workspace) {
        p->a = (double *)workspace->memory.data;
        p->left = p->a + square;
        p->right = p->left + square;
        p->values = p->right + square;
        p->work = p->values + side;
        p->integers = (int64_t *)(p->a + doubles);
    }
    return workspace;
}

static bool allocate_results(Variable *x, const Factor *factors, int count, Variable **results) {
    int64_t sizes[MAX_DIMS];
    memcpy(sizes, x->sizes, x->ndim * sizeof *sizes);
    for (int i = 0; i < count; i++) {
        sizes[x->ndim - 2] = factors[i].rows;
        sizes[x->ndim - 1] = factors[i].columns;
        const Shape shape = {x->ndim - factors[i].is_vector, sizes};
        if (!(results[i] = variable_new(x->dtype, DEVICE_CPU, shape, NULL)))
            return false;
    }
    return true;
}

/* False, with no exception, if a matrix could not be decomposed. */
static bool decompose_each(const Decomposition *how, const Problem *p, Variable *x,
                           const Factor *factors, int count, Variable **results) {
    const Batch batch = {.a = input_of(x), .shape = batch_shape(x)};
    char *out[MAX_FACTORS];
    for (int i = 0; i < count; i++)
        out[i] = variable_fresh_data(results[i]);
    const int64_t matrices = x->numel / (p->m * p->n);
    ReleasedGil gil;
    release_gil_for(&gil, 50.0 * x->numel, (Variable *[]){x, results[0], results[1], results[2]},
                    1 + MAX_FACTORS);
    bool done = true;
    for (int64_t position = 0; done && position < matrices; position++) {
        const Matrix columns = matrix_transposed(matrix_at(&batch, &batch.a, false, position));
        matrix_convert(p->a, DTYPE_FLOAT64, p->m, &columns);
        done = how->run(p, how->wants_vectors);
        for (int i = 0; done && i < count; i++) {
            const Factor f = factors[i];
            matrix_convert(
                out[i], batch.a.dtype, f.columns,
                &(Matrix){(const char *)f.data, DTYPE_FLOAT64, f.rows, f.columns, 1, f.step});
            out[i] += f.rows * f.columns * dtype_size(batch.a.dtype);
        }
    }
    reacquire_gil(&gil);
    return done;
}

static PyObject *decompose(const Decomposition *how, Problem *p, Variable *x) {
    Storage *workspace = make_room(p);
    if (!workspace)
        return NULL;
    Factor factors[MAX_FACTORS];
    Variable *results[MAX_FACTORS] = {NULL};
    const int count = how->list_factors(p, how->wants_vectors, factors);
    PyObject *answer = NULL;
    if (allocate_results(x, factors, count, results))
        answer = decompose_each(how, p, x, factors, count, results)
                     ? PyTuple_Pack(count, results[0], results[1], results[2])
                     : Py_NewRef(Py_None);
    for (int i = 0; i < count; i++)
        Py_XDECREF(results[i]);
    storage_release(workspace);
    return answer;
}

static void *call_decompose(const Call *call) {
    Variable *x = call->args[0].tensor;
    const Decomposition *how = find_decomposition(call->args[1].text);
    if (!how)
        return NULL;
    if (x->device != DEVICE_CPU || !dtype_is_float(x->dtype) || x->ndim < 2 || x->numel == 0)
        Py_RETURN_NONE;
    const int64_t m = x->sizes[x->ndim - 2], n = column_count(x);
    if (m > LARGEST_SIDE || n > LARGEST_SIDE)
        Py_RETURN_NONE;
    Problem problem = {.m = m, .n = n, .k = smaller(m, n), .option = call->args[2].flag};
    if (!find_lapack_routines(&problem.lapack))
        return NULL;
    return problem.lapack ? decompose(how, &problem, x) : Py_NewRef(Py_None);
}

const OpDefinition decomposition_ops[] = {
    {"_decompose_small(input: Tensor, name: str, option: bool) -> Any",
     "The factors of small floating matrices on the CPU, with no graph. None for any other input, "
     "and on failure.",
     FUNCTION, call_decompose, NULL},
    {0},
};
