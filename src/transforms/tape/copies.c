/* The two ways to be rid of a copy: its readers go to its source, or the writers of its source go
 * to its target. */
#include "transforms/tape/steps.h"

/* Whether the step copies consecutive elements as they are. */
static bool is_plain_copy(const Step *step) {
    if (!is_copy(step))
        return false;
    const MapJob *job = step->job;
    const WalkAxis *axis = job->axes;
    return job->axis_count == 1 && axis->steps[0] == 1 && (axis->steps[1] == 1 || axis->size == 1);
}

/* Whether the use is of all of a temporary, which would be aligned wherever such elements are. */
static bool is_movable(const Tape *tape, const Life *lives, const Use *use) {
    return is_temporary(tape, use) && use->begin == 0 &&
           use->end == tape->buffers[use->buffer].nbytes &&
           lives[use->buffer].widest == dtype_size(use->dtype);
}

/* For each copy, the next step that writes to its source's buffer. */
static int32_t *find_next_writes(const Tape *tape) {
    int32_t *of_copies = new_table(tape->step_count + tape->buffer_count, sizeof *of_copies);
    if (!of_copies)
        return NULL;
    int32_t *of_buffers = of_copies + tape->step_count;
    for (int32_t b = 0; b < tape->buffer_count; b++)
        of_buffers[b] = INT32_MAX;
    for (int32_t s = tape->step_count - 1; s >= 0; s--) {
        const Step *step = &tape->steps[s];
        FOR_USES (use, step)
            if (use_writes(use))
                of_buffers[use->buffer] = s;
        if (is_plain_copy(step))
            of_copies[s] = of_buffers[map_use(step, 1)->buffer];
    }
    return of_copies;
}

bool forward_copies(Tape *tape) {
    if (tape->has_aliases)
        return true;
    Life *lives = find_lives(tape, steps_of(tape));
    Move *moves = new_table(tape->buffer_count, sizeof *moves);
    int32_t *next_writes = find_next_writes(tape);
    const bool ok = lives && moves && next_writes;
    for (int32_t s = 0; ok && s < tape->step_count; s++) {
        Step *step = &tape->steps[s];
        const bool copies = is_plain_copy(step);
        const int32_t source = copies ? map_use(step, 1)->buffer : 0;
        FOR_USES (use, step)
            follow_move(moves, use);
        if (!copies)
            continue;
        /* A buffer that has moved is good until its new home is written, so it takes that as its
         * own last write. */
        const int32_t good_until =
            moves[source].has_moved ? lives[source].last_write : next_writes[s];
        const Use *to = map_use(step, 0), *from = map_use(step, 1);
        Life *life = &lives[to->buffer];
        if (is_movable(tape, lives, to) && life->writes == 1 && life->last_use < good_until) {
            moves[to->buffer] = (Move){true, from->buffer, from->offset};
            life->last_write = good_until;
            drop_step(step);
        }
    }
    close_gaps(tape);
    free(lives);
    free(moves);
    free(next_writes);
    return ok;
}

typedef struct {
    Range written;
    bool is_rewritten; /* some byte may be written twice */
} Writes;

static Writes *find_writes(const Tape *tape) {
    Writes *buffers = new_table(tape->buffer_count, sizeof *buffers);
    for (int32_t s = 0; buffers && s < tape->step_count; s++) {
        FOR_USES (use, &tape->steps[s]) {
            Writes *writes = &buffers[use->buffer];
            if (use_writes(use)) {
                writes->is_rewritten |= range_meets(writes->written, use);
                writes->written = range_with(writes->written, use);
            }
        }
    }
    return buffers;
}

/* Source and target can be the same bytes if neither changes after the copy, as with the parts of
 * a stack, or if the one's life ends where the other's begins. */
static bool can_share(const Life *from, const Life *to, const Writes *target, int32_t copy) {
    return (!target->is_rewritten && from->last_write < copy) ||
           (from->last_use == copy && to->first_use == copy);
}

bool coalesce_copies(Tape *tape) {
    Life *lives = find_lives(tape, steps_of(tape));
    Move *moves = new_table(tape->buffer_count, sizeof *moves);
    Writes *writes = find_writes(tape);
    const bool ok = lives && moves && writes;
    for (int32_t s = 0; ok && s < tape->step_count; s++) {
        if (!is_plain_copy(&tape->steps[s]))
            continue;
        const Use *to = map_use(&tape->steps[s], 0), *from = map_use(&tape->steps[s], 1);
        Life *source = &lives[from->buffer], *target = &lives[to->buffer];
        if (tape->buffers[to->buffer].kind == BUFFER_INPUT || !is_movable(tape, lives, from) ||
            moves[from->buffer].has_moved || from->buffer == to->buffer ||
            !can_share(source, target, &writes[to->buffer], s))
            continue;
        moves[from->buffer] = (Move){true, to->buffer, to->offset};
        target->last_use = larger(target->last_use, source->last_use);
        drop_step(&tape->steps[s]);
    }
    /* A target may itself have moved, at a later copy. Going backwards finds its home first. */
    for (int32_t s = tape->step_count - 1; ok && s >= 0; s--) {
        if (tape->steps[s].kernel)
            continue;
        Use *to = map_use(&tape->steps[s], 0);
        follow_move(moves, to);
        moves[map_use(&tape->steps[s], 1)->buffer] = (Move){true, to->buffer, to->offset};
    }
    close_gaps(tape);
    for (int32_t s = 0; ok && s < tape->step_count; s++)
        FOR_USES (use, &tape->steps[s])
            follow_move(moves, use);
    free(lives);
    free(moves);
    free(writes);
    return ok;
}
