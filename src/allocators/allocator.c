#include "allocators/allocator.h"

#include <string.h>

#include "allocators/caching.h"
#include "allocators/meta.h"

Allocator *device_allocators[DEVICE_COUNT] = {
    [DEVICE_CPU] = &caching_allocator,
    [DEVICE_META] = &meta_allocator,
};

void (*allocation_observer)(const Allocation *allocation, bool is_live);

bool allocation_is_simple(const Allocation *allocation) {
    const Allocator *owner = allocation->owner;
    if (allocation->context && owner->is_simple)
        return owner->is_simple(owner, allocation);
    return allocation->context == allocation->data;
}

bool allocator_clone(Allocator *allocator, const void *source, size_t nbytes, Allocation *result) {
    if (!allocator_allocate(allocator, nbytes, result))
        return false;
    if (nbytes == 0 || allocator->copy_data(allocator, result->data, source, nbytes))
        return true;
    allocation_release(result);
    return false;
}

bool allocator_copy_host_data(MAYBE_UNUSED Allocator *self, void *target, const void *source,
                              size_t nbytes) {
    memcpy(target, source, nbytes);
    return true;
}
