/* The objects through which Python calls ops: one for each form of each name. */
#pragma once

#include "ops/op.h"

/* Adds every form of each definition to the module and to Variable's dict. */
bool register_op(PyObject *module, const OpDefinition *definition, bool escapes);
bool register_ops(PyObject *module, const OpDefinition *const *families, int count, bool escapes);

/* Adds a FUNCTION or a METHOD whose first use imports the module `home`, which must register it.
 * The name is ASCII. */
bool defer_op(PyObject *module, PyObject *name, unsigned form, PyObject *home);

bool callables_init(PyObject *module);
