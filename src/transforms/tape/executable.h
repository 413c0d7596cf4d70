/* A tape's steps in the form that runs. */
#pragma once

#include "base/shape.h"
#include "transforms/tape/tape.h"

/* NULL for lack of memory. */
Executable *executable_new(Tape *tape);
void executable_free(Executable *executable);
int64_t executable_nbytes(const Executable *executable);

static inline int64_t aligned_up(int64_t nbytes, int64_t alignment) {
    return (nbytes + alignment - 1) & -alignment;
}
