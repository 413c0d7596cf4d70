/* Reductions and scans. As in the kernels, float32 is summed in float64, and no sum leaves the
 * range on the way to a result that is in it. */
#include <string.h>

#include "kernels/along_dim.h"
#include "transforms/native/arrays.h"

#define SLICE_BUDGET 8

typedef struct {
    const DimJob *job;
    Slices slices;
    int count, slice_count;
    Lane x[MAX_LANES]; /* the input, and then the result */
    Lane indices[MAX_LANES];
} Work;

static void add_up(Lowering *l, const Work *work, Lane *lanes) {
    reduce_lanes(l, formula_for(l, "a + b", 0), lanes, work->slices);
}

/* Repeats each slice's one lane along it. */
static Lane *spread(const Work *work, const Lane *each, Lane *out) {
    const Slices slices = work->slices;
    for (int i = 0; i < work->count; i++)
        out[i] = each[i / (slices.length * slices.inner) * slices.inner + i % slices.inner];
    return out;
}

/* Where one slice has its element at a position. */
static int index_in(const Work *work, int slice, int position) {
    const Slices slices = work->slices;
    return (slice / slices.inner * slices.length + position) * slices.inner + slice % slices.inner;
}

static Lane *take(const Work *work, const Lane *from, int position, Lane *out) {
    for (int s = 0; s < work->slice_count; s++)
        out[s] = from[index_in(work, s, position)];
    return out;
}

/* Where a sum of float64 is not finite, one of the terms over MAX_LANES takes its place. */
static void lower_sum(Lowering *l, Work *work) {
    const int count = work->slice_count;
    const bool can_overflow = l->is_wide && work->slices.length > (work->job->divisor == 1 ? 2 : 1);
    Lane divisors[MAX_LANES], shrunk[MAX_LANES], *x = work->x;
    _Static_assert(MAX_LANES == 256, "the formulas below say so");
    if (work->slices.length > 2 || work->job->divisor != 1)
        convert_lanes(l, x, work->count, true);
    repeat_lane(divisors, count, number_lane(l, work->job->divisor));
    if (can_overflow) {
        COMPUTE(l, shrunk, work->count, "a / 256", x);
        add_up(l, work, shrunk);
        COMPUTE(l, shrunk, count, "a * (256 / b)", shrunk, divisors);
    }
    add_up(l, work, x);
    COMPUTE(l, x, count, "(a + 0) / b", x, divisors);
    if (can_overflow)
        COMPUTE(l, x, count, "REAL_FUNCTION(fabs)(a) < INFINITY ? a : b", x, shrunk);
}

/* The first sum of squares only chooses a power of two that keeps the second in range. */
static void lower_norm(Lowering *l, Work *work) {
    const int count = work->slice_count;
    Lane factors[MAX_LANES], first[MAX_LANES], second[MAX_LANES], *x = work->x;
    const bool needs_scaling = l->is_wide;
    convert_lanes(l, x, work->count, true);
    repeat_lane(factors, count, number_lane(l, 1));
    if (needs_scaling) {
        Lane totals[MAX_LANES];
        COMPUTE(l, totals, work->count, "a * a", x);
        add_up(l, work, totals);
        COMPUTE(l, factors, count, "a < b ? c : 1", totals,
                repeat_lane(first, count, number_lane(l, 0x1p-900)),
                repeat_lane(second, count, number_lane(l, 0x1p600)));
        COMPUTE(l, factors, count, "a < INFINITY ? b : c", totals, factors,
                repeat_lane(second, count, number_lane(l, 0x1p-600)));
    }
    COMPUTE(l, x, work->count, "(a * b) * (a * b)", x, spread(work, factors, first));
    add_up(l, work, x);
    COMPUTE(l, x, count, "REAL_FUNCTION(sqrt)(a / c) * (1 / b)", x, factors,
            repeat_lane(first, count, number_lane(l, work->job->divisor)));
}

static void lower_extreme(Lowering *l, Work *work) {
    const char *beats =
        work->job->kernel == &max_kernel ? "!(a <= b) & (b == b)" : "!(a >= b) & (b == b)";
    const int count = work->slice_count;
    const bool is_wide = l->is_wide;
    Lane best[MAX_LANES], next[MAX_LANES], wins[MAX_LANES];
    take(work, work->x, 0, best);
    repeat_lane(work->indices, count, ir_bits(&l->ir, 0, 1, true) * MAX_WORDS);
    for (int i = 1; i < work->slices.length; i++, l->is_wide = is_wide) {
        COMPUTE_TRUTHS(l, TRUTH_RESULT, wins, count, beats, take(work, work->x, i, next), best);
        COMPUTE_TRUTHS(l, TRUTH_A, best, count, "a ? b : c", wins, next, best);
        l->is_wide = true;
        COMPUTE_TRUTHS(l, TRUTH_A, work->indices, count, "a ? b : c", wins,
                       repeat_lane(next, count, ir_bits(&l->ir, i, 1, true) * MAX_WORDS),
                       work->indices);
    }
    memcpy(work->x, best, count * sizeof *best);
}

