/* Losses over classes: nll_loss and cross_entropy.
 *
 * Scores are [classes], or [batch, classes, ...], and a sample is one index into all dimensions but
 * that of the classes. Picking each sample's weighted score, and placing a value at that score's
 * position among zeros, are each other's derivative. */
#include "ops/nn/loss.h"

#include "kernels/nll_loss.h"
#include "ops/common/jvp.h"
#include "ops/common/vjp.h"

typedef struct {
    Variable *target, *weight; /* borrowed; the weight may be NULL */
    int64_t ignore_index;
    LossReduction reduction;
} Request;

typedef struct {
    NllLossTask task;
    LossReduction reduction;
    int64_t ignore_index;
    Shape scores; /* a node keeps all but this */
} NllLossParams;

/* An op's inputs. The first is what it picks from or places, and the weight is optional. */
enum { VALUES, TARGET, WEIGHT };

static int class_dim(int ndim) {
    return ndim > 1;
}

static Shape sample_shape(Shape scores, int64_t *sizes) {
    int ndim = 0;
    for (int d = 0; d < scores.ndim; d++)
        if (d != class_dim(scores.ndim))
            sizes[ndim++] = scores.sizes[d];
    return (Shape){ndim, sizes};
}

/* Contiguous values in the dtype, with no history. Only a single one changes device. */
static Variable *packed(Variable *x, DType dtype, Device device) {
    return LIKELY(x->device == device) ? contiguous_values(x, dtype) : copy_new(x, dtype, device);
}

/* Checking the labels. */

static bool check_target(const Variable *target, Shape scores) {
    if (scores.ndim == 0)
        return fail(PyExc_ValueError, "the input needs a dimension for the classes");
    if (target->dtype != DTYPE_INT64 && target->dtype != DTYPE_UINT8)
        return fail(PyExc_RuntimeError, "class indices must be int64 or uint8, not %s",
                    dtype_name(target->dtype));
    int64_t sizes[MAX_DIMS];
    Shape expected = sample_shape(scores, sizes);
    if (scores.ndim == 1 ? target->ndim <= 1 && target->numel == 1
                         : shape_equal(shape_of(target), expected))
        return true;
    bool same_batch = target->ndim && target->sizes[0] == (scores.ndim > 1 ? scores.sizes[0] : 1);
    return fail(same_batch ? PyExc_RuntimeError : PyExc_ValueError,
                "an input of shape %s needs a target of shape %s, not %s", shape_text(scores).text,
                shape_text(expected).text, SHAPE_TEXT(target));
}

static bool check_weight_count(const Variable *weight, int64_t classes) {
    return !weight || (weight->ndim == 1 && weight->sizes[0] == classes) ||
           fail(PyExc_RuntimeError, "expected a weight for each of %lld classes, but got shape %s",
                (long long)classes, SHAPE_TEXT(weight));
}

/* Picking and placing. */

static Variable *new_result(const NllLossParams *p, DType dtype, Device device) {
    if (p->task == NLL_PLACE)
        return op_zeros(p->scores, dtype, device);
    int64_t sizes[MAX_DIMS];
    Shape shape = p->reduction == LOSS_EACH ? sample_shape(p->scores, sizes) : (Shape){0, sizes};
    return variable_new(dtype, device, shape, NULL);
}

/* The operands are packed. */
static bool run_kernel(const NllLossParams *p, Variable *const *operands, Variable *result) {
    const int after = class_dim(p->scores.ndim) + 1;
    NllLossJob job = {
        .samples = operands[TARGET]->numel,
        .classes = p->scores.sizes[after - 1],
        .inner = shape_checked_numel((Shape){p->scores.ndim - after, p->scores.sizes + after}),
        .ignore_index = p->ignore_index,
        .task = p->task,
        .adds_up = p->reduction != LOSS_EACH,
        .averages = p->reduction == LOSS_MEAN,
    };
    int64_t has_bad_label;
    return launch(&(Launch){
               &kernel_nll_loss, result->device, result->dtype, &job,
               ACCESSES(reads(operands[VALUES], &job.in), reads(operands[TARGET], &job.labels),
                        reads(operands[WEIGHT], &job.weights),
                        p->task == NLL_PLACE ? updates(result, &job.out) : fills(result, &job.out)),
               .outcome = &has_bad_label}) &&
           (!has_bad_label ||
            fail(PyExc_IndexError, "target %lld is out of bounds for %lld classes",
                 (long long)job.bad_label, (long long)job.classes));
}

