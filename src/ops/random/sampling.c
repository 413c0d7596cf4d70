/* Random numbers whose distributions come from the elements of Variables.
 *
 * Each op copies its parameters to dense arrays, checks them all, and only then draws, so a
 * bad parameter leaves the generator where it was. A CUDA device reports one at a later wait.
 * As in PyTorch, a draw's gradient is zero, except for a gamma draw's. */
#include <float.h>

#include "ops/common/elementwise.h"
#include "ops/common/in_place.h"
#include "ops/common/jvp.h"
#include "ops/elementwise/gamma.h"
#include "ops/random/random.h"

/* The params of most of these ops, which no node keeps. */
typedef struct {
    /* How the op holds its parameters and its draws. */
    Shape shape;
    Device device;
    DType dtype;
    const Variable *layout; /* whose order in memory they follow; NULL for row-major */

    DType result_dtype;
    const Argument *generator;
    double scale; /* of normal draws */
} Draws;

/* Parameters must lie from 0 to `limit`. */
typedef struct {
    double limit;
    DeferredError error;
} Range;

#define RANGE(limit, op, text) {limit, {AS_RUNTIME_ERROR, op, "expected " text ", but got %S"}}

static Variable *new_for(const Draws *d) {
    int64_t strides[MAX_DIMS];
    return variable_new(d->dtype, d->device, d->shape,
                        strides_in_order_of(d->layout, d->shape, strides));
}

/* A private copy, broadcast to the shape of the draws. */
static Variable *reals_from(Variable *x, const Draws *d) {
    Variable *copy = new_for(d);
    return result_if(copy && copy_into(copy, x), copy);
}

/* Raises the job's error at a fault. The last two may be NULL. */
static bool run(SampleJob *job, Variable *first, const Variable *second, Variable *chosen) {
    int64_t has_fault = 0;
    if (job->count > 0 &&
        !launch(&(Launch){&kernel_sample, first->device, first->dtype, job,
                          ACCESSES(job->kind == SAMPLE_CHECK ? reads(first, &job->first)
                                                             : updates(first, &job->first),
                                   reads(second, &job->second), fills(chosen, &job->chosen),
                                   workspace(sample_workspace_bytes(job), &job->workspace)),
                          .outcome = &has_fault}))
        return false;
    if (!has_fault)
        return true;
    PyObject *value = job->kind == SAMPLE_CHECK ? PyUnicode_FromString(real_text(job->fault).text)
                                                : PyLong_FromDouble(job->fault);
    if (value)
        raise_unnamed(PyExc_RuntimeError, job->error->message, value);
    Py_XDECREF(value);
    return false;
}

/* As reals_from, for parameters that must lie in the range, which is static. */
static Variable *parameters_from(Variable *x, const Draws *d, const Range *range) {
    /* A number on the host is checked there, at once. */
    bool stays = x->device == DEVICE_CPU && device_is_cuda(d->device);
    Variable *reals =
        reals_from(x, stays ? &(Draws){shape_of(x), DEVICE_CPU, .dtype = DTYPE_FLOAT64} : d);
    if (!reals)
        return NULL;
    SampleJob job = {SAMPLE_CHECK, .count = reals->numel, .bound = range->limit,
                     .error = &range->error};
    reals = result_if(run(&job, reals, NULL, NULL), reals);
    if (reals && stays)
        Py_SETREF(reals, reals_from(reals, d));
    return reals;
}

/* An op that makes one draw for each element of its one or two inputs. */
typedef struct {
    Primitive op; /* first, so that it leads back here */
    SampleKind kind;
    Range ranges[2];
} Sampler;

static Variable *sample(FORWARD_ARGUMENTS) {
    const Sampler *sampler = (const Sampler *)op;
    const Draws *d = params;
    Variable *second = NULL;
    if (count == 2 && !(second = parameters_from(in[1], d, &sampler->ranges[1])))
        return NULL;
    Variable *draws = parameters_from(in[0], d, &sampler->ranges[0]);
    if (draws) {
        /* A gamma draw that underflowed to 0 would have no logarithm. */
        SampleJob job = {sampler->kind, .count = draws->numel,
                         .bound = dtype_table[d->dtype].least_normal,
                         .random = stream_of(d->generator, d->device)};
        draws = result_if(run(&job, draws, second, NULL), draws);
    }
    Py_XDECREF(second);
    if (draws && d->result_dtype != d->dtype)
        Py_SETREF(draws, copy_new(draws, d->result_dtype, d->device));
    return draws;
}

