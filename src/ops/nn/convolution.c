/* Convolution and transposed convolution.
 *
 * An image, filters and a response are each computed from the other two (kernels/convolution.h).
 * The gradient for one operand is that operand computed from the other and from the incoming
 * gradient, which takes the result's role. So one op serves every order. */
#include "ops/nn/sliding.h"

#include "kernels/convolution.h"
#include "ops/common/jvp.h"

/* The op's params. Its inputs are the two given roles, in order, and then any bias. */
typedef struct {
    ConvolutionSizes sizes;
    ConvolutionRole wanted;
    int rank;
    bool has_batch;
} Convolution;

enum { BIAS_INPUT = 2 };

/* The data comes before the filters, as in the functions' arguments. */
static ConvolutionRole role_of_input(const Convolution *c, int input) {
    if (input == 0)
        return c->wanted == IMAGE ? RESPONSE : IMAGE;
    return c->wanted == FILTERS ? RESPONSE : FILTERS;
}

/* `sizes` has room for AXES + 2. */
static Shape shape_for(const Convolution *c, ConvolutionRole role, int64_t *sizes) {
    const ConvolutionSizes *s = &c->sizes;
    int ndim = 0;
    if (role != FILTERS && c->has_batch)
        sizes[ndim++] = s->batch;
    sizes[ndim++] = s->groups * (role == IMAGE ? s->channels : s->filters);
    if (role == FILTERS)
        sizes[ndim++] = s->channels;
    for (const Axis *axis = s->axes + AXES - c->rank; axis < s->axes + AXES; axis++)
        sizes[ndim++] = role == IMAGE ? axis->size : role == FILTERS ? axis->kernel : axis->steps;
    return (Shape){ndim, sizes};
}

/* The operands are working copies of the inputs. */
static bool run_kernel(const Convolution *c, Variable *result, Variable *const *operands) {
    ConvolutionJob job = {.sizes = c->sizes, .wanted = c->wanted};
    if (result->device == DEVICE_CPU)
        job.needs = convolution_needs(result->dtype, &c->sizes, c->wanted);
    if (job.needs.workspace_bytes > 0x1p52)
        return fail(OutOfMemoryError, "no room for the windows of shape %s", SHAPE_TEXT(result));
    return launch(&(Launch){&kernel_convolve, result->device, result->dtype, &job,
                            ACCESSES(fills(result, &job.out),
                                     reads(operands[0], &job.given[role_of_input(c, 0)]),
                                     reads(operands[1], &job.given[role_of_input(c, 1)]),
                                     reads(operands[BIAS_INPUT], &job.bias),
                                     workspace((int64_t)job.needs.workspace_bytes, &job.workspace)),
                            .nanoseconds = job.needs.nanoseconds});
}

/* Sums of no terms leave only the bias. */
static bool fill_with_bias(const Convolution *c, Variable *result, Variable *bias) {
    Variable *values;
    if (bias) {
        const int64_t sizes[] = {bias->numel, 1, 1, 1};
        values = variable_alias_as(bias, (Shape){1 + c->rank, sizes}, NULL, bias->offset);
    } else {
        values = op_zeros((Shape){0, NULL}, result->dtype, result->device);
    }
    const bool done = values && copy_into(result, values);
    Py_XDECREF(values);
    return done;
}

static Variable *convolution_forward(FORWARD_ARGUMENTS) {
    const Convolution *c = params;
    int64_t sizes[AXES + 2];
    const DType dtype = in[0]->dtype;
    Variable *operands[3] = {NULL};
    Variable *result =
        variable_new(working_dtype(dtype), in[0]->device, shape_for(c, c->wanted, sizes), NULL);
    if (!result || result->numel == 0)
        return in_own_dtype(result, dtype);
    bool ok = true;
    for (int i = 0; ok && i < count; i++)
        ok = (operands[i] = working_copy(in[i])) != NULL;
    ok = ok && (in[0]->numel && in[1]->numel ? run_kernel(c, result, operands)
                                             : fill_with_bias(c, result, operands[BIAS_INPUT]));
    for (int i = 0; i < count; i++)
        Py_XDECREF(operands[i]);
    return in_own_dtype(result_if(ok, result), dtype);
}

static Variable *convolution_vjp(Backward *b) {
    Convolution c = *(const Convolution *)b->params;
    if (b->input == BIAS_INPUT)
        return op_sum(b->grad, all_dims(b->grad->ndim) & ~single_dim(c.has_batch), false);
    const ConvolutionRole of_result = c.wanted;
    c.wanted = role_of_input(&c, b->input);
    Variable *inputs[2];
    for (int i = 0; i < 2; i++) {
        const ConvolutionRole role = role_of_input(&c, i);
        int64_t sizes[AXES + 2];
        inputs[i] = role == of_result ? b->grad : b->saved[1 - b->input];
        if (!check_still_like(inputs[i], shape_for(&c, role, sizes), b->grad->dtype,
                              b->grad->device))
            return NULL;
    }
    return apply(b->node->op, inputs, 2, &c);
}

