/* Distances between points, and their gradients, in tiles like those of a product. Each lane has
 * one of the other points. */
#pragma once

#include "kernels/cpu/linalg/dense/product.h"

#define PAIR_ROWS 4
/* A sum of squares from the inverse of this up to this has lost no term. */
#define SAFE_SQUARES BY_PRECISION(0x1p100f, 0x1p900)

/* The 2-norm for a pair whose squares leave the range, in units of the largest difference. */
static OUT_OF_LINE Real scaled_distance(const PointPairs *p, int64_t i, int64_t j) {
    const Real *point = (const Real *)p->points + i * p->point_row;
    const Real *other = (const Real *)p->others + j;
    int64_t equal = 0;
    while (equal < p->depth && other[equal * p->columns] - point[equal * p->point_column] == 0)
        equal++;
    double unit = 0, sum = 0;
    for (int64_t c = equal; c < p->depth; c++) {
        const double size = fabs((double)other[c * p->columns] - point[c * p->point_column]);
        unit = size > unit || isnan(size) ? size : unit;
    }
    if (!(unit > 0) || isinf(unit))
        return (Real)unit;
    for (int64_t c = 0; c < p->depth; c++) {
        const double size = ((double)other[c * p->columns] - point[c * p->point_column]) / unit;
        sum += size * size;
    }
    return (Real)(unit * sqrt(sum));
}

VECTOR_INLINE Vector magnitude(Vector a) {
    return (Vector)((BitsVector)a & ~(BitsVector)broadcast(-0.0));
}

/* As integers, magnitudes keep their order and NaN is above them all. */
VECTOR_INLINE Vector larger_magnitude(Vector a, Vector b) {
    return choose((BitsVector)a > (BitsVector)b, a, b);
}

VECTOR_INLINE Vector times_sign(Vector weight, Vector a) {
    const BitsVector sign = (BitsVector)a & (BitsVector)broadcast(-0.0);
    return (Vector)(((BitsVector)weight ^ sign) & (magnitude(a) > 0));
}

/* As in PyTorch, each coordinate that ties for a max-norm gets the whole of its gradient. */
VECTOR_INLINE Vector if_largest(Vector term, Vector offset, Vector distance) {
    return (Vector)((BitsVector)term & (magnitude(offset) == distance));
}

/* Rows from i on, which are points, or for the gradient coordinates. The sum is over the other of
 * the two. */
VECTOR_INLINE void compare_tile(const PointPairs *p, int64_t i, int64_t j, TileShape shape,
                                Norm norm, bool is_gradient) {
    const int64_t count = is_gradient ? p->rows : p->depth, columns = p->columns;
    const int64_t row = is_gradient ? p->point_column : p->point_row;
    const int64_t step = is_gradient ? p->point_row : p->point_column;
    const Real *points = (const Real *)p->points + i * row, *others = (const Real *)p->others + j;
    const Real *lines = is_gradient ? (const Real *)p->weights + j : others;
    Vector totals[PAIR_ROWS][TILE_VECTORS], sums[PAIR_ROWS][TILE_VECTORS];
    FOR_EACH_IN_TILE (r, v, shape)
        totals[r][v] = (Vector){0};
    for (int64_t start = 0; start < count; start += DEPTH) {
        FOR_EACH_IN_TILE (r, v, shape)
            sums[r][v] = (Vector){0};
        for (int64_t s = start, stop = smaller(start + DEPTH, count); s < stop; s++)
            FOR_EACH_IN_TILE (r, v, shape) {
                const Vector line = load_in_tile(lines + s * columns, v, shape);
                const Vector other =
                    is_gradient ? load_in_tile(others + (i + r) * columns, v, shape) : line;
                const Vector offset = other - points[r * row + s * step];
                if (norm == MAX_NORM && is_gradient)
                    sums[r][v] += if_largest(times_sign(line, offset), offset,
                                             load_in_tile(lines + (count + s) * columns, v, shape));
                else if (norm == MAX_NORM)
                    sums[r][v] = larger_magnitude(sums[r][v], magnitude(offset));
                else if (norm == EUCLIDEAN_NORM)
                    sums[r][v] = multiply_add(is_gradient ? line : offset, offset, sums[r][v]);
                else
                    sums[r][v] += is_gradient ? times_sign(line, offset) : magnitude(offset);
            }
        FOR_EACH_IN_TILE (r, v, shape)
            totals[r][v] = norm == MAX_NORM && !is_gradient
                               ? larger_magnitude(totals[r][v], sums[r][v])
                               : totals[r][v] + sums[r][v];
    }
    const bool takes_roots = norm == EUCLIDEAN_NORM && !is_gradient;
    Real *out = (Real *)p->out + i * columns + j;
    FOR_EACH_IN_TILE (r, v, shape) {
        const Vector total = totals[r][v];
        store_in_tile(out + r * columns, v, shape, takes_roots ? square_root(total) : total);
        unsigned doubts = lanes_where((total < 1 / SAFE_SQUARES) | (total > SAFE_SQUARES));
        for (; takes_roots && UNLIKELY(doubts); doubts &= doubts - 1) {
            const int64_t column = v * LANES + __builtin_ctz(doubts);
            if (j + column >= columns)
                break;
            out[r * columns + column] = scaled_distance(p, i + r, j + column);
        }
    }
}

VECTOR_INLINE void compare_panel(const PointPairs *p, int64_t j, TileShape shape, Norm norm,
                                 bool is_gradient) {
    const int64_t rows = is_gradient ? p->depth : p->rows;
    int64_t i = 0;
    for (shape.rows = PAIR_ROWS; rows - i >= PAIR_ROWS; i += PAIR_ROWS)
        compare_tile(p, i, j, shape, norm, is_gradient);
    for (shape.rows = 1; i < rows; i++)
        compare_tile(p, i, j, shape, norm, is_gradient);
}

VECTOR_INLINE void compare_columns(const PointPairs *p, int64_t j, int64_t stop, Norm norm,
                                   bool is_gradient) {
    for (; stop - j >= PANEL_COLUMNS; j += PANEL_COLUMNS)
        compare_panel(p, j, (TileShape){.vectors = TILE_VECTORS}, norm, is_gradient);
    for (; j < stop; j += LANES)
        compare_panel(p, j, (TileShape){.vectors = 1, .is_cut = true, .last = lanes_for(stop - j)},
                      norm, is_gradient);
}

VECTOR_FUNCTION void compare_points(const PointPairs *p, int64_t first_column, int64_t stop) {
    if (p->weights && p->norm == EUCLIDEAN_NORM)
        compare_columns(p, first_column, stop, EUCLIDEAN_NORM, true);
    else if (p->weights && p->norm == MAX_NORM)
        compare_columns(p, first_column, stop, MAX_NORM, true);
    else if (p->weights)
        compare_columns(p, first_column, stop, SUM_NORM, true);
    else if (p->norm == EUCLIDEAN_NORM)
        compare_columns(p, first_column, stop, EUCLIDEAN_NORM, false);
    else if (p->norm == SUM_NORM)
        compare_columns(p, first_column, stop, SUM_NORM, false);
    else
        compare_columns(p, first_column, stop, MAX_NORM, false);
}
