/* max_pool and avg_pool, plain, adaptive and fractional. Once the winners are known, both are
 * linear maps. The gradient of taking is spreading and that of spreading is taking, so every order
 * works. */
#include "ops/nn/pooling.h"

#include "kernels/cpu/nn/random_windows.h"
#include "kernels/pooling.h"
#include "ops/common/jvp.h"
#include "ops/common/zero_slope.h"
#include "ops/nn/sliding.h"

/* The params. A step that follows winners has them as a second input. */
typedef struct {
    PoolingSizes sizes;
    PoolingStep step;
    int rank;
    Variable **winners; /* gets those of FIND_MAXIMA, unless NULL. A node keeps all but this */
} Pooling;

/* x's leading dimensions, then the images' sizes or the steps. `sizes` has room for AXES + 2. */
static Shape shape_for(const Pooling *p, const Variable *x, bool of_images, int64_t *sizes) {
    for (int d = 0; d < x->ndim; d++) {
        const int a = d - x->ndim + AXES;
        sizes[d] = a < AXES - p->rank ? x->sizes[d]
                   : of_images        ? p->sizes.axes[a].size
                                      : p->sizes.axes[a].steps;
    }
    return (Shape){x->ndim, sizes};
}

/* The number of channels if the kernel can read them where they lie, side by side, and else 0. */
static int64_t last_channels(const Pooling *p, const Variable *x) {
    const int channel_dim = x->ndim - p->rank - 1;
    if (x->flags & IS_CONTIGUOUS || x->device != DEVICE_CPU || !dtype_is_float(x->dtype) ||
        (p->step != FIND_MAXIMA && p->step != TAKE_MEANS) ||
        x->sizes[channel_dim] < CHANNELS_AT_ONCE || strides_of(x)[channel_dim] != 1 ||
        plane_size(p->sizes.axes) > INT32_MAX)
        return 0;
    int64_t stride = x->sizes[channel_dim];
    for (int d = x->ndim - 1; d >= 0; d--) {
        if (d != channel_dim && x->sizes[d] > 1 && strides_of(x)[d] != stride)
            return 0;
        stride *= d == channel_dim ? 1 : x->sizes[d];
    }
    return x->sizes[channel_dim];
}

static Variable *pooling_forward(FORWARD_ARGUMENTS) {
    const Pooling *p = params;
    Variable *x = in[0], *found = NULL, *given = NULL, *operand = NULL;
    int64_t sizes[AXES + 2];
    const Shape shape = shape_for(p, x, p->step >= SPREAD_WINNERS, sizes);
    if (p->winners && !(found = *p->winners = variable_new(DTYPE_INT64, x->device, shape, NULL)))
        return NULL;
    Variable *result = variable_new(working_dtype(x->dtype), x->device, shape, NULL);
    if (!result || result->numel == 0)
        return in_own_dtype(result, x->dtype);
    PoolingJob job = {.sizes = p->sizes, .step = p->step, .last_channels = last_channels(p, x)};
    const bool ok =
        (operand = job.last_channels ? variable_ref(x) : working_copy(x)) &&
        (count == 1 || (given = working_copy(in[1]))) &&
        launch(&(Launch){&kernel_pool, result->device, result->dtype, &job,
                         ACCESSES(fills(result, &job.out), reads(operand, &job.in),
                                  given ? reads(given, &job.winners) : fills(found, &job.winners)),
                         .nanoseconds = pooling_nanoseconds(&p->sizes)});
    Py_XDECREF(operand);
    Py_XDECREF(given);
    return in_own_dtype(result_if(ok, result), x->dtype);
}

static bool save_winners(SAVE_ARGUMENTS) {
    Variable **winners = ((const Pooling *)params)->winners;
    if (winners) /* a finalizer may have turned recording on since that was decided */
        node_save_input(node, SLOT_B, *winners);
    return winners || fail(PyExc_RuntimeError, "the input came to require grad during the op");
}

#define POOLING(name)                                       \
    name, pooling_vjp, pooling_forward, .jvp = pooling_jvp, \
        .params_size = offsetof(Pooling, winners)

static Variable *pooling_vjp(Backward *b), *pooling_jvp(Forward *f);

static const Primitive of_means = {POOLING("PoolingGradientBackward0")};
static const Primitive of_winners = {POOLING("PoolingGradientBackward0"), .saves = {USES_B},
                                     .constant_inputs = 1};

static Variable *pooling_jvp(Forward *f) {
    const Pooling *p = f->b.params;
    if (p->step != FIND_MAXIMA)
        return linear_jvp(f);
    if (!p->winners) /* as in save_winners */
        return fail(PyExc_RuntimeError, "the input came to have a tangent during the op");
    return apply(&of_winners, (Variable *[]){f->tangents[0], *p->winners}, 2,
                 &(Pooling){p->sizes, TAKE_WINNERS, p->rank, NULL});
}

