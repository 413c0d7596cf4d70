#include "storage/storage.h"

#include <assert.h>
#include <stdlib.h>

static const size_t header_bytes[] = {[HEADER_SHORT] = sizeof(Storage),
                                      [HEADER_LONG] = sizeof(LongHeader),
                                      [HEADER_BATCH] = sizeof(BatchHeader)};
_Static_assert(sizeof(BatchHeader) % CELL_STEP == 0, "a header is a cell");

static char *block_around(const Storage *header) {
    return (char *)header - TINY_STORAGE_BYTES;
}

void version_destroy(VersionCounter *counter) {
    Storage *header = (Storage *)counter;
    if (header->header == HEADER_IN_BLOCK)
        caching_push(block_around(header), 0, CPU_ALIGNMENT);
    else
        cell_give(header, header_bytes[header->header]);
}

VersionCounter *version_new(void) {
    void *place = cell_take(sizeof(Storage));
    return place ? &storage_initialize(place, HEADER_SHORT, DEVICE_CPU, NULL, 0)->version : NULL;
}

/* The owner of bytes that share their block with a header. The block is idle once both are gone. */

static bool allocate_from_cache(MAYBE_UNUSED Allocator *self, Allocation *allocation) {
    allocation->owner = &caching_allocator;
    return caching_allocator.allocate(&caching_allocator, allocation);
}

static void release_beside_header(MAYBE_UNUSED Allocator *self, const Allocation *allocation) {
    stats_remove_block(&device_stats[DEVICE_CPU], allocation->nbytes, CPU_ALIGNMENT);
    POISON(allocation->data, TINY_STORAGE_BYTES);
    version_release((VersionCounter *)(allocation->data + TINY_STORAGE_BYTES));
}

static Allocator beside_header = {
    .name = "caching",
    .device = DEVICE_CPU,
    .allocate = allocate_from_cache,
    .release = release_beside_header,
    .copy_data = allocator_copy_host_data,
};

Allocation storage_allocation(const Storage *storage) {
    Allocation memory = {storage->memory.data, storage->memory.data, storage->memory.nbytes,
                         &caching_allocator};
    if (storage->header >= HEADER_LONG) {
        memory.nbytes = storage_total_bytes(storage);
        memory.context = ((const LongHeader *)storage)->context;
        memory.owner = ((const LongHeader *)storage)->owner;
    } else if (storage->header == HEADER_IN_BLOCK && memory.data == block_around(storage)) {
        memory.owner = &beside_header;
    }
    return memory;
}

bool storage_is_borrowed(const Storage *storage) {
    return storage->header >= HEADER_LONG && !((const LongHeader *)storage)->owner->allocate;
}

/* Leaves the ownership of `memory` to the caller. */
static Storage *storage_over(const Allocation *memory) {
    const HeaderKind kind = UNLIKELY(batches_alive) ? HEADER_BATCH : HEADER_LONG;
    LongHeader *header = cell_take(header_bytes[kind]);
    if (UNLIKELY(!header))
        return NULL;
    if (kind == HEADER_BATCH)
        *(BatchHeader *)header = (BatchHeader){.birth = newest_level_id};
    header->context = memory->context;
    header->owner = memory->owner;
    return storage_initialize(header, kind, memory->owner->device, memory->data, memory->nbytes);
}

static Storage *storage_over_cached(char *data, size_t nbytes) {
    if (nbytes <= TINY_STORAGE_LIMIT)
        return storage_initialize(data + TINY_STORAGE_BYTES, HEADER_IN_BLOCK, DEVICE_CPU, data,
                                  nbytes);
    void *place = cell_take(sizeof(Storage));
    return place ? storage_initialize(place, HEADER_SHORT, DEVICE_CPU, data, nbytes) : NULL;
}

Storage *storage_adopt(const Allocation *memory) {
    /* An empty storage is tied to no allocator yet. */
    Storage *storage = memory->owner == &caching_allocator && memory->nbytes && !batches_alive
                           ? storage_over_cached(memory->data, memory->nbytes)
                           : storage_over(memory);
    if (UNLIKELY(!storage))
        allocation_release(memory);
    return storage;
}

static bool has_larger_class(size_t nbytes) {
    return nbytes > SMALL_BLOCK_BYTES && nbytes <= SMALL_POOL_LIMIT;
}

Storage *storage_from_larger_class(size_t nbytes) {
    if (!has_larger_class(nbytes) || device_allocators[DEVICE_CPU] != &caching_allocator)
        return NULL;
    const int index = class_of(nbytes);
    Storage *storage = storage_from_class(nbytes, index, class_bytes(index));
    char *data = storage ? storage->memory.data : NULL;
    if (storage)
        observe_allocation(&(Allocation){data, data, nbytes, &caching_allocator}, true);
    return storage;
}

