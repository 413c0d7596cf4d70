/* Guards check that the state has the form that it had when the call was recorded.
 *
 * Each step reads the object in one slot. Each of its edges compares a value that was read with a
 * constant, or puts it in a slot for later steps. So guards own no list, dict, instance or tensor,
 * and an equal one may take its place. Only which slots share an object must stay the same.
 *
 * A dict whose version has not moved is skipped, and the slots that it filled last time stand. That
 * is safe because no two states of any dicts share a version, each slot is filled by one edge, and
 * a step comes after the one that fills its slot. No Python code may run during a check. */
#include "bindings/compile/guards.h"

#include "base/compiler.h"
#include "bindings/compile/fields.h"

/* What an edge expects, where it is not a slot. As in varlib/compiler/_steps.py. */
enum { EXPECT_CONSTANT = -1, EXPECT_ANY = -2, EXPECT_FLOAT = -3 };

struct Expectation {
    int slot;
    bool is_tensor;
    PyObject *constant; /* NULL if the value must be absent; or whatever is now in the slot */
    PyObject *key;      /* for READ_KEYS */
    Py_ssize_t place;   /* where the key was last seen; a field's offset, or ~i for closure cell i */
};

struct GuardStep {
    ReadKind kind;
    int slot, count;
    PyTypeObject *type;
    PyObject *pinned; /* what its slot starts with */
    uint64_t version; /* at which the step last passed */
    Expectation *edges;
};

/* Versions. An object with none to trust has 0, and a step with none has NO_VERSION. */

#define NO_VERSION UINT64_MAX

static inline uint64_t dict_version(PyObject *dict MAYBE_UNUSED) {
#if PY_VERSION_HEX < 0x030e0000
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wdeprecated-declarations"
    /* In 3.13 an instance writes to the values that it shares with its dict behind its back. */
    bool is_shared = PY_VERSION_HEX >= 0x030d0000 && ((PyDictObject *)dict)->ma_values;
    return is_shared ? 0 : ((PyDictObject *)dict)->ma_version_tag;
#pragma GCC diagnostic pop
#else
    return 0;
#endif
}

/* Any assignment to a class or to a base, even of __bases__, takes its version away. */
static uint64_t assign_class_version(PyTypeObject *type) {
#if PY_VERSION_HEX < 0x030c0000
    static PyObject *name; /* a lookup assigns one */
    if (!type->tp_version_tag && (name || (name = PyUnicode_InternFromString("__no_such_name"))))
        Py_XDECREF(PyType_Type.tp_getattro((PyObject *)type, name));
    PyErr_Clear();
    return PyType_HasFeature(type, Py_TPFLAGS_VALID_VERSION_TAG) ? type->tp_version_tag : 0;
#else
    return PyUnstable_Type_AssignVersionTag(type) ? type->tp_version_tag : 0;
#endif
}

ALWAYS_INLINE bool is_current(const GuardStep *step, uint64_t version) {
    return LIKELY(version == step->version);
}

static void note_version(GuardStep *step, uint64_t version) {
    step->version = version ? version : NO_VERSION;
}

/* Edges. */

static bool same_bits(double a, double b) {
    return memcmp(&a, &b, sizeof a) == 0;
}

static OUT_OF_LINE bool equals_constant(PyObject *value, PyObject *constant) {
    if (!value || !constant || Py_TYPE(value) != Py_TYPE(constant) ||
        PyType_HasFeature(Py_TYPE(value), Py_TPFLAGS_HEAPTYPE))
        return false;
    if (PyFloat_Check(value))
        return same_bits(PyFloat_AS_DOUBLE(value), PyFloat_AS_DOUBLE(constant));
    if (PyLong_CheckExact(value) || PyUnicode_CheckExact(value) || PyBytes_CheckExact(value))
        return PyObject_RichCompareBool(value, constant, Py_EQ) > 0;
    if (PyComplex_CheckExact(value))
        return same_bits(PyComplex_RealAsDouble(value), PyComplex_RealAsDouble(constant)) &&
               same_bits(PyComplex_ImagAsDouble(value), PyComplex_ImagAsDouble(constant));
    if (!PyTuple_Check(value) || PyTuple_GET_SIZE(value) != PyTuple_GET_SIZE(constant))
        return false;
    for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(value); i++) {
        PyObject *a = PyTuple_GET_ITEM(value, i), *b = PyTuple_GET_ITEM(constant, i);
        if (a != b && !equals_constant(a, b))
            return false;
    }
    return true;
}

