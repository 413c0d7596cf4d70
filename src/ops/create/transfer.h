/* Pinned host memory, and the copies between it and a device that need not be waited for. */
#pragma once

#include "variable/variable.h"

/* Raises for any device but the CPU. */
bool check_can_pin(Device device);

/* As variable_new on the CPU. */
Variable *variable_new_pinned(DType dtype, Shape shape, const int64_t *strides);

/* x itself if it is pinned already. */
Variable *op_pin_memory(Variable *x);

/* op_to and assign for non_blocking=True. They return before the copy is done if it is one run of
 * bytes between a device and pinned memory, and otherwise do as usual. */
Variable *op_to_without_waiting(Variable *x, DType dtype, Device device);
bool assign_without_waiting(Variable *target, Variable *source);
