/* Guards check that the state has the form that it had when the call was recorded.
 *
 * Each step reads the object in one slot. Each of its edges compares a value that was read with a
 * constant, or puts it in a slot for later steps. So guards own no list, dict, instance or tensor,
 * and an equal one may take its place. Only which slots share an object must stay the same.
 *
 * A dict whose version has not moved is skipped, and the slots that it filled last time stand. That
 * is safe because no two states of any dicts share a version, each slot is filled by one edge, and
 * a step comes after the one that fills its slot. No Python code may run during a check. */
#include "bindings/compile/guard_steps.h"

#include "base/compiler.h"
#include "bindings/compile/fields.h"

/* Versions. An object with none to trust has 0, and a step with none has NO_VERSION. */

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

ALWAYS_INLINE bool check_array(Guards *guards, const GuardStep *step, int first,
                               PyObject *const *items, Py_ssize_t count) {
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
        if (!PyDict_Next(dict, &position, &key, &value) ||
            !accept(guards, step, &step->edges[i], key) ||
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

/* Asking Python for an instance's dict costs more than the rest of its step. CPython keeps that
 * three words before the object; if it did not, the address would only fail to match. */
ALWAYS_INLINE PyObject *current_attributes(GuardStep *step, PyObject *object) {
#if !defined(Py_GIL_DISABLED)
    if (PyType_HasFeature(step->type, Py_TPFLAGS_MANAGED_DICT) && step->dict &&
        LIKELY(((PyObject **)object)[-3] == step->dict))
        return step->dict;
#endif
    return step->dict = attributes_of(object);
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
        return check_dict(guards, step, current_attributes(step, object));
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
        if (!is_current(step, dict_version(step->pinned)) &&
            !check_keys(guards, step, step->pinned))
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

/* The recording finds any tensor that comes twice. */
static inline bool take_inputs(const Guards *guards, PyObject **inputs) {
    const TensorGuard *input = guards->inputs;
    for (int i = 0, count = guards->input_count; i < count; i++, input++) {
        Variable *x = (Variable *)guards->slots[input->slot];
        if (Py_TYPE(x) != input->type ||
            (UNLIKELY(x->dict) && !input->has_attributes && PyDict_GET_SIZE(x->dict))) {
            while (i > 0)
                Py_DECREF(inputs[--i]);
            return false;
        }
        inputs[i] = Py_NewRef(x);
    }
    return true;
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
    if (!check_array(guards, step, 1, args, count) ||
        !accept(guards, step, &step->edges[0], function))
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
