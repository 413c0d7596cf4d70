/* The short path for one product of floats. It reads transposed and flattened operands without
 * making views of them, and records nothing. */
#pragma once

#include "dispatch/launch.h"
#include "interop/numpy_linalg.h"
#include "kernels/gemm.h"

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
           !(blas_suits_sizes(a.rows, b.columns, a.columns) && x->device == DEVICE_CPU);
}

/* Without its pointers. Unlike an initializer, this does not first clear the whole. */
ALWAYS_INLINE void describe_product(Product *p, Factor a, Factor b) {
    p->m = a.rows, p->n = p->out_row = b.columns, p->k = a.columns;
    p->a_row = a.row_stride, p->a_column = a.column_stride;
    p->b_row = b.row_stride, p->b_column = b.column_stride;
    p->addend = NULL, p->addend_row = 0, p->addend_column = 1;
    p->subtracts = false;
}

/* a b + bias, in a shape that has as many elements. The bias is NULL, or one contiguous row. */
ALWAYS_INLINE Variable *direct_product(Factor a, Factor b, Variable *bias, Shape shape) {
    const DType dtype = a.variable->dtype;
    Variable *result = variable_new(dtype, a.variable->device, shape, NULL);
    if (!result || result->numel == 0)
        return result;
    Product job;
    describe_product(&job, a, b);
    const double time =
        LIKELY(is_brief_product(&job)) ? 0 : gemm_nanoseconds(dtype, job.m, job.n, job.k);
    const bool ok = launch(&(Launch){&kernel_product, result->device, dtype, &job,
                                     ACCESSES(fills(result, &job.out), reads(a.variable, &job.a),
                                              reads(b.variable, &job.b), reads(bias, &job.addend)),
                                     .nanoseconds = time});
    return result_if(ok, result);
}

ALWAYS_INLINE Variable *direct_matrix_product(Factor a, Factor b) {
    return direct_product(a, b, NULL, (Shape){2, (int64_t[]){a.rows, b.columns}});
}
