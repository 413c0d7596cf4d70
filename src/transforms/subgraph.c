/* The node that a replayed result gets, and its backward pass. See graph_template.h. */
#include "transforms/graph_template.h"

#include "autograd/engine.h"
#include "autograd/evaluate.h"
#include "autograd/saved.h"
#include "dispatch/record.h"
#include "dispatch/vmap.h"
#include "variable/c_stack.h"
#include "variable/tangents.h"

/* In a node's params. Its extras own the recording, which owns the subgraph. */
static Subgraph *subgraph_of(const Node *node) {
    return *(Subgraph *const *)node->params;
}

static const Form *form_of(const Node *node, int32_t value) {
    const Recording *recording = (Recording *)node->extras->owner;
    const int32_t insider = value - recording->outsider_count;
    return insider < 0 ? &recording->outsiders[value].form : &recording->insiders[insider].form;
}

/* Forward. */

/* The node keeps aliases, since a result owns its node, and a view of an input keeps its data when
 * the input's is replaced. */
static bool keep_values(Node *node, const Subgraph *subgraph, Variable **values,
                        int32_t input_count) {
    KeptValue *kept = subgraph->kept.count ? node_reserve_kept(node, subgraph->kept.count) : NULL;
    for (int32_t i = 0; i < subgraph->kept.count; i++) {
        const int32_t value = subgraph->kept.items[i];
        if (!kept || !(kept[i].saved.value = variable_alias(values[value])))
            return false;
        if (value < input_count)
            kept[i].input = variable_ref(values[value]);
    }
    return true;
}

static bool attach_subgraph(Recording *recording, Subgraph *subgraph, Variable **values) {
    Node *node = node_new(subgraph->op, subgraph->ends.count, 1);
    bool ok = node && node_describe_output(node, 0, values[subgraph->value]) && node_extras(node) &&
              keep_values(node, subgraph, values, recording->outsider_count);
    for (int32_t i = 0; ok && i < subgraph->ends.count; i++)
        ok = gradient_edge(values[subgraph->ends.items[i]], &node->edges[i]);
    if (ok) {
        node->extras->owner = Py_NewRef(recording);
        *(Subgraph **)node->params = subgraph;
        node_seal(node);
        variable_set_history(values[subgraph->value], node, 0);
    }
    Py_XDECREF(node);
    return ok;
}

void note_saved_versions(const Recording *recording, Variable **values) {
    for (int32_t i = 0; !recording->graph->whole && i < recording->graph->subgraph_count; i++) {
        const Node *node = values[recording->graph->subgraphs[i].value]->grad_fn;
        for (Py_ssize_t k = 0; node && node->extras && k < node->extras->kept_count; k++) {
            Saved *saved = &node->extras->kept[k].saved;
            if (saved->value)
                saved->version = saved->value->version->value;
        }
    }
}

/* Building the real nodes. */

/* One run of a subgraph's node. */
typedef struct {
    const Node *node;
    Variable **inputs;   /* the kept values and then the gradient, all locked */
    Variable **replaced; /* for each kept value, its replaced_input */
    bool *wanted;        /* for each end */
    bool has_changed; /* a kept value was written to or replaced, which matters only if a node needs
                         it */
    Variable **results; /* for each end */
} Run;

typedef struct {
    const GraphTemplate *graph;
    Node **nodes; /* by their numbers in the template */
    Edge *ends;   /* by value: where the nodes lead */
    /* By value, and borrowed. In a Run one has its `input` only if that one's data was replaced. */
    KeptValue *kept;
} Instance;

static Edge edge_for(const Instance *instance, Link link) {
    if (link.value != NONE)
        return instance->ends[link.value];
    return (Edge){link.node == NONE ? NULL : instance->nodes[link.node], link.output_nr};
}

/* Over the source's storage, from this many bytes after its first element. */
static Variable *part_of(Variable *source, int64_t offset, DType dtype, Shape shape,
                         const int64_t *strides) {
    const int64_t start = source->offset * dtype_size(source->dtype) + offset;
    Variable *x = variable_adopt(storage_retain(source->storage), dtype, shape, strides,
                                 start / dtype_size(dtype));
    if (x)
        TELL_MODE(made, x, source);
    return x;
}

