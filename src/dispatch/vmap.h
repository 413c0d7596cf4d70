/* vmap, which works below autograd and below every op.
 *
 * A *batched* Variable has the shape of one sample, over a storage that holds its bytes once for
 * each sample. So ops, views, writes and gradients are written for one sample, and only `launch`
 * knows of the rest: it widens the kernel's job to the whole batch. A result starts as any other,
 * and its storage is *promoted* when a kernel first writes something batched to it. */
#pragma once

#include "dispatch/launch.h"

typedef enum { RANDOM_ERROR, RANDOM_SAME, RANDOM_DIFFERENT, RANDOM_LEFT_TO_RULE } Randomness;

/* A call of vmap that is in progress. */
typedef struct {
    Level level;
    Randomness randomness;
    Batch *batch; /* of this level alone */
} OpenLevel;

/* The thread's, outermost first. */
extern _Thread_local OpenLevel open_levels[MAX_LEVELS];
extern _Thread_local int vmap_depth;

static inline bool in_vmap(void) {
    return UNLIKELY(batches_alive) && vmap_depth;
}

/* Returns its id, or 0 on failure. */
uint64_t open_level(int64_t size, Randomness randomness);
void close_level(uint64_t id);

/* NULL if that call has ended, or is another thread's. */
OpenLevel *find_open_level(uint64_t id);

/* Whether x's storage could be promoted: it can hold the batch, and its bytes are free to move. */
bool can_promote(const Variable *x, const Batch *batch);

/* Promotes the target's storage, if need be, for a write of the source. */
MUST_CHECK bool batch_for_write(Variable *target, const Variable *source);

/* Only what was made within a call of vmap can be each sample's own. */
bool can_hold_batch(const Variable *x, const Batch *batch);
bool check_can_hold(const Variable *x, const Variable *value, const char *what);

/* Contiguous copies with no history. The first makes x's first dimension a level, and the second
 * makes a level the first dimension, repeating x if it does not vary over it. */
Variable *copy_into_level(Variable *x, Level level);
Variable *copy_out_of_level(Variable *x, Level level);

/* `launch` while there are batches. */
MUST_CHECK bool launch_batched(const Launch *call);
