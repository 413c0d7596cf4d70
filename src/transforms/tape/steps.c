#include "transforms/tape/steps.h"

Life *find_lives(const Tape *tape, StepList list) {
    Life *lives = new_table(tape->buffer_count, sizeof *lives);
    for (int32_t s = 0; lives && s < list.count; s++) {
        FOR_USES (use, &list.steps[s]) {
            Life *life = &lives[use->buffer];
            if (!life->uses++)
                life->first_use = s;
            life->last_use = s;
            life->widest = larger(life->widest, dtype_size(use->dtype));
            if (use_writes(use))
                life->writes++, life->last_write = s;
        }
    }
    return lives;
}

void close_gaps(Tape *tape) {
    int32_t kept = 0;
    for (int32_t s = 0; s < tape->step_count; s++)
        if (tape->steps[s].kernel)
            tape->steps[kept++] = tape->steps[s];
    tape->step_count = kept;
}
