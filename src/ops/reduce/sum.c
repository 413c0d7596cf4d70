/* Reductions that add up: sum, mean, var, std, any and all. Their nodes keep the reduced
 * dimensions in settings[0]. */
#include "ops/common/vjp.h"

#include "dispatch/launch.h"
#include "dispatch/record.h"
#include "kernels/spread.h"
#include "ops/common/dims.h"
#include "ops/common/ranges.h"
#include "ops/reduce/lengths.h"

static Variable *spread_vjp(Backward *b) {
    return op_reshape(temp(b, op_sum(b->grad, b->settings[0], true)), input_shape(b));
}

Variable *op_spread(Variable *x, DimSet dims, Shape shape) {
    static const Derivative derivative = {"ExpandBackward0", spread_vjp};
    if (!x)
        return NULL;
    int64_t strides[MAX_DIMS];
    bool kept = x->ndim == shape.ndim;
    int source = 0;
    for (int d = 0; d < shape.ndim; d++) {
        bool reduced = dims & single_dim(d);
        if (!reduced && (source >= x->ndim || x->sizes[source] != shape.sizes[d]))
            return fail(PyExc_RuntimeError, "shape %s is not a reduction of %s", SHAPE_TEXT(x),
                        shape_text(shape).text);
        strides[d] = reduced ? 0 : strides_of(x)[source];
        source += kept || !reduced;
    }
    if (x->numel == 0 && shape_checked_numel(shape) != 0)
        return fail(PyExc_RuntimeError, "shape %s has no elements to spread over %s", SHAPE_TEXT(x),
                    shape_text(shape).text);
    Variable *result = view_new(x, shape, strides, x->offset);
    Node *node = record(&derivative, &result, &x, 1);
    if (node)
        node->settings[0] = dims;
    return result;
}

static Variable *reduce(const DimRequest *request, const Derivative *derivative, Variable *x) {
    Variable *result = along_dim_new(request, x, NULL);
    Node *node = record(derivative, &result, &x, 1);
    if (node)
        node->settings[0] = request->dims;
    return result;
}

/* sum */

static Variable *sum_vjp(Backward *b) {
    return op_spread(b->grad, b->settings[0], input_shape(b));
}

Variable *op_sum(Variable *x, DimSet dims, bool keepdim) {
    static const Derivative of_all = {"SumBackward0", sum_vjp};
    static const Derivative of_some = {"SumBackward1", sum_vjp};
    if (!x)
        return NULL;
    DType dtype = dtype_is_float(x->dtype) ? x->dtype : DTYPE_INT64;
    return reduce(&(DimRequest){&sum_kernel, dtype, dims, keepdim, 1},
                  dims == all_dims(x->ndim) ? &of_all : &of_some, x);
}

Variable *op_sum_to_shape(Variable *x, Shape shape) {
    if (!x)
        return NULL;
    int extra = x->ndim - shape.ndim;
    DimSet leading = all_dims(extra), dims = leading;
    for (int d = 0; d < shape.ndim; d++)
        if (shape.sizes[d] != x->sizes[extra + d])
            dims |= single_dim(extra + d);
    Variable *sum = op_sum(x, dims, dims != leading);
    if (sum && sum->ndim != shape.ndim)
        Py_SETREF(sum, op_reshape(sum, shape));
    return sum;
}

/* mean */

static Variable *mean_vjp(Backward *b) {
    Variable *count = constant(b, reduced_count(input_shape(b), b->settings[0]));
    return op_spread(temp(b, op_div(b->grad, count)), b->settings[0], input_shape(b));
}

Variable *op_mean(Variable *x, DimSet dims, bool keepdim) {
    static const Derivative of_all = {"MeanBackward0", mean_vjp};
    static const Derivative of_some = {"MeanBackward1", mean_vjp};
    if (!x || !check_floating_dtype(x))
        return NULL;
    double count = reduced_count(shape_of(x), dims);
    return reduce(&(DimRequest){&sum_kernel, x->dtype, dims, keepdim, count},
                  dims == all_dims(x->ndim) ? &of_all : &of_some, x);
}

typedef struct {
    Variable *(*reduce)(Variable *x, DimSet dims, bool keepdim);
} Reduction;

static void *call_sum_or_mean(const Call *call) {
    const Reduction *reduction = call->detail;
    Variable *x = call->args[0].tensor;
    const Argument *dtype = &call->args[3];
    DimSet dims;
    if (!reduced_dims(&call->args[1], x->ndim, &dims))
        return NULL;
    if (dtype->is_none)
        return reduction->reduce(x, dims, call->args[2].flag);
    Variable *converted = op_cast(x, dtype->dtype);
    Variable *wide = reduction->reduce(converted, dims, call->args[2].flag);
    Variable *result = op_cast(wide, dtype->dtype);
    Py_XDECREF(converted);
    Py_XDECREF(wide);
    return result;
}

