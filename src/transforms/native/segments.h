/* From a finished program to the tape's new steps. */
#pragma once

#include "transforms/native/cells.h"

/* Emits the program, and replaces the tape's steps by its segments and the steps that it yields to.
 * If that fails they are as they were. */
bool install_segments(Tape *tape, const Cells *cells);
