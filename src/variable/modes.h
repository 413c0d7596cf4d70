/* The rare modes: inference, anomaly detection, hooks on saved values, recording and forward mode.
 *
 * A thread in any of them adds to active_modes, and so do anomaly detection and vmap's batches,
 * which are for the whole process. Inference mode, a Mode and the batches add to storage_watchers.
 */
#pragma once

#include "variable/errors.h"

#include "base/compiler.h"
#include "base/mode_counts.h"

extern _Thread_local bool inference_mode_on;

static inline bool in_inference_mode(void) {
    return UNLIKELY(storage_watchers) && inference_mode_on;
}

/* The list that collects this thread's new nodes during a watched op (see autograd/watch.h), or
 * NULL. Borrowed. */
extern _Thread_local PyObject *new_nodes;

typedef struct Launch Launch;
typedef struct Node Node;
typedef struct Primitive Primitive;
typedef struct Variable Variable;

/* A Mode takes over every op and every kernel of one thread, and hears of whatever else could make
 * one call differ from the next. The first two usually end in apply_plain and launch_plain. The
 * rest neither raise nor run Python code. */
typedef struct {
    void *(*apply)(const Primitive *op, Variable *const *in, Py_ssize_t count, const void *params);
    bool (*launch)(const Launch *call);
    /* x is new, or has new data. That is `original`'s, or x's own, or with NULL from elsewhere. */
    void (*made)(const Variable *x, const Variable *original);
    void (*moved)(const Variable *x,
                  const Variable *donor);             /* its storage takes that one's bytes */
    void (*blank)(const Variable *x);                 /* its elements are left uninitialized */
    void (*read)(const Variable *x, bool only_truth); /* the host looks at its elements */
    int32_t (*rate)(PyObject *group, PyObject *key);  /* gives the token for a learning rate */
    /* A backward pass starts, for the gradients along these Edges or along all. Then it runs nodes.
     */
    void (*backward)(const void *targets, Py_ssize_t count);
    void (*node)(Node *node);
    void (*escape)(const char *what); /* something is used that no Mode can follow */
} Mode;

/* NULL unless active_modes counts it. */
extern _Thread_local const Mode *current_mode;

/* Returns the previous one. Either may be NULL. */
const Mode *swap_mode(const Mode *mode);

static inline bool has_mode(void) {
    return UNLIKELY(active_modes) && current_mode;
}

#define TELL_MODE(event, ...) (has_mode() ? current_mode->event(__VA_ARGS__) : (void)0)

/* warn(category, format, ...) is false if warnings are errors. A replay would not repeat it. */
#define warn(category, ...) \
    (TELL_MODE(escape, "something that warns"), PyErr_WarnFormat(category, 1, __VA_ARGS__) == 0)