/* nansum */

static Variable *nansum_vjp(Backward *b) {
    Variable *x = b->saved[0];
    return op_where(temp(b, op_eq(x, x)), temp(b, sum_vjp(b)), constant(b, 0));
}

static Variable *nansum(Variable *x, DimSet dims, bool keepdim) {
    static const Derivative derivative = {"NansumBackward0", nansum_vjp};
    if (!x || !dtype_is_float(x->dtype))
        return op_sum(x, dims, keepdim);
    Variable *result =
        reduce(&(DimRequest){&nansum_kernel, x->dtype, dims, keepdim, 1}, &derivative, x);
    if (result && result->grad_fn)
        node_save_input(result->grad_fn, 0, x);
    return result;
}

/* A cast to integers would make numbers of the NaNs, so they go first. */
static void *call_nansum(const Call *call) {
    Call plain = *call;
    Variable *x = call->args[0].tensor;
    plain.detail = &(const Reduction){nansum};
    if (call->args[3].is_none || dtype_is_float(call->args[3].dtype) || !dtype_is_float(x->dtype))
        return call_sum_or_mean(&plain);
    Variable *is_number = op_eq(x, x),
             *zero = is_number ? variable_from_number(real_scalar(0)) : NULL;
    Variable *numbers = plain.args[0].tensor = op_where(is_number, x, zero);
    Variable *result = numbers ? call_sum_or_mean(&plain) : NULL;
    Py_XDECREF(is_number);
    Py_XDECREF(zero);
    Py_XDECREF(numbers);
    return result;
}

/* var and std */

/* A node's settings. */
typedef struct {
    int64_t dims;
    double divisor;
    double least_deviation; /* no more than any slice's */
} Spreads;

static Spreads spreads_of(const Backward *b) {
    Spreads spreads;
    memcpy(&spreads, b->settings, sizeof spreads);
    return spreads;
}

FLOAT_KERNEL(centering_kernel, 3, (a - b) * c);
FLOAT_KERNEL(std_scale_kernel, 3, b == 0 ? 0 : a / b / c);

/* (x - mean(x)) * scale. Far from zero, rounding the mean shifts all the differences, so their own
 * mean is taken off too. */
static Variable *scaled_deviations(Backward *b, Variable *scale) {
    Variable *x = b->saved[0];
    const DimSet dims = b->settings[0] & all_dims(x->ndim);
    const double largest_mean = spreads_of(b).least_deviation * largest_plain_mean(x->dtype);
    Variable *mean = temp(b, op_mean(x, dims, true));
    if (mean && !known_within(mean, 0, largest_mean)) {
        x = temp(b, op_sub(x, mean));
        mean = temp(b, op_mean(x, dims, true));
    }
    if (!mean || !(scale = against_input(b, scale, dims)))
        return NULL;
    return b->create_graph ? op_mul(temp(b, op_sub(x, mean)), scale)
                           : map_new(&centering_kernel, x->dtype, (Variable *[]){x, mean, scale});
}

static Variable *var_vjp(Backward *b) {
    return scaled_deviations(b, temp(b, op_mul(b->grad, constant(b, 2 / spreads_of(b).divisor))));
}

/* Where all elements are equal, the gradient is 0. */
static Variable *std_vjp(Backward *b) {
    if (b->create_graph) {
        Variable *offset = temp(b, scaled_deviations(b, constant(b, 1 / spreads_of(b).divisor)));
        return recorded_length_gradient(b, offset, b->saved[1], b->settings[0]);
    }
    Variable *operands[] = {b->grad, b->saved[1], constant(b, spreads_of(b).divisor)};
    if (!operands[2])
        return NULL;
    return scaled_deviations(b, temp(b, map_new(&std_scale_kernel, b->grad->dtype, operands)));
}

typedef struct {
    const DimKernel *kernel;
    Derivative derivative;
} Dispersion;

static const Dispersion variance = {&variance_kernel, {"VarBackward0", var_vjp}};
static const Dispersion deviation = {&deviation_kernel, {"StdBackward0", std_vjp}};

/* Of a fresh result that is not negative. A device is not waited for, and gives 0. */
static double least_element(const Variable *x) {
    const Slice all = {variable_read(x), x->dtype, x->device == DEVICE_CPU ? x->numel : 0, 1};
    double least = all.length ? INFINITY : 0;
    for (int64_t i = 0; i < all.length; i++)
        least = slice_element(&all, i) < least ? slice_element(&all, i) : least;
    return least;
}

