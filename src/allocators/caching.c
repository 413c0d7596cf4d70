#include "allocators/caching.h"

#include "allocators/aligned.h"

BlockCache block_cache = {.room = CACHE_CAPACITY};
static SizeClass *const classes = block_cache.classes;
static MemoryStats *const stats = &device_stats[DEVICE_CPU];

static void *new_block(size_t granted) {
    if (granted > SMALL_BLOCK_BYTES)
        return aligned_reserve_segment(granted);
    void *cell = stats_allow_segment(stats, granted) ? cell_take(granted) : NULL;
    if (cell)
        stats_add_segment(stats, granted);
    return cell;
}

static void free_block(void *block, size_t granted) {
    if (granted > SMALL_BLOCK_BYTES) {
        aligned_free_segment(block, granted);
    } else {
        cell_give(block, granted);
        stats_remove_segment(stats, granted);
    }
}

static int stalest_class(void) {
    int stalest = -1;
    for (int i = 0; i < CLASS_COUNT; i++)
        if (classes[i].newest &&
            (stalest < 0 || classes[i].last_release < classes[stalest].last_release))
            stalest = i;
    return stalest;
}

static size_t idle_bytes(void) {
    return CACHE_CAPACITY - block_cache.room;
}

OUT_OF_LINE void caching_shrink_to(size_t nbytes) {
    while (idle_bytes() > nbytes) {
        int index = stalest_class();
        size_t granted = class_bytes(index);
        while (idle_bytes() > nbytes && classes[index].newest)
            free_block(caching_pop(index, granted), granted);
    }
}

void caching_flush(void) {
    caching_shrink_to(0);
}

static bool caching_allocate(Allocator *self, Allocation *allocation) {
    if (UNLIKELY(allocation->nbytes > CACHE_CAPACITY))
        return aligned_allocator.allocate(self, allocation);
    int index = class_of(allocation->nbytes);
    size_t granted = class_bytes(index);
    void *data = LIKELY(classes[index].newest) ? caching_pop(index, granted) : new_block(granted);
    if (UNLIKELY(!data))
        return false;
    POISON_SLACK(data, allocation->nbytes, granted);
    allocation->context = allocation->data = data;
    stats_add_block(stats, allocation->nbytes, granted);
    return true;
}

static void caching_release(Allocator *self, const Allocation *allocation) {
    if (UNLIKELY(allocation->nbytes > CACHE_CAPACITY)) {
        aligned_allocator.release(self, allocation);
        return;
    }
    int index = class_of(allocation->nbytes);
    size_t granted = class_bytes(index);
    stats_remove_block(stats, allocation->nbytes, granted);
    caching_push(allocation->context, index, granted);
}

Allocator caching_allocator = {
    .name = "caching",
    .device = DEVICE_CPU,
    .allocate = caching_allocate,
    .release = caching_release,
    .copy_data = allocator_copy_host_data,
};