/* A batched value needs a storage of its own, so its samples are copied back into their levels. */
static Variable *restore_batched(Variable *source, const SavedTemplate *template) {
    const Form *form = &template->form;
    const Levels levels = template->levels;
    const int64_t item_size = dtype_size(form->dtype);
    int64_t sizes[MAX_LEVELS + 1];
    for (int i = 0; i < levels.count; i++)
        sizes[i] = levels.items[i].size;
    sizes[levels.count] = template->sample_bytes / item_size;
    Variable *x =
        part_of(source, template->start, form->dtype, (Shape){levels.count + 1, sizes}, NULL);
    for (int i = 0; x && i < levels.count; i++)
        Py_SETREF(x, copy_into_level(x, levels.items[i]));
    if (x)
        Py_SETREF(x, variable_alias_as(x, form_shape(form), form->dims + form->ndim,
                                       (template->offset - template->start) / item_size));
    return x;
}

static Variable *restore_value(const KeptValue *kept, const SavedTemplate *template) {
    const Form *form = &template->form;
    if (template->is_input && kept->input)
        return variable_alias(kept->input);
    return template->levels.count ? restore_batched(kept->saved.value, template)
                                  : part_of(kept->saved.value, template->offset, form->dtype,
                                            form_shape(form), form->dims + form->ndim);
}

/* With the version counter and the history that it had. */
static Variable *restore_alias(const Instance *instance, const SavedTemplate *template) {
    Variable *x = restore_value(&instance->kept[template->source], template);
    if (!x)
        return NULL;
    VersionCounter *counter =
        template->counter == NONE
            ? version_new()
            : version_retain(instance->kept[template->counter].saved.value->version);
    if (!counter) {
        Py_DECREF(x);
        return (Variable *)PyErr_NoMemory();
    }
    version_release(x->version);
    x->version = counter;
    const Edge history = edge_for(instance, template->history);
    if (history.node)
        variable_set_history(x, history.node, history.output_nr);
    return x;
}

static bool restore_saved(const Instance *instance, const SavedTemplate *template, Saved *saved) {
    if (template->number)
        *saved = saved_as_it_is(variable_ref(template->number), false);
    if (!template->form.dims)
        return true;
    Variable *x = instance->graph->whole && template->is_input
                      ? variable_ref(instance->kept[template->source].input)
                      : restore_alias(instance, template);
    if (!x)
        return false;
    *saved = saved_as_it_is(x, template->is_result);
    if (template->counter != NONE)
        saved->version = instance->kept[template->counter].saved.version;
    saved->shape_stamp ^= !shape_equal(shape_of(x), form_shape(&template->form));
    return true;
}

static bool restore_all_saved(const Instance *instance, const NodeTemplate *template, Node *node) {
    const ContextTemplate *context = template->context;
    Saved *values = context ? PyMem_Calloc(template->saved_count, sizeof *values) : node->saved;
    bool ok = values || PyErr_NoMemory();
    for (int32_t i = 0; ok && i < template->saved_count; i++)
        ok = restore_saved(instance, &template->saved[i], &values[i]);
    if (!context || !values)
        return ok;
    ok = ok && fill_context(node, template, values);
    for (int32_t i = 0; i < template->saved_count; i++)
        Py_XDECREF(values[i].value);
    PyMem_Free(values);
    return ok;
}

static bool describe_like(Node *node, int output_nr, DType dtype, Shape shape) {
    return output_info_from(&node->outputs[output_nr], dtype, DEVICE_CPU, shape);
}

static bool restore_levels(OutputInfo *info, Levels levels) {
    return !levels.count || (info->batch = batch_new(levels.items, levels.count)) ||
           PyErr_NoMemory();
}

