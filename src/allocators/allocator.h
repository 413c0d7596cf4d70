/* The interface that every source of memory implements.
 *
 * Allocators take no locks. Callers serialize allocate, release and flush (varlib holds the GIL
 * for them); the CPU's copy_data may run on any thread at any time. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "base/compiler.h"
#include "base/device.h"

/* A cache line, and the width of the widest vector register. */
#define CPU_ALIGNMENT 64

typedef struct Allocator Allocator;

/* Bytes, and all that is needed to give them back. */
typedef struct {
    char *data;       /* NULL for zero bytes and on the meta device */
    void *context;    /* private to the owner */
    size_t nbytes;    /* as requested */
    Allocator *owner; /* the allocator that made it, and the only one that may release it */
} Allocation;

struct Allocator {
    const char *name;
    Device device;
    /* Fills in data and context for allocation->nbytes > 0 bytes. False if memory has run out.
     * It may pass the request on by changing the owner. NULL for an owner of borrowed memory, which
     * can only release. */
    bool (*allocate)(Allocator *self, Allocation *allocation);
    void (*release)(Allocator *self, const Allocation *allocation);
    /* Only a CUDA device's can fail. */
    bool (*copy_data)(Allocator *self, void *target, const void *source, size_t nbytes);
    /* Whether lazy copies can share the allocation as it is: true if nobody but the holder of the
     * pointer can reach the bytes. NULL means "when the context is the data itself". */
    bool (*is_simple)(const Allocator *self, const Allocation *allocation);
};

/* Told of each allocation above OBSERVED_BYTES as it comes and goes, if it is set. Smaller ones are
 * too frequent to report, and are outweighed by the objects that hold them. */
#define OBSERVED_BYTES 256
extern void (*allocation_observer)(const Allocation *allocation, bool is_live);

static inline void observe_allocation(const Allocation *allocation, bool is_live) {
    if (allocation->nbytes > OBSERVED_BYTES && allocation_observer)
        allocation_observer(allocation, is_live);
}

/* Zero bytes always succeed, and cost nothing. */
static inline bool allocator_allocate(Allocator *allocator, size_t nbytes, Allocation *result) {
    *result = (Allocation){.nbytes = nbytes, .owner = allocator};
    if (nbytes > 0 && !allocator->allocate(allocator, result))
        return false;
    observe_allocation(result, true);
    return true;
}

static inline void allocation_release(const Allocation *allocation) {
    if (!allocation->context)
        return;
    observe_allocation(allocation, false);
    allocation->owner->release(allocation->owner, allocation);
}

bool allocation_is_simple(const Allocation *allocation);

/* A new allocation that holds a copy of the nbytes at source. */
bool allocator_clone(Allocator *allocator, const void *source, size_t nbytes, Allocation *result);

/* copy_data for memory that the CPU can address. */
bool allocator_copy_host_data(Allocator *self, void *target, const void *source, size_t nbytes);

/* The allocator that serves new storage on each device. */
extern INTERNAL Allocator *device_allocators[DEVICE_COUNT];
