/* softmax, log_softmax and logsumexp. */
#include "ops/common/algebra.h"

#include "kernels/math/formulas.h"
#include "ops/common/dims.h"
#include "ops/common/jvp.h"
#include "ops/reduce/lengths.h"
#include "ops/reduce/shares.h"
#include "ops/reduce/softmax.h"

static Variable *fused(Backward *b, const DimKernel *kernel) {
    DimParams params = {dims_of(b), b->grad->dtype, .divisor = 1};
    return along_dim_new(kernel, &params, b->saved[SLOT_RESULT], b->grad);
}

static Variable *softmax_vjp(Backward *b) {
    if (!b->create_graph)
        return fused(b, &softmax_gradient_kernel);
    Variable *y = b->saved[SLOT_RESULT];
    Variable *terms = function_of_pair(b, &masked_product_op, b->grad, y);
    Variable *mean = temp(b, op_sum(terms, dims_of(b), true));
    return apply_binary(&masked_product_op, y, minus(b, b->grad, mean));
}

static Variable *log_softmax_vjp(Backward *b) {
    if (!b->create_graph)
        return fused(b, &log_softmax_gradient_kernel);
    Variable *total = temp(b, op_sum(b->grad, dims_of(b), true));
    return op_sub(b->grad, temp(b, op_weigh(temp(b, op_exp(b->saved[SLOT_RESULT])), total)));
}

static Variable *log_softmax_jvp(Forward *f) {
    Backward *b = &f->b;
    Variable *tangent = f->tangents[0], *shares = temp(b, op_exp(f->result));
    Variable *terms = function_of_pair(b, &masked_product_op, tangent, shares);
    return op_sub(tangent, temp(b, op_sum(terms, dims_of(b) & all_dims(tangent->ndim), true)));
}

static const Primitive softmax_op = {"SoftmaxBackward0", softmax_vjp, ALONG_DIM(softmax_kernel),
                                     .jvp = symmetric_jvp, .saves = {USES_RESULT}};
static const Primitive log_softmax_op = {"LogSoftmaxBackward0", log_softmax_vjp,
                                         ALONG_DIM(log_softmax_kernel), .jvp = log_softmax_jvp,
                                         .saves = {USES_RESULT}};

Variable *op_softmax(Variable *x, int dim) {
    return x ? apply_to(&softmax_op, x, &(DimParams){single_dim(dim), x->dtype, .divisor = 1})
             : NULL;
}

Variable *op_log_softmax(Variable *x, int dim) {
    return x ? apply_to(&log_softmax_op, x, &(DimParams){single_dim(dim), x->dtype, .divisor = 1})
             : NULL;
}

static void *call_normalization(const Call *call) {
    Variable *x = call->args[0].tensor;
    DimParams params = {.dtype = call->args[2].is_none ? x->dtype : call->args[2].dtype,
                        .divisor = 1};
    if (!wrap_dims((Ints){1, &call->args[1].integer}, x->ndim, &params.dims))
        return NULL;
    return apply_to(call->detail, x, &params);
}

/* nn.functional's form. Its `_stacklevel` counts two frames that PyTorch's has. */
static void *call_with_optional_dim(const Call *call) {
    Call plain;
    plain.detail = call->detail;
    plain.args[0] = call->args[0], plain.args[1] = call->args[1], plain.args[2] = call->args[3];
    if (UNLIKELY(call->args[1].is_none)) {
        const int ndim = call->args[0].tensor->ndim;
        TELL_MODE(escape, "something that warns");
        if (PyErr_WarnFormat(PyExc_UserWarning, call->args[2].integer - 2,
                             "%s without dim is deprecated; pass dim=",
                             call->detail == &softmax_op ? "softmax" : "log_softmax") < 0)
            return NULL;
        plain.args[1].integer = ndim == 2 || ndim > 3;
    }
    return call_normalization(&plain);
}

/* a is the incoming gradient, b the input and c the result. */
LONG_FLOAT_KERNEL(logsumexp_gradient_kernel, 3, a * vector_exp(b - c));

static Variable *logsumexp_vjp(Backward *b) {
    const DimSet dims = dims_of(b);
    Variable *x = b->saved[SLOT_A], *y = b->saved[SLOT_RESULT], *grad = b->grad;
    const bool is_sound = has_sound_shares(y);
    if (is_sound && !b->create_graph) {
        Variable *operands[] = {against_input(b, grad, dims), x, against_input(b, y, dims)};
        return operands[0] && operands[2]
                   ? map_new(&logsumexp_gradient_kernel, grad->dtype, operands)
                   : NULL;
    }
    Variable *shares = share_of(b, x, against_input(b, y, dims));
    if (!is_sound)
        grad = corrected_gradient(b, grad, y, temp(b, op_sum(shares, dims, y->ndim == x->ndim)));
    return op_weigh(shares, against_input(b, grad, dims));
}

static void *call_logsumexp(const Call *call) {
    static const Primitive op = {"LogsumexpBackward0", logsumexp_vjp, ALONG_DIM(logsumexp_kernel),
                                 .jvp = reduction_jvp, .saves = {USES_A | USES_RESULT}};
    Variable *x = call->args[0].tensor;
    DimParams params = {.dtype = dtype_is_inexact(x->dtype) ? x->dtype : default_dtype,
                        .keepdim = call->args[2].flag};
    return reduced_dims(&call->args[1], x->ndim, &params.dims) ? apply_to(&op, x, &params) : NULL;
}

#define LAYER_PARAMETERS \
    "(input: Tensor, dim: int | None = None, _stacklevel: int = 3, dtype: dtype | None = None)"

const OpDefinition softmax_ops[] = {
    {"logsumexp(input: Tensor, dim: Ints, keepdim: bool = False) -> Tensor",
     "log(sum(exp(input))) over the given dimensions, without overflow.", WITH_OUT, call_logsumexp},
    {"softmax(input: Tensor, dim: int, dtype: dtype | None = None) -> Tensor",
     "exp(input), scaled to add up to 1 along `dim`.", WITH_OUT, call_normalization, &softmax_op},
    {"log_softmax(input: Tensor, dim: int, dtype: dtype | None = None) -> Tensor",
     "The logarithm of softmax, without its underflow.", WITH_OUT, call_normalization,
     &log_softmax_op},
    {"nn.functional.softmax" LAYER_PARAMETERS " -> Tensor",
     "exp(input), scaled to add up to 1 along `dim`.", FUNCTION, call_with_optional_dim,
     &softmax_op},
    {"nn.functional.log_softmax" LAYER_PARAMETERS " -> Tensor",
     "The logarithm of softmax, without its underflow.", FUNCTION, call_with_optional_dim,
     &log_softmax_op},
    {0},
};
