/* A recording together with its Python side: the guards before it, and the objects to build and
 * the stores to make after it. */
#pragma once

#include "bindings/compile/guards.h"

typedef struct Action Action;

typedef struct {
    PyObject_HEAD
    Guards guards;
    PyObject *recording;
    PyObject *held;      /* a tuple of all that the guards borrow */
    PyObject *constants; /* a tuple */
    PyObject *notes;     /* the policy's */
    Numbers passed;      /* the slots, other than inputs, that the actions use */
    Action *actions;
    int action_count, result_count, returned;
    int score;   /* rises with hits, and falls when a later replay has the hit */
    int outcome; /* of recording_replay when the last miss came from there, or else REPLAYED */
    Py_ssize_t hits, wasted, native_after; /* `wasted` counts runs that failed a guard on a value */
} Replay;

extern PyTypeObject ReplayType;

/* False if a guard failed, and then nothing has changed. Otherwise `result` is the call's, or NULL
 * with an exception. The caller keeps the replay alive. */
bool replay_call(Replay *self, PyObject *function, PyObject *const *args, Py_ssize_t count,
                 PyObject *keywords, PyObject **result);
