/* What the ops on batches of square matrices share. */
#pragma once

#include "ops/common/vjp.h"

#include "kernels/cpu/linalg/factor.h"
#include "kernels/gemm.h"
#include "ops/common/named_tuple.h"

/* The dimensions before the matrices. */
static inline Shape batch_shape(const Variable *x) {
    return (Shape){x->ndim > 2 ? x->ndim - 2 : 0, x->sizes};
}

static inline int64_t column_count(const Variable *x) {
    return x->sizes[x->ndim - 1];
}

/* Raises unless x holds square floating matrices. */
bool check_square_matrices(Variable *x);

/* What to do about a matrix that cannot be factored. With neither, its result is not finite. */
typedef struct {
    bool raise;
    Variable *info; /* fresh int32 zeros, one for each matrix, to receive the kernel's report */
} OnFault;

/* Room for one thread to work in. */
typedef struct {
    Lu lu;              /* its grid is n x n */
    Grid other;         /* n x k */
    const char *loaded; /* for a task to note which matrix the grid holds; NULL at first */
    int64_t report;     /* likewise, for what factoring it reported */
} Workspace;

/* What a task has to go by. It may run without the GIL, so it sees no Variables. */
typedef struct {
    Input a, b;  /* the second has no data if there are no right sides */
    Shape shape; /* of the batch, to which the operands' own expand */
    char *results[2];
    unsigned options;
} Batch;

/* The same work on each matrix of a batch. A CUDA device's go through the host. */
typedef struct {
    /* Returns the report of a kernel of factor.h. */
    int64_t (*task)(const Batch *batch, Workspace *work, int64_t position);
    Variable *a, *b;      /* n x n matrices, and their right sides or NULL */
    Variable *results[2]; /* fresh; the second may be NULL */
    Shape shape;
    int64_t k;
    unsigned options;        /* the task's */
    bool is_triangular;      /* then nothing is factored */
    bool needs_no_grid;      /* the task reads the matrix where it is */
    const OnFault *on_fault; /* NULL if the task reports none */
    const char *complaint;   /* ends the message, and has a %lld for the report */
} BatchRequest;

bool for_each_matrix(const BatchRequest *request);

/* The matrix of an operand at a row-major position in the batch. With `is_vector`, its last
 * dimension alone is the matrix, as one column. */
ALWAYS_INLINE Matrix matrix_at(const Batch *batch, const Input *x, bool is_vector,
                               int64_t position) {
    const int own = is_vector ? 1 : 2, row = x->shape.ndim - own, last = x->shape.ndim - 1;
    return (Matrix){
        .data = matrix_in_batch(x, own, batch->shape, position),
        .dtype = x->dtype,
        .rows = x->shape.sizes[row],
        .columns = is_vector ? 1 : x->shape.sizes[last],
        .row_stride = x->strides[row],
        .column_stride = x->strides[last],
    };
}

static inline void load_grid(const Grid *grid, Matrix matrix) {
    matrix_convert(grid->data, DTYPE_FLOAT64, grid->step, &matrix);
}

/* Writes the matrix at a position of the first or the second result. */
static inline void store_matrix(const Batch *batch, int result, int64_t position, Matrix matrix) {
    const int64_t bytes = matrix.rows * matrix.columns * dtype_size(batch->a.dtype);
    matrix_convert(batch->results[result] + position * bytes, batch->a.dtype, matrix.columns,
                   &matrix);
}

/* solve.c. Neither raises for a singular matrix. */
Variable *op_inverse(Variable *a);
/* `options` is as for triangular_solve. */
Variable *op_solve_triangular(Variable *a, Variable *b, unsigned options);

/* Runs an op of the form name_ex, whose result goes with `info` in a named tuple. The first
 * argument holds the matrices, and `check_errors` is the argument of that name. */
typedef Variable *(*Factoring)(const Call *call, const OnFault *on_fault);
PyObject *result_with_info(const Call *call, Factoring op, bool check_errors, PairKind kind);
