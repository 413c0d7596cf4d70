/* The activations of nn.functional. An op's settings are its further operands, as numbers. In the
 * fused gradient kernels, a is the incoming gradient, b is the input and c is a setting. */
#include "ops/common/algebra.h"

#include "interop/numbers.h"
#include "kernels/complex_map.h"
#include "kernels/math/formulas.h"
#include "ops/common/dims.h"
#include "ops/elementwise/piecewise.h"

static Variable *fused_with_setting(Backward *b, const MapKernel *kernel, Variable *grad,
                                    int slot) {
    if (!grad)
        return NULL;
    return map_new(kernel, grad->dtype, (Variable *[]){grad, b->saved[SLOT_A], b->saved[slot]});
}

#define ACTIVATION(name, node_name, saved)                                               \
    static const Primitive name##_op = {node_name, name##_vjp, .kernel = &name##_kernel, \
                                        .saves = {saved}}

/* leaky_relu */

FLOAT_KERNEL(leaky_relu_kernel, 2, a > 0 ? a : a * b);
FLOAT_KERNEL(leaky_relu_gradient_kernel, 3, b > 0 ? a : a * c);

/* Only the slopes of prelu have a gradient. */
static Variable *leaky_relu_gradient_vjp(Backward *b) {
    if (b->input < 2)
        return piecewise_vjp(b);
    Variable *positive = with_number(b, &gt_op, b->saved[SLOT_B], 0);
    return op_where(positive, constant(b, 0), times(b, b->grad, b->saved[SLOT_A]));
}

static Variable *leaky_relu_vjp(Backward *b) {
    static const Primitive op = {"LeakyReluBackwardBackward0", leaky_relu_gradient_vjp,
                                 .kernel = &leaky_relu_gradient_kernel,
                                 .saves = {USES_B | USES_C, 0, USES_BOTH}};
    return piecewise_gradient(b, &op, b->grad, b->saved[SLOT_A], b->saved[SLOT_B]);
}

ACTIVATION(leaky_relu, "LeakyReluBackward0", USES_BOTH);

/* prelu, which is leaky_relu with slopes that have a gradient */

FLOAT_KERNEL(slopes_gradient_kernel, 2, b > 0 ? 0 : a * b);

static Variable *prelu_vjp(Backward *b) {
    if (b->input == 0)
        return leaky_relu_vjp(b);
    if (!b->create_graph)
        return fused_gradient(b, &slopes_gradient_kernel, SLOT_A);
    Variable *x = b->saved[SLOT_A];
    return op_mul(b->grad, temp(b, op_where(with_number(b, &gt_op, x, 0), constant(b, 0), x)));
}

static void *call_prelu(const Call *call) {
    static const Primitive op = {"PreluKernelBackward0", prelu_vjp, .kernel = &leaky_relu_kernel,
                                 .saves = {USES_BOTH, USES_A}};
    Variable *x = call->args[0].tensor, *weight = call->args[1].tensor;
    if (!dtype_is_float(dtype_widened(x->dtype)))
        return fail_unsupported_dtype(x->dtype);
    const int64_t channels = x->ndim > 1 ? x->sizes[1] : 1;
    if (weight->dtype != x->dtype || weight->ndim > 1 ||
        (weight->numel != 1 && weight->numel != channels))
        return fail(PyExc_RuntimeError,
                    "weight must be 1 or %lld slopes of %s, but has shape %s and %s",
                    (long long)channels, dtype_name(x->dtype), SHAPE_TEXT(weight),
                    dtype_name(weight->dtype));
    int64_t sizes[MAX_DIMS];
    for (int d = 0; d < x->ndim; d++)
        sizes[d] = d ? 1 : weight->numel;
    const bool broadcasts = x->ndim == 2 || (weight->numel == 1 && x->ndim >= weight->ndim);
    Variable *slopes = broadcasts ? variable_ref(weight)
                                  : op_reshape(weight, (Shape){larger(x->ndim - 1, 0), sizes});
    Py_XSETREF(slopes, apply_elementwise(&op, (Variable *[]){x, slopes}));
    return slopes;
}

