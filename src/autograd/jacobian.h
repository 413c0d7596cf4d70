/* A small Jacobian by one backward pass under vmap, in place of a pass for each row. */
#pragma once

#include "ops/op.h"

/* A list with a Jacobian, or None if the output does not depend on it, for each input. Gives None
 * itself if the caller should loop: where that is quicker or needs much less memory, or where a
 * hook or a custom Function could tell the difference. The graph stays as it was. */
PyObject *jacobians_at_once(Variable *output, Tensors inputs);
