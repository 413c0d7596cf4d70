/* For the many short rows of tall, narrow data. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Calls an inline function with the length as its last argument. The shortest lengths are
 * constants, so a loop over one row unrolls, and the loop over the rows can become vector code. */
#define WITH_SHORT_LENGTHS(length, function, ...) \
    ((length) == 2   ? function(__VA_ARGS__, 2)   \
     : (length) == 3 ? function(__VA_ARGS__, 3)   \
     : (length) == 4 ? function(__VA_ARGS__, 4)   \
                     : function(__VA_ARGS__, length))

/* A matrix with rows of fewer than NARROW elements is *folded*: several rows, of at most FOLDED
 * elements in all, count as one, which fills whole vectors. Their results are merged at the end. */
#define NARROW 16
#define FOLDED 64

static inline bool is_worth_folding(int64_t rows, int64_t columns) {
    return columns > 1 && columns < NARROW && rows * columns >= 8 * FOLDED;
}