static Variable *pooling_vjp(Backward *b) {
    static const PoolingStep opposites[] = {
        [FIND_MAXIMA] = SPREAD_WINNERS, [TAKE_WINNERS] = SPREAD_WINNERS,
        [TAKE_MEANS] = SPREAD_MEANS,    [SPREAD_WINNERS] = TAKE_WINNERS,
        [SPREAD_MEANS] = TAKE_MEANS,
    };
    const Pooling *forward = b->params;
    const Pooling p = {forward->sizes, opposites[forward->step], forward->rank, NULL};
    Variable *winners = b->saved[SLOT_B];
    int64_t sizes[AXES + 2];
    if (!winners)
        return with_zero_slope(b, apply_to(&of_means, b->grad, &p));
    if (!check_still_like(winners, shape_for(&p, b->grad, false, sizes), DTYPE_INT64,
                          b->grad->device))
        return NULL;
    return with_zero_slope(b, apply(&of_winners, (Variable *[]){b->grad, winners}, 2, &p));
}

/* Arguments */

typedef struct {
    int rank;
    Primitive op;
} Variant;

/* Only a dilation beyond the size lets a window step over the whole input. */
static bool check_windows_meet_input(const Axis *axis) {
    const int64_t gap = axis->dilation;
    for (int64_t step = 0; gap > axis->size && step < axis->steps; step++) {
        const int64_t outside = axis->before - step * axis->stride;
        if (outside <= 0)
            break;
        if ((gap - outside % gap) % gap >= axis->size)
            return fail(PyExc_RuntimeError,
                        "with dilation %lld, a window holds nothing but padding", (long long)gap);
    }
    return true;
}

static bool check_images(const Variable *x, int rank) {
    return check_image_rank(x, rank) &&
           (shape_checked_numel((Shape){rank + 1, x->sizes + x->ndim - rank - 1}) != 0 ||
            fail(PyExc_RuntimeError, "only the batch may be empty, but got shape %s",
                 SHAPE_TEXT(x)));
}

/* The first four arguments are the same for both ops. */
static bool read_windows(Pooling *p, const Argument *args, Ints dilation, bool ceil_mode) {
    const Variable *x = args[0].tensor;
    if (!check_images(x, p->rank))
        return false;
    if (x->dtype == DTYPE_BOOL)
        return fail_unsupported_dtype(x->dtype);
    const Ints kernel = args[1].ints;
    const Ints stride = args[2].is_none || args[2].ints.count == 0 ? kernel : args[2].ints;
    if (!read_axes(x, &(WindowArguments){p->rank, kernel, stride, args[3].ints, dilation},
                   p->sizes.axes))
        return false;
    double taps = 1;
    for (Axis *axis = p->sizes.axes; axis < p->sizes.axes + AXES; axis++) {
        if (axis->before > axis->kernel / 2)
            return fail(PyExc_RuntimeError, "padding %lld must be at most half of kernel_size %lld",
                        (long long)axis->before, (long long)axis->kernel);
        if (!count_steps(x, axis, axis->before, ceil_mode) || !check_windows_meet_input(axis))
            return false;
        taps *= axis->kernel;
    }
    p->sizes.planes = shape_checked_numel((Shape){x->ndim - p->rank, x->sizes});
    return taps <= 0x1p62 || fail(PyExc_RuntimeError, "kernel_size %s is too large",
                                  shape_text(ints_as_shape(kernel)).text);
}

static PyObject *find_maxima(const Primitive *op, Variable *x, Pooling *p, bool returns_indices) {
    Variable *winners = NULL;
    if (returns_indices || is_differentiated(&x, 1))
        p->winners = &winners;
    PyObject *result = (PyObject *)apply_to(op, x, p);
    if (result && returns_indices)
        Py_SETREF(result, PyTuple_Pack(2, result, winners));
    Py_XDECREF(winners);
    p->winners = NULL;
    return result;
}

static void *call_max_pool(const Call *call) {
    const Variant *variant = call->detail;
    Pooling p = {.step = FIND_MAXIMA, .rank = variant->rank};
    return read_windows(&p, call->args, call->args[4].ints, call->args[5].flag)
               ? find_maxima(&variant->op, call->args[0].tensor, &p, call->args[6].flag)
               : NULL;
}

