/* Ops on how numbers are represented: shifts, divisors, signs and neighbouring floats. */
#include "ops/common/algebra.h"

#include "kernels/math/formulas.h"

/* A shift by a negative count, or by the width or more, moves every bit out. */

INTEGER_KERNEL(left_shift_kernel, 2, SHIFT_FITS(b) ? a << (b & LAST_BIT) : 0);
INTEGER_KERNEL(right_shift_kernel, 2, SHIFT_FITS(b) ? a >> (b & LAST_BIT) : a >> LAST_BIT >> 1);

const Primitive left_shift_op = {"left_shift", .kernel = &left_shift_kernel};
const Primitive right_shift_op = {"right_shift", .kernel = &right_shift_kernel};

/* gcd and lcm */

SCALAR_INTEGER_KERNEL(gcd_kernel, 2, greatest_common_divisor(magnitude(a), magnitude(b)));
SCALAR_INTEGER_KERNEL(lcm_kernel, 2, least_common_multiple(magnitude(a), magnitude(b)));

static const Primitive gcd_op = {"gcd", .kernel = &gcd_kernel};
static const Primitive lcm_op = {"lcm", .kernel = &lcm_kernel};

/* copysign, whose gradient at 0 is 0, and nextafter */

LONG_FLOAT_KERNEL(copysign_kernel, 2, REAL_FUNCTION(copysign)(a, b));
LONG_FLOAT_KERNEL(nextafter_kernel, 2, vector_nextafter(a, b));

/* A half is rounded from float32. A step of 5/8 of its epsilon, relative to its size, is always
 * from 5/8 to 5/4 of the gap to its neighbour, and so rounds to that. */
#define NEXT_HALF_KERNEL(name, epsilon, least, largest)                                        \
    SCALAR_FLOAT_KERNEL(                                                                       \
        name, 2,                                                                               \
        a != a || b != b ? a + b                                                               \
        : a == b         ? b                                                                   \
        : a == 0 ? copysign(least, b)                                                          \
                 : copysign(fabs(a) > largest                                                  \
                                ? largest                                                      \
                                : a + copysign(fmax(fabs(a) * 0.625 * epsilon, least), b - a), \
                            a))

NEXT_HALF_KERNEL(next_float16_kernel, 0x1p-10, 0x1p-24, 65504.0);
NEXT_HALF_KERNEL(next_bfloat16_kernel, 0x1p-7, 0x1p-133, 0x1.fep127);

static Variable *copysign_vjp(Backward *b) {
    if (b->input == 1)
        return zero_gradient(b);
    Variable *before = temp(b, op_sign(b->saved[SLOT_A]));
    return op_mul(b->grad, times(b, before, temp(b, op_sign(b->saved[SLOT_RESULT]))));
}

static Variable *nextafter_vjp(Backward *b) {
    if (b->input == 1)
        return zero_gradient(b);
    return gradient_where(b, temp(b, op_ne(b->saved[SLOT_A], b->saved[SLOT_B])));
}

static FLOAT_FUNCTION(copysign, "CopysignBackward0", USES_A | USES_RESULT);

#define NEXTAFTER(formula) \
    "NextafterBackward0", nextafter_vjp, .kernel = formula, .saves = {USES_BOTH}

/* The other dtypes step in their own format. */
static const Primitive *refine_nextafter(Variable *const *Py_UNUSED(operands), DType dtype) {
    static const Primitive of_floats = {NEXTAFTER(&nextafter_kernel)},
                           of_float16 = {NEXTAFTER(&next_float16_kernel)},
                           of_bfloat16 = {NEXTAFTER(&next_bfloat16_kernel)};
    return dtype == DTYPE_FLOAT16    ? &of_float16
           : dtype == DTYPE_BFLOAT16 ? &of_bfloat16
                                     : &of_floats;
}

static const Primitive nextafter_op = {NEXTAFTER(&nextafter_kernel), .refine = refine_nextafter};

const OpDefinition bit_ops[] = {
    {"bitwise_left_shift(input: Operand, other: Operand) -> Tensor",
     "input << other, for integers.", ALL_FORMS, call_elementwise, &left_shift_op},
    {"bitwise_right_shift(input: Operand, other: Operand) -> Tensor",
     "input >> other, for integers.", ALL_FORMS, call_elementwise, &right_shift_op},
    BINARY("gcd", &gcd_op, "The greatest common divisor of each pair of integers."),
    BINARY("lcm", &lcm_op, "The least common multiple of each pair of integers."),
    {"copysign(input: Tensor, other: Operand) -> Tensor",
     "The magnitude of input with the sign of other.", ALL_FORMS, call_elementwise, &copysign_op},
    BINARY("nextafter", &nextafter_op, "The float next to input, in the direction of other."),
    {0},
};