/* The value may be NULL. */
ALWAYS_INLINE bool accept(Guards *guards, const GuardStep *step, Expectation *edge,
                          PyObject *value) {
    if (LIKELY(value == edge->constant))
        return true;
    if (edge->slot >= 0 && LIKELY(value)) {
        guards->objects_moved |= !edge->is_tensor;
        guards->slots[edge->slot] = edge->constant = value;
        return true;
    }
    if (edge->slot == EXPECT_CONSTANT ? equals_constant(value, edge->constant)
        : edge->slot == EXPECT_FLOAT  ? value && PyFloat_Check(value)
                                      : edge->slot == EXPECT_ANY)
        return true;
    guards->failed_edge = (int)(edge - step->edges);
    return false;
}

/* Steps. */

ALWAYS_INLINE bool check_array(Guards *guards, const GuardStep *step, int first, PyObject *const *items,
                               Py_ssize_t count) {
    if (first + count != step->count)
        return false;
    Expectation *edge = step->edges + first;
    for (Py_ssize_t i = 0; i < count; i++, edge++)
        if (!accept(guards, step, edge, items[i]))
            return false;
    return true;
}

static inline PyObject *closure_value(PyObject *function, Py_ssize_t index) {
    PyObject *closure = PyFunction_GET_CLOSURE(function);
    bool exists = closure && index < PyTuple_GET_SIZE(closure);
    return exists ? PyCell_GET(PyTuple_GET_ITEM(closure, index)) : NULL;
}

ALWAYS_INLINE bool check_fields(Guards *guards, const GuardStep *step, PyObject *object) {
    for (Expectation *edge = step->edges, *end = edge + step->count; edge < end; edge++) {
        Py_ssize_t place = edge->place;
        if (!accept(guards, step, edge,
                    place >= 0 ? *field_at(object, place) : closure_value(object, ~place)))
            return false;
    }
    return true;
}

static OUT_OF_LINE bool check_iterated(Guards *guards, const GuardStep *step, PyObject *object) {
    PyObject *iterator = (PyAnySet_Check(object) ? &PySet_Type : &PyODict_Type)->tp_iter(object);
    bool ok = iterator != NULL;
    for (int i = 0; ok && i <= step->count; i++) {
        PyObject *item = PyIter_Next(iterator);
        ok = i < step->count ? item && accept(guards, step, &step->edges[i], item) : !item;
        Py_XDECREF(item);
    }
    Py_XDECREF(iterator);
    return ok;
}

static OUT_OF_LINE bool check_entries(Guards *guards, GuardStep *step, PyObject *dict,
                                      uint64_t version) {
    int size = step->count / 2;
    if (PyDict_GET_SIZE(dict) != size)
        return false;
    step->version = NO_VERSION;
    PyObject *key, *value;
    Py_ssize_t position = 0;
    for (int i = 0; i < size; i++)
        if (!PyDict_Next(dict, &position, &key, &value) || !accept(guards, step, &step->edges[i], key) ||
            !accept(guards, step, &step->edges[size + i], value))
            return false;
    note_version(step, version);
    return true;
}

/* Looks first where the key was last time, which is quicker than hashing. */
static PyObject *find_key(PyObject *dict, Expectation *edge) {
    PyObject *key, *value;
    Py_ssize_t position = edge->place;
    if (position >= 0 && PyDict_Next(dict, &position, &key, &value) && key == edge->key)
        return value;
    PyObject *found = PyDict_GetItem(dict, edge->key);
    bool searches = found && edge->place >= 0 && PyDict_GET_SIZE(dict) < 2000;
    edge->place = -1;
    for (position = 0; searches && PyDict_Next(dict, &position, &key, NULL);)
        if (key == edge->key) {
            edge->place = position - 1;
            break;
        }
    return found;
}

