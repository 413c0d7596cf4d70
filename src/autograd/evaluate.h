/* Running one node's derivative. */
#pragma once

#include "autograd/pruning.h"
#include "autograd/queue.h"

/* That of the pass, for a whole_vjp to read before it runs any Python code. A node that stands for
 * many need only give the gradients that it keeps. */
extern const Pruning *pruning_of_whole_vjp;

/* Sends a gradient along each edge that the pruning keeps, with the node's hooks, custom Functions,
 * packed values and anomaly detection. autograd/plain_node.h has the short path. */
bool evaluate_any_node(Task *task, const Pruning *pruning, bool retain_graph, TaskQueue *queue);
