#include "kernels/predicates.h"

#include <math.h>
#include <string.h>

#include "base/scalar.h"
#include "kernels/layer_norm.h"
#include "kernels/spread.h"

/* The bits of floats that are not negative are in the order of their values, with NaN last. A
 * magnitude is outside if either difference is negative. */
#define DEFINE_SCAN(name, attribute, T, Bits)                                              \
    attribute static bool name(const char *data, int64_t count, double low, double high) { \
        const T bounds[] = {(T)low, (T)high};                                              \
        const Bits all_but_sign = ~(Bits)0 >> 1;                                           \
        Bits bits[2], outside = 0;                                                         \
        memcpy(bits, bounds, sizeof bits);                                                 \
        for (int64_t i = 0; i < count; i++) {                                              \
            Bits magnitude;                                                                \
            memcpy(&magnitude, data + i * sizeof(T), sizeof(T));                           \
            magnitude &= all_but_sign;                                                     \
            outside |= (magnitude - bits[0]) | (bits[1] - magnitude);                      \
        }                                                                                  \
        return outside <= all_but_sign;                                                    \
    }

#define DEFINE_SCANS(target, attribute, name)                                \
    DEFINE_SCAN(name##_##target##_DTYPE_FLOAT32, attribute, float, uint32_t) \
    DEFINE_SCAN(name##_##target##_DTYPE_FLOAT64, attribute, double, uint64_t)

FOR_TARGETS(DEFINE_SCANS, scan)

static const struct {
    bool (*loops[TARGET_COUNT][DTYPE_COUNT])(const char *, int64_t, double, double);
} scans = {FLOAT_ENTRIES(scan)};

/* Over the dimensions from `dim` on. The last ones make a run of `run` contiguous elements. */
static bool is_part_within(const WithinJob *job, const char *data, int dim, int outer,
                           int64_t run) {
    const Input *in = &job->in;
    if (dim == outer)
        return scans.loops[cpu_target][in->dtype](data, run, job->low, job->high);
    const int64_t step = in->strides[dim] * dtype_size(in->dtype);
    for (int64_t i = 0; i < (step ? in->shape.sizes[dim] : 1); i++)
        if (!is_part_within(job, data + i * step, dim + 1, outer, run))
            return false;
    return true;
}

static int64_t run_within(MAYBE_UNUSED DType dtype, void *context) {
    const WithinJob *job = context;
    int outer = job->in.shape.ndim;
    int64_t run = 1;
    while (outer > 0 && (job->is_dense || job->in.strides[outer - 1] == run))
        run *= job->in.shape.sizes[--outer];
    return is_part_within(job, job->in.data, 0, outer, run);
}

static int64_t run_any_true(MAYBE_UNUSED DType dtype, void *context) {
    const RunJob *job = context;
    return memchr(job->values, 1, job->count) != NULL;
}

static int64_t run_near_zero(DType dtype, void *context) {
    const MeansJob *job = context;
    const Slice spreads = {job->spreads, dtype, job->count, 1};
    double least = INFINITY;
    for (int64_t i = 0; i < job->count; i++)
        if (slice_element(&spreads, i) < least)
            least = fabs(slice_element(&spreads, i));
    const double limit = (job->are_variances ? sqrt(least) : least) * largest_plain_mean(dtype);
    return scans.loops[cpu_target][dtype](job->means, job->count, 0, limit);
}

static int64_t run_truth(DType dtype, void *context) {
    return complex_load(((const MatchJob *)context)->values, dtype) != 0;
}

static int64_t run_match(MAYBE_UNUSED DType dtype, void *context) {
    const MatchJob *job = context;
    return memcmp(job->values, job->expected, job->nbytes) == 0;
}

Kernel kernel_within = {"within", run_within, .job_size = sizeof(WithinJob),
                        .strided = {offsetof(WithinJob, in)}, .strided_count = 1};
Kernel kernel_any_true = {"any_true", run_any_true, .job_size = sizeof(RunJob)};
Kernel kernel_near_zero = {"near_zero", run_near_zero, .job_size = sizeof(MeansJob)};
Kernel kernel_truth = {"truth", run_truth, .job_size = sizeof(MatchJob), TAKES_ANY_DTYPE};
Kernel kernel_match = {"match", run_match, .job_size = sizeof(MatchJob), TAKES_ANY_DTYPE};
Kernel kernel_forbid = {.name = "forbid"};
