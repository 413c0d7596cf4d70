/* The nodes that have received a gradient and wait to run, newest first.
 *
 * Every edge leads to an older node, so by the time a node is the newest one waiting, all of its
 * gradient has arrived. No dependencies need counting.
 *
 * It is a binary heap on sequence numbers. A node's `scratch` holds its place in the heap, but only
 * as a hint: another backward pass, nested or in another thread, may overwrite it. Then the node
 * gets a second task, and the two are merged when they come out. */
#pragma once

#include "autograd/accumulate.h"

typedef struct {
    Node *node;
    uint64_t sequence;   /* the node's, so that ordering the heap touches no node */
    Variable *only_grad; /* for a node with one output */
    Variable **many_grads;
} Task;

typedef struct {
    Task *heap;
    size_t count, capacity;
    Task on_stack[32];
} TaskQueue;

/* One slot per output of the node; NULL where no gradient has arrived. */
static inline Variable **task_grads(Task *task) {
    return task->many_grads ? task->many_grads : &task->only_grad;
}

static inline bool task_has_gradient(const Task *task) {
    if (LIKELY(task->only_grad))
        return true;
    for (int i = 0; task->many_grads && i < task->node->output_count; i++)
        if (task->many_grads[i])
            return true;
    return false;
}

void task_release_many_grads(Task *task);

ALWAYS_INLINE void task_release(Task *task) {
    if (UNLIKELY(task->many_grads))
        task_release_many_grads(task);
    Py_XDECREF(task->only_grad);
    Py_DECREF(task->node);
}

static inline void queue_init(TaskQueue *queue) {
    queue->heap = queue->on_stack;
    queue->count = 0;
    queue->capacity = COUNT_OF(queue->on_stack);
}

/* The node's task, or NULL if it has none that can be found. */
static inline Task *queue_find(TaskQueue *queue, const Node *node) {
    uint64_t hint = node->scratch;
    return hint < queue->count && queue->heap[hint].node == node ? &queue->heap[hint] : NULL;
}

/* Field by field: a wide load of what has just been stored would stall. */
ALWAYS_INLINE void copy_task(Task *to, const volatile Task *from) {
    to->node = from->node;
    to->sequence = from->sequence;
    to->only_grad = from->only_grad;
    to->many_grads = from->many_grads;
}

ALWAYS_INLINE void move_task(Task *heap, size_t to, size_t from) {
    copy_task(&heap[to], &heap[from]);
    heap[to].node->scratch = to;
}

/* A new task with no gradient. The heap must have room for it. */
ALWAYS_INLINE Task *queue_insert(TaskQueue *queue, Node *node) {
    Task *heap = queue->heap;
    const uint64_t sequence = node->sequence;
    size_t place = queue->count++;
    for (; place > 0 && heap[(place - 1) / 2].sequence < sequence; place = (place - 1) / 2)
        move_task(heap, place, (place - 1) / 2);
    node->scratch = place;
    heap[place] = (Task){(Node *)Py_NewRef(node), sequence};
    /* In a large graph, all that the node will touch when it runs is far from the processor. */
    for (int i = 0; i < INLINE_EDGES; i++)
        if (node->inline_edges[i].node)
            node_prefetch(node->inline_edges[i].node);
    for (int i = 0; i < SAVED_SLOTS; i++) {
        if (node->saved[i].value) {
            PREFETCH(node->saved[i].value, 0);
            PREFETCH(node->saved[i].value, CPU_ALIGNMENT);
        }
    }
    return &heap[place];
}

bool queue_send_any(TaskQueue *queue, Edge edge, Variable *grad);

/* Adds to the gradient that waits at the edge's end. Consumes `grad`. With NULL it only has the
 * node run, as PyTorch's do even when no gradient reaches them. */
ALWAYS_INLINE bool queue_send(TaskQueue *queue, Edge edge, Variable *grad) {
    if (queue_find(queue, edge.node) ||
        UNLIKELY(queue->count == queue->capacity || edge.node->output_count > 1))
        return queue_send_any(queue, edge, grad);
    queue_insert(queue, edge.node)->only_grad = grad;
    return true;
}

/* The node whose task queue_pop would take. */
static inline Node *queue_next_node(const TaskQueue *queue) {
    return queue->heap[0].node;
}

ALWAYS_INLINE void queue_remove_top(TaskQueue *queue, Task *top) {
    Task *heap = queue->heap;
    copy_task(top, &heap[0]);
    const size_t last = --queue->count;
    size_t place = 0;
    for (size_t child = 1; child < last; place = child, child = 2 * child + 1) {
        child += child + 1 < last && heap[child + 1].sequence > heap[child].sequence;
        if (heap[child].sequence <= heap[last].sequence)
            break;
        move_task(heap, place, child);
    }
    if (place != last)
        move_task(heap, place, last);
}

/* Adds to the task any others of its node, which are at the top. */
bool queue_merge_twins(TaskQueue *queue, Task *task);

ALWAYS_INLINE bool queue_has_twin(const TaskQueue *queue, const Task *task) {
    return queue->count && queue_next_node(queue) == task->node;
}

/* Takes the newest task, which the caller must release even on failure. */
ALWAYS_INLINE bool queue_pop(TaskQueue *queue, Task *task) {
    queue_remove_top(queue, task);
    return LIKELY(!queue_has_twin(queue, task)) || queue_merge_twins(queue, task);
}

void queue_release(TaskQueue *queue);
