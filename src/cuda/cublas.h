/* Large floating products through cuBLAS, where that is installed. */
#pragma once

#include "cuda/launch.h"

#include "kernels/axes.h"
#include "kernels/cpu/linalg/dense/loops.h"

typedef enum {
    CUBLAS_DECLINED, /* the result may be partly written, and is ours to compute */
    CUBLAS_QUEUED,
    CUBLAS_RAISED,
} CublasOutcome;

/* A batch of products like `first`, which is as Backend.multiply takes it. The steps of the axes
 * are those of the result, a and b. Only a batch with no axes may have an addend. */
CublasOutcome cublas_multiply(Device device, DType dtype, const Product *first,
                              const WalkAxis *axes, int count);