static Variable *nll_loss_forward(FORWARD_ARGUMENTS) {
    const NllLossParams *p = params;
    const DType dtype = in[VALUES]->dtype;
    const Variable *weight = count > WEIGHT ? in[WEIGHT] : NULL;
    Device device;
    if (!check_target(in[TARGET], p->scores) || !check_float_kernel(in[VALUES]))
        return NULL;
    if (weight && weight->dtype != dtype)
        return fail(PyExc_RuntimeError, "expected one dtype, but got %s and a weight of %s",
                    dtype_name(dtype), dtype_name(weight->dtype));
    if (!check_weight_count(weight, p->scores.sizes[class_dim(p->scores.ndim)]) ||
        !common_device(in, count, &device))
        return NULL;
    Variable *operands[3] = {NULL};
    bool ok = true;
    for (int i = 0; ok && i < count; i++)
        ok = (operands[i] = packed(in[i], i == TARGET ? DTYPE_INT64 : dtype, device)) != NULL;
    Variable *result = ok ? new_result(p, dtype, device) : NULL;
    result = result_if(result && run_kernel(p, operands, result), result);
    for (int i = 0; i < count; i++)
        Py_XDECREF(operands[i]);
    return result;
}

static Variable *nll_loss_vjp(Backward *b);

#define NLL_LOSS(name, vjp, constants)               \
    {name,                                           \
     vjp,                                            \
     nll_loss_forward,                               \
     .params_size = offsetof(NllLossParams, scores), \
     .saves = {USES_B | USES_C},                     \
     .jvp = linear_jvp,                              \
     .constant_inputs = constants}
#define WITH_OR_WITHOUT_WEIGHT(name, vjp) {NLL_LOSS(name, vjp, 1), NLL_LOSS(name, vjp, 2)}

static Variable *nll_loss(NllLossTask task, Request request, Shape scores, Variable *values) {
    static const Primitive ops[][2] = {
        [NLL_PICK] = WITH_OR_WITHOUT_WEIGHT("NllLossBackward0", nll_loss_vjp),
        [NLL_PLACE] = WITH_OR_WITHOUT_WEIGHT("NllLossBackwardBackward0", nll_loss_vjp),
        [NLL_WEIGH] = WITH_OR_WITHOUT_WEIGHT("cross_entropy", NULL),
    };
    const bool has_weight = request.weight;
    return apply(&ops[task < NLL_WEIGH ? task : NLL_WEIGH][has_weight],
                 (Variable *[]){values, request.target, request.weight}, 2 + has_weight,
                 &(NllLossParams){task, request.reduction, request.ignore_index, scores});
}

static Variable *nll_loss_vjp(Backward *b) {
    const NllLossParams *p = b->params;
    const Request request = {b->saved[TARGET], b->saved[WEIGHT], p->ignore_index, p->reduction};
    return p->task == NLL_PICK ? nll_loss(NLL_PLACE, request, input_shape(b), b->grad)
                               : nll_loss(NLL_PICK, request, shape_of(b->grad), b->grad);
}

/* cross_entropy */

/* Each sample's weighted sum over the classes. Consumes the terms, which may be NULL. */
static Variable *sum_over_classes(Variable *terms, Variable *weight) {
    if (!terms)
        return NULL;
    int dim = class_dim(terms->ndim);
    if (weight) {
        int64_t sizes[MAX_DIMS] = {weight->numel};
        for (int d = 1; d < terms->ndim - dim; d++)
            sizes[d] = 1;
        Variable *column = op_reshape(weight, (Shape){terms->ndim - dim, sizes});
        Py_SETREF(terms, op_weigh(terms, column));
        Py_XDECREF(column);
    }
    Py_XSETREF(terms, op_sum(terms, single_dim(dim), false));
    return terms;
}

/* The loss against a target that has the same share for every class. */
static Variable *uniform_loss(Request request, Variable *log_probabilities) {
    const Shape scores = shape_of(log_probabilities);
    Variable *sums = sum_over_classes(variable_ref(log_probabilities), request.weight);
    Variable *ignored = sums ? variable_from_number(integer_scalar(request.ignore_index)) : NULL;
    Variable *zero = ignored ? variable_from_number(real_scalar(0)) : NULL;
    Variable *counts = zero ? op_cast(request.target, DTYPE_INT64) : NULL;
    Py_XSETREF(counts, op_ne(counts, ignored));
    if (counts)
        Py_SETREF(counts, op_reshape(counts, shape_of(sums)));
    Py_XSETREF(sums, op_where(counts, sums, zero));
    Py_XDECREF(ignored);
    Py_XDECREF(zero);
    Py_XDECREF(counts);
    if (request.reduction != LOSS_EACH)
        sums = reduce_losses(sums, LOSS_SUM);
    if (sums && request.reduction == LOSS_MEAN) {
        const bool is_share = sums->device == DEVICE_CPU;
        Variable *by =
            nll_loss(is_share ? NLL_SHARE : NLL_WEIGH, request, scores, log_probabilities);
        Py_SETREF(sums, is_share ? op_weigh(sums, by) : op_div(sums, by));
        Py_XDECREF(by);
        if (is_share)
            return sums;
    }
    return rescale(sums, -1.0 / scores.sizes[class_dim(scores.ndim)]);
}

