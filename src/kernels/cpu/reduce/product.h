/* Products of long slices of floats, which often leave the range on the way. */
#pragma once

#include "kernels/along_dim.h"

#define LONG_PRODUCT 48

/* prod_kernel's work, for slices of at least LONG_PRODUCT elements. */
void multiply_long_slices(const DimJob *job, DType dtype);

/* Of a contiguous slice. False if the product is not a normal number, and so may be wrong. */
bool multiply_complex_row(const char *in, DType dtype, int64_t length, Complex128 *product);
