/* The out= form, which every op gets the same way: compute the result, then copy it. */
#pragma once

#include "bindings/call/arguments.h"

/* Before the op runs: checks `out`, and lets its dtype stand in for a missing dtype=. */
bool prepare_out(BoundCall *bound, const Signature *signature);

/* After the operands are released, so that `out` can be resized even if it is one of them.
 * Consumes the result. */
PyObject *deliver_out(PyObject *result, PyObject *out);
