/* The short path for one product of floats. It reads transposed and flattened operands without
 * making views of them, and records nothing. */
#pragma once

#include "interop/blas.h"
#include "kernels/backend.h"
#include "kernels/gemm.h"
#include "variable/gil.h"

/* A Variable seen as one matrix. */
typedef struct {
    Variable *variable;
    int64_t rows, columns, row_stride, column_stride;
} Factor;

/* Whether the strides of factor_of hold. Its sizes hold for any x that has dimensions. */
static inline bool is_one_factor(const Variable *x) {
    return x->ndim > 2 ? x->flags & IS_CONTIGUOUS : x->ndim > 0;
}

/* The last dimension gives the columns, and all the others together the rows. */
ALWAYS_INLINE Factor factor_of(Variable *x) {
    if (LIKELY(x->ndim == 2))
        return (Factor){x, x->sizes[0], x->sizes[1], x->sizes[2], x->sizes[3]};
    const int last = x->ndim - 1;
    return (Factor){x, shape_checked_numel((Shape){last, x->sizes}), x->sizes[last], x->sizes[last],
                    strides_of(x)[last]};
}

ALWAYS_INLINE Factor swapped(Factor x) {
    return (Factor){x.variable, x.columns, x.rows, x.column_stride, x.row_stride};
}

ALWAYS_INLINE bool suits_direct_product(Factor a, Factor b) {
    const Variable *x = a.variable, *y = b.variable;
    return a.columns == b.rows && x->dtype == y->dtype && dtype_is_float(x->dtype) &&
           x->device == y->device &&
           (LIKELY(x->device == DEVICE_CPU) ? !blas_suits_sizes(a.rows, b.columns, a.columns)
                                            : x->device != DEVICE_META);
}

/* a b + bias, in a shape that has as many elements. The bias is NULL, or one contiguous row. */
ALWAYS_INLINE Variable *direct_product(Factor a, Factor b, Variable *bias, Shape shape) {
    const DType dtype = a.variable->dtype;
    Variable *result = variable_new(dtype, a.variable->device, shape, NULL);
    if (!result || result->numel == 0)
        return result;
    const Product product = {
        .out = variable_fresh_data(result),
        .a = variable_read(a.variable),
        .b = variable_read(b.variable),
        .m = a.rows,
        .n = b.columns,
        .k = a.columns,
        .out_row = b.columns,
        .a_row = a.row_stride,
        .a_column = a.column_stride,
        .b_row = b.row_stride,
        .b_column = b.column_stride,
        .addend = bias ? variable_read(bias) : NULL,
        .addend_row = 0,
        .addend_column = 1,
        .subtracts = false,
    };
    if (UNLIKELY(result->device != DEVICE_CPU)) {
        if (!backend_multiply(result->device, dtype, &product))
            Py_CLEAR(result);
        return result;
    }
    if (LIKELY(is_brief_product(&product))) {
        gemm_on_this_thread(dtype, &product);
        return result;
    }
    ReleasedGil gil;
    release_gil_for(&gil, gemm_nanoseconds(dtype, product.m, product.n, product.k),
                    (Variable *[]){result, a.variable, b.variable, bias}, 4);
    gemm(dtype, &product);
    reacquire_gil(&gil);
    return result;
}

ALWAYS_INLINE Variable *direct_matrix_product(Factor a, Factor b) {
    return direct_product(a, b, NULL, (Shape){2, (int64_t[]){a.rows, b.columns}});
}
