/* Matrix products in any dtype but bool. The bits of a result depend on the sizes of the operands,
 * and neither on their strides nor on the number of threads. */
#pragma once

#include "kernels/axes.h"
#include "kernels/cpu/linalg/dense/loops.h"
#include "kernels/kernel.h"

/* Roughly how long one thread takes: for the arithmetic, and for one pass over the operands. */
static inline double gemm_nanoseconds(DType dtype, double m, double n, double k) {
    if (!dtype_is_inexact(dtype))
        return 10 + m * n * k / 2;
    return 10 +
           (m * n * k / (dtype_is_complex(dtype) ? 200 : 400) + (m * k + k * n + m * n) / 100) *
               dtype_size(dtype);
}

/* A quick test for floating products that are surely too small to share among threads. */
static inline bool is_brief_product(const Product *p) {
    return (p->m | p->n | p->k) < 64;
}

/* Any other complex product needs the rows of b to be contiguous. */
static inline bool is_tiny_complex_product(int64_t m, int64_t n, int64_t k) {
    return (m | n | k) < 32 && m * n * k < 32;
}

void gemm(DType dtype, const Product *product);
void gemm_on_this_thread(DType dtype, const Product *product);

/* Its job is a Product that is not empty, with a contiguous result, and an addend that is NULL or
 * one contiguous row. */
extern Kernel kernel_product;

/* out[..., m, n] = a[..., m, k] b[..., k, n], where `out` is contiguous and not empty. The three
 * show only their dimensions before the matrices, and those of a and b expand to the result's. */
typedef struct {
    Output out;
    Input a, b;
    Product each; /* without its pointers */
} BatchedProductJob;

extern Kernel kernel_batched_product;

static inline Product first_product(const BatchedProductJob *job) {
    Product first = job->each;
    first.out = job->out.data, first.a = job->a.data, first.b = job->b.data;
    return first;
}

/* Where the matrix at a row-major position in `batch` starts, in an operand whose dimensions before
 * the last `matrix_ndim` expand to that shape. */
static inline int64_t offset_in_batch(const Input *operand, int matrix_ndim, Shape batch,
                                      int64_t position) {
    int64_t offset = 0;
    for (int d = operand->shape.ndim - matrix_ndim - 1, b = batch.ndim - 1; d >= 0 && position;
         d--, b--) {
        const int64_t outer = b ? position / batch.sizes[b] : 0;
        if (operand->shape.sizes[d] != 1)
            offset += (position - outer * batch.sizes[b]) * operand->strides[d];
        position = outer;
    }
    return offset;
}

static inline const char *matrix_in_batch(const Input *operand, int matrix_ndim, Shape batch,
                                          int64_t position) {
    return operand->data +
           offset_in_batch(operand, matrix_ndim, batch, position) * dtype_size(operand->dtype);
}
