/* Random numbers whose distributions come from the elements of Variables.
 *
 * Each op copies its parameters to dense arrays, checks them all, and only then draws, so a
 * bad parameter leaves the generator where it was. A CUDA device reports one at a later wait.
 * As in PyTorch, a draw's gradient is zero, except for a gamma draw's. */
#include "ops/common/vjp.h"

#include <float.h>

#include "ops/common/elementwise.h"
#include "ops/common/in_place.h"
#include "ops/elementwise/gamma.h"
#include "ops/random/random.h"

/* How an op holds its parameters and its draws. */
typedef struct {
    Shape shape;
    Device device;
    DType dtype;
    const Variable *layout; /* whose order in memory they follow; NULL for row-major */
} Workspace;

static Workspace space_of(const Variable *x) {
    return (Workspace){shape_of(x), x->device, .dtype = x->dtype};
}

static Variable *new_in(const Workspace *space) {
    int64_t strides[MAX_DIMS];
    return variable_new(space->dtype, space->device, space->shape,
                        strides_in_order_of(space->layout, space->shape, strides));
}

/* A private copy, broadcast to the workspace's shape. */
static Variable *reals_from(Variable *x, const Workspace *space) {
    Variable *copy = new_in(space);
    if (copy && !copy_into(copy, x))
        Py_CLEAR(copy);
    return copy;
}

static bool run(const Variable *reals, const SampleJob *job) {
    return job->count == 0 || backend_sample(reals->device, reals->dtype, job);
}

#define EXPECTED(op, text) \
    (&(const DeferredError){AS_RUNTIME_ERROR, op, "expected " text ", but got %S"})

static bool check_range(Variable *reals, double limit, const DeferredError *error) {
    char *values = variable_fresh_data(reals);
    int64_t fault = -1;
    if (!run(reals, &(SampleJob){SAMPLE_CHECK, .first = values, .count = reals->numel,
                                 .bound = limit, .error = error, .fault = &fault}))
        return false;
    if (fault < 0)
        return true;
    Scalar found = scalar_load(values + fault * dtype_size(reals->dtype), reals->dtype);
    PyObject *value = PyUnicode_FromString(real_text(found.real).text);
    if (value)
        raise_unnamed(PyExc_RuntimeError, error->message, value);
    Py_XDECREF(value);
    return false;
}

/* As reals_from, for parameters that must lie from 0 to `limit`. */
static Variable *parameters_from(Variable *x, const Workspace *space, double limit,
                                 const DeferredError *error) {
    /* A number on the host is checked there, at once. */
    bool stays = x->device == DEVICE_CPU && device_is_cuda(space->device);
    Variable *reals = reals_from(
        x, stays ? &(Workspace){shape_of(x), DEVICE_CPU, .dtype = DTYPE_FLOAT64} : space);
    if (reals && !check_range(reals, limit, error))
        Py_CLEAR(reals);
    if (reals && stays)
        Py_SETREF(reals, reals_from(reals, space));
    return reals;
}

/* Replaces each element of `first`, which is consumed and may be NULL, with its draw. */
static Variable *drawn_over(Variable *first, SampleJob job, const Argument *generator) {
    if (!first)
        return NULL;
    job.random = stream_of(generator, first->device);
    job.out = job.first = variable_fresh_data(first);
    job.count = first->numel;
    if (!run(first, &job))
        Py_CLEAR(first);
    return first;
}

/* Consumes the draws, which may be NULL. */
static Variable *finish(Variable *draws, DType dtype, const Derivative *derivative,
                        Variable *const *inputs, int input_count) {
    if (draws && dtype != draws->dtype)
        Py_SETREF(draws, copy_new(draws, dtype, draws->device));
    record(derivative, &draws, inputs, input_count);
    return draws;
}

static bool broadcast_pair(const Variable *a, const Variable *b, int64_t *sizes, int *ndim) {
    return (shape_broadcast(sizes, ndim, shape_of(a)) &&
            shape_broadcast(sizes, ndim, shape_of(b))) ||
           fail(PyExc_RuntimeError, "shapes %s and %s cannot be broadcast together", SHAPE_TEXT(a),
                SHAPE_TEXT(b));
}

/* normal */

