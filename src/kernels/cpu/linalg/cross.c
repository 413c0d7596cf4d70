#include "kernels/cross.h"

#define CROSS_CASE(dtype, T, job)                                                           \
    case dtype: {                                                                           \
        const T *a = (const T *)job->left, *b = (const T *)job->right;                      \
        T *c = (T *)job->out;                                                               \
        for (int64_t o = 0; o < outer; o++, a += 3 * inner, b += 3 * inner, c += 3 * inner) \
            for (int64_t x = 0; x < inner; x++)                                             \
                CROSS_PRODUCT(T, c, a, b, x, x + inner, x + 2 * inner);                     \
        return 0;                                                                           \
    }

static int64_t cross(DType dtype, void *context) {
    const CrossJob *job = context;
    const int64_t outer = job->outer, inner = job->inner;
    switch (dtype) {
        FOR_INTEGERS(CROSS_CASE, job)
        FOR_FLOATS(CROSS_CASE, job)
        FOR_COMPLEX(CROSS_CASE, job)
    default:
        return 0;
    }
}

Kernel kernel_cross = {"cross", cross, .extra_dtypes = DTYPE_SET(FOR_COMPLEX),
                       .job_size = sizeof(CrossJob)};
