/* Copying Variables, and the checks that come before any write to one. Nothing here records. */
#pragma once

#include "dispatch/launch.h"
#include "kernels/map_job.h"

/* A copy whose dimensions keep their order in memory, and one in row-major order. */
Variable *copy_new(Variable *source, DType dtype, Device device);
Variable *copy_contiguous(Variable *source, DType dtype);

/* The strides are dense, or NULL for row-major order. */
Variable *copy_with_strides(Variable *source, DType dtype, Device device, const int64_t *strides);

/* The values as a kernel reads them: x itself if it is contiguous and of that dtype, or a copy. */
static inline Variable *contiguous_values(Variable *x, DType dtype) {
    return x->flags & IS_CONTIGUOUS && x->dtype == dtype ? variable_ref(x)
                                                         : copy_contiguous(x, dtype);
}

/* Consumes x, which may be NULL, and gives it or its copy in that dtype. */
static inline Variable *converted_to(DType dtype, Variable *x) {
    if (x && x->dtype != dtype)
        Py_SETREF(x, copy_new(x, dtype, x->device));
    return x;
}

/* Raises if the target overlaps itself, so that writing to it has no one meaning. */
bool check_writable(const Variable *target);

/* Raises unless copy_into can take this source. */
bool check_assignable(const Variable *target, const Variable *source);

/* For a step of several launches, which must meet every failure before its first write. Passes the
 * write gate for each that is not NULL, until all are unshared at once: separating one can run code
 * that shares another. */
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

/* From a Variable's first element to past its last. Overlap goes by addresses, since two storages
 * can borrow the same memory. */
typedef struct {
    uintptr_t start, end;
} AddressRange;

static inline AddressRange address_range(const Variable *x) {
    const uintptr_t start = (uintptr_t)variable_read(x);
    return (AddressRange){start, start + (x->flags & IS_CONTIGUOUS ? x->numel * dtype_size(x->dtype)
                                                                   : variable_span_bytes(x))};
}

/* Whether the ranges of the two meet, on one device. */
bool may_overlap(const Variable *a, const Variable *b);

static inline bool shows_same_elements(const Variable *a, const Variable *b) {
    return a->storage == b->storage && a->offset == b->offset && a->dtype == b->dtype &&
           a->ndim == b->ndim && memcmp(a->sizes, b->sizes, 2 * a->ndim * sizeof(int64_t)) == 0;
}

/* Whether writing to the target, element by element, could change a part of the source that is yet
 * to be read. */
bool write_could_disturb(const Variable *target, const Variable *source);

/* Broadcasts and converts the source into the target, even if they overlap. */
bool copy_into(Variable *target, Variable *source);

/* Some of a Variable's elements: a view that needs no object. The offset counts from its first. */
typedef struct {
    Variable *variable;
    Shape shape;
    const int64_t *strides;
    int64_t offset;
} Part;

static inline Part all_of(const Variable *x) {
    return (Part){(Variable *)x, shape_of(x), strides_of(x), 0};
}

/* Broadcasts and converts between parts that do not overlap, on any devices. `kind` is how the
 * target is accessed. */
MUST_CHECK bool copy_part(AccessKind kind, const Part *to, const Part *from);

/* to = kernel(to, from), in the one dtype of both. Rows of `to` that overlap take their turns. */
MUST_CHECK bool combine_part(const MapKernel *kernel, const Part *to, const Part *from);

bool variable_is_pinned(const Variable *x);
