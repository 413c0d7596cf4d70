/* For the gradients of logsumexp and logcumsumexp, in which an element x has the share exp(x - y)
 * of a result y. Far from zero the rounding of y spoils the shares, so they are divided by their
 * sum. Where y is -inf there are no shares, and the gradient is 0. Results are temporaries. */
#pragma once

#include "ops/common/algebra.h"

Variable *share_of(Backward *b, Variable *x, Variable *y);

/* Whether the shares of every result are known to need no dividing. Complex ones get none. */
bool has_sound_shares(const Variable *y);

/* The gradient of y over the sums of its shares, for just those results that need it. */
Variable *corrected_gradient(Backward *b, Variable *grad, Variable *y, Variable *sums);