static const Primitive convolution_op = {
    "ConvolutionBackward0",    convolution_vjp,
    convolution_forward,       .params_size = sizeof(Convolution),
    .saves = {USES_B, USES_A}, .jvp = bilinear_jvp};

static Variable *convolve(const Convolution *c, Variable *x, Variable *weight, Variable *bias) {
    return apply(&convolution_op, (Variable *[]){x, weight, bias}, bias ? 3 : 2, c);
}

/* One part of a complex convolution: that of x's real part with `weight` and `bias`, and that of
 * its imaginary part with `other_weight`, put together by `join`. */
static Variable *convolve_parts(const Convolution *c, Variable *const *x, Variable *weight,
                                Variable *bias, Variable *other_weight,
                                Variable *(*join)(Variable *, Variable *)) {
    Variable *first = convolve(c, x[0], weight, bias);
    Variable *result = first ? convolve(c, x[1], other_weight, NULL) : NULL;
    Py_XSETREF(result, join(first, result));
    Py_XDECREF(first);
    return result;
}

static Variable *complex_convolution(const Convolution *c, Variable *const *inputs) {
    Variable *parts[3][2] = {{NULL}}, **x = parts[0], **weight = parts[1], **bias = parts[2];
    bool ok = true;
    for (int i = 0; ok && i < 3 && inputs[i]; i++)
        ok = (parts[i][0] = op_real(inputs[i])) && (parts[i][1] = op_imag(inputs[i]));
    Variable *real = ok ? convolve_parts(c, x, weight[0], bias[0], weight[1], op_sub) : NULL;
    Variable *result = real ? convolve_parts(c, x, weight[1], bias[1], weight[0], op_add) : NULL;
    Py_XSETREF(result, op_complex(real, result));
    Py_XDECREF(real);
    for (int i = 0; i < 3; i++) {
        Py_XDECREF(parts[i][0]);
        Py_XDECREF(parts[i][1]);
    }
    return result;
}

/* Arguments */

typedef struct {
    int rank;
    enum { PADDED_BY_AMOUNTS, PADDED_BY_NAME, TRANSPOSED } kind;
} Variant;

/* Sets all the sizes but the axes. */
static bool read_channels(Convolution *c, Variable *x, Variable *weight, int64_t groups) {
    if (!check_image_rank(x, c->rank))
        return false;
    if (groups < 1)
        return fail(PyExc_RuntimeError, "groups must be at least 1, not %lld", (long long)groups);
    c->has_batch = x->ndim == c->rank + 2;
    const int64_t given = x->sizes[c->has_batch];
    int64_t channels;
    if (weight->ndim != c->rank + 2 || weight->sizes[0] % groups ||
        __builtin_mul_overflow(weight->sizes[1], groups, &channels) ||
        given != (c->wanted == IMAGE ? weight->sizes[0] : channels))
        return fail(PyExc_RuntimeError,
                    "with groups=%lld, a weight of shape %s does not suit an input of shape %s",
                    (long long)groups, SHAPE_TEXT(weight), SHAPE_TEXT(x));
    c->sizes.batch = c->has_batch ? x->sizes[0] : 1;
    c->sizes.groups = groups;
    c->sizes.channels = weight->sizes[1];
    c->sizes.filters = weight->sizes[0] / groups;
    return true;
}

static bool check_operands(const Convolution *c, Variable *const *inputs) {
    const Variable *x = inputs[0], *bias = inputs[BIAS_INPUT];
    const int64_t count =
        c->sizes.groups * (c->wanted == IMAGE ? c->sizes.channels : c->sizes.filters);
    if (bias && (bias->ndim != 1 || bias->numel != count))
        return fail(PyExc_RuntimeError, "bias must have shape [%lld], not %s", (long long)count,
                    SHAPE_TEXT(bias));
    return check_same_dtype_and_device(inputs[0], inputs[1]) &&
           (!bias || check_same_dtype_and_device(inputs[0], inputs[BIAS_INPUT])) &&
           (x->dtype != DTYPE_BOOL || fail_unsupported_dtype(x->dtype));
}

