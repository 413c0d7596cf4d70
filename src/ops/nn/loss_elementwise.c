/* Losses that compare each element with its target. The reduction is part of the loss's own node.
 */
#include "ops/nn/loss.h"

#include "kernels/math/formulas.h"
#include "ops/common/algebra.h"
#include "ops/common/jvp.h"

/* A kernel's operands: a, b and, for some, a constant c that shapes the loss. */
enum { INPUT, TARGET, SETTING };

typedef struct {
    LossReduction reduction;
    double divisor; /* of the sum */
} LossParams;

static Variable *loss_forward(FORWARD_ARGUMENTS) {
    const DType dtype = dtype_promote(in[INPUT]->dtype, in[TARGET]->dtype);
    return reduce_losses(map_new(op->detail, dtype, in), ((const LossParams *)params)->reduction);
}

/* Each vjp gives the terms of the sum, divided already for a mean. */
static Variable *loss_jvp(Forward *f) {
    const bool is_reduced = ((const LossParams *)f->b.params)->reduction != LOSS_EACH;
    return reduce_losses(symmetric_jvp(f), is_reduced ? LOSS_SUM : LOSS_EACH);
}

#define LOSS(name, vjp, kernel, arity)  \
    {name,                              \
     vjp,                               \
     loss_forward,                      \
     .detail = &kernel,                 \
     .jvp = loss_jvp,                   \
     .params_size = sizeof(LossParams), \
     .saves = {USES_ALL, USES_ALL},     \
     .constant_inputs = arity - 2}

/* How many elements the two have once they are broadcast, if they can be. */
static double count_pairs(const Variable *a, const Variable *b) {
    double count = a->numel;
    for (int d = 1; d <= b->ndim; d++)
        if (d > a->ndim || a->sizes[a->ndim - d] == 1)
            count *= b->sizes[b->ndim - d];
    return count;
}

static const Primitive absolute;

/* Of these losses, PyTorch gives only l1_loss a meaning for complex numbers. */
static Variable *complex_distances(Variable *const *operands) {
    Variable *distances = op_sub(operands[INPUT], operands[TARGET]);
    Py_XSETREF(distances, op_abs(distances));
    return distances;
}

static Variable *apply_loss(const Primitive *loss, Variable *const *operands,
                            LossReduction reduction) {
    if (loss == &absolute && UNLIKELY(dtype_is_complex(operands[INPUT]->dtype) ||
                                      dtype_is_complex(operands[TARGET]->dtype)))
        return reduce_losses(complex_distances(operands), reduction);
    double divisor = reduction == LOSS_MEAN ? count_pairs(operands[INPUT], operands[TARGET]) : 1;
    return apply(loss, operands, 2 + loss->constant_inputs, &(LossParams){reduction, divisor});
}

/* The chain rule, given the slope of each element's loss as slope * factor. An element that the
 * total leaves out gets 0, even if its target is NaN. */
static Variable *chain(Backward *b, Variable *slope, double factor) {
    return op_weigh(slope, scaled(b, b->grad, factor / ((const LossParams *)b->params)->divisor));
}

/* Losses of the difference. */

/* Taken from the side whose gradient is wanted, since these losses are symmetric. */
static Variable *difference(Backward *b) {
    return minus(b, promoted(b, b->input), promoted(b, 1 - b->input));
}

static Variable *squared_vjp(Backward *b) {
    return chain(b, difference(b), 2);
}

static Variable *absolute_vjp(Backward *b) {
    return chain(b, temp(b, op_sign(difference(b))), 1);
}

FLOAT_KERNEL(clamped_difference_kernel, 3, (a - b < -c) ? -c : (a - b > c) ? c : a - b);

static Variable *clamped_difference(Backward *b) {
    Variable *limit = b->saved[SETTING];
    if (!b->create_graph) {
        Variable *operands[] = {b->saved[b->input], b->saved[1 - b->input], limit};
        return temp(b, map_new(&clamped_difference_kernel, b->grad->dtype, operands));
    }
    Variable *raised = function_of_pair(b, &maximum_op, difference(b), temp(b, op_neg(limit)));
    return function_of_pair(b, &minimum_op, raised, limit);
}

static Variable *huber_vjp(Backward *b) {
    return chain(b, clamped_difference(b), 1);
}

static Variable *smooth_vjp(Backward *b) {
    return chain(b, over(b, clamped_difference(b), b->saved[SETTING]), 1);
}

