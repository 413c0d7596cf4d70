/* Convolution straight from the source's planes. With a stride of 1, what a tap reads for a vector
 * of the target is a vector of the source, less the lanes that fall in the padding. */
#pragma once

#include "kernels/cpu/linalg/dense/matrix_vector.h"
#include "kernels/cpu/linalg/dense/product.h"

#define SEPARATE_ROWS 4

/* One tap of `count` planes of the source. `parts` is NULL if no lane lies in the padding. */
VECTOR_INLINE void add_tap(const Stencil *s, Vector sums[][TILE_VECTORS], TileShape shape,
                           bool is_separate, const Real *const *corners, int64_t offset,
                           const Real *weight, int64_t count, const Part *parts) {
    const int64_t plane = s->source_plane, weight_row = s->weight_row;
    const int64_t weight_depth = s->weight_depth;
    Vector values[TILE_VECTORS];
    do {
        FOR_EACH_IN_TILE (r, v, shape) {
            if (r == 0 || is_separate)
                values[v] = load_lanes(corners[v] + offset + r * plane, parts, v);
            sums[r][v] = multiply_add(broadcast(weight[r * weight_row]), values[v], sums[r][v]);
        }
        offset += plane, weight += weight_depth;
    } while (--count > 0);
}

/* `rows` planes of the target from plane i on, at TILE_VECTORS spots from `first_spot` on. */
VECTOR_INLINE void stencil_tile(const Stencil *s, int64_t i, int64_t first_spot, int rows,
                                bool is_separate) {
    const TileShape shape = {.rows = rows, .vectors = TILE_VECTORS};
    const Spot *spots = s->spots + first_spot;
    const int64_t plane = s->source_plane, weight_row = s->weight_row;
    const int64_t depth = is_separate ? 1 : s->depth, weight_depth = s->weight_depth;
    const Real *source = (const Real *)s->source + (is_separate ? i * plane : 0);
    const Real *weights = (const Real *)s->weights + i * weight_row, *corners[TILE_VECTORS];
    Vector sums[TILE_ROWS][TILE_VECTORS];
    Part parts[TILE_VECTORS];
    UNROLLED
    for (int v = 0; v < TILE_VECTORS; v++)
        corners[v] = source + spots[v].source;
    FOR_EACH_IN_TILE (r, v, shape)
        sums[r][v] = broadcast(s->bias ? ((const Real *)s->bias)[i + r] : 0);
    /* So few planes at a time that they stay in the first-level cache from one tap to the next. */
    const int64_t at_once = plane * REAL_BYTES % 2048 == 0 ? 8 : 32;
    for (int64_t start = 0; start < depth; start += at_once) {
        const int64_t count = smaller(depth - start, at_once), *shift = s->shifts;
        const uint16_t *inside = s->inside + first_spot;
        const Real *first = weights + start * weight_depth, *stop = first + s->taps;
        for (; first < stop; first++, shift++, inside += s->spot_count) {
            const int64_t offset = start * plane + *shift;
            /* With AVX2, masks take registers that the sums need. */
            if (VECTOR_BYTES == 32 && (inside[0] & inside[1]) == (1 << LANES) - 1) {
                add_tap(s, sums, shape, is_separate, corners, offset, first, count, NULL);
                continue;
            }
            UNROLLED
            for (int v = 0; v < TILE_VECTORS; v++)
                parts[v] = lanes_of_bits(inside + v);
            add_tap(s, sums, shape, is_separate, corners, offset, first, count, parts);
        }
    }
    Real *target = (Real *)s->target + i * s->target_plane;
    FOR_EACH_IN_TILE (r, v, shape) {
        const Part part = first_lanes(spots[v].lanes);
        const bool is_whole = VECTOR_BYTES == 32 && spots[v].lanes == LANES;
        store_lanes(target + r * s->target_plane + spots[v].target, sums[r][v],
                    is_whole ? NULL : &part, 0);
    }
}

VECTOR_FUNCTION void apply_stencil(const Stencil *s, int64_t first_spot, int64_t stop) {
    if (s->is_separate) {
        int64_t i = 0;
        for (; s->rows - i >= SEPARATE_ROWS; i += SEPARATE_ROWS)
            for (int64_t spot = first_spot; spot < stop; spot += TILE_VECTORS)
                stencil_tile(s, i, spot, SEPARATE_ROWS, true);
        for (; i < s->rows; i++)
            for (int64_t spot = first_spot; spot < stop; spot += TILE_VECTORS)
                stencil_tile(s, i, spot, 1, true);
        return;
    }
    for (int64_t spot = first_spot; spot < stop; spot += TILE_VECTORS) {
        int64_t i = 0;
        for (; s->rows - i >= TILE_ROWS && s->rows - i != 8; i += TILE_ROWS)
            stencil_tile(s, i, spot, TILE_ROWS, false);
        for (; s->rows - i >= 4; i += 4)
            stencil_tile(s, i, spot, 4, false);
        if (s->rows - i >= 2)
            stencil_tile(s, i, spot, 2, false), i += 2;
        if (s->rows - i >= 1)
            stencil_tile(s, i, spot, 1, false);
    }
}

/* Three taps of a few planes. Past the last of either, the last is repeated. */
VECTOR_INLINE void add_gradient_tile(const Stencil *s, int64_t images, int64_t image_planes,
                                     int64_t i, int64_t first_tap, double *totals) {
    const TileShape shape = {.rows = TILE_VECTORS, .vectors = 3};
    const uint16_t *inside[3];
    int64_t shifts[3], rows[TILE_VECTORS];
    Vector sums[TILE_VECTORS][3] = {0};
    FOR_EACH_IN_TILE (r, t, shape) {
        const int64_t tap = smaller(first_tap + t, s->taps - 1);
        inside[t] = s->inside + tap * s->spot_count;
        shifts[t] = s->shifts[tap];
        rows[r] = smaller(i + r, s->rows - 1);
    }
    for (int64_t plane = 0; plane < images * image_planes; plane += image_planes)
        for (int64_t n = 0; n < s->spot_count; n++) {
            const Spot *spot = &s->spots[n];
            const Real *target = (const Real *)s->target + plane * s->target_plane + spot->target;
            const Real *source = (const Real *)s->source + plane * s->source_plane + spot->source;
            FOR_EACH_IN_TILE (r, t, shape)
                sums[r][t] = multiply_add(
                    load_part(target + rows[r] * s->target_plane, first_lanes(spot->lanes)),
                    load_part(source + shifts[t] + rows[r] * s->source_plane,
                              lanes_of_bits(inside[t] + n)),
                    sums[r][t]);
        }
    FOR_EACH_IN_TILE (r, t, shape)
        if (i + r < s->rows && first_tap + t < s->taps)
            totals[(i + r) * s->taps + first_tap + t] += sum_of_lanes(sums[r][t]);
}

VECTOR_FUNCTION void add_stencil_gradient(const Stencil *s, int64_t images, int64_t image_planes,
                                          double *totals) {
    for (int64_t i = 0; i < s->rows; i += TILE_VECTORS)
        for (int64_t tap = 0; tap < s->taps; tap += 3)
            add_gradient_tile(s, images, image_planes, i, tap, totals);
}
