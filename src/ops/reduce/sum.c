/* Reductions that add up: sum, nansum, mean, count_nonzero, any and all. */
#include "ops/common/dims.h"
#include "ops/common/elementwise.h"
#include "ops/common/jvp.h"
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