FLOAT_KERNEL(squared_kernel, 2, (a - b) * (a - b));
NUMBER_KERNEL(absolute_kernel, 2, DISTANCE, a > b ? (uint64_t)a - b : (uint64_t)b - a);
FLOAT_KERNEL(huber_kernel, 3, DISTANCE < c ? (a - b) * (a - b) / 2 : c * (DISTANCE - c / 2));
FLOAT_KERNEL(smooth_kernel, 3, DISTANCE < c ? (a - b) * (a - b) / 2 / c : DISTANCE - c / 2);

static const Primitive squared = LOSS("MseLossBackward0", squared_vjp, squared_kernel, 2);
static const Primitive absolute = LOSS("L1LossBackward0", absolute_vjp, absolute_kernel, 2);
static const Primitive huber = LOSS("HuberLossBackward0", huber_vjp, huber_kernel, 3);
static const Primitive smooth = LOSS("SmoothL1LossBackward0", smooth_vjp, smooth_kernel, 3);

static bool check_weight_shape(const Variable *weight, const Variable *x) {
    return !weight || shape_equal(shape_of(weight), shape_of(x)) ||
           fail(PyExc_ValueError, "the weight has shape %s, but the input has shape %s",
                SHAPE_TEXT(weight), SHAPE_TEXT(x));
}

/* Comparing a column with a row is a common slip, and gives a plausible number. */
static bool warn_of_broadcast(const Variable *x, const Variable *target) {
    return shape_equal(shape_of(x), shape_of(target)) ||
           warn(PyExc_UserWarning,
                "the target size %s differs from the input size %s, so they are "
                "broadcast, which is rarely what a loss is meant to do",
                SHAPE_TEXT(target), SHAPE_TEXT(x));
}

static Variable *weighted_loss(const Primitive *loss, Variable *const *operands, Variable *weight,
                               LossReduction reduction) {
    if (!weight)
        return apply_loss(loss, operands, reduction);
    Variable *losses = apply_loss(loss, operands, LOSS_EACH);
    Py_XSETREF(losses, op_weigh(losses, weight));
    return reduce_losses(losses, reduction);
}

/* `limit` is where the quadratic part ends, for the losses that have one. */
static Variable *distance_loss(const Call *call, const Primitive *loss, double limit,
                               Variable *weight, LossReduction reduction) {
    Variable *operands[] = {call->args[INPUT].tensor, call->args[TARGET].tensor, NULL};
    if (!check_weight_shape(weight, operands[INPUT]) ||
        !warn_of_broadcast(operands[INPUT], operands[TARGET]))
        return NULL;
    if (loss->constant_inputs && !(operands[SETTING] = variable_from_number(real_scalar(limit))))
        return NULL;
    Variable *result = weighted_loss(loss, operands, weight, reduction);
    Py_XDECREF(operands[SETTING]);
    return result;
}

/* Reads (size_average, reduce, reduction) from the position `first`. */
static bool read_reduction_at(const Call *call, int first, LossReduction *reduction) {
    const Argument *args = call->args + first;
    return read_loss_reduction(&args[0], &args[1], args[2].text, reduction);
}

/* Only for these two is a weighted mean divided by the sum of the weights. */
static void *call_mse_or_l1(const Call *call) {
    Variable *weight = optional_tensor(&call->args[5]);
    LossReduction reduction;
    if (!read_reduction_at(call, 2, &reduction))
        return NULL;
    if (!weight || reduction != LOSS_MEAN)
        return distance_loss(call, call->detail, 0, weight, reduction);
    Variable *result = distance_loss(call, call->detail, 0, weight, LOSS_SUM);
    Variable *total = result ? op_sum(weight, all_dims(weight->ndim), false) : NULL;
    Py_XSETREF(result, op_div(result, total));
    Py_XDECREF(total);
    return result;
}

static void *call_smooth_l1(const Call *call) {
    double beta = call->args[5].real;
    LossReduction reduction;
    if (!(beta >= 0))
        return fail(PyExc_RuntimeError, "beta must not be negative or NaN");
    if (!read_reduction_at(call, 2, &reduction))
        return NULL;
    return distance_loss(call, beta == 0 ? &absolute : &smooth, beta, NULL, reduction);
}

