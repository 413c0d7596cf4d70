/* Telling varlib's own Python code from its caller's, for messages. */
#pragma once

#include "variable/errors.h"

bool is_own_frame(PyFrameObject *frame);

/* The qualified name of the innermost public function, among varlib's own that are running on top
 * of the stack. NULL if there is none, perhaps with an exception that is to be ignored. Its UTF-8
 * is cached, so asking for that cannot fail. */
PyObject *public_caller(void);
