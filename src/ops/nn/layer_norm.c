/* layer_norm and rms_norm, each as one node of the graph. */
#include "ops/nn/layer_norm.h"

#include "ops/common/algebra.h"
#include "variable/gil.h"

/* Saved slots, and also the first two inputs. A bias is the last input. */
enum { INPUT, WEIGHT };

/* A node's settings. */
typedef struct {
    double eps;
    int ndim; /* how many of the last dimensions make one row */
    bool centers, has_weight;
} Settings;

typedef struct {
    Variable *x, *grad, *weight, *bias; /* all but x may be absent */
    Variable *statistics;               /* fresh, if they are wanted */
} Operands;

static Shape row_shape(const Variable *x, const Settings *settings) {
    return (Shape){settings->ndim, x->sizes + x->ndim - settings->ndim};
}

static const char *read_if_present(const Variable *x) {
    return x ? variable_read(x) : NULL;
}

/* Replaces a borrowed Variable, if there is one, by a contiguous one that `*held` owns. */
static bool make_contiguous(Variable **x, Variable **held) {
    return !*x || (*x)->flags & IS_CONTIGUOUS || (*x = *held = copy_contiguous(*x, (*x)->dtype));
}

/* Fills the fresh results, as a LayerNormJob describes. */
static bool run_kernel(const Settings *settings, Operands in, Variable *out,
                       Variable *weight_terms) {
    if (in.x->numel == 0)
        return true;
    Variable *held[4] = {NULL};
    bool ok = make_contiguous(&in.x, &held[0]) && make_contiguous(&in.grad, &held[1]) &&
              make_contiguous(&in.weight, &held[2]) && make_contiguous(&in.bias, &held[3]);
    if (ok) {
        int64_t length = shape_checked_numel(row_shape(in.x, settings));
        LayerNormJob job = {
            .in = variable_read(in.x),
            .grad = read_if_present(in.grad),
            .weight = read_if_present(in.weight),
            .bias = read_if_present(in.bias),
            .out = out ? variable_fresh_data(out) : NULL,
            .weight_terms = weight_terms ? variable_fresh_data(weight_terms) : NULL,
            .statistics = in.statistics ? variable_fresh_data(in.statistics) : NULL,
            .rows = in.x->numel / length,
            .length = length,
            .eps = settings->eps,
            .centers = settings->centers,
        };
        ReleasedGil gil;
        release_gil_for(&gil, layer_norm_nanoseconds(&job),
                        (Variable *[]){in.x, in.grad, in.weight, in.bias, out, weight_terms}, 6);
        ok = backend_layer_norm(in.x->device, in.x->dtype, &job);
        reacquire_gil(&gil);
    }
    for (int i = 0; i < COUNT_OF(held); i++)
        Py_XDECREF(held[i]);
    return ok;
}

static bool is_like(const Variable *x, Shape shape, const Variable *model) {
    return x->dtype == model->dtype && x->device == model->device &&
           shape_equal(shape_of(x), shape);
}

/* The input's pass also leaves the weight's terms, which the engine adds up over the rows. */
static Variable *fused_norm_gradient(Backward *b, const Settings *settings) {
    Operands in = {b->saved[INPUT], b->grad, b->saved[WEIGHT], NULL, NULL};
    if (b->input == WEIGHT && b->saved[SHARED_SLOT])
        return variable_ref(b->saved[SHARED_SLOT]);
    if (b->input == INPUT && settings->has_weight && b->node->edges[WEIGHT].node &&
        !share_between_inputs(b, new_like(in.x)))
        return NULL;
    Variable *result = new_like(in.x);
    if (result && !(b->input == INPUT ? run_kernel(settings, in, result, b->saved[SHARED_SLOT])
                                      : run_kernel(settings, in, NULL, result)))
        Py_CLEAR(result);
    return result;
}

static Variable *row_mean(Backward *b, Variable *x, const Settings *settings) {
    DimSet dims = 0;
    for (int d = b->grad->ndim - settings->ndim; d < b->grad->ndim; d++)
        dims |= single_dim(d);
    return temp(b, op_mean(x, dims, true));
}

static Variable *less_mean(Backward *b, Variable *x, const Settings *settings) {
    return settings->centers ? minus(b, x, row_mean(b, x, settings)) : x;
}

static Variable *standardized(Variable *x, Settings settings, Variable **statistics);

/* The scales s of rows that became y have the slope -s^2 y / length. settings[0] is the length. */
static Variable *scales_vjp(Backward *b) {
    Variable *y = b->saved[0], *scales = b->saved[1];
    Variable *rate = scaled(b, b->grad, -1.0 / b->settings[0]);
    return op_mul(times(b, times(b, rate, scales), scales), y);
}

/* The kernel's own scales, since any formula in plain ops would fail where it does not. */
static Variable *recorded_scales(Backward *b, Variable *y, Variable *statistics,
                                 const Settings *settings) {
    static const Derivative derivative = {"RowScalesBackward0", scales_vjp};
    int64_t sizes[MAX_DIMS];
    for (int d = 0; d < y->ndim; d++)
        sizes[d] = d < y->ndim - settings->ndim ? y->sizes[d] : 1;
    Variable *row = temp(b, op_select(statistics, 0, ROW_SCALES));
    Variable *scales = op_clone(temp(b, op_reshape(row, (Shape){y->ndim, sizes})));
    Node *node = record(&derivative, &scales, &b->saved[INPUT], 1);
    if (node) {
        node->settings[0] = shape_checked_numel(row_shape(y, settings));
        node_save_input(node, 0, y);
        save_result(node, 1, &scales);
    }
    return temp(b, scales);
}

