/* Making a GraphTemplate from the real graph. subgraph.c runs one. */
#include "transforms/graph_template.h"

#include "autograd/function.h"
#include "dispatch/record.h"

typedef struct {
    Recorder *recorder;
    GraphTemplate *graph;
    PointerMap value_at; /* by the OutputInfo that an edge leads to */
    PointerMap index_of; /* by node */
    PyObject *held;      /* a list of the nodes, in the template's order */
    PyObject *ends;      /* a list that keeps the nodes of value_at alive */
    NodeTemplate *nodes;
    Subgraph *subgraphs;
    int32_t residuals; /* the value, once it is needed */
    int64_t residual_bytes;
    bool has_residuals, has_freed_node;
    bool shows_dropped_gradient; /* the caller gets the gradient of a leaf that it does not get */
} Builder;

/* Links and nodes. */

static bool can_rebuild(const Node *node) {
    if (!is_custom_node(node))
        return node->op->vjp && !node_has_hooks(node);
    bool is_plain = !((const Context *)node)->has_tangents;
    for (int i = 0; i < NODE_DICT_COUNT; i++)
        is_plain &= !node_dict_if_any(node, i);
    for (Py_ssize_t i = 0; i < node->extras->kept_count; i++)
        is_plain &= !node->extras->kept[i].unpack_hook;
    return is_plain;
}

static bool link_to_node(Builder *b, Edge edge, Link *link) {
    *link = (Link){NONE, map_get(&b->index_of, edge.node, NULL), edge.output_nr};
    if (link->node != NONE)
        return true;
    if (edge.node->sequence <= b->recorder->last_older_node)
        return refuse(b->recorder, "a result depends on a graph that was made outside it");
    if (!can_rebuild(edge.node))
        return refuse(b->recorder, "a result's graph has a hook");
    link->node = (int32_t)PyList_GET_SIZE(b->held);
    return allocated(b->recorder, map_set(&b->index_of, edge.node, NULL, link->node) &&
                                      PyList_Append(b->held, (PyObject *)edge.node) == 0);
}

static bool link_for(Builder *b, Edge edge, Link *link) {
    *link = (Link){edge.node ? map_get(&b->value_at, edge_output(&edge), NULL) : NONE, NONE};
    if (!edge.node || link->value != NONE)
        return true;
    const Variable *leaf = node_leaf(edge.node);
    if (!leaf)
        return link_to_node(b, edge, link);
    /* A leaf that the call has made and dropped needs no more gradients, unless one can be seen. */
    const Variable *grad = leaf->grad;
    const int32_t source = grad ? map_get(&b->recorder->source_of, grad, grad->storage) : NONE;
    b->shows_dropped_gradient |= source != NONE && b->recorder->sources[source].value != NONE;
    return (!has_gradient_hooks(leaf) &&
            map_get(&b->recorder->source_of, leaf, leaf->storage) != NONE) ||
           refuse(b->recorder, "a result depends on a leaf that has hooks or cannot be followed");
}

static bool link_of_variable(Builder *b, Variable *x, Link *link) {
    Edge edge;
    const bool ok = allocated(b->recorder, gradient_edge(x, &edge)) && link_for(b, edge, link);
    Py_XDECREF(edge.node);
    return ok;
}

static void place_among_residuals(Builder *b, Buffer *buffer) {
    const int64_t alignment = buffer->nbytes >= CPU_ALIGNMENT ? CPU_ALIGNMENT : sizeof(Element);
    *buffer = (Buffer){BUFFER_OUTPUT, b->residuals,
                       (b->residual_bytes + alignment - 1) & -alignment, buffer->nbytes};
    b->residual_bytes = buffer->start + buffer->nbytes;
}

static Levels keep_levels(Recorder *recorder, const Batch *batch) {
    return batch ? (Levels){batch->count,
                            keep_bytes(recorder, batch->levels, batch->count * sizeof(Level))}
                 : (Levels){0};
}

static bool describe_saved(Builder *b, const Saved *saved, SavedTemplate *template) {
    Recorder *recorder = b->recorder;
    Variable *x = saved->value;
    if (x->flags & IS_NUMBER)
        return keep_object(recorder, template->number = x);
    if (x->version->value != saved->version || x->shape_stamp != saved->shape_stamp ||
        (saved->had_history && !x->grad_fn))
        return refuse(recorder, "it changes a tensor that a result's graph has saved");
    const Source *source = source_with_contents(recorder, x);
    if (!source || !describe_form(recorder, x, &template->form))
        return false;
    template->source = source->value;
    template->offset = x->numel ? x->offset * dtype_size(x->dtype) - source->origin : 0;
    template->is_result = saved->is_result;
    const int32_t value = map_get(&recorder->value_of, x, NULL);
    template->is_input =
        value != NONE && value == source->value && value < recorder->recording->outsider_count;
    template->counter =
        source->value != NONE && recorded_value(recorder, source->value)->version == x->version
            ? source->value
            : map_get(&recorder->value_of, x->version, NULL);
    if (source->value == NONE) {
        Buffer *buffer = &recorder->recording->tape->buffers[source->on_tape];
        if (buffer->kind != BUFFER_OUTPUT)
            place_among_residuals(b, buffer);
        b->has_residuals = true;
        template->source = b->residuals;
        template->offset += template->start = buffer->start;
        template->levels = keep_levels(recorder, levels_of(x));
        template->sample_bytes = x->storage->memory.nbytes;
    }
    return link_of_variable(b, x, &template->history);
}

