/* The one way in which an op on a CUDA device borrows the CPU's kernel: its inputs are copied to
 * the host, which waits for them, and its outputs are copied back. Sorting, searching and the
 * factorizations do so. Nothing is recorded, so the op's own derivative serves on every device. */
#pragma once

#include "variable/variable.h"

#define MAX_HOST_OPERANDS 5

/* Sees the operands on the CPU, and fills in the outputs. */
typedef bool (*HostWork)(Variable *const *operands, const void *context);

/* The inputs come first, and then the outputs, which are fresh and contiguous. The work finds those
 * of a device set to zero. Operands that are NULL or on the CPU are passed as they are. */
MUST_CHECK bool cpu_fallback(HostWork work, const void *context, Variable *const *operands,
                             int input_count, int output_count);
