/* Limits on how many Python objects one call makes or visits. docs/limits.md lists them.
 *
 * An empty, expanded or meta Variable, a range, or a few shared lists can stand for any number of
 * things and take no memory, so running out of memory cannot be relied on to end a loop. */
#pragma once

#include "variable/errors.h"

#include "base/compiler.h"

#define MAX_PIECES ((int64_t)1 << 28)
#define MAX_NESTED_ITEMS ((int64_t)1 << 32)
#define MAX_ITERATED_ITEMS ((int64_t)1 << 22)

/* Lets Ctrl-C stop a loop, which passes its count of rounds. A signal's handler is Python code. */
static inline bool heed_signals(int64_t round) {
    return LIKELY((round + 1) % 4096 != 0) || PyErr_CheckSignals() == 0;
}

/* For an op that returns a tuple of so many Variables. */
static inline bool check_piece_count(int64_t count) {
    return count <= MAX_PIECES ||
           fail(PyExc_RuntimeError, "cannot make %lld pieces; the limit is %lld", (long long)count,
                (long long)MAX_PIECES);
}

/* As tuple(iterable), but it gives up on one that seems endless. A list or tuple has no limit. */
PyObject *tuple_from_iterable(PyObject *iterable);
