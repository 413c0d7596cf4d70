#include "transforms/native/cells.h"

#include <stdlib.h>

/* In a buffer that is written. One that is only read needs no cells, but offsets of 32 bits. */
#define MAX_CELLS (1 << 16)

typedef struct Cell {
    Lane lane;       /* 0 if it is only in memory */
    bool is_unsaved; /* memory holds something older */
} Cell;

static int64_t cell_count(const Cells *cells, int32_t buffer) {
    return cells->ir->tape->buffers[buffer].nbytes / dtype_size(cells->buffers[buffer].dtype);
}

static void note_use(Cells *cells, const Use *use, int32_t step_number) {
    Contents *contents = &cells->buffers[use->buffer];
    if (is_write(use))
        contents->last_write = step_number;
    contents->whole_reads +=
        use->kind == USE_READ &&
        2 * (use->end - use->begin) >= cells->ir->tape->buffers[use->buffer].nbytes;
    if (use->kind == USE_VALUE)
        return;
    if (!contents->is_seen)
        contents->dtype = use->dtype, contents->is_seen = true;
    const bool fits_lanes = use->dtype == DTYPE_BOOL ||
                            (dtype_is_plain(use->dtype) && dtype_size(use->dtype) >= WORD_BYTES);
    contents->is_opaque |=
        use->kind == USE_WORKSPACE || use->dtype != contents->dtype || !fits_lanes ||
        use->offset % dtype_size(use->dtype) ||
        cell_count(cells, use->buffer) > (is_write(use) ? MAX_CELLS : INT32_MAX / 16);
}

bool cells_open(Cells *cells, Ir *ir) {
    const Tape *tape = ir->tape;
    *cells = (Cells){ir, calloc(tape->buffer_count + 1, sizeof(Contents)), tape->buffer_count};
    for (int32_t b = 0; cells->buffers && b < tape->buffer_count; b++)
        cells->buffers[b].last_write = -1;
    for (int32_t s = 0; cells->buffers && s < tape->step_count; s++)
        for (int u = 0; u < tape->steps[s].use_count; u++)
            note_use(cells, &tape->steps[s].uses[u], s);
    return cells->buffers != NULL;
}

void cells_close(Cells *cells) {
    for (int32_t b = 0; cells->buffers && b < cells->buffer_count; b++)
        free(cells->buffers[b].cells);
    free(cells->buffers);
}

bool cells_can_follow(const Cells *cells, const Step *step) {
    for (const Use *use = step->uses; use < step->uses + step->use_count; use++)
        if (use->kind == USE_VALUE ||
            (use->kind != USE_WORKSPACE && cells->buffers[use->buffer].is_opaque))
            return false;
    return true;
}

/* Memory is read in chunks: whole vectors, and then ever smaller powers of two. Mostly the chunk is
 * not needed in the end, because ir_gather finds a load that fits better. */
static Lane load(Cells *cells, int32_t buffer, int64_t index) {
    Ir *ir = cells->ir;
    const DType dtype = cells->buffers[buffer].dtype;
    const int64_t size = dtype_size(dtype), count = cell_count(cells, buffer);
    int lanes = lanes_in_vector(ir, size == 8);
    while (lanes > 1 && ((index | (lanes - 1)) >= count || (dtype == DTYPE_BOOL && lanes == 2)))
        lanes /= 2;
    const int64_t start = index & -lanes;
    Value chunk = ir_load(ir, dtype == DTYPE_BOOL ? OP_LOAD_BYTES : OP_LOAD, lanes, size == 8,
                          buffer, start * size);
    if (dtype == DTYPE_BOOL)
        chunk = ir_add(
            ir, (Instruction){
                    OP_COMPARE, lanes, false, NOT_EQUAL, {chunk, ir_bits(ir, 0, lanes, false)}});
    return lane_of(ir, chunk, index - start);
}

