/* The passes, in the order in which they run. Each takes time in proportion to the tape's length,
 * and returns false only for lack of memory. None changes a bit of any result, but for the order
 * in which a fused loop adds up a sum. */
#pragma once

#include "transforms/tape/tape.h"

/* Makes each elementwise step a MapJob with the fewest axes, whose uses have exact ranges. */
bool tidy_maps(Tape *tape);
/* A temporary whose elements are all the same keeps only one. */
bool shrink_uniform_buffers(Tape *tape);
/* Runs the steps that depend on constants alone, whose results become constants. */
bool fold_constants(Tape *tape);
/* Converts constant operands to the dtype that they are used in, and makes x * 1 a copy. */
bool simplify_maps(Tape *tape);
/* Steps read the source of a copy instead of the copy. */
bool forward_copies(Tape *tape);
/* Drops a step that does what an earlier one did. */
bool merge_repeats(Tape *tape);
bool remove_dead_steps(Tape *tape);
/* A temporary that is copied somewhere is computed there in the first place. */
bool coalesce_copies(Tape *tape);

/* The native tier starts from here, so the rest leave the tape's own steps as they are. */

typedef struct {
    Step *steps;
    int32_t count;
} StepList;

/* The steps, in an array from malloc, with chains of long elementwise ones made into one each. */
bool fuse_loops(Tape *tape, StepList *fused);

/* Gives each temporary that is used a place in one arena, and returns the size of that, or -1. */
int64_t lay_out_arena(const Tape *tape, StepList list, int64_t *places);
