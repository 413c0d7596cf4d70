/* The gradient of a Euclidean length, such as a norm or a standard deviation, while it is recorded.
 *
 * It is slope * offset / length, and 0 where the length is 0. A smooth function of the length, such
 * as its square, still has a curvature there. By l'Hopital's rule, slope / length tends to the
 * derivative of the slope by the length, which a nested backward pass finds when it is asked for.
 */
#pragma once

#include "ops/common/vjp.h"

/* The length is the node's result, and the slope is its gradient. `dims` are those that it reduced.
 */
Variable *recorded_length_gradient(Backward *b, Variable *offset, Variable *length, DimSet dims);

/* The jvp of a length. That nested pass needs the slope's graph, even if only forward mode is to
 * differentiate the gradient. So this tells the levels of a 0, and varlib.func then records. */
Variable *length_jvp(Forward *f);

/* A reduction's result or its gradient, in a shape that broadcasts against the input. */
static inline Variable *against_input(Backward *b, Variable *reduced, DimSet dims) {
    if (!reduced || !dims || reduced->ndim == 0 || reduced->ndim == input_shape(b).ndim)
        return reduced;
    return temp(b, op_spread(reduced, dims, input_shape(b)));
}
