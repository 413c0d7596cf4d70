#include "kernels/cpu/elementwise/short_rows.h"

#include <string.h>

/* Of each operand at a time. Even the smallest thread stacks have room for these. */
#define BATCH_BYTES 2048

typedef uint64_t Pair __attribute__((vector_size(16)));

/* Fills each row with one value. It writes a little past each, where the next then starts. */
ALWAYS_INLINE void spread_column(char *to, const char *from, int64_t size, int64_t step,
                                 int64_t row_bytes, int64_t count) {
    for (; count > 0; count--, to += row_bytes, from += step * size) {
        uint32_t narrow;
        uint64_t bits;
        memcpy(&narrow, from, sizeof narrow);
        if (size == sizeof bits)
            memcpy(&bits, from, sizeof bits);
        else
            bits = narrow * 0x100000001;
        const Pair pair = {bits, bits};
        int64_t at = 0;
        do {
            memcpy(to + at, &pair, sizeof pair);
            memcpy(to + at + sizeof pair, &pair, sizeof pair);
            KEEP_AS_LOOP;
        } while ((at += 2 * sizeof pair) < row_bytes);
    }
}

/* Each piece of the row is read once. The last overlaps the one before it. */
ALWAYS_INLINE void repeat_pieces(char *to, const char *from, int64_t step, int64_t piece,
                                 int64_t row_bytes, int64_t count) {
    for (int64_t next = 0; next < row_bytes; next += piece) {
        const int64_t at = smaller(next, row_bytes - piece);
        Pair held;
        memcpy(&held, from + at * step, piece);
#pragma GCC unroll 4
        for (int64_t row = 0; row < count; row++) {
            memcpy(to + row * row_bytes + at, &held, piece);
            KEEP_AS_LOOP;
        }
    }
}

static void repeat_row(char *to, const char *from, int64_t size, int64_t step, int64_t row_bytes,
                       int64_t count) {
    const int64_t adjacent_bytes = step == 1 ? row_bytes : size;
    if (adjacent_bytes >= 16)
        repeat_pieces(to, from, step, 16, row_bytes, count);
    else if (adjacent_bytes >= 8)
        repeat_pieces(to, from, step, 8, row_bytes, count);
    else
        repeat_pieces(to, from, step, 4, row_bytes, count);
}

void run_joined_rows(const Rows *rows, char *out, const char *const *in) {
    static const int64_t dense_steps[MAX_OPERANDS] = {1, 1, 1, 1};
    _Alignas(MAX_BLOCK_BYTES) char buffers[MAX_INPUTS][BATCH_BYTES + MAX_BLOCK_BYTES];
    const int64_t size = rows->item_sizes[1], length = rows->across->size;
    const int64_t row_bytes = length * size, total = rows->down->size;
    /* A multiple of 8 rows leaves few elements outside whole vectors. */
    const int64_t batch = BATCH_BYTES / (uint32_t)row_bytes & -8;
    for (int64_t row = 0; row < total; row += batch) {
        const int64_t count = smaller(batch, total - row);
        const char *dense[MAX_INPUTS];
        for (int i = 0; i < rows->input_count; i++) {
            const int64_t across = rows->across->steps[1 + i], down = rows->down->steps[1 + i];
            const char *from = in[i] + row * down * size;
            dense[i] = across && down ? from : buffers[i];
            if (!down && row == 0)
                repeat_row(buffers[i], from, size, across, row_bytes, count);
            else if (down && !across && size == 4)
                spread_column(buffers[i], from, 4, down, row_bytes, count);
            else if (down && !across)
                spread_column(buffers[i], from, 8, down, row_bytes, count);
        }
        rows->loop(out + row * length * rows->item_sizes[0], dense, dense_steps, count * length);
    }
}

/* In pieces of a constant size, the last of which overlaps the one before it. */
ALWAYS_INLINE void copy_in_pieces(const Rows *rows, char *out, const char *in, int64_t piece) {
    const int64_t size = rows->item_sizes[0], last = rows->across->size * size - piece;
    const int64_t out_step = rows->down->steps[0] * size, in_step = rows->down->steps[1] * size;
    for (int64_t left = rows->down->size; left > 0; left--, out += out_step, in += in_step) {
        for (int64_t at = 0; at < last; at += piece) {
            memmove(out + at, in + at, piece);
            KEEP_AS_LOOP;
        }
        memmove(out + last, in + last, piece);
    }
}

void copy_short_rows(const Rows *rows, char *out, const char *in) {
    if (rows->across->size * rows->item_sizes[0] < 16)
        copy_in_pieces(rows, out, in, 8);
    else
        copy_in_pieces(rows, out, in, 16);
}
