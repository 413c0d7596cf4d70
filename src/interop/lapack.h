/* Large factorizations, through the LAPACK that NumPy ships with. */
#pragma once

#include "interop/buffer_export.h"
#include "interop/python_module.h"

/* Whether LAPACK would repay the cost of the call, for these square floating matrices. */
bool lapack_suits(const Variable *matrices);

/* Calls a function of varlib._core.numpy with arrays over the inputs and then over the fresh
 * outputs, at most four in all. Releases the GIL. Returns 1 if the outputs are filled, and -1 on an
 * error. Returns 0 if LAPACK gave up on some matrix: it does not say which, so our own kernels
 * must. */
int lapack_call(LazyImport *function, Variable *const *operands, int input_count, int output_count);
