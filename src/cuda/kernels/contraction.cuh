/* The loops of a contraction. The order of each sum follows from the sizes alone.
 *
 * A kernel describes one entry of its batch with a class, which is made from the parameters and the
 * entry's number, and has these members:
 *
 *     columns, depth        how many columns and terms this entry has
 *     Column, column(j)     whatever locates a column in b and in the result
 *     Term, term(k)         whatever locates a term in a and in b
 *     a(i, term), b(term, column), bias(i, column)
 *     place(i, column)      the offset in the result */
#pragma once

#include "cuda/kernels/contraction.h"

/* Integers are summed without a sign, so that they wrap around. */
static auto zero_sum() {
    if constexpr (IS_FLOAT_DTYPE(T_DTYPE))
        return T();
    else if constexpr (T_DTYPE == DTYPE_INT64)
        return uint64_t();
    else
        return uint32_t();
}
using Sum = decltype(zero_sum());

static inline Sum multiply_add(Sum a, Sum b, Sum sum) {
    if constexpr (T_DTYPE == DTYPE_FLOAT32)
        return __fmaf_rn(a, b, sum);
    else if constexpr (T_DTYPE == DTYPE_FLOAT64)
        return __fma_rn(a, b, sum);
    else
        return a * b + sum;
}

static inline Sum element_of(const char *array, int64_t offset) {
    return ((const T *)array)[offset];
}

template <class Entry>
static inline void store(const Contraction &c, const Entry &entry, int64_t part, int64_t row,
                         const typename Entry::Column &column, Sum sum) {
    if (c.bias && part == 0)
        sum += entry.bias(row, column);
    ((T *)c.out)[part * c.out_count + entry.place(row, column)] = (T)sum;
}

/* Every member of every team calls this, and the first of each gets its team's total. */
static inline Sum team_total(Sum sum, int team, int member, int member_gap) {
    __shared__ Sum sums[CONTRACTION_THREADS];
#pragma unroll 1
    for (int half = team / 2; half > 0; half /= 2) {
        if (member >= half && member < 2 * half)
            sums[threadIdx.x] = sum;
        __syncthreads();
        if (member < half)
            sum += sums[threadIdx.x + half * member_gap];
    }
    if (team > 1)
        __syncthreads();
    return sum;
}

/* The members of a team take the terms in turn. Neighbouring threads are in one team or in
 * neighbouring teams, whichever makes them read neighbouring elements of the larger operand. */
template <class Entry, class Parameters> static inline void contract_by_teams(const Parameters &p) {
    const Contraction &c = p.contraction;
    const unsigned team = c.team, teams = blockDim.x / team;
    const bool is_adjacent = c.columns > c.rows ? c.b_runs_along_terms : c.a_runs_along_terms;
    const int member = is_adjacent ? threadIdx.x % team : threadIdx.x / teams;
    const int own_team = is_adjacent ? threadIdx.x / team : threadIdx.x % teams;
    const int64_t count = c.parts * c.entries * c.rows * c.columns;
#pragma unroll 1
    for (int64_t first = (int64_t)blockIdx.x * teams; first < count; first += gridDim.x * teams) {
        int64_t part = min(first + own_team, count - 1);
        const int64_t j = split_index(&part, c.columns), i = split_index(&part, c.rows);
        const Entry entry(p, split_index(&part, c.entries));
        const bool exists = first + own_team < count && j < entry.columns;
        const auto column = entry.column(j);
        const int64_t stop = exists ? min(entry.depth, (part + 1) * c.part_depth) : 0;
        Sum sum = 0;
#pragma unroll 4
        for (int64_t k = part * c.part_depth + member; k < stop; k += team) {
            const auto term = entry.term(k);
            sum = multiply_add(entry.a(i, term), entry.b(term, column), sum);
        }
        sum = team_total(sum, team, member, is_adjacent ? 1 : teams);
        if (exists && member == 0)
            store(c, entry, part, i, column, sum);
    }
}

/* Some terms of a tile's rows of a, or of its columns of b: LINES of them. They pass from global
 * memory through registers, where they wait while the block is busy with the previous ones, and
 * then to shared memory. Each thread computes with OWN of the lines. */
template <int LINES, int OWN, int TERMS> struct Slab {
    /* The padding spreads one line's terms over the banks. */
    using Shared = Sum[TERMS][LINES + 4];
    static constexpr int SIZE = LINES * TERMS, SHARE = (SIZE - 1) / CONTRACTION_THREADS + 1;
    /* A thread's lines come in runs that it can read with one instruction. */
    static constexpr int RUN = OWN < 4 ? OWN : 4;

    bool runs_along_terms;
    Sum waiting[SHARE];

    template <class Visit> void for_own_share(Visit visit) {
#pragma unroll
        for (int n = 0; n < SHARE; n++) {
            const unsigned at = n * CONTRACTION_THREADS + threadIdx.x;
            if (SIZE % CONTRACTION_THREADS == 0 || at < SIZE)
                visit(waiting[n], runs_along_terms ? at / TERMS : at % LINES,
                      runs_along_terms ? at % TERMS : at / LINES);
        }
    }

    template <class Read> void fetch(int lines, int terms, Read read) {
        for_own_share([&](Sum &value, int line, int term) {
            value = line < lines && term < terms ? read(line, term) : Sum();
        });
    }

    void publish(Shared &shared) {
        for_own_share([&](Sum &value, int line, int term) { shared[term][line] = value; });
    }

    static int own_line(int position, int n) {
        return n / RUN * (LINES / OWN * RUN) + position * RUN + n % RUN;
    }
};

