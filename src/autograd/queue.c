/* A binary heap on sequence numbers. A node's `scratch` holds its place in the heap, but only as a
 * hint: another backward pass, nested or in another thread, may overwrite it. Then the node gets a
 * second task, and the two are merged when they come out. */
#include "autograd/queue.h"

#include "autograd/accumulate.h"
#include "autograd/growable.h"

void task_release(Task *task) {
    Variable **grads = task_grads(task);
    for (int i = 0; i < task->node->output_count; i++)
        Py_XDECREF(grads[i]);
    if (UNLIKELY(task->many_grads))
        PyMem_Free(task->many_grads);
    Py_DECREF(task->node);
}

static inline uint64_t priority(const TaskQueue *queue, size_t place) {
    return queue->heap[place].sequence;
}

/* Field by field: a wide load of what has just been stored would stall. */
ALWAYS_INLINE void copy_task(Task *to, const volatile Task *from) {
    to->node = from->node;
    to->sequence = from->sequence;
    to->only_grad = from->only_grad;
    to->many_grads = from->many_grads;
}

static inline void move(TaskQueue *queue, size_t to, size_t from) {
    copy_task(&queue->heap[to], &queue->heap[from]);
    queue->heap[to].node->scratch = to;
}

static Task *insert(TaskQueue *queue, Node *node) {
    if (UNLIKELY(queue->count == queue->capacity)) {
        Task *grown = grow_array(queue->heap, queue->on_stack, &queue->capacity, sizeof(Task));
        if (!grown)
            return NULL;
        queue->heap = grown;
    }
    Variable **many_grads = NULL;
    if (UNLIKELY(node->output_count > 1) &&
        !(many_grads = PyMem_Calloc(node->output_count, sizeof(Variable *))))
        return (Task *)PyErr_NoMemory();
    size_t place = queue->count++;
    for (; place > 0 && priority(queue, (place - 1) / 2) < node->sequence; place = (place - 1) / 2)
        move(queue, place, (place - 1) / 2);
    node->scratch = place;
    queue->heap[place] = (Task){(Node *)Py_NewRef(node), node->sequence, NULL, many_grads};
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
    return &queue->heap[place];
}

bool queue_send(TaskQueue *queue, Edge edge, Variable *grad) {
    Task *task = queue_find(queue, edge.node);
    if (!task)
        task = insert(queue, edge.node);
    if (UNLIKELY(!task)) {
        Py_XDECREF(grad);
        return false;
    }
    Variable **total = &task_grads(task)[edge.output_nr];
    if (*total)
        return !grad || add_gradient(total, grad);
    *total = grad;
    return true;
}

ALWAYS_INLINE void remove_top(TaskQueue *queue, Task *top) {
    copy_task(top, &queue->heap[0]);
    size_t last = --queue->count, place = 0;
    for (size_t child = 1; child < last; place = child, child = 2 * child + 1) {
        child += child + 1 < last && priority(queue, child + 1) > priority(queue, child);
        if (priority(queue, child) <= priority(queue, last))
            break;
        move(queue, place, child);
    }
    if (place != last)
        move(queue, place, last);
}

static OUT_OF_LINE bool merge_with_top(Task *task, TaskQueue *queue) {
    Task twin;
    remove_top(queue, &twin);
    bool merged = true;
    for (int i = 0; merged && i < task->node->output_count; i++) {
        Variable *grad = task_grads(&twin)[i];
        task_grads(&twin)[i] = NULL;
        merged = !grad || add_gradient(&task_grads(task)[i], grad);
    }
    task_release(&twin);
    return merged;
}

bool queue_pop(TaskQueue *queue, Task *task) {
    remove_top(queue, task);
    while (UNLIKELY(queue->count && queue->heap[0].node == task->node))
        if (!merge_with_top(task, queue))
            return false;
    return true;
}

void queue_release(TaskQueue *queue) {
    while (queue->count)
        task_release(&queue->heap[--queue->count]);
    free_array(queue->heap, queue->on_stack);
}