static void *call_huber(const Call *call) {
    const Argument absent = {.is_none = true};
    double delta = call->args[3].real;
    LossReduction reduction;
    if (!(delta > 0))
        return fail(PyExc_RuntimeError, "delta must be positive");
    if (!read_loss_reduction(&absent, &absent, call->args[2].text, &reduction))
        return NULL;
    return distance_loss(call, &huber, delta, optional_tensor(&call->args[4]), reduction);
}

/* Binary cross entropy. As in PyTorch, floors under the logarithm and under the gradient's
 * denominator keep both finite for a probability of exactly 0 or 1. */

#define LOWEST_VARIANCE 1e-12

static Variable *binary_vjp(Backward *b) {
    Variable *p = b->saved[INPUT], *q = one_minus(b, p);
    if (b->input == TARGET)
        return chain(b, minus(b, temp(b, op_log(q)), temp(b, op_log(p))), 1);
    Variable *variance = with_number(b, &maximum_op, times(b, p, q), LOWEST_VARIANCE);
    return chain(b, over(b, minus(b, p, b->saved[TARGET]), variance), 1);
}

LONG_FLOAT_KERNEL(binary_kernel, 2,
                  (b - 1) * FLOORED(vector_log1p(-a)) - b * FLOORED(vector_log(a)));
static const Primitive binary = LOSS("BinaryCrossEntropyBackward0", binary_vjp, binary_kernel, 2);

/* (1 - b) softplus(a) + c b softplus(-a), in a form where nothing overflows or cancels. */
LONG_FLOAT_KERNEL(logits_kernel, 3,
                  (1 - b + c * b) * vector_log1p(vector_exp(-REAL_FUNCTION(fabs)(a))) +
                      WEIGHED(a, a > 0 ? 1 - b : -c * b));

static Variable *logits_vjp(Backward *b);
static const Primitive logits =
    LOSS("BinaryCrossEntropyWithLogitsBackward0", logits_vjp, logits_kernel, 3);

static Variable *logits_loss_at(Backward *b, double target) {
    Variable *operands[] = {promoted(b, INPUT), NULL, b->saved[SETTING]};
    operands[TARGET] =
        temp(b, op_full((Shape){0}, real_scalar(target), b->grad->dtype, DEVICE_CPU));
    if (!operands[INPUT] || !operands[TARGET])
        return NULL;
    return temp(b, apply_loss(&logits, operands, LOSS_EACH));
}

LONG_FLOAT_KERNEL(logits_slope_kernel, 3, (1 - b) * vector_sigmoid(a) - b * vector_sigmoid(-a) * c);

static Variable *logits_vjp(Backward *b) {
    if (b->input == TARGET) /* the loss is a straight line in the target */
        return chain(b, minus(b, logits_loss_at(b, 1), logits_loss_at(b, 0)), 1);
    if (!b->create_graph)
        return chain(b, temp(b, map_new(&logits_slope_kernel, b->grad->dtype, b->saved)), 1);
    Variable *x = promoted(b, INPUT), *target = promoted(b, TARGET);
    Variable *up = times(b, one_minus(b, target), function_of(b, &sigmoid_op, x));
    Variable *down = times(b, target, function_of(b, &sigmoid_op, temp(b, op_neg(x))));
    return chain(b, minus(b, up, times(b, down, b->saved[SETTING])), 1);
}

FLOAT_PREDICATE_KERNEL(improbable_kernel, 1, !(a >= 0) | !(a <= 1));

static bool check_probabilities(Variable *x, const char *name) {
    static const DeferredError error = {
        AS_RUNTIME_ERROR, "binary_cross_entropy",
        "all elements of the input and the target must be between 0 and 1, but one is %S"};
    bool found;
    return find_forbidden(&improbable_kernel, x->dtype, x, &error, &found) &&
           (!found || fail(PyExc_RuntimeError, "all elements of %s must be between 0 and 1", name));
}

static bool check_real_weight(const Variable *weight, const Variable *x, const char *name) {
    if (weight && dtype_is_complex(weight->dtype))
        return fail(PyExc_RuntimeError, "%s must be real, not %s", name, dtype_name(weight->dtype));
    return !weight || shape_expands_to(shape_of(weight), shape_of(x)) ||
           fail(PyExc_RuntimeError, "a %s of shape %s cannot be broadcast to the input's shape %s",
                name, SHAPE_TEXT(weight), SHAPE_TEXT(x));
}

