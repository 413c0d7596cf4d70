#include "ops/reduce/shares.h"

#include "kernels/complex_map.h"
#include "kernels/math/formulas.h"

LIBRARY_COMPLEX_LOOPS(share_complex, 2, RE(a) == -INFINITY ? 0 : cexp((Complex128)a - b));
LONG_FLOAT_KERNEL(share_kernel, 2, vector_exp(LOG_RATIO(a, b)),
                  SCALAR_COMPLEX_ENTRIES(share_complex));
FLOAT_PREDICATE_KERNEL(needs_no_sum_kernel, 2, (REAL_FUNCTION(fabs)(a) <= b) | (a == -(T)INFINITY));

static Variable *share_vjp(Backward *b) {
    return op_weigh(b->saved[SLOT_RESULT], b->input == 0 ? b->grad : temp(b, op_neg(b->grad)));
}

Variable *share_of(Backward *b, Variable *x, Variable *y) {
    static const Primitive op = {"ExpBackward0", share_vjp, .kernel = &share_kernel,
                                 .saves = {USES_RESULT, USES_RESULT}};
    return function_of_pair(b, &op, x, y);
}

static double largest_sound_result(DType dtype) {
    return BY_FLOAT(dtype, 0x1p8, 0x1p12);
}

bool has_sound_shares(const Variable *y) {
    return dtype_is_complex(y->dtype) || known_within(y, 0, largest_sound_result(y->dtype));
}

Variable *corrected_gradient(Backward *b, Variable *grad, Variable *y, Variable *sums) {
    Variable *operands[] = {y, sums ? constant(b, largest_sound_result(y->dtype)) : NULL};
    Variable *is_sound =
        operands[1] ? temp(b, map_new(&needs_no_sum_kernel, y->dtype, operands)) : NULL;
    Variable *one = constant(b, 1);
    return temp(b, op_weigh(over(b, one, temp(b, op_where(is_sound, one, sums))), grad));
}
