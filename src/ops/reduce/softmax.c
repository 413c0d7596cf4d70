/* softmax, log_softmax and logsumexp. Their nodes keep the set of dimensions in settings[0]. */
#include "ops/common/algebra.h"

#include "dispatch/record.h"
#include "kernels/math/formulas.h"
#include "ops/common/dims.h"
#include "ops/reduce/lengths.h"
#include "ops/reduce/shares.h"

static Variable *fused(Backward *b, const DimKernel *kernel) {
    DimRequest request = {kernel, b->grad->dtype, b->settings[0], true, 1};
    return along_dim_of_pair_new(&request, b->saved[0], b->grad);
}

static Variable *softmax_vjp(Backward *b) {
    if (!b->create_graph)
        return fused(b, &softmax_gradient_kernel);
    Variable *y = b->saved[0];
    Variable *terms = function_of_pair(b, &masked_product_op, b->grad, y);
    Variable *mean = temp(b, op_sum(terms, b->settings[0], true));
    return elementwise_binary(&masked_product_op, y, minus(b, b->grad, mean));
}

static Variable *log_softmax_vjp(Backward *b) {
    if (!b->create_graph)
        return fused(b, &log_softmax_gradient_kernel);
    Variable *total = temp(b, op_sum(b->grad, b->settings[0], true));
    return op_sub(b->grad, temp(b, op_weigh(temp(b, op_exp(b->saved[0])), total)));
}

typedef struct {
    const DimKernel *kernel;
    Derivative derivative;
} Normalization;

static const Normalization softmax = {&softmax_kernel, {"SoftmaxBackward0", softmax_vjp}};
static const Normalization log_softmax = {&log_softmax_kernel,
                                          {"LogSoftmaxBackward0", log_softmax_vjp}};

static Variable *normalize(const Normalization *op, Variable *x, DType dtype, DimSet dims) {
    Variable *result = along_dim_new(&(DimRequest){op->kernel, dtype, dims, true, 1}, x, NULL);
    Node *node = record(&op->derivative, &result, &x, 1);
    if (node) {
        node->settings[0] = dims;
        save_result(node, 0, &result);
    }
    return result;
}

Variable *op_log_softmax(Variable *x, int dim) {
    return x ? normalize(&log_softmax, x, x->dtype, single_dim(dim)) : NULL;
}

static void *call_normalization(const Call *call) {
    Variable *x = call->args[0].tensor;
    DType dtype = call->args[2].is_none ? x->dtype : call->args[2].dtype;
    DimSet dims;
    if (!wrap_dims((Ints){1, &call->args[1].integer}, x->ndim, &dims))
        return NULL;
    return normalize(call->detail, x, dtype, dims);
}

/* a is the incoming gradient, b the input and c the result. */
LONG_FLOAT_KERNEL(logsumexp_gradient_kernel, 3, a *vector_exp(b - c));

static Variable *logsumexp_vjp(Backward *b) {
    const DimSet dims = b->settings[0];
    Variable *x = b->saved[0], *y = b->saved[1], *grad = b->grad;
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
    static const Derivative derivative = {"LogsumexpBackward0", logsumexp_vjp};
    Variable *x = call->args[0].tensor;
    DimRequest request = {&logsumexp_kernel, dtype_is_float(x->dtype) ? x->dtype : default_dtype,
                          .keepdim = call->args[2].flag};
    if (!reduced_dims(&call->args[1], x->ndim, &request.dims))
        return NULL;
    Variable *result = along_dim_new(&request, x, NULL);
    Node *node = record(&derivative, &result, &x, 1);
    if (node) {
        node->settings[0] = request.dims;
        node_save_input(node, 0, x);
        save_result(node, 1, &result);
    }
    return result;
}

const OpDefinition softmax_ops[] = {
    {"logsumexp(input: Tensor, dim: Ints, keepdim: bool = False) -> Tensor",
     "log(sum(exp(input))) over the given dimensions, without overflow.", WITH_OUT, call_logsumexp,
     NULL},
    {"softmax(input: Tensor, dim: int, dtype: dtype | None = None) -> Tensor",
     "exp(input), scaled to add up to 1 along `dim`.", WITH_OUT, call_normalization, &softmax},
    {"log_softmax(input: Tensor, dim: int, dtype: dtype | None = None) -> Tensor",
     "The logarithm of softmax, without its underflow.", WITH_OUT, call_normalization,
     &log_softmax},
    {0},
};
