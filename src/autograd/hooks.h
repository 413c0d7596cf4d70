/* Hooks on gradients and on nodes.
 *
 * A leaf keeps its own hooks. A result shares its dict of hooks with its node, since the result may
 * be gone by the time the gradient comes. Arrays of gradients have NULL where there is none. */
#pragma once

#include "graph/history.h"

/* `hooks` is a dict or NULL. The Variable's history is up to date. */
bool set_hooks(Variable *variable, PyObject *hooks);

/* Passes the gradient of each of the node's outputs through that output's hooks, which may replace
 * it, and then adds it to the `grad` of an output that retains it. */
bool run_output_hooks(Node *node, Variable **grads);

/* The node's own hooks, which may replace the gradients of its outputs and of its inputs. */
bool run_pre_hooks(Node *node, Variable **output_grads);
bool run_post_hooks(Node *node, Variable **input_grads, Variable *const *output_grads);

/* For a leaf whose `grad` has just been added to. */
bool run_post_accumulate_hooks(Variable *leaf);
