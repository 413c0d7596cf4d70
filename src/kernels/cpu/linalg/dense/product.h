/* The matrix product, blocked for the caches as in K. Goto and R. van de Geijn, "Anatomy of
 * high-performance matrix multiplication".
 *
 * A tile of the result stays in registers while k advances. It takes single elements from a, which
 * can therefore have any strides, and vectors from a panel of b. An operand is first packed into
 * contiguous memory only where its own layout would be slower. Tiles and packing change no value.
 */
#pragma once

#include "kernels/cpu/linalg/dense/boxes.h"

/* As many sums as leave registers for the operands. */
#define TILE_VECTORS (VECTOR_BYTES == 64 ? 4 : 2)
#define TILE_ROWS 6
#define NARROW_TILE_ROWS 8
#define PANEL_COLUMNS (TILE_VECTORS * LANES)
/* The stretch of k that is summed at once. It bounds the packed blocks and the rounding error. */
#define DEPTH 256
/* A block of b takes half of the second-level cache that is usual with this target. */
#define BLOCK_COLUMNS ((VECTOR_BYTES == 64 ? 2048 : 1024) / REAL_BYTES)
#define BLOCK_ROWS 48
#define FIRST_LEVEL_BYTES (32 * 1024)

_Static_assert((BLOCK_COLUMNS + BLOCK_ROWS) * DEPTH * REAL_BYTES <= PACKING_BYTES, "no room");

/* These are constants wherever a tile is compiled, apart from `last`. */
typedef struct {
    int rows, vectors;
    bool is_cut; /* the last vector has only the lanes `last` */
    Part last;
} TileShape;

VECTOR_INLINE Vector load_in_tile(const Real *row, int v, TileShape shape) {
    return shape.is_cut && v == shape.vectors - 1 ? load_part(row + v * LANES, shape.last)
                                                  : load(row + v * LANES);
}

VECTOR_INLINE void store_in_tile(Real *row, int v, TileShape shape, Vector value) {
    if (shape.is_cut && v == shape.vectors - 1)
        store_part(row + v * LANES, value, shape.last);
    else
        store(row + v * LANES, value);
}

#define FOR_EACH_IN_TILE(r, v, shape)    \
    UNROLLED                             \
    for (int r = 0; r < shape.rows; r++) \
        UNROLLED                         \
    for (int v = 0; v < shape.vectors; v++)

/* The tile whose corner is at row i and column j, from the panel that starts at b. */
VECTOR_INLINE void multiply_tile(const Product *p, int64_t i, int64_t j, const Real *b,
                                 TileShape shape) {
    const int64_t a_row = p->a_row, a_column = p->a_column, b_row = p->b_row, out_row = p->out_row;
    const Real *a = (const Real *)p->a + i * a_row;
    Real *out = (Real *)p->out + i * out_row + j;
    Vector sums[NARROW_TILE_ROWS][TILE_VECTORS], from_b[TILE_VECTORS];
    if (p->subtracts) {
        FOR_EACH_IN_TILE (r, v, shape)
            sums[r][v] = -load_in_tile(out + r * out_row, v, shape);
    } else {
        FOR_EACH_IN_TILE (r, v, shape)
            sums[r][v] = (Vector){0};
    }
    for (int64_t left = p->k; left > 0; left--, a += a_column, b += b_row) {
        UNROLLED
        for (int v = 0; v < shape.vectors; v++)
            from_b[v] = load_in_tile(b, v, shape);
        FOR_EACH_IN_TILE (r, v, shape)
            sums[r][v] = multiply_add(broadcast(a[r * a_row]), from_b[v], sums[r][v]);
    }
    if (p->subtracts) {
        FOR_EACH_IN_TILE (r, v, shape)
            sums[r][v] = 0 - sums[r][v];
    } else if (p->addend && p->addend_column) {
        const Real *addend = (const Real *)p->addend + i * p->addend_row + j;
        FOR_EACH_IN_TILE (r, v, shape)
            sums[r][v] += load_in_tile(addend + r * p->addend_row, v, shape);
    } else if (p->addend) {
        FOR_EACH_IN_TILE (r, v, shape)
            sums[r][v] += ((const Real *)p->addend)[(i + r) * p->addend_row];
    }
    FOR_EACH_IN_TILE (r, v, shape)
        store_in_tile(out + r * out_row, v, shape, sums[r][v]);
}

/* Columns [start, stop) of the result: whole panels, or one that is cut short. */
typedef struct {
    const Real *b;
    int64_t start, stop, panel_step;
} Panels;

