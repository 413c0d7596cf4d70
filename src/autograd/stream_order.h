/* Running each node of a backward pass on the CUDA stream that its forward op ran on.
 *
 * A gradient belongs to the stream of the output that it is a gradient of. That stream waits for it
 * as soon as it is sent, and adds it to the others there. The host never waits. Nothing here is
 * called until some thread has left a default stream (`side_streams_used`). */
#pragma once

#include "autograd/queue.h"
#include "cuda/streams.h"

/* One pass's record of its streams. */
typedef struct {
    Stream *callers[MAX_CUDA_DEVICES]; /* as in thread_streams */
    Stream **visited;                  /* the others that nodes have run on */
    size_t count, capacity;
    Stream *on_stack[8];
} StreamOrder;

/* The caller owes stream_order_end. */
void stream_order_begin(StreamOrder *order);

/* Makes the node's streams current, and keeps the memory that it will read from early reuse. The
 * caller owes stream_order_leave, on failure too. */
bool stream_order_enter(StreamOrder *order, const Node *node);
void stream_order_leave(const StreamOrder *order);

/* Makes the caller's streams wait for all those that were visited. */
bool stream_order_end(StreamOrder *order);

/* Whether any of the node's gradients goes to a stream that is not current. */
bool sends_to_other_streams(const Node *node);

/* As queue_send, for a gradient that the current stream has made. */
bool send_to_its_stream(TaskQueue *queue, Edge edge, Variable *grad);

static inline bool send_gradient(TaskQueue *queue, Edge edge, Variable *grad) {
    return UNLIKELY(side_streams_used) ? send_to_its_stream(queue, edge, grad)
                                       : queue_send(queue, edge, grad);
}

/* Keeps the memory of `x`, which may be NULL, from reuse until the current stream is done with it.
 */
bool note_use_of(const Variable *x);

/* Likewise for each `grad` that the node adds to: its leaf's, or those that its outputs retain. */
bool note_use_of_grads(const Node *node);
