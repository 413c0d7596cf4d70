/* How a convolution is cut into patches of windows and blocks of channels, for convolution.c. That
 * depends on the sizes alone, and never on the threads. */
#pragma once

#include "kernels/convolution.h"

typedef struct {
    ConvolutionSizes sizes;
    DType dtype;
    int64_t element; /* its size */
    int64_t plane, windows, taps;
    bool is_padded;
    bool is_pointwise; /* the image is its own matrix of windows */
    /* A patch is some whole images, or some planes of one, some rows of a plane, or part of a row.
     */
    int64_t patch_images, patch_steps[AXES], patch_windows;
    int64_t image_runs, patches_per_image;
    int64_t block_channels, blocks;
    int64_t row_step; /* of the matrices in a thread's room */
    int64_t sums;
    bool sums_transposed;
    int64_t items; /* independent tasks */
} Plan;

void plan_convolution(Plan *plan, DType dtype, const ConvolutionSizes *sizes,
                      ConvolutionRole wanted);

/* The room holds, for each thread, its windows, responses and transposed sums, and then all the
 * sums but the first, which is made in the result. These count elements. */

static inline double windows_workspace(const Plan *plan) {
    return (double)plan->block_channels * plan->taps * plan->row_step;
}

static inline double responses_workspace(const Plan *plan) {
    return plan->patch_images > 1 ? (double)plan->sizes.filters * plan->row_step : 0;
}

static inline double thread_workspace(const Plan *plan) {
    const double rows = parts_in(plan->block_channels * plan->taps, 16) * 16;
    return windows_workspace(plan) + responses_workspace(plan) +
           (plan->sums_transposed ? rows * plan->sizes.filters : 0);
}

static inline int64_t filters_numel(const Plan *plan) {
    return plan->sizes.groups * plan->sizes.filters * plan->sizes.channels * plan->taps;
}
