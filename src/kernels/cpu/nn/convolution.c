/* Convolution as matrix products (K. Chellapilla, S. Puri and P. Simard, "High performance
 * convolutional neural networks for document processing").
 *
 * Windows are copied into the columns of a matrix, which has a row for each channel and tap. Only a
 * *patch* of windows and a *block* of channels is laid out at a time, so that the matrix stays in
 * the cache. */
#include "kernels/convolution.h"

#include <string.h>

#include "base/compiler.h"
#include "kernels/cpu/nn/convolution_direct.h"
#include "kernels/cpu/nn/convolution_plan.h"
#include "kernels/cpu/parallel.h"
#include "kernels/gemm.h"

/* Moving elements */

static void move_integers(const Box *box, int dim, int64_t *to, const int64_t *from) {
    for (int64_t i = 0; i < box->sizes[dim]; i++) {
        int64_t *target = to + i * box->to_strides[dim];
        const int64_t *source = from + i * box->from_strides[dim];
        if (dim + 1 < BOX_DIMS)
            move_integers(box, dim + 1, target, source);
        else
            *target = box->adds ? *target + *source : *source;
    }
}

static void move_box(const Plan *plan, const Box *box) {
    if (dtype_is_float(plan->dtype))
        dense_loops(plan->dtype)->move_box(box);
    else
        move_integers(box, 0, (int64_t *)box->to, (const int64_t *)box->from);
}

static Box reversed(const Box *box, bool adds) {
    Box back = {.to = (char *)box->from, .from = box->to, .adds = adds};
    for (int d = 0; d < BOX_DIMS; d++) {
        back.sizes[d] = box->sizes[d];
        back.to_strides[d] = box->from_strides[d];
        back.from_strides[d] = box->to_strides[d];
    }
    return back;
}

/* One thread's place in the work. */
typedef struct {
    const Plan *plan;
    const ConvolutionJob *job;
    void (*multiply)(DType, const Product *);
    char *columns, *responses, *transposed_sums; /* its room */
    int64_t zeroed_patch; /* the patch, within an image, whose padding is zero in `columns` */
    int64_t group, first_channel, channels;
    int64_t patch, first_image, images, first_step[AXES], steps[AXES], first_window, windows;
} Cursor;

typedef struct {
    const Plan *plan;
    const ConvolutionJob *job;
} Task;

static void start_cursor(Cursor *c, const Task *task, int thread) {
    const Plan *plan = c->plan = task->plan;
    c->job = task->job;
    c->multiply = c->job->needs.threads == 1 ? gemm : gemm_on_this_thread;
    c->columns = c->job->workspace + thread * (int64_t)thread_workspace(plan) * plan->element;
    c->responses = c->columns + (int64_t)windows_workspace(plan) * plan->element;
    c->transposed_sums = c->responses + (int64_t)responses_workspace(plan) * plan->element;
    c->zeroed_patch = -1;
}

static void go_to_block(Cursor *c, int64_t block) {
    c->first_channel = block * c->plan->block_channels;
    c->channels = smaller(c->plan->block_channels, c->plan->sizes.channels - c->first_channel);
}

/* For items that count blocks, then groups, then something else, whose index this returns. */
static int64_t go_to_item(Cursor *c, int64_t item) {
    const int64_t groups = c->plan->sizes.groups, blocks = c->plan->blocks;
    c->group = item / blocks % groups;
    go_to_block(c, item % blocks);
    return item / blocks / groups;
}

static void go_to_patch(Cursor *c, int64_t image_run, int64_t patch) {
    const Plan *plan = c->plan;
    c->patch = patch;
    c->first_image = image_run * plan->patch_images;
    c->windows = c->images = smaller(plan->patch_images, plan->sizes.batch - c->first_image);
    c->first_window = 0;
    int64_t windows_per_step = 1;
    for (int a = AXES - 1; a >= 0; a--) {
        const int64_t steps = plan->sizes.axes[a].steps, length = plan->patch_steps[a];
        const int64_t parts = parts_in(steps, length);
        c->first_step[a] = patch % parts * length;
        c->windows *= c->steps[a] = smaller(length, steps - c->first_step[a]);
        c->first_window += c->first_step[a] * windows_per_step;
        windows_per_step *= steps;
        patch /= parts;
    }
}

