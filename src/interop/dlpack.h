/* Variables into DLPack capsules, and out of them. */
#pragma once

#include "variable/variable.h"

#include "interop/dlpack_abi.h"

/* The two directions of the one mapping between devices. Each raises BufferError for a device that
 * the other side lacks. */
bool device_to_dlpack(Device device, DLDevice *result);
bool device_from_dlpack(DLDevice device, Device *result);

/* A capsule with write access to a locked Variable's elements, on the terms of begin_export. Only a
 * versioned capsule can carry the flags. */
PyObject *dlpack_export(Variable *variable, bool versioned, uint64_t flags);

/* Consumes a capsule, on the terms of variable_borrow. One that is refused stays unconsumed. */
Variable *dlpack_import(PyObject *capsule, bool may_copy);