/* For the calls (input, generator). */
static Variable *sample_like(const Sampler *sampler, const Call *call, DType dtype) {
    Variable *x = call->args[0].tensor;
    const Draws d = {shape_of(x), x->device, dtype, NULL, dtype, .generator = &call->args[1]};
    return check_float_kernel(x) ? apply_to(&sampler->op, x, &d) : NULL;
}

static bool broadcast_pair(const Variable *a, const Variable *b, int64_t *sizes, int *ndim) {
    return (shape_broadcast(sizes, ndim, shape_of(a)) &&
            shape_broadcast(sizes, ndim, shape_of(b))) ||
           fail(PyExc_RuntimeError, "shapes %s and %s cannot be broadcast together", SHAPE_TEXT(a),
                SHAPE_TEXT(b));
}

/* normal */

/* Draws of mean 0 are scaled and shifted afterwards. The inputs are the mean and any std. */
static Variable *normal_forward(FORWARD_ARGUMENTS) {
    static const Range range = RANGE(INFINITY, "normal", "std >= 0");
    const Draws *d = params;
    Draws for_stds = *d;
    for_stds.dtype = dtype_widened(dtype_to_real(d->dtype));
    Variable *stds = NULL;
    if (count == 2 && !(stds = parameters_from(in[1], &for_stds, &range)))
        return NULL;
    const Distribution normal = {DRAW_NORMAL, .is_strided = d->layout, .scale = d->scale};
    Variable *draws = drawn(new_for(d), &normal, d->generator);
    const bool ok = draws &&
                    (!stds || map_in_place(mul_op.kernel, d->dtype, (Variable *[]){draws, stds})) &&
                    map_in_place(add_op.kernel, d->dtype, (Variable *[]){draws, in[0]});
    Py_XDECREF(stds);
    return result_if(ok, draws);
}

/* `std` is NULL where `scale` is all of it. */
static Variable *normal(const Call *call, Variable *mean, Variable *std, double scale) {
    static const Primitive op = {"NormalBackward0", zero_gradient, .forward = normal_forward,
                                 .jvp = zero_tangent};
    Variable *inputs[] = {mean, std ? std : mean}, *model = mean->flags & IS_NUMBER ? std : mean;
    int64_t sizes[MAX_DIMS];
    Draws d = {{0, sizes}, .dtype = model->dtype, .generator = &call->args[2], .scale = scale};
    if (std && dtype_is_complex(std->dtype))
        return fail(PyExc_RuntimeError, "std must be real, not %s", dtype_name(std->dtype));
    if (!dtype_is_inexact(model->dtype))
        return fail_unsupported_dtype(model->dtype);
    if (!broadcast_pair(mean, inputs[1], sizes, &d.shape.ndim) ||
        !common_device(inputs, 2, &d.device))
        return NULL;
    d.layout = strided_out(call, d.shape);
    if (call->out && is_variable(call->out) &&
        dtype_kind(((Variable *)call->out)->dtype) == dtype_kind(d.dtype))
        d.dtype = ((Variable *)call->out)->dtype;
    return apply(&op, inputs, std ? 2 : 1, &d);
}

static void *call_normal(const Call *call) {
    return normal(call, call->args[0].tensor, call->args[1].tensor, 1);
}

static void *call_normal_with_one_std(const Call *call) {
    double std = call->args[1].real;
    if (!(std >= 0))
        return fail(PyExc_RuntimeError, "expected std >= 0, but got %s", real_text(std).text);
    return normal(call, call->args[0].tensor, NULL, std);
}

/* bernoulli and poisson */

