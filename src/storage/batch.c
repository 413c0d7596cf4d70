#include "storage/batch.h"

#include <stdlib.h>
#include <string.h>

#include "base/mode_counts.h"

uint64_t newest_level_id;
int64_t batches_alive;

Batch *batch_new(const Level *levels, int count) {
    Batch *batch = malloc(sizeof(Batch) + count * sizeof(Level));
    if (!batch)
        return NULL;
    *batch = (Batch){1, count};
    memcpy(batch->levels, levels, count * sizeof(Level));
    if (batches_alive++ == 0)
        active_modes++, storage_watchers++;
    return batch;
}

void batch_destroy(Batch *batch) {
    free(batch);
    if (--batches_alive == 0)
        active_modes--, storage_watchers--;
}
