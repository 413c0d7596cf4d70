#include "kernels/cpu/linalg/dense/loops.h"

#include <pthread.h>
#include <stdlib.h>

extern const DenseLoops portable_float32, portable_float64, avx2_float32, avx2_float64,
    avx512_float32, avx512_float64;

const DenseLoops *const float_dense_loops[TARGET_COUNT][2] = {
    [TARGET_PORTABLE] = {&portable_float32, &portable_float64},
#if defined(__x86_64__)
    [TARGET_AVX2] = {&avx2_float32, &avx2_float64},
    [TARGET_AVX512] = {&avx512_float32, &avx512_float64},
#endif
};

static pthread_key_t workspace_key;
static bool has_workspace_key;

__attribute__((constructor)) static void create_workspace_key(void) {
    has_workspace_key = pthread_key_create(&workspace_key, free) == 0;
}

void *packing_workspace(void) {
    if (!has_workspace_key)
        return NULL;
    void *workspace = pthread_getspecific(workspace_key);
    if (!workspace && (workspace = aligned_alloc(4096, PACKING_BYTES)) &&
        pthread_setspecific(workspace_key, workspace) != 0) {
        free(workspace);
        return NULL;
    }
    return workspace;
}