static Node *restore_node(const Instance *instance, const NodeTemplate *template) {
    Node *node = template->context
                     ? context_like(template)
                     : node_new(template->op, template->edge_count, template->output_count);
    void *params = node ? node_reserve_params(node, template->params_size) : NULL;
    bool ok = params && memcpy(params, template->params, template->params_size);
    for (int i = 0; ok && i < template->edge_count; i++)
        Py_XINCREF((node->edges[i] = edge_for(instance, template->edges[i])).node);
    for (int i = 0; ok && i < template->output_count; i++)
        ok =
            describe_like(node, i, template->outputs[i].dtype, form_shape(&template->outputs[i])) &&
            restore_levels(&node->outputs[i], template->output_levels[i]);
    if (!ok) {
        Py_XDECREF(node);
        return NULL;
    }
    node->freed_saved = template->freed_saved;
    node_seal(node);
    return node;
}

/* Saved values come last: the copy that an in-place op saves is newer than the op's own node. */
static bool restore_nodes(const Instance *instance, Numbers numbers) {
    const NodeTemplate *templates = instance->graph->nodes;
    const int32_t *const end = numbers.items + numbers.count;
    for (const int32_t *n = numbers.items; n < end; n++)
        if (!(instance->nodes[*n] = restore_node(instance, &templates[*n])))
            return false;
    for (const int32_t *n = numbers.items; n < end; n++)
        if (!restore_all_saved(instance, &templates[*n], instance->nodes[*n]))
            return false;
    return true;
}

/* The engine must stop here even if one input depends on another. Higher derivatives go on. */
static Node *end_node(Edge edge, const Form *form) {
    static const Primitive op = {"AliasBackward0", same_gradient};
    Node *node = node_new(&op, 1, 1);
    if (!node || !describe_like(node, 0, form->dtype, form_shape(form))) {
        Py_XDECREF(node);
        return NULL;
    }
    if (!grad_mode_off)
        Py_XINCREF((node->edges[0] = edge).node);
    node_seal(node);
    return node;
}

/* The input, if it has been given other data since the replay. */
static Variable *replaced_input(const KeptValue *kept, const Form *form) {
    Variable *input = kept->input;
    const Variable *alias = kept->saved.value;
    return input && (input->storage != alias->storage || input->offset != alias->offset ||
                     !has_layout(input, form))
               ? input
               : NULL;
}

static bool run_instance(Instance *instance, const Run *run, Edge *targets) {
    const Node *node = run->node;
    const Subgraph *subgraph = subgraph_of(node);
    for (int32_t i = 0; i < subgraph->kept.count; i++)
        instance->kept[subgraph->kept.items[i]] = (KeptValue){
            {run->inputs[i], node->extras->kept[i].saved.version}, .input = run->replaced[i]};
    int32_t count = 0;
    for (int32_t i = 0; i < subgraph->ends.count; i++) {
        const int32_t value = subgraph->ends.items[i];
        Node *end = instance->ends[value].node = end_node(node->edges[i], form_of(node, value));
        if (!end)
            return false;
        if (run->wanted[i])
            targets[count++] = (Edge){end, 0};
    }
    if (!restore_nodes(instance, subgraph->nodes))
        return false;
    Variable *const *grad = &run->inputs[subgraph->kept.count], *output = variable_alias(*grad);
    if (!output)
        return false;
    variable_set_history(output, instance->nodes[subgraph->root.node], subgraph->root.output_nr);
    variable_lock_fitting_layout(output);
    const BackwardRequest request = {{1, &output}, grad, !grad_mode_off, !grad_mode_off};
    const bool ok = backward_to_edges(&request, targets, count, run->results);
    for (int32_t i = subgraph->ends.count - 1; i >= count && count; i--) {
        if (run->wanted[i]) {
            run->results[i] = run->results[--count];
            run->results[count] = NULL;
        }
    }
    variable_unlock_layout(output);
    Py_DECREF(output);
    return ok;
}

/* It must be closed even on failure. */
static bool open_instance(Instance *instance, const Recording *recording) {
    const int32_t value_count = recording->outsider_count + recording->insider_count;
    const GraphTemplate *graph = recording->graph;
    *instance =
        (Instance){graph, PyMem_Calloc(graph->node_count, sizeof(Node *)),
                   PyMem_Calloc(value_count, sizeof(Edge)), PyMem_New(KeptValue, value_count)};
    return (instance->nodes && instance->ends && instance->kept) || PyErr_NoMemory();
}

