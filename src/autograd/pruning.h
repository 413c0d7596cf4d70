/* Which nodes a backward pass can skip, when only some gradients are wanted. */
#pragma once

#include "graph/node.h"

/* Skips nothing until pruning_find is called. */
typedef struct {
    uint64_t oldest;     /* no node older than every target can lead to one */
    uint64_t *dead_ends; /* the sorted sequence numbers of the other nodes that do not */
    size_t count, capacity;
    uint64_t on_stack[16];
} Pruning;

static inline void pruning_init(Pruning *pruning) {
    pruning->oldest = pruning->count = 0;
    pruning->dead_ends = pruning->on_stack;
    pruning->capacity = COUNT_OF(pruning->on_stack);
}

/* Keeps only the nodes on a path from a root to a target. Runs no Python code. */
bool pruning_find(Pruning *pruning, const Edge *roots, Py_ssize_t root_count, const Edge *targets,
                  Py_ssize_t target_count);

bool is_dead_end(const Pruning *pruning, const Node *node);

static inline bool pruning_keeps(const Pruning *pruning, const Node *node) {
    return node && node->sequence >= pruning->oldest &&
           !(pruning->count && is_dead_end(pruning, node));
}

void pruning_release(Pruning *pruning);

/* Appends to a list each leaf that the roots lead to. Runs no Python code. */
bool append_leaves(PyObject *list, const Edge *roots, Py_ssize_t root_count);

/* Whether a pass from the root would run only built-in gradients, with no hooks, and hold at most
 * that many elements. 1, 0, or -1 with an exception. Runs no Python code. */
int is_plain_graph(Node *root, int64_t most_elements);