/* threshold and hardtanh, whose gradients at the bounds are 0 */

NUMBER_KERNEL(threshold_kernel, 3, a <= b ? c : a, a <= b ? c : a);
NUMBER_KERNEL(hardtanh_kernel, 3, (a < b) ? b : (a > c) ? c : a, (a < b) ? b : (a > c) ? c : a);
PIECEWISE_GRADIENT(if_above, "ThresholdBackwardBackward0", 3, b <= c ? 0 : a);
PIECEWISE_GRADIENT(if_below, "HardtanhBackwardBackward0", 3, b >= c ? 0 : a);

static Variable *threshold_vjp(Backward *b) {
    return piecewise_gradient(b, &if_above_op, b->grad, b->saved[SLOT_A], b->saved[SLOT_B]);
}

static Variable *hardtanh_vjp(Backward *b) {
    Variable *above = temp(b, threshold_vjp(b));
    if (above && !b->create_graph) {
        Variable *operands[] = {above, b->saved[SLOT_A], b->saved[SLOT_C]};
        return map_in_place(&if_below_kernel, above->dtype, operands) ? variable_ref(above) : NULL;
    }
    return piecewise_gradient(b, &if_below_op, above, b->saved[SLOT_A], b->saved[SLOT_C]);
}

/* relu6 is common enough for a gradient that takes one pass. */
NUMBER_KERNEL(relu6_kernel, 1, (a < 0) ? 0 : (a > 6) ? 6 : a, (a <= 0) ? 0 : (a > 6) ? 6 : a);
PIECEWISE_GRADIENT(relu6_gradient, "HardtanhBackwardBackward0", 2, ((b <= 0) | (b >= 6)) ? 0 : a);

static Variable *relu6_vjp(Backward *b) {
    return piecewise_gradient(b, &relu6_gradient_op, b->grad, b->saved[SLOT_A], NULL);
}

ACTIVATION(relu6, "HardtanhBackward0", USES_A);
ACTIVATION(threshold, "ThresholdBackward0", USES_BOTH);
ACTIVATION(hardtanh, "HardtanhBackward0", USES_ALL);

/* hardshrink and softshrink */

FLOAT_KERNEL(hardshrink_kernel, 2, REAL_FUNCTION(fabs)(a) <= b ? 0 : a);
FLOAT_KERNEL(softshrink_kernel, 2, REAL_FUNCTION(fabs)(a) <= b ? 0 : a - (a > 0 ? b : -b));
PIECEWISE_GRADIENT(if_outside, "ShrinkBackwardBackward0", 3, ((b >= -c) & (b <= c)) ? 0 : a);

static Variable *shrink_vjp(Backward *b) {
    return piecewise_gradient(b, &if_outside_op, b->grad, b->saved[SLOT_A], b->saved[SLOT_B]);
}

static const Primitive hardshrink_op = {"HardshrinkBackward0", shrink_vjp,
                                        .kernel = &hardshrink_kernel, .saves = {USES_BOTH}};
static const Primitive softshrink_op = {"SoftshrinkBackward0", shrink_vjp,
                                        .kernel = &softshrink_kernel, .saves = {USES_BOTH}};

/* hardsigmoid and hardswish, which have the slopes of their outer pieces at the joints */

FLOAT_KERNEL(hardsigmoid_kernel, 1, a <= -3 ? 0 : a >= 3 ? 1 : (a + 3) * (T)(1.0 / 6));
FLOAT_KERNEL(hardswish_kernel, 1, a * (a <= -3 ? 0 : a >= 3 ? 1 : (a + 3) * (T)(1.0 / 6)));
FLOAT_KERNEL(hardsigmoid_gradient_kernel, 2, REAL_FUNCTION(fabs)(b) >= 3 ? 0 : a * (T)(1.0 / 6));
FLOAT_KERNEL(hardswish_gradient_kernel, 2,
             b <= -3  ? 0
             : b >= 3 ? a
                      : a * (b * (T)(1.0 / 3) + (T)0.5));

