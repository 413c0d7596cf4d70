/* layer_norm and rms_norm, each as one node of the graph. */
#include "ops/nn/layer_norm.h"

#include "ops/common/algebra.h"
#include "ops/common/jvp.h"

/* Saved slots, and also the first two inputs. A bias is the last input. */
enum { INPUT, WEIGHT };

typedef struct {
    double eps;
    int ndim; /* how many of the last dimensions make one row */
    bool centers, has_weight;
    Variable **statistics; /* gets them, unless it is NULL. A node keeps all but this */
} NormParams;

typedef struct {
    Variable *x, *grad, *weight, *bias; /* all but x may be absent */
} Operands;

static Shape row_shape(const Variable *x, const NormParams *p) {
    return (Shape){p->ndim, x->sizes + x->ndim - p->ndim};
}

/* Replaces a borrowed Variable, if there is one, by a contiguous one that `*held` owns. */
static bool make_contiguous(Variable **x, Variable **held) {
    return !*x || (*x)->flags & IS_CONTIGUOUS || (*x = *held = copy_contiguous(*x, (*x)->dtype));
}

/* Fills the fresh results, as a LayerNormJob describes. */
static bool run_kernel(const NormParams *p, Operands in, Variable *out, Variable *weight_terms,
                       Variable *statistics) {
    if (in.x->numel == 0)
        return true;
    const int64_t length = shape_checked_numel(row_shape(in.x, p));
    LayerNormJob job = {
        .rows = in.x->numel / length, .length = length, .eps = p->eps, .centers = p->centers};
    Variable *held[4] = {NULL};
    const bool ok =
        make_contiguous(&in.x, &held[0]) && make_contiguous(&in.grad, &held[1]) &&
        make_contiguous(&in.weight, &held[2]) && make_contiguous(&in.bias, &held[3]) &&
        launch(&(Launch){&kernel_layer_norm, in.x->device, in.x->dtype, &job,
                         ACCESSES(reads(in.x, &job.in), reads(in.grad, &job.grad),
                                  reads(in.weight, &job.weight), reads(in.bias, &job.bias),
                                  fills(out, &job.out), fills(weight_terms, &job.weight_terms),
                                  fills(statistics, &job.statistics)),
                         .nanoseconds = layer_norm_nanoseconds(&job, in.grad != NULL)});
    for (int i = 0; i < COUNT_OF(held); i++)
        Py_XDECREF(held[i]);
    return ok;
}

static Variable *new_statistics(const Variable *x, const NormParams *p) {
    int64_t sizes[MAX_DIMS] = {STATISTIC_COUNT};
    const int leading = x->ndim - p->ndim;
    memcpy(sizes + 1, x->sizes, leading * sizeof *sizes);
    return variable_new(x->dtype, x->device, (Shape){1 + leading, sizes}, NULL);
}

static Variable *norm_forward(FORWARD_ARGUMENTS) {
    const NormParams *p = params;
    const Operands operands = {in[INPUT], NULL, p->has_weight ? in[WEIGHT] : NULL,
                               count > 1 + p->has_weight ? in[count - 1] : NULL};
    Variable *statistics = NULL;
    if (p->statistics && !(statistics = *p->statistics = new_statistics(in[INPUT], p)))
        return NULL;
    Variable *result = new_like(in[INPUT]);
    return result_if(result && run_kernel(p, operands, result, NULL, statistics), result);
}

static bool is_like(const Variable *x, Shape shape, const Variable *model) {
    return x->dtype == model->dtype && x->device == model->device &&
           shape_equal(shape_of(x), shape);
}

/* The input's pass also leaves the weight's terms, which the engine adds up over the rows. */
static Variable *fused_norm_gradient(Backward *b, const NormParams *p) {
    Operands in = {b->saved[INPUT], b->grad, b->saved[WEIGHT], NULL};
    if (b->input == WEIGHT && b->saved[SHARED_SLOT])
        return variable_ref(b->saved[SHARED_SLOT]);
    if (b->input == INPUT && p->has_weight && b->node->edges[WEIGHT].node &&
        !share_between_inputs(b, new_like(in.x)))
        return NULL;
    Variable *result = new_like(in.x);
    Variable *out = b->input == INPUT ? result : NULL,
             *terms = out ? b->saved[SHARED_SLOT] : result;
    return result_if(result && run_kernel(p, in, out, terms, NULL), result);
}

static Variable *row_mean(Backward *b, Variable *x, const NormParams *p) {
    DimSet dims = 0;
    for (int d = b->grad->ndim - p->ndim; d < b->grad->ndim; d++)
        dims |= single_dim(d);
    return temp(b, op_mean(x, dims, true));
}