static void close_instance(const Instance *instance, const Subgraph *subgraph) {
    for (int32_t i = 0; instance->nodes && i < subgraph->nodes.count; i++)
        Py_XDECREF(instance->nodes[subgraph->nodes.items[i]]);
    for (int32_t i = 0; instance->ends && i < subgraph->ends.count; i++)
        Py_XDECREF(instance->ends[subgraph->ends.items[i]].node);
    PyMem_Free(instance->nodes);
    PyMem_Free(instance->ends);
    PyMem_Free(instance->kept);
}

static bool run_eagerly(const Run *run) {
    const Node *node = run->node;
    Instance instance;
    Edge *targets = PyMem_Calloc(node->edge_count, sizeof *targets);
    const bool ok = open_instance(&instance, (Recording *)node->extras->owner) &&
                    (targets || PyErr_NoMemory()) && check_c_stack() &&
                    run_instance(&instance, run, targets);
    close_instance(&instance, subgraph_of(node));
    PyMem_Free(targets);
    return ok;
}

/* The value's version once the replay has taken effect. */
static uint32_t version_after(const Recording *recording, Variable **values, int32_t value) {
    const int32_t outsiders = recording->outsider_count;
    int32_t owner = value;
    while (owner >= outsiders && recording->insiders[owner - outsiders].counter != owner)
        owner = recording->insiders[owner - outsiders].counter;
    const Outsider *all = recording->outsiders;
    return values[value]->version->value + (owner < outsiders ? all[all[owner].counter].writes : 0);
}

static bool attach_real_nodes(const Recording *recording, Variable **values) {
    const GraphTemplate *graph = recording->graph;
    const Subgraph *whole = graph->whole;
    Instance instance;
    bool ok = open_instance(&instance, recording);
    for (int32_t i = 0; ok && i < whole->kept.count; i++) {
        const int32_t value = whole->kept.items[i];
        instance.kept[value] = (KeptValue){{values[value], version_after(recording, values, value)},
                                           .input = values[value]};
    }
    for (int32_t i = 0; ok && i < whole->ends.count; i++)
        ok = gradient_edge(values[whole->ends.items[i]], &instance.ends[whole->ends.items[i]]);
    ok = ok && restore_nodes(&instance, whole->nodes);
    for (int32_t i = 0; ok && i < graph->subgraph_count; i++) {
        const Link root = graph->subgraphs[i].root;
        variable_set_history(values[graph->subgraphs[i].value], instance.nodes[root.node],
                             root.output_nr);
    }
    close_instance(&instance, whole);
    return ok;
}

bool attach_graph(Recording *recording, Variable **values) {
    if (recording->graph->whole)
        return attach_real_nodes(recording, values);
    for (int32_t i = 0; i < recording->graph->subgraph_count; i++)
        if (!attach_subgraph(recording, &recording->graph->subgraphs[i], values))
            return false;
    return true;
}

/* Backward. */

static bool run_and_record(const Run *run) {
    const Node *node = run->node;
    Subgraph *subgraph = subgraph_of(node);
    const Recording *forward = (Recording *)node->extras->owner;
    PyObject *no_generators = PyTuple_New(0);
    Recorder *recorder =
        no_generators ? recorder_new(run->inputs, subgraph->kept.count + 1, no_generators) : NULL;
    Py_XDECREF(no_generators);
    if (!recorder)
        return false;
    const bool *wanted = keep_bytes(recorder, run->wanted, node->edge_count * sizeof *wanted);
    recorder_start(recorder);
    bool ok = run_eagerly(run);
    recorder_stop(recorder);
    Recording *recording = ok ? recorder_finish(recorder, run->results, node->edge_count) : NULL;
    if (recording && (ok = PyList_Append(forward->references, (PyObject *)recording) == 0)) {
        subgraph->wanted[subgraph->recording_count] = wanted;
        subgraph->recordings[subgraph->recording_count++] = recording;
    }
    Py_XDECREF(recording);
    Py_DECREF(recorder);
    return ok;
}

