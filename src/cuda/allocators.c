#include "cuda/allocators.h"

#include "cuda/copy.h"
#include "interop/python_module.h"
#include "variable/device_object.h"

/* What kernels need of a pluggable allocator: the size of the largest element. */
#define USER_ALIGNMENT 8

static CudaAllocatorKind caching_kind, uncached_kind, stream_ordered_kind;
CudaAllocatorKind *cuda_process_kind = &caching_kind;
_Thread_local CudaAllocatorKind *cuda_thread_kind;

/* Sources. Memory is obtained through cuda-python. It is freed through the driver's own pointers,
 * because that has to work in a deallocator and while the interpreter shuts down. */

/* NULL if the driver is out of memory, and with an exception for any other failure. */
static void *ask_driver(const char *function, Device device, size_t nbytes, void *pool,
                        CUstream stream) {
    static LazyImport allocate = {.module = "varlib.cuda._driver", .name = "allocate"};
    if (PyErr_Occurred() || !cuda_enter(device))
        return NULL;
    PyObject *number =
        lazy_call(&allocate, "(sKKK)", function, (unsigned long long)nbytes,
                  (unsigned long long)(uintptr_t)pool, (unsigned long long)(uintptr_t)stream);
    void *address = number ? PyLong_AsVoidPtr(number) : NULL;
    Py_XDECREF(number);
    cuda_leave();
    return address;
}

static void *reserve_plain(SegmentCache *Py_UNUSED(cache), size_t nbytes, Stream *stream) {
    return ask_driver("cuMemAlloc", stream->device, nbytes, NULL, NULL);
}

static void free_plain(SegmentCache *Py_UNUSED(cache), void *address, size_t Py_UNUSED(nbytes),
                       Stream *stream) {
    if (!cuda_enter_quietly(stream->device))
        return;
    driver.cuStreamSynchronize(stream->handle); /* cuMemFree does not promise to wait */
    driver.cuMemFree(address);
    cuda_leave();
}

/* The driver's pool of each device, made at its first use. It keeps what is freed until it is
 * trimmed, and it is varlib's own so that no other library is affected by that. */
static struct {
    void *handle;
    CUresult (*trim)(void *handle, size_t bytes_to_keep);
    bool has_idle_memory;
} pools[DEVICE_COUNT];

static bool open_pool(Device device) {
    static LazyImport find = {.module = "varlib.cuda._driver", .name = "memory_pool"};
    unsigned long long handle, trim;
    PyObject *pair = PyErr_Occurred() ? NULL : lazy_call(&find, "(i)", cuda_ordinal(device));
    bool opened = pair && PyArg_Parse(pair, "(KK)", &handle, &trim);
    Py_XDECREF(pair);
    if (opened) {
        pools[device].handle = (void *)handle;
        pools[device].trim = (void *)trim;
    }
    return opened;
}

static void trim_pool(Device device) {
    if (!pools[device].has_idle_memory || !cuda_enter_quietly(device))
        return;
    streams_finish_quietly(device); /* memory counts as in use until its free has been waited for */
    pools[device].trim(pools[device].handle, 0);
    pools[device].has_idle_memory = false;
    cuda_leave();
}

static void *reserve_in_order(SegmentCache *Py_UNUSED(cache), size_t nbytes, Stream *stream) {
    Device device = stream->device;
    if (!pools[device].handle && !open_pool(device))
        return NULL;
    return ask_driver("cuMemAllocFromPoolAsync", device, nbytes, pools[device].handle,
                      stream->handle);
}

static void free_in_order(SegmentCache *Py_UNUSED(cache), void *address, size_t Py_UNUSED(nbytes),
                          Stream *stream) {
    if (!cuda_enter_quietly(stream->device))
        return;
    driver.cuMemFreeAsync(address, stream->handle);
    pools[stream->device].has_idle_memory = true;
    cuda_leave();
}

static const CudaUserFunctions *user_functions(const SegmentCache *cache) {
    const char *allocator = (const char *)cache - offsetof(CudaAllocator, cache);
    return &((const CudaAllocator *)allocator)->kind->user;
}

/* The functions may be Python callbacks, which could make Variables of their own. */
static _Thread_local bool inside_user_allocate;

