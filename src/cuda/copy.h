/* Moving elements to, from and between devices, on their current streams. */
#pragma once

#include "cuda/streams.h"

#include "kernels/kernel.h"

/* Queues a copy of a run of bytes, and does not wait. One side may be the CPU; its memory must then
 * stay as it is until the stream has passed. */
bool cuda_queue_copy(Device to, void *target, Device from, const void *source, size_t nbytes);

/* The same for a TransferJob whose two sides have one dtype and one dense layout. */
extern Kernel kernel_queue_transfer;
