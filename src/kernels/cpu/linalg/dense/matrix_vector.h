/* A matrix times a vector.
 *
 * Within a run of k, term s goes to partial sum s % LANES, and then neighbouring partial sums are
 * added until one is left. Runs are added up as doubles. A matrix with contiguous rows keeps the
 * partial sums in the lanes of a vector, and one with contiguous columns keeps the same sums in
 * separate vectors, so both give the same bits. */
#pragma once

#include "kernels/cpu/linalg/dense/vectors.h"

#define RUN (4096 / REAL_BYTES)
#define ROWS_AT_ONCE (2048 / REAL_BYTES)

/* Too large for the smallest thread stacks, so it lies in the packing room. */
typedef struct {
    Vector pending[5][ROWS_AT_ONCE / LANES];
    double totals[ROWS_AT_ONCE];
    Real x[RUN], row[RUN]; /* contiguous copies */
} VectorRoom;

/* Some rows of the matrix, over one run. */
typedef struct {
    const Real *a, *x;
    int64_t rows, length, a_row, a_column;
} Run;

VECTOR_INLINE Vector add_neighbours(Vector a, Vector b) {
    return SHUFFLE(a, b, EVEN) + SHUFFLE(a, b, ODD);
}

VECTOR_INLINE Real sum_of_lanes(Vector sums) {
    UNROLLED
    for (int round = 0; round < __builtin_ctz(LANES); round++)
        sums = add_neighbours(sums, sums);
    return sums[0];
}

VECTOR_INLINE void add_dots(double *totals, const Real *a, int64_t a_row, const Run *run,
                            int rows) {
    Vector sums[8] = {0};
    int64_t s = 0;
    for (; s + LANES <= run->length; s += LANES) {
        UNROLLED
        for (int r = 0; r < rows; r++)
            sums[r] = multiply_add(load(a + r * a_row + s), load(run->x + s), sums[r]);
    }
    if (s < run->length) {
        const Part rest = first_lanes(run->length - s);
        UNROLLED
        for (int r = 0; r < rows; r++)
            sums[r] = multiply_add(load_part(a + r * a_row + s, rest), load_part(run->x + s, rest),
                                   sums[r]);
    }
    UNROLLED
    for (int r = 0; r < rows; r++)
        totals[r] += sum_of_lanes(sums[r]);
}

/* A lone row has no others to keep the CPU busy while it waits for a sum, so it keeps four. */
VECTOR_INLINE Real lone_dot(const Real *a, const Real *x, int64_t length) {
    Vector sums[4] = {0};
    int64_t s = 0;
    for (; s + 4 * LANES <= length; s += 4 * LANES) {
        UNROLLED
        for (int v = 0; v < 4; v++)
            sums[v] = multiply_add(load(a + s + v * LANES), load(x + s + v * LANES), sums[v]);
    }
    for (; s < length; s += LANES) {
        const Part part = lanes_for(length - s);
        sums[0] = multiply_add(load_part(a + s, part), load_part(x + s, part), sums[0]);
    }
    return sum_of_lanes((sums[0] + sums[1]) + (sums[2] + sums[3]));
}

VECTOR_INLINE const Real *contiguous(const Real *from, int64_t step, int64_t length,
                                     Real *workspace) {
    for (int64_t s = 0; step != 1 && s < length; s++)
        workspace[s] = from[s * step];
    return step == 1 ? from : workspace;
}

VECTOR_FUNCTION void add_run_by_rows(VectorRoom *workspace, const Run *run, bool is_lone) {
    double *totals = workspace->totals;
    int64_t i = 0;
    for (; run->a_column == 1 && i + 8 <= run->rows; i += 8)
        add_dots(totals + i, run->a + i * run->a_row, run->a_row, run, 8);
    for (; run->a_column == 1 && i + 2 <= run->rows; i += 2)
        add_dots(totals + i, run->a + i * run->a_row, run->a_row, run, 2);
    for (; i < run->rows; i++) {
        const Real *row =
            contiguous(run->a + i * run->a_row, run->a_column, run->length, workspace->row);
        if (is_lone)
            totals[i] += lone_dot(row, run->x, run->length);
        else
            add_dots(totals + i, row, 0, run, 1);
    }
}

