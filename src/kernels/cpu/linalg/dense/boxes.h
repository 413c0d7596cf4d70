/* Moving elements about: strided copies and additions, and transposition. */
#pragma once

#include "kernels/cpu/linalg/dense/vectors.h"

typedef enum { ADJACENT, FROM_EVERY_OTHER, ADD_TO_EVERY_OTHER, SCATTERED } RowKind;

/* With AVX2 a masked store costs many plain ones on some CPUs, even if it masks nothing. */
VECTOR_INLINE void store_lanes(Real *to, Vector value, const Part *parts, int which) {
    if (parts)
        store_part(to, value, parts[which]);
    else
        store(to, value);
}

VECTOR_INLINE Vector load_lanes(const Real *from, const Part *parts, int which) {
    return parts ? load_part(from, parts[which]) : load(from);
}

/* Up to LANES elements of a row. `parts` are the lanes that they fill when adjacent, and then the
 * lanes of the two vectors that they span when every other element is skipped. NULL stands
 * for all lanes. */
VECTOR_INLINE void move_vector(Real *to, const Real *from, const Part *parts, RowKind kind,
                               bool adds) {
    if (kind == ADD_TO_EVERY_OTHER) {
        Vector values = load_lanes(from, parts, 0), zeros = {0};
        Vector first = load_lanes(to, parts, 1), second = load_lanes(to + LANES, parts, 2);
        store_lanes(to, first + SHUFFLE(values, zeros, FIRST_HALVES_IN_TURN), parts, 1);
        store_lanes(to + LANES, second + SHUFFLE(values, zeros, SECOND_HALVES_IN_TURN), parts, 2);
        return;
    }
    Vector values = load_lanes(from, parts, kind == FROM_EVERY_OTHER);
    if (kind == FROM_EVERY_OTHER)
        values = SHUFFLE(values, load_lanes(from + LANES, parts, 2), EVEN);
    store_lanes(to, adds ? load_lanes(to, parts, 0) + values : values, parts, 0);
}

/* The last three dimensions of a box. Rows are often short, so their lanes are worked out once. */
VECTOR_INLINE void move_planes(const Box *box, Real *to, const Real *from, RowKind kind,
                               bool adds) {
    const int64_t to_step =
        kind == SCATTERED ? box->to_strides[4] : 1 + (kind == ADD_TO_EVERY_OTHER);
    const int64_t from_step =
        kind == SCATTERED ? box->from_strides[4] : 1 + (kind == FROM_EVERY_OTHER);
    const int64_t width = box->sizes[4], last = (width - 1) / LANES * LANES, rest = width - last;
    /* A load waits for an earlier store whose vector it overlaps, even in lanes that neither uses.
     * Then additions go from plane to plane before they go on to the next row. */
    const bool overlaps = adds && (last + LANES) * to_step > box->to_strides[3];
    const int inner = overlaps && box->sizes[2] >= 4 ? 2 : 3, outer = 5 - inner;
    const int64_t planes = box->sizes[outer], rows = box->sizes[inner];
    const int64_t to_row = box->to_strides[inner], from_row = box->from_strides[inner];
    /* A copy can end in a whole vector that overlaps the one before it. */
    const bool ends_whole = VECTOR_BYTES == 32 && kind == ADJACENT && !adds && width >= LANES;
    const Part end[] = {lanes_for(rest), lanes_for(2 * rest - 1), lanes_for(2 * rest - 1 - LANES)};
    for (int64_t plane = 0; plane < planes; plane++) {
        Real *target = to + plane * box->to_strides[outer];
        const Real *source = from + plane * box->from_strides[outer];
        for (int64_t row = 0; row < rows; row++, target += to_row, source += from_row) {
            if (kind == SCATTERED) {
                for (int64_t i = 0; i < width; i++)
                    target[i * to_step] =
                        adds ? target[i * to_step] + source[i * from_step] : source[i * from_step];
                continue;
            }
            for (int64_t i = 0; i < last; i += LANES)
                move_vector(target + i * to_step, source + i * from_step, NULL, kind, adds);
            if (ends_whole)
                move_vector(target + width - LANES, source + width - LANES, NULL, kind, adds);
            else
                move_vector(target + last * to_step, source + last * from_step, end, kind, adds);
        }
    }
}

