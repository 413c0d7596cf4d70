/* Reading a thread's own variable costs a call, so the hot paths look only at these counts for the
 * whole process, which are zero while nothing rare goes on. variable/modes.h says what adds to
 * them.
 */
#pragma once

#include "base/compiler.h"

extern INTERNAL int active_modes;     /* while it is not zero, no op takes a short path */
extern INTERNAL int storage_watchers; /* the same for making a storage */
