/* A replayed call owns an array of values: the input tensors, the objects that pass through, the
 * recording's results, and one value for each action. An operand is a position in that array, or
 * ~i for constant i. */
#include "bindings/compile/replay.h"

#include <structmember.h>

#include "base/compiler.h"
#include "bindings/compile/fields.h"
#include "transforms/recording.h"

#define INLINE_VALUES 96

/* As in varlib/compiler/_results.py. */
typedef enum {
    MAKE_TUPLE,  /* type, items... */
    MAKE_LIST,   /* items... */
    MAKE_DICT,   /* key, value... */
    MAKE_CALL,   /* function, arguments... */
    STORE_ENTRY, /* dict, key, value */
    STORE_ATTRIBUTE,
    ACTION_KINDS,
} ActionKind;

struct Action {
    ActionKind kind;
    Numbers operands;
};

static inline PyObject *operand(const Replay *self, PyObject *const *values, int number) {
    return number >= 0 ? values[number] : PyTuple_GET_ITEM(self->constants, ~number);
}

static inline PyObject *make_tuple(const Replay *self, PyObject *const *values, PyTypeObject *type,
                                   const int *items, int count) {
    PyObject *tuple = type == &PyTuple_Type ? PyTuple_New(count) : type->tp_alloc(type, count);
    for (int i = 0; tuple && i < count; i++)
        PyTuple_SET_ITEM(tuple, i, Py_NewRef(operand(self, values, items[i])));
    return tuple;
}

static PyObject *store(ActionKind kind, PyObject *owner, PyObject *key, PyObject *value) {
    PyObject *dict = kind == STORE_ENTRY ? Py_NewRef(owner) : PyObject_GenericGetDict(owner, NULL);
    bool stored = dict && PyDict_SetItem(dict, key, value) == 0;
    Py_XDECREF(dict);
    return stored ? Py_NewRef(Py_None) : NULL;
}

static inline PyObject *act(const Replay *self, const Action *action, PyObject *const *values) {
    const int *items = action->operands.items;
    int count = action->operands.count;
#define OPERAND(i) operand(self, values, items[i])
    PyObject *made;
    switch (action->kind) {
    case MAKE_TUPLE:
        return make_tuple(self, values, (PyTypeObject *)OPERAND(0), items + 1, count - 1);
    case MAKE_LIST:
        made = PyList_New(count);
        for (int i = 0; made && i < count; i++)
            PyList_SET_ITEM(made, i, Py_NewRef(OPERAND(i)));
        return made;
    case MAKE_DICT:
        made = PyDict_New();
        for (int i = 0; made && i + 1 < count; i += 2)
            if (PyDict_SetItem(made, OPERAND(i), OPERAND(i + 1)) < 0)
                Py_CLEAR(made);
        return made;
    case MAKE_CALL:
        if ((made = make_tuple(self, values, &PyTuple_Type, items + 1, count - 1)))
            Py_SETREF(made, PyObject_Call(OPERAND(0), made, NULL));
        return made;
    default:
        return store(action->kind, OPERAND(0), OPERAND(1), OPERAND(2));
    }
#undef OPERAND
}

/* Goes on from guards that hold. Leaves the number of values that it owns in `owned`. */
static inline bool run(Replay *self, PyObject **values, int *owned, PyObject **result) {
    int count = self->guards.input_count;
    for (int i = 0; i < self->passed.count; i++)
        values[count++] = Py_NewRef(self->guards.slots[self->passed.items[i]]);
    *owned = count;
    if (UNLIKELY(self->hits == self->native_after)) {
        self->native_after = -1;
        recording_go_native((Recording *)self->recording);
    }
    int outcome = recording_replay((Recording *)self->recording, (Variable *const *)values,
                                   (Variable **)values + count);
    if (UNLIKELY(outcome != REPLAYED)) {
        self->outcome = outcome;
        self->wasted += outcome >= 0;
        return outcome == REPLAY_FAILED;
    }
    self->hits++;
    count += self->result_count;
    int done = 0;
    while (done < self->action_count && (values[count] = act(self, &self->actions[done], values)))
        count++, done++;
    *owned = count;
    if (LIKELY(done == self->action_count))
        *result = Py_NewRef(operand(self, values, self->returned));
    return true;
}

static int count_values(const Replay *self) {
    return self->guards.input_count + self->passed.count + self->result_count + self->action_count;
}

bool replay_call(Replay *self, PyObject *function, PyObject *const *args, Py_ssize_t count,
                 PyObject *keywords, PyObject **result) {
    PyObject *inline_values[INLINE_VALUES], **values = inline_values;
    *result = NULL;
    if (UNLIKELY(count_values(self) > INLINE_VALUES) &&
        !(values = allocate_array(count_values(self), sizeof(PyObject *))))
        return true;
    int owned = 0;
    self->outcome = REPLAYED;
    bool is_done = guards_hold(&self->guards, function, args, count, keywords, values) &&
                   run(self, values, &owned, result);
    while (owned > 0)
        Py_DECREF(values[--owned]);
    if (UNLIKELY(values != inline_values))
        PyMem_Free(values);
    return is_done;
}

/* The type. A replay never changes what it refers to, so it needs no tp_clear. */

