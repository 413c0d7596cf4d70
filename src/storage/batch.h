/* Which calls of vmap a storage varies over. dispatch/vmap.h says how they work. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define MAX_LEVELS 16

/* One call of vmap. */
typedef struct {
    uint64_t id; /* larger for a later call */
    int64_t size;
} Level;

/* A set of levels, outermost first, which never changes. NULL is the empty set. */
typedef struct {
    uint32_t references;
    int count;
    Level levels[];
} Batch;

extern uint64_t newest_level_id;

/* While there is any Batch, it counts as a mode, and each new storage can be given one. */
extern int64_t batches_alive;

/* NULL if memory ran out. There is at least one level. */
Batch *batch_new(const Level *levels, int count);
void batch_destroy(Batch *batch);

static inline Batch *batch_retain(Batch *batch) {
    if (batch)
        batch->references++;
    return batch;
}

static inline void batch_release(Batch *batch) {
    if (batch && --batch->references == 0)
        batch_destroy(batch);
}

static inline int level_count(const Batch *batch) {
    return batch ? batch->count : 0;
}

static inline bool batch_has(const Batch *batch, uint64_t id) {
    for (int i = 0; i < level_count(batch); i++)
        if (batch->levels[i].id == id)
            return true;
    return false;
}

static inline bool batch_includes(const Batch *batch, const Batch *other) {
    for (int i = 0; batch != other && i < level_count(other); i++)
        if (!batch_has(batch, other->levels[i].id))
            return false;
    return true;
}

/* The samples that a storage has room for along a level. It has one even if there are none, so that
 * its Variables still lie within it. */
static inline int64_t level_room(Level level) {
    return level.size ? level.size : 1;
}

/* How many samples lie between two that differ by one at this level. 0 if the batch lacks it. */
static inline int64_t level_step(const Batch *batch, uint64_t id) {
    int64_t step = 1;
    for (int i = level_count(batch) - 1; i >= 0; step *= level_room(batch->levels[i--]))
        if (batch->levels[i].id == id)
            return step;
    return 0;
}

/* The samples that a storage with this batch has room for. */
static inline int64_t batch_room(const Batch *batch) {
    return batch ? level_step(batch, batch->levels[0].id) * level_room(batch->levels[0]) : 1;
}
