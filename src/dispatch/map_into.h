/* Elementwise kernels that write straight to the `out` of a call. */
#pragma once

#include "dispatch/map.h"

/* Whether map_new's result would fit `out` as it is, all on the CPU, and no write to it could
 * change an operand before that is read. */
bool can_map_into(const MapKernel *kernel, DType dtype, const Variable *out,
                  Variable *const *operands);

bool map_into(const MapKernel *kernel, DType dtype, Variable *out, Variable *const *operands);
