/* What varlib.compile returns. It tries its replays, and when all miss it either calls the plain
 * function or asks its policy (varlib/compiler/_policy.py), which may record another. */
#include "bindings/compile/compiled_function.h"

#include <structmember.h>

#include "bindings/compile/fields.h"
#include "bindings/compile/replay.h"
#include "bindings/compile/watch.h"
#include "interop/python_module.h"
#include "transforms/recording.h"
#include "variable/c_stack.h"

#define MOST_SCORE 32

typedef struct {
    PyObject_HEAD
    vectorcallfunc vectorcall;
    PyObject *function, *policy;
    PyObject *replays; /* a list, most useful first. Other threads may edit it during a replay */
    /* For the next `rest` misses the policy is not asked about the signatures in the tuple
     * `settled`, or about any if that is None. */
    PyObject *settled;
    Py_ssize_t rest, replayed, eager;
    PyObject *dict, *weakrefs;
} Compiled;

static PyTypeObject CompiledType;

/* A rough digest of the arguments. It only decides when to try recording. */
static long signature_of(PyObject *const *args, Py_ssize_t count) {
    uint64_t hash = count;
#define MIX(number) (hash = (hash ^ (uint64_t)(number)) * 0x9e3779b97f4a7c15 + (hash >> 32))
    for (Py_ssize_t i = 0; i < count; i++) {
        PyObject *arg = args[i];
        MIX((uintptr_t)Py_TYPE(arg));
        if (PyBool_Check(arg) || PyUnicode_CheckExact(arg)) {
            MIX(PyObject_Hash(arg));
        } else if (is_variable(arg)) {
            const Variable *x = (Variable *)arg;
            MIX(x->numel << 16 | x->ndim << 8 | x->dtype << 1 | !!(x->flags & REQUIRES_GRAD));
        }
    }
#undef MIX
    return (long)(hash >> 34);
}

static bool is_settled(const Compiled *self, PyObject *const *args, Py_ssize_t count) {
    if (self->rest <= 0 || !self->settled || !PyTuple_Check(self->settled))
        return self->rest > 0;
    long signature = signature_of(args, count);
    for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(self->settled); i++) {
        PyObject *item = PyTuple_GET_ITEM(self->settled, i);
        int overflow;
        if (PyLong_CheckExact(item) && PyLong_AsLongAndOverflow(item, &overflow) == signature)
            return true;
    }
    return false;
}

static PyObject *ask_policy(Compiled *self, PyObject *const *args, Py_ssize_t count,
                            PyObject *keywords, Py_ssize_t total) {
    PyObject *positional, *named;
    if (!pack_arguments(args, count, keywords, &positional, &named))
        return NULL;
    PyObject *result = PyObject_CallMethod(self->policy, "miss", "OOOl", self, positional, named,
                                           signature_of(args, total));
    Py_DECREF(positional);
    Py_DECREF(named);
    return result;
}

static OUT_OF_LINE PyObject *miss(Compiled *self, PyObject *const *args, size_t nargsf,
                                  PyObject *keywords) {
    Py_ssize_t count = PyVectorcall_NARGS(nargsf);
    Py_ssize_t total = count + (keywords ? PyTuple_GET_SIZE(keywords) : 0);
    if (!check_c_stack())
        return NULL;
    self->eager++;
    if (is_settled(self, args, total))
        self->rest--;
    else if (!is_any_mode_on() && !(watching_threads && is_watching) && can_watch())
        return ask_policy(self, args, count, keywords, total);
    return PyObject_Vectorcall(self->function, args, nargsf, keywords);
}

/* Moves a replay ahead of one that has lately missed more often. */
static OUT_OF_LINE void promote(PyObject *replays, Py_ssize_t index, Replay *replay) {
    if (index >= PyList_GET_SIZE(replays) || PyList_GET_ITEM(replays, index) != (PyObject *)replay)
        return;
    Replay *before = (Replay *)PyList_GET_ITEM(replays, index - 1);
    if (Py_IS_TYPE(before, &ReplayType) && (before->score -= before->score > 0) < replay->score) {
        PyList_SET_ITEM(replays, index - 1, (PyObject *)replay);
        PyList_SET_ITEM(replays, index, (PyObject *)before);
    }
}

static PyObject *compiled_call(PyObject *object, PyObject *const *args, size_t nargsf,
                               PyObject *keywords) {
    Compiled *self = (Compiled *)object;
    if (UNLIKELY(keywords) && !PyTuple_GET_SIZE(keywords))
        keywords = NULL;
    /* Within a watched call it is inlined, so that the watcher sees what it depends on. */
    if (UNLIKELY(watching_threads) && is_watching)
        return miss(self, args, nargsf, keywords);
    for (Py_ssize_t i = 0; i < PyList_GET_SIZE(self->replays); i++) {
        Replay *replay = (Replay *)PyList_GET_ITEM(self->replays, i);
        if (UNLIKELY(!Py_IS_TYPE(replay, &ReplayType)))
            continue;
        PyObject *result;
        Py_INCREF(replay);
        bool is_done = replay_call(replay, self->function, args, PyVectorcall_NARGS(nargsf),
                                   keywords, &result);
        replay->score += is_done && replay->score < MOST_SCORE;
        if (UNLIKELY(i > 0) && is_done)
            promote(self->replays, i, replay);
        Py_DECREF(replay);
        if (LIKELY(is_done)) {
            self->replayed++;
            return result;
        }
    }
    return miss(self, args, nargsf, keywords);
}

