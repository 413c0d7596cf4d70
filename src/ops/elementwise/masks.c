/* Making masks by testing elements, combining them, and filling through them. */
#include "ops/common/algebra.h"

#include "interop/numbers.h"
#include "kernels/complex_map.h"
#include "kernels/math/formulas.h"
#include "ops/common/in_place.h"

/* Tests of one element. Integers are tested as floats, which keeps their sign and finiteness. */

SCALAR_COMPLEX_LOOPS(isnan_complex, uint8_t, 1, a != a);
FLOAT_PREDICATE_KERNEL(isnan_kernel, 1, a != a, SCALAR_COMPLEX_ENTRIES(isnan_complex));
SCALAR_COMPLEX_LOOPS(isinf_complex, uint8_t, 1, isinf(RE(a)) || isinf(IM(a)));
FLOAT_PREDICATE_KERNEL(isinf_kernel, 1, REAL_FUNCTION(fabs)(a) == INFINITY,
                       SCALAR_COMPLEX_ENTRIES(isinf_complex));
SCALAR_COMPLEX_LOOPS(isfinite_complex, uint8_t, 1, isfinite(RE(a)) && isfinite(IM(a)));
FLOAT_PREDICATE_KERNEL(isfinite_kernel, 1, REAL_FUNCTION(fabs)(a) < INFINITY,
                       SCALAR_COMPLEX_ENTRIES(isfinite_complex));
FLOAT_PREDICATE_KERNEL(isposinf_kernel, 1, a == INFINITY);
FLOAT_PREDICATE_KERNEL(isneginf_kernel, 1, a == -INFINITY);
FLOAT_PREDICATE_KERNEL(signbit_kernel, 1, REAL_FUNCTION(copysign)((T)1, a) < 0);

static const Primitive isnan_op = {"isnan", .kernel = &isnan_kernel, .needs_float = true};
static const Primitive isfinite_op = {"isfinite", .kernel = &isfinite_kernel, .needs_float = true};
static const Primitive isinf_op = {"isinf", .kernel = &isinf_kernel, .needs_float = true};
static const Primitive isposinf_op = {"isposinf", .kernel = &isposinf_kernel, .needs_float = true};
static const Primitive isneginf_op = {"isneginf", .kernel = &isneginf_kernel, .needs_float = true};
static const Primitive signbit_op = {"signbit", .kernel = &signbit_kernel, .needs_float = true};

/* The logical ops take any element but 0 as true. */

SCALAR_COMPLEX_LOOPS(logical_not_complex, uint8_t, 1, !IS_NONZERO(a));
PREDICATE_KERNEL(logical_not_kernel, 1, a == 0, a == 0,
                 SCALAR_COMPLEX_ENTRIES(logical_not_complex));
static const Primitive logical_not_op = {"logical_not", .kernel = &logical_not_kernel};

/* The detail is the bitwise op, which is the logical one once the operands are bools. */
static void *call_logical(const Call *call) {
    Variable *x = call->args[0].tensor;
    if (call->in_place && x->dtype != DTYPE_BOOL)
        return assigned(
            x, call_logical(&(Call){call->detail, .args = {call->args[0], call->args[1]}}));
    Variable *a = op_cast(x, DTYPE_BOOL), *b = a ? op_cast(call->args[1].tensor, DTYPE_BOOL) : NULL;
    void *result = b ? run_elementwise(call, call->detail, (Variable *[]){a, b}) : NULL;
    Py_XDECREF(a);
    Py_XDECREF(b);
    return result;
}

/* masked_fill. The mask is converted to the input's dtype. */

SCALAR_COMPLEX_LOOPS(masked_fill_complex, T, 3, RE(b) != 0 ? c : a);
ANY_KERNEL(masked_fill_kernel, 3, b != 0 ? c : a, b ? c : a, b ? c : a,
           SCALAR_COMPLEX_ENTRIES(masked_fill_complex));

static Variable *masked_fill_vjp(Backward *b) {
    return (b->input == 0 ? gradient_unless : gradient_where)(b, b->saved[SLOT_B]);
}

