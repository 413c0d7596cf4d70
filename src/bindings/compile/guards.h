/* Guards on a call's arguments and on the Python state that it reaches. */
#pragma once

#include "variable/variable.h"

/* How a step reads its object. As in varlib/compiler/_steps.py. */
typedef enum {
    READ_ARGUMENTS,  /* of the call, after the function itself */
    READ_FIELDS,     /* pointers in the object's struct */
    READ_ITEMS,      /* of a list or a tuple */
    READ_ITERATED,   /* the members of a set, or the keys of an OrderedDict, in their order */
    READ_ENTRIES,    /* all keys of a dict, then all its values */
    READ_ATTRIBUTES, /* the entries of an instance's __dict__ */
    READ_LOCALS,     /* those of a thread-local object */
    READ_CLASS,      /* those of a class, and then its MRO */
    READ_KEYS,       /* the values of some keys of a namespace */
    READ_CALLED,     /* the number that a C function returns */
    READ_BYTES,      /* the layout and contents of an array */
    READ_KINDS,
} ReadKind;

typedef struct Expectation Expectation;
typedef struct GuardStep GuardStep;

typedef struct {
    int slot;
    bool has_attributes;
    PyTypeObject *type;
} TensorGuard;

typedef struct {
    int count;
    int *items;
} Numbers;

typedef struct {
    PyObject **slots; /* borrowed, and valid only from a check that passes until Python code runs */
    GuardStep *steps, *namespaces, *others; /* the last two point among the steps */
    TensorGuard *inputs;
    int slot_count, step_count, input_count;
    Numbers same;     /* pairs of slots that hold one object */
    Numbers distinct; /* slots that all hold different objects, none of them a tensor */
    bool allocates, objects_moved;
    PyObject *keywords;           /* or NULL */
    int failed_step, failed_edge; /* of the last check that failed; the step is -1 for aliasing */
} Guards;

/* Whatever the guards borrow is appended to the list `held`. They must be freed even on failure. */
bool guards_parse(Guards *guards, PyObject *description, PyObject *held);
void guards_free(Guards *guards);

/* Runs no Python code and raises nothing. If true, `inputs` has new references to the tensors. */
bool guards_hold(Guards *guards, PyObject *function, PyObject *const *args, Py_ssize_t count,
                 PyObject *keywords, PyObject **inputs);

/* Reads a tuple of ints, each at least `least` and less than `limit`. */
bool numbers_parse(Numbers *numbers, PyObject *tuple, int least, int limit);

/* Zeroed memory for PyMem_Free, or NULL with an exception. */
void *allocate_array(Py_ssize_t count, size_t size);
