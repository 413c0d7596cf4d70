/* Running kernels on Variables: results, broadcasting, casts and overlap. Nothing here records. */
#pragma once

#include "dispatch/checks.h"

#include "kernels/backend.h"

static inline Input input_of(const Variable *x) {
    return (Input){variable_read(x), x->dtype, shape_of(x), strides_of(x)};
}

static inline Output fresh_output_of(Variable *x) {
    return (Output){variable_fresh_data(x), x->dtype, shape_of(x), strides_of(x)};
}

/* Write access to an existing Variable, on the terms of storage_write. */
static inline bool begin_write(Variable *target, WriteIntent intent, Output *out) {
    *out = (Output){NULL, target->dtype, shape_of(target), strides_of(target)};
    return variable_write(target, intent, &out->data);
}

/* Uninitialized, in row-major order. */
static inline Variable *new_like(const Variable *x) {
    return variable_new(x->dtype, x->device, shape_of(x), NULL);
}

/* Broadcasts the operands, converts them to `dtype` and applies the kernel. */
Variable *map_new(const MapKernel *kernel, DType dtype, Variable *const *operands);

/* As map_new, but into operands[0], which check_writable has passed. */
bool map_in_place(const MapKernel *kernel, DType dtype, Variable *const *operands);

/* A copy whose dimensions keep their order in memory, and one in row-major order. */
Variable *copy_new(Variable *source, DType dtype, Device device);
Variable *copy_contiguous(Variable *source, DType dtype);

/* The values as a kernel reads them: x itself if it is contiguous and of that dtype, or a copy. */
static inline Variable *contiguous_values(Variable *x, DType dtype) {
    return x->flags & IS_CONTIGUOUS && x->dtype == dtype ? variable_ref(x)
                                                         : copy_contiguous(x, dtype);
}

/* Whether a dense result of a predicate is true anywhere. On a CUDA device this waits for it, and
 * on the meta device it is false. NULL passes through as a failure. */
MUST_CHECK bool find_any_true(Variable *mask, bool *found);

/* Tests x, as `dtype`, with a predicate of one operand that uses only C's operators. On the CPU
 * *found is whether it holds anywhere, and the caller raises. A CUDA device does not wait: *found
 * is false, and a later wait raises the error, with the element as its value. */
MUST_CHECK bool find_forbidden(const MapKernel *predicate, DType dtype, Variable *x,
                               const DeferredError *error, bool *found);

/* Raises if the target overlaps itself, so that writing to it has no one meaning. */
bool check_writable(const Variable *target);

/* Raises unless copy_into can take this source. */
bool check_assignable(const Variable *target, const Variable *source);

/* Whether writing to the target, element by element, could change a part of the source that is yet
 * to be read. It goes by addresses, since two storages can borrow the same memory. */
bool write_could_disturb(const Variable *target, const Variable *source);

/* Broadcasts and converts the source into the target, even if they overlap. */
bool copy_into(Variable *target, Variable *source);

/* Applies a kernel to the slices that run along `dims`, after converting to `dtype`. For a kernel
 * that gives indices, *indices receives them. */
typedef struct {
    const DimKernel *kernel;
    DType dtype;
    DimSet dims; /* a single one, unless the kernel reduces */
    bool keepdim;
    double divisor;
} DimRequest;

Variable *along_dim_new(const DimRequest *request, Variable *x, Variable **indices);

/* For a kernel that takes a second input, which must have x's shape and device. */
Variable *along_dim_of_pair_new(const DimRequest *request, Variable *x, Variable *other);