/* `name` is NULL if the padding is in the axes already. An odd total puts the extra one after. */
static bool fit_windows(const Variable *x, Axis *axes, const char *name) {
    const bool is_same = name && strcmp(name, "same") == 0;
    if (name && !is_same && strcmp(name, "valid") != 0)
        return fail(PyExc_RuntimeError, "padding must be 'same', 'valid' or integers, not '%s'",
                    name);
    for (Axis *axis = axes; axis < axes + AXES; axis++) {
        if (is_same && axis->stride != 1)
            return fail(PyExc_RuntimeError, "padding='same' needs stride 1, not %lld",
                        (long long)axis->stride);
        const int64_t total = is_same ? axis_reach(axis) - 1 : 2 * axis->before;
        axis->before = total / 2;
        if (!count_steps(x, axis, total - axis->before, false))
            return false;
    }
    return true;
}

/* The input holds the steps. `extra` chooses among the sizes of image that have that many. */
static bool fit_image(const Variable *x, Axis *axes, Ints extra, int rank) {
    if (!check_per_axis("output_padding", extra, rank, 0))
        return false;
    for (int a = 0; a < AXES; a++) {
        Axis *axis = &axes[a];
        const int64_t more = value_for_axis(extra, rank, a, 0);
        if (more >= axis->stride && more >= axis->dilation)
            return fail(PyExc_RuntimeError,
                        "output_padding %lld must be less than stride %lld or dilation %lld",
                        (long long)more, (long long)axis->stride, (long long)axis->dilation);
        axis->steps = axis->size;
        const bool fits = axis->steps > 0 && (axis->steps - 1.0) * axis->stride <= 0x1p60;
        if (fits)
            axis->size =
                (axis->steps - 1) * axis->stride + axis_reach(axis) + more - 2 * axis->before;
        if (!fits || axis->size < 1)
            return fail(PyExc_RuntimeError,
                        "shape %s with stride %lld and padding %lld gives no valid output size",
                        SHAPE_TEXT(x), (long long)axis->stride, (long long)axis->before);
    }
    return true;
}

static void *call_convolution(const Call *call) {
    const Variant *variant = call->detail;
    const Argument *args = call->args;
    const bool is_transposed = variant->kind == TRANSPOSED,
               is_named = variant->kind == PADDED_BY_NAME;
    Variable *x = args[0].tensor, *weight = args[1].tensor;
    Variable *inputs[] = {x, weight, optional_tensor(&args[2])};
    Convolution c = {.wanted = is_transposed ? IMAGE : RESPONSE, .rank = variant->rank};
    if (!read_channels(&c, x, weight, args[6].integer) || !check_operands(&c, inputs))
        return NULL;
    const WindowArguments windows = {
        .rank = c.rank,
        .kernel = {c.rank, weight->sizes + 2},
        .stride = args[3].ints,
        .padding = is_named ? (Ints){1, (const int64_t[]){0}} : args[4].ints,
        .dilation = args[is_transposed ? 7 : 5].ints,
    };
    if (!read_axes(x, &windows, c.sizes.axes) ||
        !(is_transposed ? fit_image(x, c.sizes.axes, args[5].ints, c.rank)
                        : fit_windows(x, c.sizes.axes, is_named ? args[4].text : NULL)))
        return NULL;
    if (UNLIKELY(dtype_is_complex(x->dtype)))
        return complex_convolution(&c, inputs);
    return convolve(&c, x, weight, inputs[BIAS_INPUT]);
}

#define OPERANDS "d(input: Tensor, weight: Tensor, bias: Tensor | None = None, stride: Ints = 1, "

#define CONVOLUTION(rank, padding, kind, doc)            \
    {"nn.functional.conv" #rank OPERANDS padding         \
     ", dilation: Ints = 1, groups: int = 1) -> Tensor", \
     doc, FUNCTION, call_convolution, (&(const Variant){rank, kind})}
#define CONV(rank)                                                                                \
    CONVOLUTION(rank, "padding: Ints = 0", PADDED_BY_AMOUNTS,                                     \
                "Correlates an input [batch, channels, ...] with filters [count, channels / "     \
                "groups, ...]. The batch is optional. Padding is with zeros, and may be 'valid' " \
                "(none) or 'same'."),                                                             \
        CONVOLUTION(rank, "padding: str = 'valid'", PADDED_BY_NAME, NULL)
#define CONV_TRANSPOSE(rank)                                                                   \
    {"nn.functional.conv_transpose" #rank OPERANDS                                             \
     "padding: Ints = 0, output_padding: Ints = 0, groups: int = 1, dilation: Ints = 1) -> "   \
     "Tensor",                                                                                 \
     "The gradient of a convolution's input, given that of its result and filters [channels, " \
     "count / groups, ...]. `output_padding` lengthens the result at its end.",                \
     FUNCTION, call_convolution, (&(const Variant){rank, TRANSPOSED})}

const OpDefinition convolution_ops[] = {
    CONV(1), CONV(2), CONV(3), CONV_TRANSPOSE(1), CONV_TRANSPOSE(2), CONV_TRANSPOSE(3), {0}};
