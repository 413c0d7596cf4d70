#include "variable/memory.h"

#include "allocators/caching.h"
#include "allocators/guarded.h"
#include "allocators/stats.h"
#include "allocators/system.h"
#include "kernels/cpu/parallel.h"
#include "variable/gil.h"
#include "variable/modes.h"
#include "variable/pauses.h"
#include "variable/pool.h"

/* A copy this large lets other threads run meanwhile. */
#define UNLOCKED_COPY_BYTES ((size_t)256 << 10)
#define COPIED_BYTES_PER_NANOSECOND 50
/* Any number of our own will do; this one spells "varl". */
#define TRACEMALLOC_DOMAIN 0x7661726c

const CudaHooks *cuda_hooks;
bool side_streams_used;

/* Borrowed memory is its lender's to report. */
static void tell_tracemalloc(const Allocation *allocation, bool is_live) {
    if (allocation->owner->device != DEVICE_CPU || !allocation->owner->allocate)
        return;
    if (is_live)
        PyTraceMalloc_Track(TRACEMALLOC_DOMAIN, (uintptr_t)allocation->data, allocation->nbytes);
    else
        PyTraceMalloc_Untrack(TRACEMALLOC_DOMAIN, (uintptr_t)allocation->data);
}

bool memory_init(PyObject *module) {
    allocation_observer = tell_tracemalloc;
    return PyModule_AddIntConstant(module, "_TRACEMALLOC_DOMAIN", TRACEMALLOC_DOMAIN) == 0;
}

static void flush_idle_blocks(Device device) {
    if (device == DEVICE_CPU) {
        caching_flush();
        guarded_flush();
    }
    if (cuda_hooks)
        cuda_hooks->flush(device);
}

void memory_empty_caches(void) {
    pools_drain();
    for (Device device = 0; device < DEVICE_COUNT; device++)
        flush_idle_blocks(device);
    slabs_trim();
    system_trim();
}

/* Unlike PyGC_Collect, this works while the collector is switched off. */
static bool collect_garbage(void) {
    PyObject *gc = PyImport_ImportModule("gc");
    PyObject *count = gc ? PyObject_CallMethod(gc, "collect", NULL) : NULL;
    Py_XDECREF(gc);
    Py_XDECREF(count);
    return count != NULL;
}

static void *fail_out_of_memory(const Allocator *allocator, size_t nbytes) {
    MemoryStats *stats = &device_stats[allocator->device];
    stats->failures++;
    if (device_is_cuda(allocator->device))
        return cuda_hooks->fail_out_of_memory(allocator, nbytes);
    char limit[64] = "";
    if (stats->limit != SIZE_MAX)
        snprintf(limit, sizeof limit, ", under a limit of %zu", stats->limit);
    return fail(OutOfMemoryError,
                "out of memory: the %s allocator could not provide %zu bytes on %s, where %lld "
                "bytes are allocated and %lld reserved%s",
                allocator->name, nbytes, device_name(allocator->device),
                (long long)statistic_current(&stats->block_bytes),
                (long long)statistic_current(&stats->segment_bytes), limit);
}

/* Frees more after each refusal of a request, and raises once there is nothing more to try. */
static bool make_room(const Allocation *refused, int refusals) {
    if (PyErr_Occurred()) /* the allocator has raised, or an earlier step of the same formula */
        return false;
    if (refusals > 2)
        return fail_out_of_memory(refused->owner, refused->nbytes);
    if (refusals == 1)
        device_stats[refused->owner->device].retries++;
    else if (!collect_garbage())
        return false;
    flush_idle_blocks(refused->owner->device);
    return true;
}

bool memory_allocate_again(Allocator *allocator, size_t nbytes, Allocation *result) {
    for (int refusals = 1; make_room(result, refusals); refusals++)
        if (allocator_allocate(allocator, nbytes, result))
            return true;
    return false;
}

Storage *storage_from_allocator(Device device, size_t nbytes) {
    Allocation memory;
    if (!memory_allocate(device_allocators[device], nbytes, &memory))
        return NULL;
    Storage *storage = storage_adopt(&memory);
    return LIKELY(storage) ? storage : (Storage *)PyErr_NoMemory();
}

typedef struct {
    const Allocation *target;
    const Block *block;
} BlockCopy;

static void copy_part(const void *job, int64_t begin, int64_t end, int Py_UNUSED(thread)) {
    const BlockCopy *copy = job;
    Allocator *allocator = copy->target->owner;
    allocator->copy_data(allocator, copy->target->data + begin, copy->block->memory.data + begin,
                         end - begin);
}

/* The caller's reference to the Block keeps it unchanged while the GIL is released. */
static bool copy_from_block(const Allocation *target, const Block *block) {
    Allocator *allocator = target->owner;
    if (target->nbytes < UNLOCKED_COPY_BYTES || allocator->device != DEVICE_CPU)
        return target->nbytes == 0 ||
               allocator->copy_data(allocator, target->data, block->memory.data, target->nbytes);
    Py_BEGIN_ALLOW_THREADS
    parallel_for(parallel_width(target->nbytes / COPIED_BYTES_PER_NANOSECOND), target->nbytes,
                 CPU_ALIGNMENT, copy_part, &(BlockCopy){target, block});
    Py_END_ALLOW_THREADS
    return true;
}

static bool note_use(const Storage *storage) {
    Allocation memory = storage_allocation(storage);
    return !device_is_cuda(storage->device) || cuda_hooks->note_use(&memory);
}

