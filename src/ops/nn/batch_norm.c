/* batch_norm, instance_norm and group_norm, for inputs [batch, channels, ...]. They are made of
 * recorded ops, and so have no vjp of their own. */
#include "ops/common/algebra.h"

#include "ops/common/dims.h"
#include "ops/common/in_place.h"
#include "ops/common/jvp.h"
#include "ops/elementwise/blend.h"
#include "ops/nn/layer_norm.h"

enum { INPUT, RUNNING_MEAN, RUNNING_VAR, WEIGHT, BIAS, USES_OWN_STATISTICS, MOMENTUM, EPS };

/* From this many elements on, it pays to take the mean from the bias, and not from the input. */
#define LARGE_INPUT 4096

/* The intermediate results of one call. */
typedef struct {
    int count;
    Variable *items[48];
} Held;

/* Consumes a result, which may be NULL, and lends it back. */
static Variable *hold(Held *held, Variable *x) {
    assert(held->count < COUNT_OF(held->items));
    return held->items[held->count++] = x;
}

static Variable *with(Held *held, const Primitive *op, Variable *a, Variable *b) {
    return hold(held, apply_elementwise(op, (Variable *[]){a, b}));
}

static Variable *with_real(Held *held, const Primitive *op, Variable *x, double number) {
    Scalar scalar = real_scalar(number);
    return x ? hold(held, apply_with_numbers(op, x, &scalar, false)) : NULL;
}

/* A vector of one value for each channel, shaped to broadcast against x. */
static Variable *per_channel(Held *held, Variable *vector, const Variable *x) {
    if (x->ndim == 2)
        return vector;
    int64_t sizes[MAX_DIMS];
    for (int d = 0; d < x->ndim - 1; d++)
        sizes[d] = d ? 1 : x->sizes[1];
    return hold(held, op_reshape(vector, (Shape){x->ndim - 1, sizes}));
}

/* A running statistic, moved towards `factor` times the batch's mean of what was observed. */
static Variable *blend(Held *held, Variable *running, Variable *observed, double factor,
                       double momentum) {
    bool was_enabled = set_grad_enabled(false);
    DualLevel *level = swap_visible_level(NULL);
    Variable *mean =
        hold(held, op_mean(observed, all_dims(observed->ndim) & ~single_dim(1), false));
    Variable *step = with_real(held, &mul_op, mean, factor * momentum);
    Variable *kept = step ? with_real(held, &mul_op, running, 1 - momentum) : NULL;
    Variable *blended = with(held, &add_op, kept, step);
    swap_visible_level(level);
    set_grad_enabled(was_enabled);
    return blended;
}

/* The last step, and both are made ready first, so that a call which fails changes neither. */
static bool store_running(const Argument *args, Variable *const *blended) {
    Variable *mean = args[RUNNING_MEAN].tensor, *variance = args[RUNNING_VAR].tensor;
    if (!check_writable(mean) || !check_writable(variance) ||
        !unshare_all((Variable *[]){mean, variance}, 2))
        return false;
    bool was_enabled = set_grad_enabled(false);
    DualLevel *level = swap_visible_level(NULL);
    bool stored = assign(mean, blended[0]) && assign(variance, blended[1]);
    swap_visible_level(level);
    set_grad_enabled(was_enabled);
    return stored;
}

/* The graph saves the weight, so it gets a copy if store_running would count as a write to it. */
static Variable *weight_to_save(Held *held, const Argument *args, bool will_store) {
    Variable *weight = args[WEIGHT].tensor;
    bool is_at_risk = will_store && (weight->version == args[RUNNING_MEAN].tensor->version ||
                                     weight->version == args[RUNNING_VAR].tensor->version);
    return is_at_risk ? hold(held, op_clone(weight)) : weight;
}

/* The standardized input is deviations * scale, where an absent scale is 1, and absent deviations
 * are left to be found from the mean. That and the (biased) variance have their channels in
 * dimension 1. */
typedef struct {
    Variable *deviations, *scale, *mean, *variance;
} Standardized;