/* The array with this role, whether it is given or wanted. */
static char *array_of(const Cursor *c, ConvolutionRole role) {
    return role == c->job->wanted ? c->job->out : (char *)c->job->given[role];
}

/* Where the cursor's part of each array starts. */

static char *image_at(const Cursor *c) {
    const ConvolutionSizes *s = &c->plan->sizes;
    const int64_t channel =
        (c->first_image * s->groups + c->group) * s->channels + c->first_channel;
    return array_of(c, IMAGE) + channel * c->plan->plane * c->plan->element;
}

static char *response_at(const Cursor *c) {
    const ConvolutionSizes *s = &c->plan->sizes;
    const int64_t channel = (c->first_image * s->groups + c->group) * s->filters;
    return array_of(c, RESPONSE) +
           (channel * c->plan->windows + c->first_window) * c->plan->element;
}

static int64_t filters_offset(const Cursor *c) {
    const ConvolutionSizes *s = &c->plan->sizes;
    const int64_t channel = c->group * s->filters * s->channels + c->first_channel;
    return channel * c->plan->taps * c->plan->element;
}

/* The steps of the patch at which a tap lies inside the image, along one axis. */
typedef struct {
    int64_t first, count; /* the first is counted from the patch's corner */
    int64_t position;     /* of the tap at the first */
} Stretch;

ALWAYS_INLINE Stretch stretch_of(const Cursor *c, int a, int64_t tap) {
    const Axis *axis = &c->plan->sizes.axes[a];
    const int64_t start = c->first_step[a] * axis->stride + tap * axis->dilation - axis->before;
    int64_t first = 0, stop = c->steps[a];
    if (start < 0)
        first = parts_in(-start, axis->stride);
    if (start + (stop - 1) * axis->stride >= axis->size)
        stop = start >= axis->size ? 0 : parts_in(axis->size - start, axis->stride);
    return (Stretch){first, stop - first, start + first * axis->stride};
}

/* Copies the image into the columns, or with `adds_back` adds the columns to the image. Each tap is
 * one box. Its inner loops have no overhead, so images take the place of channels if they are more.
 */
ALWAYS_INLINE void move_windows(const Cursor *c, bool adds_back) {
    const Plan *plan = c->plan;
    const Axis *axes = plan->sizes.axes;
    const int64_t height = axes[1].size, width = axes[2].size, *steps = c->steps;
    const int image = c->images > c->channels ? 2 : 0, channel = 2 - image;
    Box box;
    int64_t *in_columns = adds_back ? box.from_strides : box.to_strides;
    int64_t *in_image = adds_back ? box.to_strides : box.from_strides;
    box.adds = adds_back;
    box.sizes[image] = c->images, box.sizes[channel] = c->channels;
    in_columns[image] = plan->windows, in_columns[channel] = plan->taps * plan->row_step;
    in_columns[1] = steps[1] * steps[2], in_columns[3] = steps[2], in_columns[4] = 1;
    in_image[image] = plan->sizes.groups * plan->sizes.channels * plan->plane;
    in_image[channel] = plan->plane, in_image[1] = axes[0].stride * height * width;
    in_image[3] = axes[1].stride * width, in_image[4] = axes[2].stride;

    char *const pixels = image_at(c);
    for (int64_t i = 0, tap = 0; i < axes[0].kernel; i++)
        for (int64_t j = 0; j < axes[1].kernel; j++) {
            const Stretch d = stretch_of(c, 0, i), h = stretch_of(c, 1, j);
            for (int64_t k = 0; k < axes[2].kernel; k++, tap++) {
                const Stretch w = stretch_of(c, 2, k);
                if (d.count <= 0 || h.count <= 0 || w.count <= 0)
                    continue;
                const int64_t column = (d.first * steps[1] + h.first) * steps[2] + w.first;
                const int64_t pixel = (d.position * height + h.position) * width + w.position;
                char *cell = c->columns + (tap * plan->row_step + column) * plan->element;
                box.sizes[1] = d.count, box.sizes[3] = h.count, box.sizes[4] = w.count;
                box.to = adds_back ? pixels + pixel * plan->element : cell;
                box.from = adds_back ? cell : pixels + pixel * plan->element;
                move_box(plan, &box);
            }
        }
}

/* A matrix with a column for each window of the patch. */
typedef struct {
    char *data;
    int64_t step;
} Rows;

static bool needs_no_columns(const Cursor *c) {
    return c->plan->is_pointwise && c->images == 1;
}

