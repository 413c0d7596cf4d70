#include "graph/node_extras.h"

NodeExtras *node_extras(Node *node) {
    if (!node->extras && !(node->extras = PyMem_Calloc(1, sizeof(NodeExtras))))
        PyErr_NoMemory();
    return node->extras;
}

PyObject *node_dict(Node *node, NodeDict which) {
    NodeExtras *extras = node_extras(node);
    if (!extras || extras->dicts[which])
        return extras ? extras->dicts[which] : NULL;
    PyObject *dict = PyDict_New();
    if (extras->dicts[which]) /* made meanwhile, by code that allocating ran */
        Py_XDECREF(dict);
    else
        extras->dicts[which] = dict;
    return dict ? extras->dicts[which] : NULL;
}

KeptValue *node_reserve_kept(Node *node, Py_ssize_t count) {
    NodeExtras *extras = node_extras(node);
    if (!extras)
        return NULL;
    if (!(extras->kept = PyMem_Calloc(count, sizeof(KeptValue))))
        return (KeptValue *)PyErr_NoMemory();
    extras->kept_count = count;
    return extras->kept;
}

bool node_add_retainer(Node *node, Variable *variable) {
    PyObject *key = PyLong_FromVoidPtr(variable);
    PyObject *reference = key ? PyWeakref_NewRef((PyObject *)variable, NULL) : NULL;
    PyObject *retainers = reference ? node_dict(node, RETAINERS) : NULL;
    bool added = retainers && PyDict_SetItem(retainers, key, reference) == 0;
    Py_XDECREF(key);
    Py_XDECREF(reference);
    return added;
}

void extras_free_kept(Node *node) {
    for (Py_ssize_t i = 0; i < node->extras->kept_count; i++) {
        KeptValue *kept = &node->extras->kept[i];
        node->freed_saved = true;
        Py_CLEAR(kept->saved.value);
        Py_CLEAR(kept->unpack_hook);
        Py_CLEAR(kept->input);
        Py_CLEAR(kept->packed);
        Py_CLEAR(kept->origin.node);
    }
}

int extras_traverse(const NodeExtras *extras, visitproc visit, void *arg) {
    for (int i = 0; i < NODE_DICT_COUNT; i++)
        Py_VISIT(extras->dicts[i]);
    for (Py_ssize_t i = 0; i < extras->kept_count; i++) {
        const KeptValue *kept = &extras->kept[i];
        Py_VISIT(kept->saved.value);
        Py_VISIT(kept->unpack_hook);
        Py_VISIT(kept->input);
        Py_VISIT(kept->packed);
        Py_VISIT(kept->origin.node);
    }
    Py_VISIT(extras->owner);
    return 0;
}

void extras_clear(Node *node) {
    extras_free_kept(node);
    for (int i = 0; i < NODE_DICT_COUNT; i++)
        Py_CLEAR(node->extras->dicts[i]);
}

void extras_destroy(Node *node) {
    extras_clear(node);
    NodeExtras *extras = node->extras;
    if (extras->partner)
        extras->partner->extras->partner = NULL;
    for (Py_ssize_t i = 0; i < extras->kept_count; i++) {
        if (extras->kept[i].counter)
            version_release(extras->kept[i].counter);
        output_info_release(&extras->kept[i].info);
    }
    Py_XDECREF(extras->owner);
    PyMem_Free(extras->kept);
    PyMem_Free(extras);
}
