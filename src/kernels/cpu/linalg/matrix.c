#include "kernels/cpu/linalg/matrix.h"

#include "base/compiler.h"
#include "kernels/cpu/linalg/dense/loops.h"

/* Shorter rows are done before a vector loop has started. */
#define LONG_ROW 8

#define CONVERT_ROWS(To, From, column_stride)   \
    for (int64_t i = 0; i < m.rows; i++)        \
        for (int64_t j = 0; j < m.columns; j++) \
    ((To *)out)[i * step + j] = (To)((const From *)m.data)[i * m.row_stride + j * (column_stride)]

ALWAYS_INLINE void convert_rows(void *out, DType dtype, int64_t step, Matrix m, int64_t across) {
    const bool to_double = BY_FLOAT(dtype, false, true),
               from_double = BY_FLOAT(m.dtype, false, true);
    if (to_double && from_double)
        CONVERT_ROWS(double, double, across);
    else if (to_double)
        CONVERT_ROWS(double, float, across);
    else if (from_double)
        CONVERT_ROWS(float, double, across);
    else
        CONVERT_ROWS(float, float, across);
}

#define CONVERT_CONTIGUOUS(target, attribute, name)                                                \
    attribute static void name##_##target(void *out, DType dtype, int64_t step, const Matrix *m) { \
        convert_rows(out, dtype, step, *m, 1);                                                     \
    }
#define TARGET_ENTRY(target, attribute, name) [target] = name##_##target,

FOR_TARGETS(CONVERT_CONTIGUOUS, convert_contiguous)

/* For contiguous columns. Another dtype is converted a tile at a time, and then transposed. */
static OUT_OF_LINE void convert_columns(char *out, DType dtype, int64_t step, const Matrix *m) {
    enum { TILE = 32 };
    const DenseLoops *loops = dense_loops(dtype);
    if (dtype == m->dtype) {
        loops->transpose(out, step, m->data, m->column_stride, m->columns, m->rows);
        return;
    }
    _Alignas(64) char tile[TILE * TILE * sizeof(double)];
    for (int64_t j = 0; j < m->columns; j += TILE)
        for (int64_t i = 0; i < m->rows; i += TILE) {
            const Matrix part = matrix_transposed(
                matrix_part(m, i, j, smaller(m->rows - i, TILE), smaller(m->columns - j, TILE)));
            matrix_convert(tile, dtype, TILE, &part);
            loops->transpose(out + (i * step + j) * dtype_size(dtype), step, tile, TILE, part.rows,
                             part.columns);
        }
}

static OUT_OF_LINE void convert_complex(void *out, DType dtype, int64_t step, Matrix m) {
    const bool to_double = dtype == DTYPE_COMPLEX128, from_double = m.dtype == DTYPE_COMPLEX128;
    if (to_double && from_double)
        CONVERT_ROWS(Complex128, Complex128, m.column_stride);
    else if (to_double)
        CONVERT_ROWS(Complex128, Complex64, m.column_stride);
    else if (from_double)
        CONVERT_ROWS(Complex64, Complex128, m.column_stride);
    else
        CONVERT_ROWS(Complex64, Complex64, m.column_stride);
}

void matrix_convert(void *out, DType dtype, int64_t step, const Matrix *m) {
    static void (*const contiguous[TARGET_COUNT])(void *, DType, int64_t, const Matrix *) = {
        FOR_TARGETS(TARGET_ENTRY, convert_contiguous)};
    if (dtype_is_complex(dtype))
        convert_complex(out, dtype, step, *m);
    else if (m->columns >= LONG_ROW && m->column_stride == 1)
        contiguous[cpu_target](out, dtype, step, m);
    else if (m->columns >= LONG_ROW && m->row_stride == 1)
        convert_columns(out, dtype, step, m);
    else
        convert_rows(out, dtype, step, *m, m->column_stride);
}
