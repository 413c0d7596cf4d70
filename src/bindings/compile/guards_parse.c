/* Reading the description that varlib/compiler/_state.py gives. */
#include "bindings/compile/guard_steps.h"

#include "bindings/compile/fields.h"

static bool malformed(void) {
    return fail(PyExc_ValueError, "the description of the guards is malformed");
}

void *allocate_array(Py_ssize_t count, size_t size) {
    void *array = count <= INT_MAX / 4 ? PyMem_Calloc(count + 1, size) : NULL;
    return array ? array : PyErr_NoMemory();
}

bool numbers_parse(Numbers *numbers, PyObject *tuple, int least, int limit) {
    if (!PyTuple_Check(tuple))
        return malformed();
    if (!(numbers->items = allocate_array(PyTuple_GET_SIZE(tuple), sizeof(int))))
        return false;
    for (; numbers->count < PyTuple_GET_SIZE(tuple); numbers->count++) {
        long number = PyLong_AsLong(PyTuple_GET_ITEM(tuple, numbers->count));
        if (PyErr_Occurred() || number < least || number >= limit)
            return PyErr_Occurred() ? false : malformed();
        numbers->items[numbers->count] = (int)number;
    }
    return true;
}

static bool fits_kind(const GuardStep *step) {
    PyTypeObject *type = step->type;
    switch (step->kind) {
    case READ_ARGUMENTS:
        return step->count > 0;
    case READ_ITEMS:
        return PyType_IsSubtype(type, &PyList_Type) || PyType_IsSubtype(type, &PyTuple_Type);
    case READ_ITERATED:
        return PyType_IsSubtype(type, &PySet_Type) || PyType_IsSubtype(type, &PyFrozenSet_Type) ||
               PyType_IsSubtype(type, &PyODict_Type);
    case READ_ENTRIES:
        return PyType_IsSubtype(type, &PyDict_Type);
    case READ_KEYS:
        return PyDict_Check(step->pinned);
    case READ_CLASS:
        return PyType_Check(step->pinned) && step->count % 2 == 1 &&
               PyType_HasFeature((PyTypeObject *)step->pinned, Py_TPFLAGS_HEAPTYPE);
    case READ_CALLED:
        return step->count == 1 && step->edges[0].slot == EXPECT_CONSTANT &&
               type == &PyCFunction_Type;
    case READ_BYTES:
        return step->count == 1 && step->edges[0].slot == EXPECT_CONSTANT &&
               step->edges[0].constant && PyMemoryView_Check(step->edges[0].constant);
    default:
        return step->kind < READ_KINDS;
    }
}

static bool parse_key(const GuardStep *step, Expectation *edge, PyObject *key, PyObject *held) {
    if (step->kind == READ_KEYS)
        return PyList_Append(held, edge->key = key) == 0;
    if (step->type != &PyFunction_Type || !PyLong_Check(key))
        return (edge->place = field_offset(step->type, key)) >= 0;
    edge->place = ~PyLong_AsSsize_t(key);
    return edge->place < 0 || malformed();
}

/* (kind, slot, type, keys, values, what is expected of each value) */
static bool parse_step(Guards *guards, GuardStep *step, PyObject *description, PyObject *held) {
    PyObject *keys, *values, *expectations;
    int kind;
    if (!PyTuple_Check(description))
        return malformed();
    if (!PyArg_ParseTuple(description, "iiO!O!O!O", &kind, &step->slot, &PyType_Type, &step->type,
                          &PyTuple_Type, &keys, &PyTuple_Type, &values, &expectations) ||
        PyList_Append(held, (PyObject *)step->type) < 0)
        return false;
    step->kind = kind;
    bool has_keys = kind == READ_KEYS || kind == READ_FIELDS;
    Numbers expected = {0};
    bool ok = numbers_parse(&expected, expectations, EXPECT_FLOAT, guards->slot_count) &&
              (step->edges = allocate_array(step->count = expected.count, sizeof(Expectation)));
    if (ok &&
        (PyTuple_GET_SIZE(values) != step->count || step->slot < 0 ||
         step->slot >= guards->slot_count || (kind == READ_ARGUMENTS) != (step == guards->steps) ||
         (has_keys && PyTuple_GET_SIZE(keys) != step->count)))
        ok = malformed();
    for (int i = 0; ok && i < step->count; i++) {
        Expectation *edge = &step->edges[i];
        PyObject *value = PyTuple_GET_ITEM(values, i);
        edge->slot = expected.items[i];
        edge->is_tensor = is_variable(value);
        if (edge->slot != EXPECT_CONSTANT)
            edge->constant = (PyObject *)edge; /* which no value is */
        else if (value != absent)
            ok = PyList_Append(held, edge->constant = value) == 0;
        ok = ok && (!has_keys || parse_key(step, edge, PyTuple_GET_ITEM(keys, i), held));
    }
    PyMem_Free(expected.items);
    step->pinned = ok ? guards->slots[step->slot] : NULL;
    step->version = NO_VERSION;
    guards->allocates |= kind == READ_CLASS || kind == READ_ITERATED || kind == READ_LOCALS ||
                         kind == READ_BYTES ||
                         (kind == READ_ATTRIBUTES && step->type->tp_dictoffset <= 0);
    return ok && (fits_kind(step) || malformed());
}