/* Whether a plain alias would look the same to a backward: it is an argument, a result or data. */
static bool passes_for_alias(const Variable *x, const Node *node) {
    bool is_linked = x->grad_fn == node;
    for (int i = 0; i < node->edge_count; i++)
        is_linked |= node->edges[i].node == x->grad_fn;
    return Py_IS_TYPE(x, &VariableType) && !x->dict && !x->grad && !view_history_is_stale(x) &&
           (x->grad_fn ? is_linked : !variable_requires_grad(x));
}

static bool describe_shown(Builder *b, const Node *node, const Saved *saved,
                           SavedTemplate *template) {
    const int32_t value = map_get(&b->recorder->value_of, saved->value, NULL);
    if ((value == NONE || value >= b->recorder->recording->outsider_count) &&
        !passes_for_alias(saved->value, node))
        return refuse(b->recorder, "a custom Function keeps a new leaf or a graph of its own");
    return describe_saved(b, saved, template);
}

static bool reserve_saved(Recorder *recorder, NodeTemplate *template, Py_ssize_t count) {
    const size_t nbytes = (count + 1) * sizeof(SavedTemplate);
    template->saved = tape_allocate(recorder->recording->tape, nbytes);
    template->saved_count = (int32_t)count;
    return allocated(recorder, template->saved) && memset(template->saved, 0, nbytes);
}

static bool describe_slots(Builder *b, const Node *node, NodeTemplate *template) {
    bool ok = reserve_saved(b->recorder, template, SAVED_SLOTS);
    for (int i = 0; ok && i < SAVED_SLOTS; i++)
        ok = !node->saved[i].value || describe_saved(b, &node->saved[i], &template->saved[i]);
    return ok;
}

static bool describe_custom(Builder *b, Node *node, NodeTemplate *template) {
    PyObject *attributes = describe_context(b->recorder, node, template);
    const Py_ssize_t kept_count = node->extras->kept_count;
    bool ok = attributes &&
              reserve_saved(b->recorder, template, kept_count + PyList_GET_SIZE(attributes));
    for (Py_ssize_t i = 0; ok && i < kept_count; i++) {
        const KeptValue *kept = &node->extras->kept[i];
        template->saved[i].output_nr = kept->output_nr;
        ok = !kept->saved.value || describe_shown(b, node, &kept->saved, &template->saved[i]);
    }
    for (Py_ssize_t i = kept_count; ok && i < template->saved_count; i++) {
        const Saved saved =
            saved_as_it_is((Variable *)PyList_GET_ITEM(attributes, i - kept_count), false);
        ok = describe_shown(b, node, &saved, &template->saved[i]);
    }
    Py_XDECREF(attributes);
    return ok;
}

static bool describe_node(Builder *b, Node *node, NodeTemplate *template) {
    Recorder *recorder = b->recorder;
    Tape *tape = recorder->recording->tape;
    const size_t params_size = node_params_size(node);
    *template = (NodeTemplate){node->op,
                               NULL,
                               node->sequence,
                               keep_bytes(recorder, node->params, params_size),
                               params_size,
                               node->edge_count,
                               node->output_count,
                               0,
                               tape_allocate(tape, (node->edge_count + 1) * sizeof(Link)),
                               tape_allocate(tape, node->output_count * sizeof(Form)),
                               tape_allocate(tape, node->output_count * sizeof(Levels)),
                               .freed_saved = node->freed_saved};
    bool ok = allocated(recorder, template->params && template->edges && template->outputs &&
                                      template->output_levels);
    b->has_freed_node |= node->freed_saved;
    for (int i = 0; ok && i < node->edge_count; i++)
        ok = link_for(b, node->edges[i], &template->edges[i]);
    for (int i = 0; ok && i < node->output_count; i++) {
        const OutputInfo *info = &node->outputs[i];
        template->output_levels[i] = keep_levels(recorder, info->batch);
        template->outputs[i] =
            (Form){info->dtype, info->ndim,
                   .dims = keep_bytes(recorder, info->sizes, info->ndim * sizeof *info->sizes)};
    }
    return ok &&
           (is_custom_node(node) ? describe_custom(b, node, template)
                                 : describe_slots(b, node, template)) &&
           recorder->is_listening;
}

