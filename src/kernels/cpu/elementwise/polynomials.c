/* A batch of elements takes each step of the recurrence together, up to the highest degree among
 * them. Whatever that cannot give, such as an overflow, is then left to the scalar function. */
#include "kernels/cpu/elementwise/polynomials.h"

#include "base/scalar.h"
#include "kernels/math/recurrences.h"

#define BATCH 64
/* One element of a higher degree would hold up its whole batch. */
#define MAX_SHARED_DEGREE 1024

typedef struct {
    _Alignas(MAX_BLOCK_BYTES) double x[BATCH], degrees[BATCH], orders[BATCH], results[BATCH];
} Batch;

/* The result is NaN for an element that it leaves. */
ALWAYS_INLINE void run_recurrence(int family, bool is_shifted, Batch *restrict batch, int count) {
    double x[BATCH], p[BATCH], previous[BATCH];
    const int k = (int)batch->orders[0];
    const double limit = fmin(closed_form_degree(family, k), MAX_SHARED_DEGREE);
    int lengths[BATCH], longest = 0;
    for (int i = 0; i < count; i++) {
        const double n = batch->degrees[i];
        lengths[i] = (int)(((n >= k) & (n < limit) & (batch->orders[i] == k)) ? n : k - 1) - k;
        longest = lengths[i] > longest ? lengths[i] : longest;
        x[i] = is_shifted ? 2 * batch->x[i] - 1 : batch->x[i];
        p[i] = 1, previous[i] = 0;
        batch->results[i] = lengths[i] == 0 ? 1 : NAN;
    }
    for (int j = 0; j < longest; j++) {
        const RecurrenceStep step = recurrence_step(family, k, j);
        for (int i = 0; i < count; i++) {
            const double next = undivided_next(step, x[i], p[i], previous[i]);
            previous[i] = p[i], p[i] = next;
        }
        if (step.divisor != 1)
            for (int i = 0; i < count; i++)
                p[i] /= step.divisor;
        for (int i = 0; i < count; i++)
            batch->results[i] = lengths[i] == j + 1 ? p[i] : batch->results[i];
    }
    for (int i = 0; k == 0 && i < count; i++)
        batch->results[i] *= derivative_factor(family, lengths[i], 0);
    for (int i = 0; k > 0 && i < count; i++)
        batch->results[i] *= derivative_factor(family, lengths[i] + k, k);
    for (int doubling = 0; is_shifted && doubling < k; doubling++)
        for (int i = 0; i < count; i++)
            batch->results[i] *= 2;
}

ALWAYS_INLINE void load(double *to, DType dtype, const char *from, int64_t first, int64_t step,
                        int count) {
    for (int i = 0; step == 1 && i < count; i++)
        to[i] = load_real(from, dtype, first + i);
    for (int i = 0; step == 0 && i < count; i++)
        to[i] = load_real(from, dtype, 0);
    for (int i = 0; step != 0 && step != 1 && i < count; i++)
        to[i] = load_real(from, dtype, (first + i) * step);
}

ALWAYS_INLINE void run_batches(int family, bool is_shifted, DType dtype, char *out,
                               const char *const *in, const int64_t *steps, int64_t total) {
    Batch batch;
    for (int64_t done = 0; done < total; done += BATCH) {
        const int count = (int)smaller(total - done, BATCH);
        load(batch.x, dtype, in[0], done, steps[1], count);
        load(batch.degrees, dtype, in[1], done, steps[2], count);
        load(batch.orders, dtype, in[2], done, steps[3], count);
        run_recurrence(family, is_shifted, &batch, count);
        int misses = 0;
        for (int i = 0; i < count; i++)
            misses |= fabs(batch.results[i]) < INFINITY ? 0 : 1;
        for (int i = 0; misses && i < count; i++)
            if (!isfinite(batch.results[i]))
                batch.results[i] = (is_shifted ? shifted_polynomial : orthogonal_polynomial)(
                    family, batch.degrees[i], (int)batch.orders[i], batch.x[i]);
        for (int64_t i = 0, step = steps[0]; i < count; i++)
            store_real(out, dtype, (done + i) * step, batch.results[i]);
    }
}

#define BATCH_LOOP(target, attribute, name)                                                    \
    attribute static void name##_##target(int family, bool is_shifted, DType dtype, char *out, \
                                          const char *const *in, const int64_t *steps,         \
                                          int64_t count) {                                     \
        BY_FLOAT(dtype, run_batches(family, is_shifted, DTYPE_FLOAT32, out, in, steps, count), \
                 run_batches(family, is_shifted, DTYPE_FLOAT64, out, in, steps, count));       \
    }

FOR_TARGETS(BATCH_LOOP, polynomial)

void map_polynomial(int family, bool is_shifted, DType dtype, char *out, const char *const *in,
                    const int64_t *steps, int64_t count) {
    static __typeof__(map_polynomial) *const loops[] = {FOR_TARGETS(TARGET_ENTRY, polynomial)};
    loops[cpu_target](family, is_shifted, dtype, out, in, steps, count);
}
