/* The routines of the LAPACK that NumPy has loaded, for matrices so small that a call through
 * numpy.linalg would cost more than the work. */
#pragma once

#include "variable/errors.h"

#include "kernels/decompose.h"

/* Imports NumPy at first. The routines are NULL if it was built with a LAPACK of unknown names. */
MUST_CHECK bool find_lapack_routines(const LapackRoutines **routines);
