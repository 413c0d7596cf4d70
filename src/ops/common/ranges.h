/* The cheap test that lets an op use a plain formula, and keep a careful one for rare values. */
#pragma once

#include "variable/variable.h"

/* Whether every magnitude is known to be from low to high, which NaN never is. A CUDA device is not
 * waited for, so nothing is known of its elements. Nothing is known of integers either. */
bool known_within(const Variable *x, double low, double high);

/* From its inverse up to this, a sum is so far from the ends of the range that it lost no term. */
static inline double safe_limit(DType dtype) {
    return dtype == DTYPE_FLOAT32 ? 0x1p100 : 0x1p900;
}

static inline bool are_far_from_limits(const Variable *x) {
    const double limit = safe_limit(x->dtype);
    return known_within(x, 1 / limit, limit);
}
