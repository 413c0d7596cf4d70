/* Elementwise work on many short rows, such as adding a bias. Calling the loop for each would cost
 * more than the arithmetic. So operands that are broadcast are written out in full, some rows at a
 * time, and the loop takes those rows as one. */
#pragma once

#include "kernels/map_job.h"

#define LONGEST_ROW_BYTES 256

typedef struct {
    Loop loop;
    int input_count;
    const int64_t *item_sizes; /* the output's, and then each input's */
    const WalkAxis *across, *down;
} Rows;

static inline bool has_dense_rows(const Rows *rows, int operand) {
    return rows->across->steps[operand] == 1 && rows->down->steps[operand] == rows->across->size;
}

static inline bool can_join_rows(const Rows *rows) {
    const int64_t size = rows->item_sizes[1];
    if (rows->down->size <= MAX_SHORT_ROWS || (size != 4 && size != 8) ||
        rows->across->size * size > LONGEST_ROW_BYTES || !has_dense_rows(rows, 0))
        return false;
    for (int k = 1; k <= rows->input_count; k++)
        if (!has_dense_rows(rows, k) && rows->across->steps[k] && rows->down->steps[k])
            return false;
    return true;
}

void run_joined_rows(const Rows *rows, char *out, const char *const *in);

/* A plain copy needs no loop for rows of adjacent elements, whatever lies between the rows. */
static inline bool can_copy_rows(const Rows *rows) {
    const int64_t row_bytes = rows->across->size * rows->item_sizes[0];
    return rows->across->steps[0] == 1 && rows->across->steps[1] == 1 && row_bytes >= 8 &&
           row_bytes <= LONGEST_ROW_BYTES;
}

void copy_short_rows(const Rows *rows, char *out, const char *in);