static Variable *entropy_of_indices(Request request, Variable *log_probabilities,
                                    double smoothing) {
    if (!check_constant(request.weight, "weight"))
        return NULL;
    Variable *result = nll_loss(NLL_PICK, request, shape_of(log_probabilities), log_probabilities);
    if (result && smoothing > 0) {
        result = rescale(result, 1 - smoothing);
        Variable *uniform = result ? uniform_loss(request, log_probabilities) : NULL;
        uniform = rescale(uniform, smoothing);
        Py_XSETREF(result, op_add(result, uniform));
        Py_XDECREF(uniform);
    }
    return result;
}

static Variable *entropy_of_probabilities(Request request, Variable *log_probabilities,
                                          double smoothing) {
    int64_t classes = log_probabilities->sizes[class_dim(log_probabilities->ndim)];
    if (!dtype_is_floating(request.target->dtype))
        return fail(PyExc_RuntimeError,
                    "a target of the input's shape holds probabilities, so it cannot be %s",
                    dtype_name(request.target->dtype));
    if (request.ignore_index >= 0)
        return fail(PyExc_RuntimeError, "ignore_index does not apply to probabilities");
    if (!check_weight_count(request.weight, classes))
        return NULL;
    Variable *terms = variable_ref(request.target);
    if (smoothing > 0) {
        terms = rescale(terms, 1 - smoothing);
        Variable *share = terms ? variable_from_number(real_scalar(smoothing / classes)) : NULL;
        Py_XSETREF(terms, op_add(terms, share));
        Py_XDECREF(share);
    }
    Py_XSETREF(terms, op_weigh(log_probabilities, terms));
    return rescale(reduce_losses(sum_over_classes(terms, request.weight), request.reduction), -1);
}

/* For (input, target, weight, size_average, ignore_index, reduce, reduction). */
static bool read_request(const Call *call, Request *request) {
    const Argument *args = call->args;
    *request =
        (Request){args[1].tensor, optional_tensor(&args[2]), .ignore_index = args[4].integer};
    return read_loss_reduction(&args[3], &args[5], args[6].text, &request->reduction);
}

static void *call_nll_loss(const Call *call) {
    Request request;
    return read_request(call, &request) ? entropy_of_indices(request, call->args[0].tensor, 0)
                                        : NULL;
}

static void *call_cross_entropy(const Call *call) {
    Variable *x = call->args[0].tensor;
    double smoothing = call->args[7].real;
    Request request;
    if (!read_request(call, &request))
        return NULL;
    if (x->ndim == 0)
        return fail(PyExc_RuntimeError, "the input needs a dimension for the classes");
    if (!(smoothing >= 0 && smoothing <= 1))
        return fail(PyExc_RuntimeError, "label_smoothing must be between 0 and 1");
    Variable *log_probabilities = op_log_softmax(x, class_dim(x->ndim));
    if (!log_probabilities)
        return NULL;
    Variable *result = shape_equal(shape_of(x), shape_of(request.target))
                           ? entropy_of_probabilities(request, log_probabilities, smoothing)
                           : entropy_of_indices(request, log_probabilities, smoothing);
    Py_DECREF(log_probabilities);
    return result;
}

#define PARAMETERS                                                                             \
    "(input: Tensor, target: Tensor, weight: Tensor | None = None, "                           \
    "size_average: bool | None = None, ignore_index: int = -100, reduce: bool | None = None, " \
    "reduction: str = 'mean'"

const OpDefinition class_loss_ops[] = {
    {"nn.functional.nll_loss" PARAMETERS ") -> Tensor",
     "Minus the log-probability that `input` gives each target's class. A mean is weighted by "
     "`weight`, and leaves out the targets that equal `ignore_index`.",
     FUNCTION, call_nll_loss},
    {"nn.functional.cross_entropy" PARAMETERS ", label_smoothing: float = 0.0) -> Tensor",
     "nll_loss of log_softmax(input). A target of the input's shape holds probabilities instead "
     "of class indices.",
     FUNCTION, call_cross_entropy},
    {0},
};
