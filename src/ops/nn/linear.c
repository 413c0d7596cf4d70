/* The affine map of a dense layer, as one node of the graph. */
#include "ops/common/elementwise.h"

#include "ops/common/jvp.h"
#include "ops/linalg/direct_product.h"

enum { INPUT, WEIGHT, BIAS, WEIGHT_AS_IT_WAS = SLOT_C };

/* PyTorch saves a transposed view of the weight, which outlasts `weight.data = other`. Programs
 * rely on that when they put the weights back, or update them, before the backward pass. */
static bool save_weight_as_it_is(SAVE_ARGUMENTS) {
    if (!node->edges[INPUT].node)
        return true;
    Variable *alias = variable_alias(in[WEIGHT]);
    if (alias)
        node->saved[WEIGHT_AS_IT_WAS] = saved_as_it_is(alias, false);
    return alias != NULL;
}

static Variable *second_values(FORWARD_ARGUMENTS) {
    return copy_contiguous(in[1], in[1]->dtype);
}

/* The values of the forward pass, with the weight's history. */
static Variable *weight_as_it_was(Backward *b) {
    static const Primitive as_it_was = {"AliasBackward0", same_gradient, second_values,
                                        .jvp = same_tangent, .constant_inputs = 1};
    Variable *now = b->saved[WEIGHT], *then = b->saved[WEIGHT_AS_IT_WAS];
    if (LIKELY(!then || shows_same_elements(now, then))) /* hooks drop the alias */
        return now;
    if (!b->create_graph)
        return then;
    return temp(b, apply(&as_it_was, (Variable *[]){now, then}, 2, NULL));
}

/* All dimensions but the last as one. */
static Variable *as_rows(Backward *b, Variable *x) {
    if (x->ndim == 2)
        return x;
    if (x->ndim == 0) /* only a hook on saved values can bring that about */
        return fail(PyExc_RuntimeError, "the saved input has lost its dimensions");
    int64_t rows = shape_checked_numel((Shape){x->ndim - 1, x->sizes});
    return temp(b, op_reshape(x, (Shape){2, (int64_t[]){rows, x->sizes[x->ndim - 1]}}));
}

/* The product of x's rows, which keeps x's leading dimensions. */
ALWAYS_INLINE Variable *product_in_shape_of(Variable *x, Factor rows, Factor right,
                                            Variable *bias) {
    int64_t sizes[MAX_DIMS];
    for (int d = 0; d < x->ndim; d++)
        sizes[d] = d == x->ndim - 1 ? right.columns : x->sizes[d];
    return direct_product(rows, right, bias, (Shape){x->ndim, sizes});
}

static Variable *linear_vjp(Backward *b) {
    if (b->input == BIAS)
        return same_gradient(b);
    Variable *other = b->input == INPUT ? weight_as_it_was(b) : b->saved[INPUT];
    if (!other)
        return NULL;
    if (!b->create_graph && is_one_factor(b->grad) && is_one_factor(other)) {
        Factor grad = factor_of(b->grad), right = factor_of(other);
        if (b->input == WEIGHT && suits_direct_product(swapped(grad), right))
            return direct_matrix_product(swapped(grad), right);
        if (b->input == INPUT && suits_direct_product(grad, right))
            return product_in_shape_of(b->grad, grad, right, NULL);
    }
    if (b->input == INPUT)
        return op_matmul(b->grad, other);
    Variable *columns = temp(b, op_transpose(as_rows(b, b->grad), 0, 1));
    return op_matmul(columns, as_rows(b, b->saved[INPUT]));
}

/* x @ weight.T with no history, which aliases do not have. */
static Variable *product_of_values(Variable *x, Variable *weight) {
    const int64_t *strides = strides_of(weight);
    Shape swapped = {2, (int64_t[]){weight->sizes[1], weight->sizes[0]}};
    Variable *right =
        variable_alias_as(weight, swapped, (int64_t[]){strides[1], strides[0]}, weight->offset);
    Variable *left = right ? variable_alias(x) : NULL;
    Variable *product = op_matmul(left, right);
    Py_XDECREF(left);
    Py_XDECREF(right);
    return product;
}

