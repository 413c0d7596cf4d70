/* Graph nodes: one object per recorded op, with its edges and saved values inline. */
#pragma once

#include "graph/primitive.h"
#include "variable/pool.h"

#define INLINE_EDGES 2
#define INLINE_SIZES 4
#define INLINE_PARAM_WORDS 8

typedef struct NodeExtras NodeExtras;

/* Where an input came from. `node` is NULL if that input needs no gradient. */
typedef struct {
    Node *node;
    uint32_t output_nr;
} Edge;

typedef struct {
    Variable *value;
    uint32_t version, shape_stamp : 30, had_history : 1; /* at the time of saving */
    uint32_t is_result : 1; /* then `value` is a detached alias, since the result owns the node */
} Saved;

/* Consumes the value. */
static inline Saved saved_as_it_is(Variable *value, bool is_result) {
    return (Saved){value, value->version->value, value->shape_stamp, value->grad_fn != NULL,
                   is_result};
}

/* What an output was like, which is what its gradient must be like. */
typedef struct {
    DType dtype;
    Device device;
    uint8_t ndim;
    uint32_t stream_id; /* of the stream that made it; set only for a CUDA device */
    Batch *batch;       /* the calls of vmap that it varied over */
    int64_t *sizes;
    int64_t inline_sizes[INLINE_SIZES];
} OutputInfo;

struct Node {
    PyObject_HEAD
    const Primitive *op;
    /* Grows with each node made. Edges never change and always lead to older nodes, so falling
     * sequence numbers are a valid order for the backward pass. */
    uint64_t sequence;
    union {
        uint64_t scratch; /* the engine's */
        Node *next_dying;
    };
    int32_t edge_count, output_count;
    bool freed_saved; /* a backward pass has let go of the saved values */
    /* Each of these arrays is inline or from array_take. */
    Edge *edges;
    OutputInfo *outputs;
    void *params;       /* what the op's vjp needs of its other arguments */
    NodeExtras *extras; /* or NULL; see node_extras.h */
    OutputInfo inline_output;
    Edge inline_edges[INLINE_EDGES];
    Saved saved[SAVED_SLOTS];
    int64_t inline_params[INLINE_PARAM_WORDS];
};

extern PyTypeObject NodeType;

/* Marks the node at which a leaf's gradient is added up. It keeps the leaf in saved[0]. */
extern const Primitive accumulate_grad;

static inline Variable *node_leaf(const Node *node) {
    return node->op == &accumulate_grad ? node->saved[0].value : NULL;
}

/* Starts to fetch what a backward pass reads of a node, which may be NULL. */
ALWAYS_INLINE void node_prefetch(const Node *node) {
    for (size_t offset = 0; offset < offsetof(Node, inline_params); offset += CPU_ALIGNMENT)
        PREFETCH(node, offset);
}

/* What a gradient that goes along the edge must be like. The edge has a node. */
static inline const OutputInfo *edge_output(const Edge *edge) {
    return &edge->node->outputs[edge->output_nr];
}

static inline Shape output_shape(const OutputInfo *info) {
    return (Shape){info->ndim, info->sizes};
}

/* An OutputInfo that is zeroed, or that output_info_set failed on, is safe to release. */
bool output_info_from(OutputInfo *info, DType dtype, Device device, Shape shape);

static inline bool output_info_set(OutputInfo *info, const Variable *output) {
    if (UNLIKELY(is_batched(output)))
        info->batch = batch_retain(levels_of(output));
    if (UNLIKELY(output->ndim > INLINE_SIZES || device_is_cuda(output->device)))
        return output_info_from(info, output->dtype, output->device, shape_of(output));
    _Static_assert(INLINE_SIZES <= 2 * INLINE_DIMS, "every Variable has that much to read");
    info->sizes = memcpy(info->inline_sizes, output->sizes, sizeof info->inline_sizes);
    info->dtype = output->dtype;
    info->device = output->device;
    info->ndim = output->ndim;
    return true;
}

