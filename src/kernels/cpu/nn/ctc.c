/* A path moves through *states*: the labels, with a blank before, between and after them. A *row*
 * has the log-probability of all paths to each state at one step. The paths from the end are those
 * of the reversed labels, so both passes take the same step. */
#include "kernels/cpu/nn/ctc.h"

#include "base/shape.h"
#include "kernels/cpu/parallel.h"
#include "kernels/math/vector_math.h"

/* Rows are whole vectors, after two states that no path reaches. */
#define LANES 16
#define MARGIN 2

static int64_t row_length(int64_t labels) {
    return MARGIN + parts_in(2 * labels + 1, LANES) * LANES;
}

/* Those of each thread: two to alternate, two for a step's operands, and any that are kept. */
static int64_t row_count(const CtcJob *job) {
    return 4 + (job->options.gives_gradient ? job->steps : 0);
}

int64_t ctc_prepare(CtcJob *job, DType dtype) {
    job->threads = smaller(parallel_width(ctc_nanoseconds(job)), job->batch);
    return shape_checked_numel(
        (Shape){4, (int64_t[]){job->threads, row_count(job), row_length(job->options.longest),
                               dtype_size(dtype)}});
}

typedef struct {
    const int64_t *labels;
    int64_t steps, states, blank;
    int64_t class_stride; /* of the log-probabilities */
} Sequence;

static inline int64_t class_of(const Sequence *s, int64_t state) {
    return state % 2 ? s->labels[state / 2] : s->blank;
}

static inline int64_t state_at(const Sequence *s, int64_t place, bool is_reversed) {
    return is_reversed ? s->states - 1 - place : place;
}

#define T float
#define NAME(function) function##_float32
#include "kernels/cpu/nn/ctc_template.h"

#define T double
#define NAME(function) function##_float64
#include "kernels/cpu/nn/ctc_template.h"

static bool is_in_range(const CtcJob *job, int64_t n) {
    const uint64_t steps = job->lengths[n], count = job->lengths[job->batch + n];
    const uint64_t first = job->lengths[2 * job->batch + n], total = job->label_count;
    bool fits = steps <= (uint64_t)job->steps && count <= (uint64_t)job->options.longest &&
                first <= total && count <= total - first;
    for (uint64_t i = 0; fits && i < count; i++)
        fits = (uint64_t)job->labels[first + i] < (uint64_t)job->classes;
    return fits;
}

static int64_t ctc(DType dtype, void *data) {
    const CtcJob *job = data;
    for (int64_t n = 0; n < job->batch; n++)
        if (!is_in_range(job, n))
            return 1;
    parallel_for(job->threads, job->batch, 1,
                 BY_FLOAT(dtype, tasks_float32, tasks_float64)[cpu_target], job);
    return 0;
}

Kernel kernel_ctc = {"ctc", ctc, .job_size = sizeof(CtcJob), .strided = {offsetof(CtcJob, in)},
                     .strided_count = 1};