/* For (input, target, weight, size_average, reduce, reduction). */
static bool read_binary_call(const Call *call, LossReduction *reduction) {
    const Variable *x = call->args[INPUT].tensor, *target = call->args[TARGET].tensor;
    if (!shape_equal(shape_of(x), shape_of(target)))
        return fail(PyExc_ValueError, "the target size %s must be the input size %s",
                    SHAPE_TEXT(target), SHAPE_TEXT(x));
    return check_real_weight(optional_tensor(&call->args[2]), x, "weight") &&
           read_reduction_at(call, 3, reduction);
}

/* The result has the target's dtype, whatever those of the input and the weights are. */
static Variable *binary_loss(const Call *call, const Primitive *loss, Variable *setting,
                             LossReduction reduction) {
    Variable *operands[] = {call->args[INPUT].tensor, call->args[TARGET].tensor, setting};
    Variable *result = weighted_loss(loss, operands, optional_tensor(&call->args[2]), reduction);
    Py_XSETREF(result, op_cast(result, operands[TARGET]->dtype));
    return result;
}

static void *call_binary(const Call *call) {
    Variable *x = call->args[INPUT].tensor, *target = call->args[TARGET].tensor;
    LossReduction reduction;
    if (!read_binary_call(call, &reduction))
        return NULL;
    if (x->dtype != target->dtype)
        return fail(PyExc_RuntimeError, "expected one dtype, but got %s and a target of %s",
                    dtype_name(x->dtype), dtype_name(target->dtype));
    if (!check_probabilities(x, "input") || !check_probabilities(target, "target"))
        return NULL;
    return binary_loss(call, &binary, NULL, reduction);
}

static void *call_logits(const Call *call) {
    Variable *x = call->args[INPUT].tensor, *target = call->args[TARGET].tensor;
    Variable *pos_weight = optional_tensor(&call->args[6]);
    LossReduction reduction;
    if (!read_binary_call(call, &reduction) || !check_real_weight(pos_weight, x, "pos_weight") ||
        !check_constant(pos_weight, "pos_weight"))
        return NULL;
    if (!dtype_is_floating(target->dtype))
        return fail(PyExc_RuntimeError, "expected a floating point target, not %s",
                    dtype_name(target->dtype));
    pos_weight = pos_weight ? variable_ref(pos_weight) : variable_from_number(real_scalar(1));
    Variable *result = pos_weight ? binary_loss(call, &logits, pos_weight, reduction) : NULL;
    Py_XDECREF(pos_weight);
    return result;
}

#define PAIR "(input: Tensor, target: Tensor, "
#define REDUCTION LEGACY_FLAGS ", reduction: str = 'mean'"
#define WEIGHT "weight: Tensor | None = None"

const OpDefinition elementwise_loss_ops[] = {
    {"nn.functional.mse_loss" PAIR REDUCTION ", " WEIGHT ") -> Tensor",
     "The squared differences, reduced by 'mean', 'sum' or 'none'.", FUNCTION, call_mse_or_l1,
     &squared},
    {"nn.functional.l1_loss" PAIR REDUCTION ", " WEIGHT ") -> Tensor",
     "The absolute differences, reduced by 'mean', 'sum' or 'none'.", FUNCTION, call_mse_or_l1,
     &absolute},
    {"nn.functional.smooth_l1_loss" PAIR REDUCTION ", beta: float = 1.0) -> Tensor",
     "l1_loss with its kink rounded off by a parabola, for differences below `beta`.", FUNCTION,
     call_smooth_l1},
    {"nn.functional.huber_loss" PAIR "reduction: str = 'mean', delta: float = 1.0, " WEIGHT
     ") -> Tensor",
     "Half the squared difference up to `delta`, and a straight line from there on.", FUNCTION,
     call_huber},
    {"nn.functional.binary_cross_entropy" PAIR WEIGHT ", " REDUCTION ") -> Tensor",
     "-(target log(input) + (1 - target) log(1 - input)), with no logarithm below -100.", FUNCTION,
     call_binary},
    {"nn.functional.binary_cross_entropy_with_logits" PAIR WEIGHT ", " REDUCTION
     ", pos_weight: Tensor | None = None) -> Tensor",
     "binary_cross_entropy of sigmoid(input), accurate for any logit. `pos_weight` scales the "
     "term of the positive class.",
     FUNCTION, call_logits},
    {0},
};
