#include "kernels/cpu/linalg/householder.h"

#include <math.h>

#include "base/compiler.h"
#include "base/shape.h"
#include "kernels/cpu/cpu_target.h"

/* Sums advance this many side by side, on every CPU. */
#define WIDTH 16

ALWAYS_INLINE double dot(const double *a, const double *b, int64_t length) {
    double total = 0;
    int64_t i = 0;
    if (length >= 2 * WIDTH) {
        double sums[WIDTH] = {0};
        for (; i + WIDTH <= length; i += WIDTH) {
#pragma GCC unroll 1
            for (int w = 0; w < WIDTH; w++)
                sums[w] += a[i + w] * b[i + w];
        }
        for (int w = 0; w < WIDTH / 4; w++)
            total += (sums[w] + sums[w + 4]) + (sums[w + 8] + sums[w + 12]);
    }
    for (; i < length; i++)
        total += a[i] * b[i];
    return total;
}

/* Applies the reflection in column j to the columns after it. */
ALWAYS_INLINE void reflect(const Reflections *a, int64_t j) {
    const int64_t below = a->rows - j - 1;
    const double *restrict v = a->data + j * a->rows + j + 1, scale = a->scales[j];
    for (int64_t c = j + 1; scale != 0 && c < a->columns; c++) {
        double *restrict x = a->data + c * a->rows + j + 1;
        const double along = (x[-1] + dot(v, x, below)) * scale;
        x[-1] -= along;
        for (int64_t i = 0; i < below; i++)
            x[i] -= along * v[i];
    }
}

static bool are_zeros(const double *x, int64_t length) {
    for (int64_t i = 0; i < length; i++)
        if (x[i] != 0)
            return false;
    return true;
}

ALWAYS_INLINE int64_t find(const Reflections *a) {
    const int64_t count = smaller(a->rows, a->columns);
    for (int64_t j = 0; j < count; j++) {
        double *v = a->data + j * a->rows + j;
        const int64_t below = a->rows - j - 1;
        const double rest = dot(v + 1, v + 1, below), squares = rest + v[0] * v[0];
        a->scales[j] = 0;
        if (rest == 0 && are_zeros(v + 1, below))
            continue;
        if (!(rest > 0x1p-900 && squares < 0x1p900))
            return j;
        const double diagonal = -copysign(sqrt(squares), v[0]), factor = 1 / (v[0] - diagonal);
        a->scales[j] = (diagonal - v[0]) / diagonal;
        v[0] = diagonal;
        for (int64_t i = 1; i <= below; i++)
            v[i] *= factor;
        reflect(a, j);
    }
    return count;
}

ALWAYS_INLINE void multiply(const Reflections *q, int64_t count) {
    for (int64_t j = q->columns - 1; j >= 0; j--) {
        double *v = q->data + j * q->rows;
        const double scale = j < count ? q->scales[j] : 0;
        if (j < count)
            reflect(q, j);
        for (int64_t i = 0; i < q->rows; i++)
            v[i] = ((i < j) | (j >= count)) ? 0 : -scale * v[i];
        v[j] = 1 - scale;
    }
}

#define DEFINE_LOOPS(target, attribute, unused)                                    \
    attribute static int64_t find_##target(const Reflections *a) {                 \
        return find(a);                                                            \
    }                                                                              \
    attribute static void multiply_##target(const Reflections *q, int64_t count) { \
        multiply(q, count);                                                        \
    }

FOR_TARGETS(DEFINE_LOOPS, )

/* All targets give the same bits, and short columns are done before wide loops have started. */
static CpuTarget target_for(const Reflections *a) {
    return a->rows >= 2 * WIDTH ? cpu_target : TARGET_PORTABLE;
}

int64_t find_reflections(const Reflections *a) {
    static int64_t (*const loops[])(const Reflections *) = {FOR_TARGETS(TARGET_ENTRY, find)};
    return loops[target_for(a)](a);
}

void multiply_reflections(const Reflections *q, int64_t count) {
    static void (*const loops[])(const Reflections *,
                                 int64_t) = {FOR_TARGETS(TARGET_ENTRY, multiply)};
    loops[target_for(q)](q, count);
}
