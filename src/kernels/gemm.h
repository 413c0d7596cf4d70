/* Matrix products in any dtype but bool. The bits of a result depend on the sizes of the operands,
 * and neither on their strides nor on the number of threads. */
#pragma once

#include "kernels/axes.h"
#include "kernels/cpu/linalg/dense/loops.h"

/* Roughly how long one thread takes: for the arithmetic, and for one pass over the operands. */
static inline double gemm_nanoseconds(DType dtype, double m, double n, double k) {
    if (!dtype_is_float(dtype))
        return 10 + m * n * k / 2;
    return 10 + (m * n * k / 400 + (m * k + k * n + m * n) / 100) * dtype_size(dtype);
}

/* A quick test for floating products that are surely too small to share among threads. */
static inline bool is_brief_product(const Product *p) {
    return (p->m | p->n | p->k) < 64;
}

void gemm(DType dtype, const Product *product);
void gemm_on_this_thread(DType dtype, const Product *product);

/* out[..., m, n] = a[..., m, k] b[..., k, n]. `out` is contiguous, and the leading dimensions of a
 * and b expand to its own. */
void gemm_batched(const Output *out, const Input *a, const Input *b);

/* The first product of such a batch. */
static inline Product first_product(const Output *out, const Input *a, const Input *b) {
    const int a_last = a->shape.ndim - 1, b_last = b->shape.ndim - 1;
    return (Product){
        .out = out->data,
        .a = a->data,
        .b = b->data,
        .m = a->shape.sizes[a_last - 1],
        .n = b->shape.sizes[b_last],
        .k = a->shape.sizes[a_last],
        .out_row = b->shape.sizes[b_last],
        .a_row = a->strides[a_last - 1],
        .a_column = a->strides[a_last],
        .b_row = b->strides[b_last - 1],
        .b_column = b->strides[b_last],
    };
}

/* Where the matrix at a row-major position in `batch` starts, in an operand whose dimensions before
 * the last `matrix_ndim` expand to that shape. */
static inline const char *matrix_in_batch(const Input *operand, int matrix_ndim, Shape batch,
                                          int64_t position) {
    int64_t offset = 0;
    for (int d = operand->shape.ndim - matrix_ndim - 1, b = batch.ndim - 1; d >= 0 && position;
         d--, b--) {
        const int64_t outer = b ? position / batch.sizes[b] : 0;
        if (operand->shape.sizes[d] != 1)
            offset += (position - outer * batch.sizes[b]) * operand->strides[d];
        position = outer;
    }
    return operand->data + offset * dtype_size(operand->dtype);
}