VECTOR_INLINE void multiply_rows(const Product *p, const Panels *panels, int64_t i, int rows,
                                 int vectors, bool is_cut) {
    const Real *b = panels->b;
    if (is_cut) {
        Part last = first_lanes(panels->stop - panels->start - (vectors - 1) * LANES);
        multiply_tile(p, i, panels->start, b, (TileShape){rows, vectors, true, last});
        return;
    }
    for (int64_t j = panels->start; j < panels->stop; j += PANEL_COLUMNS, b += panels->panel_step)
        multiply_tile(p, i, j, b, (TileShape){.rows = rows, .vectors = vectors});
}

VECTOR_INLINE void multiply_panels(const Product *p, const Panels *panels, int vectors,
                                   bool is_cut) {
    const int most = vectors == TILE_VECTORS ? TILE_ROWS : NARROW_TILE_ROWS;
    int64_t i = 0;
    for (; p->m - i >= most; i += most)
        multiply_rows(p, panels, i, most, vectors, is_cut);
    if (p->m - i >= 4)
        multiply_rows(p, panels, i, 4, vectors, is_cut), i += 4;
    if (p->m - i >= 2)
        multiply_rows(p, panels, i, 2, vectors, is_cut), i += 2;
    if (p->m - i >= 1)
        multiply_rows(p, panels, i, 1, vectors, is_cut);
}

#define PANEL_FUNCTION(name, vectors, is_cut)                           \
    VECTOR_FUNCTION void name(const Product *p, const Panels *panels) { \
        multiply_panels(p, panels, vectors, is_cut);                    \
    }

PANEL_FUNCTION(whole_panels, TILE_VECTORS, false)
PANEL_FUNCTION(panel_of_1, 1, true)
PANEL_FUNCTION(panel_of_2, 2, true)
#if TILE_VECTORS == 4
PANEL_FUNCTION(panel_of_3, 3, true)
PANEL_FUNCTION(panel_of_4, 4, true)
#endif

/* For k up to DEPTH, and a b whose panels have contiguous rows and lie `panel_step` apart. */
VECTOR_INLINE void multiply_block(const Product *p, int64_t panel_step) {
    static void (*const cut_panel[])(const Product *, const Panels *) = {
        panel_of_1,
        panel_of_2,
#if TILE_VECTORS == 4
        panel_of_3,
        panel_of_4,
#endif
    };
    const int64_t whole = (uint64_t)p->n / PANEL_COLUMNS, edge = whole * PANEL_COLUMNS;
    const Real *b = (const Real *)p->b;
    if (whole)
        whole_panels(p, &(Panels){b, 0, edge, panel_step});
    if (edge < p->n)
        cut_panel[(uint64_t)(p->n - edge - 1) / LANES](
            p, &(Panels){b + whole * panel_step, edge, p->n, 0});
}

/* Packing */

VECTOR_INLINE void copy_rows(Real *to, int64_t to_row, const Real *from, int64_t from_row,
                             int64_t rows, int64_t columns) {
    for (int64_t r = 0; r < rows; r++, to += to_row, from += from_row)
        for (int64_t j = 0; j < columns; j += LANES)
            store(to + j, load_part(from + j, lanes_for(columns - j)));
}

VECTOR_INLINE int64_t packed_row(int64_t columns) {
    return smaller((columns + LANES - 1) & -LANES, PANEL_COLUMNS);
}

/* Packs b as one panel after another, and points the product at them. */
VECTOR_FUNCTION void pack_b(Product *p, Real *packed) {
    const Real *b = (const Real *)p->b;
    const int64_t k = p->k, row = packed_row(p->n);
    /* Long rows are read a few at a time, from end to end, which the CPU can foresee. */
    const int64_t rows_at_once = p->b_column == 1 ? 8 : k;
    for (int64_t s = 0; s < k; s += rows_at_once)
        for (int64_t j = 0; j < p->n; j += PANEL_COLUMNS) {
            const int64_t rows = smaller(k - s, rows_at_once);
            const int64_t columns = smaller(p->n - j, PANEL_COLUMNS);
            const Real *from = b + s * p->b_row + j * p->b_column;
            Real *to = packed + j * k + s * row;
            if (p->b_column == 1 && columns == PANEL_COLUMNS)
                copy_rows(to, row, from, p->b_row, rows, PANEL_COLUMNS);
            else if (p->b_column == 1)
                copy_rows(to, row, from, p->b_row, rows, columns);
            else if (p->b_row == 1)
                transpose_squares(to, row, from, p->b_column, columns, rows, true);
            else
                for (int64_t r = 0; r < rows; r++)
                    for (int64_t c = 0; c < columns; c++)
                        to[r * row + c] = from[r * p->b_row + c * p->b_column];
        }
    p->b = (const char *)packed;
    p->b_row = row;
}