static Variable *less_mean(Backward *b, Variable *x, const NormParams *p) {
    return p->centers ? minus(b, x, row_mean(b, x, p)) : x;
}

static Variable *standardized(Variable *x, const NormParams *p, Variable **statistics);

/* The scales s of rows that became y have the slope -s^2 y / length. The inputs are x, y and the
 * values of s, and the params are the length. */
static Variable *scales_vjp(Backward *b) {
    Variable *y = b->saved[SLOT_B], *scales = b->saved[SLOT_RESULT];
    Variable *rate = scaled(b, b->grad, -1.0 / *(const int64_t *)b->params);
    return op_mul(times(b, times(b, rate, scales), scales), y);
}

static Variable *scales_jvp(Forward *f) {
    return op_sum_to_shape(temp(&f->b, times_slopes(f, scales_vjp, 0)), shape_of(f->result));
}

static Variable *scales_forward(FORWARD_ARGUMENTS) {
    return copy_contiguous(in[2], in[2]->dtype);
}

/* The kernel's own scales, since any formula in plain ops would fail where it does not. */
static Variable *recorded_scales(Backward *b, Variable *y, Variable *statistics,
                                 const NormParams *p) {
    static const Primitive op = {"RowScalesBackward0",
                                 scales_vjp,
                                 scales_forward,
                                 .params_size = sizeof(int64_t),
                                 .saves = {USES_B | USES_RESULT},
                                 .constant_inputs = 2,
                                 .jvp = scales_jvp};
    int64_t sizes[MAX_DIMS];
    for (int d = 0; d < y->ndim; d++)
        sizes[d] = d < y->ndim - p->ndim ? y->sizes[d] : 1;
    Variable *row = temp(b, op_select(statistics, 0, ROW_SCALES));
    Variable *inputs[] = {b->saved[INPUT], y, temp(b, op_reshape(row, (Shape){y->ndim, sizes}))};
    return temp(b, apply(&op, inputs, 3, &(int64_t){shape_checked_numel(row_shape(y, p))}));
}

static Variable *recorded_norm_gradient(Backward *b, const NormParams *p) {
    Variable *statistics, *y = temp(b, standardized(b->saved[INPUT], p, &statistics));
    if (!temp(b, statistics) || !y)
        return NULL;
    if (b->input == WEIGHT)
        return op_mul(b->grad, y);
    Variable *of_y = p->has_weight ? times(b, b->grad, b->saved[WEIGHT]) : b->grad;
    Variable *along_y = times(b, y, row_mean(b, times(b, of_y, y), p));
    return op_mul(minus(b, less_mean(b, of_y, p), along_y), recorded_scales(b, y, statistics, p));
}

static Variable *norm_vjp(Backward *b) {
    const NormParams *p = b->params;
    if (b->input > p->has_weight)
        return same_gradient(b);
    const Variable *grad = b->grad, *weight = b->saved[WEIGHT];
    if (!is_like(b->saved[INPUT], shape_of(grad), grad) ||
        (weight && !is_like(weight, row_shape(grad, p), grad)))
        return fail(PyExc_RuntimeError, "a value saved for %s has another shape, dtype or device",
                    b->node->op->name);
    return b->create_graph ? recorded_norm_gradient(b, p) : fused_norm_gradient(b, p);
}

/* Without the weight, the Jacobian is symmetric. */
static Variable *norm_jvp(Forward *f) {
    Backward *b = &f->b;
    const NormParams *p = b->params, plain = {p->eps, p->ndim, p->centers};
    Variable *sum = NULL;
    if (f->tangents[INPUT]) {
        b->params = &plain;
        b->saved[WEIGHT] = b->saved[SHARED_SLOT] = NULL;
        sum = through_vjp(f, norm_vjp, INPUT, f->tangents[INPUT]);
        b->params = p;
        if (p->has_weight)
            sum = op_mul(temp(b, sum), f->in[WEIGHT]);
        if (!sum)
            return NULL;
    }
    if (p->has_weight && f->tangents[WEIGHT]) {
        Variable *statistics, *y = temp(b, standardized(f->in[INPUT], p, &statistics));
        Py_XDECREF(statistics);
        if (!add_term(&sum, op_mul(y, f->tangents[WEIGHT])))
            return NULL;
    }
    if (f->count > 1 + p->has_weight && f->tangents[f->count - 1])
        add_term(&sum, variable_ref(f->tangents[f->count - 1]));
    return sum;
}