static void free_to_user(SegmentCache *cache, void *address, size_t nbytes, Stream *stream) {
    /* At exit a callback's module may be half gone, and the process soon is. */
    if (Py_IsFinalizing() || !cuda_enter_quietly(stream->device))
        return;
    PyObject *type, *exception, *traceback;
    PyErr_Fetch(&type, &exception, &traceback);
    user_functions(cache)->free(address, nbytes, cuda_ordinal(stream->device),
                                (CUstream)stream_number(stream));
    PyErr_Restore(type, exception, traceback);
    cuda_leave();
}

static void *reserve_from_user(SegmentCache *cache, size_t nbytes, Stream *stream) {
    if (PyErr_Occurred())
        return NULL;
    if (inside_user_allocate || Py_IsFinalizing())
        return fail(PyExc_RuntimeError, "a pluggable CUDA allocator cannot be used %s",
                    inside_user_allocate ? "inside its own allocate function" : "at exit");
    if (!cuda_enter(stream->device))
        return NULL;
    inside_user_allocate = true;
    void *address = user_functions(cache)->allocate(nbytes, cuda_ordinal(stream->device),
                                                    (CUstream)stream_number(stream));
    inside_user_allocate = false;
    cuda_leave();
    if ((uintptr_t)address % USER_ALIGNMENT == 0)
        return address;
    free_to_user(cache, address, nbytes, stream);
    return fail(PyExc_RuntimeError,
                "the pluggable allocator gave %zu bytes that are not aligned to %d", nbytes,
                USER_ALIGNMENT);
}

/* Pinned memory serves all devices, but the driver wants some context for it. */
static Device pinning_device;

static void *reserve_pinned(SegmentCache *Py_UNUSED(cache), size_t nbytes,
                            Stream *Py_UNUSED(stream)) {
    return ask_driver("cuMemHostAlloc", pinning_device, nbytes, NULL, NULL);
}

static void free_pinned(SegmentCache *Py_UNUSED(cache), void *address, size_t Py_UNUSED(nbytes),
                        Stream *Py_UNUSED(stream)) {
    if (!cuda_enter_quietly(pinning_device))
        return;
    driver.cuMemFreeHost(address);
    cuda_leave();
}

#define SOURCE(reserve, free) {reserve, free, stream_record_event, stream_finish_event}
static const SegmentSource plain_source = SOURCE(reserve_plain, free_plain);
static const SegmentSource in_order_source = SOURCE(reserve_in_order, free_in_order);
static const SegmentSource user_source = SOURCE(reserve_from_user, free_to_user);
static const SegmentSource pinned_source = SOURCE(reserve_pinned, free_pinned);

/* The Allocator interface. */

ALWAYS_INLINE bool allocate_on(Allocator *self, Allocation *allocation, Stream *stream) {
    if (UNLIKELY(cuda_is_forked))
        return fail_cuda_forked();
    Extent *extent =
        segment_cache_allocate(&((CudaAllocator *)self)->cache, allocation->nbytes, stream);
    if (UNLIKELY(!extent))
        return false;
    allocation->data = extent->address;
    allocation->context = extent;
    return true;
}

static bool allocate_on_device(Allocator *self, Allocation *allocation) {
    return allocate_on(self, allocation, current_stream(self->device));
}

/* The host is in no stream's order, so every stream that uses the memory has to be recorded. */
static bool allocate_pinned(Allocator *self, Allocation *allocation) {
    return allocate_on(self, allocation, NULL);
}

static void release(Allocator *self, const Allocation *allocation) {
    segment_cache_release(&((CudaAllocator *)self)->cache, allocation->context);
}

static bool copy_on_device(Allocator *self, void *target, const void *source, size_t nbytes) {
    return cuda_queue_copy(self->device, target, self->device, source, nbytes);
}

/* A copy to or from pinned memory may be under way, which lazy copies would not know of. */
static bool is_simple(const Allocator *self, const Allocation *Py_UNUSED(allocation)) {
    return device_is_cuda(self->device);
}

Extent *extent_of(const Allocation *allocation) {
    return allocation->context && allocation->owner->release == release ? allocation->context
                                                                        : NULL;
}

