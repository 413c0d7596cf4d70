/* The step VARIANT of kernels/bags.h, for T. */
#include "kernels/bags.h"

static inline T element(const BagJob &p, int64_t pair, int64_t column) {
    return ((const T *)p.in)[p.from[pair] * p.width + column];
}

static inline T product_of_rows(const BagJob &p, int64_t pair) {
    T sum = 0;
    for (int64_t c = 0; is_pair_used(&p, pair) && c < p.width; c++)
        sum += element(p, pair, c) * ((const T *)p.other)[p.to[pair] * p.width + c];
    return sum;
}

static inline int64_t largest_row(const BagJob &p, int64_t bag, int64_t column) {
    int64_t pair = 0, winner = -1;
    for (int64_t end = p.pairs; pair < end;) {
        const int64_t middle = pair + (end - pair) / 2;
        if (p.to[middle] >= bag)
            end = middle;
        else
            pair = middle + 1;
    }
    for (T best = 0; pair < p.pairs && p.to[pair] == bag && best == best; pair++)
        if (is_pair_used(&p, pair) && (winner < 0 || !(element(p, pair, column) <= best)))
            best = element(p, pair, column), winner = p.from[pair];
    return winner < 0 ? 0 : winner;
}

KERNEL(BagJob) {
    const int64_t width = VARIANT == MULTIPLY_ROWS ? 1 : p.width;
    FOR_EACH_ITEM (item, (VARIANT == FIND_LARGEST_ROWS ? p.to_rows : p.pairs) * width) {
        int64_t row = item;
        const int64_t column = split_index(&row, width);
        if (VARIANT == MULTIPLY_ROWS)
            ((T *)p.out)[item] = product_of_rows(p, row);
        else if (VARIANT == FIND_LARGEST_ROWS)
            ((int64_t *)p.out)[item] = largest_row(p, row, column);
        else if (is_pair_used(&p, row))
            atomicAdd((T *)p.out + p.to[row] * width + column,
                      ((const T *)p.other)[row] * element(p, row, column));
    }
}