static bool check_parameter(const char *name, Variable *parameter, Shape shape, Variable *x) {
    if (parameter && !shape_equal(shape_of(parameter), shape))
        return fail(PyExc_RuntimeError, "%s must have shape %s, not %s", name,
                    shape_text(shape).text, SHAPE_TEXT(parameter));
    return !parameter || check_same_dtype_and_device(x, parameter);
}

#define NORM(name, uses)                                                            \
    name, norm_vjp, norm_forward, .jvp = norm_jvp, .saves = {uses, USES_A, USES_A}, \
        .params_size = offsetof(NormParams, statistics)

static const Primitive weighted_op = {NORM("NativeLayerNormBackward0", USES_BOTH)};
static const Primitive unweighted_op = {NORM("NativeLayerNormBackward0", USES_A)};
static const Primitive rms_op = {NORM("RmsNormBackward0", USES_BOTH)};

/* The weight and the bias may be NULL. */
/* As in PyTorch, the squares are the numbers' own, and not those of their lengths. */
static Variable *complex_rms_norm(const NormParams *p, Variable *x, Variable *weight) {
    Variable *result = op_mul(x, x);
    Py_XSETREF(result, op_mean(result, all_dims(x->ndim) & ~all_dims(x->ndim - p->ndim), true));
    Py_XSETREF(result,
               result ? apply_with_numbers(&add_op, result, (Scalar[]){real_scalar(p->eps)}, false)
                      : NULL);
    Py_XSETREF(result, apply_elementwise(&rsqrt_op, &result));
    Py_XSETREF(result, op_mul(x, result));
    if (weight)
        Py_XSETREF(result, op_mul(result, weight));
    return result;
}

static Variable *normalize(const Primitive *op, NormParams p, Variable *x, Shape shape,
                           Variable *weight, Variable *bias) {
    p.ndim = shape.ndim;
    p.has_weight = weight != NULL;
    const bool is_complex = !p.centers && dtype_is_complex(x->dtype);
    if (!is_complex && !check_float_kernel(x))
        return NULL;
    if (shape.ndim == 0 || shape.ndim > x->ndim || !shape_equal(row_shape(x, &p), shape))
        return fail(PyExc_RuntimeError, "shape %s does not end in normalized_shape %s",
                    SHAPE_TEXT(x), shape_text(shape).text);
    if (!check_parameter("weight", weight, shape, x) || !check_parameter("bias", bias, shape, x))
        return NULL;
    if (UNLIKELY(is_complex))
        return complex_rms_norm(&p, x, weight);
    return apply(op, (Variable *[]){x, weight ? weight : bias, bias},
                 1 + p.has_weight + (bias != NULL), &p);
}

static Variable *standardized(Variable *x, const NormParams *p, Variable **statistics) {
    *statistics = NULL;
    const NormParams own = {p->eps, .centers = p->centers, .statistics = statistics};
    Variable *result = x ? normalize(&unweighted_op, own, x, row_shape(x, p), NULL, NULL) : NULL;
    if (!result)
        Py_CLEAR(*statistics);
    return result;
}

Variable *op_standardize(Variable *x, int ndim, double eps, Variable **statistics) {
    return standardized(x, &(NormParams){eps, ndim, .centers = true}, statistics);
}

static void *call_layer_norm(const Call *call) {
    const Argument *args = call->args;
    return normalize(args[2].is_none ? &unweighted_op : &weighted_op,
                     (NormParams){args[4].real, .centers = true}, args[0].tensor,
                     ints_as_shape(args[1].ints), optional_tensor(&args[2]),
                     optional_tensor(&args[3]));
}

static void *call_rms_norm(const Call *call) {
    const Argument *args = call->args;
    double precision = dtype_table[args[0].tensor->dtype].epsilon;
    return normalize(&rms_op, (NormParams){.eps = args[3].is_none ? precision : args[3].real},
                     args[0].tensor, ints_as_shape(args[1].ints), optional_tensor(&args[2]), NULL);
}

const OpDefinition layer_norm_ops[] = {
    {"nn.functional.layer_norm(input: Tensor, normalized_shape: Ints, weight: Tensor | None = "
     "None, bias: Tensor | None = None, eps: float = 1e-05) -> Tensor",
     "Standardizes over the last dimensions, then multiplies by `weight` and adds `bias`.",
     FUNCTION, call_layer_norm},
    {"nn.functional.rms_norm(input: Tensor, normalized_shape: Ints, weight: Tensor | None = None, "
     "eps: float | None = None) -> Tensor",
     "Divides by the root mean square over the last dimensions. `eps` defaults to the dtype's.",
     FUNCTION, call_rms_norm},
    {0},
};
