/* The default CPU allocator: a size-class cache over aligned memory, bounded in bytes. */
#pragma once

#include "allocators/allocator.h"
#include "allocators/slabs.h"
#include "allocators/stats.h"

/* The most that idle blocks may add up to. A larger request is never cached. */
#define CACHE_CAPACITY ((size_t)256 << 20)

/* Sizes step by 64 bytes up to 256 and then by a quarter of each power of two, so rounding wastes
 * under a fifth of a block and the class of a size takes one bit scan. */
#define LINEAR_CLASSES 4
#define LINEAR_LIMIT_LOG2 8
#define CLASS_COUNT (LINEAR_CLASSES + 4 * (28 - LINEAR_LIMIT_LOG2))
_Static_assert(CACHE_CAPACITY == (size_t)1 << 28, "CLASS_COUNT must reach the capacity");

/* Blocks up to this size are cells of slabs. */
#define SMALL_BLOCK_BYTES ((size_t)1 << LINEAR_LIMIT_LOG2)
_Static_assert(SMALL_BLOCK_BYTES <= MAX_CELL_BYTES && SMALL_BLOCK_BYTES <= OBSERVED_BYTES,
               "a small block is a cell, and goes unobserved");

extern Allocator caching_allocator;

/* Frees every idle block. */
void caching_flush(void);

/* The rest is the allocator's inside. Storage inlines it for small blocks, which most ops need. */

typedef struct {
    IdleCell *newest;
    uint64_t last_release; /* on the cache's clock. It stays 0 for small blocks */
} SizeClass;

typedef struct {
    int64_t room; /* the capacity, less the bytes of the idle blocks */
    uint64_t clock;
    SizeClass classes[CLASS_COUNT];
} BlockCache;

extern INTERNAL BlockCache block_cache;

/* Evicts small blocks, which slabs replace cheaply, and then the sizes unused for longest. */
void caching_shrink_to(size_t nbytes);

ALWAYS_INLINE size_t small_class_of(size_t nbytes) {
    return (nbytes - 1) / CPU_ALIGNMENT;
}

ALWAYS_INLINE size_t small_class_bytes(size_t index) {
    return (index + 1) * CPU_ALIGNMENT;
}

ALWAYS_INLINE int class_of(size_t nbytes) {
    size_t last = nbytes - 1;
    if (LIKELY(last < (1 << LINEAR_LIMIT_LOG2)))
        return small_class_of(nbytes);
    int log2 = 63 - __builtin_clzll(last);
    int quarter = (int)(last >> (log2 - 2)) & 3;
    return LINEAR_CLASSES + 4 * (log2 - LINEAR_LIMIT_LOG2) + quarter;
}

ALWAYS_INLINE size_t class_bytes(int index) {
    if (LIKELY(index < LINEAR_CLASSES))
        return small_class_bytes(index);
    int log2 = (index - LINEAR_CLASSES) / 4 + LINEAR_LIMIT_LOG2;
    int quarter = (index - LINEAR_CLASSES) % 4;
    return (size_t)(5 + quarter) << (log2 - 2);
}

/* The class must have an idle block. */
ALWAYS_INLINE void *caching_pop(size_t index, size_t granted) {
    IdleCell *block = block_cache.classes[index].newest;
    UNPOISON(block, granted);
    block_cache.classes[index].newest = block->next;
    PREFETCH(block->next, 0);
    block_cache.room += granted;
    return block;
}

ALWAYS_INLINE void caching_push(void *data, size_t index, size_t granted) {
    IdleCell *block = data;
    UNPOISON(block, sizeof *block); /* the link may reach into the slack */
    block->next = block_cache.classes[index].newest;
    POISON(block, granted);
    block_cache.classes[index].newest = block;
    if (granted > SMALL_BLOCK_BYTES)
        block_cache.classes[index].last_release = ++block_cache.clock;
    if (UNLIKELY((block_cache.room -= granted) < 0))
        caching_shrink_to(CACHE_CAPACITY);
}
