/* The recorder is a Mode that writes each launch on a tape while the function runs as usual.
 *
 * It follows every Variable back to a *buffer*: that of the input which it is an alias of, or of
 * the storage that was made for it. Anything that it cannot repeat makes it *refuse*: it keeps the
 * reason and stops listening. It never raises, and never changes what the function does. */
#pragma once

#include "dispatch/launch.h"
#include "transforms/pointer_map.h"
#include "transforms/recording.h"

/* A buffer, which joins the tape when it is first used. */
typedef struct {
    int32_t on_tape; /* or NONE */
    int32_t value;   /* the outsider that it is, or the insider that takes it over, or NONE */
    int64_t origin;  /* bytes from the start of the storage */
    int64_t nbytes;
    bool is_blank; /* its first contents mean nothing */
} Source;

/* An outsider as it was when the recording began. */
typedef struct {
    const Storage *storage;
    const VersionCounter *counter;
    uint32_t version;
    int64_t offset;
    Py_ssize_t hook_count;
    PyObject *grad_fn, *base; /* strong, so that no other can take the address */
} Before;

typedef struct {
    PyObject_HEAD
    Mode mode;
    Recording *recording; /* in the making */
    PyObject *refusal;    /* (reason, filename, line), or NULL */
    PyObject *generators; /* a tuple of those that it may draw from, besides the default one */
    /* NULL, or a tuple of a group, a key, a group and so on: what a replay reads afresh. */
    PyObject *free_options;
    PyObject *values; /* a list of the real Variables, numbered as in the recording */
    Before *before;   /* for each outsider */
    int32_t before_count;
    Source *sources;
    int32_t source_count;
    PointerMap source_of; /* by Variable, with its storage as the witness */
    PointerMap numbers;   /* a buffer on the tape, by its bits */
    PointerMap value_of;  /* by Variable, and by version counter */
    uint64_t last_older_node;
    Insider *insiders; /* until the recording takes them */
    Setting *settings;
    bool is_listening, has_started, is_running, reads_for_python;
} Recorder;

/* NULL with an exception. `generators` is a tuple. */
Recorder *recorder_new(Variable *const *inputs, Py_ssize_t count, PyObject *generators);

/* These bracket the call, on one thread. */
void recorder_start(Recorder *recorder);
void recorder_stop(Recorder *recorder);

/* A new reference, or NULL, with no exception, if it has refused. A result may be NULL. */
Recording *recorder_finish(Recorder *recorder, Variable *const *results, Py_ssize_t count);

/* For the files that finish a recording. */

/* Keeps the first reason. Returns false. */
bool refuse(Recorder *recorder, const char *reason);

/* Passes on an allocation's success, and refuses if it failed. */
static inline bool allocated(Recorder *recorder, bool succeeded) {
    return succeeded || refuse(recorder, "memory ran out");
}

static inline Variable *recorded_value(const Recorder *recorder, int32_t value) {
    return (Variable *)PyList_GET_ITEM(recorder->values, value);
}

/* Retaining the gradient counts as one. */
Py_ssize_t count_hooks(const Variable *x);

/* An empty list that the collector does not know, and so cannot hand to a program. */
PyObject *hidden_list(void);

/* A copy that lasts as long as the tape. NULL if it has refused. */
void *keep_bytes(Recorder *recorder, const void *bytes, size_t nbytes);
bool keep_object(Recorder *recorder, void *object);
bool describe_form(Recorder *recorder, const Variable *x, Form *form);

/* x's buffer, which holds x's elements on the tape by now. NULL if it has refused. */
Source *source_with_contents(Recorder *recorder, const Variable *x);

/* Makes an insider of a new Variable that covers its storage, which the caller makes an output.
 * Returns its number, or NONE if it has refused. */
int32_t add_storage_owner(Recorder *recorder, Variable *x);

/* Describes the graph behind the insiders that have a history. */
bool record_graph(Recorder *recorder);