static OUT_OF_LINE bool check_keys(Guards *guards, GuardStep *step, PyObject *dict) {
    step->version = NO_VERSION;
    for (int i = 0; i < step->count; i++)
        if (!accept(guards, step, &step->edges[i], find_key(dict, &step->edges[i])))
            return false;
    note_version(step, dict_version(dict));
    return true;
}

/* The constant is a memoryview of a private copy. */
static OUT_OF_LINE bool check_bytes(const GuardStep *step, PyObject *array) {
    const Py_buffer *known = PyMemoryView_GET_BUFFER(step->edges[0].constant);
    Py_buffer view;
    if (PyObject_GetBuffer(array, &view, PyBUF_RECORDS_RO) < 0)
        return false;
    bool same = view.ndim == known->ndim && view.len == known->len &&
                view.readonly == known->readonly && strcmp(view.format, known->format) == 0;
    for (int d = 0; same && d < view.ndim; d++)
        same = view.shape[d] == known->shape[d] && view.strides[d] == known->strides[d];
    same = same && (!view.len || memcmp(view.buf, known->buf, view.len) == 0);
    PyBuffer_Release(&view);
    return same;
}

static OUT_OF_LINE bool check_called(const GuardStep *step, PyObject *function) {
    PyObject *number = PyObject_CallNoArgs(function);
    bool same = equals_constant(number, step->edges[0].constant);
    Py_XDECREF(number);
    return same;
}

static OUT_OF_LINE PyObject *locals_of(PyObject *object) {
    static PyObject *name;
    if (!name && !(name = PyUnicode_InternFromString("__dict__")))
        return NULL;
    PyObject *dict = PyObject_GetAttr(object, name);
    Py_XDECREF(dict); /* the thread keeps it */
    return dict && PyDict_Check(dict) ? dict : NULL;
}

ALWAYS_INLINE bool check_dict(Guards *guards, GuardStep *step, PyObject *dict) {
    if (!dict)
        return step->count == 0 && !PyErr_Occurred();
    uint64_t version = dict_version(dict);
    return is_current(step, version) || check_entries(guards, step, dict, version);
}

static OUT_OF_LINE bool check_class(Guards *guards, GuardStep *step, PyTypeObject *type) {
    return Py_IS_TYPE(type, step->type) && type->tp_mro == step->edges[step->count - 1].constant &&
           check_entries(guards, step, type->tp_dict, assign_class_version(type));
}

ALWAYS_INLINE bool check_step(Guards *guards, GuardStep *step) {
    PyObject *object = guards->slots[step->slot];
    if (UNLIKELY(Py_TYPE(object) != step->type))
        return false;
    switch (step->kind) {
    case READ_FIELDS:
        return check_fields(guards, step, object);
    case READ_ITEMS:
        return check_array(guards, step, 0, PySequence_Fast_ITEMS(object), Py_SIZE(object));
    case READ_ITERATED:
        return check_iterated(guards, step, object);
    case READ_ENTRIES:
        return check_dict(guards, step, object);
    case READ_ATTRIBUTES:
        return check_dict(guards, step, attributes_of(object));
    case READ_LOCALS:
        return check_dict(guards, step, locals_of(object));
    case READ_CALLED:
        return check_called(step, object);
    default:
        return check_bytes(step, object);
    }
}

/* The steps on classes and then those on namespaces come first, since their slots are pinned.
 * Returns the one that failed, or NULL. */
ALWAYS_INLINE GuardStep *first_failure(Guards *guards) {
    GuardStep *step = guards->steps + 1;
    for (GuardStep *end = guards->namespaces; step < end; step++)
        if (!is_current(step, ((PyTypeObject *)step->pinned)->tp_version_tag) &&
            !check_class(guards, step, (PyTypeObject *)step->pinned))
            return step;
    for (GuardStep *end = guards->others; step < end; step++)
        if (!is_current(step, dict_version(step->pinned)) && !check_keys(guards, step, step->pinned))
            return step;
    for (GuardStep *end = guards->steps + guards->step_count; step < end; step++)
        if (!check_step(guards, step))
            return step;
    return NULL;
}

