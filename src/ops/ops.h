/* The ops that C code composes: derivatives, other ops and the engine.
 *
 * Each borrows its operands, records itself as grad mode asks, and returns a new reference. Given
 * a NULL operand it returns NULL, so calls can nest and be checked once. Dimensions here are
 * already within range. */
#pragma once

#include "ops/op.h"

/* unary.c */
Variable *op_neg(Variable *x);
Variable *op_abs(Variable *x);
Variable *op_sign(Variable *x);
Variable *op_exp(Variable *x);
Variable *op_log(Variable *x);

/* arithmetic.c */
Variable *op_add(Variable *a, Variable *b);
Variable *op_sub(Variable *a, Variable *b);
Variable *op_mul(Variable *a, Variable *b);
Variable *op_div(Variable *a, Variable *b);
Variable *op_pow(Variable *a, Variable *b);

/* complex.c */
Variable *op_conj(Variable *x); /* x itself if it is real */
Variable *op_sgn(Variable *x);
Variable *op_complex(Variable *real, Variable *imaginary);

/* guards.c */
/* x * weight, but 0 where the weight is 0, even if x is infinite or NaN. */
Variable *op_weigh(Variable *x, Variable *weight);

/* comparison.c */
Variable *op_eq(Variable *a, Variable *b);
Variable *op_ne(Variable *a, Variable *b);
Variable *op_lt(Variable *a, Variable *b);
Variable *op_le(Variable *a, Variable *b);
Variable *op_and(Variable *a, Variable *b);
Variable *op_or(Variable *a, Variable *b);
Variable *op_where(Variable *condition, Variable *a, Variable *b);

/* sum.c */
Variable *op_sum(Variable *x, DimSet dims, bool keepdim);
Variable *op_mean(Variable *x, DimSet dims, bool keepdim);
/* Undoes broadcasting. `shape` must expand to x's. */
Variable *op_sum_to_shape(Variable *x, Shape shape);
/* Repeats the result of a reduction over `dims`, with or without keepdim, out to `shape`. */
Variable *op_spread(Variable *x, DimSet dims, Shape shape);

/* extreme.c */
Variable *op_amax(Variable *x, DimSet dims, bool keepdim);
Variable *op_amin(Variable *x, DimSet dims, bool keepdim);

/* softmax.c */
Variable *op_log_softmax(Variable *x, int dim);

/* matmul.c */
Variable *op_matmul(Variable *a, Variable *b);

/* reshape.c */
Variable *op_reshape(Variable *x, Shape shape);
Variable *op_unsqueeze(Variable *x, int dim);
Variable *op_transpose(Variable *x, int dim0, int dim1);
Variable *op_permute(Variable *x, const int64_t *order);
Variable *op_reverse_dims(Variable *x);
/* Swaps the last two dimensions, and raises for a vector. */
Variable *op_matrix_transpose(Variable *x);

/* selection.c */
typedef struct {
    enum { PICK_INDEX, PICK_RANGE, PICK_NEW_DIM } kind;
    int dim; /* of the source; a new dimension goes before it */
    int64_t start, length, step;
} Pick;
/* Basic indexing. The picks are in range and in order of dim, and leave at most MAX_DIMS. */
Variable *op_pick(Variable *x, const Pick *picks, int count);
Variable *op_select(Variable *x, int dim, int64_t index);
Variable *op_narrow(Variable *x, int dim, int64_t start, int64_t length);

/* strided.c */
/* The offset counts from x's first element, and the layout lies within its storage. */
Variable *op_as_strided(Variable *x, Shape shape, const int64_t *strides, int64_t offset);

/* retype.c */
Variable *op_real(Variable *x); /* x itself if it is real */
Variable *op_imag(Variable *z);
/* The two parts in a new last dimension, and back. The second copies if no view is possible. */
Variable *op_view_as_real(Variable *z);
Variable *op_as_complex(Variable *pairs);

/* split.c */
PyObject *op_unbind(Variable *x, int dim);

/* nonzero.c */
/* Where the elements that are not zero lie in row-major order, as a fresh int64 vector on x's
 * device. A CUDA device is waited for, to learn the count. */
Variable *op_nonzero_positions(Variable *x);

/* diagonals.c */
Variable *op_diagonal(Variable *x, int64_t offset, int dim1, int dim2);
Variable *op_triangle(Variable *x, int64_t diagonal, bool upper);

/* join.c */
Variable *op_cat(Tensors inputs, int64_t dim);
Variable *op_stack(Tensors inputs, int dim);

/* copy.c */
Variable *op_alias(Variable *x); /* a view of all of x */
Variable *op_clone(Variable *x);
/* A clone that is never lazy, with dense strides, or in row-major order for NULL. */
Variable *op_copy(Variable *x, const int64_t *strides);
/* x itself if there is nothing to change. */
Variable *op_to(Variable *x, DType dtype, Device device);
Variable *op_contiguous(Variable *x);

static inline Variable *op_cast(Variable *x, DType dtype) {
    return x ? op_to(x, dtype, x->device) : NULL;
}

/* factories.c */
Variable *op_full(Shape shape, Scalar value, DType dtype, Device device);
/* 0, 1, 2, ... as int64, in row-major order. */
Variable *op_iota(Shape shape, Device device);
/* A leaf that holds a copy of a Variable, an array or nested sequences. */
Variable *op_tensor(PyObject *data, const DType *dtype, const Device *device);

static inline Variable *op_zeros(Shape shape, DType dtype, Device device) {
    return op_full(shape, integer_scalar(0), dtype, device);
}

/* For an op whose result is row-major in PyTorch, whatever its operands are. A seeded dropout draws
 * in the order of memory, so layouts show in values. Consumes the result, which may be NULL. */
static inline Variable *made_row_major(Variable *result) {
    if (result && UNLIKELY(!(result->flags & IS_CONTIGUOUS)))
        Py_SETREF(result, op_contiguous(result));
    return result;
}
