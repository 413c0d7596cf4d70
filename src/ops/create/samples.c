#include "ops/create/samples.h"

#include "ops/common/jvp.h"
#include "ops/common/vjp.h"

static Variable *into_forward(FORWARD_ARGUMENTS) {
    return copy_into_level(in[0], *(const Level *)params);
}

static Variable *out_of_forward(FORWARD_ARGUMENTS) {
    return copy_out_of_level(in[0], *(const Level *)params);
}

static Variable *into_vjp(Backward *b) {
    const Level *level = b->params;
    if (find_open_level(level->id))
        return fail(PyExc_RuntimeError,
                    "under vmap, a backward pass cannot reach behind a batched argument; "
                    "differentiate for the argument itself, as func.grad does");
    return op_out_of_level(b->grad, *level);
}

static Variable *out_of_vjp(Backward *b) {
    return op_into_level(b->grad, *(const Level *)b->params);
}

bool is_fresh_sample(const Variable *x) {
    return x->grad_fn && x->grad_fn->op->vjp == into_vjp;
}

Variable *op_into_level(Variable *x, Level level) {
    static const Primitive op = {"BatchBackward", into_vjp, into_forward,
                                 .params_size = sizeof(Level), .jvp = linear_jvp};
    return apply_to(&op, x, &level);
}

Variable *op_out_of_level(Variable *x, Level level) {
    static const Primitive op = {"UnbatchBackward", out_of_vjp, out_of_forward,
                                 .params_size = sizeof(Level), .jvp = linear_jvp};
    return apply_to(&op, x, &level);
}

static const Level *level_to_sum(const Variable *grad, const Batch *kept) {
    const Batch *batch = levels_of(grad);
    for (int i = 0; batch != kept && i < level_count(batch); i++)
        if (!batch_has(kept, batch->levels[i].id) && !find_open_level(batch->levels[i].id))
            return &batch->levels[i];
    return NULL;
}

bool needs_sum_over_samples(const Variable *grad, const Batch *kept) {
    return level_to_sum(grad, kept);
}

Variable *sum_over_samples(Variable *grad, const Batch *kept) {
    for (const Level *level; grad && (level = level_to_sum(grad, kept));) {
        Py_SETREF(grad, op_out_of_level(grad, *level));
        Py_XSETREF(grad, op_sum(grad, single_dim(0), false));
    }
    return grad;
}

Variable *repeat_for_samples(Variable *grad, const Batch *batch) {
    for (int i = 0; grad && i < level_count(batch); i++) {
        const Level level = batch->levels[i];
        if (batch_has(levels_of(grad), level.id) || find_open_level(level.id))
            continue;
        Py_SETREF(grad, op_out_of_level(grad, level));
        if (grad)
            Py_SETREF(grad, op_into_level(grad, level));
    }
    return grad;
}
