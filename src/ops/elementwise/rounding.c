/* Rounding floats. Integers stay as they are. */
#include "ops/common/elementwise.h"

#include "kernels/math/formulas.h"

NUMBER_KERNEL(floor_kernel, 1, REAL_FUNCTION(floor)(a), a);
NUMBER_KERNEL(ceil_kernel, 1, REAL_FUNCTION(ceil)(a), a);
NUMBER_KERNEL(trunc_kernel, 1, REAL_FUNCTION(trunc)(a), a);
NUMBER_KERNEL(round_kernel, 1, REAL_FUNCTION(rint)(a), a);
FLOAT_KERNEL(frac_kernel, 1, a - REAL_FUNCTION(trunc)(a));

static const Primitive floor_op = {"FloorBackward0", zero_gradient, .kernel = &floor_kernel};
static const Primitive ceil_op = {"CeilBackward0", zero_gradient, .kernel = &ceil_kernel};
static const Primitive trunc_op = {"TruncBackward0", zero_gradient, .kernel = &trunc_kernel};
static const Primitive round_op = {"RoundBackward0", zero_gradient, .kernel = &round_kernel};
static const Primitive frac_op = {"FracBackward0", same_gradient, .kernel = &frac_kernel};

/* Rounding to decimals, where b is a power of ten. A product that overflows had no digits to drop,
 * and an infinite step leaves none to keep. */

LONG_FLOAT_KERNEL(round_fine_kernel, 2,
                  REAL_FUNCTION(fabs)(a * b) < (T)INFINITY ? REAL_FUNCTION(rint)(a * b) / b : a);
LONG_FLOAT_KERNEL(round_coarse_kernel, 2,
                  REAL_FUNCTION(fabs)(a) == (T)INFINITY ? a
                  : b < (T)INFINITY                     ? REAL_FUNCTION(rint)(a / b) * b
                                                        : a * 0);

static const Primitive round_fine_op = {"RoundBackward1", zero_gradient,
                                        .kernel = &round_fine_kernel};
static const Primitive round_coarse_op = {"RoundBackward1", zero_gradient,
                                          .kernel = &round_coarse_kernel};

static void *call_round(const Call *call) {
    Variable *x = call->args[0].tensor;
    int64_t decimals = call->args[1].integer;
    if (decimals == 0)
        return run_elementwise(call, &round_op, &x);
    if (!dtype_is_half(x->dtype) && !check_float_kernel(x))
        return NULL;
    Scalar power = real_scalar(pow(10, fabs((double)decimals)));
    return run_with_numbers(call, decimals > 0 ? &round_fine_op : &round_coarse_op, &power);
}

const OpDefinition rounding_ops[] = {
    UNARY("floor", &floor_op, "Each element, rounded down to an integer."),
    UNARY("ceil", &ceil_op, "Each element, rounded up to an integer."),
    UNARY("trunc", &trunc_op, "Each element, rounded towards 0 to an integer."),
    UNARY("fix", &trunc_op, "Another name for trunc."),
    UNARY("frac", &frac_op, "x - trunc(x) for each element x."),
    {"round(input: Tensor, *, decimals: int = 0) -> Tensor",
     "Each element, rounded to that many decimal places. A tie goes to the even digit.", ALL_FORMS,
     call_round},
    {0},
};
