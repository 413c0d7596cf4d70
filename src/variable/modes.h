/* The rare modes: inference, anomaly detection and hooks on saved values.
 *
 * Reading a thread's own variable costs a call, so the hot paths look only at a count for the whole
 * process, which is zero while no thread is in such a mode. */
#pragma once

#include "variable/errors.h"

#include "base/compiler.h"

extern int threads_in_inference_mode;
extern _Thread_local bool inference_mode_on;

static inline bool in_inference_mode(void) {
    return UNLIKELY(threads_in_inference_mode) && inference_mode_on;
}

/* Set for a backward pass that stands in for forward mode, and so skips whatever edits gradients
 * without changing the function: hooks, and the options of `embedding`. */
extern _Thread_local bool imitating_forward_mode;

/* Anomaly detection, which is for the whole process, counts once, and so does each thread with
 * hooks or in a function that forward mode differentiates. */
extern int active_modes;

/* The list that collects this thread's new nodes during a watched op (see autograd/watch.h), or
 * NULL. Borrowed. */
extern _Thread_local PyObject *new_nodes;
