/* The small steps of the blocked factorizations. As in a product that subtracts, each element loses
 * its terms one at a time and in order. So equal rows stay equal, and cancel exactly. */
#pragma once

#include "kernels/cpu/linalg/dense/product.h"

/* Solves for some rows, from row i on, in the columns that start at b. */
VECTOR_INLINE void substitute_tile(const Substitution *system, double *b, int64_t i,
                                   TileShape shape) {
    const int64_t down = system->lower_row, across = system->lower_column, b_row = system->b_row;
    const double *lower = system->lower + i * down;
    Vector x[4][TILE_VECTORS], solved[TILE_VECTORS];
    FOR_EACH_IN_TILE (r, v, shape)
        x[r][v] = load_in_tile(b + (i + r) * b_row, v, shape);
    for (int64_t s = 0; s < i; s++, lower += across, b += b_row) {
        UNROLLED
        for (int v = 0; v < shape.vectors; v++)
            solved[v] = load_in_tile(b, v, shape);
        FOR_EACH_IN_TILE (r, v, shape)
            x[r][v] = multiply_add(-broadcast(lower[r * down]), solved[v], x[r][v]);
    }
    FOR_EACH_IN_TILE (r, v, shape) {
        UNROLLED
        for (int s = 0; s < r; s++)
            x[r][v] = multiply_add(-broadcast(lower[r * down + s * across]), x[s][v], x[r][v]);
        if (!system->has_unit_diagonal)
            x[r][v] /= lower[r * (down + across)];
    }
    FOR_EACH_IN_TILE (r, v, shape)
        store_in_tile(b + r * b_row, v, shape, x[r][v]);
}

VECTOR_INLINE void substitute_columns(const Substitution *system, int64_t j, int vectors,
                                      bool is_cut) {
    const Part last = lanes_for(system->k - j - (vectors - 1) * LANES);
    int64_t i = 0;
    for (; i + 4 <= system->n; i += 4)
        substitute_tile(system, system->b + j, i, (TileShape){4, vectors, is_cut, last});
    for (; i < system->n; i++)
        substitute_tile(system, system->b + j, i, (TileShape){1, vectors, is_cut, last});
}

VECTOR_FUNCTION void substitute(const Substitution *system) {
    int64_t j = 0;
    for (; system->k - j >= PANEL_COLUMNS; j += PANEL_COLUMNS)
        substitute_columns(system, j, TILE_VECTORS, false);
    if (TILE_VECTORS > 2 && system->k - j > 3 * LANES)
        substitute_columns(system, j, TILE_VECTORS, true), j = system->k;
    if (TILE_VECTORS > 2 && system->k - j >= 2 * LANES)
        substitute_columns(system, j, 2, false), j += 2 * LANES;
    if (system->k - j > LANES)
        substitute_columns(system, j, 2, true);
    else if (system->k > j)
        substitute_columns(system, j, 1, true);
}

/* The first row in [start, stop) with the largest magnitude. Magnitudes are compared as integers,
 * among which a NaN is the largest. */
VECTOR_INLINE int64_t find_pivot(const double *column, int64_t start, int64_t stop) {
    BitsVector largest = ~(BitsVector){0}, where = {0};
    for (int64_t i = start & -LANES; i < stop; i += LANES) {
        BitsVector rows = LANE_NUMBERS + i, sizes = (BitsVector)load(column + i) & INT64_MAX;
        BitsVector wins = (sizes > largest) & (rows >= start) & (rows < stop);
        largest = (wins & sizes) | (~wins & largest);
        where = (wins & rows) | (~wins & where);
    }
    UNROLLED
    for (int round = 0; round < __builtin_ctz(LANES); round++) {
        BitsVector even = SHUFFLE(largest, largest, EVEN), odd = SHUFFLE(largest, largest, ODD);
        BitsVector at_even = SHUFFLE(where, where, EVEN), at_odd = SHUFFLE(where, where, ODD);
        BitsVector wins = (odd > even) | ((odd == even) & (at_odd < at_even));
        largest = (wins & odd) | (~wins & even);
        where = (wins & at_odd) | (~wins & at_even);
    }
    return where[0];
}

/* Turns column j below its pivot into multipliers, and clears those rows in the later columns. */
VECTOR_INLINE void eliminate(const Panel *panel, int64_t j) {
    const int64_t step = panel->step, later = panel->width - j - 1;
    double *column = panel->columns + j * step;
    const double pivot = column[j] == 0 ? 1 : column[j];
    for (int64_t i = (j + 1) & -LANES; i < panel->height; i += LANES) {
        const BitsVector is_below = LANE_NUMBERS + i > j;
        const Vector multipliers = load(column + i) / pivot;
        store(column + i, choose(is_below, multipliers, load(column + i)));
        double *other = column + step;
        for (int64_t c = 0; c < later; c++, other += step) {
            Vector before = load(other + i);
            Vector after = multiply_add(-multipliers, broadcast(other[j]), before);
            store(other + i, i > j ? after : choose(is_below, after, before));
        }
    }
}

VECTOR_FUNCTION int64_t factor_panel(const Panel *panel, int64_t *pivots) {
    int64_t fault = 0;
    for (int64_t j = 0; j < panel->width; j++) {
        const double *column = panel->columns + j * panel->step;
        const int64_t best = pivots[j] = find_pivot(column, j, panel->height);
        for (int64_t c = 0; c < panel->width; c++) {
            double *other = panel->columns + c * panel->step, held = other[j];
            other[j] = other[best];
            other[best] = held;
        }
        if (column[j] == 0 && !fault)
            fault = j + 1;
        eliminate(panel, j);
    }
    return fault;
}

VECTOR_FUNCTION void swap(double *a, double *b, int64_t count) {
    for (int64_t i = 0; i < count; i += LANES) {
        const Vector held = load(a + i);
        store(a + i, load(b + i));
        store(b + i, held);
    }
}
