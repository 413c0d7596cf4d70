/* Kernels along dimensions, on Variables: reductions, scans and softmax. Nothing here records. */
#pragma once

#include "dispatch/launch.h"
#include "kernels/along_dim.h"

typedef struct {
    DimSet dims; /* a single one, unless the kernel reduces */
    DType dtype; /* to which the inputs are converted */
    bool keepdim;
    double divisor;     /* of each sum */
    Variable **indices; /* gets any that the kernel gives, unless NULL. A node keeps all but this */
} DimParams;

/* `other` is for a kernel that takes a second input, which must have x's shape and device. */
Variable *along_dim_new(const DimKernel *kernel, const DimParams *params, Variable *x,
                        Variable *other);

Variable *along_dim_forward(const Primitive *op, Variable *const *in, Py_ssize_t count,
                            const void *params);

/* The fields of a Primitive that runs the kernel, and whose params are DimParams. */
#define ALONG_DIM(kernel) \
    .forward = along_dim_forward, .detail = &kernel, .params_size = offsetof(DimParams, indices)
