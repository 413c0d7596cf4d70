/* The inner loops of products, convolutions and factorizations, which run on one thread.
 *
 * They are written once, in the headers of this folder, over the few operations of vectors.h. Each
 * .c file here compiles them for one CPU target and one precision. Strides count elements. */
#pragma once

#include "base/dtype.h"
#include "base/shape.h"
#include "kernels/cpu/cpu_target.h"

/* out[m, n] = addend + a[m, k] b[k, n], where the rows of `out` are contiguous. */
typedef struct {
    char *out;
    const char *a, *b;
    int64_t m, n, k;
    int64_t out_row, a_row, a_column, b_row, b_column;
    const char *addend;                /* NULL, or a matrix that may be `out` itself */
    int64_t addend_row, addend_column; /* the second is 0 or 1 */
    /* Instead, out -= a b, one term at a time, so that it does not matter how k is divided up. */
    bool subtracts;
} Product;

/* A copy between two arrays of five dimensions, or an addition of one to the other. */
#define BOX_DIMS 5
typedef struct {
    char *to;
    const char *from;
    int64_t sizes[BOX_DIMS], to_strides[BOX_DIMS], from_strides[BOX_DIMS];
    bool adds;
} Box;

/* Forward substitution: overwrites b[n, k] with the x for which lower[n, n] x = b. */
typedef struct {
    const double *lower;
    double *b;
    int64_t n, k, lower_row, lower_column, b_row;
    bool has_unit_diagonal;
} Substitution;

/* Some columns of a matrix, each contiguous. `step` is a multiple of 8 that is at least `height`.
 */
typedef struct {
    double *columns;
    int64_t height, width, step;
} Panel;

/* One vector of a plane of a stencil's target, and the same place in a plane of its source. */
typedef struct {
    int64_t source, target, lanes;
} Spot;

#define SPOTS_AT_ONCE 4

/* target[i][p] = bias[i] + the sum of weights[i][d][tap] source[d][p + shifts[tap]], for `rows`
 * planes i and `depth` planes d. If `is_separate`, plane i takes only the source's plane i. */
typedef struct {
    char *target;
    const char *source, *weights, *bias; /* the last may be NULL */
    int64_t rows, depth, taps;
    int64_t target_plane, source_plane, weight_row, weight_depth; /* strides */
    bool is_separate;
    int64_t spot_count; /* a multiple of SPOTS_AT_ONCE, made up with spots of no lanes */
    const Spot *spots;
    const uint16_t *inside; /* [taps][spot_count]: a bit for each lane that is not in the padding */
    const int64_t *shifts;
} Stencil;

typedef enum { SUM_NORM, EUCLIDEAN_NORM, MAX_NORM } Norm;

/* Each of some points against each of some others. */
typedef struct {
    char *out;
    const char *points;  /* [rows, depth] */
    const char *others;  /* [depth, columns], and contiguous like the rest */
    const char *weights; /* NULL, or [rows, columns] */
    int64_t rows, columns, depth, point_row, point_column;
    Norm norm; /* for MAX_NORM, the distances follow any weights, in as many rows again */
} PointPairs;

#define TINY_DEPTH 16

typedef struct {
    int lanes; /* of a vector */
    /* Each element is summed in order of k, in stretches of a fixed length. */
    void (*multiply)(const Product *product);
    /* The same for `count` products with n <= lanes and k <= TINY_DEPTH, whose results follow each
     * other and whose operands lie these many elements apart. */
    void (*multiply_tiny)(const Product *first, int64_t count, int64_t a_step, int64_t b_step);
    /* For n = 1. Each element is summed in interleaved parts, one for each lane of a vector.
     * `is_lone` tells that the whole matrix, of which this may be some rows, has only one. */
    void (*multiply_by_vector)(const Product *product, bool is_lone);
    /* For some columns, out[rows, columns] gets the distances. With weights, out[depth, columns]
     * gets the weighted sum over the points of other - point, or but for the 2-norm its sign. */
    void (*compare_points)(const PointPairs *pairs, int64_t first_column, int64_t stop);
    void (*move_box)(const Box *box);
    /* Writes the rows x columns matrix `from`, whose rows are contiguous, as its transpose. */
    void (*transpose)(void *to, int64_t to_row, const void *from, int64_t from_row, int64_t rows,
                      int64_t columns);
    /* These two are absent from the portable target. The first takes a range of spots. The second
     * reads a separate stencil's target as a gradient, and adds that of the weights to `totals`,
     * for some images that lie `image_planes` apart. */
    void (*apply_stencil)(const Stencil *stencil, int64_t first_spot, int64_t stop);
    void (*add_stencil_gradient)(const Stencil *stencil, int64_t images, int64_t image_planes,
                                 double *totals);
    /* The rest are for float64 alone. */
    void (*substitute)(const Substitution *system);
    /* As lu_factor, for a panel that is no wider than it is high. */
    int64_t (*factor_panel)(const Panel *panel, int64_t *pivots);
    /* The count is a multiple of 8. */
    void (*swap)(double *a, double *b, int64_t count);
} DenseLoops;

extern const DenseLoops *const float_dense_loops[TARGET_COUNT][2];

static inline const DenseLoops *dense_loops(DType floating_dtype) {
    return float_dense_loops[cpu_target][BY_FLOAT(floating_dtype, 0, 1)];
}

/* The calling thread's room for packed operands, which it keeps until it ends so that no product
 * pays for fresh pages. NULL if memory has run out, and then products pack less at a time. */
#define PACKING_BYTES (608 * 1024)
void *packing_workspace(void);

/* These narrow a product to at most `count` rows or columns of its result. */

static inline void keep_rows(Product *p, int64_t element_size, int64_t first, int64_t count) {
    p->m = smaller(p->m - first, count);
    p->a += first * p->a_row * element_size;
    p->out += first * p->out_row * element_size;
    if (p->addend)
        p->addend += first * p->addend_row * element_size;
}

static inline void keep_columns(Product *p, int64_t element_size, int64_t first, int64_t count) {
    p->n = smaller(p->n - first, count);
    p->b += first * p->b_column * element_size;
    p->out += first * element_size;
    if (p->addend)
        p->addend += first * p->addend_column * element_size;
}