static inline void output_info_release(OutputInfo *info) {
    if (UNLIKELY(info->ndim > INLINE_SIZES))
        PyMem_Free(info->sizes);
    if (UNLIKELY(info->batch))
        batch_release(info->batch);
}

/* The steps of node_new and of node_dealloc, for a subtype. Each count is set at most once. */

ALWAYS_INLINE void node_initialize(Node *node, const Primitive *op) {
    node->op = op;
    node->sequence = node->scratch = 0;
    node->edge_count = node->output_count = 0;
    node->freed_saved = false;
    node->edges = node->inline_edges;
    node->outputs = &node->inline_output;
    node->params = node->inline_params;
    node->extras = NULL;
    node->inline_output.device = DEVICE_CPU;
    node->inline_output.ndim = 0;
    node->inline_output.batch = NULL;
    for (int i = 0; i < SAVED_SLOTS; i++)
        node->saved[i].value = NULL;
    for (int i = 0; i < INLINE_EDGES; i++)
        node->inline_edges[i].node = NULL;
}

bool node_set_edge_count(Node *node, Py_ssize_t count);
bool node_set_output_count(Node *node, Py_ssize_t count);
void node_release_fields(Node *node);

Node *node_new_of_any_kind(const Primitive *op, Py_ssize_t edge_count, Py_ssize_t output_count);

/* A node with empty edges and undescribed outputs. Call node_seal once its edges are set. */
ALWAYS_INLINE Node *node_new(const Primitive *op, Py_ssize_t edge_count, Py_ssize_t output_count) {
    if (UNLIKELY(edge_count > INLINE_EDGES || output_count > 1 || !node_pool.newest ||
                 active_modes))
        return node_new_of_any_kind(op, edge_count, output_count);
    Node *node = pool_reuse(&node_pool, &NodeType);
    node_initialize(node, op);
    node->edge_count = (int32_t)edge_count;
    node->output_count = (int32_t)output_count;
    PyObject_GC_Track(node);
    return node;
}

extern INTERNAL uint64_t node_sequence;

static inline void node_seal(Node *node) {
    node->sequence = ++node_sequence;
}

static inline bool node_describe_output(Node *node, int output_nr, const Variable *output) {
    return output_info_set(&node->outputs[output_nr], output);
}

bool node_allocate_params(Node *node, size_t nbytes);

/* Memory for the node's params, or NULL on failure. At most once per node, and `params_size`
 * counts. */
static inline void *node_reserve_params(Node *node, size_t nbytes) {
    return nbytes <= sizeof node->inline_params || node_allocate_params(node, nbytes) ? node->params
                                                                                      : NULL;
}

/* At least as much as they use. Those that are not inline leave their size there. */
static inline size_t node_params_size(const Node *node) {
    return node->params == node->inline_params ? sizeof node->inline_params
                                               : (size_t)node->inline_params[0];
}

static inline void node_save_input(Node *node, int slot, Variable *input) {
    node->saved[slot] = saved_as_it_is(variable_ref(input), false);
}

bool node_save_result(Node *node, int slot, Variable *result);

/* A number as the third operand is an option, such as alpha, and does not stop a second pass. */
ALWAYS_INLINE void node_free_saved(Node *node) {
    for (int i = 0; i < SAVED_SLOTS; i++) {
        if (node->saved[i].value && !(i == 2 && node->saved[i].value->flags & IS_NUMBER)) {
            node->freed_saved = true;
            Py_CLEAR(node->saved[i].value);
        }
    }
}

/* The leaf's accumulator, made if no live graph has one. A new reference. */
Node *node_accumulator_of(Variable *leaf);

/* Type slots. */
void node_dealloc(PyObject *self);
int node_traverse(PyObject *self, visitproc visit, void *arg);
int node_clear(PyObject *self);
