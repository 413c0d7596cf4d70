/* What is left of lgamma, digamma and logarithms once their large terms are taken out, for the
 * derivatives of densities. kernels/math/vector_density_template.h has the formulas. */
#pragma once

#include "ops/common/algebra.h"

extern const Primitive log_quotient_op; /* log(a / b) */
extern const Primitive relative_gap_op; /* (a - b) / b, and -1 wherever a is 0 */
extern const Primitive digamma_rest_op; /* log(a) - digamma(a) */

/* The incoming gradient times a slope. An infinite slope that the loss does not use gives 0. */
static inline Variable *chained(Backward *b, Variable *slope) {
    return op_weigh(slope, b->grad);
}
