/* Keeping recursion through varlib within the thread's C stack. */
#pragma once

#include "variable/errors.h"

/* Raises RecursionError if the stack is nearly used up. Call it before calling code that can call
 * back: Python's own limit counts calls and not bytes, and misses those between C callables. */
bool check_c_stack(void);

/* For a kernel that keeps large arrays there. The second raises as above. */
bool c_stack_has(size_t nbytes);
bool check_c_stack_has(size_t nbytes);

/* With this much, every routine of NumPy's LAPACK that was tried has run. */
#define LAPACK_STACK_BYTES ((size_t)96 << 10)
