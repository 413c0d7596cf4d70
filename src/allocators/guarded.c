#include "allocators/guarded.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "allocators/aligned.h"
#include "allocators/stats.h"

#define GUARD_BYTES CPU_ALIGNMENT
#define QUARANTINE_BLOCKS 256
/* A larger block is poisoned but not held back. */
#define QUARANTINE_BLOCK_BYTES ((size_t)1 << 20)

enum { GUARD = 0xAB, FRESH = 0xFF, FREED = 0xDD };

static MemoryStats *const stats = &device_stats[DEVICE_CPU];
static Allocation quarantine[QUARANTINE_BLOCKS];
static int oldest;

/* The context is the start of the segment: the front guard. */
static size_t segment_bytes(const Allocation *allocation) {
    return allocation->nbytes + 2 * GUARD_BYTES;
}

/* Checks `count` bytes from `offset` into the block. */
static void expect(const Allocation *allocation, ptrdiff_t offset, size_t count, int pattern,
                   const char *fault) {
    const unsigned char *bytes = (const unsigned char *)allocation->data + offset;
    for (size_t i = 0; i < count; i++) {
        if (bytes[i] != pattern) {
            fprintf(stderr, "varlib: %s at offset %td of a block of %zu bytes at %p\n", fault,
                    offset + (ptrdiff_t)i, allocation->nbytes, (void *)allocation->data);
            abort();
        }
    }
}

static void check_guards(const Allocation *allocation) {
    expect(allocation, -GUARD_BYTES, GUARD_BYTES, GUARD, "buffer underrun");
    expect(allocation, allocation->nbytes, GUARD_BYTES, GUARD, "buffer overrun");
}

static void leave_quarantine(Allocation *allocation) {
    if (!allocation->context)
        return;
    check_guards(allocation);
    expect(allocation, 0, allocation->nbytes, FREED, "write after free");
    aligned_free_segment(allocation->context, segment_bytes(allocation));
    allocation->context = NULL;
}

void guarded_flush(void) {
    for (int i = 0; i < QUARANTINE_BLOCKS; i++)
        leave_quarantine(&quarantine[i]);
}

static bool guarded_allocate(MAYBE_UNUSED Allocator *self, Allocation *allocation) {
    if (allocation->nbytes > SIZE_MAX - 2 * GUARD_BYTES ||
        !(allocation->context = aligned_reserve_segment(segment_bytes(allocation))))
        return false;
    allocation->data = (char *)allocation->context + GUARD_BYTES;
    memset(allocation->context, GUARD, GUARD_BYTES);
    memset(allocation->data, FRESH, allocation->nbytes);
    memset(allocation->data + allocation->nbytes, GUARD, GUARD_BYTES);
    stats_add_block(stats, allocation->nbytes, allocation->nbytes);
    return true;
}

static void guarded_release(MAYBE_UNUSED Allocator *self, const Allocation *allocation) {
    check_guards(allocation);
    memset(allocation->data, FREED, allocation->nbytes);
    stats_remove_block(stats, allocation->nbytes, allocation->nbytes);
    if (allocation->nbytes > QUARANTINE_BLOCK_BYTES) {
        aligned_free_segment(allocation->context, segment_bytes(allocation));
        return;
    }
    leave_quarantine(&quarantine[oldest]);
    quarantine[oldest] = *allocation;
    oldest = (oldest + 1) % QUARANTINE_BLOCKS;
}

/* The context is not the data, but it gives nobody else a way to the bytes. */
static bool guarded_is_simple(MAYBE_UNUSED const Allocator *self, const Allocation *allocation) {
    return (char *)allocation->context + GUARD_BYTES == allocation->data;
}

Allocator guarded_allocator = {
    .name = "guarded",
    .device = DEVICE_CPU,
    .allocate = guarded_allocate,
    .release = guarded_release,
    .copy_data = allocator_copy_host_data,
    .is_simple = guarded_is_simple,
};
