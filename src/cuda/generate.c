/* Even steps and random numbers on a device. A launch that draws takes one key from a generator
 * on the host, which is therefore all the state there is; see kernels/philox.cuh. */
#include "cuda/compute.h"

#include <math.h>

#include "cuda/faults.h"
#include "cuda/kernels/generate_parameters.h"
#include "kernels/twister.h"

static const char steps_file[] = "steps", random_file[] = "random", sample_file[] = "sample";

/* Sets *key, which lies in the parameters. A failure leaves the generator where it was. */
static bool launch_with_key(Device device, const KernelName *name, int64_t items,
                            const void *parameters, uint64_t *key, RandomState *random) {
    if (!cuda_load(device, name)) /* first, since other threads can draw meanwhile */
        return false;
    const RandomState before = *random;
    *key = random_bits(random);
    bool launched = cuda_launch(device, name, grid_for_items(items), parameters);
    if (!launched)
        *random = before;
    return launched;
}

/* Series. */

static bool generate_on_host(Device device, DType dtype, const GenerateJob *job) {
    char *values = PyMem_RawMalloc(job->count * dtype_size(dtype));
    if (!values)
        return PyErr_NoMemory();
    kernel_generate.on_cpu(dtype, &(GenerateJob){values, job->count, job->series});
    const Shape shape = {1, &job->count};
    const int64_t stride = 1;
    bool done = copy_elements(device, &(Output){job->out, dtype, shape, &stride}, DEVICE_CPU,
                              &(Input){values, dtype, shape, &stride});
    PyMem_RawFree(values);
    return done;
}

static double scale_of(const Distribution *d) {
    switch (d->kind) {
    case DRAW_UNIFORM:
        return d->high - d->low;
    case DRAW_EXPONENTIAL:
        return 1 / d->rate;
    case DRAW_GEOMETRIC:
        return -1 / log1p(-d->probability);
    default:
        return d->scale;
    }
}

static bool fill_at_random(Device device, DType dtype, const GenerateJob *job) {
    const Distribution *d = &job->series.distribution;
    const DType real = dtype_is_float(dtype) ? dtype : DTYPE_FLOAT64;
    RandomParameters p = {
        job->out,
        job->count,
        /* As in cuda/kernels/random.cu, all other dtypes take one word. */
        .threshold = llround(d->probability * (dtype == DTYPE_FLOAT64 ? 0x1p53 : 0x1p32)),
        .first = d->first,
        .span = (uint64_t)d->last - d->first,
    };
    store_real(p.location.bytes, real, 0, d->kind == DRAW_UNIFORM ? d->low : d->location);
    store_real(p.scale.bytes, real, 0, scale_of(d));
    store_real(p.high.bytes, real, 0, d->high);
    return launch_with_key(device, &(KernelName){random_file, NULL, dtype, real, d->kind},
                           items_for_draws(job->count), &p, &p.key, job->series.random);
}

bool cuda_generate(Device device, DType dtype, void *data) {
    const GenerateJob *job = data;
    const Series *series = &job->series;
    if (job->count == 0)
        return true;
    bool is_random = series->kind == SERIES_RANDOM;
    if ((is_random && series->distribution.kind == DRAW_PERMUTATION) || !dtype_is_plain(dtype) ||
        !cuda_can_compile())
        return generate_on_host(device, dtype, job);
    if (is_random)
        return fill_at_random(device, dtype, job);
    StepsParameters p = {job->out, job->count, *series, spacing_between(series, job->count)};
    return cuda_launch(device, &(KernelName){steps_file, NULL, dtype, dtype, series->kind},
                       grid_for_items(job->count), &p);
}

/* Sampling. */

/* The number of threads is a power of two. */
static Grid grid_for_rows(const SampleJob *job) {
    uint32_t threads = 32;
    while (threads < ROW_THREADS && threads * 4 < job->categories)
        threads *= 2;
    return grid_of_blocks(job->count, threads);
}

bool cuda_sample(Device device, DType dtype, void *data) {
    const SampleJob *job = data;
    KernelName name = {sample_file, NULL, dtype, dtype, job->kind};
    SampleParameters p = {.job = *job};
    if (job->error && !cuda_fault_site(device, *job->error, &p.fault))
        return false;
    switch (job->kind) {
    case SAMPLE_CHECK:
        return cuda_launch(device, &name, grid_for_items(job->count), &p);
    case SAMPLE_SCALE_ROWS:
        return cuda_launch(device, &name, grid_for_rows(job), &p);
    case SAMPLE_CATEGORIES:
        if (!cuda_launch(device, &name, grid_for_rows(job), &p))
            return false;
        name.u = DTYPE_INT64;
        return launch_with_key(device, &name, job->count * job->samples, &p, &p.key, job->random);
    default:
        return launch_with_key(device, &name, job->count, &p, &p.key, job->random);
    }
}
