/* The native tier, which turns a tape's small steps into x86-64 machine code.
 *
 *     native.c     goes through the steps
 *     lower_*.c    say what each kernel computes, in terms of arrays.h
 *     cells.c      knows which value each element of each buffer holds
 *     formula.c    reads the C text of elementwise formulas
 *     ir.c         records instructions, and folds and merges them as they come
 *     gather.c     brings lanes from anywhere together in one vector
 *     emit.c       chooses machine instructions, with registers.c and x86.c
 *     segments.c   maps the code, and makes steps of it
 */
#pragma once

#include "transforms/tape/tape.h"

/* Replaces each run of small steps by one step of machine code. False if no step can be replaced,
 * here or for lack of memory, and then the steps are as they were. */
bool native_rewrite(Tape *tape);
