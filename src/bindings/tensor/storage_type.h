/* varlib.Storage: what Python sees of a Storage. */
#pragma once

#include "variable/memory.h"

typedef struct {
    PyObject_HEAD
    Storage *storage;
    /* Set on unpickling bytes of the other order. The first Variable over them knows the width of
     * the elements, and swaps them. */
    bool awaits_byte_swap;
    PyObject *key; /* in the table of wrappers */
    PyObject *weakrefs;
} StorageObject;

extern PyTypeObject StorageType;

/* The one object that stands for the Storage, so that pickle and deepcopy see aliases as the same.
 * Consumes the reference, which may be NULL. */
PyObject *storage_object(Storage *storage);

/* pickling.c */
PyObject *storage_reduce_ex(PyObject *self, PyObject *protocol);