Lane cells_read(Cells *cells, Place start, int64_t index) {
    Ir *ir = cells->ir;
    const Contents *contents = &cells->buffers[start.buffer];
    index += start.index;
    if (contents->cells && contents->cells[index].lane)
        return contents->cells[index].lane;
    const Buffer *buffer = &ir->tape->buffers[start.buffer];
    if (buffer->kind != BUFFER_CONSTANT)
        return load(cells, start.buffer, index);
    const int64_t size = dtype_size(contents->dtype);
    return MAX_WORDS * (contents->dtype == DTYPE_BOOL
                            ? ir_bits(ir, -(uint64_t)(buffer->data[index] != 0), 1, false)
                            : ir_constant(ir, buffer->data + index * size, 1, size == 8));
}

void cells_write(Cells *cells, Place start, int64_t index, Lane lane) {
    Contents *contents = &cells->buffers[start.buffer];
    if (!contents->cells &&
        !(contents->cells = calloc(cell_count(cells, start.buffer), sizeof(Cell)))) {
        cells->ir->has_failed = true;
        return;
    }
    index += start.index;
    contents->cells[index] = (Cell){lane, true};
    const bool is_first = contents->first_unsaved >= contents->end_unsaved;
    contents->first_unsaved = is_first ? index : smaller(contents->first_unsaved, index);
    contents->end_unsaved = is_first ? index + 1 : larger(contents->end_unsaved, index + 1);
}

/* Stores as many of the unsaved cells from `index` on as it pays to gather, and returns how many.
 */
static int store(Cells *cells, int32_t buffer, int64_t index, int64_t end) {
    Ir *ir = cells->ir;
    const DType dtype = cells->buffers[buffer].dtype;
    Cell *run = cells->buffers[buffer].cells + index;
    const bool is_bool = dtype == DTYPE_BOOL;
    const bool is_wide = is_bool ? source_of(ir, run->lane)->is_wide : dtype_size(dtype) == 8;
    const int most = smaller(end - index, is_bool ? 4 : lanes_in_vector(ir, is_wide));
    Lane lanes[MAX_WORDS];
    int count = 0;
    for (; count < most && run[count].is_unsaved; count++)
        lanes[count] = run[count].lane;

    const Progress before = ir->at;
    Value value;
    for (count = power_of_two_within(count);; count /= 2, ir->at = before) {
        value = ir_gather(ir, lanes, count, is_wide);
        if (count == 1 || (ir->at.cost - before.cost <= count / 2 && !(is_bool && count == 2)))
            break;
    }
    ir_add(ir, (Instruction){is_bool ? OP_STORE_BYTES : OP_STORE, count, is_wide, .args = {value},
                             .buffer = buffer, .offset = index * dtype_size(dtype)});
    ir->epochs[buffer]++;
    for (int i = 0; i < count; i++)
        run[i].is_unsaved = false;
    return count;
}

static void save_range(Cells *cells, int32_t buffer, int64_t begin, int64_t end) {
    Contents *contents = &cells->buffers[buffer];
    begin = larger(begin, contents->first_unsaved), end = smaller(end, contents->end_unsaved);
    for (int64_t i = begin; i < end;)
        i += contents->cells[i].is_unsaved ? store(cells, buffer, i, end) : 1;
    if (begin == contents->first_unsaved && begin < end)
        contents->first_unsaved = end;
}

void cells_save(Cells *cells, int32_t buffer) {
    save_range(cells, buffer, 0, MAX_CELLS);
}

/* No register outlasts the step, so what it reads is then best fetched from there too. */
void cells_yield(Cells *cells, int32_t step_number) {
    Ir *ir = cells->ir;
    const Step *step = &ir->tape->steps[step_number];
    for (const Use *use = step->uses; use < step->uses + step->use_count; use++) {
        const Contents *contents = &cells->buffers[use->buffer];
        const int64_t size = dtype_size(contents->dtype);
        const int64_t begin = use->begin / size, end = parts_in(use->end, size);
        if (!contents->cells)
            continue;
        save_range(cells, use->buffer, begin, end);
        for (Cell *cell = contents->cells + begin; cell < contents->cells + end; cell++)
            if (is_write(use) || source_of(ir, cell->lane)->op != OP_CONSTANT)
                cell->lane = 0;
    }
    ir_add(ir, (Instruction){OP_YIELD, .number = step_number});
    for (const Use *use = step->uses; use < step->uses + step->use_count; use++)
        ir->epochs[use->buffer] += is_write(use);
}