/* A block computes ROWS x COLUMNS elements, and a thread OWN_ROWS x OWN_COLUMNS of those. */
template <int ROWS, int COLUMNS, int OWN_ROWS, int OWN_COLUMNS, int TERMS> struct Tile {
    using Left = Slab<ROWS, OWN_ROWS, TERMS>;
    using Right = Slab<COLUMNS, OWN_COLUMNS, TERMS>;
    static constexpr int THREADS_ACROSS = COLUMNS / OWN_COLUMNS;
    static_assert(ROWS / OWN_ROWS * THREADS_ACROSS == CONTRACTION_THREADS);

    const int down = threadIdx.x / THREADS_ACROSS, across = threadIdx.x % THREADS_ACROSS;
    Sum sums[OWN_ROWS][OWN_COLUMNS] = {};

    void accumulate(const typename Left::Shared &left, const typename Right::Shared &right) {
#pragma unroll
        for (int k = 0; k < TERMS; k++)
#pragma unroll
            for (int i = 0; i < OWN_ROWS; i++)
#pragma unroll
                for (int j = 0; j < OWN_COLUMNS; j++)
                    sums[i][j] = multiply_add(left[k][Left::own_line(down, i)],
                                              right[k][Right::own_line(across, j)], sums[i][j]);
    }

    /* Locating a column or a term may take divisions, so one thread does it for the block. */
    template <class Entry>
    void compute(const Contraction &c, const Entry &entry, int64_t part, int64_t first_row,
                 int64_t first_column) {
        __shared__ __align__(16) typename Left::Shared shared_left;
        __shared__ __align__(16) typename Right::Shared shared_right;
        __shared__ typename Entry::Column columns[COLUMNS];
        __shared__ typename Entry::Term terms[TERMS];
        const int height = min(c.rows - first_row, (int64_t)ROWS);
        const int width = min(entry.columns - first_column, (int64_t)COLUMNS), thread = threadIdx.x;
        const int64_t start = part * c.part_depth, stop = min(entry.depth, start + c.part_depth);
        Left left = {c.a_runs_along_terms};
        Right right = {c.b_runs_along_terms};
        if (thread < width)
            columns[thread] = entry.column(first_column + thread);
#pragma unroll 1
        for (int64_t k = start;; k += TERMS) { /* fetches from k on, and sums the terms before */
            const int count = max(min(stop - k, (int64_t)TERMS), (int64_t)0);
            if (thread < count)
                terms[thread] = entry.term(k + thread);
            __syncthreads();
            left.fetch(height, count,
                       [&](int i, int t) { return entry.a(first_row + i, terms[t]); });
            right.fetch(width, count, [&](int j, int t) { return entry.b(terms[t], columns[j]); });
            if (k > start)
                accumulate(shared_left, shared_right);
            if (count == 0)
                break;
            __syncthreads();
            left.publish(shared_left);
            right.publish(shared_right);
        }
#pragma unroll
        for (int i = 0; i < OWN_ROWS; i++)
#pragma unroll
            for (int j = 0; j < OWN_COLUMNS; j++) {
                const int row = Left::own_line(down, i), column = Right::own_line(across, j);
                if (row < height && column < width)
                    store(c, entry, part, first_row + row, columns[column], sums[i][j]);
            }
        __syncthreads();
    }

    template <class Entry, class Parameters> static void contract(const Parameters &p) {
        const Contraction &c = p.contraction;
        const int64_t high = (c.rows - 1) / ROWS + 1, wide = (c.columns - 1) / COLUMNS + 1;
#pragma unroll 1
        for (int64_t tile = blockIdx.x; tile < c.parts * c.entries * high * wide;
             tile += gridDim.x) {
            int64_t part = tile;
            const int64_t column = split_index(&part, wide) * COLUMNS;
            const int64_t row = split_index(&part, high) * ROWS;
            const Entry entry(p, split_index(&part, c.entries));
            if (column < entry.columns)
                Tile().compute(c, entry, part, row, column);
        }
    }
};

template <class Entry, class Parameters> static inline void contract(const Parameters &p) {
    if constexpr (VARIANT == BY_TEAMS)
        contract_by_teams<Entry>(p);
    else if constexpr (VARIANT == BY_STRIPS)
        Tile<STRIP_ROWS, STRIP_COLUMNS, STRIP_ROWS, 1, 8>::contract<Entry>(p);
    else if constexpr (VARIANT == BY_SMALL_TILES)
        Tile<SMALL_TILE, SMALL_TILE, 2, 2, 16>::contract<Entry>(p);
    else if constexpr (VARIANT == BY_MEDIUM_TILES)
        Tile<MEDIUM_TILE, MEDIUM_TILE, 4, 4, 16>::contract<Entry>(p);
    else
        Tile<LARGE_TILE, LARGE_TILE, 8, 8, 8>::contract<Entry>(p);
}

/* The bound leaves a thread enough registers for its sums, and a multiprocessor two blocks. */
#define CONTRACTION_KERNEL(Parameters, Entry)                            \
    extern "C" __global__ void __launch_bounds__(CONTRACTION_THREADS, 2) \
        KERNEL_NAME(const __grid_constant__ Parameters p) {              \
        contract<Entry>(p);                                              \
    }
