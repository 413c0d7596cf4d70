/* What few nodes have: hooks, metadata, and saved values that do not fit the inline slots.
 *
 * The backward pass takes its short path for every node that has none of these. */
#pragma once

#include "graph/node.h"

/* A value saved by a custom Function, or handed to a pack hook. */
typedef struct {
    Saved saved;        /* `value` is NULL for None, and once the value is packed */
    uint32_t output_nr; /* if it is a result */
    Variable *input;    /* of a replay, which `saved` holds an alias of; otherwise NULL */
    /* The rest is for a packed value, and `unpack_hook` is NULL otherwise. */
    PyObject *packed, *unpack_hook;
    Edge origin;             /* of an input */
    VersionCounter *counter; /* the one that `saved.version` was read from */
    OutputInfo info;
} KeptValue;

/* Each is a dict, or NULL until it is needed. */
typedef enum {
    OUTPUT_HOOKS, /* from output_nr to that output's dict of hooks */
    RETAINERS,    /* weak references to the outputs that retain their gradient, by identity */
    PRE_HOOKS,
    POST_HOOKS,
    METADATA,
    NODE_DICT_COUNT,
} NodeDict;

struct NodeExtras {
    PyObject *dicts[NODE_DICT_COUNT];
    /* Stands in for the node's inline slots. The array stays until the node dies, so that code
     * that frees the values cannot pull it from under a caller. */
    KeptValue *kept;
    Py_ssize_t kept_count;
    PyObject *owner; /* of what the node's params point to, or NULL. It too stays until the end */
    /* Pairs the node of an op that wrote to a view with that view's next node. It is borrowed in
     * both directions, and the first of the two to die clears it. */
    Node *partner;
};

/* Made on first need. NULL on failure. */
NodeExtras *node_extras(Node *node);

/* Borrowed, and made on first need. NULL on failure. */
PyObject *node_dict(Node *node, NodeDict which);

/* Borrowed, or NULL if there is none. */
static inline PyObject *node_dict_if_any(const Node *node, NodeDict which) {
    return node->extras ? node->extras->dicts[which] : NULL;
}

/* Whether anybody has asked to be told when the node runs, or for its saved values. */
static inline bool node_has_hooks(const Node *node) {
    const NodeExtras *extras = node ? node->extras : NULL;
    return extras &&
           (extras->dicts[OUTPUT_HOOKS] || extras->dicts[RETAINERS] || extras->dicts[PRE_HOOKS] ||
            extras->dicts[POST_HOOKS] || (extras->kept && !extras->owner));
}

/* Empty places for `count` values, at most once per node. NULL on failure. */
KeptValue *node_reserve_kept(Node *node, Py_ssize_t count);

/* Makes the node that a Variable that retains its gradient comes from know about it. */
bool node_add_retainer(Node *node, Variable *variable);

/* For node.c. Each takes a node that has extras. */
void extras_free_kept(Node *node);
int extras_traverse(const NodeExtras *extras, visitproc visit, void *arg);
void extras_clear(Node *node);
void extras_destroy(Node *node);
