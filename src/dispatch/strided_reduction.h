/* Reductions of large inputs that the kernels cannot read as they lie, without a copy of the whole:
 * transposed, sliced or expanded ones, and those of another dtype. For along_dim.c alone. */
#pragma once

#include "dispatch/along_dim.h"

/* Below this, a copy costs less than avoiding it. */
#define STRIDED_REDUCTION_ELEMENTS 1024

Variable *reduce_strided(const DimKernel *kernel, const DimParams *params, Variable *x);

/* One launch, on a contiguous copy if it needs one. The kernel has a loop for the dtype. */
Variable *along_dim_at_once(const DimKernel *kernel, const DimParams *params, Variable *x,
                            Variable *other);

static inline bool are_adjacent(DimSet dims) {
    return dims == 0 || ((dims + (dims & -dims)) & dims) == 0;
}

/* Whether a kernel can read x itself. */
static inline bool is_arranged(const Variable *x, DType dtype, DimSet dims) {
    return x->flags & IS_CONTIGUOUS && x->dtype == dtype && are_adjacent(dims);
}

static inline Shape reduced_shape(const DimParams *params, const Variable *x, int64_t *sizes) {
    int ndim = 0;
    for (int d = 0; d < x->ndim; d++) {
        if (!(params->dims & single_dim(d)))
            sizes[ndim++] = x->sizes[d];
        else if (params->keepdim)
            sizes[ndim++] = 1;
    }
    return (Shape){ndim, sizes};
}
