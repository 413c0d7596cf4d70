#include "kernels/cpu/linalg/matrix.h"

#include "base/compiler.h"
#include "kernels/cpu/linalg/dense/loops.h"

/* Shorter rows are done before a vector loop has started. */
#define LONG_ROW 8

#define CONVERT_ROWS(To, From, column_stride)                                                 \
    do {                                                                                      \
        const From *from = (const From *)m.data;                                              \
        for (int64_t i = 0; i < m.rows; i++)                                                  \
            for (int64_t j = 0; j < m.columns; j++)                                           \
                ((To *)out)[i * step + j] = (To)from[i * m.row_stride + j * (column_stride)]; \
    } while (0)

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

/* Points with two or three coordinates are tall matrices, on the way to columns or back. */
static bool is_dealt(int64_t step, const Matrix *m) {
    const int64_t ways = smaller(m->rows, m->columns);
    return (ways == 2 || ways == 3) && larger(m->rows, m->columns) >= 4 * LONG_ROW &&
           m->row_stride == 1 && (m->rows == ways ? m->column_stride : step) == ways;
}

#define DEAL(To, From, ways)                                          \
    do {                                                              \
        To *restrict to = out;                                        \
        const From *restrict from = (const From *)m.data;             \
        for (int w = 0; m.rows == ways && w < ways; w++)              \
            for (int64_t j = 0; j < m.columns; j++)                   \
                to[w * step + j] = (To)from[j * ways + w];            \
        for (int64_t i = 0; m.columns == ways && i < m.rows; i++)     \
            for (int w = 0; w < ways; w++)                            \
                to[i * ways + w] = (To)from[w * m.column_stride + i]; \
    } while (0)

/* Constant strides let the compiler use vectors. */
ALWAYS_INLINE void convert_dealt(void *out, DType dtype, int64_t step, Matrix m, int ways) {
    const bool to_double = BY_FLOAT(dtype, false, true),
               from_double = BY_FLOAT(m.dtype, false, true);
    if (to_double && from_double)
        DEAL(double, double, ways);
    else if (to_double)
        DEAL(double, float, ways);
    else if (from_double)
        DEAL(float, double, ways);
    else
        convert_rows(out, dtype, step, m, m.column_stride);
}

#define CONVERT_BY_VECTORS(target, attribute, name)                                                \
    attribute static void name##_##target(void *out, DType dtype, int64_t step, const Matrix *m) { \
        if (m->column_stride == 1)                                                                 \
            convert_rows(out, dtype, step, *m, 1);                                                 \
        else if (smaller(m->rows, m->columns) == 2)                                                \
            convert_dealt(out, dtype, step, *m, 2);                                                \
        else                                                                                       \
            convert_dealt(out, dtype, step, *m, 3);                                                \
    }

FOR_TARGETS(CONVERT_BY_VECTORS, convert_by_vectors)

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
    static void (*const by_vectors[TARGET_COUNT])(void *, DType, int64_t, const Matrix *) = {
        FOR_TARGETS(TARGET_ENTRY, convert_by_vectors)};
    const Matrix as_row = {m->data, m->dtype, 1, m->rows * m->columns, 0, 1};
    if (m->column_stride == 1 && m->row_stride == m->columns && step == m->columns)
        m = &as_row;
    if (dtype_is_complex(dtype))
        convert_complex(out, dtype, step, *m);
    else if ((m->columns >= LONG_ROW && m->column_stride == 1) || is_dealt(step, m))
        by_vectors[cpu_target](out, dtype, step, m);
    else if (m->columns >= LONG_ROW && m->row_stride == 1)
        convert_columns(out, dtype, step, m);
    else
        convert_rows(out, dtype, step, *m, m->column_stride);
}