static void lower_scan(Lowering *l, Work *work) {
    const DimKernel *kernel = work->job->kernel;
    const int count = work->slice_count, length = work->slices.length;
    Lane running[MAX_LANES], next[MAX_LANES];
    convert_lanes(l, work->x, work->count, true);
    repeat_lane(running, count, number_lane(l, kernel == &cumprod_kernel));
    for (int done = 0; done < length; done++) {
        const int i = kernel == &reverse_cumsum_kernel ? length - 1 - done : done;
        COMPUTE(l, running, count, kernel == &cumprod_kernel ? "a * b" : "a + b", running,
                take(work, work->x, i, next));
        for (int s = 0; s < count; s++)
            work->x[index_in(work, s, i)] = running[s];
    }
}

/* A NaN need not be the peak, since it reaches every result through the sum. */
static void lower_softmax(Lowering *l, Work *work) {
    const DimKernel *kernel = work->job->kernel;
    const int count = work->count;
    Lane peaks[MAX_LANES], totals[MAX_LANES], spare[MAX_LANES], *x = work->x;
    memcpy(peaks, x, count * sizeof *x);
    reduce_lanes(l, formula_for(l, "a > b ? a : b", 0), peaks, work->slices);
    if (kernel == &logsumexp_kernel)
        COMPUTE(l, peaks, work->slice_count, "REAL_FUNCTION(fabs)(a) < INFINITY ? a : 0", peaks);
    COMPUTE(l, x, count, "a - b", x, spread(work, peaks, spare));
    COMPUTE(l, totals, count, "vector_exp(a)", x);
    if (kernel == &softmax_kernel)
        memcpy(x, totals, count * sizeof *x);
    add_up(l, work, totals);
    COMPUTE(l, totals, work->slice_count, kernel == &softmax_kernel ? "1 / a" : "vector_log(a)",
            totals);
    if (kernel == &logsumexp_kernel)
        COMPUTE(l, x, work->slice_count, "a + b", peaks, totals);
    else
        COMPUTE(l, x, count, kernel == &softmax_kernel ? "a * b" : "a - b", x,
                spread(work, totals, spare));
}

static void lower_softmax_gradient(Lowering *l, Work *work) {
    const bool is_log = work->job->kernel == &log_softmax_gradient_kernel;
    Lane gradient[MAX_LANES], totals[MAX_LANES], spare[MAX_LANES];
    Place other;
    find_operand(l, &work->job->other, l->step->dtype, &other);
    read_run(l, other, 1, work->count, gradient);
    COMPUTE(l, totals, work->count, is_log ? "b" : "a * b", work->x, gradient);
    add_up(l, work, totals);
    COMPUTE(l, work->x, work->count, is_log ? "b - vector_exp(a) * c" : "a * (b - c)", work->x,
            gradient, spread(work, totals, spare));
}

static const struct {
    const DimKernel *kernel;
    void (*lower)(Lowering *l, Work *work);
    int budget;
} lowerings[] = {
    {&sum_kernel, lower_sum, 128},
    {&euclidean_norm_kernel, lower_norm, 128},
    {&max_kernel, lower_extreme, 96},
    {&min_kernel, lower_extreme, 96},
    {&cumsum_kernel, lower_scan, 96},
    {&reverse_cumsum_kernel, lower_scan, 96},
    {&cumprod_kernel, lower_scan, 96},
    {&softmax_kernel, lower_softmax, 256},
    {&log_softmax_kernel, lower_softmax, 256},
    {&logsumexp_kernel, lower_softmax, 256},
    {&softmax_gradient_kernel, lower_softmax_gradient, 192},
    {&log_softmax_gradient_kernel, lower_softmax_gradient, 192},
};

bool lower_along_dim(Lowering *l) {
    const DimJob *job = l->step->job;
    const DType dtype = l->step->dtype;
    const double count = (double)job->outer * job->length * job->inner;
    int found = 0;
    while (found < COUNT_OF(lowerings) && lowerings[found].kernel != job->kernel)
        found++;
    Place in, out, indices;
    if (found == COUNT_OF(lowerings) || !dtype_is_float(dtype) || count < 1 || count > MAX_LANES ||
        !find_operand(l, &job->in, dtype, &in) || !find_operand(l, &job->out, dtype, &out))
        return false;

    Work work = {job, {job->outer, job->length, job->inner}, count, job->outer * job->inner};
    const int results = job->kernel->reduces ? work.slice_count : work.count;
    read_run(l, in, 1, work.count, work.x);
    lowerings[found].lower(l, &work);
    convert_lanes(l, work.x, results, has_wide_lanes(dtype));
    if (!is_affordable(l, lowerings[found].budget + SLICE_BUDGET * work.slice_count))
        return false;
    write_run(l, out, 1, results, work.x);
    if (find_operand(l, &job->indices, DTYPE_INT64, &indices))
        write_run(l, indices, 1, results, work.indices);
    return true;
}