static void *call_avg_pool(const Call *call) {
    const Variant *variant = call->detail;
    const Argument *divisor = &call->args[6];
    Pooling p = {.step = TAKE_MEANS, .rank = variant->rank};
    if (!read_windows(&p, call->args, (Ints){1, (const int64_t[]){1}}, call->args[4].flag))
        return NULL;
    if (!divisor->is_none && divisor->integer == 0)
        return fail(PyExc_RuntimeError, "divisor_override must not be 0");
    p.sizes.divisor = divisor->is_none ? 0 : divisor->integer;
    p.sizes.counts_padding = call->args[5].flag;
    return apply_to(&variant->op, call->args[0].tensor, &p);
}

/* Adaptive pools */

bool read_output_sizes(PyObject *given, int rank, const int64_t *kept, PyObject *error,
                       int64_t *sizes) {
    const bool is_many = PyTuple_Check(given) || PyList_Check(given);
    PyObject *each = is_many ? PySequence_Tuple(given) : Py_NewRef(given);
    bool ok =
        each && (!is_many || PyTuple_GET_SIZE(each) == rank ||
                 fail(error, "the size must be an int or a tuple of %d, not %.80R", rank, each));
    for (int d = 0; ok && d < rank; d++) {
        PyObject *size = is_many ? PyTuple_GET_ITEM(each, d) : each;
        if (kept && size == Py_None)
            sizes[d] = kept[d];
        else if (!read_small_int(size, &sizes[d]))
            ok = (sizes[d] = PyNumber_AsSsize_t(size, NULL)) != -1 || !PyErr_Occurred();
    }
    Py_XDECREF(each);
    return ok;
}

/* Where the windows divide an axis, they are ordinary ones. */
static bool adapt_windows(Pooling *p, const Variable *x, const int64_t *counts) {
    const Ints sizes = {p->rank, x->sizes + x->ndim - p->rank}, wanted = {p->rank, counts};
    if (!check_images(x, p->rank) || !check_float_kernel(x))
        return false;
    for (int a = 0; a < AXES; a++) {
        const int64_t size = value_for_axis(sizes, p->rank, a, 1);
        const int64_t count = value_for_axis(wanted, p->rank, a, 1);
        if (count < 0 || (double)size * count > 0x1p62)
            return fail(PyExc_RuntimeError, "shape %s cannot be pooled to size %s", SHAPE_TEXT(x),
                        shape_text(ints_as_shape(wanted)).text);
        const int64_t width = count ? parts_in(size, count) : 1;
        p->sizes.axes[a] = (Axis){size, count, width, width * count == size ? width : 0, 1, 0};
    }
    p->sizes.planes = shape_checked_numel((Shape){x->ndim - p->rank, x->sizes});
    return true;
}

Variable *op_adaptive_avg_pool(Variable *x, int rank, const int64_t *sizes) {
    static const Primitive op = {POOLING("AdaptiveAvgPoolBackward0")};
    Pooling p = {.step = TAKE_MEANS, .rank = rank};
    if (!adapt_windows(&p, x, sizes))
        return NULL;
    if (shape_checked_numel((Shape){rank, sizes}) == 1)
        return op_mean(x, all_dims(x->ndim) & ~all_dims(x->ndim - rank), true);
    return apply_to(&op, x, &p);
}

static bool read_counts(const Call *call, int rank, int64_t *counts) {
    const Variable *x = call->args[0].tensor;
    return check_image_rank(x, rank) &&
           read_output_sizes(call->args[1].object, rank, x->sizes + x->ndim - rank,
                             PyExc_RuntimeError, counts);
}

static void *call_adaptive_avg_pool(const Call *call) {
    const int rank = *(const int *)call->detail;
    int64_t counts[AXES];
    return read_counts(call, rank, counts)
               ? op_adaptive_avg_pool(call->args[0].tensor, rank, counts)
               : NULL;
}

static void *call_adaptive_max_pool(const Call *call) {
    static const Primitive op = {POOLING("AdaptiveMaxPoolBackward0"), .save = save_winners};
    Variable *x = call->args[0].tensor;
    Pooling p = {.step = FIND_MAXIMA, .rank = *(const int *)call->detail};
    int64_t counts[AXES];
    return read_counts(call, p.rank, counts) && adapt_windows(&p, x, counts)
               ? find_maxima(&op, x, &p, call->args[2].flag)
               : NULL;
}

/* Fractional pools */

/* The inputs are the images and the draws. */
static Variable *random_winners_forward(FORWARD_ARGUMENTS) {
    const Pooling *p = params;
    int64_t sizes[AXES + 2];
    Variable *winners =
        variable_new(DTYPE_INT64, in[0]->device, shape_for(p, in[0], false, sizes), NULL);
    if (!winners || winners->numel == 0)
        return winners;
    RandomWindowsJob job = {p->sizes.planes, .rank = p->rank};
    memcpy(job.axes, p->sizes.axes, sizeof job.axes);
    Variable *x = working_copy(in[0]), *draws = x ? contiguous_values(in[1], x->dtype) : NULL;
    const bool ok = draws && launch(&(Launch){&kernel_random_windows, x->device, x->dtype, &job,
                                              ACCESSES(fills(winners, &job.winners),
                                                       reads(x, &job.in), reads(draws, &job.draws)),
                                              .nanoseconds = pooling_nanoseconds(&p->sizes)});
    Py_XDECREF(x);
    Py_XDECREF(draws);
    return result_if(ok, winners);
}

