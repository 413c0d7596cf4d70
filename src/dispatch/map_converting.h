/* Elementwise kernels on data that is stored in another dtype than they compute in, where a
 * converted copy will not do: large operands, and results in half precision. */
#pragma once

#include "dispatch/map.h"

/* Up to this many elements, a converted copy of an operand stays in the cache and is the quicker
 * way. */
#define MAX_COPIED_ELEMENTS (1 << 16)

/* Whether a large operand has to be converted, and the kernel can do that as it goes. */
bool converts_in_tiles(int arity, DType dtype, const Variable *out, Variable *const *operands);

/* Runs the kernel in that way. `out` may be a half. */
bool map_in_tiles(const MapKernel *kernel, DType dtype, AccessKind kind, Variable *out,
                  Variable *const *operands);

/* map_new for a dtype that the kernel has no loops for. It raises unless that is a half. */
Variable *map_widened(const MapKernel *kernel, DType dtype, Variable *const *operands);