static bool replay_or_run(const Run *run) {
    const Node *node = run->node;
    Subgraph *subgraph = subgraph_of(node);
    if (!grad_mode_off || is_any_mode_on() || run->has_changed)
        return run_eagerly(run);
    for (int i = 0; i < subgraph->recording_count; i++) {
        Recording *recording = subgraph->recordings[i];
        if (memcmp(subgraph->wanted[i], run->wanted, node->edge_count * sizeof *run->wanted) != 0)
            continue;
        if (((Recording *)node->extras->owner)->is_native)
            recording_go_native(recording);
        const int outcome = recording_replay(recording, run->inputs, run->results);
        if (outcome == REPLAYED || outcome == REPLAY_FAILED)
            return outcome == REPLAYED;
    }
    if (subgraph->attempts == MAX_BACKWARD_RECORDINGS)
        return run_eagerly(run);
    subgraph->attempts++;
    return run_and_record(run);
}

/* A new reference. The collector can hand the alias to a program, which may give it other data. */
static Variable *kept_value(Run *run, int32_t position) {
    const Subgraph *subgraph = subgraph_of(run->node);
    const Form *form = form_of(run->node, subgraph->kept.items[position]);
    const KeptValue *kept = &run->node->extras->kept[position];
    const Saved *saved = &kept->saved;
    if (!has_layout(saved->value, form))
        return fail(PyExc_RuntimeError, "%s saved a Variable whose data has since been replaced",
                    run->node->op->name);
    Py_XINCREF(run->replaced[position] = replaced_input(kept, form));
    run->has_changed |= run->replaced[position] || saved->value->version->value != saved->version;
    return variable_ref(saved->value);
}

static bool subgraph_vjp(Node *node, Variable *const *grads, Variable **results) {
    if (node->freed_saved)
        return fail_saved_freed(node);
    const int32_t count = subgraph_of(node)->kept.count;
    Variable **inputs =
        PyMem_Malloc((2 * count + 1) * sizeof *inputs + node->edge_count * sizeof(bool));
    if (!inputs)
        return PyErr_NoMemory();
    Variable **replaced = memset(inputs + count + 1, 0, count * sizeof *replaced);
    Run run = {node, inputs, replaced, (bool *)(replaced + count), .results = results};
    for (int32_t i = 0; i < node->edge_count; i++)
        run.wanted[i] = pruning_keeps(pruning_of_whole_vjp, node->edges[i].node);
    int32_t held = 0;
    for (; held <= count; held++) {
        /* A recording has no use for the history, hooks or subclass of a gradient. */
        Variable *x = held < count                          ? kept_value(&run, held)
                      : grad_mode_off && !in_forward_mode() ? variable_alias(grads[0])
                                                            : variable_ref(grads[0]);
        if (!x || !variable_lock_layout(x)) {
            Py_XDECREF(x);
            break;
        }
        inputs[held] = x;
    }
    const bool ok = held > count && replay_or_run(&run);
    while (held--) {
        variable_unlock_layout(inputs[held]);
        Py_DECREF(inputs[held]);
    }
    for (int32_t i = 0; i < count; i++)
        Py_XDECREF(replaced[i]);
    PyMem_Free(inputs);
    return ok;
}

const Primitive *subgraph_op_like(const Primitive *model) {
    /* There is one for each name of an op, and they live for the rest of the process. */
    static struct Named {
        Primitive op;
        struct Named *next;
        char name[];
    } *all;
    struct Named *named = all;
    while (named && strcmp(named->name, model->name) != 0)
        named = named->next;
    if (!named && (named = PyMem_RawMalloc(sizeof *named + strlen(model->name) + 1))) {
        *named = (struct Named){{named->name, .whole_vjp = subgraph_vjp}, all};
        strcpy(named->name, model->name);
        all = named;
    }
    return named ? &named->op : NULL;
}
