/* What varlib.compile returns. */
#pragma once

#include "variable/errors.h"

/* Adds that type to the module, with everything else of this folder that Python uses. */
bool compile_init(PyObject *module);
