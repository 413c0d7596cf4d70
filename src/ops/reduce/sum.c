/* Reductions that add up: sum, mean, var, std, count_nonzero, any and all. */
#include "kernels/layer_norm.h"
#include "ops/common/dims.h"
#include "ops/common/elementwise.h"
#include "ops/common/jvp.h"
#include "ops/common/named_tuple.h"
#include "ops/reduce/lengths.h"
#include "ops/reduce/repeats.h"

static Variable *spread_vjp(Backward *b) {
    return op_reshape(temp(b, op_sum(b->grad, dims_of(b), true)), input_shape(b));
}

typedef struct {
    DimSet dims; /* all that the node keeps */
    Shape shape;
} Spread;

static Variable *spread(FORWARD_ARGUMENTS) {
    Variable *x = in[0];
    const DimSet dims = ((const Spread *)params)->dims;
    const Shape shape = ((const Spread *)params)->shape;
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
    return view_new(x, shape, strides, x->offset);
}

Variable *op_spread(Variable *x, DimSet dims, Shape shape) {
    static const Primitive op = {"ExpandBackward0", spread_vjp, spread, .params_size = sizeof dims};
    return apply_to(&op, x, &(Spread){dims, shape});
}

/* sum */

static Variable *sum_vjp(Backward *b) {
    return op_spread(b->grad, dims_of(b), input_shape(b));
}