static bool read_random_windows(Pooling *p, const Variable *x, Ints kernel, const Variable *draws) {
    if (!check_per_axis("kernel_size", kernel, p->rank, 1))
        return false;
    for (int a = 0; a < AXES; a++) {
        Axis *axis = &p->sizes.axes[a];
        axis->kernel = value_for_axis(kernel, p->rank, a, 1);
        if (axis->steps < 1 || axis->steps > axis->size - axis->kernel + 1)
            return fail(PyExc_RuntimeError, "%lld windows of %lld do not fit in size %lld",
                        (long long)axis->steps, (long long)axis->kernel, (long long)axis->size);
    }
    if (draws->device != x->device)
        return fail_mixed_devices(x->device, draws->device);
    return (draws->ndim == 3 && draws->sizes[1] == x->sizes[x->ndim - p->rank - 1] &&
            draws->sizes[2] == p->rank && draws->numel / p->rank >= p->sizes.planes) ||
           fail(PyExc_RuntimeError, "random samples of %s do not suit shape %s", SHAPE_TEXT(draws),
                SHAPE_TEXT(x));
}

static void *call_random_winners(const Call *call) {
    static const Primitive op = {.forward = random_winners_forward};
    Variable *in[] = {call->args[0].tensor, call->args[3].tensor};
    Pooling p = {.rank = call->args[4].flag ? 3 : 2};
    int64_t counts[AXES];
    return read_counts(call, p.rank, counts) && adapt_windows(&p, in[0], counts) &&
                   read_random_windows(&p, in[0], call->args[2].ints, in[1])
               ? apply(&op, in, 2, &p)
               : NULL;
}

#define WINDOWS \
    "d(input: Tensor, kernel_size: Ints, stride: Ints | None = None, padding: Ints = 0, "

#define MAX_POOL(rank)                                                                            \
    {"nn.functional.max_pool" #rank WINDOWS "dilation: Ints = 1, ceil_mode: bool = False, "       \
     "return_indices: Flag = False) -> Any",                                                      \
     "The maximum of each window of an input [batch, channels, ...]; the batch is optional. "     \
     "`return_indices` adds where each one lies in its flattened channel. The first wins a tie.", \
     FUNCTION, call_max_pool,                                                                     \
     (&(const Variant){rank,                                                                      \
                       {POOLING("MaxPool" #rank "DWithIndicesBackward0"), .save = save_winners}})}
#define AVG_POOL(rank)                                                                     \
    {"nn.functional.avg_pool" #rank WINDOWS "ceil_mode: bool = False, "                    \
     "count_include_pad: bool = True, divisor_override: int | None = None) -> Tensor",     \
     "The mean of each window of an input [batch, channels, ...]; the batch is optional.", \
     FUNCTION, call_avg_pool, (&(const Variant){rank, {POOLING("AvgPool" #rank "DBackward0")}})}

#define ADAPTIVE_AVG_POOL(rank)                                                                 \
    {"nn.functional.adaptive_avg_pool" #rank "d(input: Tensor, output_size: object) -> Tensor", \
     "Means over windows that are chosen to give this size, in which None keeps the input's.",  \
     FUNCTION, call_adaptive_avg_pool, (&(const int){rank})}
#define ADAPTIVE_MAX_POOL(rank)                                                                    \
    {"nn.functional.adaptive_max_pool" #rank "d(input: Tensor, output_size: object, "              \
     "return_indices: Flag = False) -> Any",                                                       \
     "Maxima over the windows of adaptive_avg_pool. The indices are those of max_pool.", FUNCTION, \
     call_adaptive_max_pool, (&(const int){rank})}
#define POOLS(rank) MAX_POOL(rank), AVG_POOL(rank), ADAPTIVE_MAX_POOL(rank), ADAPTIVE_AVG_POOL(rank)

const OpDefinition pooling_ops[] = {
    POOLS(1),
    POOLS(2),
    POOLS(3),
    {"_fractional_winners(input: Tensor, output_size: object, kernel_size: Ints, draws: Tensor, "
     "is_3d: bool) -> Tensor",
     "The indices of fractional_max_pool.", FUNCTION, call_random_winners},
    {0},
};
