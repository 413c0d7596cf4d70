/* What the functions that make new leaves share: their last keywords, and the leaf itself. */
#pragma once

#include "dispatch/launch.h"
#include "graph/history.h"
#include "kernels/generate.h"
#include "kernels/indexing.h"
#include "ops/create/transfer.h"
#include "ops/op.h"

/* The keywords that every factory ends with. */
#define OPTIONS                                                                               \
    "dtype: dtype | None = None, device: Device | None = None, requires_grad: bool = False, " \
    "pin_memory: bool = False, layout: layout | None = None) -> Tensor"

/* Those of a factory that follows a model. */
#define LIKE_OPTIONS "memory_format: memory_format | None = None, " OPTIONS

typedef struct {
    DType dtype;
    Device device;
    bool requires_grad, pin_memory;
} Options;

/* `args` points at the first of them. The dtype and device are the defaults. */
static inline Options read_options(const Argument *args, DType dtype, Device device) {
    return (Options){args[0].is_none ? dtype : args[0].dtype,
                     args[1].is_none ? device : args[1].device, args[2].flag, args[3].flag};
}

/* The same for LIKE_OPTIONS, which also decide the result's strides. */
static inline Options read_like_options(const Argument *args, const Variable *model,
                                        int64_t *strides) {
    if (!args[0].is_none && args[0].format == CONTIGUOUS_FORMAT)
        contiguous_strides(shape_of(model), strides);
    else
        dense_strides_like(shape_of(model), strides_of(model), strides);
    return read_options(args + 1, model->dtype, model->device);
}

static inline Variable *new_leaf(Options options, Shape shape, const int64_t *strides) {
    if (options.requires_grad && !check_can_require_grad(options.dtype))
        return NULL;
    if (UNLIKELY(options.pin_memory) && !check_can_pin(options.device))
        return NULL;
    Variable *leaf = UNLIKELY(options.pin_memory)
                         ? variable_new_pinned(options.dtype, shape, strides)
                         : variable_new(options.dtype, options.device, shape, strides);
    if (leaf && options.requires_grad)
        leaf->flags |= REQUIRES_GRAD;
    return leaf;
}

/* Sets `count` elements of a fresh Variable, `step` apart from the one at `offset`. */
ALWAYS_INLINE bool fill_elements(Variable *fresh, int64_t offset, int64_t count, int64_t step,
                                 Scalar value) {
    FillJob job = {.count = count, .step = step};
    scalar_store(&job.value, fresh->dtype, value);
    return count == 0 || launch(&(Launch){&kernel_fill, fresh->device, fresh->dtype, &job,
                                          ACCESSES(at_offset(fills(fresh, &job.out), offset))});
}

/* Takes a fresh, dense Variable, or NULL, and returns it or releases it. */
static inline Variable *generated(Variable *fresh, const Series *series) {
    if (!fresh)
        return NULL;
    GenerateJob job = {.count = fresh->numel, .series = *series};
    return result_if(launch(&(Launch){&kernel_generate, fresh->device, fresh->dtype, &job,
                                      ACCESSES(fills(fresh, &job.out))}),
                     fresh);
}