static Variable *hardsigmoid_vjp(Backward *b) {
    if (!b->create_graph)
        return fused_gradient(b, &hardsigmoid_gradient_kernel, SLOT_A);
    Variable *is_flat = with_number(b, &ge_op, function_of(b, &abs_op, b->saved[SLOT_A]), 3);
    return op_where(is_flat, constant(b, 0), scaled(b, b->grad, 1.0 / 6));
}

static Variable *hardswish_vjp(Backward *b) {
    if (!b->create_graph)
        return fused_gradient(b, &hardswish_gradient_kernel, SLOT_A);
    Variable *x = b->saved[SLOT_A], *slope = shifted(b, scaled(b, x, 1.0 / 3), 0.5);
    slope = temp(b, op_where(with_number(b, &ge_op, x, 3), constant(b, 1), slope));
    slope = temp(b, op_where(with_number(b, &le_op, x, -3), constant(b, 0), slope));
    return op_mul(b->grad, slope);
}

ACTIVATION(hardsigmoid, "HardsigmoidBackward0", USES_A);
ACTIVATION(hardswish, "HardswishBackward0", USES_A);

/* elu, celu and selu */

LONG_FLOAT_KERNEL(elu_kernel, 2, a > 0 ? a : b * vector_expm1(a));
LONG_FLOAT_KERNEL(celu_kernel, 2, a > 0 ? a : b * vector_expm1(a / b));
LONG_FLOAT_KERNEL(selu_kernel, 1, a > 0 ? a * (T)SELU_SCALE : (T)SELU_DEPTH * vector_expm1(a));
LONG_FLOAT_KERNEL(elu_gradient_kernel, 3, b <= 0 ? a * c * vector_exp(b) : a);
LONG_FLOAT_KERNEL(celu_gradient_kernel, 3, b <= 0 ? a * vector_exp(b / c) : a);
LONG_FLOAT_KERNEL(selu_gradient_kernel, 2,
                  a * (b <= 0 ? (T)SELU_DEPTH * vector_exp(b) : (T)SELU_SCALE));

/* For a slope of `right` above 0 and of left * exp(exponent) elsewhere. The unused exponents are
 * cleared, since their overflow would turn the next derivative into NaN. At 0 that is 0. */
static Variable *exponential_unit_gradient(Backward *b, double right, Variable *left,
                                           Variable *exponent) {
    Variable *curved = with_number(b, &le_op, b->saved[SLOT_A], 0);
    Variable *negative = with_number(b, &lt_op, b->saved[SLOT_A], 0);
    Variable *curve = temp(b, op_exp(temp(b, op_where(negative, exponent, constant(b, 0)))));
    return op_mul(b->grad, temp(b, op_where(curved, times(b, curve, left), constant(b, right))));
}

static Variable *elu_vjp(Backward *b) {
    if (!b->create_graph)
        return fused_with_setting(b, &elu_gradient_kernel, b->grad, SLOT_B);
    return exponential_unit_gradient(b, 1, b->saved[SLOT_B], b->saved[SLOT_A]);
}

static Variable *celu_vjp(Backward *b) {
    if (!b->create_graph)
        return fused_with_setting(b, &celu_gradient_kernel, b->grad, SLOT_B);
    return exponential_unit_gradient(b, 1, constant(b, 1),
                                     over(b, b->saved[SLOT_A], b->saved[SLOT_B]));
}

static Variable *selu_vjp(Backward *b) {
    if (!b->create_graph)
        return fused_gradient(b, &selu_gradient_kernel, SLOT_A);
    return exponential_unit_gradient(b, SELU_SCALE, constant(b, SELU_DEPTH), b->saved[SLOT_A]);
}

ACTIVATION(elu, "EluBackward0", USES_BOTH);
ACTIVATION(celu, "CeluBackward0", USES_BOTH);
ACTIVATION(selu, "EluBackward0", USES_A);

/* softplus and logsigmoid */

