/* The lifetimes of Recorder and Recording, and what Python sees of them. */
#include "transforms/recorder.h"

#include "variable/generator_object.h"
#include "variable/limits.h"

/* A new tuple whose items all have the type. */
static PyObject *tuple_of(PyTypeObject *type, PyObject *sequence) {
    PyObject *tuple = tuple_from_iterable(sequence);
    for (Py_ssize_t i = 0; tuple && i < PyTuple_GET_SIZE(tuple); i++)
        if (!PyObject_TypeCheck(PyTuple_GET_ITEM(tuple, i), type))
            Py_SETREF(tuple, PyErr_Format(PyExc_TypeError, "expected a %s, not %s", type->tp_name,
                                          Py_TYPE(PyTuple_GET_ITEM(tuple, i))->tp_name));
    return tuple;
}

static Variable **variables_in(PyObject *tuple) {
    return (Variable **)PySequence_Fast_ITEMS(tuple);
}

/* For a hidden_list. */
static int visit_items(PyObject *list, visitproc visit, void *arg) {
    for (Py_ssize_t i = 0; list && i < PyList_GET_SIZE(list); i++)
        Py_VISIT(PyList_GET_ITEM(list, i));
    return 0;
}

/* Recorder. */

static PyObject *recorder_construct(PyTypeObject *Py_UNUSED(type), PyObject *args,
                                    PyObject *keywords) {
    PyObject *tensors, *generators, *free_options = NULL;
    if (!PyArg_ParseTupleAndKeywords(args, keywords, "OO|O!:_Recorder",
                                     (char *[]){"tensors", "generators", "free_options", NULL},
                                     &tensors, &generators, &PyTuple_Type, &free_options) ||
        !(tensors = tuple_of(&VariableType, tensors)))
        return NULL;
    generators = tuple_of(&GeneratorType, generators);
    Recorder *self =
        generators ? recorder_new(variables_in(tensors), PyTuple_GET_SIZE(tensors), generators)
                   : NULL;
    if (self)
        self->free_options = Py_XNewRef(free_options);
    Py_DECREF(tensors);
    Py_XDECREF(generators);
    return (PyObject *)self;
}

static PyObject *enter(PyObject *self, PyObject *Py_UNUSED(ignored)) {
    recorder_start((Recorder *)self);
    return Py_NewRef(self);
}

static PyObject *leave(PyObject *self, PyObject *Py_UNUSED(arguments)) {
    recorder_stop((Recorder *)self);
    Py_RETURN_NONE;
}

static PyObject *finish(PyObject *self, PyObject *sequence) {
    PyObject *results = tuple_of(&VariableType, sequence);
    if (!results)
        return NULL;
    Recording *recording =
        recorder_finish((Recorder *)self, variables_in(results), PyTuple_GET_SIZE(results));
    Py_DECREF(results);
    return recording ? (PyObject *)recording : Py_NewRef(Py_None);
}

static PyObject *get_refusal(PyObject *object, void *Py_UNUSED(closure)) {
    const Recorder *self = (Recorder *)object;
    if (self->refusal || self->is_listening || self->recording->is_finished)
        return Py_NewRef(self->refusal ? self->refusal : Py_None);
    return Py_BuildValue("(sOi)", "memory ran out", Py_None, 0);
}

/* It lets go only when it dies. A cycle through it also passes through a Variable's attributes. */
static int recorder_traverse(PyObject *object, visitproc visit, void *arg) {
    const Recorder *self = (Recorder *)object;
    for (int32_t i = 0; i < self->before_count; i++) {
        Py_VISIT(self->before[i].grad_fn);
        Py_VISIT(self->before[i].base);
    }
    Py_VISIT(self->recording);
    Py_VISIT(self->free_options);
    return visit_items(self->values, visit, arg);
}

static void recorder_dealloc(PyObject *object) {
    Recorder *self = (Recorder *)object;
    PyObject_GC_UnTrack(self);
    for (int32_t i = 0; i < self->before_count; i++) {
        Py_XDECREF(self->before[i].grad_fn);
        Py_XDECREF(self->before[i].base);
    }
    Py_XDECREF(self->recording);
    Py_XDECREF(self->refusal);
    Py_XDECREF(self->generators);
    Py_XDECREF(self->free_options);
    Py_XDECREF(self->values);
    PyMem_Free(self->before);
    PyMem_Free(self->sources);
    PyMem_Free(self->insiders);
    PyMem_Free(self->settings);
    map_release(&self->source_of);
    map_release(&self->numbers);
    map_release(&self->value_of);
    Py_TYPE(self)->tp_free(self);
}

