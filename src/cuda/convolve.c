/* Convolution and its two gradients on a device. */
#include "cuda/compute.h"

#include "cuda/contraction.h"
#include "cuda/kernels/convolve.h"
#include "kernels/convolution.h"

static int64_t common_divisor(int64_t a, int64_t b) {
    return b ? common_divisor(b, a % b) : a;
}

/* An entry for each phase of each group. The sizes are those of the largest. */
static void size_for_image(ConvolveParameters *p) {
    Contraction *c = &p->contraction;
    c->rows = p->channels;
    c->columns = p->batch;
    c->depth = p->filters;
    c->out_count = p->batch * p->groups * p->channels * plane_size(p->axes);
    for (int d = 0; d < AXES; d++) {
        const Axis *axis = &p->axes[d];
        const int64_t divisor = common_divisor(axis->stride, axis->dilation);
        p->periods[d] = axis->stride / divisor;
        p->lags[d] = axis->dilation / divisor;
        c->entries *= phase_count(axis);
        c->columns *= parts_in(axis->size, axis->stride);
        c->depth *= parts_in(axis->kernel, p->periods[d]);
    }
}

static void size_for_windows(ConvolveParameters *p, ConvolutionRole wanted) {
    Contraction *c = &p->contraction;
    const int64_t windows = p->batch * window_count(p->axes);
    const int64_t taps = p->channels * window_size(p->axes);
    c->rows = p->filters;
    c->columns = wanted == FILTERS ? taps : windows;
    c->depth = wanted == FILTERS ? windows : taps;
    c->out_count = c->entries * c->rows * c->columns;
}

bool cuda_convolve(Device device, DType dtype, void *data) {
    const ConvolutionJob *job = data;
    static const char *const classes[] = {
        [IMAGE] = "Image", [FILTERS] = "Filters", [RESPONSE] = "Response"};
    const ConvolutionSizes *sizes = &job->sizes;
    ConvolveParameters p = {
        .contraction = {.out = job->out,
                        .a = job->given[job->wanted == FILTERS ? RESPONSE : FILTERS],
                        .b = job->given[job->wanted == IMAGE ? RESPONSE : IMAGE],
                        .bias = job->bias,
                        .entries = sizes->groups,
                        .a_runs_along_terms = true,
                        .b_runs_along_terms = job->wanted == FILTERS},
        .batch = sizes->batch,
        .groups = sizes->groups,
        .channels = sizes->channels,
        .filters = sizes->filters,
    };
    memcpy(p.axes, sizes->axes, sizeof p.axes);
    if (job->wanted == IMAGE)
        size_for_image(&p);
    else
        size_for_windows(&p, job->wanted);
    plan_contraction(&p.contraction, dtype);
    return launch_contraction(device, "convolve", classes[job->wanted], dtype, &p.contraction);
}
