/* Watching one call: which lines of Python run, and which C functions they call. */
#pragma once

#include "variable/errors.h"

extern _Thread_local bool is_watching;
extern int watching_threads; /* quicker to read than the flag */

/* False inside a debugger's or profiler's own hook, where Python reports no events. */
bool can_watch(void);

extern PyMethodDef watch_functions[];
