/* The graph that a recorded call leaves behind, so that replayed results can be differentiated.
 *
 * A replay gives each result that has a history just one node, which stands for all the nodes
 * between that result and the inputs or other results. The values that those had saved are kept in
 * one block of *residuals*. When the node has to run, it builds the real nodes from this template
 * and runs the engine on them. That is right at any order. Without create_graph it does so under a
 * recorder, and later backward passes that want the same gradients are replays.
 *
 * That will not do if a user's Function is among the nodes, since its backward may read any state
 * and need not be linear. Nor will it if results share a Function or a long graph. Then each replay
 * builds all the real nodes at once.
 *
 * Each result's node frees its own values, and only after a pass that wants all its gradients. So a
 * second pass through the same ops may succeed where the real nodes would have refused it. */
#pragma once

#include "transforms/recorder.h"

#define MAX_BACKWARD_RECORDINGS 4

/* An Edge. It ends at a value if that is not NONE, and otherwise at a node, if that is not. */
typedef struct {
    int32_t value, node;
    uint32_t output_nr;
} Link;

/* A Batch as plain data, which unlike one slows nothing down while it is kept. Its calls of vmap
 * have ended, so every instance of the template can use the same ids. */
typedef struct {
    int count;
    const Level *items;
} Levels;

typedef struct {
    Variable *number; /* if it stands for a Python number, this is all */
    Form form;        /* without dims if nothing is saved */
    int32_t source;   /* the value whose storage it lies in */
    int64_t offset;   /* in bytes, from that one's first element */
    int32_t counter;  /* the value whose version counter it has, or NONE */
    bool is_result;
    uint32_t output_nr; /* if so, and the node is a custom Function's */
    bool is_input;      /* that very Variable, so it follows a change of its `data` */
    Link history;
    Levels levels; /* if it has any, its storage's samples lie in the source from `start` */
    int64_t start, sample_bytes;
} SavedTemplate;

/* What a Context has beyond a Node. The recording keeps the objects alive. */
typedef struct {
    PyTypeObject *type;
    PyObject *needs_input_grad;
    const bool *is_variable_output;
    bool skips_missing_grads;
    bool is_pure; /* it is one of varlib's ops */
    int32_t kept_count;
    /* A tuple of names and values in turn. An Ellipsis is the next saved value after the kept. */
    PyObject *attributes;
} ContextTemplate;

typedef struct {
    const Primitive *op;
    const ContextTemplate *context; /* or NULL */
    uint64_t sequence;
    const void *params;
    size_t params_size;
    int32_t edge_count, output_count, saved_count;
    Link *edges;
    Form *outputs; /* without strides */
    Levels *output_levels;
    SavedTemplate *saved;
    bool freed_saved;
} NodeTemplate;

typedef struct {
    int32_t count, *items;
} Numbers;

/* The part of the graph that one result's node stands for. */
typedef struct {
    int32_t value;
    Link root;
    const Primitive *op; /* with the name of the root's */
    Numbers nodes;       /* oldest first */
    Numbers ends;        /* values: the node's edges */
    Numbers kept;        /* values that hold what the nodes saved */
    /* Of its backward pass, which has guards too. The forward recording keeps them alive. */
    Recording *recordings[MAX_BACKWARD_RECORDINGS];
    const bool *wanted[MAX_BACKWARD_RECORDINGS]; /* which ends each gives a gradient */
    int recording_count, attempts;
} Subgraph;

struct GraphTemplate {
    NodeTemplate *nodes;
    Subgraph *subgraphs; /* oldest first */
    int32_t node_count, subgraph_count;
    /* If each replay builds the real nodes: all of them. Links then end at no value that has a
     * subgraph, and a subgraph is only a value and a root. */
    Subgraph *whole;
};

/* Fills in the template's `op` and `context`, and gives a list of the attributes that are
 * Variables. NULL if the recorder has refused. */
PyObject *describe_context(Recorder *recorder, Node *node, NodeTemplate *template);
/* A node with empty edges and undescribed outputs, as from node_new. */
Node *context_like(const NodeTemplate *template);
/* There is a value for each that the template has saved. It takes the kept ones, leaving NULL. */
bool fill_context(Node *node, const NodeTemplate *template, Saved *values);

/* An op that runs a subgraph and has the name of `model`. NULL if memory is lacking. */
const Primitive *subgraph_op_like(const Primitive *model);

/* Gives a replay's values their nodes, and then tells those the versions after its writes. */
bool attach_graph(Recording *recording, Variable **values);
void note_saved_versions(const Recording *recording, Variable **values);
