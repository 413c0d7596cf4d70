/* What each device's allocators have handed out and hold, and the limit on it. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/compiler.h"
#include "base/device.h"

/* Blocks up to this size count towards the small pool. */
#define SMALL_POOL_LIMIT ((size_t)1 << 20)

typedef enum { POOL_SMALL, POOL_LARGE, POOL_COUNT } Pool;

/* The current amount is kept as its distance from the ceiling, so that one number tells whether an
 * allocation sets a peak. The amount ever freed is the total less the current amount. */
typedef struct {
    int64_t headroom, peak, total;
    int64_t ceiling; /* up to here the amount sets no peak, neither its own nor the sum's */
} Tally;

ALWAYS_INLINE int64_t tally_current(const Tally *tally) {
    return tally->ceiling - tally->headroom;
}

typedef struct {
    Tally pools[POOL_COUNT];
    int64_t peak; /* of the sum over the pools */
} Statistic;

typedef struct {
    Statistic blocks, block_bytes, requested_bytes; /* in use by storages */
    Statistic segments, segment_bytes;              /* taken from the system: in use or cached */
    /* Kept by segment caches alone. */
    Statistic active_blocks, active_bytes; /* in use, or released but held up by a stream */
    Statistic split_blocks, split_bytes;   /* idle, in a segment that cannot be freed yet */
    int64_t flushes;                       /* each of which waits for all streams */
    int64_t retries, failures;
    size_t limit; /* on segment_bytes; SIZE_MAX for none */
} MemoryStats;

extern INTERNAL MemoryStats device_stats[DEVICE_COUNT];

ALWAYS_INLINE int64_t statistic_current(const Statistic *statistic) {
    return tally_current(&statistic->pools[POOL_SMALL]) +
           tally_current(&statistic->pools[POOL_LARGE]);
}

ALWAYS_INLINE Pool pool_of(size_t nbytes) {
    return nbytes > SMALL_POOL_LIMIT ? POOL_LARGE : POOL_SMALL;
}

void statistic_note_peaks(Statistic *statistic);

/* The large pool has no ceiling, because whatever it gains lowers the small pool's. */
ALWAYS_INLINE void statistic_raise(Statistic *statistic, Pool pool, size_t amount) {
    Tally *tally = &statistic->pools[pool];
    tally->total += amount;
    tally->headroom -= amount;
    if (UNLIKELY(pool == POOL_LARGE || tally->headroom < 0))
        statistic_note_peaks(statistic);
}

ALWAYS_INLINE void statistic_lower(Statistic *statistic, Pool pool, size_t amount) {
    statistic->pools[pool].headroom += amount;
}

ALWAYS_INLINE void stats_add_block(MemoryStats *stats, size_t requested, size_t granted) {
    Pool pool = pool_of(granted);
    statistic_raise(&stats->blocks, pool, 1);
    statistic_raise(&stats->block_bytes, pool, granted);
    statistic_raise(&stats->requested_bytes, pool, requested);
}

/* The same for a block of the small pool, unless that could set a peak. Then it changes nothing. */
ALWAYS_INLINE bool stats_add_usual_block(MemoryStats *stats, int64_t requested, int64_t granted) {
    Tally *const tallies[] = {&stats->blocks.pools[POOL_SMALL],
                              &stats->block_bytes.pools[POOL_SMALL],
                              &stats->requested_bytes.pools[POOL_SMALL]};
    const int64_t amounts[] = {1, granted, requested};
    for (int i = 0; i < COUNT_OF(tallies); i++)
        if (UNLIKELY(tallies[i]->headroom < amounts[i]))
            return false;
    for (int i = 0; i < COUNT_OF(tallies); i++) {
        tallies[i]->total += amounts[i];
        tallies[i]->headroom -= amounts[i];
    }
    return true;
}

ALWAYS_INLINE void stats_remove_block(MemoryStats *stats, size_t requested, size_t granted) {
    Pool pool = pool_of(granted);
    statistic_lower(&stats->blocks, pool, 1);
    statistic_lower(&stats->block_bytes, pool, granted);
    statistic_lower(&stats->requested_bytes, pool, requested);
}

/* Whether a further segment of this size stays within the limit. */
bool stats_allow_segment(const MemoryStats *stats, size_t nbytes);
void stats_add_segment(MemoryStats *stats, size_t nbytes);
void stats_remove_segment(MemoryStats *stats, size_t nbytes);
void stats_reset_peaks(MemoryStats *stats);
