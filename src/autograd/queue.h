/* The nodes that have received a gradient and wait to run, newest first.
 *
 * Every edge leads to an older node, so by the time a node is the newest one waiting, all of its
 * gradient has arrived. No dependencies need counting. */
#pragma once

#include "graph/node.h"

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

void task_release(Task *task);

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

/* Adds to the gradient that waits at the edge's end. Consumes `grad`. With NULL it only has the
 * node run, as PyTorch's do even when no gradient reaches them. */
bool queue_send(TaskQueue *queue, Edge edge, Variable *grad);

/* The node whose task queue_pop would take. */
static inline Node *queue_next_node(const TaskQueue *queue) {
    return queue->heap[0].node;
}

/* Takes the newest task, which the caller must release even on failure. */
bool queue_pop(TaskQueue *queue, Task *task);

void queue_release(TaskQueue *queue);
