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

static pthread_key_t room_key;
static bool has_room_key;

__attribute__((constructor)) static void create_room_key(void) {
    has_room_key = pthread_key_create(&room_key, free) == 0;
}

void *packing_room(void) {
    if (!has_room_key)
        return NULL;
    void *room = pthread_getspecific(room_key);
    if (!room && (room = aligned_alloc(4096, PACKING_BYTES)) &&
        pthread_setspecific(room_key, room) != 0) {
        free(room);
        return NULL;
    }
    return room;
}