VECTOR_INLINE bool has_contiguous_rows(const Product *p) {
    return p->b_column == 1 || p->n == 1;
}

/* Rows that lie a multiple of 512 bytes apart compete for a few sets of a cache. */
VECTOR_INLINE bool crowds_cache(int64_t stride, int64_t count) {
    return stride * REAL_BYTES % 512 == 0 && stride * REAL_BYTES * count > FIRST_LEVEL_BYTES;
}

VECTOR_INLINE bool should_pack_b(const Product *p) {
    if (!has_contiguous_rows(p))
        return true;
    const int64_t bytes = smaller(p->k, DEPTH) * p->b_row * REAL_BYTES;
    if (bytes <= FIRST_LEVEL_BYTES || p->n == 1)
        return false;
    if (p->n > PANEL_COLUMNS && bytes > 16 * FIRST_LEVEL_BYTES)
        return true;
    return p->m > (crowds_cache(p->b_row, p->k) ? 2 * TILE_ROWS : 2 * BLOCK_ROWS);
}

/* In a transposed a, each step of k is on another line of the cache. */
VECTOR_INLINE bool should_pack_a(const Product *p) {
    return p->a_row == 1 && p->m > TILE_ROWS && p->a_column > BLOCK_ROWS &&
           p->a_column * p->k * REAL_BYTES > 4 * FIRST_LEVEL_BYTES;
}

VECTOR_INLINE void multiply_row_blocks(const Product *p, int64_t panel_step, Real *packed_a) {
    for (int64_t i = 0; i < p->m; i += BLOCK_ROWS) {
        Product block = *p;
        keep_rows(&block, REAL_BYTES, i, BLOCK_ROWS);
        if (packed_a) {
            copy_rows(packed_a, BLOCK_ROWS, (const Real *)block.a, p->a_column, p->k, block.m);
            block.a = (const char *)packed_a;
            block.a_column = BLOCK_ROWS;
        }
        multiply_block(&block, panel_step);
    }
}

/* An operand for which there is room is packed. `width` is how many columns of b that room holds.
 */
VECTOR_FUNCTION void multiply_blocks(const Product *p, int64_t width, Real *packed_a,
                                     Real *packed_b) {
    for (int64_t j = 0; j < p->n; j += width)
        for (int64_t s = 0; s < p->k || s == 0; s += DEPTH) {
            Product block = *p;
            keep_columns(&block, REAL_BYTES, j, width);
            block.k = smaller(p->k - s, DEPTH);
            block.a += s * p->a_column * REAL_BYTES;
            block.b += s * p->b_row * REAL_BYTES;
            if (s > 0)
                block.addend = block.out, block.addend_row = p->out_row, block.addend_column = 1;
            if (packed_b)
                pack_b(&block, packed_b);
            multiply_row_blocks(&block, PANEL_COLUMNS * (packed_b ? block.k : 1), packed_a);
        }
}

VECTOR_FUNCTION void multiply_without_workspace(const Product *p) {
    Vector panel[DEPTH];
    multiply_blocks(p, LANES, NULL, (Real *)panel);
}

VECTOR_FUNCTION void multiply_in_blocks(const Product *p) {
    const bool packs_a = should_pack_a(p), packs_b = should_pack_b(p);
    Real *workspace = packs_a || packs_b ? packing_workspace() : NULL;
    if (!workspace && (packs_a || packs_b))
        multiply_without_workspace(p);
    else
        multiply_blocks(p, BLOCK_COLUMNS, packs_a ? workspace + BLOCK_COLUMNS * DEPTH : NULL,
                        packs_b ? workspace : NULL);
}

/* Packs a matrix that lies as the product's b does, with contiguous columns. */
VECTOR_INLINE void pack_transposed(Real *panel, int64_t row, const Real *b, const Product *p) {
    if (LANES > 4 && p->n <= 4 && p->k <= 4)
        transpose_square(panel, LANES, b, p->b_column, p->n, p->k, 4, true);
    else if (LANES > 8 && p->n <= 8 && p->k <= 8)
        transpose_square(panel, LANES, b, p->b_column, p->n, p->k, 8, true);
    else
        transpose_squares(panel, row, b, p->b_column, p->n, p->k, true);
}