LONG_FLOAT_KERNEL(softplus_kernel, 3, a * b > c ? a : vector_softplus(a * b) / b);
LONG_FLOAT_KERNEL(softplus_slope_kernel, 3, a * b > c ? 1 : vector_sigmoid(a * b));
LONG_FLOAT_KERNEL(logsigmoid_kernel, 1, 0 - vector_softplus(-a));
LONG_FLOAT_KERNEL(logsigmoid_gradient_kernel, 2, a * vector_sigmoid(-b));

static Variable *softplus_vjp(Backward *b) {
    if (!b->create_graph)
        return op_mul(b->grad, temp(b, map_new(&softplus_slope_kernel, b->grad->dtype, b->saved)));
    Variable *z = times(b, b->saved[SLOT_A], b->saved[SLOT_B]);
    Variable *linear = temp(b, op_lt(b->saved[SLOT_C], z));
    return op_where(linear, b->grad, times(b, b->grad, function_of(b, &sigmoid_op, z)));
}

static Variable *logsigmoid_vjp(Backward *b) {
    if (!b->create_graph)
        return fused_gradient(b, &logsigmoid_gradient_kernel, SLOT_A);
    return op_mul(b->grad, function_of(b, &sigmoid_op, function_of(b, &neg_op, b->saved[SLOT_A])));
}

ACTIVATION(softplus, "SoftplusBackward0", USES_ALL);
const Primitive logsigmoid_op = {"LogSigmoidBackward0", logsigmoid_vjp,
                                 .kernel = &logsigmoid_kernel, .saves = {USES_A}};

/* softsign */

FLOAT_KERNEL(softsign_kernel, 1, a / (1 + REAL_FUNCTION(fabs)(a)));
FLOAT_KERNEL(softsign_gradient_kernel, 2,
             a / (1 + REAL_FUNCTION(fabs)(b)) / (1 + REAL_FUNCTION(fabs)(b)));

static Variable *softsign_vjp(Backward *b) {
    if (!b->create_graph)
        return fused_gradient(b, &softsign_gradient_kernel, SLOT_A);
    Variable *bottom = shifted(b, function_of(b, &abs_op, b->saved[SLOT_A]), 1);
    return op_div(over(b, b->grad, bottom), bottom);
}

static FLOAT_FUNCTION(softsign, "SoftsignBackward0", USES_A);

/* For complex numbers it is not holomorphic, so it is composed of ops that know their gradients. */
static void *call_softsign(const Call *call) {
    Variable *x = call->args[0].tensor;
    if (LIKELY(!dtype_is_complex(x->dtype)))
        return call_elementwise(call);
    Variable *result = op_abs(x);
    if (result)
        Py_SETREF(result, apply_with_numbers(&add_op, result, (Scalar[]){real_scalar(1)}, false));
    Py_XSETREF(result, op_div(x, result));
    return result;
}

/* The rest are x times a gate, so their slopes are gate + x * the gate's slope. */

static Variable *gated_gradient(Backward *b, Variable *gate, Variable *gate_slope) {
    return op_mul(b->grad, plus(b, gate, times(b, b->saved[SLOT_A], gate_slope)));
}

/* silu */

LIBRARY_COMPLEX_LOOPS(silu_complex, 1, complex_product((Complex128)a, complex_sigmoid(a)));
LONG_FLOAT_KERNEL(silu_kernel, 1, a * vector_sigmoid(a), SCALAR_COMPLEX_ENTRIES(silu_complex));
LONG_FLOAT_KERNEL(silu_gradient_kernel, 2, a * vector_gated_slope(b, b));

static Variable *silu_vjp(Backward *b) {
    if (!b->create_graph)
        return fused_gradient(b, &silu_gradient_kernel, SLOT_A);
    Variable *gate = function_of(b, &sigmoid_op, b->saved[SLOT_A]);
    return gated_gradient(b, gate, times(b, gate, one_minus(b, gate)));
}

ACTIVATION(silu, "SiluBackward0", USES_A);

/* glu, of the two halves */

