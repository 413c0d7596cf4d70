/* The trace and profile hooks serve here, since every supported Python has them for one thread.
 * Each distinct event is noted once. No note refers to an argument or to the object of a method,
 * so the call frees what it would have freed unwatched. */
#include "bindings/compile/watch.h"

/* A longer call goes on unwatched, with the collector running again. */
#define MOST_EVENTS 2000000

_Thread_local bool is_watching;
int watching_threads;
static bool collector_is_paused;

/* The notes keep these objects alive, so no address is used twice. */
typedef struct {
    const void *code, *globals, *method, *owner;
    intptr_t line;
} Event;

typedef struct {
    Py_tracefunc function;
    PyObject *argument;
} Hook;

typedef struct {
    PyObject *notes;
    Event *seen; /* a hash table, at most half full */
    size_t capacity;
    long events;
    bool saw_exception, is_complete;
    Hook trace, profile; /* those to put back */
} Watch;

static _Thread_local Watch *current;

bool can_watch(void) {
    return !PyThreadState_Get()->tracing;
}

static Event *place_for(Event *table, size_t capacity, const Event *event) {
    uint64_t hash = (uintptr_t)event->code + (uintptr_t)event->method + event->line;
    for (size_t i = hash * 0x9e3779b97f4a7c15 >> 32;; i++) {
        Event *place = &table[i & (capacity - 1)];
        if (!place->code || memcmp(place, event, sizeof *event) == 0)
            return place;
    }
}

static bool make_room(Watch *watch) {
    if (2 * (size_t)PyList_GET_SIZE(watch->notes) < watch->capacity)
        return true;
    size_t capacity = watch->capacity ? 4 * watch->capacity : 256;
    Event *table = PyMem_Calloc(capacity, sizeof(Event));
    if (!table)
        return false;
    for (size_t i = 0; i < watch->capacity; i++)
        if (watch->seen[i].code)
            *place_for(table, capacity, &watch->seen[i]) = watch->seen[i];
    PyMem_Free(watch->seen);
    watch->seen = table;
    watch->capacity = capacity;
    return true;
}

/* The module of a function, or the class of a method. */
static PyObject *owner_of(PyCFunctionObject *function) {
    PyObject *self = function->m_self;
    if (!self)
        return Py_None;
    return PyModule_Check(self) || PyType_Check(self) ? self : (PyObject *)Py_TYPE(self);
}

static bool note(Watch *watch, PyFrameObject *frame, PyCFunctionObject *callee) {
    if (!make_room(watch))
        return false;
    PyObject *code = (PyObject *)PyFrame_GetCode(frame), *globals = PyFrame_GetGlobals(frame);
    PyObject *owner = callee ? owner_of(callee) : Py_None;
    int line = PyFrame_GetLineNumber(frame);
    Event event = {code, globals, callee ? callee->m_ml : NULL, owner, line};
    Event *place = place_for(watch->seen, watch->capacity, &event);
    bool ok = true;
    if (!place->code) {
        PyObject *entry = Py_BuildValue("OONizO", code, globals, PyFrame_GetBuiltins(frame), line,
                                        callee ? callee->m_ml->ml_name : NULL, owner);
        if ((ok = entry && PyList_Append(watch->notes, entry) == 0))
            *place = event;
        Py_XDECREF(entry);
    }
    Py_DECREF(code);
    Py_DECREF(globals);
    return ok;
}

static PyObject *resume_collector(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(ignored)) {
    if (collector_is_paused)
        PyGC_Enable();
    collector_is_paused = false;
    Py_RETURN_NONE;
}

static int on_event(PyObject *Py_UNUSED(unused), PyFrameObject *frame, int what, PyObject *arg) {
    Watch *watch = current;
    if (!watch || !watch->is_complete)
        return 0;
    watch->saw_exception |= what == PyTrace_EXCEPTION;
    bool calls_c = what == PyTrace_C_CALL && PyCFunction_Check(arg);
    if (!calls_c && what != PyTrace_LINE && what != PyTrace_CALL)
        return 0;
    if (++watch->events > MOST_EVENTS ||
        !note(watch, frame, calls_c ? (PyCFunctionObject *)arg : NULL)) {
        PyErr_Clear(); /* the function itself has done nothing wrong */
        watch->is_complete = false;
        Py_DECREF(resume_collector(NULL, NULL));
    }
    return 0;
}

static void start(Watch *watch) {
    PyThreadState *thread = PyThreadState_Get();
    watch->trace = (Hook){thread->c_tracefunc, Py_XNewRef(thread->c_traceobj)};
    watch->profile = (Hook){thread->c_profilefunc, Py_XNewRef(thread->c_profileobj)};
    PyEval_SetTrace(on_event, NULL);
    PyEval_SetProfile(on_event, NULL);
    collector_is_paused |= PyGC_Disable(); /* its finalizers would pass for the function's doing */
    current = watch;
    is_watching = true;
    watching_threads++;
}

/* A hook that the function has set, as breakpoint() does, stays. */
static void stop(Watch *watch) {
    PyThreadState *thread = PyThreadState_Get();
    PyObject *type, *value, *traceback;
    PyErr_Fetch(&type, &value, &traceback);
    watching_threads--;
    is_watching = false;
    current = NULL;
    watch->is_complete &= thread->c_tracefunc == on_event && thread->c_profilefunc == on_event;
    if (thread->c_tracefunc == on_event)
        PyEval_SetTrace(watch->trace.function, watch->trace.argument);
    if (thread->c_profilefunc == on_event)
        PyEval_SetProfile(watch->profile.function, watch->profile.argument);
    Py_XDECREF(watch->trace.argument);
    Py_XDECREF(watch->profile.argument);
    Py_DECREF(resume_collector(NULL, NULL));
    PyErr_Restore(type, value, traceback);
}

static PyObject *watched_call(PyObject *Py_UNUSED(module), PyObject *arguments) {
    PyObject *function, *args, *kwargs, *notes;
    if (!PyArg_ParseTuple(arguments, "OO!O!:_watched_call", &function, &PyTuple_Type, &args,
                          &PyDict_Type, &kwargs))
        return NULL;
    if (is_watching)
        return PyErr_Format(PyExc_RuntimeError, "_watched_call: a call is being watched already");
    if (!(notes = PyList_New(0)))
        return NULL;
    Watch watch = {notes, .is_complete = can_watch()};
    start(&watch);
    PyObject *result = PyObject_Call(function, args, kwargs);
    stop(&watch);
    PyMem_Free(watch.seen);
    PyObject *outcome = result ? PyTuple_Pack(3, result, watch.is_complete ? notes : Py_None,
                                              watch.saw_exception ? Py_True : Py_False)
                               : NULL;
    Py_XDECREF(result);
    Py_DECREF(notes);
    return outcome;
}

PyMethodDef watch_functions[] = {
    {"_watched_call", watched_call, METH_VARARGS,
     "_watched_call(function, args, kwargs, /)\n--\n\n"
     "The result, the events or None if some were missed, and whether anything raised. An event is "
     "(code, globals, builtins, line, name, owner), where the last two are a C function's or "
     "None."},
    {"_resume_collector", resume_collector, METH_NOARGS,
     "_resume_collector()\n--\n\nUndoes a watched call's pause, for the child of a fork."},
    {0},
};
