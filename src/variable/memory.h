/* Obtaining bytes on Python's behalf, and the gate that every write goes through.
 *
 * Each function here can run arbitrary Python code, since it may collect garbage. */
#pragma once

#include "variable/errors.h"

#include "storage/storage.h"

bool memory_init(PyObject *module);

/* What memory that is used through streams needs besides its allocator. The CUDA layer provides it,
 * and those that return false have raised. "Current" is the thread's stream on the same device. */
typedef struct {
    void (*flush)(Device device); /* the CPU's is the pinned memory */
    void *(*fail_out_of_memory)(const Allocator *allocator, size_t nbytes);
    /* Notes that the current stream uses the memory, so that nothing reuses it too early. */
    bool (*note_use)(const Allocation *memory);
    /* As note_use, and the current stream first waits for all the others that use it. */
    bool (*await_users)(const Allocation *memory);
    /* Notes that the streams which used `memory` go on to use `heir` in its place. */
    bool (*inherit_users)(const Allocation *heir, const Allocation *memory);
    /* Makes the later work of every other stream wait for what the current one has been given. */
    bool (*hold_other_streams)(Device device);
    /* These make the host wait. The second raises nothing. */
    bool (*finish_current_stream)(Device device);
    void (*finish_all_streams)(Device device);
    /* Whether a use has been noted on any stream but the memory's own. */
    bool (*has_other_users)(const Allocation *memory);
    uint32_t (*current_stream_id)(Device device);
} CudaHooks;

/* NULL until a CUDA device is first named. */
extern const CudaHooks *cuda_hooks;

/* Whether any thread has ever made a stream other than a default one current. */
extern bool side_streams_used;

/* Returns idle objects and cached blocks to the system. */
void memory_empty_caches(void);

/* After a refusal, which is still in *result: flushes, collects and retries, and then raises
 * OutOfMemoryError. */
bool memory_allocate_again(Allocator *allocator, size_t nbytes, Allocation *result);

ALWAYS_INLINE bool memory_allocate(Allocator *allocator, size_t nbytes, Allocation *result) {
    return LIKELY(allocator_allocate(allocator, nbytes, result)) ||
           memory_allocate_again(allocator, nbytes, result);
}

/* Uninitialized bytes from the device's allocator. */
Storage *storage_from_allocator(Device device, size_t nbytes);

/* The same, by the short path where there is one. */
ALWAYS_INLINE Storage *storage_new(Device device, size_t nbytes) {
    Storage *storage = UNLIKELY(device != DEVICE_CPU) ? NULL
                       : nbytes <= SMALL_BLOCK_BYTES  ? storage_from_cache(nbytes)
                                                      : storage_from_larger_class(nbytes);
    return LIKELY(storage) ? storage : storage_from_allocator(device, nbytes);
}

typedef enum {
    KEEP_CONTENTS,
    DISCARD_CONTENTS, /* the caller overwrites every byte, and can no longer fail */
} WriteIntent;

bool storage_materialize(Storage *storage, WriteIntent intent);

/* Write access. The pointer holds until Python code next runs, which could start sharing the
 * bytes again. Take it after every allocation, and take read pointers after it. */
ALWAYS_INLINE bool storage_write(Storage *storage, WriteIntent intent, char **data) {
    if (UNLIKELY(storage->shared) && !storage_materialize(storage, intent))
        return false;
    *data = storage->memory.data;
    return true;
}

/* Materializes for another library, and waits for the copy, which that library knows nothing of. A
 * storage that stands in for an array stays as it is, and is lent for reading only. */
bool storage_materialize_and_wait(Storage *storage);

/* Write access through a raw pointer, which may be used at any time from now on. */
bool storage_escape(Storage *storage);

/* Raises if there is no one set of bytes to hand out, since they differ between vmap's samples. */
bool fail_batched(const char *action);

static inline bool check_unbatched(const Storage *storage, const char *action) {
    return !storage_batch(storage) || fail_batched(action);
}

/* An independent Storage with the same bytes: lazy if it can be, and otherwise a copy. */
Storage *storage_clone(Storage *storage);

/* Moves the bytes to an allocation of the new size. Refuses while ops or exports use them. */
bool storage_resize(Storage *storage, size_t nbytes);
