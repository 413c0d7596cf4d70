#include "graph/node.h"

#include "graph/node_extras.h"
#include "variable/modes.h"

/* Nodes that die deeper than this in the C stack wait their turn in a list. */
#define MAX_DEALLOC_DEPTH 16

const Primitive accumulate_grad = {.name = "AccumulateGrad"};
uint64_t node_sequence;

static OUT_OF_LINE void *allocate_array(Py_ssize_t count, size_t item_size) {
    if (count > INT32_MAX)
        return fail(PyExc_RuntimeError, "cannot record an op with %zd inputs or outputs", count);
    void *items = array_take(count * item_size);
    return items ? memset(items, 0, count * item_size) : PyErr_NoMemory();
}

bool node_set_edge_count(Node *node, Py_ssize_t count) {
    if (UNLIKELY(count > INLINE_EDGES)) {
        Edge *edges = allocate_array(count, sizeof(Edge));
        if (!edges)
            return false;
        node->edges = edges;
    }
    node->edge_count = (int32_t)count;
    return true;
}

bool node_set_output_count(Node *node, Py_ssize_t count) {
    if (UNLIKELY(count > 1)) {
        OutputInfo *outputs = allocate_array(count, sizeof(OutputInfo));
        if (!outputs)
            return false;
        node->outputs = outputs;
    }
    node->output_count = (int32_t)count;
    return true;
}

static OUT_OF_LINE bool announce(Node *node) {
    return !new_nodes || PyList_Append(new_nodes, (PyObject *)node) == 0;
}

Node *node_new_of_any_kind(const Primitive *op, Py_ssize_t edge_count, Py_ssize_t output_count) {
    Node *node = pool_take(&node_pool, &NodeType);
    if (UNLIKELY(!node))
        return NULL;
    node_initialize(node, op);
    if (!node_set_edge_count(node, edge_count) || !node_set_output_count(node, output_count) ||
        (UNLIKELY(active_modes) && !announce(node))) {
        Py_DECREF(node);
        return NULL;
    }
    PyObject_GC_Track(node);
    return node;
}

static OUT_OF_LINE bool note_stream(OutputInfo *info) {
    info->stream_id = side_streams_used ? cuda_hooks->current_stream_id(info->device) : 0;
    return true;
}

OUT_OF_LINE bool output_info_from(OutputInfo *info, DType dtype, Device device, Shape shape) {
    info->sizes = info->inline_sizes;
    if (shape.ndim > INLINE_SIZES && !(info->sizes = PyMem_Malloc(shape.ndim * sizeof(int64_t))))
        return PyErr_NoMemory();
    memcpy(info->sizes, shape.sizes, shape.ndim * sizeof(int64_t));
    info->dtype = dtype;
    info->device = device;
    info->ndim = shape.ndim;
    return !device_is_cuda(device) || note_stream(info);
}

bool node_allocate_params(Node *node, size_t nbytes) {
    void *params = array_take(nbytes);
    if (!params)
        return PyErr_NoMemory();
    node->params = params;
    node->inline_params[0] = nbytes;
    return true;
}

bool node_save_result(Node *node, int slot, Variable *result) {
    Variable *alias = variable_alias(result);
    node->saved[slot] = (Saved){alias, result->version->value, .is_result = true};
    return alias != NULL;
}

/* Near the end of the stack, Python 3.14 puts off freeing an object, and runs finalizers first. */
ALWAYS_INLINE bool has_live_accumulator(const Variable *leaf) {
    return leaf->accumulator && (PY_VERSION_HEX < 0x030E0000 || Py_REFCNT(leaf->accumulator) > 0);
}

Node *node_accumulator_of(Variable *leaf) {
    if (has_live_accumulator(leaf))
        return (Node *)Py_NewRef(leaf->accumulator);
    Node *node = node_new(&accumulate_grad, 0, 1);
    if (!node || !node_describe_output(node, 0, leaf)) {
        Py_XDECREF(node);
        return NULL;
    }
    if (UNLIKELY(has_live_accumulator(leaf))) { /* made meanwhile, by code that allocating ran */
        Py_SETREF(node, (Node *)Py_NewRef(leaf->accumulator));
        return node;
    }
    node_save_input(node, 0, leaf);
    node_seal(node);
    return leaf->accumulator = node;
}

int node_traverse(PyObject *object, visitproc visit, void *arg) {
    Node *node = (Node *)object;
    for (int i = 0; i < node->edge_count; i++)
        Py_VISIT(node->edges[i].node);
    for (int i = 0; i < SAVED_SLOTS; i++)
        Py_VISIT(node->saved[i].value);
    return node->extras ? extras_traverse(node->extras, visit, arg) : 0;
}

/* Edges stay, since they alone cannot form a cycle. So does an accumulator's leaf, which may be
 * alive and about to use it again; a cycle through the leaf is broken there. */
int node_clear(PyObject *object) {
    Node *node = (Node *)object;
    if (!node_leaf(node))
        node_free_saved(node);
    if (node->extras)
        extras_clear(node);
    return 0;
}

static OUT_OF_LINE void release_edge_array(Node *node) {
    for (int i = 0; i < node->edge_count; i++)
        Py_XDECREF(node->edges[i].node);
    array_give(node->edges, node->edge_count * sizeof(Edge));
}

static OUT_OF_LINE void release_output_array(Node *node) {
    for (int i = 0; i < node->output_count; i++)
        output_info_release(&node->outputs[i]);
    array_give(node->outputs, node->output_count * sizeof(OutputInfo));
}

/* Inline fields that are not in use hold nothing. */
ALWAYS_INLINE void release_fields(Node *node) {
    for (int i = 0; i < SAVED_SLOTS; i++)
        Py_XDECREF(node->saved[i].value);
    for (int i = 0; i < INLINE_EDGES; i++)
        Py_XDECREF(node->inline_edges[i].node);
    if (UNLIKELY(node->edge_count > INLINE_EDGES))
        release_edge_array(node);
    if (UNLIKELY(node->extras))
        extras_destroy(node);
    output_info_release(&node->inline_output);
    if (UNLIKELY(node->output_count > 1))
        release_output_array(node);
    if (UNLIKELY(node->params != node->inline_params))
        array_give(node->params, node_params_size(node));
}

void node_release_fields(Node *node) {
    release_fields(node);
}

void node_dealloc(PyObject *object) {
    static int depth;
    static Node *dying;

    Node *node = (Node *)object;
    PyObject_GC_UnTrack(node);
    Variable *leaf = node_leaf(node);
    if (leaf && leaf->accumulator == node)
        leaf->accumulator = NULL;
    node->next_dying = dying;
    dying = node;
    if (depth >= MAX_DEALLOC_DEPTH)
        return;
    depth++;
    while ((node = dying)) {
        dying = node->next_dying;
        release_fields(node);
        pool_give(&node_pool, node);
    }
    depth--;
}
