/* The objects through which Python calls ops: one for each form of each name. */
#pragma once

#include "ops/op.h"

/* Beside the flags of ops/op.h: the op reads or changes the state of the process. */
enum { ESCAPES = 1 << 16 };

/* Adds every form of each definition to the module and to Variable's dict. `shared` are flags that
 * they have besides their own. */
bool register_op(PyObject *module, const OpDefinition *definition, unsigned shared);
bool register_ops(PyObject *module, const OpDefinition *const *families, int count,
                  unsigned shared);

/* Adds a FUNCTION or a METHOD whose first use imports the module `home`, which must register it.
 * The name is ASCII. */
bool defer_op(PyObject *module, PyObject *name, unsigned form, PyObject *home);

bool callables_init(PyObject *module);
