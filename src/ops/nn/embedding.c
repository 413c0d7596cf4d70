/* embedding. Its options concern only the gradient, so they go into a node of their own, which
 * divides each row by a saved count, and gives nothing to a row whose count is 0. */
#include "ops/common/elementwise.h"
#include "ops/common/jvp.h"
#include "ops/create/factories.h"
#include "ops/index/plan.h"
#include "variable/modes.h"

#define EMBEDDING_RULE ((IndexRule){PyExc_IndexError, .op = "embedding"})

static Variable *divide_forward(FORWARD_ARGUMENTS) {
    return map_new(div_op.kernel, in[0]->dtype, in);
}

/* A second backward pass goes through this gradient and then through the node itself. It must
 * divide only once, so the division here has the derivative of a copy. */
static Variable *row_vjp(Backward *b) {
    static const Primitive divide = {"EmbeddingRowsBackwardBackward0", same_gradient,
                                     divide_forward, .constant_inputs = 1, .jvp = linear_jvp};

    Variable *counts = b->saved[SLOT_B], *zero = constant(b, 0);
    Variable *is_used = temp(b, op_ne(counts, zero));
    Variable *operands[] = {b->grad, temp(b, op_where(is_used, counts, constant(b, 1)))};
    return op_where(is_used, temp(b, apply(&divide, operands, 2, NULL)), zero);
}

/* A column with 1 for each of the weight's rows, and 0 for that of the padding. */
static Variable *used_rows(const Variable *weight, int64_t padding) {
    Variable *used = op_full((Shape){2, (int64_t[]){weight->sizes[0], 1}}, integer_scalar(1),
                             DTYPE_INT64, weight->device);
    if (!used || padding < 0 || padding >= used->numel)
        return used;
    return result_if(fill_elements(used, padding, 1, 1, integer_scalar(0)), used);
}

/* The column, with each row multiplied by how often the indices name it. */
static Variable *times_frequency(Variable *column, Variable *indices) {
    static const Primitive op = INDEX_WRITE("IndexPutBackward0");
    IndexPlan plan;
    if (!plan_slices(&plan, shape_of(column), 0, 1, indices, EMBEDDING_RULE))
        return NULL;
    Variable *counts = op_zeros(shape_of(column), DTYPE_INT64, column->device);
    Variable *one = counts ? op_full((Shape){0}, integer_scalar(1), DTYPE_INT64, DEVICE_CPU) : NULL;
    Py_XSETREF(counts, index_write(&plan, counts, one, ADD, false, &op));
    Py_XSETREF(counts, op_mul(counts, column));
    return plan_finish(&plan, one, counts);
}

static Variable *rows_forward(FORWARD_ARGUMENTS) {
    return variable_alias(in[0]);
}

static Variable *with_row_gradient(Variable *weight, Variable *indices, int64_t padding,
                                   bool by_frequency) {
    static const Primitive op = {
        "EmbeddingRowsBackward0", row_vjp, rows_forward, .saves = {USES_B}, .constant_inputs = 1,
        .jvp = same_tangent};
    if (!should_record(&weight, 1) || (padding < 0 && !by_frequency))
        return variable_ref(weight);
    Variable *counts = used_rows(weight, padding);
    if (counts && by_frequency)
        Py_SETREF(counts, times_frequency(counts, indices));
    Py_XSETREF(counts, apply(&op, (Variable *[]){weight, counts}, 2, NULL));
    return counts;
}

static void *call_embedding(const Call *call) {
    static const Primitive op = INDEX_READ("EmbeddingBackward0");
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
    return plan_finish(&plan, rows, index_read(&plan, rows, &op));
}

const OpDefinition embedding_ops[] = {
    {"embedding(weight: Tensor, indices: Tensor, padding_idx: int = -1, scale_grad_by_freq: bool = "
     "False, sparse: bool = False) -> Tensor",
     "The rows of `weight` that the indices name. See nn.functional.embedding.", FUNCTION,
     call_embedding},
    {0},
};