const Primitive masked_fill_op = {"MaskedFillBackward0", masked_fill_vjp,
                                  .kernel = &masked_fill_kernel, .saves = {USES_B, 0, USES_B}};

static bool check_value_fits(const Variable *value, DType dtype) {
    Element element;
    if (!variable_fetch_first(value, &element))
        return false;
    return dtype_is_complex(value->dtype)
               ? complex_check_fits(complex_load(&element, value->dtype), dtype)
               : scalar_check_fits(scalar_load(&element, value->dtype), dtype);
}

static void *call_masked_fill(const Call *call) {
    Variable *x = call->args[0].tensor, *mask = call->args[1].tensor, *value = call->args[2].tensor;
    if (mask->dtype != DTYPE_BOOL)
        return fail(PyExc_RuntimeError, "the mask must be bool, not %s", dtype_name(mask->dtype));
    if (value->ndim)
        return fail(PyExc_RuntimeError, "the value must have no dimensions, but has shape %s",
                    SHAPE_TEXT(value));
    /* Only a conversion can overflow, so otherwise the value need not be looked at. */
    if (value->device == DEVICE_CPU && value->dtype != x->dtype && !is_batched(value) &&
        !check_value_fits(value, x->dtype))
        return NULL;
    if (!(value = op_cast(value, x->dtype)))
        return NULL;
    Variable *result = run_elementwise(call, &masked_fill_op, (Variable *[]){x, mask, value});
    Py_DECREF(value);
    return call->in_place ? result : made_row_major(result);
}

/* heaviside, which fills through the mask of zeros. */

ANY_KERNEL(heaviside_kernel, 2, a == 0 ? b : a > 0 ? 1 : 0, a == 0 ? b : a > 0, a || b);

static Variable *heaviside_vjp(Backward *b) {
    return b->input == 0 ? zero_gradient(b)
                         : gradient_where(b, with_number(b, &eq_op, b->saved[SLOT_A], 0));
}

static void *call_heaviside(const Call *call) {
    static const Primitive op = {"HeavisideBackward0", heaviside_vjp, .kernel = &heaviside_kernel,
                                 .saves = {0, USES_A}};
    Variable *x = call->args[0].tensor, *values = call->args[1].tensor;
    return check_same_dtype_and_device(x, values)
               ? run_elementwise(call, &op, (Variable *[]){x, values})
               : NULL;
}

#define TEST(name, op, forms, doc) \
    {name "(input: Tensor) -> Tensor", doc, forms, call_elementwise, op}
#define LOGICAL(name, op, doc) \
    {name "(input: Tensor, other: Tensor) -> Tensor", doc, ALL_FORMS, call_logical, op}

const OpDefinition mask_ops[] = {
    TEST("isnan", &isnan_op, PLAIN, "Whether each element is NaN."),
    TEST("isinf", &isinf_op, PLAIN, "Whether each element is infinite."),
    TEST("isfinite", &isfinite_op, PLAIN, "Whether each element is neither infinite nor NaN."),
    TEST("isposinf", &isposinf_op, WITH_OUT, "Whether each element is +inf."),
    TEST("isneginf", &isneginf_op, WITH_OUT, "Whether each element is -inf."),
    TEST("signbit", &signbit_op, WITH_OUT, "Whether each element has a minus sign, as -0.0 does."),
    UNARY("logical_not", &logical_not_op, "Whether each element is 0."),
    LOGICAL("logical_and", &and_op, "Whether both of each pair of elements are not 0."),
    LOGICAL("logical_or", &or_op, "Whether either of each pair of elements is not 0."),
    LOGICAL("logical_xor", &xor_op, "Whether exactly one of each pair of elements is not 0."),
    {"heaviside(input: Tensor, values: Tensor) -> Tensor",
     "1 where input is positive, `values` where it is 0, and 0 elsewhere.", ALL_FORMS,
     call_heaviside},
    {"masked_fill(input: Tensor, mask: Tensor, value: Operand) -> Tensor",
     "`value` where the mask holds, and input elsewhere.", PLAIN | IN_PLACE, call_masked_fill},
    {0},
};