static Rows window_rows(const Cursor *c) {
    if (needs_no_columns(c))
        return (Rows){image_at(c) + c->first_window * c->plan->element, c->plan->plane};
    return (Rows){c->columns, c->plan->row_step};
}

static Rows gather_windows(Cursor *c) {
    const Plan *plan = c->plan;
    if (plan->is_padded && c->zeroed_patch != c->patch)
        memset(c->columns, 0, (int64_t)windows_workspace(plan) * plan->element);
    c->zeroed_patch = c->patch;
    if (!needs_no_columns(c))
        move_windows(c, false);
    return window_rows(c);
}

static Rows response_rows(const Cursor *c) {
    return c->images == 1 ? (Rows){response_at(c), c->plan->windows}
                          : (Rows){c->responses, c->plan->row_step};
}

/* From the responses of several images to response_rows. */
static Box responses_box(const Cursor *c) {
    const ConvolutionSizes *s = &c->plan->sizes;
    const int64_t windows = c->plan->windows;
    return (Box){
        .to = c->responses,
        .from = response_at(c),
        .sizes = {1, 1, c->images, s->filters, windows},
        .to_strides = {0, 0, windows, c->plan->row_step, 1},
        .from_strides = {0, 0, s->groups * s->filters * windows, windows, 1},
    };
}

static Rows gather_responses(const Cursor *c) {
    if (c->images > 1) {
        const Box box = responses_box(c);
        move_box(c->plan, &box);
    }
    return response_rows(c);
}

/* The three computations */

static void add_to_result(Product *p) {
    p->addend = p->out;
    p->addend_row = p->out_row;
    p->addend_column = 1;
}

static void add_bias_to_rows(Product *p, const Cursor *c, int64_t first) {
    p->addend = c->job->bias ? c->job->bias + first * c->plan->element : NULL;
    p->addend_row = 1;
}

static void respond_to_patch(Cursor *c) {
    const Plan *plan = c->plan;
    const Rows responses = response_rows(c);
    for (int64_t block = 0; block < plan->blocks; block++) {
        go_to_block(c, block);
        const Rows windows = gather_windows(c);
        Product p = {
            .out = responses.data,
            .a = array_of(c, FILTERS) + filters_offset(c),
            .b = windows.data,
            .m = plan->sizes.filters,
            .n = c->windows,
            .k = c->channels * plan->taps,
            .out_row = responses.step,
            .a_row = plan->sizes.channels * plan->taps,
            .a_column = 1,
            .b_row = windows.step,
            .b_column = 1,
        };
        if (block == 0)
            add_bias_to_rows(&p, c, c->group * plan->sizes.filters);
        else
            add_to_result(&p);
        c->multiply(plan->dtype, &p);
    }
    if (c->images > 1) {
        const Box box = responses_box(c), back = reversed(&box, false);
        move_box(plan, &back);
    }
}

static void compute_responses(const void *task, int64_t begin, int64_t end, int thread) {
    Cursor c;
    start_cursor(&c, task, thread);
    const int64_t groups = c.plan->sizes.groups, runs = c.plan->image_runs;
    for (int64_t item = begin; item < end; item++) {
        c.group = item % groups;
        go_to_patch(&c, item / groups % runs, item / groups / runs);
        respond_to_patch(&c);
    }
}

/* Sets the block's channels of the patch's images to their biases, or to zero. */
static void clear_images(const Cursor *c) {
    const Plan *plan = c->plan;
    const int64_t image_step = plan->sizes.groups * plan->sizes.channels * plan->plane;
    const int64_t first = c->group * plan->sizes.channels + c->first_channel;
    if (c->job->bias) {
        move_box(plan, &(Box){.to = image_at(c),
                              .from = c->job->bias + first * plan->element,
                              .sizes = {1, 1, c->images, c->channels, plan->plane},
                              .to_strides = {0, 0, image_step, plan->plane, 1},
                              .from_strides = {0, 0, 0, 1, 0}});
        return;
    }
    for (int64_t i = 0; i < c->images; i++)
        memset(image_at(c) + i * image_step * plan->element, 0,
               c->channels * plan->plane * plan->element);
}