LONG_FLOAT_KERNEL(glu_kernel, 2, a * vector_sigmoid(b));
LONG_FLOAT_KERNEL(gate_gradient_kernel, 3, a * b * (vector_sigmoid(c) * vector_sigmoid(-c)));

static const Primitive glu_op;

static Variable *glu_vjp(Backward *b) {
    Variable *values = b->saved[SLOT_A], *gates = b->saved[SLOT_B];
    if (b->input == 0)
        return apply_binary(&glu_op, b->grad, gates);
    if (!b->create_graph)
        return map_new(&gate_gradient_kernel, b->grad->dtype,
                       (Variable *[]){b->grad, values, gates});
    Variable *half = function_of_pair(b, &glu_op, times(b, b->grad, values), gates);
    return apply_elementwise(&glu_op, (Variable *[]){half, function_of(b, &neg_op, gates)});
}

static const Primitive glu_op = {"GluBackward0", glu_vjp, .kernel = &glu_kernel,
                                 .saves = {USES_B, USES_BOTH}};

static void *call_glu(const Call *call) {
    Variable *x = call->args[0].tensor;
    int dim;
    if (!dtype_is_float(dtype_widened(x->dtype)))
        return fail_unsupported_dtype(x->dtype);
    if (x->ndim && !wrap_dim(call->args[1].integer, x->ndim, &dim))
        return NULL;
    if (x->ndim == 0 || x->sizes[dim] % 2)
        return fail(PyExc_RuntimeError, "cannot halve dim %lld of shape %s",
                    (long long)call->args[1].integer, SHAPE_TEXT(x));
    const int64_t half = x->sizes[dim] / 2;
    Variable *halves[2] = {op_narrow(x, dim, 0, half)};
    halves[1] = halves[0] ? op_narrow(x, dim, half, half) : NULL;
    Variable *result = apply_elementwise(&glu_op, halves);
    Py_XDECREF(halves[0]);
    Py_XDECREF(halves[1]);
    return result;
}

/* mish */

LONG_FLOAT_KERNEL(mish_kernel, 1, vector_mish(a));
LONG_FLOAT_KERNEL(mish_gradient_kernel, 2, a * vector_mish_slope(b));

static Variable *mish_vjp(Backward *b) {
    if (!b->create_graph)
        return fused_gradient(b, &mish_gradient_kernel, SLOT_A);
    Variable *x = b->saved[SLOT_A];
    Variable *softplus =
        function_of(b, &neg_op, function_of(b, &logsigmoid_op, function_of(b, &neg_op, x)));
    Variable *gate = function_of(b, &tanh_op, softplus);
    return gated_gradient(
        b, gate, times(b, one_minus(b, times(b, gate, gate)), function_of(b, &sigmoid_op, x)));
}

ACTIVATION(mish, "MishBackward0", USES_A);

/* gelu. The gate of the tanh form, (1 + tanh(z / 2)) / 2, is taken as sigmoid(z), which does not
 * cancel in the left tail. Where the gate is flat, the slope of z is left out, lest it overflow. */

LONG_FLOAT_KERNEL(gelu_kernel, 1, a * vector_normal_cdf(a));
LONG_FLOAT_KERNEL(gelu_gradient_kernel, 2,
                  a * (vector_normal_cdf(b) + b * vector_normal_density(b)));
LONG_FLOAT_KERNEL(tanh_gelu_kernel, 1, a * vector_sigmoid(ODD_CUBIC(a, GELU_LINEAR, GELU_CUBIC)));
LONG_FLOAT_KERNEL(tanh_gelu_gradient_kernel, 2,
                  a * vector_gated_slope(ODD_CUBIC(b, GELU_LINEAR, GELU_CUBIC),
                                        REAL_FUNCTION(fabs)(b) > 64
                                            ? 0
                                            : ODD_CUBIC(b, GELU_LINEAR, 3 * GELU_CUBIC)));

