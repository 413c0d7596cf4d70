/* Maxima and means over windows, and their gradients, in float32, float64 and int64. */
#pragma once

#include "kernels/kernel.h"
#include "kernels/sliding.h"

/* The first three go from images [planes, size...] to [planes, steps...], and the others back. */
typedef enum {
    FIND_MAXIMA,  /* the first NaN or largest element; also fills in `winners`, if given */
    TAKE_WINNERS, /* the elements that `winners` names */
    TAKE_MEANS,
    SPREAD_WINNERS, /* the gradients of the two before */
    SPREAD_MEANS,
} PoolingStep;

typedef struct {
    int64_t planes;
    /* Every window has an element inside the image. An axis with a stride of 0 is *adaptive*: its
     * windows cover equal shares of the image, and its `kernel` is only about their size. */
    Axis axes[AXES];
    /* Of means. If it is 0, that is how many of a window's taps lie inside the image, or with
     * `counts_padding` inside the image and a margin of `before` on both sides. */
    int64_t divisor;
    bool counts_padding;
} PoolingSizes;

#define CHANNELS_AT_ONCE 16

/* The arrays are contiguous, and not empty. */
typedef struct {
    PoolingSizes sizes;
    PoolingStep step;
    char *out;
    const char *in;
    /* For each window, a row-major position in its plane. One outside the plane names nothing. */
    int64_t *winners;
    /* If not 0, `in` is [batch, size..., channels]. Only the CPU takes that, for the maxima and
     * means of floats, with at least CHANNELS_AT_ONCE channels and positions that fit an int32_t.
     */
    int64_t last_channels;
} PoolingJob;

static inline double pooling_nanoseconds(const PoolingSizes *sizes) {
    const Axis *axes = sizes->axes;
    return (double)sizes->planes * window_count(axes) *
           (1 + 0.4 * axes[0].kernel * axes[1].kernel * axes[2].kernel);
}

extern Kernel kernel_pool;