/* Subgraphs. */

typedef struct {
    int32_t *marks; /* the last subgraph that took each in, counting from 1 */
    int32_t *items, count;
} Collection;

static void collect(Collection *collection, int32_t item, int32_t mark) {
    if (item != NONE && collection->marks[item] != mark) {
        collection->marks[item] = mark;
        collection->items[collection->count++] = item;
    }
}

static const NodeTemplate *nodes_being_sorted;

static int older_node_first(const void *a, const void *b) {
    const uint64_t left = nodes_being_sorted[*(const int32_t *)a].sequence;
    const uint64_t right = nodes_being_sorted[*(const int32_t *)b].sequence;
    return (left > right) - (left < right);
}

static int older_subgraph_first(const void *a, const void *b) {
    return older_node_first(&((const Subgraph *)a)->root.node, &((const Subgraph *)b)->root.node);
}

enum { NODES, ENDS, KEPT, COLLECTIONS };

static void find_subgraph(const Builder *b, const Subgraph *roots, int32_t root_count,
                          Collection *found, int32_t mark) {
    found[NODES].count = found[ENDS].count = found[KEPT].count = 0;
    for (int32_t i = 0; i < root_count; i++)
        collect(&found[NODES], roots[i].root.node, mark);
    for (int32_t next = 0; next < found[NODES].count; next++) {
        const NodeTemplate *node = &b->nodes[found[NODES].items[next]];
        for (int i = 0; i < node->edge_count + node->saved_count; i++) {
            const SavedTemplate *saved = i < node->saved_count ? &node->saved[i] : NULL;
            if (saved && !saved->form.dims)
                continue;
            const Link link = saved ? saved->history : node->edges[i - node->saved_count];
            collect(&found[NODES], link.node, mark);
            collect(&found[ENDS], link.value, mark);
            collect(&found[KEPT], saved ? saved->source : NONE, mark);
            collect(&found[KEPT], saved ? saved->counter : NONE, mark);
        }
    }
    qsort(found[NODES].items, found[NODES].count, sizeof(int32_t), older_node_first);
}

static Numbers keep_collection(Recorder *recorder, const Collection *found) {
    return (Numbers){found->count,
                     keep_bytes(recorder, found->items, found->count * sizeof(int32_t))};
}

static void keep_collections(Recorder *recorder, Subgraph *subgraph, const Collection *found) {
    subgraph->nodes = keep_collection(recorder, &found[NODES]);
    subgraph->ends = keep_collection(recorder, &found[ENDS]);
    subgraph->kept = keep_collection(recorder, &found[KEPT]);
}

/* Nodes that several results share are run for each, which must not get out of hand. Returns
 * whether one node for each result will do. `runs` counts the subgraphs that have each node. */
static bool describe_each_subgraph(Builder *b, Collection *found, int32_t *runs) {
    int64_t allowance = 4 * (int64_t)b->graph->node_count + 256;
    for (int32_t i = 0; i < b->graph->subgraph_count && b->recorder->is_listening; i++) {
        Subgraph *subgraph = &b->subgraphs[i];
        find_subgraph(b, subgraph, 1, found, i + 1);
        if ((allowance -= found[NODES].count) < 0)
            return false;
        for (const int32_t *n = found[NODES].items; n < found[NODES].items + found[NODES].count;
             n++)
            if (b->nodes[*n].context && (!b->nodes[*n].context->is_pure || runs[*n]++))
                return false;
        keep_collections(b->recorder, subgraph, found);
        subgraph->op = subgraph_op_like(b->nodes[subgraph->root.node].op);
        allocated(b->recorder, subgraph->op);
    }
    return true;
}

static void pass_through_results(const Builder *b, const int32_t *subgraph_after, Link *link) {
    if (link->value != NONE && subgraph_after[link->value])
        *link = b->subgraphs[subgraph_after[link->value] - 1].root;
}

/* `subgraph_after` is room for each value's subgraph, counting from 1. */
static void describe_whole(Builder *b, Collection *found, int32_t *subgraph_after) {
    const int32_t count = b->graph->subgraph_count;
    for (int32_t i = 0; i < count; i++)
        subgraph_after[b->subgraphs[i].value] = i + 1;
    for (NodeTemplate *node = b->nodes; node < b->nodes + b->graph->node_count; node++) {
        for (int32_t i = 0; i < node->edge_count; i++)
            pass_through_results(b, subgraph_after, &node->edges[i]);
        for (SavedTemplate *saved = node->saved; saved < node->saved + node->saved_count; saved++) {
            if (saved->form.dims)
                pass_through_results(b, subgraph_after, &saved->history);
            if (saved->levels.count) /* whose elements are copied, and so must be there */
                refuse(b->recorder, "its results come through vmap, and through a custom Function "
                                    "or one long graph");
        }
    }
    find_subgraph(b, b->subgraphs, count, found, count + 1);
    Subgraph whole = {0};
    keep_collections(b->recorder, &whole, found);
    b->graph->whole = keep_bytes(b->recorder, &whole, sizeof whole);
}

