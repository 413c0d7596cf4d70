#include "allocators/aligned.h"

#include <stdlib.h>

#include "allocators/stats.h"
#include "allocators/system.h"

static MemoryStats *const stats = &device_stats[DEVICE_CPU];

void *aligned_reserve_segment(size_t nbytes) {
    if (!stats_allow_segment(stats, nbytes))
        return NULL;
    void *segment = system_allocate(nbytes);
    if (segment)
        stats_add_segment(stats, nbytes);
    return segment;
}

void aligned_free_segment(void *segment, size_t nbytes) {
    free(segment);
    stats_remove_segment(stats, nbytes);
}

static bool aligned_allocate(MAYBE_UNUSED Allocator *self, Allocation *allocation) {
    allocation->context = allocation->data = aligned_reserve_segment(allocation->nbytes);
    if (!allocation->data)
        return false;
    stats_add_block(stats, allocation->nbytes, allocation->nbytes);
    return true;
}

static void aligned_release(MAYBE_UNUSED Allocator *self, const Allocation *allocation) {
    stats_remove_block(stats, allocation->nbytes, allocation->nbytes);
    aligned_free_segment(allocation->data, allocation->nbytes);
}

Allocator aligned_allocator = {
    .name = "aligned",
    .device = DEVICE_CPU,
    .allocate = aligned_allocate,
    .release = aligned_release,
    .copy_data = allocator_copy_host_data,
};
