#include "autograd/stream_order.h"

#include "autograd/growable.h"
#include "cuda/allocators.h"
#include "graph/node_extras.h"

/* NULL if the output is not on a CUDA device, or was made on the current stream. */
static Stream *other_stream_of(const OutputInfo *output) {
    if (!device_is_cuda(output->device) || output->stream_id == current_stream(output->device)->id)
        return NULL;
    return stream_from_id(output->device, output->stream_id);
}

static void make_current(Stream *stream) {
    thread_streams[cuda_ordinal(stream->device)] = stream;
}

bool note_use_of(const Variable *x) {
    if (!x || !device_is_cuda(x->device))
        return true;
    Allocation memory = storage_allocation(x->storage);
    return allocation_record_stream(&memory, current_stream(x->device));
}

bool note_use_of_grads(const Node *node) {
    if (node_leaf(node))
        return note_use_of(node_leaf(node)->grad);
    PyObject *retainers = node_dict_if_any(node, RETAINERS), *reference;
    bool ok = true;
    for (Py_ssize_t at = 0; ok && retainers && PyDict_Next(retainers, &at, NULL, &reference);) {
        PyObject *x = PyObject_CallNoArgs(reference);
        ok = x && (!is_variable(x) || note_use_of(((Variable *)x)->grad));
        Py_XDECREF(x);
    }
    return ok;
}

/* Running a node. */

void stream_order_begin(StreamOrder *order) {
    memcpy(order->callers, thread_streams, sizeof order->callers);
    order->visited = order->on_stack;
    order->count = 0;
    order->capacity = COUNT_OF(order->on_stack);
}

static bool note_visit(StreamOrder *order, Stream *stream) {
    for (size_t i = 0; i < order->count; i++)
        if (order->visited[i] == stream)
            return true;
    if (order->count == order->capacity) {
        Stream **grown =
            grow_array(order->visited, order->on_stack, &order->capacity, sizeof(Stream *));
        if (!grown)
            return false;
        order->visited = grown;
    }
    order->visited[order->count++] = stream;
    return true;
}

/* The pass frees these as soon as the node's work is queued, which its caller cannot foresee. */
static bool note_reads(const Node *node) {
    if (node_leaf(node))
        return true;
    for (int slot = 0; slot < SAVED_SLOTS; slot++)
        if (!note_use_of(node->saved[slot].value))
            return false;
    for (Py_ssize_t i = 0; node->extras && i < node->extras->kept_count; i++) {
        const KeptValue *kept = &node->extras->kept[i];
        bool is_packed_variable = kept->packed && is_variable(kept->packed);
        if (!note_use_of(is_packed_variable ? (Variable *)kept->packed : kept->saved.value))
            return false;
    }
    return true;
}

bool stream_order_enter(StreamOrder *order, const Node *node) {
    for (int i = 0; i < node->output_count; i++) {
        Stream *stream = other_stream_of(&node->outputs[i]);
        if (!stream)
            continue;
        if (!note_visit(order, stream))
            return false;
        make_current(stream);
    }
    return note_use_of_grads(node) && note_reads(node);
}

void stream_order_leave(const StreamOrder *order) {
    memcpy(thread_streams, order->callers, sizeof order->callers);
}

bool stream_order_end(StreamOrder *order) {
    bool ok = true;
    for (size_t i = 0; ok && i < order->count; i++)
        ok = stream_wait_for(current_stream(order->visited[i]->device), order->visited[i]);
    free_array(order->visited, order->on_stack);
    return ok;
}

/* Sending gradients. */

bool sends_to_other_streams(const Node *node) {
    for (int i = 0; i < node->edge_count; i++)
        if (node->edges[i].node && other_stream_of(edge_output(&node->edges[i])))
            return true;
    return false;
}

static bool receive(TaskQueue *queue, Edge edge, Variable *grad) {
    if (note_use_of(grad))
        return queue_send(queue, edge, grad);
    Py_DECREF(grad);
    return false;
}

bool send_to_its_stream(TaskQueue *queue, Edge edge, Variable *grad) {
    Stream *receiver = other_stream_of(edge_output(&edge));
    if (!receiver)
        return receive(queue, edge, grad);
    Stream *sender = current_stream(receiver->device);
    if (!stream_wait_for(receiver, sender)) {
        Py_DECREF(grad);
        return false;
    }
    make_current(receiver);
    bool received = receive(queue, edge, grad);
    make_current(sender);
    return received;
}
