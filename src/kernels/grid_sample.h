/* Reading images and volumes at the places of a grid, in float32 and float64. A result is a sum of
 * *taps*, whose weight is a product of one polynomial for each axis. So a derivative by the grid is
 * the same sum with differentiated polynomials. */
#pragma once

#include <math.h>

#include "kernels/kernel.h"
#include "kernels/sliding.h"

typedef enum { PAD_ZEROS, PAD_BORDER, PAD_REFLECTION } GridPadding;

#define MAX_TAPS_ALONG 4
#define MAX_TAPS 16

/* The axes are in the grid's order, which begins with the last dimension. */
typedef struct {
    int64_t sizes[AXES]; /* none is 0 */
    int orders[AXES];    /* how often to differentiate by each coordinate */
    int rank;
    int taps_along; /* 1 for nearest, 2 for linear, and 4 for cubic, which has rank 2 */
    GridPadding padding;
    bool aligns_corners;
    bool spreads; /* the transpose: adds samples into images of zeros */
} Sampling;

/* The grid is contiguous [batch, places, rank] and the samples [batch, channels, places]. None of
 * these is 0. */
typedef struct {
    Sampling how;
    int64_t batch, channels, places;
    int64_t batch_stride, channel_stride, strides[AXES]; /* of the images */
    char *images, *samples;
    const char *grid;
    /* Only on the CPU. Unless it is NULL, the samples are a gradient, and this gets the grid's. */
    char *slopes;
} GridSampleJob;

/* The offset of a tap outside the image. Its sum with others is still negative. */
#define OUTSIDE (-((int64_t)1 << 61))

/* Of the distance from the element before the place, from the constant term up. */
typedef struct {
    double terms[4];
} Polynomial;

/* How many elements a place moves when its coordinate rises by 1. */
static inline double grid_scale(const Sampling *how, int axis) {
    return 0.5 * (how->sizes[axis] - how->aligns_corners);
}

/* The cubic is Keys's (1981), with a slope of -0.75 at distance 1. */
static inline Polynomial tap_polynomial(const Sampling *how, int axis, int tap) {
    static const Polynomial all[] = {
        {{1}},
        {{1, -1}},
        {{0, 1}},
        {{0, -0.75, 1.5, -0.75}},
        {{1, 0, -2.25, 1.25}},
        {{0, 0.75, 1.5, -1.25}},
        {{0, 0, -0.75, 0.75}},
    };
    Polynomial p = all[how->taps_along - 1 + tap];
    for (int order = 0; order < how->orders[axis]; order++)
        for (int i = 0; i < 4; i++)
            p.terms[i] = i < 3 ? p.terms[i + 1] * (i + 1) * grid_scale(how, axis) : 0;
    return p;
}

static inline double grid_sample_nanoseconds(const GridSampleJob *job) {
    const int along = job->how.taps_along, taps = along * along * (job->how.rank == 3 ? along : 1);
    return 0.4 * job->batch * job->places * (job->channels + 3.0) * taps;
}

extern Kernel kernel_grid_sample;
