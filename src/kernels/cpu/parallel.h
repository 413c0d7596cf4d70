/* The thread pool: shares a range of independent items among the calling thread and some workers.
 *
 *     int width = parallel_width(rows * nanoseconds_per_row);
 *     parallel_for(width, rows, 1, compute_rows, &job);
 *
 * Which thread gets an item, and where ranges begin and end, varies from call to call. So that
 * results do not, an item's arithmetic must depend on nothing but its index. A sum over items is
 * cut into pieces by the shape alone, and the pieces' results are then added in order. */
#pragma once

#include <stdint.h>

#define MAX_THREADS 256

/* Waking a worker pays for itself from about this much work for each thread. */
#define SHARE_NANOSECONDS 2500

/* Works on the items from `begin` up to `end`. `thread` is below the width, and no two calls at one
 * time have the same, so it can pick scratch memory. A task uses neither Python nor an Allocator.
 */
typedef void (*RangeTask)(const void *job, int64_t begin, int64_t end, int thread);

/* The most threads that a job uses, the caller's included. */
int parallel_thread_limit(void);
void parallel_set_thread_limit(int count);

/* How many threads suit work that would take one thread about this long. */
static inline int parallel_width(double nanoseconds) {
    if (nanoseconds < 2 * SHARE_NANOSECONDS)
        return 1;
    int limit = parallel_thread_limit();
    return nanoseconds < limit * SHARE_NANOSECONDS ? (int)(nanoseconds / SHARE_NANOSECONDS) : limit;
}

void parallel_run(int width, int64_t count, int64_t grain, RangeTask task, const void *job);

/* Returns when all `count` items are done. Ranges begin at multiples of `grain`. It cannot fail:
 * where workers are busy (as within another task) or cannot start, the caller does their part. */
static inline void parallel_for(int width, int64_t count, int64_t grain, RangeTask task,
                                const void *job) {
    if (width > 1 && count > grain)
        parallel_run(width, count, grain, task, job);
    else if (count > 0)
        task(job, 0, count, 0);
}