static Variable *dispersion(const Call *call, const Argument *dim, double correction,
                            bool keepdim) {
    const Dispersion *op = call->detail;
    Variable *x = call->args[0].tensor;
    DimSet dims;
    if (!check_floating_dtype(x) || !reduced_dims(dim, x->ndim, &dims))
        return NULL;
    const int64_t count = reduced_count(shape_of(x), dims);
    const double divisor = fmax(0, count - correction);
    if (UNLIKELY(divisor == 0) &&
        PyErr_WarnFormat(PyExc_UserWarning, 1,
                         "%s(): degrees of freedom is <= 0, with %lld elements and a correction "
                         "of %s",
                         op == &variance ? "var" : "std", (long long)count,
                         real_text(correction).text) < 0)
        return NULL;
    Variable *result =
        reduce(&(DimRequest){op->kernel, x->dtype, dims, keepdim, divisor}, &op->derivative, x);
    Node *node = result ? result->grad_fn : NULL;
    if (node) {
        const double least = least_element(result);
        const Spreads spreads = {dims, divisor, op == &variance ? sqrt(least) : least};
        memcpy(node->settings, &spreads, sizeof spreads);
        node_save_input(node, 0, x);
        if (op == &deviation)
            save_result(node, 1, &result);
    }
    return result;
}

static void *call_with_correction(const Call *call) {
    double correction = call->args[2].is_none ? 1 : call->args[2].real;
    return dispersion(call, &call->args[1], correction, call->args[3].flag);
}

static void *call_with_unbiased(const Call *call) {
    return dispersion(call, &call->args[1], call->args[2].flag, call->args[3].flag);
}

static void *call_with_unbiased_only(const Call *call) {
    return dispersion(call, &(Argument){.is_none = true}, call->args[1].flag, false);
}

/* any and all */

static Variable *extreme_truth(const DimKernel *kernel, Variable *x, DimSet dims, bool keepdim) {
    if (reduced_count(shape_of(x), dims) == 0) {
        Variable *shaped = op_sum(x, dims, keepdim);
        if (shaped)
            Py_SETREF(shaped, op_full(shape_of(shaped), bool_scalar(kernel == &min_kernel),
                                      DTYPE_BOOL, x->device));
        return shaped;
    }
    Variable *indices = NULL;
    Variable *result =
        along_dim_new(&(DimRequest){kernel, DTYPE_BOOL, dims, keepdim, 1}, x, &indices);
    Py_XDECREF(indices);
    return result;
}

static void *call_any_or_all(const Call *call) {
    Variable *x = call->args[0].tensor;
    DimSet dims = all_dims(x->ndim);
    if (!call->args[1].is_none && !wrap_dims(call->args[1].ints, x->ndim, &dims))
        return NULL;
    Variable *result = extreme_truth(call->detail, x, dims, call->args[2].flag);
    if (result && x->dtype == DTYPE_UINT8) /* as in PyTorch, where uint8 was once the mask type */
        Py_SETREF(result, op_cast(result, DTYPE_UINT8));
    return result;
}

#define OVER_DIMS "(input: Tensor, dim: Ints | None = None"
#define DISPERSION(name, detail, doc)                                                              \
    {name OVER_DIMS ", *, correction: float | None = None, keepdim: bool = False) -> Tensor", doc, \
     WITH_OUT, call_with_correction, detail},                                                      \
        {name OVER_DIMS ", unbiased: bool = True, keepdim: bool = False) -> Tensor", NULL,         \
         WITH_OUT, call_with_unbiased, detail},                                                    \
    {                                                                                              \
        name "(input: Tensor, unbiased: bool) -> Tensor", NULL, WITH_OUT, call_with_unbiased_only, \
            detail                                                                                 \
    }

const OpDefinition sum_ops[] = {
    {"sum" OVER_DIMS ", keepdim: bool = False, *, dtype: dtype | None = None) -> Tensor",
     "The sum over the given dimensions, or over all. Integers and bools add up as int64.",
     WITH_OUT, call_sum_or_mean, &(const Reduction){op_sum}},
    {"mean" OVER_DIMS ", keepdim: bool = False, *, dtype: dtype | None = None) -> Tensor",
     "The mean over the given dimensions, or over all.", WITH_OUT, call_sum_or_mean,
     &(const Reduction){op_mean}},
    DISPERSION("var", &variance,
               "The variance, with the count less `correction` (by default 1) as its divisor."),
    DISPERSION("std", &deviation, "The standard deviation: the square root of var."),
    {"any" OVER_DIMS ", keepdim: bool = False) -> Tensor", "Whether any element is nonzero.",
     WITH_OUT, call_any_or_all, &max_kernel},
    {"all" OVER_DIMS ", keepdim: bool = False) -> Tensor", "Whether every element is nonzero.",
     WITH_OUT, call_any_or_all, &min_kernel},
    {"nansum(input: Tensor, dim: Ints | None = None, keepdim: bool = False, *, dtype: dtype | None "
     "= None) -> Tensor",
     "As sum, but passing over NaNs.", WITH_OUT, call_nansum, NULL},
    {0},
};