/* (slot, type, whether a step guards its attributes) */
static bool parse_input(const Guards *guards, TensorGuard *input, PyObject *description,
                        PyObject *held) {
    int has_attributes;
    if (!PyTuple_Check(description))
        return malformed();
    if (!PyArg_ParseTuple(description, "iO!p", &input->slot, &PyType_Type, &input->type,
                          &has_attributes))
        return false;
    input->has_attributes = has_attributes;
    if (input->slot < 0 || input->slot >= guards->slot_count ||
        !PyType_IsSubtype(input->type, &VariableType))
        return malformed();
    return PyList_Append(held, (PyObject *)input->type) == 0;
}

/* (keywords, slots, steps, inputs, same, distinct). A slot starts as None unless it is pinned. */
bool guards_parse(Guards *guards, PyObject *description, PyObject *held) {
    PyObject *keywords, *slots, *steps, *inputs, *same, *distinct;
    if (!PyArg_ParseTuple(description, "O!O!O!O!OO", &PyTuple_Type, &keywords, &PyTuple_Type,
                          &slots, &PyTuple_Type, &steps, &PyTuple_Type, &inputs, &same,
                          &distinct) ||
        PyList_Append(held, keywords) < 0 || PyList_Append(held, slots) < 0 ||
        !(guards->slots = allocate_array(PyTuple_GET_SIZE(slots), sizeof(PyObject *))) ||
        !(guards->steps = allocate_array(PyTuple_GET_SIZE(steps), sizeof(GuardStep))) ||
        !(guards->inputs = allocate_array(PyTuple_GET_SIZE(inputs), sizeof(TensorGuard))))
        return false;
    guards->keywords = PyTuple_GET_SIZE(keywords) ? keywords : NULL;
    guards->slot_count = (int)PyTuple_GET_SIZE(slots);
    guards->step_count = (int)PyTuple_GET_SIZE(steps);
    guards->input_count = (int)PyTuple_GET_SIZE(inputs);
    guards->objects_moved = true;
    for (int i = 0; i < guards->slot_count; i++)
        guards->slots[i] = PyTuple_GET_ITEM(slots, i);
    for (int i = 0; i < guards->step_count; i++)
        if (!parse_step(guards, &guards->steps[i], PyTuple_GET_ITEM(steps, i), held))
            return false;
    GuardStep *step = guards->steps + 1, *end = guards->steps + guards->step_count;
    while (step < end && step->kind == READ_CLASS)
        step++;
    for (guards->namespaces = step; step < end && step->kind == READ_KEYS;)
        step++;
    for (guards->others = step; step < end; step++)
        if (step->kind == READ_CLASS || step->kind == READ_KEYS)
            return malformed();
    for (int i = 0; i < guards->input_count; i++)
        if (!parse_input(guards, &guards->inputs[i], PyTuple_GET_ITEM(inputs, i), held))
            return false;
    return numbers_parse(&guards->same, same, 0, guards->slot_count) &&
           numbers_parse(&guards->distinct, distinct, 0, guards->slot_count) &&
           ((guards->step_count > 0 && guards->same.count % 2 == 0) || malformed());
}

void guards_free(Guards *guards) {
    for (int i = 0; i < guards->step_count; i++)
        PyMem_Free(guards->steps[i].edges);
    PyMem_Free(guards->slots);
    PyMem_Free(guards->steps);
    PyMem_Free(guards->inputs);
    PyMem_Free(guards->same.items);
    PyMem_Free(guards->distinct.items);
}
