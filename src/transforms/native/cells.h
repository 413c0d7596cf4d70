/* What each element of each buffer holds as the program runs. A write only notes a lane, so copies
 * and temporaries cost nothing. Memory is brought up to date when something else needs it. */
#pragma once

#include "transforms/native/ir.h"

typedef struct {
    DType dtype;
    bool is_seen, is_opaque; /* the second if its elements are not followed */
    int32_t last_write;      /* the step, or -1 */
    int32_t whole_reads;     /* uses that read most of it */
    int32_t first_unsaved, end_unsaved;
    struct Cell *cells; /* NULL before the first write */
} Contents;

typedef struct {
    Ir *ir;
    Contents *buffers;
    int32_t buffer_count;
} Cells;

/* An element of a buffer. */
typedef struct {
    int32_t buffer;
    int64_t index;
} Place;

bool cells_open(Cells *cells, Ir *ir);
void cells_close(Cells *cells);

/* Whether all the step's operands can be read and written here. */
bool cells_can_follow(const Cells *cells, const Step *step);

Lane cells_read(Cells *cells, Place start, int64_t index);
void cells_write(Cells *cells, Place start, int64_t index, Lane lane);

/* Stores what memory lacks of a buffer. */
void cells_save(Cells *cells, int32_t buffer);

/* Lets a step of the tape run as it is. */
void cells_yield(Cells *cells, int32_t step_number);

static inline bool is_write(const Use *use) {
    return use->kind == USE_FILL || use->kind == USE_UPDATE;
}
