#include "kernels/cpu/nn/convolution_plan.h"

#include <stddef.h>

#include "kernels/cpu/nn/convolution_direct.h"
#include "kernels/cpu/parallel.h"

/* The rows of a block, unless one window is larger. */
#define BLOCK_ROWS 256
/* A patch fills about this much, within these bounds on its windows. */
#define PATCH_BYTES (96 * 1024)
#define FEWEST_WINDOWS 256
#define MOST_WINDOWS 2048
/* The gradient of a few filters is summed in up to this many parts, for threads to share. */
#define MOST_SUMS 16

/* The least length that covers a total in as few parts as `most` does. */
static int64_t even_length(int64_t total, int64_t most) {
    return most >= total ? total : parts_in(total, parts_in(total, larger(most, 1)));
}

static void plan_patches(Plan *plan) {
    const int64_t bytes_each = plan->block_channels * plan->taps * plan->element;
    int64_t room = larger(FEWEST_WINDOWS, smaller(MOST_WINDOWS, PATCH_BYTES / bytes_each));
    plan->patch_windows = plan->patches_per_image = 1;
    for (int a = AXES - 1; a >= 0; a--) {
        const int64_t steps = plan->sizes.axes[a].steps;
        plan->patch_windows *= plan->patch_steps[a] = even_length(steps, room);
        plan->patches_per_image *= parts_in(steps, plan->patch_steps[a]);
        room /= steps;
    }
    /* Several images need a copy of their responses, which only small ones repay. */
    plan->patch_images = plan->windows < FEWEST_WINDOWS ? even_length(plan->sizes.batch, room) : 1;
    plan->patch_windows *= plan->patch_images;
    plan->image_runs = parts_in(plan->sizes.batch, plan->patch_images);
    /* An odd number of lines of the cache, so that rows spread over its sets. */
    const int64_t line = 64 / plan->element;
    plan->row_step = (parts_in(plan->patch_windows, line) | 1) * line;
}

/* Both operands of the filters' gradient are contiguous along the sum, so the product transposes
 * the one that gives the result's columns, and rounds their number up to whole vectors. */
static double cost_of_sums(int64_t rows, int64_t columns, int64_t element) {
    return (double)parts_in(columns * element, 64) * (rows + 8);
}

static double nanoseconds_of(const Plan *plan) {
    const ConvolutionSizes *s = &plan->sizes;
    const double copied = (double)s->batch * s->groups * s->channels * plan->taps * plan->windows;
    return copied * (dtype_is_float(plan->dtype) ? (s->filters + 8) * plan->element / 400.0
                                                 : (s->filters + 1) / 2.0);
}

void plan_convolution(Plan *plan, DType dtype, const ConvolutionSizes *sizes,
                      ConvolutionRole wanted) {
    plan->sizes = *sizes;
    plan->dtype = dtype;
    plan->element = dtype_size(dtype);
    plan->plane = plane_size(sizes->axes);
    plan->windows = window_count(sizes->axes);
    plan->taps = window_size(sizes->axes);
    plan->is_padded = false;
    plan->is_pointwise = true;
    for (const Axis *axis = sizes->axes; axis < sizes->axes + AXES; axis++) {
        const int64_t last = (axis->steps - 1) * axis->stride + (axis->kernel - 1) * axis->dilation;
        plan->is_padded |= axis->before > 0 || last >= axis->size;
        plan->is_pointwise &= axis->kernel == 1 && axis->steps == axis->size;
    }
    if ((plan->is_pointwise &= !plan->is_padded)) { /* one long row is quicker than many */
        plan->sizes.axes[0] = plan->sizes.axes[1] = (Axis){1, 1, 1, 1, 1, 0};
        plan->sizes.axes[2] = (Axis){plan->plane, plan->plane, 1, 1, 1, 0};
    }
    plan->block_channels = even_length(sizes->channels, BLOCK_ROWS / plan->taps);
    plan->blocks = parts_in(sizes->channels, plan->block_channels);
    plan_patches(plan);

    const int64_t patches = plan->image_runs * plan->patches_per_image;
    const int64_t rows = plan->block_channels * plan->taps;
    plan->sums = 1;
    if (wanted == FILTERS && nanoseconds_of(plan) >= 2 * SHARE_NANOSECONDS)
        plan->sums = smaller(patches, parts_in(MOST_SUMS, sizes->groups * plan->blocks));
    plan->sums_transposed = wanted == FILTERS && dtype_is_float(dtype) && sizes->filters > 1 &&
                            cost_of_sums(rows, sizes->filters, plan->element) * 1.1 <
                                cost_of_sums(sizes->filters, rows, plan->element);
    plan->items = sizes->groups * (wanted == RESPONSE ? patches
                                   : wanted == IMAGE  ? plan->image_runs * plan->blocks
                                                      : plan->sums * plan->blocks);
}

ConvolutionNeeds convolution_needs(DType dtype, const ConvolutionSizes *sizes,
                                   ConvolutionRole wanted) {
    ConvolutionNeeds needs;
    if (direct_convolution_needs(dtype, sizes, wanted, &needs))
        return needs;
    Plan plan;
    plan_convolution(&plan, dtype, sizes, wanted);
    const double nanoseconds = nanoseconds_of(&plan);
    int threads = parallel_width(nanoseconds);
    if (2 * plan.items <= threads) /* they do better to share each product */
        threads = 1;
    threads = (int)smaller(threads, plan.items);
    const double room =
        threads * thread_workspace(&plan) + (plan.sums - 1.0) * filters_numel(&plan);
    return (ConvolutionNeeds){nanoseconds, room * plan.element, threads, NULL};
}
