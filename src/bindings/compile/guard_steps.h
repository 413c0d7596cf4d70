/* The insides of guards, which guards_parse.c makes and guards.c checks. */
#pragma once

#include "bindings/compile/guards.h"

#define NO_VERSION UINT64_MAX

/* What an edge expects, where it is not a slot. As in varlib/compiler/_steps.py. */
enum { EXPECT_CONSTANT = -1, EXPECT_ANY = -2, EXPECT_FLOAT = -3 };

struct Expectation {
    int slot;
    bool is_tensor;
    PyObject *constant; /* NULL if the value must be absent; or whatever is now in the slot */
    PyObject *key;      /* for READ_KEYS */
    Py_ssize_t place; /* where the key was last seen; a field's offset, or ~i for closure cell i */
};

struct GuardStep {
    ReadKind kind;
    int slot, count;
    PyTypeObject *type;
    PyObject *pinned; /* what its slot starts with */
    uint64_t version; /* at which the step last passed */
    PyObject *dict;   /* the last that READ_ATTRIBUTES found; only its address may be used */
    Expectation *edges;
};
