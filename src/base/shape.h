/* Arithmetic on shapes and strides. Strides count elements and are never negative. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define MAX_DIMS 64

/* Sizes that belong to someone else. */
typedef struct {
    int ndim;
    const int64_t *sizes;
} Shape;

/* Where the elements of a view lie in its storage. */
typedef struct {
    int ndim;
    int64_t offset;
    int64_t sizes[MAX_DIMS];
    int64_t strides[MAX_DIMS];
} Layout;

/* One bit per dimension. */
typedef uint64_t DimSet;

static inline int64_t smaller(int64_t a, int64_t b) {
    return a < b ? a : b;
}

static inline int64_t larger(int64_t a, int64_t b) {
    return a > b ? a : b;
}

/* How many parts of a size it takes to cover a total. */
static inline int64_t parts_in(int64_t total, int64_t size) {
    return total / size + (total % size > 0);
}

static inline DimSet single_dim(int dim) {
    return (DimSet)1 << dim;
}

static inline DimSet all_dims(int ndim) {
    return ndim == MAX_DIMS ? ~(DimSet)0 : single_dim(ndim) - 1;
}

static inline Shape layout_shape(const Layout *layout) {
    Shape shape = {layout->ndim, layout->sizes};
    return shape;
}

static inline void layout_append(Layout *layout, int64_t size, int64_t stride) {
    layout->sizes[layout->ndim] = size;
    layout->strides[layout->ndim++] = stride;
}

static inline bool shape_equal(Shape a, Shape b) {
    if (a.ndim != b.ndim)
        return false;
    for (int d = 0; d < a.ndim; d++)
        if (a.sizes[d] != b.sizes[d])
            return false;
    return true;
}

#if !defined(__CUDACC__) /* kernels include this file, and NVRTC before 13.4 lacks the builtin */
/* The element count, or -1 if a size is negative or the sizes overflow. Zeros count as ones for
 * overflow, so that no product of some of a valid shape's sizes can overflow either. */
static inline int64_t shape_checked_numel(Shape shape) {
    int64_t product = 1;
    bool empty = false;
    for (int d = 0; d < shape.ndim; d++) {
        int64_t size = shape.sizes[d];
        if (size == 0)
            empty = true;
        else if (size < 0 || __builtin_mul_overflow(product, size, &product))
            return -1;
    }
    return empty ? 0 : product;
}
#endif

static inline void contiguous_strides(Shape shape, int64_t *strides) {
    int64_t step = 1;
    for (int d = shape.ndim - 1; d >= 0; d--) {
        strides[d] = step;
        step *= shape.sizes[d] ? shape.sizes[d] : 1;
    }
}

/* Whether the elements lie in row-major order with no gaps. */
bool strides_are_contiguous(Shape shape, const int64_t *strides);

/* Whether they do so in some order of the dimensions. */
bool strides_are_dense(Shape shape, const int64_t *strides);

/* Dense strides that keep the dimensions in the order that `model` has them. */
void dense_strides_like(Shape shape, const int64_t *model, int64_t *strides);

/* One more than the distance from the first element to the last; 0 if empty, -1 on overflow. */
int64_t strides_span(Shape shape, const int64_t *strides);

/* Whether two indices reach the same element: 1 or 0, or -1 if memory ran out finding out. */
int strides_overlap_themselves(Shape shape, const int64_t *strides);

/* Widens sizes[0..*ndim) to broadcast with `other`. False if they do not agree. */
bool shape_broadcast(int64_t *sizes, int *ndim, Shape other);

bool shape_expands_to(Shape shape, Shape target);

/* Strides that show the same elements in the same order under a new shape of equal count.
 * False if no strides can. */
bool strides_for_view(Shape shape, const int64_t *strides, Shape target, int64_t *result);

/* "[2, 3]", for messages. As a temporary it lives to the end of the full expression. */
typedef struct {
    char text[160];
} ShapeText;

ShapeText shape_text(Shape shape);

/* The layout of complex numbers in terms of reals: one part, or both in a new last dimension, for
 * which there must be room. The offset is 0. */
static inline void layout_of_parts(Shape shape, const int64_t *strides, bool both, Layout *layout) {
    layout->ndim = 0;
    layout->offset = 0;
    for (int d = 0; d < shape.ndim; d++)
        layout_append(layout, shape.sizes[d], 2 * strides[d]);
    if (both)
        layout_append(layout, 2, 1);
}