VECTOR_INLINE void move_any_planes(const Box *box, Real *to, const Real *from, bool adds) {
    const int64_t to_step = box->to_strides[4], from_step = box->from_strides[4];
    if (to_step == 1 && from_step == 1)
        move_planes(box, to, from, ADJACENT, adds);
    else if (to_step == 1 && from_step == 2)
        move_planes(box, to, from, FROM_EVERY_OTHER, adds);
    else if (to_step == 2 && from_step == 1 && adds)
        move_planes(box, to, from, ADD_TO_EVERY_OTHER, adds);
    else
        move_planes(box, to, from, SCATTERED, adds);
}

VECTOR_FUNCTION void move_box(const Box *box) {
    for (int64_t i = 0; i < box->sizes[0] && box->sizes[4]; i++)
        for (int64_t j = 0; j < box->sizes[1]; j++) {
            Real *to = (Real *)box->to + i * box->to_strides[0] + j * box->to_strides[1];
            const Real *from =
                (const Real *)box->from + i * box->from_strides[0] + j * box->from_strides[1];
            if (box->adds)
                move_any_planes(box, to, from, true);
            else
                move_any_planes(box, to, from, false);
        }
}

/* Dealing all the elements into evens and odds rotates the bits of their positions by one, so doing
 * that once for each bit of a column swaps rows and columns. */
VECTOR_INLINE void transpose_lines(Vector *lines) {
    Vector dealt[LANES];
    UNROLLED
    for (int round = 0; round < __builtin_ctz(LANES); round++) {
        UNROLLED
        for (int r = 0; r < LANES / 2; r++) {
            dealt[r] = SHUFFLE(lines[2 * r], lines[2 * r + 1], EVEN);
            dealt[LANES / 2 + r] = SHUFFLE(lines[2 * r], lines[2 * r + 1], ODD);
        }
        UNROLLED
        for (int r = 0; r < LANES; r++)
            lines[r] = dealt[r];
    }
}

/* Up to LANES rows and columns. With `pads`, whole vectors are written. `most` is a constant bound
 * on both counts, which lets the compiler drop the steps that a small square does not need. */
VECTOR_INLINE void transpose_square(Real *to, int64_t to_row, const Real *from, int64_t from_row,
                                    int64_t rows, int64_t columns, int most, bool pads) {
    Vector lines[LANES];
    UNROLLED
    for (int r = 0; r < LANES; r++, from += from_row)
        lines[r] = r >= most || r >= rows ? (Vector){0}
                   : columns == LANES     ? load(from)
                                          : load_part(from, first_lanes(columns));
    transpose_lines(lines);
    UNROLLED
    for (int c = 0; c < most; c++, to += to_row) {
        if (c < columns && (pads || rows == LANES))
            store(to, lines[c]);
        else if (c < columns)
            store_part(to, lines[c], first_lanes(rows));
    }
}

VECTOR_INLINE void transpose_squares(Real *to, int64_t to_row, const Real *from, int64_t from_row,
                                     int64_t rows, int64_t columns, bool pads) {
    for (int64_t i = 0; i < rows; i += LANES)
        for (int64_t j = 0; j < columns; j += LANES) {
            Real *target = to + j * to_row + i;
            const Real *source = from + i * from_row + j;
            if (rows - i >= LANES && columns - j >= LANES)
                transpose_square(target, to_row, source, from_row, LANES, LANES, LANES, pads);
            else
                transpose_square(target, to_row, source, from_row, smaller(rows - i, LANES),
                                 smaller(columns - j, LANES), LANES, pads);
        }
}

VECTOR_FUNCTION void transpose(void *to, int64_t to_row, const void *from, int64_t from_row,
                               int64_t rows, int64_t columns) {
    transpose_squares(to, to_row, from, from_row, rows, columns, false);
}