static Variable *gelu_vjp(Backward *b) {
    if (!b->create_graph)
        return fused_gradient(b, &gelu_gradient_kernel, SLOT_A);
    Variable *x = b->saved[SLOT_A], *bell = temp(b, op_exp(scaled(b, times(b, x, x), -0.5)));
    return gated_gradient(b, function_of(b, &ndtr_op, x), scaled(b, bell, NORMAL_DENSITY_AT_ZERO));
}

static Variable *tanh_gelu_vjp(Backward *b) {
    if (!b->create_graph)
        return fused_gradient(b, &tanh_gelu_gradient_kernel, SLOT_A);
    Variable *x = b->saved[SLOT_A], *square = times(b, x, x);
    Variable *z = times(b, x, shifted(b, scaled(b, square, GELU_CUBIC), GELU_LINEAR));
    Variable *rate = shifted(b, scaled(b, square, 3 * GELU_CUBIC), GELU_LINEAR);
    Variable *gate = function_of(b, &sigmoid_op, z);
    return gated_gradient(b, gate, temp(b, op_weigh(rate, times(b, gate, one_minus(b, gate)))));
}

ACTIVATION(gelu, "GeluBackward0", USES_A);
ACTIVATION(tanh_gelu, "GeluBackward0", USES_A);

/* Calls. An activation keeps its input's dtype, so integers get their settings truncated.
 *
 * `inplace` can be a plain argument because the input is the only Variable: if anything is
 * volatile, the target already is. */

static void *activate(const Primitive *op, Variable *x, const Argument *settings, bool in_place) {
    if (x->dtype == DTYPE_BOOL || !op->kernel->loops[TARGET_PORTABLE][dtype_widened(x->dtype)])
        return fail_unsupported_dtype(x->dtype);
    Scalar numbers[MAX_INPUTS - 1];
    for (int i = 0; i < op->kernel->arity - 1; i++) {
        Scalar number = settings[i].number;
        numbers[i] = number_for(x->dtype, number);
        if (x->dtype == DTYPE_UINT8 && numbers[i].integer < 0)
            return fail(PyExc_RuntimeError, "%lld does not fit dtype uint8",
                        (long long)numbers[i].integer);
        if (!scalar_check_fits(number, x->dtype))
            return NULL;
    }
    return apply_with_numbers(op, x, numbers, in_place);
}

/* For the parameters (input, settings...). */
static void *call_activation(const Call *call) {
    return activate(call->detail, call->args[0].tensor, &call->args[1], false);
}

/* For the parameters (input, settings..., inplace). */
static void *call_maybe_in_place(const Call *call) {
    const Primitive *op = call->detail;
    return activate(op, call->args[0].tensor, &call->args[1], call->args[op->kernel->arity].flag);
}

static void *call_hardtanh(const Call *call) {
    double low = scalar_as_real(call->args[1].number), high = scalar_as_real(call->args[2].number);
    if (!(low <= high))
        return fail(PyExc_ValueError, "min_val must be at most max_val, but they are %s and %s",
                    real_text(low).text, real_text(high).text);
    return call_maybe_in_place(call);
}

static void *call_softshrink(const Call *call) {
    const double limit = scalar_as_real(call->args[1].number);
    if (!(limit >= 0))
        return fail(PyExc_RuntimeError, "lambd must be at least 0, not %s", real_text(limit).text);
    return call_activation(call);
}

static void *call_celu(const Call *call) {
    if (scalar_as_real(call->args[1].number) == 0)
        return fail(PyExc_RuntimeError, "ZeroDivisionError: alpha cannot be 0");
    return call_maybe_in_place(call);
}

static void *call_gelu(const Call *call) {
    const char *form = call->args[1].text;
    if (strcmp(form, "none") && strcmp(form, "tanh"))
        return fail(PyExc_RuntimeError, "approximate must be 'none' or 'tanh', not '%s'", form);
    return activate(form[0] == 't' ? &tanh_gelu_op : &gelu_op, call->args[0].tensor, NULL, false);
}

static void *call_logsigmoid(const Call *call) {
    return made_row_major(call_activation(call));
}

