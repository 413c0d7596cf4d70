/* Reads and writes through offsets that are constants, as for flip, roll and lists of indices. They
 * are the ones that were recorded, so any check of them passes again. */
#include <string.h>

#include "kernels/indirect.h"
#include "transforms/native/arrays.h"

#define MAX_MOVES 64

typedef struct {
    Place to, from;
    int count;
    int64_t in_whole[MAX_MOVES], in_part[MAX_MOVES];
} Moves;

static bool read_offset(Lowering *l, Place offsets, int64_t index, int64_t *offset) {
    const IndirectJob *job = l->step->job;
    const Lane lane = cells_read(&l->cells, offsets, index);
    const Instruction *source = source_of(&l->ir, lane);
    if (source->op != OP_CONSTANT || l->ir.has_failed)
        return false;
    memcpy(offset, l->ir.pool + source->offset + word_of(lane) * WORD_BYTES, sizeof *offset);
    if (job->raw_size)
        *offset = (uint64_t)*offset < (uint64_t)job->raw_size ? *offset * job->raw_step : 0;
    return true;
}

/* In the order of the kernel's walk. */
static bool find_moves(Lowering *l, Moves *moves) {
    const IndirectJob *job = l->step->job;
    if (l->step->outcome || !find_operand(l, &job->to, l->step->dtype, &moves->to) ||
        !find_operand(l, &job->from, l->step->dtype, &moves->from))
        return false;
    int64_t in_offsets[MAX_MOVES];
    int count = 1;
    moves->in_whole[0] = moves->in_part[0] = in_offsets[0] = 0;
    for (int a = job->walk.count - 1; a >= 0; count *= job->walk.axes[a--].size) {
        const IndirectAxis *axis = &job->walk.axes[a];
        if (axis->size > MAX_MOVES / count)
            return false;
        for (int i = count; i < count * axis->size; i++) {
            moves->in_whole[i] = moves->in_whole[i - count] + axis->whole_step;
            moves->in_part[i] = moves->in_part[i - count] + axis->part_step;
            in_offsets[i] = in_offsets[i - count] + axis->offsets_step;
        }
    }
    moves->count = count;
    Place offsets;
    const bool has_offsets = find_operand(l, &job->offsets, DTYPE_INT64, &offsets);
    for (int i = 0; has_offsets && i < count; i++) {
        int64_t offset;
        if (!read_offset(l, offsets, in_offsets[i], &offset))
            return false;
        moves->in_whole[i] += offset;
    }
    return true;
}

bool lower_indirect_read(Lowering *l) {
    Moves moves;
    if (!find_moves(l, &moves))
        return false;
    for (int i = 0; i < moves.count; i++)
        cells_write(&l->cells, moves.to, moves.in_part[i],
                    cells_read(&l->cells, moves.from, moves.in_whole[i]));
    return true;
}

bool lower_indirect_write(Lowering *l) {
    const Combine combine = ((const IndirectJob *)l->step->job)->combine;
    Moves moves;
    if (!(combine == REPLACE || (combine == ADD && dtype_is_float(l->step->dtype))) ||
        !find_moves(l, &moves))
        return false;
    for (int i = 0; i < moves.count; i++) {
        Lane lane = cells_read(&l->cells, moves.from, moves.in_part[i]);
        if (combine == ADD) {
            const Lane before = cells_read(&l->cells, moves.to, moves.in_whole[i]);
            COMPUTE(l, &lane, 1, "a + b", &before, &lane);
        }
        cells_write(&l->cells, moves.to, moves.in_whole[i], lane);
    }
    return true;
}