static PyObject *compiled_new(PyTypeObject *type, PyObject *args, PyObject *Py_UNUSED(kwargs)) {
    PyObject *function, *policy;
    if (!PyArg_ParseTuple(args, "OO:CompiledFunction", &function, &policy))
        return NULL;
    Compiled *self = (Compiled *)type->tp_alloc(type, 0);
    if (!self)
        return NULL;
    self->vectorcall = compiled_call;
    self->function = Py_NewRef(function);
    self->policy = Py_NewRef(policy);
    if (!(self->replays = PyList_New(0)))
        Py_CLEAR(self);
    return (PyObject *)self;
}

static int compiled_traverse(PyObject *object, visitproc visit, void *arg) {
    Compiled *self = (Compiled *)object;
    Py_VISIT(self->function);
    Py_VISIT(self->policy);
    Py_VISIT(self->replays);
    Py_VISIT(self->settled);
    Py_VISIT(self->dict);
    return 0;
}

/* The other fields never change, so any cycle through them also passes through something that the
 * collector can clear. */
static int compiled_clear(PyObject *object) {
    Py_CLEAR(((Compiled *)object)->settled);
    Py_CLEAR(((Compiled *)object)->dict);
    return 0;
}

static void compiled_dealloc(PyObject *object) {
    Compiled *self = (Compiled *)object;
    PyObject_GC_UnTrack(object);
    if (self->weakrefs)
        PyObject_ClearWeakRefs(object);
    compiled_clear(object);
    Py_XDECREF(self->function);
    Py_XDECREF(self->policy);
    Py_XDECREF(self->replays);
    Py_TYPE(object)->tp_free(object);
}

/* It becomes a method where the plain function would. */
static PyObject *compiled_get(PyObject *self, PyObject *instance, PyObject *Py_UNUSED(type)) {
    PyObject *function = self;
    while (Py_IS_TYPE(function, &CompiledType))
        function = ((Compiled *)function)->function;
    bool binds = PyType_HasFeature(Py_TYPE(function), Py_TPFLAGS_METHOD_DESCRIPTOR);
    return binds && instance && instance != Py_None ? PyMethod_New(self, instance)
                                                    : Py_NewRef(self);
}

static PyObject *compiled_repr(PyObject *self) {
    return PyUnicode_FromFormat("<compiled %R>", ((Compiled *)self)->function);
}

static PyObject *compiled_reduce(PyObject *self, PyObject *Py_UNUSED(ignored)) {
    return PyObject_CallMethod(((Compiled *)self)->policy, "reduce", "(O)", self);
}

static PyObject *get_twin(PyObject *self, void *Py_UNUSED(closure)) {
    return PyObject_CallMethod(((Compiled *)self)->policy, "twin", "(O)", self);
}

static PyMemberDef compiled_members[] = {
    {"_function", T_OBJECT, offsetof(Compiled, function), READONLY},
    {"_policy", T_OBJECT, offsetof(Compiled, policy), READONLY},
    {"_replays", T_OBJECT, offsetof(Compiled, replays), READONLY},
    {"_settled", T_OBJECT, offsetof(Compiled, settled)},
    {"_rest", T_PYSSIZET, offsetof(Compiled, rest)},
    {"_replayed", T_PYSSIZET, offsetof(Compiled, replayed)},
    {"_eager", T_PYSSIZET, offsetof(Compiled, eager)},
    {0},
};

static PyTypeObject CompiledType = {
    PyVarObject_HEAD_INIT(NULL, 0).tp_name = "varlib._varext._CompiledFunction",
    .tp_doc = "A function that replays its recorded calls. varlib.compile makes one.",
    .tp_basicsize = sizeof(Compiled),
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_GC | Py_TPFLAGS_HAVE_VECTORCALL,
    .tp_vectorcall_offset = offsetof(Compiled, vectorcall),
    .tp_dictoffset = offsetof(Compiled, dict),
    .tp_weaklistoffset = offsetof(Compiled, weakrefs),
    .tp_new = compiled_new,
    .tp_call = PyVectorcall_Call,
    .tp_dealloc = compiled_dealloc,
    .tp_traverse = compiled_traverse,
    .tp_clear = compiled_clear,
    .tp_descr_get = compiled_get,
    .tp_repr = compiled_repr,
    .tp_members = compiled_members,
    .tp_methods = (PyMethodDef[]){{"__reduce__", compiled_reduce, METH_NOARGS, NULL}, {0}},
    .tp_getset = (PyGetSetDef[]){{"__dict__", PyObject_GenericGetDict, PyObject_GenericSetDict},
                                 {"_twin", get_twin},
                                 {0}},
};

bool compile_init(PyObject *module) {
    return PyModule_AddType(module, &CompiledType) == 0 &&
           PyModule_AddType(module, &ReplayType) == 0 &&
           PyModule_AddFunctions(module, watch_functions) == 0 && fields_init(module);
}