/* Adds `count` columns, LANES apart from column s on, to one partial sum of every row. */
VECTOR_INLINE void add_columns(Vector *sums, const Run *run, int64_t s, int count, bool is_first) {
    const Real *a = run->a + s * run->a_column;
    const int64_t rows = run->rows, step = LANES * run->a_column;
    Vector weights[4];
    UNROLLED
    for (int c = 0; c < count; c++)
        weights[c] = broadcast(run->x[s + c * LANES]);
    for (int64_t i = 0; i < rows; i += LANES, sums++) {
        const Part part = first_lanes(smaller(rows - i, LANES));
        Vector sum = is_first ? (Vector){0} : *sums;
        UNROLLED
        for (int c = 0; c < count; c++) {
            sum = multiply_add(load_part(a + c * step + i, part), weights[c], sum);
            __builtin_prefetch(a + (c + count) * step + i, 0,
                               2); /* too far for the CPU to foresee */
        }
        *sums = sum;
    }
}

/* Neighbours are added as soon as both are complete, so few partial sums are pending at a time. */
VECTOR_FUNCTION void add_run_by_columns(VectorRoom *restrict workspace, const Run *run) {
    Vector(*pending)[ROWS_AT_ONCE / LANES] = workspace->pending;
    int top = 0;
    for (int lane = 0; lane < LANES; lane++, top++) {
        int64_t s = lane;
        for (; s + 3 * LANES < run->length; s += 4 * LANES)
            add_columns(pending[top], run, s, 4, s == lane);
        for (; s < run->length; s += LANES)
            add_columns(pending[top], run, s, 1, s == lane);
        if (s == lane)
            add_columns(pending[top], run, 0, 0, true);
        for (int pairs = lane; pairs & 1; pairs >>= 1, top--)
            for (int64_t v = 0; v * LANES < run->rows; v++)
                pending[top - 1][v] += pending[top][v];
    }
    for (int64_t i = 0; i < run->rows; i++)
        workspace->totals[i] += ((const Real *)pending[0])[i];
}

/* With few rows, all the partial sums of a vector's worth of them stay in registers. */
VECTOR_FUNCTION void add_run_by_short_columns(double *totals, const Run *run) {
    const int64_t length = run->length, step = run->a_column;
    for (int64_t i = 0; i < run->rows; i += LANES) {
        const int64_t rows = smaller(run->rows - i, LANES);
        const Part part = first_lanes(rows);
        Vector sums[LANES] = {0};
        for (int64_t s = 0; s < length; s += LANES) {
            const Real *a = run->a + i + s * step, *x = run->x + s;
            UNROLLED
            for (int lane = 0; lane < LANES; lane++)
                if (LIKELY(lane < length - s))
                    sums[lane] = multiply_add(load_part(a + lane * step, part), broadcast(x[lane]),
                                              sums[lane]);
        }
        UNROLLED
        for (int round = 1; round <= __builtin_ctz(LANES); round++) {
            UNROLLED
            for (int lane = 0; lane < LANES >> round; lane++)
                sums[lane] = sums[2 * lane] + sums[2 * lane + 1];
        }
        const Vector sum = sums[0];
        for (int64_t r = 0; r < rows; r++)
            totals[i + r] += sum[r];
    }
}

VECTOR_FUNCTION void multiply_by_vector_in(VectorRoom *workspace, const Product *p, bool is_lone) {
    double *totals = workspace->totals;
    for (int64_t i = 0; i < p->m; i += ROWS_AT_ONCE) {
        const int64_t rows = smaller(p->m - i, ROWS_AT_ONCE);
        for (int64_t r = 0; r < rows; r++)
            totals[r] = p->addend ? ((const Real *)p->addend)[(i + r) * p->addend_row] : 0;
        for (int64_t s = 0; s < p->k; s += RUN) {
            const int64_t length = smaller(p->k - s, RUN);
            const Real *a = (const Real *)p->a + i * p->a_row + s * p->a_column;
            const Real *x =
                contiguous((const Real *)p->b + s * p->b_row, p->b_row, length, workspace->x);
            const Run run = {a, x, rows, length, p->a_row, p->a_column};
            if (p->a_row != 1 || p->a_column == 1 || is_lone)
                add_run_by_rows(workspace, &run, is_lone);
            else if (p->a_column <= 4 * LANES)
                add_run_by_short_columns(totals, &run);
            else
                add_run_by_columns(workspace, &run);
        }
        for (int64_t r = 0; r < rows; r++)
            ((Real *)p->out)[(i + r) * p->out_row] = (Real)totals[r];
    }
}

VECTOR_FUNCTION void multiply_by_vector_without_workspace(const Product *p, bool is_lone) {
    VectorRoom workspace;
    multiply_by_vector_in(&workspace, p, is_lone);
}

VECTOR_FUNCTION void multiply_by_vector(const Product *p, bool is_lone) {
    VectorRoom *workspace = packing_workspace();
    if (workspace)
        multiply_by_vector_in(workspace, p, is_lone);
    else
        multiply_by_vector_without_workspace(p, is_lone);
}