static bool find_scale(Held *held, const Argument *args, Standardized *s) {
    Variable *padded = with_real(held, &add_op, s->variance, args[EPS].real);
    return (s->scale = hold(held, apply_elementwise(&rsqrt_op, &padded))) != NULL;
}

/* The variance of values whose mean is 0, so that its gradient takes one pass. */
static Variable *variance_vjp(Backward *b) {
    const double count = reduced_count(input_shape(b), dims_of(b));
    return op_mul(b->saved[SLOT_A], scaled(b, b->grad, 2 / count));
}

static Variable *variance_of_deviations(Variable *x, DimSet dims) {
    static const Primitive op = {"VarBackward0", variance_vjp, ALONG_DIM(variance_kernel),
                                 .saves = {USES_A}, .jvp = reduction_jvp};
    return x ? apply_to(
                   &op, x,
                   &(DimParams){dims, x->dtype, true, .divisor = reduced_count(shape_of(x), dims)})
             : NULL;
}

/* Plain ops need no transposing. *is_sound says whether their sums could be trusted. */
static bool by_plain_ops(Held *held, const Argument *args, DimSet dims, Standardized *s,
                         bool *is_sound) {
    Variable *x = args[INPUT].tensor;
    s->mean = hold(held, op_mean(x, dims, true));
    /* Subtracting would negate the whole gradient before summing it. */
    s->deviations = x->numel < LARGE_INPUT ? with(held, &sub_op, x, s->mean)
                                           : with(held, &add_op, x, hold(held, op_neg(s->mean)));
    s->variance = hold(held, variance_of_deviations(s->deviations, dims));
    if (!find_scale(held, args, s))
        return false;
    DualLevel *level = swap_visible_level(NULL);
    Variable *reach =
        hold(held, map_new(mul_op.kernel, x->dtype, (Variable *[]){s->mean, s->scale}));
    swap_visible_level(level);
    const double limit = largest_plain_scale(x->dtype);
    *is_sound = reach && known_within(s->scale, 1 / limit, limit) &&
                known_within(reach, 0, largest_plain_mean(x->dtype));
    return reach != NULL;
}

/* layer_norm's kernel holds at any scale. Across a batch, it needs the channels to come first. */
static bool by_rows(Held *held, const Argument *args, DimSet dims, Standardized *s) {
    Variable *x = args[INPUT].tensor, *statistics;
    const bool spans_batch = dims & single_dim(0);
    Variable *rows = spans_batch ? hold(held, op_transpose(x, 0, 1)) : x;
    rows = hold(held, op_standardize(rows, x->ndim - 2 + spans_batch, args[EPS].real, &statistics));
    if (!hold(held, statistics))
        return false;
    if (spans_batch) {
        rows = hold(held, no_longer_a_view(op_contiguous(hold(held, op_transpose(rows, 0, 1)))));
        statistics = hold(held, op_unsqueeze(statistics, 1));
    }
    *s = (Standardized){.deviations = rows};
    return rows && (s->mean = hold(held, op_select(statistics, 0, ROW_MEANS))) &&
           (s->variance = hold(held, op_select(statistics, 0, ROW_VARIANCES)));
}

/* If there are running statistics, `blended` gets their next values. */
static bool own_statistics(Held *held, const Argument *args, DimSet dims, Standardized *s,
                           Variable **blended) {
    Variable *x = args[INPUT].tensor;
    int64_t count = reduced_count(shape_of(x), dims);
    if (count == 1)
        return fail(PyExc_ValueError, "training needs more than 1 value per channel, not shape %s",
                    SHAPE_TEXT(x));
    if (args[RUNNING_MEAN].is_none != args[RUNNING_VAR].is_none)
        return fail(PyExc_ValueError, "running_mean and running_var must be given together");
    bool is_sound = false;
    const bool is_in_rows = !(dims & single_dim(0)) && x->flags & IS_CONTIGUOUS;
    if (!device_is_cuda(x->device) && !is_in_rows && !by_plain_ops(held, args, dims, s, &is_sound))
        return false;
    if (!is_sound && !by_rows(held, args, dims, s))
        return false;
    if (args[RUNNING_MEAN].is_none || x->numel == 0)
        return true;
    double momentum = args[MOMENTUM].real, unbiasing = (double)count / (count - 1);
    return (blended[0] = blend(held, args[RUNNING_MEAN].tensor, s->mean, 1, momentum)) &&
           (blended[1] = blend(held, args[RUNNING_VAR].tensor, s->variance, unbiasing, momentum));
}

