/* For a step of several launches, which must meet every failure before its first write. */
#pragma once

#include "variable/variable.h"

/* Passes the write gate for each that is not NULL, until all are unshared at once: separating one
 * can run code that shares another. */
static inline MUST_CHECK bool unshare_all(Variable *const *targets, int count) {
    for (int i = 0; i < count;) {
        const Variable *target = targets[i++];
        if (LIKELY(!target || !target->storage->shared))
            continue;
        if (!storage_materialize(target->storage, KEEP_CONTENTS))
            return false;
        i = 0;
    }
    return true;
}

/* The addresses that a Variable lies between. Two storages can borrow the same memory. */
typedef struct {
    uintptr_t start, end;
    bool is_solid;
} AddressRange;

static inline AddressRange address_range(const Variable *x) {
    const uintptr_t start = (uintptr_t)variable_read(x);
    const bool is_solid = x->flags & IS_CONTIGUOUS;
    const int64_t nbytes = is_solid ? x->numel * dtype_size(x->dtype) : variable_span_bytes(x);
    return (AddressRange){start, start + nbytes, is_solid};
}