bool allocation_record_stream(const Allocation *allocation, Stream *stream) {
    Extent *extent = extent_of(allocation);
    return !extent || extent_record_stream(extent, stream) || PyErr_NoMemory();
}

static CudaAllocator pinned = {
    .allocator = {.name = "pinned",
                  .device = DEVICE_CPU,
                  .allocate = allocate_pinned,
                  .release = release,
                  .copy_data = allocator_copy_host_data,
                  .is_simple = is_simple},
    .cache = {.source = &pinned_source, .stats = &device_stats[DEVICE_CPU], .on_host = true},
};

Allocator *pinned_allocator(void) {
    Device device = cuda_device(current_cuda_ordinal);
    if (!pinning_device) {
        if (!device_open(device))
            return NULL;
        pinning_device = device;
    }
    return &pinned.allocator;
}

bool allocation_is_pinned(const Allocation *allocation) {
    return allocation->owner == &pinned.allocator;
}

/* Kinds, and the choice among them. */

static CudaAllocatorKind *kinds;

static void add_kind(CudaAllocatorKind *kind, const char *name, const SegmentSource *source) {
    for (int ordinal = 0; ordinal < MAX_CUDA_DEVICES; ordinal++) {
        Device device = cuda_device(ordinal);
        kind->on[ordinal] = (CudaAllocator){
            .allocator = {.name = name,
                          .device = device,
                          .allocate = allocate_on_device,
                          .release = release,
                          .copy_data = copy_on_device,
                          .is_simple = is_simple},
            .cache = {.source = source,
                      .stats = &device_stats[device],
                      .uncached = kind != &caching_kind,
                      .observe = kinds ? kinds->on[ordinal].cache.observe : NULL},
            .kind = kind,
        };
    }
    kind->next = kinds;
    kinds = kind;
}

CudaAllocatorKind *cuda_allocator_kinds(void) {
    if (!kinds) {
        add_kind(&caching_kind, "caching", &plain_source);
        add_kind(&uncached_kind, "uncached", &plain_source);
        add_kind(&stream_ordered_kind, "stream_ordered", &in_order_source);
    }
    return kinds;
}

CudaAllocatorKind *cuda_builtin_kind(const char *name) {
    CudaAllocatorKind *kind = cuda_allocator_kinds();
    while (kind && (kind->user.allocate || strcmp(name, kind->on[0].allocator.name) != 0))
        kind = kind->next;
    return kind;
}

CudaAllocatorKind *cuda_pluggable_kind(CudaUserFunctions functions) {
    CudaAllocatorKind *kind = PyMem_RawMalloc(sizeof(CudaAllocatorKind));
    if (!kind)
        return (CudaAllocatorKind *)PyErr_NoMemory();
    cuda_allocator_kinds();
    add_kind(kind, "pluggable", &user_source);
    kind->user = functions;
    return kind;
}

static bool allocate_by_choice(Allocator *self, Allocation *allocation) {
    CudaAllocatorKind *kind = cuda_thread_kind ? cuda_thread_kind : cuda_process_kind;
    allocation->owner = &kind->on[cuda_ordinal(self->device)].allocator;
    return allocate_on_device(allocation->owner, allocation);
}

void cuda_allocators_open(Device device) {
    static Allocator choosers[DEVICE_COUNT];
    cuda_allocator_kinds();
    device_stats[device].limit = SIZE_MAX;
    choosers[device] = (Allocator){.name = "selected",
                                   .device = device,
                                   .allocate = allocate_by_choice,
                                   .copy_data = copy_on_device};
    device_allocators[device] = &choosers[device];
}

static void flush(Device device, bool with_pluggable) {
    if (device == DEVICE_CPU)
        segment_cache_flush(&pinned.cache);
    if (!device_is_cuda(device) || !cuda_contexts[device])
        return;
    for (CudaAllocatorKind *kind = kinds; kind; kind = kind->next)
        if (with_pluggable || !kind->user.allocate)
            segment_cache_flush(&kind->on[cuda_ordinal(device)].cache);
    trim_pool(device);
    device_stats[device].flushes++;
}

void cuda_flush(Device device) {
    flush(device, true);
}

void cuda_flush_built_in(Device device) {
    flush(device, false);
}