/* The result has the model's shape. */
static Variable *bernoulli(Variable *model, DType dtype, Variable *p, const Variable *layout,
                           const Argument *generator) {
    static const Sampler sampler = {
        {"BernoulliBackward0", zero_gradient, .forward = sample, .jvp = zero_tangent},
        SAMPLE_BERNOULLI,
        {RANGE(1, "bernoulli", "probabilities from 0 to 1")}};
    Draws d = {shape_of(model), .dtype = p->dtype, layout, dtype, generator};
    if (!check_float_kernel(p) || !common_device((Variable *[]){model, p}, 2, &d.device))
        return NULL;
    return apply_to(&sampler.op, p, &d);
}

static void *call_bernoulli(const Call *call) {
    Variable *p = call->args[0].tensor;
    return bernoulli(p, dtype_of_bits(call, p), p, strided_out(call, shape_of(p)), &call->args[1]);
}

static void *call_bernoulli_(const Call *call) {
    Variable *target = call->args[0].tensor;
    if (!check_in_place(target, should_record(&target, 1)))
        return NULL;
    return assigned(target,
                    bernoulli(target, target->dtype, call->args[1].tensor, target, &call->args[2]));
}

static void *call_poisson(const Call *call) {
    static const Sampler sampler = {
        {"PoissonBackward0", zero_gradient, .forward = sample, .jvp = zero_tangent},
        SAMPLE_POISSON,
        {RANGE(INFINITY, "poisson", "rates >= 0")}};
    return sample_like(&sampler, call, call->args[0].tensor->dtype);
}

/* binomial and gamma */

static void *call_binomial(const Call *call) {
    static const Sampler sampler = {
        {"BinomialBackward0", zero_gradient, .forward = sample, .jvp = zero_tangent},
        SAMPLE_BINOMIAL,
        {RANGE(DBL_MAX, "binomial", "finite counts >= 0"),
         RANGE(1, "binomial", "probabilities from 0 to 1")}};
    Variable *count = call->args[0].tensor, *p = call->args[1].tensor, *inputs[] = {count, p};
    int64_t sizes[MAX_DIMS];
    Draws d = {{0, sizes},
               .dtype = dtype_promote(count->dtype, p->dtype),
               .result_dtype = count->dtype,
               .generator = &call->args[2]};
    if (!check_float_kernel(count) || !check_float_kernel(p) ||
        !broadcast_pair(count, p, sizes, &d.shape.ndim) || !common_device(inputs, 2, &d.device))
        return NULL;
    return apply(&sampler.op, inputs, 2, &d);
}

static void *call_standard_gamma(const Call *call) {
    static const Sampler sampler = {{"_standard_gamma", .forward = sample},
                                    SAMPLE_GAMMA,
                                    {RANGE(INFINITY, "_standard_gamma", "shapes >= 0")}};
    Variable *shape = call->args[0].tensor, *draws = sample_like(&sampler, call, shape->dtype);
    Py_XSETREF(draws, apply_binary(&gamma_draw_op, shape, draws));
    return draws;
}

static void *call_log_gamma_draws(const Call *call) {
    static const Sampler sampler = {{"_log_gamma_draws", .forward = sample},
                                    SAMPLE_LOG_GAMMA,
                                    {RANGE(INFINITY, "_log_gamma_draws", "shapes >= 0")}};
    return sample_like(&sampler, call, DTYPE_FLOAT64);
}

/* multinomial */

typedef struct {
    int64_t samples;
    bool replacement;
    const Argument *generator;
} Choices;

/* `weights` are a private copy of x. */
static bool choose(const Choices *c, const Variable *x, Variable *weights, Variable *result) {
    static const DeferredError all_zero = {AS_RUNTIME_ERROR, "multinomial",
                                           "the weights of row %S are all zero"};
    const int64_t categories = x->sizes[x->ndim - 1], *strides = strides_of(x);
    SampleJob job = {SAMPLE_SCALE_ROWS, /* so that a row's sum cannot overflow */
                     .count = weights->numel / categories,
                     .categories = categories,
                     .samples = c->samples,
                     .weight_dtype = x->dtype,
                     .by_columns = x->ndim == 2 && 0 < strides[0] && strides[0] < strides[1],
                     .error = &all_zero};
    if (!run(&job, weights, NULL, NULL))
        return false;
    bool may_repeat = c->replacement && c->samples > 1;
    job.kind = may_repeat || weights->device != DEVICE_CPU ? SAMPLE_CATEGORIES : SAMPLE_DISTINCT;
    job.random = stream_of(c->generator, x->device);
    return run(&job, weights, NULL, result);
}

