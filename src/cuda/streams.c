#include "cuda/streams.h"

_Thread_local Stream *thread_streams[MAX_CUDA_DEVICES];
Stream default_streams[MAX_CUDA_DEVICES];

/* Each device's latest point that all its streams wait for, or NULL. It follows the earlier ones.
 */
static CUevent barriers[DEVICE_COUNT];

void streams_open(Device device) {
    default_streams[cuda_ordinal(device)] = (Stream){.device = device, .handle = CU_STREAM_LEGACY};
}

static bool wait_for_event(const Stream *waiter, CUevent event) {
    if (!cuda_enter(waiter->device))
        return false;
    bool queued = CUDA_CALL(cuStreamWaitEvent, waiter->handle, event, 0);
    cuda_leave();
    return queued;
}

Stream *stream_from_number(Device device, uintptr_t number) {
    Stream *first = &default_streams[cuda_ordinal(device)];
    CUstream handle = number ? (CUstream)number : CU_STREAM_LEGACY;
    for (Stream *stream = first; stream; stream = stream->next)
        if (stream->handle == handle)
            return stream;
    if (barriers[device] &&
        !wait_for_event(&(Stream){.device = device, .handle = handle}, barriers[device]))
        return NULL;
    Stream *stream = PyMem_RawMalloc(sizeof(Stream));
    if (!stream)
        return (Stream *)PyErr_NoMemory();
    *stream = (Stream){device, handle, first->next, .id = first->next ? first->next->id + 1 : 1};
    return first->next = stream;
}

Stream *stream_from_id(Device device, uint32_t id) {
    Stream *stream = &default_streams[cuda_ordinal(device)];
    while (stream->id != id)
        stream = stream->next;
    return stream;
}

/* In the stream's context. */
static CUresult new_event_at_end(const Stream *stream, CUevent *event) {
    CUresult result = driver.cuEventCreate(event, CU_EVENT_DISABLE_TIMING);
    if (result == CUDA_SUCCESS && (result = driver.cuEventRecord(*event, stream->handle)))
        driver.cuEventDestroy(*event);
    return result;
}

bool stream_wait_for(const Stream *waiter, const Stream *other) {
    if (waiter->device == other->device && waiter->handle == other->handle)
        return true;
    if (!cuda_enter(other->device))
        return false;
    CUevent event;
    bool queued = CUDA_CHECKED("cuEventRecord", new_event_at_end(other, &event));
    if (queued) {
        queued = wait_for_event(waiter, event);
        driver.cuEventDestroy(event); /* the driver keeps it until the wait is over */
    }
    cuda_leave();
    return queued;
}

bool streams_wait_for(const Stream *leader) {
    Device device = leader->device;
    if (!cuda_enter(device))
        return false;
    CUevent event;
    bool queued = CUDA_CHECKED("cuEventRecord", new_event_at_end(leader, &event));
    if (queued) {
        if (barriers[device])
            driver.cuEventDestroy(barriers[device]);
        barriers[device] = event;
    }
    for (Stream *each = &default_streams[cuda_ordinal(device)]; queued && each; each = each->next)
        queued = each == leader || CUDA_CALL(cuStreamWaitEvent, each->handle, event, 0);
    cuda_leave();
    return queued;
}

bool stream_finish(const Stream *stream) {
    if (!cuda_enter(stream->device))
        return false;
    bool finished = CUDA_CALL(cuStreamSynchronize, stream->handle);
    cuda_leave();
    return finished;
}

void streams_finish_quietly(Device device) {
    if (!cuda_enter_quietly(device))
        return;
    for (const Stream *each = &default_streams[cuda_ordinal(device)]; each; each = each->next)
        driver.cuStreamSynchronize(each->handle);
    cuda_leave();
}

void *stream_record_event(Stream *stream) {
    CUevent event;
    if (!cuda_enter_quietly(stream->device))
        return NULL;
    if (new_event_at_end(stream, &event) != CUDA_SUCCESS) {
        driver.cuStreamSynchronize(stream->handle); /* the one other way to be sure */
        event = NULL;
    }
    cuda_leave();
    return event;
}

bool stream_finish_event(Stream *stream, void *event, bool wait) {
    if (!cuda_enter_quietly(stream->device))
        return true; /* the driver is gone, and its work with it */
    CUresult result = wait ? driver.cuEventSynchronize(event) : driver.cuEventQuery(event);
    if (result != CUDA_SUCCESS && result != CUDA_ERROR_NOT_READY)
        driver.cuStreamSynchronize(stream->handle);
    if (result != CUDA_ERROR_NOT_READY)
        driver.cuEventDestroy(event);
    cuda_leave();
    return result != CUDA_ERROR_NOT_READY;
}