static Variable *recorded_norm_gradient(Backward *b, const Settings *settings) {
    Variable *statistics, *y = temp(b, standardized(b->saved[INPUT], *settings, &statistics));
    if (!temp(b, statistics) || !y)
        return NULL;
    if (b->input == WEIGHT)
        return op_mul(b->grad, y);
    Variable *of_y = settings->has_weight ? times(b, b->grad, b->saved[WEIGHT]) : b->grad;
    Variable *along_y = times(b, y, row_mean(b, times(b, of_y, y), settings));
    return op_mul(minus(b, less_mean(b, of_y, settings), along_y),
                  recorded_scales(b, y, statistics, settings));
}

static Variable *norm_vjp(Backward *b) {
    Settings settings;
    memcpy(&settings, b->settings, sizeof settings);
    if (b->input > settings.has_weight)
        return same_gradient(b);
    const Variable *grad = b->grad, *weight = b->saved[WEIGHT];
    if (!is_like(b->saved[INPUT], shape_of(grad), grad) ||
        (weight && !is_like(weight, row_shape(grad, &settings), grad)))
        return fail(PyExc_RuntimeError, "a value saved for %s has another shape, dtype or device",
                    b->node->op->name);
    return b->create_graph ? recorded_norm_gradient(b, &settings)
                           : fused_norm_gradient(b, &settings);
}

static bool check_parameter(const char *name, Variable *parameter, Shape shape, Variable *x) {
    if (parameter && !shape_equal(shape_of(parameter), shape))
        return fail(PyExc_RuntimeError, "%s must have shape %s, not %s", name,
                    shape_text(shape).text, SHAPE_TEXT(parameter));
    return !parameter || check_same_dtype_and_device(x, parameter);
}

static Variable *normalize(const Derivative *derivative, Settings settings, Operands in,
                           Ints normalized_shape) {
    Variable *x = in.x;
    Shape shape = ints_as_shape(normalized_shape);
    settings.ndim = shape.ndim;
    settings.has_weight = in.weight != NULL;
    if (!check_float_kernel(x))
        return NULL;
    if (shape.ndim == 0 || shape.ndim > x->ndim || !shape_equal(row_shape(x, &settings), shape))
        return fail(PyExc_RuntimeError, "shape %s does not end in normalized_shape %s",
                    SHAPE_TEXT(x), shape_text(shape).text);
    if (!check_parameter("weight", in.weight, shape, x) ||
        !check_parameter("bias", in.bias, shape, x))
        return NULL;
    Variable *result = new_like(x);
    if (result && !run_kernel(&settings, in, result, NULL))
        Py_CLEAR(result);
    Variable *inputs[] = {x, in.weight ? in.weight : in.bias, in.bias};
    Node *node = record(derivative, &result, inputs, 1 + (in.weight != NULL) + (in.bias != NULL));
    if (node) {
        memcpy(node->settings, &settings, sizeof settings);
        node_save_input(node, INPUT, x);
        if (in.weight && node->edges[INPUT].node)
            node_save_input(node, WEIGHT, in.weight);
    }
    return result;
}

static const Derivative layer_norm_derivative = {"NativeLayerNormBackward0", norm_vjp};

static Variable *standardized(Variable *x, Settings settings, Variable **statistics) {
    int64_t sizes[MAX_DIMS] = {STATISTIC_COUNT};
    const int leading = x->ndim - settings.ndim;
    memcpy(sizes + 1, x->sizes, leading * sizeof *sizes);
    *statistics = variable_new(x->dtype, x->device, (Shape){1 + leading, sizes}, NULL);
    if (!*statistics)
        return NULL;
    Variable *result =
        normalize(&layer_norm_derivative, settings, (Operands){x, .statistics = *statistics},
                  (Ints){settings.ndim, x->sizes + leading});
    if (!result)
        Py_CLEAR(*statistics);
    return result;
}

Variable *op_standardize(Variable *x, int ndim, double eps, Variable **statistics) {
    *statistics = NULL;
    return x ? standardized(x, (Settings){eps, ndim, .centers = true}, statistics) : NULL;
}

static void *call_layer_norm(const Call *call) {
    const Argument *args = call->args;
    return normalize(&layer_norm_derivative, (Settings){.eps = args[4].real, .centers = true},
                     (Operands){args[0].tensor, NULL, optional_tensor(&args[2]),
                                optional_tensor(&args[3]), NULL},
                     args[1].ints);
}

static void *call_rms_norm(const Call *call) {
    static const Derivative derivative = {"RmsNormBackward0", norm_vjp};
    const Argument *args = call->args;
    double precision = args[0].tensor->dtype == DTYPE_FLOAT32 ? 0x1p-23 : 0x1p-52;
    return normalize(&derivative, (Settings){.eps = args[3].is_none ? precision : args[3].real},
                     (Operands){args[0].tensor, NULL, optional_tensor(&args[2]), NULL, NULL},
                     args[1].ints);
}

const OpDefinition layer_norm_ops[] = {
    {"nn.functional.layer_norm(input: Tensor, normalized_shape: Ints, weight: Tensor | None = "
     "None, bias: Tensor | None = None, eps: float = 1e-05) -> Tensor",
     "Standardizes over the last dimensions, then multiplies by `weight` and adds `bias`.",
     FUNCTION, call_layer_norm, NULL},
    {"nn.functional.rms_norm(input: Tensor, normalized_shape: Ints, weight: Tensor | None = None, "
     "eps: float | None = None) -> Tensor",
     "Divides by the root mean square over the last dimensions. `eps` defaults to the dtype's.",
     FUNCTION, call_rms_norm, NULL},
    {0},
};
