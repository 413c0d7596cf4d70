/* The loop of the orthogonal polynomials, whose operands are x, the degree and the order of the
 * derivative. Its results are those of orthogonal_polynomial or shifted_polynomial, bit for bit. */
#pragma once

#include "kernels/map.h"

void map_polynomial(int family, bool is_shifted, DType dtype, char *out, const char *const *in,
                    const int64_t *steps, int64_t count);
