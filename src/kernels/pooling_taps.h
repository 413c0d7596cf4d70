/* What pooling makes of one window, on the CPU and on devices. */
#pragma once

#include "base/compiler.h"
#include "base/shape.h"
#include "kernels/sliding.h"

/* The taps of a window that lie inside the image, along one axis. */
typedef struct {
    int64_t first, count;
    int64_t counted; /* towards a mean's divisor */
} Taps;

/* The parts of `total` that a part of `count` meets, where both divide one length equally. */
static inline Taps parts_met(int64_t part, int64_t count, int64_t total) {
    const int64_t first = part * total / count, met = parts_in((part + 1) * total, count) - first;
    const Taps taps = {first, met, met};
    return taps;
}

/* The window has at least one. */
ALWAYS_INLINE Taps taps_at(const Axis *axis, int64_t step, bool counts_padding) {
    if (UNLIKELY(axis->stride == 0))
        return parts_met(step, axis->steps, axis->size);
    const int64_t start = step * axis->stride - axis->before, gap = axis->dilation;
    Taps taps = {start, axis->kernel, axis->kernel};
    if (LIKELY(start >= 0 && start + (axis->kernel - 1) * gap < axis->size))
        return taps;
    const int64_t skipped = start < 0 ? (-start - 1) / gap + 1 : 0;
    taps.first += skipped * gap;
    taps.count = smaller(axis->kernel, (axis->size - start - 1) / gap + 1) - skipped;
    taps.counted =
        counts_padding ? smaller(axis->kernel, axis->size + axis->before - start) : taps.count;
    return taps;
}

/* Integers take the whole part. Their one quotient that overflows wraps around. */
static inline int64_t whole_quotient(int64_t sum, int64_t divisor) {
    return divisor == -1 ? -sum : sum / divisor;
}
