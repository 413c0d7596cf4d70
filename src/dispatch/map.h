/* Elementwise kernels on Variables: results, broadcasting and conversion. Nothing here records. */
#pragma once

#include "dispatch/launch.h"
#include "kernels/map.h"

/* Broadcasts the operands, converts them to `dtype` and applies the kernel. */
Variable *map_new(const MapKernel *kernel, DType dtype, Variable *const *operands);

/* The same, for a caller that has ruled out the short path. */
Variable *map_planned(const MapKernel *kernel, DType dtype, Variable *const *operands);

/* As map_new, but into operands[0], which check_writable has passed. */
bool map_in_place(const MapKernel *kernel, DType dtype, Variable *const *operands);
