/* Machine code for a program. Each run of instructions between two yields is a *segment*, a
 * function that can be a Kernel's `on_cpu`. */
#pragma once

#include "transforms/native/registers.h"

/* Makes room for the code of one instruction, or for the start or the end of a segment. */
bool emit_make_room(Code *code);

/* The way out for a failed guard, which comes first in the code. */
void emit_failure(Code *code);

/* Returns where the function starts. */
size_t emit_entry(Code *code);
void emit_exit(Registers *registers);

/* Emits the instruction `now`, which is neither a constant nor a yield. */
void emit_instruction(Registers *registers);