/* Aliasing. Taking a reference to each object shows any that comes twice: its count has grown. */

static OUT_OF_LINE bool objects_are_distinct(Guards *guards) {
    const Numbers *distinct = &guards->distinct;
    size_t growth = 0;
    for (int i = 0; i < distinct->count; i++)
        growth -= Py_REFCNT(guards->slots[distinct->items[i]]);
    for (int i = 0; i < distinct->count; i++) {
        growth += Py_REFCNT(guards->slots[distinct->items[i]]);
        Py_INCREF(guards->slots[distinct->items[i]]);
    }
    for (int i = 0; i < distinct->count; i++)
        Py_DECREF(guards->slots[distinct->items[i]]);
    guards->objects_moved = growth != 0;
    return growth == 0;
}

static inline bool take_inputs(const Guards *guards, PyObject **inputs) {
    size_t growth = 0;
    int count = guards->input_count;
    for (int i = 0; i < count; i++) {
        const TensorGuard *input = &guards->inputs[i];
        Variable *x = (Variable *)(inputs[i] = guards->slots[input->slot]);
        if (Py_TYPE(x) != input->type ||
            (UNLIKELY(x->dict) && !input->has_attributes && PyDict_GET_SIZE(x->dict)))
            return false;
        growth -= Py_REFCNT(x);
    }
    for (int i = 0; i < count; i++) {
        growth += Py_REFCNT(inputs[i]);
        Py_INCREF(inputs[i]);
    }
    for (int i = 0; UNLIKELY(growth) && i < count; i++)
        Py_DECREF(inputs[i]);
    return growth == 0;
}

static inline bool aliasing_holds(Guards *guards) {
    for (int i = 0; i < guards->same.count; i += 2)
        if (guards->slots[guards->same.items[i]] != guards->slots[guards->same.items[i + 1]])
            return false;
    return LIKELY(!guards->objects_moved) || objects_are_distinct(guards);
}

bool guards_hold(Guards *guards, PyObject *function, PyObject *const *args, Py_ssize_t count,
                 PyObject *keywords, PyObject **inputs) {
    GuardStep *step = guards->steps;
    guards->failed_step = 0;
    guards->failed_edge = -1;
    if (keywords != guards->keywords && !equals_constant(keywords, guards->keywords))
        return false;
    count += keywords ? PyTuple_GET_SIZE(keywords) : 0;
    if (!check_array(guards, step, 1, args, count) || !accept(guards, step, &step->edges[0], function))
        return false;
    bool collects = guards->allocates && PyGC_Disable();
    step = first_failure(guards);
    if (collects)
        PyGC_Enable();
    if (UNLIKELY(step)) {
        guards->failed_step = (int)(step - guards->steps);
        PyErr_Clear();
        return false;
    }
    guards->failed_step = -1;
    return aliasing_holds(guards) && take_inputs(guards, inputs);
}

/* Reading the description that varlib/compiler/_state.py gives. */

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
        return step->count == 1 && step->edges[0].slot == EXPECT_CONSTANT && type == &PyCFunction_Type;
    case READ_BYTES:
        return step->count == 1 && step->edges[0].slot == EXPECT_CONSTANT && step->edges[0].constant &&
               PyMemoryView_Check(step->edges[0].constant);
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
    if (ok && (PyTuple_GET_SIZE(values) != step->count || step->slot < 0 ||
               step->slot >= guards->slot_count ||
               (kind == READ_ARGUMENTS) != (step == guards->steps) ||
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
    guards->allocates |= kind == READ_CLASS || kind == READ_ITERATED || kind == READ_LOCALS || kind == READ_BYTES ||
                         (kind == READ_ATTRIBUTES && step->type->tp_dictoffset <= 0);
    return ok && (fits_kind(step) || malformed());
}

/* (slot, type, whether a step guards its attributes) */
static bool parse_input(const Guards *guards, TensorGuard *input, PyObject *description, PyObject *held) {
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
