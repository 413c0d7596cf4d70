/* Who owns bytes.
 *
 * Views share a Storage, so they see each other's writes. Lazy copies are distinct Storages over
 * one Block, and the first write separates them. Counts are plain integers: callers serialize
 * every function here (varlib holds the GIL). */
#pragma once

#include <stdint.h>

#include "allocators/caching.h"
#include "storage/batch.h"

/* Counts in-place writes, so that backward can tell when a saved value has changed. */
typedef struct {
    uint32_t references;
    uint32_t value;
} VersionCounter;

/* Bytes that no Storage may write to, because others read them too or they are borrowed. */
typedef struct {
    Allocation memory;
    size_t references;
    bool read_only; /* never handed over for writing, not even to the last holder */
} Block;

/* Where a Storage's header lies, which is fixed when it is made. */
typedef enum {
    HEADER_IN_BLOCK, /* in the cached block of its first bytes, which leave that much unused */
    HEADER_SHORT,    /* in a cell; like the above, it only ever has the caching allocator's bytes */
    HEADER_LONG,     /* in a cell, and followed by its bytes' owner and context */
    HEADER_BATCH,    /* the same, and then by what vmap needs. All are while there are batches */
} HeaderKind;

typedef struct Storage {
    /* Every counter lives at the start of a Storage's header, so it costs no allocation. The
     * header stays while the counter has users; the bytes go with the last of `references`. */
    VersionCounter version;
    uint32_t references;
    uint32_t layout_locks; /* ops in progress: the size must not change under them */
    uint32_t exports;      /* live arrays and buffers over the bytes: they must not move */
    uint8_t header;        /* a HeaderKind */
    Device device;
    bool shrunk;        /* a view may now reach past the end */
    bool escaped : 1;   /* a raw writable pointer was given out, and may still be in use */
    bool inference : 1; /* made in inference mode */
    bool wrapped : 1;   /* an object stands for it in Python */
    /* A copy of an array that was to be shared. A write would not reach the array, so it stays in
     * the copy-on-write state, where the gate refuses it. */
    bool stands_in : 1;
    /* Owned if `shared` is NULL. Otherwise those of shared->memory, for reading only. */
    struct {
        char *data;
        size_t nbytes;
    } memory;
    Block *shared;
} Storage;

typedef struct {
    Storage storage;
    void *context;
    Allocator *owner;
} LongHeader;

/* With a batch, the allocation holds memory.nbytes for each sample, and is never shared. */
typedef struct {
    LongHeader header;
    Batch *batch;
    uint64_t birth : 62; /* the newest level's id when it was made */
    uint64_t was_written : 1;
    uint64_t was_updated : 1; /* written as an existing Variable, by whichever alias */
} BatchHeader;

static inline Batch *storage_batch(const Storage *storage) {
    return UNLIKELY(storage->header == HEADER_BATCH) ? ((const BatchHeader *)storage)->batch : NULL;
}

static inline uint64_t storage_birth(const Storage *storage) {
    return storage->header == HEADER_BATCH ? ((const BatchHeader *)storage)->birth : 0;
}

/* Whether a kernel has written to a storage that could yet be given a batch. */
static inline bool was_written(const Storage *storage) {
    return storage->header != HEADER_BATCH || ((const BatchHeader *)storage)->was_written;
}

static inline bool was_updated(const Storage *storage) {
    return storage->header == HEADER_BATCH && ((const BatchHeader *)storage)->was_updated;
}

static inline void note_written(Storage *storage, bool is_update) {
    if (storage->header == HEADER_BATCH) {
        ((BatchHeader *)storage)->was_written = true;
        ((BatchHeader *)storage)->was_updated |= is_update;
    }
}

/* Of all its samples. */
static inline size_t storage_total_bytes(const Storage *storage) {
    return storage->memory.nbytes * batch_room(storage_batch(storage));
}

/* Shares out the bytes of a fresh storage among the samples. */
void storage_divide(Storage *storage, Batch *batch);

/* Both have a BatchHeader. Their batches go with the bytes. */
void storage_swap_bytes(Storage *a, Storage *b);

/* This many bytes fit in the smallest block together with their header. */
#define TINY_STORAGE_BYTES (CPU_ALIGNMENT - sizeof(Storage))
_Static_assert(sizeof(Storage) == 48, "a header is a cell, and leaves room for two doubles");
/* With poisoning, a byte is left between them, or an overrun into the header would go unseen. */
#define TINY_STORAGE_LIMIT (TINY_STORAGE_BYTES - POISONING)

/* The storage's bytes as their allocator knows them. */
Allocation storage_allocation(const Storage *storage);

/* Whether the bytes belong to another library. */
bool storage_is_borrowed(const Storage *storage);

/* Consumes the allocation, even on failure (NULL). */
Storage *storage_adopt(const Allocation *memory);

/* As storage_adopt, for bytes that must never be written. */
Storage *storage_adopt_read_only(const Allocation *memory);

/* Sets `stands_in` on a storage that nobody else has seen. */
bool storage_make_stand_in(Storage *storage);

/* A counter that belongs to no Storage, or NULL. */
VersionCounter *version_new(void);

void storage_destroy(Storage *storage);
void version_destroy(VersionCounter *counter);

static inline Storage *storage_retain(Storage *storage) {
    storage->references++;
    return storage;
}

