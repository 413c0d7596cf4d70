/* Loops that copy, and convert between dtypes. */
#pragma once

#include "kernels/cpu/iterator.h"

Loop cast_loop(DType from, DType to);
const char *cast_formula(DType from, DType to);
