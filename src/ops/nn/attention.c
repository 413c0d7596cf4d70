/* Attention over short sequences, where choosing a path in Python would cost more than the work.
 * varlib/nn/functional/_attention.py has every other case, and all the errors. */
#include "ops/common/algebra.h"

#include <math.h>

#include "dispatch/predicates.h"
#include "ops/common/jvp.h"
#include "ops/linalg/matrices.h"
#include "ops/reduce/softmax.h"

/* No score of queries and keys up to this overflows. */
#define MODERATE 0x1p48

static bool is_like(const Variable *x, const Variable *query) {
    return x->dtype == query->dtype && x->device == DEVICE_CPU && x->ndim == query->ndim &&
           x->numel > 0 && shape_equal(batch_shape(x), batch_shape(query));
}

/* Whether the operands fit without broadcasting, and the weights do not far outweigh them. */
static bool is_short(const Variable *query, const Variable *key, const Variable *value) {
    if (!dtype_is_float(query->dtype) || query->ndim < 2 || query->device != DEVICE_CPU ||
        query->numel == 0 || !is_like(key, query) || !is_like(value, query))
        return false;
    const double queries = row_count(query), keys = row_count(key);
    return column_count(key) == column_count(query) && row_count(value) == row_count(key) &&
           queries * keys <= 2 * (queries + keys) * column_count(query);
}

/* A product would carry NaN across the mask. */
static bool can_add_mask(const Variable *query, const Variable *key, const Variable *value) {
    return known_within(query, 0, MODERATE) && known_within(key, 0, MODERATE) &&
           known_within(value, 0, dtype_table[value->dtype].largest);
}

static Variable *without_later_keys(Backward *b, Variable *scores) {
    if (!scores)
        return NULL;
    const Shape shape = {2, (int64_t[]){row_count(scores), column_count(scores)}};
    Variable *hidden = temp(b, op_full(shape, real_scalar(-INFINITY), scores->dtype, DEVICE_CPU));
    return hidden ? plus(b, scores, temp(b, op_triangle(hidden, 1, true))) : NULL;
}

static void *call_short_attention(const Call *call) {
    Variable *query = call->args[0].tensor, *key = call->args[1].tensor;
    Variable *value = call->args[2].tensor;
    const bool is_causal = call->args[3].flag;
    if (!is_short(query, key, value) || (is_causal && !can_add_mask(query, key, value)))
        Py_RETURN_NONE;
    Backward own = {0}, *b = &own;
    Variable *scores = scaled(b, query, 1 / sqrt((double)column_count(query)));
    if (scores)
        scores = temp(b, op_matmul(scores, temp(b, op_matrix_transpose(key))));
    if (is_causal)
        scores = without_later_keys(b, scores);
    Variable *result = op_matmul(temp(b, op_softmax(scores, query->ndim - 1)), value);
    release_temporaries(b);
    return result;
}

const OpDefinition attention_ops[] = {
    {"_short_attention(query: Tensor, key: Tensor, value: Tensor, is_causal: bool) -> Any",
     "scaled_dot_product_attention with no other options, for short sequences of float32 or "
     "float64 on the CPU. None for any other input.",
     FUNCTION | KEEPS_HALVES, call_short_attention},
    {0},
};
