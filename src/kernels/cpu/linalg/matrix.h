/* A floating or complex matrix of any strides, and copying it into rows. */
#pragma once

#include "kernels/gemm.h"

typedef struct {
    const char *data;
    DType dtype;
    int64_t rows, columns, row_stride, column_stride;
} Matrix;

static inline Matrix matrix_transposed(Matrix m) {
    return (Matrix){m.data, m.dtype, m.columns, m.rows, m.column_stride, m.row_stride};
}

static inline Matrix matrix_part(const Matrix *m, int64_t row, int64_t column, int64_t rows,
                                 int64_t columns) {
    const int64_t offset = row * m->row_stride + column * m->column_stride;
    return (Matrix){m->data + offset * dtype_size(m->dtype),
                    m->dtype,
                    rows,
                    columns,
                    m->row_stride,
                    m->column_stride};
}

/* The matrix of an operand at a row-major position in the batch. With `is_vector`, its last
 * dimension alone is the matrix, as one column. */
ALWAYS_INLINE Matrix matrix_at(const Input *x, Shape batch, bool is_vector, int64_t position) {
    const int own = is_vector ? 1 : 2, row = x->shape.ndim - own, last = x->shape.ndim - 1;
    return (Matrix){
        .data = matrix_in_batch(x, own, batch, position),
        .dtype = x->dtype,
        .rows = x->shape.sizes[row],
        .columns = is_vector ? 1 : x->shape.sizes[last],
        .row_stride = x->strides[row],
        .column_stride = x->strides[last],
    };
}

/* Copies the matrix into contiguous rows that are `step` elements apart. The two dtypes are both
 * floats, or both complex. */
void matrix_convert(void *out, DType dtype, int64_t step, const Matrix *matrix);
