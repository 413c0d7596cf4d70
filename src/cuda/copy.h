/* Moving elements to, from and between devices, on their current streams. */
#pragma once

#include "cuda/streams.h"

#include "kernels/cpu/iterator.h"

/* Queues a copy of a run of bytes, and does not wait. One side may be the CPU; its memory must then
 * stay as it is until the stream has passed. */
bool cuda_queue_copy(Device to, void *target, Device from, const void *source, size_t nbytes);

/* The backend's copy: any strides and dtypes. It is done with the CPU's memory when it returns. */
bool cuda_copy(Device to, const Output *out, Device from, const Input *in);