Variable *op_sum(Variable *x, DimSet dims, bool keepdim) {
    static const Primitive of_all = {"SumBackward0", sum_vjp, ALONG_DIM(sum_kernel),
                                     .jvp = linear_jvp};
    static const Primitive of_some = {"SumBackward1", sum_vjp, ALONG_DIM(sum_kernel),
                                      .jvp = linear_jvp};
    if (!x)
        return NULL;
    DType dtype = dtype_is_inexact(x->dtype) ? x->dtype : DTYPE_INT64;
    return apply_to(dims == all_dims(x->ndim) ? &of_all : &of_some, x,
                    &(DimParams){dims, dtype, keepdim, .divisor = 1});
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

static void *call_sum_to_size(const Call *call) {
    Variable *x = call->args[0].tensor;
    const Shape shape = ints_as_shape(call->args[1].ints);
    if (!shape_expands_to(shape, shape_of(x)))
        return fail(PyExc_RuntimeError, "size %s does not broadcast to %s", shape_text(shape).text,
                    SHAPE_TEXT(x));
    return shape.ndim && shape_equal(shape, shape_of(x)) ? variable_ref(x)
                                                         : op_sum_to_shape(x, shape);
}

/* mean */

static Variable *mean_vjp(Backward *b) {
    Variable *count = constant(b, reduced_count(input_shape(b), dims_of(b)));
    return op_spread(temp(b, op_div(b->grad, count)), dims_of(b), input_shape(b));
}

Variable *op_mean(Variable *x, DimSet dims, bool keepdim) {
    static const Primitive of_all = {"MeanBackward0", mean_vjp, ALONG_DIM(sum_kernel),
                                     .jvp = linear_jvp};
    static const Primitive of_some = {"MeanBackward1", mean_vjp, ALONG_DIM(sum_kernel),
                                      .jvp = linear_jvp};
    if (!x || !(dtype_is_inexact(x->dtype) || check_floating_dtype(x)))
        return NULL;
    double count = reduced_count(shape_of(x), dims);
    return apply_to(dims == all_dims(x->ndim) ? &of_all : &of_some, x,
                    &(DimParams){dims, x->dtype, keepdim, .divisor = count});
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
    if (!warn_if_imaginary_is_lost(x, dtype->dtype))
        return NULL;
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

static Variable *without_nans(Variable *x) {
    Variable *is_number = op_eq(x, x);
    Variable *zero = is_number ? variable_from_number(real_scalar(0)) : NULL;
    Variable *numbers = op_where(is_number, x, zero);
    Py_XDECREF(is_number);
    Py_XDECREF(zero);
    return numbers;
}

static Variable *nansum(Variable *x, DimSet dims, bool keepdim) {
    static const Primitive op = {"NansumBackward0", nansum_vjp, ALONG_DIM(nansum_kernel),
                                 .jvp = reduction_jvp, .saves = {USES_A}};
    if (!x || !dtype_is_floating(x->dtype))
        return op_sum(x, dims, keepdim);
    return apply_to(&op, x, &(DimParams){dims, x->dtype, keepdim, .divisor = 1});
}

/* The kernel is for floats, and a cast to integers would make numbers of the NaNs. So for other
 * dtypes they go first. */
static void *call_nansum(const Call *call) {
    Call plain = *call;
    Variable *x = call->args[0].tensor;
    plain.detail = &(const Reduction){nansum};
    if (!dtype_is_inexact(x->dtype) ||
        dtype_is_floating(call->args[3].is_none ? x->dtype : call->args[3].dtype))
        return call_sum_or_mean(&plain);
    Variable *numbers = plain.args[0].tensor = without_nans(x);
    Variable *result = numbers ? call_sum_or_mean(&plain) : NULL;
    Py_XDECREF(numbers);
    return result;
}

/* var and std */

static double divisor_of(const Backward *b) {
    return ((const DimParams *)b->params)->divisor;
}

FLOAT_KERNEL(centering_kernel, 3, (a - b) * c);
FLOAT_KERNEL(std_scale_kernel, 3, b == 0 ? 0 : a / b / c);

/* (x - mean(x)) * scale. Far from zero, rounding the mean shifts all the differences, so their own
 * mean is taken off too. */
static Variable *scaled_deviations(Backward *b, Variable *scale) {
    Variable *x = b->saved[0];
    const DimSet dims = dims_of(b) & all_dims(x->ndim);
    const bool is_variance = b->saved[SLOT_B];
    Variable *mean = temp(b, op_mean(x, dims, true));
    if (mean && !known_near_zero(mean, b->saved[is_variance ? SLOT_B : SLOT_RESULT], is_variance)) {
        x = temp(b, op_sub(x, mean));
        mean = temp(b, op_mean(x, dims, true));
    }
    if (!mean || !(scale = against_input(b, scale, dims)))
        return NULL;
    return b->create_graph ? op_mul(temp(b, op_sub(x, mean)), scale)
                           : map_new(&centering_kernel, x->dtype, (Variable *[]){x, mean, scale});
}

static Variable *var_vjp(Backward *b) {
    return scaled_deviations(b, temp(b, op_mul(b->grad, constant(b, 2 / divisor_of(b)))));
}

static Variable *var_jvp(Forward *f) {
    f->b.saved[SLOT_B] = f->result;
    return reduction_jvp(f);
}

/* Where all elements are equal, the gradient is 0. */
static Variable *std_vjp(Backward *b) {
    if (b->create_graph) {
        Variable *offset = temp(b, scaled_deviations(b, constant(b, 1 / divisor_of(b))));
        return recorded_length_gradient(b, offset, b->saved[SLOT_RESULT], dims_of(b));
    }
    Variable *operands[] = {b->grad, b->saved[SLOT_RESULT], constant(b, divisor_of(b))};
    if (!operands[2])
        return NULL;
    return scaled_deviations(b, temp(b, map_new(&std_scale_kernel, b->grad->dtype, operands)));
}

/* As in PyTorch, the result itself may be changed in place. */
static bool save_copy_of_result(SAVE_ARGUMENTS) {
    Variable *copy = copy_contiguous(result, result->dtype);
    if (copy)
        node->saved[SLOT_B] = saved_as_it_is(copy, false);
    return copy != NULL;
}

static const Primitive variance = {"VarBackward0", var_vjp,           ALONG_DIM(variance_kernel),
                                   .jvp = var_jvp, .saves = {USES_A}, .save = save_copy_of_result};
static const Primitive deviation = {"StdBackward0", std_vjp, ALONG_DIM(deviation_kernel),
                                    .jvp = length_jvp, .saves = {USES_A | USES_RESULT}};

/* The variance of complex numbers is the sum of those of their parts. */
static Variable *complex_dispersion(const Primitive *op, Variable *z, DimParams params) {
    params.dtype = dtype_to_real(z->dtype);
    Variable *parts[] = {op_real(z), NULL};
    parts[1] = parts[0] ? op_imag(z) : NULL;
    Py_XSETREF(parts[0], parts[1] ? apply_to(op, parts[0], &params) : NULL);
    Py_XSETREF(parts[1], parts[0] ? apply_to(op, parts[1], &params) : NULL);
    Variable *result = apply_elementwise(op == &variance ? &add_op : &hypot_op, parts);
    Py_XDECREF(parts[0]);
    Py_XDECREF(parts[1]);
    return result;
}

static Variable *dispersion(const Call *call, const Argument *dim, double correction,
                            bool keepdim) {
    const Primitive *op = call->detail;
    Variable *x = call->args[0].tensor;
    DimSet dims;
    const bool is_complex = dtype_is_complex(x->dtype);
    if (!(is_complex || check_floating_dtype(x)) || !reduced_dims(dim, x->ndim, &dims))
        return NULL;
    const int64_t count = reduced_count(shape_of(x), dims);
    const double divisor = fmax(0, count - correction);
    if (UNLIKELY(divisor == 0) &&
        !warn(PyExc_UserWarning,
              "%s(): degrees of freedom is <= 0, with %lld elements and a correction "
              "of %s",
              op == &variance ? "var" : "std", (long long)count, real_text(correction).text))
        return NULL;
    const DimParams params = {dims, x->dtype, keepdim, .divisor = divisor};
    return UNLIKELY(is_complex) ? complex_dispersion(op, x, params) : apply_to(op, x, &params);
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

/* var_mean and std_mean. Consumes the spread, which may be NULL. */
static PyObject *with_mean(Variable *spread, Variable *x, const Argument *dim, bool keepdim) {
    DimSet dims;
    Variable *pair[] = {
        spread, spread && reduced_dims(dim, x->ndim, &dims) ? op_mean(x, dims, keepdim) : NULL};
    PyObject *tuple = pair[1] ? tuple_of_variables(pair, 2) : NULL;
    Py_XDECREF(pair[0]);
    Py_XDECREF(pair[1]);
    return tuple;
}

static void *call_with_mean(const Call *call) {
    const Argument *dim = &call->args[1], *unbiased = &call->args[2], *given = &call->args[4];
    const bool keepdim = call->args[3].flag;
    if (!unbiased->is_none && !given->is_none)
        return fail(PyExc_TypeError, "give either unbiased or correction, not both");
    const double correction = !given->is_none ? given->real : unbiased->is_none || unbiased->flag;
    return with_mean(dispersion(call, dim, correction, keepdim), call->args[0].tensor, dim,
                     keepdim);
}

static void *call_with_mean_of_all(const Call *call) {
    return with_mean(call_with_unbiased_only(call), call->args[0].tensor,
                     &(Argument){.is_none = true}, false);
}

/* count_nonzero, any and all */

static void *call_count_nonzero(const Call *call) {
    Variable *x = call->args[0].tensor;
    DimSet dims;
    if (!reduced_dims(&call->args[1], x->ndim, &dims))
        return NULL;
    if (x->dtype == DTYPE_BOOL)
        return op_sum(x, dims, false);
    Variable *count = apply_to_distinct(&ne_op, x, (Scalar[]){integer_scalar(0)});
    Py_XSETREF(count, op_sum(count, dims, false));
    return count;
}

static const Primitive any_op = {"any", ALONG_DIM(max_kernel)};
static const Primitive all_op = {"all", ALONG_DIM(min_kernel)};

static Variable *extreme_truth(const Primitive *op, Variable *x, DimSet dims, bool keepdim) {
    if (reduced_count(shape_of(x), dims) == 0) {
        Variable *shaped = op_sum(x, dims, keepdim);
        if (shaped)
            Py_SETREF(shaped,
                      op_full(shape_of(shaped), bool_scalar(op == &all_op), DTYPE_BOOL, x->device));
        return shaped;
    }
    return apply_to(op, x, &(DimParams){dims, DTYPE_BOOL, keepdim, .divisor = 1});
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

#define WITH_MEAN(name, detail)                                                               \
    {name "_mean" OVER_DIMS ", unbiased: bool | None = None, keepdim: bool = False, *, "      \
          "correction: float | None = None) -> tuple[Tensor, Tensor]",                        \
     "The results of " name " and of mean.", FUNCTION, call_with_mean, detail},               \
    {                                                                                         \
        name "_mean(input: Tensor, unbiased: bool) -> tuple[Tensor, Tensor]", NULL, FUNCTION, \
            call_with_mean_of_all, detail                                                     \
    }

const OpDefinition sum_ops[] = {
    {"sum" OVER_DIMS ", keepdim: bool = False, *, dtype: dtype | None = None) -> Tensor",
     "The sum over the given dimensions, or over all. Integers and bools add up as int64.",
     WITH_OUT, call_sum_or_mean, &(const Reduction){op_sum}},
    {"mean" OVER_DIMS ", keepdim: bool = False, *, dtype: dtype | None = None) -> Tensor",
     "The mean over the given dimensions, or over all.", WITH_OUT, call_sum_or_mean,
     &(const Reduction){op_mean}},
    {"sum_to_size(input: Tensor, *size: Ints) -> Tensor",
     "Sums over the dimensions along which this size broadcasts to the input's.", METHOD,
     call_sum_to_size},
    DISPERSION("var", &variance,
               "The variance, with the count less `correction` (by default 1) as its divisor."),
    DISPERSION("std", &deviation, "The standard deviation: the square root of var."),
    WITH_MEAN("var", &variance),
    WITH_MEAN("std", &deviation),
    {"count_nonzero" OVER_DIMS ") -> Tensor",
     "How many elements are not zero, over the given dimensions or over all.", PLAIN,
     call_count_nonzero},
    {"any" OVER_DIMS ", keepdim: bool = False) -> Tensor", "Whether any element is nonzero.",
     WITH_OUT, call_any_or_all, &any_op},
    {"all" OVER_DIMS ", keepdim: bool = False) -> Tensor", "Whether every element is nonzero.",
     WITH_OUT, call_any_or_all, &all_op},
    {"nansum(input: Tensor, dim: Ints | None = None, keepdim: bool = False, *, dtype: dtype | None "
     "= None) -> Tensor",
     "As sum, but passing over NaNs.", WITH_OUT, call_nansum},
    {0},
};
