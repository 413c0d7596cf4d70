/* A depth-first search with its own stack. It marks nodes in their `scratch`, which is safe because
 * no other pass can run before it ends, and nothing reads the marks afterwards. */
#include "autograd/pruning.h"

#include "autograd/growable.h"
#include "graph/node_extras.h"

/* Each search has fresh marks, all larger than any place in a queue. */
enum { UNVISITED_TARGET, LEADS_TO_TARGET, DEAD_END, MARK_COUNT };
static uint64_t first_mark = (uint64_t)1 << 48;

typedef struct {
    Node *node;
    int next_edge;
} Visit;

typedef struct {
    Visit *visits;
    size_t depth, capacity;
    Visit on_stack[64];
} Path;

static bool has_mark(const Node *node, int mark) {
    return node->scratch == first_mark + mark;
}

static bool needs_visit(const Pruning *pruning, const Node *node) {
    return node && node->sequence >= pruning->oldest && !has_mark(node, LEADS_TO_TARGET) &&
           !has_mark(node, DEAD_END);
}

static void path_init(Path *path) {
    path->visits = path->on_stack;
    path->depth = 0;
    path->capacity = COUNT_OF(path->on_stack);
}

static bool enter(Path *path, Node *node) {
    if (path->depth == path->capacity) {
        Visit *grown = grow_array(path->visits, path->on_stack, &path->capacity, sizeof(Visit));
        if (!grown)
            return false;
        path->visits = grown;
    }
    path->visits[path->depth++] = (Visit){node, 0};
    return true;
}

static bool leave(Pruning *pruning, Node *node) {
    bool leads = has_mark(node, UNVISITED_TARGET);
    for (int i = 0; i < node->edge_count && !leads; i++)
        leads = node->edges[i].node && has_mark(node->edges[i].node, LEADS_TO_TARGET);
    node->scratch = first_mark + (leads ? LEADS_TO_TARGET : DEAD_END);
    if (leads)
        return true;
    if (pruning->count == pruning->capacity) {
        uint64_t *grown =
            grow_array(pruning->dead_ends, pruning->on_stack, &pruning->capacity, sizeof(uint64_t));
        if (!grown)
            return false;
        pruning->dead_ends = grown;
    }
    pruning->dead_ends[pruning->count++] = node->sequence;
    return true;
}

static bool search_from(Pruning *pruning, Path *path, Node *root) {
    bool ok = !needs_visit(pruning, root) || enter(path, root);
    while (ok && path->depth) {
        Visit *visit = &path->visits[path->depth - 1];
        if (visit->next_edge == visit->node->edge_count) {
            path->depth--;
            ok = leave(pruning, visit->node);
        } else {
            Node *next = visit->node->edges[visit->next_edge++].node;
            ok = !needs_visit(pruning, next) || enter(path, next);
        }
    }
    return ok;
}

static int compare_sequences(const void *a, const void *b) {
    uint64_t left = *(const uint64_t *)a, right = *(const uint64_t *)b;
    return (left > right) - (left < right);
}

bool pruning_find(Pruning *pruning, const Edge *roots, Py_ssize_t root_count, const Edge *targets,
                  Py_ssize_t target_count) {
    first_mark += MARK_COUNT;
    pruning->oldest = UINT64_MAX;
    for (Py_ssize_t i = 0; i < target_count; i++) {
        targets[i].node->scratch = first_mark + UNVISITED_TARGET;
        if (targets[i].node->sequence < pruning->oldest)
            pruning->oldest = targets[i].node->sequence;
    }
    Path path;
    path_init(&path);
    bool ok = true;
    for (Py_ssize_t i = 0; ok && i < root_count; i++)
        ok = search_from(pruning, &path, roots[i].node);
    free_array(path.visits, path.on_stack);
    if (pruning->count > 1)
        qsort(pruning->dead_ends, pruning->count, sizeof(uint64_t), compare_sequences);
    return ok;
}

bool is_dead_end(const Pruning *pruning, const Node *node) {
    return bsearch(&node->sequence, pruning->dead_ends, pruning->count, sizeof(uint64_t),
                   compare_sequences);
}

void pruning_release(Pruning *pruning) {
    free_array(pruning->dead_ends, pruning->on_stack);
}

static bool enter_once(Path *path, Node *node) {
    if (!node || has_mark(node, DEAD_END))
        return true;
    node->scratch = first_mark + DEAD_END;
    return enter(path, node);
}

bool append_leaves(PyObject *list, const Edge *roots, Py_ssize_t root_count) {
    first_mark += MARK_COUNT;
    Path waiting;
    path_init(&waiting);
    bool ok = true;
    for (Py_ssize_t i = 0; ok && i < root_count; i++)
        ok = enter_once(&waiting, roots[i].node);
    while (ok && waiting.depth) {
        const Node *node = waiting.visits[--waiting.depth].node;
        ok = !node_leaf(node) || PyList_Append(list, (PyObject *)node_leaf(node)) == 0;
        for (int i = 0; ok && i < node->edge_count; i++)
            ok = enter_once(&waiting, node->edges[i].node);
    }
    free_array(waiting.visits, waiting.on_stack);
    return ok;
}

static bool is_plain_node(const Node *node) {
    const Variable *leaf = node_leaf(node);
    return !node_has_hooks(node) && (leaf ? !leaf->hooks : node->op->vjp != NULL);
}

/* Any number of gradients may wait at once, while a temporary of a saved value's size is brief. */
int is_plain_graph(Node *root, int64_t most_elements) {
    first_mark += MARK_COUNT;
    Path waiting;
    path_init(&waiting);
    double in_gradients = 0, largest_saved = 0;
    bool ok = enter_once(&waiting, root), is_plain = true;
    while (ok && is_plain && waiting.depth) {
        const Node *node = waiting.visits[--waiting.depth].node;
        for (int i = 0; !node_leaf(node) && i < node->output_count; i++)
            in_gradients += shape_checked_numel(output_shape(&node->outputs[i]));
        for (int i = 0; i < SAVED_SLOTS; i++)
            if (node->saved[i].value && node->saved[i].value->numel > largest_saved)
                largest_saved = node->saved[i].value->numel;
        is_plain = is_plain_node(node) && in_gradients + largest_saved <= most_elements;
        for (int i = 0; ok && i < node->edge_count; i++)
            ok = enter_once(&waiting, node->edges[i].node);
    }
    free_array(waiting.visits, waiting.on_stack);
    return ok ? is_plain : -1;
}
