/* The interpreters that the extension can be loaded into.
 *
 * Its types, pools and allocators belong to the process. They hold objects of one interpreter, and
 * rely on that interpreter's GIL. Both checks raise ImportError. */
#pragma once

#include "variable/errors.h"

/* Refuses a subinterpreter, and a Python that was finalized and started again after an import. */
bool check_interpreter(void);

/* Refuses a free-threaded Python that was told to keep the GIL off. Any other turns it on once the
 * module has been created, so this check must come later than that. */
bool check_gil_is_enabled(void);

/* Call it before the first Python object is stored in a static variable. */
void claim_interpreter(void);
