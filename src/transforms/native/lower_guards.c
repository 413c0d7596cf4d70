/* The kernels whose outcome is all that they give. */
#include "kernels/predicates.h"
#include "kernels/range.h"
#include "transforms/native/arrays.h"

bool lower_truth(Lowering *l) {
    const MatchJob *job = l->step->job;
    const DType dtype = l->step->dtype;
    Place place;
    if (dtype_kind(dtype) == KIND_INTEGER || !find_operand(l, &job->values, dtype, &place))
        return false;
    Lane truth = cells_read(&l->cells, place, 0);
    if (dtype != DTYPE_BOOL)
        COMPUTE_TRUTHS(l, TRUTH_RESULT, &truth, 1, "a != 0", &truth);
    guard_any(l, &truth, 1, l->step->outcome);
    return true;
}

bool lower_any_true(Lowering *l) {
    const RunJob *job = l->step->job;
    Lane masks[MAX_LANES];
    Place start;
    if (job->count < 1 || job->count > MAX_LANES ||
        !find_operand(l, &job->values, DTYPE_BOOL, &start))
        return false;
    read_run(l, start, 1, job->count, masks);
    guard_any(l, masks, job->count, l->step->outcome);
    return true;
}

/* The formula tells whether a is outside the bounds b and c, and the outcome whether none is. */
static void guard_bounds(Lowering *l, const char *outside, Lane *x, int count, double low,
                         double high) {
    Lane lows[MAX_LANES], highs[MAX_LANES], masks[MAX_LANES];
    COMPUTE_TRUTHS(l, TRUTH_RESULT, masks, count, outside, x,
                   repeat_lane(lows, count, number_lane(l, low)),
                   repeat_lane(highs, count, number_lane(l, high)));
    guard_any(l, masks, count, !l->step->outcome);
}

bool lower_within(Lowering *l) {
    const WithinJob *job = l->step->job;
    Lane x[MAX_LANES];
    const int count = read_input(l, &job->in, x);
    if (!count)
        return false;
    l->is_wide = has_wide_lanes(job->in.dtype);
    COMPUTE(l, x, count, "REAL_FUNCTION(fabs)(a)", x);
    guard_bounds(l, "!(a >= b) | !(a <= c)", x, count, job->low, job->high);
    return true;
}

/* Whole numbers are taken to end here, so their guard can only confirm a range. */
#define MOST_WHOLE 0x1p62

bool lower_in_range(Lowering *l) {
    static const char *const outside[] = {
        [0] = "!(a >= b) | !(a <= c)",
        [OPEN_BELOW] = "!(a > b) | !(a <= c)",
        [OPEN_ABOVE] = "!(a >= b) | !(a < c)",
        [OPEN_BELOW | OPEN_ABOVE] = "!(a > b) | !(a < c)",
    };
    const RangeJob *job = l->step->job;
    const bool is_whole = job->flags & WHOLE;
    Lane x[MAX_LANES];
    const int count = dtype_is_float(job->in.dtype) ? read_input(l, &job->in, x) : 0;
    if (!count || (is_whole && !l->step->outcome))
        return false;
    l->is_wide = has_wide_lanes(job->in.dtype);
    if ((float)job->lowest != job->lowest || (float)job->highest != job->highest)
        convert_lanes(l, x, count, true);
    guard_bounds(l, outside[job->flags & (OPEN_BELOW | OPEN_ABOVE)], x, count, job->lowest,
                 job->highest);
    if (is_whole)
        guard_bounds(l,
                     job->lowest >= -MOST_WHOLE && job->highest <= MOST_WHOLE
                         ? "a != REAL_FUNCTION(rint)(a)"
                         : "(a != REAL_FUNCTION(rint)(a)) | (a < b) | (a > c)",
                     x, count, -MOST_WHOLE, MOST_WHOLE);
    return true;
}
