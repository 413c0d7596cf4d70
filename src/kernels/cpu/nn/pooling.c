#include "kernels/pooling.h"

#include <math.h>
#include <string.h>

#include "base/compiler.h"
#include "kernels/cpu/blocks.h"
#include "kernels/cpu/linalg/dense/loops.h"
#include "kernels/cpu/parallel.h"
#include "kernels/pooling_taps.h"

/* Windows side by side that have the same taps inside the image. Positions are within a plane. */
typedef struct {
    int64_t first_window, windows;
    int64_t corner, stride; /* of the first window's taps, and from one window to the next */
    int64_t counts[AXES], gaps[AXES];
    int64_t divisor;
} Strip;

#define FOR_EACH_TAP(offset, strip)                                                  \
    for (int64_t depth = 0; depth < (strip)->counts[0]; depth++)                     \
        for (int64_t row = 0; row < (strip)->counts[1]; row++)                       \
            for (int64_t left = (strip)->counts[2],                                  \
                         offset = depth * (strip)->gaps[0] + row * (strip)->gaps[1]; \
                 left > 0; left--, offset += (strip)->gaps[2])

/* The same strip of several planes, so that working out a strip costs each of them little. */
#define PLANES_AT_ONCE 16

typedef struct {
    char *out;
    const char *in;
    int64_t *winners;
    int64_t count, plane, windows;
} Planes;

typedef void (*StripLoop)(const Planes *planes, const Strip *strip);

/* From this many windows on, a strip repays vector loops. */
#define LONG_STRIP 8

#define IS_NAN(x) _Generic(x, float: isnan((float)x), default: isnan((double)x))

#define MEAN(sum, divisor) \
    _Generic(sum, double: (double)sum / divisor, int64_t: whole_quotient(sum, divisor))

#define ELEMENT float
#define SUM double
#define NAME(function) function##_float32
#include "kernels/cpu/nn/pooling_template.h"

#define ELEMENT double
#define SUM double
#define NAME(function) function##_float64
#include "kernels/cpu/nn/pooling_template.h"

#define ELEMENT int64_t
#define SUM int64_t
#define NAME(function) function##_int64
#include "kernels/cpu/nn/pooling_template.h"

#define ELEMENT float
#define DTYPE DTYPE_FLOAT32
#define NAME(function) function##_float32
#include "kernels/cpu/nn/pooling_channels_template.h"

#define ELEMENT double
#define DTYPE DTYPE_FLOAT64
#define NAME(function) function##_float64
#include "kernels/cpu/nn/pooling_channels_template.h"

static void for_each_strip(const PoolingSizes *sizes, const Planes *planes, StripLoop loop) {
    const Axis *axes = sizes->axes, *across = &axes[2];
    const int64_t width = across->size, area = axes[1].size * width;
    const bool padded = sizes->counts_padding;
    Strip strip = {.stride = across->stride,
                   .gaps = {axes[0].dilation * area, axes[1].dilation * width, across->dilation}};
    for (int64_t i = 0; i < axes[0].steps; i++)
        for (int64_t j = 0; j < axes[1].steps; j++) {
            const Taps d = taps_at(&axes[0], i, padded), h = taps_at(&axes[1], j, padded);
            for (int64_t k = 0; k < across->steps; k += strip.windows) {
                const Taps w = taps_at(across, k, padded);
                const int64_t spare = width - 1 - w.first - (w.count - 1) * across->dilation;
                strip.windows = w.count < across->kernel || across->stride == 0
                                    ? 1
                                    : smaller(across->steps - k, spare / across->stride + 1);
                strip.corner = d.first * area + h.first * width + w.first;
                strip.counts[0] = d.count, strip.counts[1] = h.count, strip.counts[2] = w.count;
                strip.divisor = sizes->divisor ? sizes->divisor : d.counted * h.counted * w.counted;
                loop(planes, &strip);
                strip.first_window += strip.windows;
            }
        }
}

typedef struct {
    DType dtype;
    const PoolingJob *job;
} Task;

/* Strips hop between small planes in an order that the CPU cannot foresee. */
#define SMALL_PLANE_BYTES (16 * 1024)

static void fetch(const char *start, int64_t bytes) {
    for (int64_t i = 0; i < bytes; i += 64)
        __builtin_prefetch(start + i, 0, 2);
}

static void pool_planes(const void *context, int64_t begin, int64_t end, MAYBE_UNUSED int thread) {
    const Task *task = context;
    const PoolingJob *job = task->job;
    const int64_t size = dtype_size(task->dtype);
    const int64_t plane = plane_size(job->sizes.axes), windows = window_count(job->sizes.axes);
    const bool spreads = job->step >= SPREAD_WINNERS;
    const int64_t in_bytes = (spreads ? windows : plane) * size;
    const int64_t out_bytes = (spreads ? plane : windows) * size;
    const StripLoop *loops = dtype_is_float(task->dtype)
                                 ? BY_FLOAT(task->dtype, loops_float32, loops_float64)
                                 : loops_int64;
    for (int64_t first = begin; first < end; first += PLANES_AT_ONCE) {
        const Planes planes = {job->out + first * out_bytes,
                               job->in + first * in_bytes,
                               job->winners ? job->winners + first * windows : NULL,
                               smaller(end - first, PLANES_AT_ONCE),
                               plane,
                               windows};
        if (!spreads && in_bytes <= SMALL_PLANE_BYTES)
            fetch(planes.in, planes.count * in_bytes);
        if (spreads)
            memset(planes.out, 0, planes.count * out_bytes);
        if (job->step == TAKE_WINNERS || job->step == SPREAD_WINNERS)
            loops[job->step](&planes, NULL);
        else
            for_each_strip(&job->sizes, &planes, loops[job->step]);
    }
}

static void pool_channels(const void *context, int64_t begin, int64_t end,
                          MAYBE_UNUSED int thread) {
    const Task *task = context;
    const PoolingJob *job = task->job;
    const int64_t size = dtype_size(task->dtype), count = job->last_channels;
    const int64_t plane = plane_size(job->sizes.axes), windows = window_count(job->sizes.axes);
    const StripLoop loop = BY_FLOAT(task->dtype, channel_loops_float32,
                                    channel_loops_float64)[cpu_target][job->step == TAKE_MEANS];
    for (int64_t first = begin * count; first < end * count; first += count) {
        const Planes planes = {job->out + first * windows * size,
                               job->in + first * plane * size,
                               job->winners ? job->winners + first * windows : NULL,
                               count,
                               plane,
                               windows};
        for_each_strip(&job->sizes, &planes, loop);
    }
}

static int64_t pool_windows(DType dtype, void *data) {
    const PoolingJob *job = data;
    const int width = parallel_width(pooling_nanoseconds(&job->sizes));
    const Task task = {dtype, job};
    if (job->last_channels)
        parallel_for(width, job->sizes.planes / job->last_channels, 1, pool_channels, &task);
    else
        parallel_for(width, job->sizes.planes, 1, pool_planes, &task);
    return 0;
}

Kernel kernel_pool = {"pool", pool_windows, .job_size = sizeof(PoolingJob)};