static bool describe_subgraphs(Builder *b) {
    const size_t each = larger(b->graph->node_count, b->residuals + 1);
    int32_t *lists = PyMem_Calloc((2 * COLLECTIONS + 2) * each, sizeof *lists);
    if (!allocated(b->recorder, lists))
        return false;
    Collection found[COLLECTIONS];
    for (int i = 0; i < COLLECTIONS; i++)
        found[i] = (Collection){lists + (2 * i + 2) * each, lists + (2 * i + 3) * each};
    nodes_being_sorted = b->nodes;
    qsort(b->subgraphs, b->graph->subgraph_count, sizeof(Subgraph), older_subgraph_first);
    if (!describe_each_subgraph(b, found, lists))
        describe_whole(b, found, lists + each);
    PyMem_Free(lists);
    return b->recorder->is_listening;
}

/* The whole. */

static bool note_value(Builder *b, int32_t value) {
    Recorder *recorder = b->recorder;
    Variable *x = recorded_value(recorder, value);
    Edge edge;
    if (!allocated(recorder, gradient_edge(x, &edge)) || !edge.node)
        return recorder->is_listening;
    bool ok = allocated(recorder, PyList_Append(b->ends, (PyObject *)edge.node) == 0);
    Py_DECREF(edge.node);
    if (ok && map_get(&b->value_at, edge_output(&edge), NULL) == NONE)
        ok = allocated(recorder, map_set(&b->value_at, edge_output(&edge), NULL, value));
    if (!ok || value < recorder->recording->outsider_count || !x->grad_fn)
        return ok;
    const int32_t count = b->graph->subgraph_count;
    if (!allocated(recorder, reserve_next(&b->subgraphs, count, sizeof(Subgraph))))
        return false;
    b->subgraphs[b->graph->subgraph_count++] = (Subgraph){.value = value};
    return link_to_node(b, edge, &b->subgraphs[count].root);
}

static bool add_residuals(Builder *b) {
    Variable *block = variable_new(DTYPE_UINT8, DEVICE_CPU, (Shape){1, &b->residual_bytes}, NULL);
    const bool added =
        allocated(b->recorder, block) && add_storage_owner(b->recorder, block) != NONE;
    Py_XDECREF(block);
    return added;
}

static bool build(Builder *b) {
    Recorder *recorder = b->recorder;
    GraphTemplate *graph = b->graph;
    for (int32_t i = 0; i < b->residuals; i++)
        if (!note_value(b, i))
            return false;
    for (; graph->node_count < PyList_GET_SIZE(b->held); graph->node_count++)
        if (!allocated(recorder,
                       reserve_next(&b->nodes, graph->node_count, sizeof(NodeTemplate))) ||
            !describe_node(b, (Node *)PyList_GET_ITEM(b->held, graph->node_count),
                           &b->nodes[graph->node_count]))
            return false;
    if (b->shows_dropped_gradient && !b->has_freed_node) /* so a later pass would add to it */
        return refuse(recorder, "it returns a leaf's gradient and a live graph, but not the leaf");
    return (!b->has_residuals || add_residuals(b)) && describe_subgraphs(b) &&
           (graph->nodes =
                keep_bytes(recorder, b->nodes, graph->node_count * sizeof(NodeTemplate))) &&
           (graph->subgraphs =
                keep_bytes(recorder, b->subgraphs, graph->subgraph_count * sizeof(Subgraph)));
}

bool record_graph(Recorder *recorder) {
    Recording *recording = recorder->recording;
    const int32_t value_count = recording->outsider_count + recording->insider_count;
    bool has_history = false;
    for (int32_t i = recording->outsider_count; i < value_count; i++)
        has_history |= recorded_value(recorder, i)->grad_fn != NULL;
    if (!has_history)
        return true;
    Builder b = {recorder, keep_bytes(recorder, &(GraphTemplate){0}, sizeof(GraphTemplate)),
                 .held = hidden_list(), .ends = hidden_list(), .residuals = value_count};
    const bool ok = allocated(recorder, b.graph && b.held && b.ends) && build(&b);
    recording->graph = b.graph;
    map_release(&b.value_at);
    map_release(&b.index_of);
    Py_XDECREF(b.held);
    Py_XDECREF(b.ends);
    PyMem_Free(b.nodes);
    PyMem_Free(b.subgraphs);
    return ok;
}