static inline VersionCounter *version_retain(VersionCounter *counter) {
    counter->references++;
    return counter;
}

static inline void version_release(VersionCounter *counter) {
    if (--counter->references == 0)
        version_destroy(counter);
}

static inline void storage_release(Storage *storage) {
    if (--storage->references == 0)
        storage_destroy(storage);
}

/* Read access, which never copies. Write access is storage_write, in variable/memory.h. */
static inline const char *storage_read(const Storage *storage) {
    return storage->memory.data;
}

/* The allocator for this storage's next bytes. */
Allocator *storage_allocator(const Storage *storage);

/* Whether a lazy copy would behave as an eager one: nothing can write behind the gate's back. */
bool storage_can_share(const Storage *storage);

/* A new Storage over the same Block, or NULL. Requires storage_can_share. */
Storage *storage_lazy_clone(Storage *storage);

/* Ends the copy-on-write state without a copy, if this is the Block's last holder. */
bool storage_take_over_block(Storage *storage);

/* Consumes `memory`, which comes from storage_allocator, and lets go of the old bytes. */
void storage_replace_memory(Storage *storage, const Allocation *memory);

/* Whoever reads a Block while other threads run holds a reference to it. That keeps the last
 * Storage from taking the Block over, writing to it or freeing it. */
static inline Block *block_retain(Block *block) {
    block->references++;
    return block;
}

void block_release(Block *block);

/* The short paths, for a small result of the caching allocator. */

/* Bytes that share a block with their header hold one of its counter's references. */
ALWAYS_INLINE Storage *storage_initialize(void *place, HeaderKind header, Device device, char *data,
                                          size_t nbytes) {
    Storage *storage = place;
    UNPOISON(storage, sizeof *storage); /* in a block, it takes the place of slack */
    *storage = (Storage){.version = {.references = header == HEADER_IN_BLOCK ? 2 : 1},
                         .references = 1,
                         .header = header,
                         .device = device,
                         .memory = {data, nbytes}};
    return storage;
}

/* With its header in a cell. NULL unless that and a block of the class are at hand. */
ALWAYS_INLINE Storage *storage_from_class(size_t nbytes, size_t index, size_t granted) {
    if (UNLIKELY(!block_cache.classes[index].newest || !has_idle_cell(sizeof(Storage)) ||
                 !stats_add_usual_block(&device_stats[DEVICE_CPU], nbytes, granted)))
        return NULL;
    void *place = cell_take(sizeof(Storage));
    char *data = caching_pop(index, granted);
    POISON_SLACK(data, nbytes, granted);
    return storage_initialize(place, HEADER_SHORT, DEVICE_CPU, data, nbytes);
}

/* A CPU storage over an idle small block. NULL if the request needs the allocator's interface. It
 * calls nothing, so that its callers need not set any register aside. */
ALWAYS_INLINE Storage *storage_from_cache(size_t nbytes) {
    MemoryStats *const stats = &device_stats[DEVICE_CPU];
    if (UNLIKELY(device_allocators[DEVICE_CPU] != &caching_allocator))
        return NULL;
    if (nbytes - 1 < TINY_STORAGE_LIMIT) {
        if (UNLIKELY(!block_cache.classes[0].newest ||
                     !stats_add_usual_block(stats, nbytes, CPU_ALIGNMENT)))
            return NULL;
        char *data = caching_pop(0, CPU_ALIGNMENT);
        POISON_SLACK(data, nbytes, CPU_ALIGNMENT);
        return storage_initialize(data + TINY_STORAGE_BYTES, HEADER_IN_BLOCK, DEVICE_CPU, data,
                                  nbytes);
    }
    if (nbytes - 1 >= SMALL_BLOCK_BYTES)
        return NULL;
    const size_t index = small_class_of(nbytes);
    return storage_from_class(nbytes, index, small_class_bytes(index));
}

/* The same over a larger block, up to the limit of the small pool, which is observed. */
Storage *storage_from_larger_class(size_t nbytes);

/* For the last reference to a storage. */
void storage_destroy_with_version(Storage *storage, VersionCounter *counter);

/* Releases a reference to a storage and one to a counter, which is usually the storage's own. */
ALWAYS_INLINE void storage_release_with_version(Storage *storage, VersionCounter *counter) {
    char *data = storage->memory.data;
    size_t nbytes = storage->memory.nbytes;
    if (storage->references == 1 && counter == &storage->version && !storage->shared) {
        if (storage->header == HEADER_IN_BLOCK && data + TINY_STORAGE_BYTES == (char *)storage &&
            counter->references == 3) {
            stats_remove_block(&device_stats[DEVICE_CPU], nbytes, CPU_ALIGNMENT);
            caching_push(data, 0, CPU_ALIGNMENT);
            return;
        }
        if (storage->header == HEADER_SHORT && nbytes - 1 < SMALL_BLOCK_BYTES &&
            counter->references == 2) {
            const size_t index = small_class_of(nbytes);
            stats_remove_block(&device_stats[DEVICE_CPU], nbytes, small_class_bytes(index));
            cell_give(storage, sizeof(Storage));
            caching_push(data, index, small_class_bytes(index));
            return;
        }
    }
    if (storage->references == 1) {
        storage_destroy_with_version(storage, counter);
        return;
    }
    storage->references--;
    version_release(counter);
}