static bool running_statistics(Held *held, const Argument *args, Standardized *s) {
    Variable *x = args[INPUT].tensor;
    if (args[RUNNING_MEAN].is_none || args[RUNNING_VAR].is_none)
        return fail(PyExc_RuntimeError, "running_mean and running_var are needed outside training");
    Variable *means = args[RUNNING_MEAN].tensor, *variances = args[RUNNING_VAR].tensor;
    if (!(s->variance = per_channel(held, variances, x)) ||
        !(s->mean = per_channel(held, means, x)) || !find_scale(held, args, s))
        return false;
    if (x->numel >= LARGE_INPUT && known_near_zero(means, variances, true))
        return true;
    return (s->deviations = with(held, &sub_op, x, s->mean)) != NULL;
}

static bool check_operands(const Argument *args) {
    static const char *const names[] = {NULL, "running_mean", "running_var", "weight", "bias"};
    Variable *x = args[INPUT].tensor;
    if (!check_float_kernel(x))
        return false;
    if (x->ndim < 2)
        return fail(PyExc_RuntimeError, "expected shape [batch, channels, ...], not %s",
                    SHAPE_TEXT(x));
    for (int i = RUNNING_MEAN; i <= BIAS; i++) {
        if (args[i].is_none)
            continue;
        if (!shape_equal(shape_of(args[i].tensor), (Shape){1, x->sizes + 1}))
            return fail(PyExc_RuntimeError, "%s must have shape [%lld], not %s", names[i],
                        (long long)x->sizes[1], SHAPE_TEXT(args[i].tensor));
        if (!check_same_dtype_and_device(x, args[i].tensor))
            return false;
    }
    return true;
}

/* x * factor + bias for each channel. Either may be absent. */
static Variable *affine(Held *held, Variable *x, Variable *factor, Variable *bias) {
    if (bias && !(bias = per_channel(held, bias, x)))
        return NULL;
    if (factor && bias)
        return hold(held, apply_elementwise(&addcmul_op, (Variable *[]){bias, x, factor}));
    return factor ? with(held, &mul_op, x, factor) : bias ? with(held, &add_op, x, bias) : x;
}

/* A new reference to the result, which may be NULL. */
static Variable *released(Held *held, Variable *result) {
    Py_XINCREF(result);
    while (held->count > 0)
        Py_XDECREF(held->items[--held->count]);
    return result;
}

static Variable *normalize(const Argument *args, DimSet dims, bool row_major) {
    Held held;
    held.count = 0;
    Variable *x = args[INPUT].tensor, *blended[2] = {NULL};
    Standardized s = {NULL};
    bool ok = args[USES_OWN_STATISTICS].flag ? own_statistics(&held, args, dims, &s, blended)
                                             : running_statistics(&held, args, &s);
    Variable *factor = s.scale;
    if (ok && !args[WEIGHT].is_none) {
        Variable *weight = per_channel(&held, weight_to_save(&held, args, blended[1] != NULL), x);
        ok = (factor = s.scale ? with(&held, &mul_op, s.scale, weight) : weight) != NULL;
    }
    Variable *bias = optional_tensor(&args[BIAS]);
    if (ok && !s.deviations) {
        Variable *shift = with(&held, &mul_op, s.mean, factor);
        shift = hold(&held, op_reshape(shift, (Shape){1, x->sizes + 1}));
        ok = (bias = hold(&held, bias ? op_sub(bias, shift) : op_neg(shift))) != NULL;
    }
    Variable *result = ok ? affine(&held, s.deviations ? s.deviations : x, factor, bias) : NULL;
    if (row_major)
        result = hold(&held, made_row_major(variable_ref(result)));
    if (result && blended[1] && !store_running(args, blended))
        result = NULL;
    return released(&held, result);
}

/* A vector of no elements stands for an empty batch of any shape. The parameters join the graph all
 * the same, so that they get zero gradients. */