static OUT_OF_LINE void return_to_larger_class(Storage *storage) {
    char *data = storage->memory.data;
    const size_t nbytes = storage->memory.nbytes;
    cell_give(storage, sizeof(Storage));
    observe_allocation(&(Allocation){data, data, nbytes, &caching_allocator}, false);
    const int index = class_of(nbytes);
    stats_remove_block(&device_stats[DEVICE_CPU], nbytes, class_bytes(index));
    caching_push(data, index, class_bytes(index));
}

void storage_destroy_with_version(Storage *storage, VersionCounter *counter) {
    if (storage->header == HEADER_SHORT && has_larger_class(storage->memory.nbytes) &&
        !storage->shared && counter == &storage->version && counter->references == 2) {
        return_to_larger_class(storage);
        return;
    }
    storage_release(storage);
    version_release(counter);
}

/* Moves the ownership of the bytes from the Storage to a new Block. */
static bool begin_sharing(Storage *storage, bool read_only) {
    Block *block = malloc(sizeof(Block));
    if (!block)
        return false;
    *block =
        (Block){.memory = storage_allocation(storage), .references = 1, .read_only = read_only};
    storage->shared = block;
    return true;
}

Storage *storage_adopt_read_only(const Allocation *memory) {
    Storage *storage = storage_adopt(memory);
    if (storage && !begin_sharing(storage, true)) {
        storage_release(storage);
        return NULL;
    }
    return storage;
}

bool storage_make_stand_in(Storage *storage) {
    return storage->stands_in = begin_sharing(storage, true);
}

void block_release(Block *block) {
    if (--block->references == 0) {
        allocation_release(&block->memory);
        free(block);
    }
}

void storage_destroy(Storage *storage) {
    if (UNLIKELY(storage->shared)) {
        block_release(storage->shared);
    } else {
        Allocation memory = storage_allocation(storage);
        allocation_release(&memory);
    }
    batch_release(storage_batch(storage));
    version_release(&storage->version);
}

void storage_divide(Storage *storage, Batch *batch) {
    assert(storage->header == HEADER_BATCH && !storage_batch(storage));
    ((BatchHeader *)storage)->batch = batch_retain(batch);
    storage->memory.nbytes /= batch_room(batch);
}

static void take_bytes(BatchHeader *to, const BatchHeader *from) {
    to->header.storage.memory = from->header.storage.memory;
    to->header.storage.shared = from->header.storage.shared;
    to->header.context = from->header.context;
    to->header.owner = from->header.owner;
    to->batch = from->batch;
}

void storage_swap_bytes(Storage *a, Storage *b) {
    assert(a->header == HEADER_BATCH && b->header == HEADER_BATCH);
    const BatchHeader old = *(BatchHeader *)a;
    take_bytes((BatchHeader *)a, (BatchHeader *)b);
    take_bytes((BatchHeader *)b, &old);
}

Allocator *storage_allocator(const Storage *storage) {
    if (storage->header < HEADER_LONG)
        return &caching_allocator;
    /* With no context there is no block to keep the owner alive. */
    const LongHeader *header = (const LongHeader *)storage;
    return header->context && header->owner->allocate ? header->owner
                                                      : device_allocators[storage->device];
}

bool storage_can_share(const Storage *storage) {
    Allocation memory = storage_allocation(storage);
    return !storage->escaped && !storage->stands_in && storage->exports == 0 &&
           !storage_batch(storage) && allocation_is_simple(&memory);
}

Storage *storage_lazy_clone(Storage *storage) {
    if (!storage->shared && !begin_sharing(storage, false))
        return NULL;
    Storage *clone = storage_over(&storage->shared->memory);
    if (clone)
        clone->shared = block_retain(storage->shared);
    return clone;
}

bool storage_take_over_block(Storage *storage) {
    if (storage->shared->references > 1 || storage->shared->read_only)
        return false;
    free(storage->shared);
    storage->shared = NULL;
    return true;
}

void storage_replace_memory(Storage *storage, const Allocation *memory) {
    Allocation old_memory = storage_allocation(storage);
    Block *old_block = storage->shared;
    storage->shrunk |= memory->nbytes < old_memory.nbytes;
    storage->memory.data = memory->data;
    storage->memory.nbytes = memory->nbytes;
    if (storage->header >= HEADER_LONG) {
        ((LongHeader *)storage)->context = memory->context;
        ((LongHeader *)storage)->owner = memory->owner;
    }
    storage->shared = NULL;
    /* Last, because releasing borrowed memory can run the lender's code. */
    if (old_block)
        block_release(old_block);
    else
        allocation_release(&old_memory);
}