/* Draws of mean 0 are scaled and shifted afterwards. `std` is NULL where `scale` is all of it. */
static Variable *normal(const Call *call, Variable *mean, Variable *std, double scale) {
    static const Derivative derivative = {"NormalBackward0", zero_gradient};
    Variable *inputs[] = {mean, std ? std : mean}, *model = mean->flags & IS_NUMBER ? std : mean;
    int64_t sizes[MAX_DIMS];
    Workspace space = {{0, sizes}, .dtype = model->dtype};
    if (!check_float_kernel(model) || !broadcast_pair(mean, inputs[1], sizes, &space.shape.ndim) ||
        !common_device(inputs, 2, &space.device))
        return NULL;
    space.layout = strided_out(call, space.shape);
    if (call->out && is_variable(call->out) && dtype_is_float(((Variable *)call->out)->dtype))
        space.dtype = ((Variable *)call->out)->dtype;

    Variable *stds = NULL;
    if (std && !(stds = parameters_from(std, &space, INFINITY, EXPECTED("normal", "std >= 0"))))
        return NULL;
    Distribution d = {DRAW_NORMAL, .is_strided = space.layout, .scale = scale};
    Variable *draws = drawn(new_in(&space), &d, &call->args[2]);
    if (draws &&
        ((stds && !map_in_place(mul_op.kernel, space.dtype, (Variable *[]){draws, stds})) ||
         !map_in_place(add_op.kernel, space.dtype, (Variable *[]){draws, mean})))
        Py_CLEAR(draws);
    Py_XDECREF(stds);
    return finish(draws, space.dtype, &derivative, inputs, std ? 2 : 1);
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

/* The result has the model's shape and dtype. */
static Variable *bernoulli(Variable *model, Variable *p, const Variable *layout,
                           const Argument *generator) {
    static const Derivative derivative = {"BernoulliBackward0", zero_gradient};
    Workspace space = {shape_of(model), .dtype = p->dtype, .layout = layout};
    if (!check_float_kernel(p) || !common_device((Variable *[]){model, p}, 2, &space.device))
        return NULL;
    Variable *draws = drawn_over(
        parameters_from(p, &space, 1, EXPECTED("bernoulli", "probabilities from 0 to 1")),
        (SampleJob){.kind = SAMPLE_BERNOULLI}, generator);
    return finish(draws, model->dtype, &derivative, &p, dtype_is_float(model->dtype) ? 1 : 0);
}

static void *call_bernoulli(const Call *call) {
    Variable *p = call->args[0].tensor;
    return bernoulli(p, p, strided_out(call, shape_of(p)), &call->args[1]);
}

static void *call_bernoulli_(const Call *call) {
    Variable *target = call->args[0].tensor;
    if (!check_in_place(target, should_record(&target, 1)))
        return NULL;
    return assigned(target, bernoulli(target, call->args[1].tensor, target, &call->args[2]));
}

static void *call_poisson(const Call *call) {
    static const Derivative derivative = {"PoissonBackward0", zero_gradient};
    Variable *rate = call->args[0].tensor;
    Workspace space = space_of(rate);
    if (!check_float_kernel(rate))
        return NULL;
    Variable *draws =
        drawn_over(parameters_from(rate, &space, INFINITY, EXPECTED("poisson", "rates >= 0")),
                   (SampleJob){.kind = SAMPLE_POISSON}, &call->args[1]);
    return finish(draws, rate->dtype, &derivative, &rate, 1);
}

/* binomial and gamma */

static void *call_binomial(const Call *call) {
    static const Derivative derivative = {"BinomialBackward0", zero_gradient};
    Variable *count = call->args[0].tensor, *p = call->args[1].tensor, *inputs[] = {count, p};
    int64_t sizes[MAX_DIMS];
    Workspace space = {{0, sizes}, .dtype = count->dtype > p->dtype ? count->dtype : p->dtype};
    if (!check_float_kernel(count) || !check_float_kernel(p) ||
        !broadcast_pair(count, p, sizes, &space.shape.ndim) ||
        !common_device(inputs, 2, &space.device))
        return NULL;
    Variable *chances =
        parameters_from(p, &space, 1, EXPECTED("binomial", "probabilities from 0 to 1"));
    if (!chances)
        return NULL;
    Variable *trials =
        parameters_from(count, &space, DBL_MAX, EXPECTED("binomial", "finite counts >= 0"));
    Variable *draws = drawn_over(
        trials, (SampleJob){SAMPLE_BINOMIAL, .second = variable_read(chances)}, &call->args[2]);
    Py_DECREF(chances);
    return finish(draws, count->dtype, &derivative, inputs, 2);
}

static void *call_standard_gamma(const Call *call) {
    Variable *shape = call->args[0].tensor;
    Workspace space = space_of(shape);
    if (!check_float_kernel(shape))
        return NULL;
    /* A draw that underflowed to 0 would have no logarithm. */
    double smallest = shape->dtype == DTYPE_FLOAT32 ? FLT_MIN : DBL_MIN;
    Variable *draws = drawn_over(
        parameters_from(shape, &space, INFINITY, EXPECTED("_standard_gamma", "shapes >= 0")),
        (SampleJob){SAMPLE_GAMMA, .bound = smallest}, &call->args[1]);
    if (draws)
        Py_SETREF(draws, apply_elementwise(&gamma_draw_op, (Variable *[]){shape, draws}));
    return draws;
}

static void *call_log_gamma_draws(const Call *call) {
    Variable *shape = call->args[0].tensor;
    Workspace space = {shape_of(shape), shape->device, .dtype = DTYPE_FLOAT64};
    if (!check_float_kernel(shape))
        return NULL;
    return drawn_over(
        parameters_from(shape, &space, INFINITY, EXPECTED("_log_gamma_draws", "shapes >= 0")),
        (SampleJob){.kind = SAMPLE_LOG_GAMMA}, &call->args[1]);
}

/* multinomial */

static bool choose(const Call *call, Variable *weights, Variable *result) {
    static const DeferredError all_zero = {AS_RUNTIME_ERROR, "multinomial",
                                           "the weights of row %S are all zero"};
    const Variable *x = call->args[0].tensor;
    int64_t categories = weights->sizes[weights->ndim - 1], empty_row = -1;
    SampleJob job = {SAMPLE_SCALE_ROWS, /* so that a row's sum cannot overflow */
                     .out = variable_fresh_data(result),
                     .first = variable_fresh_data(weights),
                     .count = weights->numel / categories,
                     .categories = categories,
                     .samples = result->sizes[result->ndim - 1],
                     .weight_dtype = x->dtype,
                     .random = stream_of(&call->args[3], x->device),
                     .error = &all_zero,
                     .fault = &empty_row};
    if (!run(weights, &job))
        return false;
    if (empty_row >= 0)
        return fail(PyExc_RuntimeError, "the weights of row %lld are all zero",
                    (long long)empty_row);
    job.kind = SAMPLE_CATEGORIES;
    bool may_repeat = call->args[2].flag && job.samples > 1;
    if (may_repeat || weights->device != DEVICE_CPU || job.count == 0)
        return run(weights, &job);
    const int64_t *strides = strides_of(x);
    bool by_columns = x->ndim == 2 && 0 < strides[0] && strides[0] < strides[1];
    return choose_without_replacement(&job, by_columns) || PyErr_NoMemory();
}

static void *call_multinomial(const Call *call) {
    Variable *x = call->args[0].tensor;
    int64_t samples = call->args[1].integer;
    bool replacement = call->args[2].flag;
    if (!check_float_kernel(x))
        return NULL;
    if (x->ndim != 1 && x->ndim != 2)
        return fail(PyExc_RuntimeError, "expected a vector or a matrix, but got shape %s",
                    SHAPE_TEXT(x));
    int64_t categories = x->sizes[x->ndim - 1], sizes[2] = {x->sizes[0]};
    if (samples <= 0 || categories == 0 || (!replacement && samples > categories))
        return fail(PyExc_RuntimeError,
                    "cannot draw %lld samples from %lld categories %s replacement",
                    (long long)samples, (long long)categories, replacement ? "with" : "without");
    sizes[x->ndim - 1] = samples;

    /* Drawing without replacement sorts, which the host does. */
    bool can_repeat = replacement || samples == 1;
    Workspace space = {shape_of(x),
                       can_repeat || !device_is_cuda(x->device) ? x->device : DEVICE_CPU,
                       .dtype = DTYPE_FLOAT64};
    Variable *weights =
        parameters_from(x, &space, DBL_MAX, EXPECTED("multinomial", "finite weights >= 0"));
    Variable *result =
        weights ? variable_new(DTYPE_INT64, space.device, (Shape){x->ndim, sizes}, NULL) : NULL;
    if (result && !choose(call, weights, result))
        Py_CLEAR(result);
    Py_XDECREF(weights);
    if (result && result->device != x->device)
        Py_SETREF(result, copy_new(result, DTYPE_INT64, x->device));
    return result;
}

#define LAST "*, " GENERATOR ") -> Tensor"

/* random.c has the overloads whose parameters are numbers alone, which are tried after these. */
const OpDefinition sampling_ops[] = {
    {"normal(mean: Operand, std: Tensor, " LAST,
     "Draws from normal distributions with these means and standard deviations.", FUNCTION | OUT,
     call_normal, NULL},
    {"normal(mean: Tensor, std: float = 1, " LAST, NULL, FUNCTION | OUT, call_normal_with_one_std,
     NULL},
    {"bernoulli(input: Tensor, " LAST,
     "Ones and zeros, where each element of input, or else p, is the probability of a one.",
     WITH_OUT, call_bernoulli, NULL},
    {"bernoulli_(input: Tensor, p: Tensor, " LAST,
     "Fills with ones and zeros, where p is the probability of a one.", METHOD | MUTATES,
     call_bernoulli_, NULL},
    {"poisson(input: Tensor, " GENERATOR ") -> Tensor",
     "Draws from the Poisson distribution with each element as its rate.", FUNCTION, call_poisson,
     NULL},
    {"binomial(count: Tensor, prob: Tensor, " GENERATOR ") -> Tensor",
     "The number of successes in count trials, each of which succeeds with probability prob.",
     FUNCTION, call_binomial, NULL},
    {"_standard_gamma(input: Tensor, " GENERATOR ") -> Tensor",
     "Differentiable draws from the gamma distribution with each element as its shape.", FUNCTION,
     call_standard_gamma, NULL},
    {"_log_gamma_draws(input: Tensor, " GENERATOR ") -> Tensor",
     "The logarithms of such draws, in float64 and with no history.", FUNCTION,
     call_log_gamma_draws, NULL},
    {"multinomial(input: Tensor, num_samples: int, replacement: bool = False, " LAST,
     "Indices into each row, drawn in proportion to its weights. Without replacement, those of "
     "weight zero come once the others have run out.",
     WITH_OUT, call_multinomial, NULL},
    {0},
};
