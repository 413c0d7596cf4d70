/* Questions about a Variable's values, whose answers steer an op. */
#pragma once

#include "dispatch/launch.h"
#include "kernels/predicates.h"

/* Whether a dense result of a predicate is true anywhere. On a CUDA device this waits for it, and
 * on the meta device it is false. NULL passes through as a failure. */
MUST_CHECK bool find_any_true(Variable *mask, bool *found);

/* Tests x, as `dtype`, with a predicate of one operand that uses only C's operators. On the CPU
 * *found is whether it holds anywhere, and the caller raises. A CUDA device does not wait: *found
 * is false, and a later wait raises the error, with the element as its value. */
MUST_CHECK bool find_forbidden(const MapKernel *predicate, DType dtype, Variable *x,
                               const DeferredError *error, bool *found);

/* Whether every mean is known to be so small, beside the least of the standard deviations or the
 * variances, that its rounding does not show in the distances from it. */
bool known_near_zero(const Variable *means, const Variable *spreads, bool are_variances);

/* The cheap test that lets an op use a plain formula, and keep a careful one for rare values:
 * whether every magnitude is known to be from low to high, which NaN never is. A CUDA device is not
 * waited for, so nothing is known of its elements. Nothing is known of integers either. */
bool known_within(const Variable *x, double low, double high);

/* From its inverse up to this, a sum is so far from the ends of the range that it lost no term. */
static inline double safe_limit(DType dtype) {
    return BY_FLOAT(dtype, 0x1p100, 0x1p900);
}

static inline bool are_far_from_limits(const Variable *x) {
    const double limit = safe_limit(x->dtype);
    return known_within(x, 1 / limit, limit);
}
