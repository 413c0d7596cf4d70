#include "kernels/cpu/elementwise/transpose.h"

#include <string.h>

#include "base/compiler.h"

/* Every CPU of interest has vectors of this width, and the time goes to memory in any case. */
#define VECTOR_BYTES 16
typedef uint32_t Words __attribute__((vector_size(VECTOR_BYTES), aligned(4), may_alias));

#if defined(__clang__)
#define SHUFFLE(a, b, ...) __builtin_shufflevector(a, b, __VA_ARGS__)
#else
#define SHUFFLE(a, b, ...) __builtin_shuffle(a, b, (Words){__VA_ARGS__})
#endif

/* A square whose side is one vector. The pitches are in bytes. */
ALWAYS_INLINE void transpose_square(char *to, int64_t to_pitch, const char *from,
                                    int64_t from_pitch, int64_t item_size) {
    Words a = *(const Words *)from, b = *(const Words *)(from + from_pitch);
    if (item_size == 4) {
        Words c = *(const Words *)(from + 2 * from_pitch);
        Words d = *(const Words *)(from + 3 * from_pitch);
        Words high_ab = SHUFFLE(a, b, 2, 6, 3, 7), high_cd = SHUFFLE(c, d, 2, 6, 3, 7);
        *(Words *)(to + 2 * to_pitch) = SHUFFLE(high_ab, high_cd, 0, 1, 4, 5);
        *(Words *)(to + 3 * to_pitch) = SHUFFLE(high_ab, high_cd, 2, 3, 6, 7);
        a = SHUFFLE(a, b, 0, 4, 1, 5);
        b = SHUFFLE(c, d, 0, 4, 1, 5);
    }
    *(Words *)to = SHUFFLE(a, b, 0, 1, 4, 5);
    *(Words *)(to + to_pitch) = SHUFFLE(a, b, 2, 3, 6, 7);
}

ALWAYS_INLINE void transpose(char *to, const char *from, int64_t size, int64_t pitch, int64_t rows,
                             int64_t columns) {
    const int64_t side = VECTOR_BYTES / size;
    const int64_t whole_rows = rows - rows % side, whole_columns = columns - columns % side;
    for (int64_t c = 0; c < whole_columns; c += side)
        for (int64_t r = 0; r < whole_rows; r += side)
            transpose_square(to + (r * columns + c) * size, columns * size,
                             from + (c * pitch + r) * size, pitch * size, size);
    for (int64_t c = whole_rows < rows ? 0 : whole_columns; c < columns; c++)
        for (int64_t r = c < whole_columns ? whole_rows : 0; r < rows; r++)
            memcpy(to + (r * columns + c) * size, from + (c * pitch + r) * size, size);
}

void transpose_block(char *to, const char *from, int64_t item_size, int64_t pitch, int64_t rows,
                     int64_t columns) {
    if (item_size == 4)
        transpose(to, from, 4, pitch, rows, columns);
    else
        transpose(to, from, 8, pitch, rows, columns);
}