static Variable *multinomial(FORWARD_ARGUMENTS) {
    static const Range range = RANGE(DBL_MAX, "multinomial", "finite weights >= 0");
    const Choices *c = params;
    Variable *x = in[0];
    int64_t sizes[2] = {x->sizes[0]};
    sizes[x->ndim - 1] = c->samples;
    /* Drawing without replacement sorts, which the host does. */
    const bool sorts = !c->replacement && c->samples > 1;
    const Device device = sorts && device_is_cuda(x->device) ? DEVICE_CPU : x->device;
    Variable *weights =
        parameters_from(x, &(Draws){shape_of(x), device, .dtype = DTYPE_FLOAT64}, &range);
    Variable *result =
        weights ? variable_new(DTYPE_INT64, device, (Shape){x->ndim, sizes}, NULL) : NULL;
    result = result_if(result && choose(c, x, weights, result), result);
    Py_XDECREF(weights);
    if (result && device != x->device)
        Py_SETREF(result, copy_new(result, DTYPE_INT64, x->device));
    return result;
}

static void *call_multinomial(const Call *call) {
    static const Primitive op = {"multinomial", .forward = multinomial};
    Variable *x = call->args[0].tensor;
    int64_t samples = call->args[1].integer;
    bool replacement = call->args[2].flag;
    if (!check_float_kernel(x))
        return NULL;
    if (x->ndim != 1 && x->ndim != 2)
        return fail(PyExc_RuntimeError, "expected a vector or a matrix, but got shape %s",
                    SHAPE_TEXT(x));
    const int64_t categories = x->sizes[x->ndim - 1];
    if (samples <= 0 || categories == 0 || (!replacement && samples > categories))
        return fail(PyExc_RuntimeError,
                    "cannot draw %lld samples from %lld categories %s replacement",
                    (long long)samples, (long long)categories, replacement ? "with" : "without");
    return apply_to(&op, x, &(Choices){samples, replacement, &call->args[3]});
}

#define LAST "*, " GENERATOR ") -> Tensor"

/* random.c has the overloads whose parameters are numbers alone, which are tried after these. */
const OpDefinition sampling_ops[] = {
    {"normal(mean: Operand, std: Tensor, " LAST,
     "Draws from normal distributions with these means and standard deviations.",
     FUNCTION | OUT | KEEPS_HALVES, call_normal},
    {"normal(mean: Tensor, std: float = 1, " LAST, NULL, FUNCTION | OUT | KEEPS_HALVES,
     call_normal_with_one_std},
    {"bernoulli(input: Tensor, " LAST,
     "Ones and zeros, where each element of input, or else p, is the probability of a one.",
     WITH_OUT, call_bernoulli},
    {"bernoulli_(input: Tensor, p: Tensor, " LAST,
     "Fills with ones and zeros, where p is the probability of a one.", METHOD | MUTATES,
     call_bernoulli_},
    {"poisson(input: Tensor, " GENERATOR ") -> Tensor",
     "Draws from the Poisson distribution with each element as its rate.", FUNCTION, call_poisson},
    {"binomial(count: Tensor, prob: Tensor, " GENERATOR ") -> Tensor",
     "The number of successes in count trials, each of which succeeds with probability prob.",
     FUNCTION, call_binomial},
    {"_standard_gamma(input: Tensor, " GENERATOR ") -> Tensor",
     "Differentiable draws from the gamma distribution with each element as its shape.", FUNCTION,
     call_standard_gamma},
    {"_log_gamma_draws(input: Tensor, " GENERATOR ") -> Tensor",
     "The logarithms of such draws, in float64 and with no history.", FUNCTION,
     call_log_gamma_draws},
    {"multinomial(input: Tensor, num_samples: int, replacement: bool = False, " LAST,
     "Indices into each row, drawn in proportion to its weights. Without replacement, those of "
     "weight zero come once the others have run out.",
     WITH_OUT, call_multinomial},
    {0},
};
