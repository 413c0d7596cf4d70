/* Moving elements to, from and between devices, on their current streams. */
#pragma once

#include "cuda/streams.h"

/* Queues a copy of a run of bytes, and does not wait. One side may be the CPU; its memory must then
 * stay as it is until the stream has passed. */
bool cuda_queue_copy(Device to, void *target, Device from, const void *source, size_t nbytes);