/* For a b of one small panel. Even the smallest thread stacks have room for a tiny one. */
#define SMALL_PANEL_BYTES (16 * 1024)
#define TINY_PANEL_BYTES 2048

VECTOR_FUNCTION void multiply_small_packed(const Product *p) {
    Vector tiny[TINY_PANEL_BYTES / VECTOR_BYTES];
    Vector *panel =
        p->k * packed_row(p->n) * REAL_BYTES <= TINY_PANEL_BYTES ? tiny : packing_workspace();
    if (!panel) {
        multiply_without_workspace(p);
        return;
    }
    Product packed = *p;
    packed.b = (const char *)panel, packed.b_row = packed_row(p->n);
    if (p->b_row == 1)
        pack_transposed((Real *)panel, packed.b_row, (const Real *)p->b, p);
    else
        packed = *p, pack_b(&packed, (Real *)panel);
    multiply_block(&packed, 0);
}

/* A tall matrix times a short vector, where a tile would use one lane. Squares of `a` are turned
 * instead, so that each lane has a row. That pays only with the widest vectors. */

VECTOR_INLINE Vector add_turned_square(Vector sums, const Product *p, int64_t i, int64_t s,
                                       int most) {
    const int64_t columns = smaller(p->k - s, most);
    const Real *a = (const Real *)p->a + i * p->a_row + s, *b = (const Real *)p->b + s * p->b_row;
    Vector lines[LANES];
    UNROLLED
    for (int r = 0; r < LANES; r++)
        lines[r] = load_part(a + r * p->a_row, first_lanes(columns));
    transpose_lines(lines);
    UNROLLED
    for (int c = 0; c < most; c++)
        if (c < columns)
            sums = multiply_add(lines[c], broadcast(b[c * p->b_row]), sums);
    return sums;
}

VECTOR_INLINE bool is_tall(const Product *p) {
    return VECTOR_BYTES == 64 && p->n == 1 && p->m >= 2 * LANES && p->k >= 2 && p->k <= DEPTH &&
           p->a_column == 1 && p->out_row == 1 && !p->subtracts &&
           (!p->addend || (p->addend_row <= 1 && p->addend != p->out));
}

/* The last square overlaps the one before it. */
VECTOR_FUNCTION void multiply_tall(const Product *product) {
    const Product p = *product;
    for (int64_t next = 0; next < p.m; next += LANES) {
        const int64_t i = smaller(next, p.m - LANES);
        Vector sums = {0};
        int64_t s = 0;
        for (; p.k - s > 4; s += LANES)
            sums = add_turned_square(sums, &p, i, s, LANES);
        if (s < p.k)
            sums = add_turned_square(sums, &p, i, s, LANES < 4 ? LANES : 4);
        const Real *addend = (const Real *)p.addend;
        if (addend)
            sums += p.addend_row ? load(addend + i) : broadcast(*addend);
        store((Real *)p.out + i, sums);
    }
}

VECTOR_FUNCTION void multiply(const Product *p) {
    /* A stride that leads to no element can be anything, even too long to add to a pointer. */
    Product tamed;
    if (UNLIKELY(p->k < 2)) {
        tamed = *p;
        tamed.a_column = tamed.b_row = 1;
        if (p->k == 0)
            tamed.a_row = 0, tamed.b_column = 1;
        p = &tamed;
    }
    if (is_tall(p))
        multiply_tall(p);
    else if (p->k > DEPTH || p->m > 2 * BLOCK_ROWS)
        multiply_in_blocks(p);
    else if (!should_pack_b(p) && !should_pack_a(p))
        multiply_block(p, PANEL_COLUMNS);
    else if (!has_contiguous_rows(p) && p->n <= PANEL_COLUMNS &&
             p->k * packed_row(p->n) * REAL_BYTES <= SMALL_PANEL_BYTES)
        multiply_small_packed(p);
    else
        multiply_in_blocks(p);
}

#if VECTOR_BYTES == 64
/* Fewer products do not repay working out the lanes. */
#define MANY_PRODUCTS 24

/* Each lane takes the element of the pair of vectors that `places` names. */
VECTOR_INLINE Vector pick(const Vector *pair, BitsVector places) {
    return BY_PRECISION(_mm512_permutex2var_ps, _mm512_permutex2var_pd)(pair[0], (__m512i)places,
                                                                        pair[1]);
}

