/* Removing the steps whose results nobody reads. */
#include "transforms/tape/steps.h"

/* Other steps may leave some of their range as it was. */
static bool writes_every_byte(const Step *step) {
    const MapJob *job = as_map(step);
    return job && job->axis_count == 1 && job->axes[0].steps[0] == 1;
}

/* A range can have no hole, so it may only lose an end. */
static Range range_without(Range range, const Use *use) {
    if (use->begin <= range.begin)
        range.begin = larger(range.begin, use->end);
    else if (use->end >= range.end)
        range.end = smaller(range.end, use->begin);
    return range.begin < range.end ? range : (Range){0};
}

bool remove_dead_steps(Tape *tape) {
    Range *needed = new_table(tape->buffer_count, sizeof *needed);
    if (!needed)
        return false;
    for (int32_t b = 0; b < tape->buffer_count; b++)
        if (tape->buffers[b].kind != BUFFER_TEMPORARY)
            needed[b].end = tape->buffers[b].nbytes;
    for (int32_t s = tape->step_count - 1; s >= 0; s--) {
        Step *step = &tape->steps[s];
        bool is_live = has_effects(step);
        FOR_USES (use, step)
            is_live |= use_writes(use) && range_meets(needed[use->buffer], use);
        if (!is_live) {
            drop_step(step);
            continue;
        }
        if (writes_every_byte(step) && !tape->has_aliases) {
            const Use *out = map_use(step, 0);
            needed[out->buffer] = range_without(needed[out->buffer], out);
        }
        FOR_USES (use, step)
            if (use->kind != USE_FILL)
                needed[use->buffer] = range_with(needed[use->buffer], use);
    }
    close_gaps(tape);
    free(needed);
    return true;
}