static Variable *of_shapeless_batch(const Argument *args) {
    Variable *result = op_clone(args[INPUT].tensor);
    for (int i = WEIGHT; result && i <= BIAS; i++) {
        if (args[i].is_none)
            continue;
        Variable *total = op_sum(args[i].tensor, all_dims(args[i].tensor->ndim), false);
        Py_SETREF(result, op_add(result, total));
        Py_XDECREF(total);
    }
    return result;
}

static void *call_batch_norm(const Call *call) {
    const Argument *args = call->args;
    Variable *x = args[INPUT].tensor;
    if (x->ndim == 1 && x->numel == 0)
        return of_shapeless_batch(args);
    if (!check_operands(args))
        return NULL;
    if (args[EPS].real < 0 || (args[USES_OWN_STATISTICS].flag && args[EPS].real == 0))
        return fail(PyExc_ValueError, "eps must not be negative, nor 0 in training, but is %s",
                    real_text(args[EPS].real).text);
    bool has_channels_last = x->ndim >= 4 && strides_of(x)[1] == 1;
    return normalize(args, all_dims(x->ndim) & ~single_dim(1), !has_channels_last);
}

static void *call_instance_norm(const Call *call) {
    DimSet dims = all_dims(call->args[INPUT].tensor->ndim) & ~all_dims(2);
    return check_operands(call->args) ? normalize(call->args, dims, true) : NULL;
}

static void *call_group_norm(const Call *call) {
    const Argument absent = {.is_none = true};
    const Argument args[] = {call->args[0], absent, absent, call->args[2], call->args[3]};
    if (!check_operands(args))
        return NULL;
    Variable *x = args[INPUT].tensor, *statistics = NULL;
    const int64_t groups = call->args[1].integer;
    if (groups < 1 || x->sizes[1] % groups)
        return fail(PyExc_RuntimeError, "%lld channels do not make %lld equal groups",
                    (long long)x->sizes[1], (long long)groups);
    if (x->numel == groups && x->sizes[0] == 1)
        return fail(PyExc_ValueError, "shape %s has only 1 value for each of the groups",
                    SHAPE_TEXT(x));
    Held held;
    held.count = 0;
    const int64_t sizes[] = {x->sizes[0], groups, x->numel ? x->numel / x->sizes[0] / groups : 0};
    Variable *rows = hold(&held, op_reshape(x, (Shape){3, sizes}));
    rows = rows ? hold(&held, op_standardize(rows, 1, call->args[4].real, &statistics)) : NULL;
    Py_XDECREF(statistics);
    Variable *result = hold(&held, no_longer_a_view(op_reshape(rows, shape_of(x))));
    Variable *weight = optional_tensor(&args[WEIGHT]);
    if (!result || (weight && !(weight = per_channel(&held, weight, x))))
        return released(&held, NULL);
    return released(&held, affine(&held, result, weight, optional_tensor(&args[BIAS])));
}

#define AFFINE "weight: Tensor | None = None, bias: Tensor | None = None, "
#define LAST "momentum: float = 0.1, eps: float = 1e-05) -> Tensor"

const OpDefinition batch_norm_ops[] = {
    {"nn.functional.batch_norm(input: Tensor, running_mean: Tensor | None, running_var: Tensor | "
     "None, " AFFINE "training: bool = False, " LAST,
     "Standardizes each channel by the running statistics.\n\nIn training it uses those of the "
     "batch instead, and moves the running ones towards them in place.",
     FUNCTION, call_batch_norm},
    {"nn.functional.instance_norm(input: Tensor, running_mean: Tensor | None = None, running_var: "
     "Tensor | None = None, " AFFINE "use_input_stats: bool = True, " LAST,
     "As batch_norm, but each member of the batch is standardized by itself.", FUNCTION,
     call_instance_norm},
    {"nn.functional.group_norm(input: Tensor, num_groups: int, " AFFINE
     "eps: float = 1e-05) -> Tensor",
     "Standardizes each group of channels, in each member of the batch by itself.",
     FUNCTION | LIKE_INPUT, call_group_norm},
    {0},
};
