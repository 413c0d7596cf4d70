/* Watching what is recorded, for hooks on saved values and for anomaly detection.
 *
 * Both run Python code for each new node. An op cannot take that halfway through filling a node
 * in, so its nodes are collected while it runs and dealt with when it is done. */
#pragma once

#include "graph/node.h"
#include "variable/modes.h"

typedef struct {
    bool enabled, checks_nan;
} AnomalyMode;

extern AnomalyMode anomaly_mode;

void set_anomaly_mode(AnomalyMode mode);

/* Sets this thread's hooks, a tuple of a pack and an unpack hook or NULL. Consumes the reference,
 * and returns the one to the previous setting. */
PyObject *swap_saved_value_hooks(PyObject *hooks);

bool has_saved_value_hooks(void);

/* Packs a finished node's saved values and notes where it was made, as the modes ask. */
bool watch_node(Node *node);

/* Bracket an op, while active_modes is not zero. */
typedef struct {
    PyObject *outer_nodes;
} Watch;

bool watch_begin(Watch *watch);
/* Consumes the op's result, which may be NULL, and returns it or NULL. */
PyObject *watch_end(Watch *watch, PyObject *result);

/* Raises if one of the gradients that the node gave, each a Variable or NULL, has a NaN. */
bool check_no_nan(Node *node, Variable *const *grads);

/* After the node has failed, warns with the forward code that made it. The exception stays. */
void explain_failure(Node *node);