static bool is_plain_bias(const Variable *bias, const Variable *weight) {
    return bias->ndim == 1 && bias->numel == weight->sizes[0] && bias->device == weight->device;
}

/* The direct product rounds in another order than a product and then a sum, so operands that only
 * their layout keeps from it are copied. */
static Variable *linear_forward(FORWARD_ARGUMENTS) {
    Variable *x = in[INPUT], *weight = in[WEIGHT], *bias = count > BIAS ? in[BIAS] : NULL;
    Factor rows = factor_of(x), right = swapped(factor_of(weight));
    if (!suits_direct_product(rows, right) || (bias && !is_plain_bias(bias, weight))) {
        Variable *result = product_of_values(x, weight);
        if (result && bias && !map_in_place(add_op.kernel, x->dtype, (Variable *[]){result, bias}))
            Py_CLEAR(result);
        return result;
    }
    if (LIKELY(is_one_factor(x) && (!bias || bias->flags & IS_CONTIGUOUS)))
        return product_in_shape_of(x, rows, right, bias);
    Variable *dense_x = copy_contiguous(x, x->dtype), *result = NULL;
    Variable *dense_bias = dense_x && bias ? copy_contiguous(bias, bias->dtype) : NULL;
    if (dense_x && (dense_bias || !bias))
        result = product_in_shape_of(x, factor_of(dense_x), right, dense_bias);
    Py_XDECREF(dense_x);
    Py_XDECREF(dense_bias);
    return result;
}

static bool check_operands(const Variable *x, const Variable *weight, const Variable *bias) {
    if (x->ndim == 0 || weight->ndim == 0 || weight->ndim > 2 ||
        x->sizes[x->ndim - 1] != weight->sizes[weight->ndim - 1])
        return fail(PyExc_RuntimeError, "a weight of shape %s does not suit an input of shape %s",
                    SHAPE_TEXT(weight), SHAPE_TEXT(x));
    if (bias && weight->ndim == 1 && bias->ndim != 0)
        return fail(PyExc_RuntimeError, "a weight of shape %s does not suit a bias of shape %s",
                    SHAPE_TEXT(weight), SHAPE_TEXT(bias));
    return !bias || bias->dtype == x->dtype ||
           fail(PyExc_RuntimeError, "expected one dtype, but got %s and a bias of %s",
                dtype_name(x->dtype), dtype_name(bias->dtype));
}

/* A weight that is a vector gives one feature, and no dimension for it. */
static Variable *single_feature(Variable *x, Variable *weight, Variable *bias) {
    Variable *result = op_matmul(x, weight);
    if (bias)
        Py_XSETREF(result, op_add(result, bias));
    return result;
}

static void *call_linear(const Call *call) {
    static const Primitive with_bias = {"AddmmBackward0",
                                        linear_vjp,
                                        linear_forward,
                                        .saves = {USES_B, USES_A},
                                        .save = save_weight_as_it_is,
                                        .jvp = bilinear_jvp};
    static const Primitive without_bias = {"MmBackward0",
                                           linear_vjp,
                                           linear_forward,
                                           .saves = {USES_B, USES_A},
                                           .save = save_weight_as_it_is,
                                           .jvp = bilinear_jvp};
    Variable *x = call->args[INPUT].tensor, *weight = call->args[WEIGHT].tensor;
    Variable *bias = optional_tensor(&call->args[BIAS]);
    if (!check_operands(x, weight, bias))
        return NULL;
    if (weight->ndim == 1)
        return single_feature(x, weight, bias);
    Variable *in[] = {x, weight, bias};
    return bias ? apply(&with_bias, in, 3, NULL) : apply(&without_bias, in, 2, NULL);
}

const OpDefinition linear_ops[] = {
    {"nn.functional.linear(input: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor",
     "input @ weight.T + bias.", FUNCTION | OUT, call_linear},
    {0},
};