static bool inherit_users(const Allocation *heir, const Allocation *memory) {
    return !device_is_cuda(heir->owner->device) || cuda_hooks->inherit_users(heir, memory);
}

/* Moves the storage from its Block to bytes of its own, unless another writer does so first. */
static bool leave_block(Storage *storage, WriteIntent intent) {
    Block *block = block_retain(storage->shared);
    Allocation memory;
    bool allocated = memory_allocate(storage_allocator(storage), block->memory.nbytes, &memory);
    bool ready = allocated && inherit_users(&memory, &block->memory) &&
                 (intent == DISCARD_CONTENTS || copy_from_block(&memory, block)) &&
                 (!is_any_op_paused() || keep_through_pauses(block));
    if (ready && storage->shared == block)
        storage_replace_memory(storage, &memory);
    else if (allocated)
        allocation_release(&memory);
    block_release(block);
    return ready;
}

bool storage_materialize(Storage *storage, WriteIntent intent) {
    if (storage->stands_in)
        return fail(PyExc_RuntimeError,
                    "a write to this Variable would not reach the array that it was made from, "
                    "whose strides, alignment, byte order or dtype called for a copy; clone() it "
                    "first");
    bool uses_streams = storage->shared && device_is_cuda(storage->device);
    /* A loop, because whatever ran during one round may have shared the bytes again. */
    while (storage->shared) {
        if (uses_streams && !cuda_hooks->await_users(&storage->shared->memory))
            return false;
        if (!storage_take_over_block(storage) && !leave_block(storage, intent))
            return false;
    }
    /* Other streams may go on to use the elements that this write leaves alone. Their users know of
     * neither the copy nor the Block's other readers, so cannot have made them wait. */
    return !uses_streams || cuda_hooks->hold_other_streams(storage->device);
}

bool storage_materialize_and_wait(Storage *storage) {
    if (storage->stands_in)
        return true;
    bool must_wait = storage->shared && device_is_cuda(storage->device);
    return storage_materialize(storage, KEEP_CONTENTS) &&
           (!must_wait || cuda_hooks->finish_current_stream(storage->device));
}

bool storage_escape(Storage *storage) {
    if (!storage_materialize_and_wait(storage))
        return false;
    return storage->escaped = true;
}

bool fail_batched(const char *action) {
    return fail(PyExc_RuntimeError,
                "vmap cannot %s, since the Variable is batched and its samples may differ; keep to "
                "ops on Variables, such as where() in place of a branch on a value",
                action);
}

static bool clone_bytes(Storage *storage, Allocation *clone) {
    /* Whatever code the allocator runs, the source must stay where it is. */
    Block *block = storage->shared ? block_retain(storage->shared) : NULL;
    storage->exports++;
    const Allocation source = storage_allocation(storage);
    Allocator *allocator = storage_allocator(storage);
    bool ok = true;
    for (int refusals = 1; ok && !allocator_clone(allocator, source.data, source.nbytes, clone);)
        ok = make_room(clone, refusals++);
    storage->exports--;
    if (block)
        block_release(block);
    return ok;
}

Storage *storage_clone(Storage *storage) {
    Allocation memory;
    bool lazy = storage_can_share(storage) && !is_any_op_paused();
    if (lazy ? !note_use(storage) : !clone_bytes(storage, &memory))
        return NULL;
    Storage *clone = lazy ? storage_lazy_clone(storage) : storage_adopt(&memory);
    return clone ? clone : (Storage *)PyErr_NoMemory();
}

/* A new allocation that starts with as many of the storage's bytes as fit. */
static bool copy_bytes(Storage *storage, size_t nbytes, Allocation *memory) {
    storage->layout_locks++;
    bool allocated = memory_allocate(storage_allocator(storage), nbytes, memory);
    storage->layout_locks--;
    const Allocation old = storage_allocation(storage);
    size_t kept = nbytes < storage->memory.nbytes ? nbytes : storage->memory.nbytes;
    bool copied = allocated && note_use(storage) && inherit_users(memory, &old) &&
                  (kept == 0 || memory->owner->copy_data(memory->owner, memory->data,
                                                         storage_read(storage), kept));
    if (allocated && !copied)
        allocation_release(memory);
    return copied;
}

static bool check_movable(const Storage *storage, size_t nbytes) {
    if (storage->layout_locks)
        await_running_kernels();
    const char *obstacle = NULL;
    if (storage_batch(storage))
        obstacle = "it is batched by vmap";
    else if (storage->exports)
        obstacle = "an array, buffer or DLPack capsule still uses it";
    else if (storage->layout_locks)
        obstacle = "an op is using it";
    else if ((storage_is_borrowed(storage) && !storage->shared) || storage->stands_in)
        obstacle = "its memory is borrowed from another library";
    return !obstacle ||
           fail(PyExc_RuntimeError, "cannot resize a storage from %zu to %zu bytes: %s",
                storage->memory.nbytes, nbytes, obstacle);
}

bool storage_resize(Storage *storage, size_t nbytes) {
    TELL_MODE(escape, "a resize of a tensor's storage");
    if (nbytes == storage->memory.nbytes)
        return true;
    Allocation memory;
    if (!check_movable(storage, nbytes) || !copy_bytes(storage, nbytes, &memory))
        return false;
    if (!check_movable(storage, nbytes)) { /* allocating can run code that exports it */
        allocation_release(&memory);
        return false;
    }
    storage_replace_memory(storage, &memory);
    return true;
}
