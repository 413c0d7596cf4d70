#include "kernels/map.h"

#include <string.h>

#define BATCH 256

ALWAYS_INLINE void copy_elements(int64_t size, char *to, int64_t to_step, const char *from,
                                 int64_t from_step, int64_t count) {
    for (int64_t i = 0; i < count; i++)
        memcpy(to + i * to_step * size, from + i * from_step * size, size);
}

ALWAYS_INLINE void run_batches(Loop loop, int arity, int64_t size, char *out, const char *const *in,
                               const int64_t *steps, int64_t count) {
    static const int64_t dense_steps[1 + MAX_INPUTS] = {1, 1, 1, 1};
    _Alignas(MAX_BLOCK_BYTES) char results[BATCH * sizeof(double)],
        buffers[MAX_INPUTS][BATCH * sizeof(double)];
    const int64_t batch = size > (int64_t)sizeof(double) ? BATCH / 2 : BATCH;
    for (int64_t done = 0; done < count; done += batch) {
        int64_t length = count - done < batch ? count - done : batch;
        const char *dense[MAX_INPUTS];
        for (int k = 0; k < arity; k++) {
            int64_t step = steps[1 + k];
            const char *source = in[k] + done * step * size;
            dense[k] = step == 1 ? source : buffers[k];
            if (step != 1 && (step != 0 || done == 0)) /* a repeated value is there to stay */
                copy_elements(size, buffers[k], 1, source, step, length);
        }
        char *target = out + done * steps[0] * size;
        loop(steps[0] == 1 ? target : results, dense, dense_steps, length);
        if (steps[0] != 1)
            copy_elements(size, target, steps[0], results, 1, length);
    }
}

void map_through_buffers(Loop loop, int arity, int64_t size, char *out, const char *const *in,
                         const int64_t *steps, int64_t count) {
    if (size == sizeof(float))
        run_batches(loop, arity, sizeof(float), out, in, steps, count);
    else if (size == sizeof(double))
        run_batches(loop, arity, sizeof(double), out, in, steps, count);
    else
        run_batches(loop, arity, sizeof(Complex128), out, in, steps, count);
}
