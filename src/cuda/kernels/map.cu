/* Applies FORMULA to VARIANT inputs of type T, and stores a U. */
#include "cuda/kernels/map_parameters.h"

#include "kernels/math/bessel.c"
#include "kernels/math/formulas.h"
#include "kernels/math/incomplete_beta.c"
#include "kernels/math/incomplete_gamma.c"
#include "kernels/math/orthogonal_polynomials.c"
#include "kernels/math/special_math.c"

typedef U Result;

static inline T fetch(const MapParameters &p, int input, int64_t offset) {
    if (p.in[input])
        return ((const T *)p.in[input])[offset];
    T constant;
    memcpy(&constant, &p.constants[input], sizeof constant);
    return constant;
}

KERNEL(MapParameters) {
    FOR_EACH_ITEM (item, p.count) {
        int64_t offsets[1 + VARIANT] = {}, rest = item;
#pragma unroll 1
        for (int d = 0; d < p.axis_count; d++) {
            int64_t index = d + 1 < p.axis_count ? split_index(&rest, p.axes[d].size) : rest;
            for (int k = 0; k <= VARIANT; k++)
                offsets[k] += index * p.axes[d].steps[k];
        }
        T operands[3] = {};
        for (int k = 0; k < VARIANT; k++)
            operands[k] = fetch(p, k, offsets[1 + k]);
        [[maybe_unused]] const T a = operands[0], b = operands[1], c = operands[2];
        ((U *)p.out)[offsets[0]] = (U)(FORMULA);
    }
}
