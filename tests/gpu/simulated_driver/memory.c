/* Device memory and pinned host memory. */
#include "sim.h"

#include <sys/mman.h>

/* Fresh memory holds this instead of zeros, as far as filling it is cheap. */
#define POISON 0xA5
#define POISONED_BYTES ((size_t)2 << 20)
#define PINNED_CAPACITY ((size_t)1 << 30)
/* Unused addresses after each buffer, so that a kernel cannot overrun one into the next. */
#define GAP ((size_t)64 << 10)
#define HOST_ALLOC_DEVICE_MAP 2

enum { ATTRIBUTE_CONTEXT = 1, ATTRIBUTE_MEMORY_TYPE = 2, ATTRIBUTE_DEVICE_ORDINAL = 9 };
enum { ALLOCATION_PINNED = 1, LOCATION_DEVICE = 1, POOL_RELEASE_THRESHOLD = 4 };

static Buffer *buffers;
static size_t pinned_bytes;

Buffer *buffer_at(uintptr_t address) {
    Buffer *buffer = buffers;
    while (buffer && address - buffer->address >= buffer->size)
        buffer = buffer->next;
    return buffer;
}

static void *map_pages(size_t size, int protection) {
    void *pages =
        mmap(NULL, size + GAP, protection, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (pages == MAP_FAILED)
        abort();
    return pages;
}

static Result buffer_new(Context *context, size_t size, uintptr_t *address) {
    size_t *used = context ? &context->used : &pinned_bytes;
    if (size == 0)
        return INVALID_VALUE;
    if (size > (context ? context->capacity : PINNED_CAPACITY) - *used)
        return OUT_OF_MEMORY;
    *used += size;
    char *bytes = map_pages(size, PROT_READ | PROT_WRITE);
    memset(bytes, POISON, size < POISONED_BYTES ? size : POISONED_BYTES);
    *address = (uintptr_t)(context ? map_pages(size, PROT_NONE) : bytes);
    Buffer *buffer = must_allocate(sizeof(Buffer));
    *buffer = (Buffer){*address, size, bytes, context, .references = 1, .next = buffers};
    buffers = buffer;
    return SUCCESS;
}

void buffer_release(Buffer *buffer) {
    if (--buffer->references == 0)
        free(buffer);
}

void buffer_free(Buffer *buffer) {
    Buffer **link = &buffers;
    while (*link != buffer)
        link = &(*link)->next;
    *link = buffer->next;
    *(buffer->context ? &buffer->context->used : &pinned_bytes) -= buffer->size;
    munmap(buffer->bytes, buffer->size + GAP);
    if (buffer->context)
        munmap((void *)buffer->address, buffer->size + GAP);
    buffer->bytes = NULL;
    buffer_release(buffer);
}

static Buffer *buffer_starting_at(uintptr_t address, const Context *context) {
    Buffer *buffer = buffer_at(address);
    return buffer && buffer->address == address && buffer->context == context ? buffer : NULL;
}

static Result free_now(uintptr_t address, const Context *context) {
    Buffer *buffer = buffer_starting_at(address, context);
    if (!buffer)
        return INVALID_VALUE;
    buffer_free(buffer);
    return SUCCESS;
}

EXPORT Result cuMemAlloc_v2(uintptr_t *address, size_t size) {
    ENTER(cuMemAlloc, NEEDS_CONTEXT);
    return buffer_new(current_context(), size, address);
}

EXPORT Result cuMemFree_v2(uintptr_t address) {
    ENTER(cuMemFree, NEEDS_CONTEXT);
    return free_now(address, current_context());
}

EXPORT Result cuMemHostAlloc(uintptr_t *address, size_t size, unsigned flags) {
    ENTER(cuMemHostAlloc, NEEDS_CONTEXT);
    Result result = buffer_new(NULL, size, address);
    if (!result)
        buffer_at(*address)->is_mapped = flags & HOST_ALLOC_DEVICE_MAP;
    return result;
}

EXPORT Result cuMemHostGetDevicePointer_v2(uintptr_t *on_device, uintptr_t address,
                                           unsigned flags) {
    ENTER(cuMemHostGetDevicePointer, NEEDS_CONTEXT);
    const Buffer *buffer = buffer_at(address);
    if (flags || !buffer || !buffer->is_mapped)
        return INVALID_VALUE;
    *on_device = address;
    return SUCCESS;
}

EXPORT Result cuMemFreeHost(uintptr_t address) {
    ENTER(cuMemFreeHost, NEEDS_CONTEXT);
    return free_now(address, NULL);
}

EXPORT Result cuMemAllocAsync(uintptr_t *address, size_t size, void *handle) {
    ENTER(cuMemAllocAsync, NEEDS_CONTEXT);
    return own_stream(handle) ? buffer_new(current_context(), size, address) : INVALID_HANDLE;
}

/* A pool keeps no particular addresses, only an amount of the device's memory. */
typedef struct Pool {
    Context *context;
    uint64_t release_threshold, idle;
} Pool;

/* The start of a CUmemPoolProps. */
typedef struct {
    int allocation_type, handle_types, location_type, location_id;
} PoolProperties;

static void trim(Pool *pool, size_t kept) {
    if (pool->idle > kept) {
        pool->context->used -= pool->idle - kept;
        pool->idle = kept;
    }
}

EXPORT Result cuMemPoolCreate(Pool **pool, const PoolProperties *properties) {
    ENTER(cuMemPoolCreate, NEEDS_CONTEXT);
    if (properties->allocation_type != ALLOCATION_PINNED ||
        properties->location_type != LOCATION_DEVICE ||
        properties->location_id != current_context()->ordinal)
        return INVALID_VALUE;
    *pool = must_allocate(sizeof(Pool));
    (*pool)->context = current_context();
    return SUCCESS;
}

EXPORT Result cuMemPoolSetAttribute(Pool *pool, int attribute, const uint64_t *value) {
    ENTER(cuMemPoolSetAttribute, NEEDS_INIT);
    if (attribute != POOL_RELEASE_THRESHOLD)
        return NOT_SUPPORTED;
    pool->release_threshold = *value;
    return SUCCESS;
}

EXPORT Result cuMemPoolTrimTo(Pool *pool, size_t kept) {
    ENTER(cuMemPoolTrimTo, NEEDS_INIT);
    trim(pool, kept);
    return SUCCESS;
}

EXPORT Result cuMemAllocFromPoolAsync(uintptr_t *address, size_t size, Pool *pool, void *handle) {
    ENTER(cuMemAllocAsync, NEEDS_CONTEXT);
    if (!own_stream(handle) || pool->context != current_context())
        return INVALID_HANDLE;
    trim(pool, pool->idle > size ? pool->idle - size : 0);
    Result result = buffer_new(pool->context, size, address);
    if (!result)
        buffer_at(*address)->pool = pool;
    return result;
}

typedef struct {
    Work work;
    Buffer *buffer;
} Freeing;

static Result run_freeing(Work *work) {
    Buffer *buffer = ((Freeing *)work)->buffer;
    bool was_live = buffer->bytes;
    if (was_live)
        buffer_free(buffer);
    if (was_live && buffer->pool) {
        buffer->pool->idle += buffer->size;
        buffer->context->used += buffer->size;
        trim(buffer->pool, buffer->pool->release_threshold); /* work runs only in a wait */
    }
    buffer_release(buffer);
    return was_live ? SUCCESS : ILLEGAL_ADDRESS;
}

EXPORT Result cuMemFreeAsync(uintptr_t address, void *handle) {
    ENTER(cuMemFreeAsync, NEEDS_CONTEXT);
    Stream *stream = own_stream(handle);
    Buffer *buffer = buffer_starting_at(address, current_context());
    if (!stream || !buffer)
        return stream ? INVALID_VALUE : INVALID_HANDLE;
    Freeing *freeing = must_allocate(sizeof(Freeing));
    *freeing = (Freeing){{.run = run_freeing}, buffer};
    buffer->references++;
    enqueue(stream, &freeing->work);
    return SUCCESS;
}

EXPORT Result cuMemGetInfo_v2(size_t *available, size_t *total) {
    ENTER(cuMemGetInfo, NEEDS_CONTEXT);
    *total = current_context()->capacity;
    *available = *total - current_context()->used;
    return SUCCESS;
}

EXPORT Result cuPointerGetAttribute(void *result, int attribute, uintptr_t address) {
    ENTER(cuPointerGetAttribute, NEEDS_INIT);
    const Buffer *buffer = buffer_at(address);
    if (!buffer)
        return INVALID_VALUE;
    switch (attribute) {
    case ATTRIBUTE_CONTEXT:
        *(Context **)result = buffer->context;
        return SUCCESS;
    case ATTRIBUTE_MEMORY_TYPE:
        *(unsigned *)result = buffer->context ? 2 : 1;
        return SUCCESS;
    case ATTRIBUTE_DEVICE_ORDINAL:
        *(int *)result = buffer->context ? buffer->context->ordinal : 0;
        return SUCCESS;
    default:
        return NOT_SUPPORTED;
    }
}

const EntryPoint memory_entries[] = {
    {"cuMemAlloc", 3020, cuMemAlloc_v2},
    {"cuMemFree", 3020, cuMemFree_v2},
    {"cuMemHostAlloc", 2020, cuMemHostAlloc},
    {"cuMemHostGetDevicePointer", 3020, cuMemHostGetDevicePointer_v2},
    {"cuMemFreeHost", 2000, cuMemFreeHost},
    {"cuMemAllocAsync", 11020, cuMemAllocAsync},
    {"cuMemPoolCreate", 11020, cuMemPoolCreate},
    {"cuMemPoolSetAttribute", 11020, cuMemPoolSetAttribute},
    {"cuMemPoolTrimTo", 11020, cuMemPoolTrimTo},
    {"cuMemAllocFromPoolAsync", 11020, cuMemAllocFromPoolAsync},
    {"cuMemFreeAsync", 11020, cuMemFreeAsync},
    {"cuMemGetInfo", 3020, cuMemGetInfo_v2},
    {"cuPointerGetAttribute", 4000, cuPointerGetAttribute},
    {0},
};
