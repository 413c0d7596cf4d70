/* Losses over classes: nll_loss and cross_entropy.
 *
 * Scores are [classes], or [batch, classes, ...], and a sample is one index into all dimensions but
 * that of the classes. Picking each sample's weighted score, and placing a value at that score's
 * position among zeros, are each other's derivative. */
#include "ops/nn/loss.h"

#include "ops/common/vjp.h"

typedef struct {
    Variable *target, *weight; /* borrowed; the weight may be NULL */
    int64_t ignore_index;
    LossReduction reduction;
} Request;

/* A checked request, ready for loops that see the scores as [outer, classes, inner]. */
typedef struct {
    Request request;
    Shape scores; /* borrowed */
    int64_t classes, inner;
    Device device;
    Variable *indices, *weights; /* owned: the target as int64 and the weight, both contiguous */
    double divisor; /* for a mean on the CPU, the total weight of the samples that count */
} Labels;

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

static double element(const Variable *x, int64_t i) {
    const char *data = variable_read(x);
    return x->dtype == DTYPE_FLOAT32 ? ((const float *)data)[i] : ((const double *)data)[i];
}

static void set_element(Variable *fresh, int64_t i, double value) {
    store_real(variable_fresh_data(fresh), fresh->dtype, i, value);
}

/* Contiguous values in the dtype, to be read and never recorded. Only a single one changes device.
 */
