/* The allocators of device memory and of pinned host memory. Each is a segment cache over another
 * source, so they all keep the same statistics and the same rules for streams. */
#pragma once

#include "cuda/streams.h"

#include "allocators/allocator.h"
#include "allocators/segment_cache.h"

typedef struct CudaAllocatorKind CudaAllocatorKind;

/* An Allocation's context is its Extent. */
typedef struct {
    Allocator allocator;
    SegmentCache cache;
    const CudaAllocatorKind *kind;
} CudaAllocator;

/* As PyTorch's pluggable allocators have them. */
typedef struct {
    void *(*allocate)(size_t nbytes, int ordinal, CUstream stream);
    void (*free)(void *data, size_t nbytes, int ordinal, CUstream stream);
} CudaUserFunctions;

/* One way to obtain device memory, with its allocator for each device. Never freed. */
struct CudaAllocatorKind {
    CudaAllocator on[MAX_CUDA_DEVICES];
    CudaUserFunctions user;
    CudaAllocatorKind *next;
};

/* Every kind, as a list. */
CudaAllocatorKind *cuda_allocator_kinds(void);

/* "caching", "uncached" or "stream_ordered"; NULL for any other name. */
CudaAllocatorKind *cuda_builtin_kind(const char *name);
/* NULL with an exception. */
CudaAllocatorKind *cuda_pluggable_kind(CudaUserFunctions functions);

/* New storage comes from the thread's choice, and if that is NULL from the process's. */
extern CudaAllocatorKind *cuda_process_kind;
extern _Thread_local CudaAllocatorKind *cuda_thread_kind;

void cuda_allocators_open(Device device);

/* Opens the current device if need be. NULL with an exception. */
Allocator *pinned_allocator(void);
bool allocation_is_pinned(const Allocation *allocation);

/* NULL unless one of the allocators here made it. */
Extent *extent_of(const Allocation *allocation);

/* Keeps the memory from being reused until the stream has passed its release. */
bool allocation_record_stream(const Allocation *allocation, Stream *stream);

/* Gives a device's idle memory back to the driver. The CPU's is the pinned memory. */
void cuda_flush(Device device);
/* The same without the pluggable allocators, so that no Python code runs. */
void cuda_flush_built_in(Device device);