PyTypeObject RecorderType = {
    PyVarObject_HEAD_INIT(NULL, 0).tp_name = "varlib._varext._Recorder",
    .tp_doc =
        "_Recorder(tensors, generators, free_options=())\n--\n\nRecords the kernels that run in "
        "its block.",
    .tp_basicsize = sizeof(Recorder),
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_GC,
    .tp_new = recorder_construct,
    .tp_dealloc = recorder_dealloc,
    .tp_traverse = recorder_traverse,
    .tp_methods = (PyMethodDef[]){{"__enter__", enter, METH_NOARGS, NULL},
                                  {"__exit__", leave, METH_VARARGS, NULL},
                                  {"finish", finish, METH_O,
                                   "finish($self, results, /)\n--\n\nThe recording, or None."},
                                  {0}},
    .tp_getset =
        (PyGetSetDef[]){{"refusal", get_refusal, .doc = "(reason, filename, line), or None."}, {0}},
};

/* Recording. */

static PyObject *replay(PyObject *object, PyObject *sequence) {
    Recording *self = (Recording *)object;
    PyObject *inputs = tuple_of(&VariableType, sequence);
    if (inputs && PyTuple_GET_SIZE(inputs) != self->input_count)
        Py_SETREF(inputs, PyErr_Format(PyExc_ValueError, "replay: expected %d tensors, not %zd",
                                       self->input_count, PyTuple_GET_SIZE(inputs)));
    Variable **made = inputs ? PyMem_New(Variable *, self->result_count) : NULL;
    const int outcome = made     ? recording_replay(self, variables_in(inputs), made)
                        : inputs ? (PyErr_NoMemory(), REPLAY_FAILED)
                                 : REPLAY_FAILED;
    PyObject *results = outcome == REPLAYED        ? PyTuple_New(self->result_count)
                        : outcome == REPLAY_FAILED ? NULL
                                                   : Py_NewRef(Py_None);
    for (int32_t i = 0; outcome == REPLAYED && i < self->result_count; i++) {
        if (results)
            PyTuple_SET_ITEM(results, i, made[i] ? (PyObject *)made[i] : Py_NewRef(Py_None));
        else
            Py_XDECREF(made[i]);
    }
    PyMem_Free(made);
    Py_XDECREF(inputs);
    return results;
}

static PyObject *go_native(PyObject *self, PyObject *Py_UNUSED(ignored)) {
    return PyBool_FromLong(recording_go_native((Recording *)self));
}

static PyObject *describe(PyObject *object, PyObject *Py_UNUSED(ignored)) {
    const Recording *self = (Recording *)object;
    const TapeSize size = self->is_finished ? tape_size(self->tape) : (TapeSize){0};
    return Py_BuildValue("{sLsLsLsOsN}", "steps", (long long)size.steps, "scalar_ops",
                         (long long)size.scalar_ops, "nbytes", (long long)size.nbytes, "is_native",
                         size.is_native ? Py_True : Py_False, "value_guards",
                         self->guards ? PyList_GetSlice(self->guards, 0, PY_SSIZE_T_MAX)
                                      : PyList_New(0));
}

/* It needs no tp_clear: a cycle through it passes through a dict or a class. */
static int recording_traverse(PyObject *self, visitproc visit, void *arg) {
    return visit_items(((Recording *)self)->references, visit, arg);
}

static void recording_dealloc(PyObject *object) {
    Recording *self = (Recording *)object;
    PyObject_GC_UnTrack(self);
    if (self->tape)
        tape_free(self->tape);
    Py_XDECREF(self->references);
    Py_XDECREF(self->guards);
    Py_TYPE(self)->tp_free(self);
}

PyTypeObject RecordingType = {
    PyVarObject_HEAD_INIT(NULL, 0).tp_name = "varlib._varext._Recording",
    .tp_doc = "What one call did to tensors, which can be repeated for others like them.",
    .tp_basicsize = sizeof(Recording),
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_GC | Py_TPFLAGS_DISALLOW_INSTANTIATION,
    .tp_dealloc = recording_dealloc,
    .tp_traverse = recording_traverse,
    .tp_methods =
        (PyMethodDef[]){
            {"replay", replay, METH_O,
             "replay($self, tensors, /)\n--\n\nThe results, or None if a guard has failed."},
            {"go_native", go_native, METH_NOARGS,
             "go_native($self)\n--\n\nMakes machine code, and says whether it could."},
            {"describe", describe, METH_NOARGS, "describe($self)\n--\n\nIts size and its guards."},
            {0}},
};
