/* The planner's general case: operands of any shapes and strides, on any device. */
#pragma once

#include "dispatch/map.h"
#include "kernels/map_job.h"

/* An unfilled result of the operands' broadcast shape, on their device. */
Variable *new_broadcast_result(DType dtype, int arity, Variable *const *operands);

/* Finds the axes of a job that has its kernel, and returns the nanoseconds that it will take. */
double plan_any_axes(MapJob *job, DType dtype, const Variable *out, Variable *const *operands);