static Variable *packed(Variable *x, DType dtype, Device device) {
    if (UNLIKELY(x->device != device))
        return copy_new(x, dtype, device);
    return contiguous_values(x, dtype);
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

/* Whether the sample counts, and if so its class and weight. The range is tested at every use,
 * since a finalizer could write to the target between two loops. */
static inline bool read_label(const Labels *labels, int64_t sample, int64_t *label,
                              double *weight) {
    *label = ((const int64_t *)variable_read(labels->indices))[sample];
    if (*label == labels->request.ignore_index || *label < 0 || *label >= labels->classes)
        return false;
    *weight = labels->weights ? element(labels->weights, *label) : 1;
    return true;
}

static bool add_up_weights(Labels *labels) {
    double total = 0, weight;
    for (int64_t i = 0, label; i < labels->indices->numel; i++) {
        if (read_label(labels, i, &label, &weight))
            total += weight;
        else if (label != labels->request.ignore_index)
            return fail(PyExc_IndexError, "target %lld is out of bounds for %lld classes",
                        (long long)label, (long long)labels->classes);
    }
    if (labels->request.reduction == LOSS_MEAN)
        labels->divisor = total;
    return true;
}

static void labels_release(Labels *labels) {
    Py_XDECREF(labels->indices);
    Py_XDECREF(labels->weights);
}

/* `values` are those to be picked from or placed. After success the caller owes labels_release. */
static bool labels_init(Labels *labels, Request request, Shape scores, Variable *values) {
    Variable *target = request.target, *weight = request.weight;
    if (!check_target(target, scores))
        return false;
    int dim = class_dim(scores.ndim);
    *labels = (Labels){request, scores, scores.sizes[dim], .divisor = 1};
    labels->inner = shape_checked_numel((Shape){scores.ndim - dim - 1, scores.sizes + dim + 1});
    if (!check_float_kernel(values))
        return false;
    if (weight && weight->dtype != values->dtype)
        return fail(PyExc_RuntimeError, "expected one dtype, but got %s and a weight of %s",
                    dtype_name(values->dtype), dtype_name(weight->dtype));
    if (!check_weight_count(weight, labels->classes) ||
        !common_device((Variable *[]){values, target, weight}, 3, &labels->device))
        return false;
    bool ready = (labels->indices = packed(target, DTYPE_INT64, labels->device)) &&
                 (!weight || (labels->weights = packed(weight, weight->dtype, labels->device))) &&
                 (labels->device != DEVICE_CPU || add_up_weights(labels));
    if (!ready)
        labels_release(labels);
    return ready;
}

/* Picking and placing. A sample that is ignored or has no weight gives exactly 0, whatever its
 * scores or gradient. */

enum { SAVED_TARGET, SAVED_WEIGHT };

static Variable *pick_vjp(Backward *b);
static Variable *place_vjp(Backward *b);
static const Derivative pick_derivative = {"NllLossBackward0", pick_vjp};
static const Derivative place_derivative = {"NllLossBackwardBackward0", place_vjp};

static Variable *record_labels(const Derivative *derivative, Variable *result, Variable *input,
                               const Request *request) {
    Node *node = record(derivative, &result, &input, 1);
    if (node) {
        node->settings[0] = request->ignore_index;
        node->settings[1] = request->reduction;
        node_save_input(node, SAVED_TARGET, request->target);
        if (request->weight)
            node_save_input(node, SAVED_WEIGHT, request->weight);
    }
    return result;
}

static Request saved_request(const Backward *b) {
    return (Request){b->saved[SAVED_TARGET], b->saved[SAVED_WEIGHT], b->settings[0],
                     (LossReduction)b->settings[1]};
}

static void pick_loop(const Labels *labels, Variable *result, const Variable *scores) {
    bool each = labels->request.reduction == LOSS_EACH;
    double total = 0, weight;
    for (int64_t o = 0, sample = 0, label; sample < labels->indices->numel; o++) {
        for (int64_t i = 0; i < labels->inner; i++, sample++) {
            double loss = 0;
            if (read_label(labels, sample, &label, &weight) && weight != 0)
                loss -= weight * element(scores, (o * labels->classes + label) * labels->inner + i);
            total += loss;
            if (each)
                set_element(result, sample, loss);
        }
    }
    if (!each)
        set_element(result, 0, total / labels->divisor);
}

static void place_loop(const Labels *labels, Variable *zeros, const Variable *values) {
    bool each = labels->request.reduction == LOSS_EACH;
    double weight;
    for (int64_t o = 0, sample = 0, label; sample < labels->indices->numel; o++)
        for (int64_t i = 0; i < labels->inner; i++, sample++)
            if (read_label(labels, sample, &label, &weight) && weight != 0)
                set_element(zeros, (o * labels->classes + label) * labels->inner + i,
                            -weight * (element(values, each ? sample : 0) / labels->divisor));
}

/* Fills `result` on a device other than the CPU. Consumes it, and it may be NULL. */
static Variable *on_device(const Labels *labels, NllLossTask task, Variable *result,
                           const Variable *source) {
    if (!result || labels->device == DEVICE_META)
        return result;
    const NllLossJob job = {
        .labels = (const int64_t *)variable_read(labels->indices),
        .weights = labels->weights ? variable_read(labels->weights) : NULL,
        .in = source ? variable_read(source) : NULL,
        .out = variable_fresh_data(result),
        .samples = labels->indices->numel,
        .classes = labels->classes,
        .inner = labels->inner,
        .ignore_index = labels->request.ignore_index,
        .task = task,
        .adds_up = labels->request.reduction != LOSS_EACH,
        .averages = labels->request.reduction == LOSS_MEAN,
    };
    if (!backends[labels->device].labels(labels->device, result->dtype, &job))
        Py_CLEAR(result);
    return result;
}

static Variable *pick(const Labels *labels, Variable *scores) {
    int64_t sizes[MAX_DIMS];
    Shape shape = sample_shape(labels->scores, sizes);
    if (labels->request.reduction != LOSS_EACH)
        shape.ndim = 0;
    Variable *source = packed(scores, scores->dtype, labels->device);
    Variable *result = source ? variable_new(scores->dtype, labels->device, shape, NULL) : NULL;
    if (result && labels->device == DEVICE_CPU)
        pick_loop(labels, result, source);
    else
        result = on_device(labels, NLL_PICK, result, source);
    Py_XDECREF(source);
    return record_labels(&pick_derivative, result, scores, &labels->request);
}

static Variable *place(const Labels *labels, Variable *values) {
    Variable *source = packed(values, values->dtype, labels->device);
    Variable *result = source ? op_zeros(labels->scores, values->dtype, labels->device) : NULL;
    if (result && labels->device == DEVICE_CPU)
        place_loop(labels, result, source);
    else
        result = on_device(labels, NLL_PLACE, result, source);
    Py_XDECREF(source);
    return record_labels(&place_derivative, result, values, &labels->request);
}

static Variable *with_labels(Variable *(*operation)(const Labels *, Variable *), Request request,
                             Shape scores, Variable *values) {
    Labels labels;
    if (!labels_init(&labels, request, scores, values))
        return NULL;
    Variable *result = operation(&labels, values);
    labels_release(&labels);
    return result;
}

static Variable *pick_vjp(Backward *b) {
    return with_labels(place, saved_request(b), input_shape(b), b->grad);
}

static Variable *place_vjp(Backward *b) {
    return with_labels(pick, saved_request(b), shape_of(b->grad), b->grad);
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
static Variable *uniform_loss(const Labels *labels, Variable *log_probabilities) {
    Variable *sums = sum_over_classes(variable_ref(log_probabilities), labels->request.weight);
    Variable *ignored =
        sums ? variable_from_number(integer_scalar(labels->request.ignore_index)) : NULL;
    Variable *zero = ignored ? variable_from_number(real_scalar(0)) : NULL;
    Variable *counts = zero ? op_ne(labels->indices, ignored) : NULL;
    if (counts)
        Py_SETREF(counts, op_reshape(counts, shape_of(sums)));
    Py_XSETREF(sums, op_where(counts, sums, zero));
    Py_XDECREF(ignored);
    Py_XDECREF(zero);
    Py_XDECREF(counts);
    if (labels->request.reduction != LOSS_EACH)
        sums = reduce_losses(sums, LOSS_SUM);
    if (sums && labels->request.reduction == LOSS_MEAN && labels->device != DEVICE_CPU) {
        Variable *total = variable_new(sums->dtype, labels->device, shape_of(sums), NULL);
        total = on_device(labels, NLL_WEIGH, total, NULL);
        Py_SETREF(sums, op_div(sums, total));
        Py_XDECREF(total);
    }
    return rescale(sums, -1 / (labels->classes * labels->divisor));
}

static Variable *entropy_of_indices(Request request, Variable *log_probabilities,
                                    double smoothing) {
    Labels labels;
    if (!check_constant(request.weight, "weight") ||
        !labels_init(&labels, request, shape_of(log_probabilities), log_probabilities))
        return NULL;
    Variable *result = pick(&labels, log_probabilities);
    if (result && smoothing > 0) {
        result = rescale(result, 1 - smoothing);
        Variable *uniform = result ? uniform_loss(&labels, log_probabilities) : NULL;
        uniform = rescale(uniform, smoothing);
        Py_XSETREF(result, op_add(result, uniform));
        Py_XDECREF(uniform);
    }
    labels_release(&labels);
    return result;
}

static Variable *entropy_of_probabilities(Request request, Variable *log_probabilities,
                                          double smoothing) {
    int64_t classes = log_probabilities->sizes[class_dim(log_probabilities->ndim)];
    if (!dtype_is_float(request.target->dtype))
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
     FUNCTION, call_nll_loss, NULL},
    {"nn.functional.cross_entropy" PARAMETERS ", label_smoothing: float = 0.0) -> Tensor",
     "nll_loss of log_softmax(input). A target of the input's shape holds probabilities instead "
     "of class indices.",
     FUNCTION, call_cross_entropy, NULL},
    {0},
};