/* (kind, operands), where the operands come before `limit`. */
static bool parse_action(const Replay *self, Action *action, PyObject *description, int limit) {
    PyObject *operands;
    int kind;
    if (!PyTuple_Check(description) || !PyArg_ParseTuple(description, "iO", &kind, &operands))
        return fail(PyExc_TypeError, "_Replay: an action is (kind, operands)");
    if (!numbers_parse(&action->operands, operands, -(int)PyTuple_GET_SIZE(self->constants), limit))
        return false;
    action->kind = kind;
    int count = action->operands.count, first = action->operands.items[0];
    bool fits = kind == MAKE_LIST || kind == MAKE_DICT || (kind == MAKE_CALL && count > 0) ||
                ((kind == STORE_ENTRY || kind == STORE_ATTRIBUTE) && count == 3);
    if (kind == MAKE_TUPLE && first < 0) {
        PyObject *type = operand(self, NULL, first);
        fits = PyType_Check(type) && PyType_IsSubtype((PyTypeObject *)type, &PyTuple_Type);
    }
    return fits || fail(PyExc_ValueError, "_Replay: the action %R is malformed", description);
}

static bool parse(Replay *self, PyObject *guards, PyObject *passed, PyObject *actions) {
    PyObject *held = PyList_New(0);
    bool ok = held && guards_parse(&self->guards, guards, held) &&
              (self->held = PyList_AsTuple(held)) &&
              numbers_parse(&self->passed, passed, 0, self->guards.slot_count) &&
              (self->actions = allocate_array(PyTuple_GET_SIZE(actions), sizeof(Action)));
    Py_XDECREF(held);
    const Recording *recording = (Recording *)self->recording;
    if (ok && (recording->input_count != self->guards.input_count ||
               recording->result_count != self->result_count))
        return fail(PyExc_ValueError, "_Replay: the recording has other inputs or results");
    for (int i = 0; ok && i < PyTuple_GET_SIZE(actions); i++) {
        int limit = count_values(self);
        ok = parse_action(self, &self->actions[self->action_count++], PyTuple_GET_ITEM(actions, i),
                          limit);
    }
    return ok && ((self->returned < count_values(self) &&
                   self->returned >= -PyTuple_GET_SIZE(self->constants)) ||
                  fail(PyExc_ValueError, "_Replay: there is no value %d", self->returned));
}

static PyObject *replay_new(PyTypeObject *type, PyObject *args, PyObject *Py_UNUSED(kwargs)) {
    PyObject *recording, *guards, *passed, *constants, *actions, *notes;
    int result_count, returned;
    Py_ssize_t native_after;
    if (!PyArg_ParseTuple(args, "O!O!OiO!O!inO:_Replay", &RecordingType, &recording, &PyTuple_Type,
                          &guards, &passed, &result_count, &PyTuple_Type, &constants, &PyTuple_Type,
                          &actions, &returned, &native_after, &notes))
        return NULL;
    Replay *self = (Replay *)type->tp_alloc(type, 0);
    if (!self)
        return NULL;
    self->recording = Py_NewRef(recording);
    self->constants = Py_NewRef(constants);
    self->notes = Py_NewRef(notes);
    self->result_count = result_count;
    self->returned = returned;
    self->native_after = native_after;
    self->outcome = REPLAYED;
    if (!parse(self, guards, passed, actions))
        Py_CLEAR(self);
    return (PyObject *)self;
}

static int replay_traverse(PyObject *object, visitproc visit, void *arg) {
    Replay *self = (Replay *)object;
    Py_VISIT(self->recording);
    Py_VISIT(self->held);
    Py_VISIT(self->constants);
    Py_VISIT(self->notes);
    return 0;
}

static void replay_dealloc(PyObject *object) {
    Replay *self = (Replay *)object;
    PyObject_GC_UnTrack(object);
    guards_free(&self->guards);
    for (int i = 0; i < self->action_count; i++)
        PyMem_Free(self->actions[i].operands.items);
    PyMem_Free(self->actions);
    PyMem_Free(self->passed.items);
    Py_XDECREF(self->recording);
    Py_XDECREF(self->held);
    Py_XDECREF(self->constants);
    Py_XDECREF(self->notes);
    Py_TYPE(object)->tp_free(object);
}

static PyMemberDef replay_members[] = {
    {"recording", T_OBJECT, offsetof(Replay, recording), READONLY},
    {"notes", T_OBJECT, offsetof(Replay, notes), READONLY},
    {"hits", T_PYSSIZET, offsetof(Replay, hits), READONLY},
    {"wasted", T_PYSSIZET, offsetof(Replay, wasted), READONLY},
    {"outcome", T_INT, offsetof(Replay, outcome), READONLY},
    {"failed_step", T_INT, offsetof(Replay, guards.failed_step), READONLY},
    {"failed_edge", T_INT, offsetof(Replay, guards.failed_edge), READONLY},
    {0},
};

PyTypeObject ReplayType = {
    PyVarObject_HEAD_INIT(NULL, 0).tp_name = "varlib._varext._Replay",
    .tp_doc = "A recording, its guards on Python's state, and how to build its result.",
    .tp_basicsize = sizeof(Replay),
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_GC,
    .tp_new = replay_new,
    .tp_dealloc = replay_dealloc,
    .tp_traverse = replay_traverse,
    .tp_members = replay_members,
};
