/* What interpolate shares with the adaptive pools. */
#pragma once

#include "ops/op.h"

/* Reads an int for all of `rank` dimensions, or a list or tuple of one for each, and raises `error`
 * for another length. Where `kept` is not NULL, None stands for its value. */
bool read_output_sizes(PyObject *given, int rank, const int64_t *kept, PyObject *error,
                       int64_t *sizes);

/* Over the last `rank` dimensions of x, which has one or two more. */
Variable *op_adaptive_avg_pool(Variable *x, int rank, const int64_t *sizes);
