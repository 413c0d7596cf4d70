#include "autograd/queue.h"

#include "autograd/growable.h"

static size_t many_grads_bytes(const Node *node) {
    return node->output_count * sizeof(Variable *);
}

void task_release_many_grads(Task *task) {
    for (int i = 0; i < task->node->output_count; i++)
        Py_XDECREF(task->many_grads[i]);
    array_give(task->many_grads, many_grads_bytes(task->node));
}

static OUT_OF_LINE Task *insert_any(TaskQueue *queue, Node *node) {
    if (queue->count == queue->capacity) {
        Task *grown = grow_array(queue->heap, queue->on_stack, &queue->capacity, sizeof(Task));
        if (!grown)
            return NULL;
        queue->heap = grown;
    }
    if (node->output_count <= 1)
        return queue_insert(queue, node);
    Variable **many_grads = array_take(many_grads_bytes(node));
    if (!many_grads)
        return (Task *)PyErr_NoMemory();
    Task *task = queue_insert(queue, node);
    task->many_grads = memset(many_grads, 0, many_grads_bytes(node));
    return task;
}

bool queue_send_any(TaskQueue *queue, Edge edge, Variable *grad) {
    Task *task = queue_find(queue, edge.node);
    if (!task && !(task = insert_any(queue, edge.node))) {
        Py_XDECREF(grad);
        return false;
    }
    return !grad || add_gradient(&task_grads(task)[edge.output_nr], grad);
}

bool queue_merge_twins(TaskQueue *queue, Task *task) {
    bool merged = true;
    while (merged && queue_has_twin(queue, task)) {
        Task twin;
        queue_remove_top(queue, &twin);
        for (int i = 0; merged && i < task->node->output_count; i++) {
            Variable *grad = task_grads(&twin)[i];
            task_grads(&twin)[i] = NULL;
            merged = !grad || add_gradient(&task_grads(task)[i], grad);
        }
        task_release(&twin);
    }
    return merged;
}

void queue_release(TaskQueue *queue) {
    while (queue->count)
        task_release(&queue->heap[--queue->count]);
    free_array(queue->heap, queue->on_stack);
}
