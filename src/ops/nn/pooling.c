/* max_pool and avg_pool. Once the winners are known, both are linear maps. The gradient of taking
 * is spreading and that of spreading is taking, so every order works. */
#include "ops/nn/sliding.h"

#include "kernels/pooling.h"
#include "ops/common/jvp.h"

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
    PoolingJob job = {.sizes = p->sizes, .step = p->step};
    const bool ok =
        (operand = working_copy(x)) && (count == 1 || (given = working_copy(in[1]))) &&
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
        return apply_to(&of_means, b->grad, &p);
    if (!check_still_like(winners, shape_for(&p, b->grad, false, sizes), DTYPE_INT64,
                          b->grad->device))
        return NULL;
    return apply(&of_winners, (Variable *[]){b->grad, winners}, 2, &p);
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

/* The first four arguments are the same for both ops. */
static bool read_windows(Pooling *p, const Argument *args, Ints dilation, bool ceil_mode) {
    const Variable *x = args[0].tensor;
    if (!check_image_rank(x, p->rank))
        return false;
    if (shape_checked_numel((Shape){p->rank + 1, x->sizes + x->ndim - p->rank - 1}) == 0)
        return fail(PyExc_RuntimeError, "only the batch may be empty, but got shape %s",
                    SHAPE_TEXT(x));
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

static void *call_max_pool(const Call *call) {
    const Variant *variant = call->detail;
    Variable *x = call->args[0].tensor, *winners = NULL;
    const bool returns_indices = call->args[6].flag;
    Pooling p = {.step = FIND_MAXIMA, .rank = variant->rank};
    if (!read_windows(&p, call->args, call->args[4].ints, call->args[5].flag))
        return NULL;
    if (returns_indices || is_differentiated(&x, 1))
        p.winners = &winners;
    PyObject *result = (PyObject *)apply_to(&variant->op, x, &p);
    if (result && returns_indices)
        Py_SETREF(result, PyTuple_Pack(2, result, winners));
    Py_XDECREF(winners);
    return result;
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

#define WINDOWS \
    "d(input: Tensor, kernel_size: Ints, stride: Ints | None = None, padding: Ints = 0, "

#define MAX_POOL(rank)                                                                            \
    {"nn.functional.max_pool" #rank WINDOWS "dilation: Ints = 1, ceil_mode: bool = False, "       \
     "return_indices: bool = False) -> Any",                                                      \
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

const OpDefinition pooling_ops[] = {MAX_POOL(1), MAX_POOL(2), MAX_POOL(3), AVG_POOL(1),
                                    AVG_POOL(2), AVG_POOL(3), {0}};
