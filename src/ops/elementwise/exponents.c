/* Taking floats apart into a mantissa and a power of two, and putting them together. */
#include "ops/common/algebra.h"

#include "kernels/complex_map.h"
#include "kernels/math/formulas.h"
#include "kernels/math/vector_special.h"
#include "ops/common/named_tuple.h"

LIBRARY_COMPLEX_LOOPS(ldexp_complex, 2,
                      IM(b) == 0 ? COMPLEX_OF(Complex128, times_exp2(RE(a), RE(b)),
                                              times_exp2(IM(a), RE(b)))
                                 : complex_product((Complex128)a, complex_exp2(b)));
QUICKENED_FLOAT_KERNEL(ldexp_kernel, 2, REAL_FUNCTION(fabs)(b) < 126, a * vector_exp2(b),
                       times_exp2(a, b), SCALAR_COMPLEX_ENTRIES(ldexp_complex));
QUICKENED_FLOAT_KERNEL(exponent_kernel, 1, (fabs(a) >= DBL_MIN) & (fabs(a) <= DBL_MAX),
                       (int)(bits_of_double(fabs(a)) >> 52) - 1022, binary_exponent(a));

static const Primitive ldexp_op;

static Variable *ldexp_vjp(Backward *b) {
    if (b->input == 0)
        return apply_binary(&ldexp_op, b->grad, b->saved[SLOT_B]);
    return op_mul(b->grad, scaled(b, b->saved[SLOT_RESULT], M_LN2));
}

static const Primitive ldexp_op = {"LdexpBackward0", ldexp_vjp, .kernel = &ldexp_kernel,
                                   .saves = {USES_B, USES_RESULT}, .needs_float = true};

static void *call_frexp(const Call *call) {
    static const Primitive exponent_op = {.kernel = &exponent_kernel};
    Variable *x = call->args[0].tensor;
    if (!dtype_is_float(x->dtype))
        return fail(PyExc_RuntimeError, "expected a floating point dtype, not %s",
                    dtype_name(x->dtype));
    Variable *as_float = apply_elementwise(&exponent_op, &x);
    Variable *exponent = op_cast(as_float, DTYPE_INT32), *shift = op_neg(exponent);
    Variable *mantissa = apply_binary(&ldexp_op, x, shift);
    Py_XDECREF(as_float);
    Py_XDECREF(shift);
    return named_pair(MANTISSA_EXPONENT, mantissa, exponent);
}

const OpDefinition exponent_ops[] = {
    BINARY("ldexp", &ldexp_op, "input * 2 ** other, even where the power alone is out of range."),
    {"frexp(input: Tensor) -> MantissaExponent",
     "Each element as mantissa * 2 ** exponent, where abs(mantissa) is from 1/2 up to 1.", WITH_OUT,
     call_frexp},
    {0},
};