static void spread_patch(const Cursor *c) {
    const Plan *plan = c->plan;
    const Rows responses = gather_responses(c), windows = window_rows(c);
    Product p = {
        .out = windows.data,
        .a = array_of(c, FILTERS) + filters_offset(c),
        .b = responses.data,
        .m = c->channels * plan->taps,
        .n = c->windows,
        .k = plan->sizes.filters,
        .out_row = windows.step,
        .a_row = 1,
        .a_column = plan->sizes.channels * plan->taps,
        .b_row = responses.step,
        .b_column = 1,
    };
    if (needs_no_columns(c))
        add_bias_to_rows(&p, c, c->group * plan->sizes.channels + c->first_channel);
    c->multiply(plan->dtype, &p);
    if (!needs_no_columns(c))
        move_windows(c, true);
}

/* The patches of an image overlap, so one thread takes them all. */
static void compute_images(const void *task, int64_t begin, int64_t end, int thread) {
    Cursor c;
    start_cursor(&c, task, thread);
    for (int64_t item = begin; item < end; item++) {
        const int64_t image_run = go_to_item(&c, item);
        for (int64_t patch = 0; patch < c.plan->patches_per_image; patch++) {
            go_to_patch(&c, image_run, patch);
            if (patch == 0 && !needs_no_columns(&c))
                clear_images(&c);
            spread_patch(&c);
        }
    }
}

static char *sum_at(const Plan *plan, const ConvolutionJob *job, int64_t sum) {
    const int64_t before =
        job->needs.threads * (int64_t)thread_workspace(plan) + (sum - 1) * filters_numel(plan);
    return sum == 0 ? job->out : job->workspace + before * plan->element;
}

/* One of the sums, for the cursor's group and block. */
static void sum_over_patches(Cursor *c, int64_t sum) {
    const Plan *plan = c->plan;
    const int64_t patches = plan->image_runs * plan->patches_per_image;
    const int64_t first = patches / plan->sums * sum + smaller(sum, patches % plan->sums);
    const int64_t count = patches / plan->sums + (sum < patches % plan->sums);
    const int64_t rows = c->channels * plan->taps, filters = plan->sizes.filters;
    const bool turned = plan->sums_transposed;
    const Rows result = {sum_at(plan, c->job, sum) + filters_offset(c),
                         plan->sizes.channels * plan->taps};
    for (int64_t patch = first; patch < first + count; patch++) {
        go_to_patch(c, patch % plan->image_runs, patch / plan->image_runs);
        const Rows windows = gather_windows(c), responses = gather_responses(c);
        const Rows left = turned ? windows : responses, right = turned ? responses : windows;
        Product p = {
            .out = turned ? c->transposed_sums : result.data,
            .a = left.data,
            .b = right.data,
            .m = turned ? rows : filters,
            .n = turned ? filters : rows,
            .k = c->windows,
            .out_row = turned ? filters : result.step,
            .a_row = left.step,
            .a_column = 1,
            .b_row = 1,
            .b_column = right.step,
        };
        if (patch > first)
            add_to_result(&p);
        c->multiply(plan->dtype, &p);
    }
    if (turned)
        dense_loops(plan->dtype)
            ->transpose(result.data, result.step, c->transposed_sums, filters, rows, filters);
}

static void compute_filters(const void *task, int64_t begin, int64_t end, int thread) {
    Cursor c;
    start_cursor(&c, task, thread);
    for (int64_t item = begin; item < end; item++)
        sum_over_patches(&c, go_to_item(&c, item));
}

static int64_t convolve(DType dtype, void *data) {
    const ConvolutionJob *job = data;
    static const RangeTask computations[] = {
        [IMAGE] = compute_images, [FILTERS] = compute_filters, [RESPONSE] = compute_responses};
    if (job->needs.direct_loops) {
        convolve_directly(dtype, job);
        return 0;
    }
    Plan plan;
    plan_convolution(&plan, dtype, &job->sizes, job->wanted);
    parallel_for(job->needs.threads, plan.items, 1, computations[job->wanted], &(Task){&plan, job});
    if (plan.sums > 1)
        move_box(&plan, &(Box){.to = job->out,
                               .from = sum_at(&plan, job, 1),
                               .sizes = {1, 1, 1, plan.sums - 1, filters_numel(&plan)},
                               .to_strides = {0, 0, 0, 0, 1},
                               .from_strides = {0, 0, 0, filters_numel(&plan), 1},
                               .adds = true});
    return 0;
}

Kernel kernel_convolve = {"convolve", convolve, .job_size = sizeof(ConvolutionJob)};
