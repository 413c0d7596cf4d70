/* embedding. Its options concern only the gradient, so they go into a node of their own, which
 * divides each row by a saved count, and gives nothing to a row whose count is 0. */
#include "ops/common/elementwise.h"
#include "ops/index/plan.h"
#include "variable/modes.h"

#define EMBEDDING_RULE ((IndexRule){PyExc_IndexError, .op = "embedding"})

/* A second backward pass goes through this gradient and then through the node itself. It must
 * divide only once, so the division here has the derivative of a copy. */
static Variable *row_vjp(Backward *b) {
    static const Derivative undivided = {"EmbeddingRowsBackwardBackward0", same_gradient};
    if (imitating_forward_mode)
        return same_gradient(b);
    Variable *counts = b->saved[0], *zero = constant(b, 0);
    Variable *is_used = temp(b, op_ne(counts, zero));
    Variable *operands[] = {b->grad, temp(b, op_where(is_used, counts, constant(b, 1)))};
    Variable *shares = operands[1] ? map_new(div_op.kernel, b->grad->dtype, operands) : NULL;
    return op_where(is_used, temp(b, recorded(&undivided, shares, b->grad)), zero);
}

static Variable *row_counts(const Variable *weight, Variable *indices, bool by_frequency) {
    static const Derivative never_recorded = {"IndexPutBackward0", index_write_vjp};
    Shape column = {2, (int64_t[]){weight->sizes[0], 1}};
    if (!by_frequency)
        return op_full(column, integer_scalar(1), DTYPE_INT64, weight->device);
    IndexPlan plan;
    if (!plan_slices(&plan, column, 0, 1, indices, EMBEDDING_RULE))
        return NULL;
    Variable *counts = op_zeros(column, DTYPE_INT64, weight->device);
    Variable *one = counts ? op_full((Shape){0}, integer_scalar(1), DTYPE_INT64, DEVICE_CPU) : NULL;
    Py_XSETREF(counts, index_write(&plan, counts, one, ADD, true, &never_recorded));
    Py_XDECREF(one);
    plan_release(&plan);
    return counts;
}

static bool zero_count(Variable *counts, int64_t row) {
    const Output one = {variable_fresh_data(counts) + row * sizeof(int64_t), .dtype = DTYPE_INT64};
    const Input zero = {(const char *)&(int64_t){0}, .dtype = DTYPE_INT64};
    return backend_copy(counts->device, &one, DEVICE_CPU, &zero);
}

static Variable *with_row_gradient(Variable *weight, Variable *indices, int64_t padding,
                                   bool by_frequency) {
    static const Derivative derivative = {"EmbeddingRowsBackward0", row_vjp};
    if (!should_record(&weight, 1) || (padding < 0 && !by_frequency))
        return variable_ref(weight);
    Variable *counts = row_counts(weight, indices, by_frequency);
    if (counts && padding >= 0 && padding < counts->numel && counts->device != DEVICE_META &&
        !zero_count(counts, padding))
        Py_CLEAR(counts);
    if (!counts)
        return NULL;
    Variable *result = variable_alias(weight);
    Node *node = record(&derivative, &result, &weight, 1);
    if (node)
        node_save_input(node, 0, counts);
    Py_DECREF(counts);
    return result;
}

static void *call_embedding(const Call *call) {
    static const Derivative derivative = {"EmbeddingBackward0", index_read_vjp};
    Variable *weight = call->args[0].tensor, *indices = call->args[1].tensor;
    if (call->args[4].flag)
        return fail(PyExc_NotImplementedError, "sparse gradients are not supported");
    if (weight->ndim != 2)
        return fail(PyExc_RuntimeError, "the weight must be a matrix, but has shape %s",
                    SHAPE_TEXT(weight));
    IndexPlan plan;
    if (!check_index_dtype(indices, PyExc_RuntimeError) ||
        !plan_slices(&plan, shape_of(weight), 0, 1, indices, EMBEDDING_RULE))
        return NULL;
    Variable *rows = with_row_gradient(weight, indices, call->args[2].integer, call->args[3].flag);
    Py_XSETREF(rows, index_read(&plan, rows, &derivative));
    plan_release(&plan);
    return rows;
}

const OpDefinition embedding_ops[] = {
    {"embedding(weight: Tensor, indices: Tensor, padding_idx: int = -1, scale_grad_by_freq: bool = "
     "False, sparse: bool = False) -> Tensor",
     "The rows of `weight` that the indices name. See nn.functional.embedding.", FUNCTION,
     call_embedding, NULL},
    {0},
};