/* How many matrices, `step` apart, lie within two vectors. */
static int64_t matrices_in_pair(int64_t span, int64_t step) {
    return span > 2 * LANES ? 0 : step ? 1 + (2 * LANES - span) / step : 2 * LANES;
}

/* Where whole operands and results fit into two vectors each, every element of as many results as
 * fit has a lane, which picks its own factors. Returns how many of the products it has done. */
VECTOR_FUNCTION int64_t multiply_in_lanes(const Product *p, int64_t count, int64_t a_step,
                                          int64_t b_step) {
    const int64_t a_span = (p->m - 1) * p->a_row + (p->k - 1) * p->a_column + 1;
    const int64_t b_span = (p->k - 1) * p->b_row + (p->n - 1) * p->b_column + 1, size = p->m * p->n;
    const int64_t group =
        smaller(matrices_in_pair(size, size),
                smaller(matrices_in_pair(a_span, a_step), matrices_in_pair(b_span, b_step)));
    if (group == 0)
        return 0;
    BitsVector a_starts[2] = {0}, b_starts[2] = {0};
    for (int64_t g = 0, lane = 0; g < group; g++)
        for (int64_t i = 0; i < p->m; i++)
            for (int64_t j = 0; j < p->n; j++, lane++) {
                a_starts[lane / LANES][lane % LANES] = (Bits)(g * a_step + i * p->a_row);
                b_starts[lane / LANES][lane % LANES] = (Bits)(g * b_step + j * p->b_column);
            }
    Part a_parts[2], b_parts[2], out_parts[2];
    for (int v = 0; v < 2; v++) {
        a_parts[v] = lanes_for((group - 1) * a_step + a_span - v * LANES);
        b_parts[v] = lanes_for((group - 1) * b_step + b_span - v * LANES);
        out_parts[v] = lanes_for(group * size - v * LANES);
    }
    const Product own = *p;
    int64_t done = 0;
    for (; count - done >= group; done += group) {
        Vector a[2], b[2], sums[2] = {0};
        BitsVector in_a[2], in_b[2];
        UNROLLED
        for (int v = 0; v < 2; v++) {
            a[v] = load_part((const Real *)own.a + done * a_step + v * LANES, a_parts[v]);
            b[v] = load_part((const Real *)own.b + done * b_step + v * LANES, b_parts[v]);
            in_a[v] = a_starts[v], in_b[v] = b_starts[v];
        }
        for (int64_t s = 0; s < own.k; s++) {
            UNROLLED
            for (int v = 0; v < 2; v++) {
                sums[v] = multiply_add(pick(a, in_a[v]), pick(b, in_b[v]), sums[v]);
                in_a[v] += (Bits)own.a_column, in_b[v] += (Bits)own.b_row;
            }
        }
        UNROLLED
        for (int v = 0; v < 2; v++)
            store_part((Real *)own.out + done * size + v * LANES, sums[v], out_parts[v]);
    }
    return done;
}
#endif

/* A batch of tiny products would otherwise spend its time in choosing how to multiply each. */
VECTOR_FUNCTION void multiply_tiny(const Product *first, int64_t count, int64_t a_step,
                                   int64_t b_step) {
    Product p = *first;
    _Alignas(VECTOR_BYTES) Real packed[TINY_DEPTH * LANES];
    const bool packs = !has_contiguous_rows(first);
    p.b_row = packs ? LANES : p.b_row;
    if (p.k == 1) /* as in `multiply` */
        p.a_column = p.b_row = 1;
    int64_t done = 0;
#if VECTOR_BYTES == 64
    if (count >= MANY_PRODUCTS)
        done = multiply_in_lanes(first, count, a_step, b_step);
#endif
    for (int64_t i = done; i < count; i++) {
        const Real *b = (const Real *)first->b + i * b_step;
        const bool is_new = packs && (b_step || i == done);
        if (is_new && first->b_row == 1)
            pack_transposed(packed, LANES, b, first);
        for (int64_t s = 0; is_new && first->b_row != 1 && s < p.k; s++)
            for (int64_t j = 0; j < p.n; j++)
                packed[s * LANES + j] = b[s * first->b_row + j * first->b_column];
        p.a = first->a + i * a_step * REAL_BYTES;
        p.out = first->out + i * p.m * p.n * REAL_BYTES;
        multiply_panels(&p, &(Panels){packs ? packed : b, 0, p.n, 0}, 1, true);
    }
}
