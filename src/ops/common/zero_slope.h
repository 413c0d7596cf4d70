/* For a linear op whose input PyTorch counts as used in a second pass. */
#pragma once

#include "ops/common/vjp.h"

Variable *record_zero_slope(Backward *b, Variable *gradient);

/* Consumes the current input's gradient, which may be NULL, and gives one whose derivative by that
 * input is zero and not absent. So a gradient penalty leaves zeros in `grad`, and not None. */
static inline Variable *with_zero_slope(Backward *b, Variable *gradient) {
    return UNLIKELY(b->create_graph) && gradient ? record_zero_slope(b, gradient) : gradient;
}