#define SIGNATURE(name, settings) "nn.functional." name "(input: Tensor" settings ") -> Tensor"
#define INPLACE ", inplace: Flag = False"

const OpDefinition activation_ops[] = {
    {SIGNATURE("relu", INPLACE), "Each element, or 0 where it is negative.", FUNCTION,
     call_maybe_in_place, &relu_op},
    {SIGNATURE("relu6", INPLACE), "Each element, kept from 0 to 6.", FUNCTION, call_maybe_in_place,
     &relu6_op},
    {SIGNATURE("leaky_relu", ", negative_slope: Number = 0.01" INPLACE),
     "Each element, times negative_slope where it is negative.", FUNCTION, call_maybe_in_place,
     &leaky_relu_op},
    {SIGNATURE("prelu", ", weight: Tensor"),
     "leaky_relu with learned slopes: one for all, or one for each position along dim 1.", FUNCTION,
     call_prelu},
    {SIGNATURE("threshold", ", threshold: Number, value: Number" INPLACE),
     "Each element, or `value` where it is at most `threshold`.", FUNCTION, call_maybe_in_place,
     &threshold_op},
    {SIGNATURE("hardtanh", ", min_val: Number = -1.0, max_val: Number = 1.0" INPLACE),
     "Each element, kept from min_val to max_val.", FUNCTION, call_hardtanh, &hardtanh_op},
    {SIGNATURE("hardshrink", ", lambd: Number = 0.5"),
     "Each element, or 0 where it is within `lambd` of 0.", FUNCTION, call_activation,
     &hardshrink_op},
    {SIGNATURE("softshrink", ", lambd: Number = 0.5"),
     "Each element, moved `lambd` towards 0 but not past it.", FUNCTION, call_softshrink,
     &softshrink_op},
    {SIGNATURE("hardsigmoid", INPLACE), "x / 6 + 1 / 2 for each element x, kept from 0 to 1.",
     FUNCTION, call_maybe_in_place, &hardsigmoid_op},
    {SIGNATURE("hardswish", INPLACE), "x * hardsigmoid(x) for each element x.", FUNCTION,
     call_maybe_in_place, &hardswish_op},
    {SIGNATURE("glu", ", dim: int = -1"),
     "The first half along `dim`, times the sigmoid of the second half.", FUNCTION, call_glu},
    {SIGNATURE("elu", ", alpha: Number = 1.0" INPLACE),
     "Each element x, or alpha * (exp(x) - 1) where it is negative.", FUNCTION, call_maybe_in_place,
     &elu_op},
    {SIGNATURE("celu", ", alpha: Number = 1.0" INPLACE),
     "Each element x, or alpha * (exp(x / alpha) - 1) where it is negative.", FUNCTION, call_celu,
     &celu_op},
    {SIGNATURE("selu", INPLACE), "elu, scaled to keep a mean of 0 and a variance of 1.", FUNCTION,
     call_maybe_in_place, &selu_op},
    {SIGNATURE("softplus", ", beta: Number = 1.0, threshold: Number = 20.0"),
     "log(1 + exp(beta * x)) / beta for each element x, or x where beta * x > threshold.", FUNCTION,
     call_activation, &softplus_op},
    {SIGNATURE("logsigmoid", ""), "The logarithm of sigmoid, without its underflow.", FUNCTION,
     call_logsigmoid, &logsigmoid_op},
    {SIGNATURE("softsign", ""), "x / (1 + abs(x)) for each element x.", FUNCTION, call_softsign,
     &softsign_op},
    {SIGNATURE("silu", INPLACE), "x * sigmoid(x) for each element x.", FUNCTION,
     call_maybe_in_place, &silu_op},
    {SIGNATURE("mish", INPLACE), "x * tanh(softplus(x)) for each element x.", FUNCTION,
     call_maybe_in_place, &mish_op},
    {SIGNATURE("gelu", ", approximate: str = 'none'"),
     "x * ndtr(x) for each element x, or the usual approximation to it if `approximate` is 'tanh'.",
     FUNCTION, call_gelu},
    {0},
};
