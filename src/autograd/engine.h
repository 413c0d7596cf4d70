/* The backward pass. It runs on the calling thread, without recursion, and keeps its state on its
 * own stack frame, so passes can nest and can run in several threads at once. */
#pragma once

#include "graph/node.h"
#include "ops/op.h"

typedef struct {
    Tensors outputs;
    Variable *const *seeds; /* a gradient for each output; NULL stands for a scalar's 1 */
    bool retain_graph, create_graph;
} BackwardRequest;

/* Adds to the `grad` of every leaf that the outputs depend on. */
bool backward_into_leaves(const BackwardRequest *request);

/* Adds to the `grad` of the inputs alone. Those that are not leaves retain theirs from now on. */
bool backward_into_inputs(const BackwardRequest *request, Tensors inputs);

/* A list of the leaves in which the outputs' graph ends. */
PyObject *graph_leaves(Tensors outputs);

/* Computes only the gradients of `inputs`, and stores them nowhere else. Each of `results` starts
 * as NULL and stays so if the outputs do not depend on that input. The caller releases them, on
 * failure too. */
bool backward_to_inputs(const BackwardRequest *request, Tensors inputs, Variable **results);

/* The same, for the gradients that arrive along edges, each of which has a node. */
bool backward_to_edges(const BackwardRequest *request, Edge *edges, Py_ssize_t count,
                       Variable **results);
