/* Streams, each thread's current one, and the order between them. */
#pragma once

#include "cuda/driver.h"

#include "allocators/extent.h"

/* There is one of these for each stream that varlib has been told of, so they compare by address.
 * Neither they nor the driver's streams are ever destroyed, since cached memory refers to them. */
struct Stream {
    Device device;
    CUstream handle;
    Stream *next; /* of the same device */
    uint32_t id;  /* unique on its device, and 0 for the default stream */
    /* Its handle, which the GIL keeps threads from using at once, or NULL; and how many products
     * have found none. */
    void *cublas;
    uint64_t cublas_requests;
};

/* NULL stands for the default stream. */
extern _Thread_local Stream *thread_streams[MAX_CUDA_DEVICES];
extern Stream default_streams[MAX_CUDA_DEVICES];

static inline Stream *current_stream(Device device) {
    Stream *chosen = thread_streams[cuda_ordinal(device)];
    return chosen ? chosen : &default_streams[cuda_ordinal(device)];
}

/* As in PyTorch, users know the default stream as 0. The driver is always told CU_STREAM_LEGACY,
 * because what 0 means to it depends on how its caller was built. */
static inline uintptr_t stream_number(const Stream *stream) {
    return stream->handle == CU_STREAM_LEGACY ? 0 : (uintptr_t)stream->handle;
}

void streams_open(Device device);

/* The Stream with this number, or NULL with an exception. */
Stream *stream_from_number(Device device, uintptr_t number);

/* For an id that one of the device's streams has. */
Stream *stream_from_id(Device device, uint32_t id);

/* Makes the waiter's later work wait for all that `other` has been given. The host does not wait.
 */
bool stream_wait_for(const Stream *waiter, const Stream *other);

/* Likewise for all the other streams of the leader's device, even those that are yet to be met. */
bool streams_wait_for(const Stream *leader);

/* These two make the host wait, with the GIL held. The second takes in all of the device's streams,
 * and raises nothing. */
bool stream_finish(const Stream *stream);
void streams_finish_quietly(Device device);

/* A SegmentSource's functions on events. They raise nothing. */
void *stream_record_event(Stream *stream);
bool stream_finish_event(Stream *stream, void *event, bool wait);
