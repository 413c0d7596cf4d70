/* Keeping data pointers good while an op on a CUDA device runs Python code.
 *
 * Such an op has taken its pointers by the time that it builds a kernel or obtains scratch memory,
 * and other threads and finalizers can run during either. Layout locks keep its operands' layouts.
 * A pause keeps their bytes: memory does not start to be shared, and a Block that a storage leaves
 * is neither freed nor taken over until the op has queued its kernels. */
#pragma once

#include "variable/errors.h"

#include "storage/storage.h"

/* They nest, and those of different threads overlap. */
void pause_begin(void);
void pause_end(void);

/* If so, it may hold pointers into any storage: a copy has one end on the CPU. */
bool is_any_op_paused(void);

/* Takes a reference, and gives it up once no op is paused. */
MUST_CHECK bool keep_through_pauses(Block *block);
