#include "ops/nn/loss.h"

#include "ops/common/vjp.h"

static const char *const reduction_names[] = {
    [LOSS_EACH] = "none", [LOSS_MEAN] = "mean", [LOSS_SUM] = "sum"};

bool read_loss_reduction(const Argument *size_average, const Argument *reduce, const char *name,
                         LossReduction *result) {
    if (UNLIKELY(!size_average->is_none || !reduce->is_none)) {
        *result = size_average->is_none || size_average->flag ? LOSS_MEAN : LOSS_SUM;
        if (!reduce->is_none && !reduce->flag)
            *result = LOSS_EACH;
        return warn(PyExc_UserWarning,
                    "size_average and reduce are deprecated; pass reduction='%s'",
                    reduction_names[*result]);
    }
    for (*result = LOSS_EACH; *result <= LOSS_SUM; ++*result)
        if (strcmp(name, reduction_names[*result]) == 0)
            return true;
    return fail(PyExc_ValueError, "'%s' is not a valid value for reduction", name);
}

Variable *reduce_losses(Variable *losses, LossReduction reduction) {
    if (losses && reduction != LOSS_EACH)
        Py_SETREF(losses, (reduction == LOSS_MEAN ? op_mean
                                                  : op_sum)(losses, all_dims(losses->ndim), false));
    return losses;
}

Variable *rescale(Variable *x, double factor) {
    Variable *number = x ? variable_from_number(real_scalar(factor)) : NULL;
    Py_XSETREF(x, op_weigh(x, number));
    Py_XDECREF(number);
    return x;
}

bool check_constant(Variable *x, const char *name) {
    return !x || !is_differentiated(&x, 1) ||
           fail(PyExc_RuntimeError, "'%s' %s, but it has no derivative here", name,
                has_tangent(x) ? "has a tangent" : "requires grad");
}

static void *call_reduce_losses(const Call *call) {
    const Argument *args = call->args;
    LossReduction reduction;
    if (!read_loss_reduction(&args[1], &args[2], args[3].text, &reduction))
        return NULL;
    return reduce_losses(variable_ref(args[0].tensor), reduction);
}

const OpDefinition loss_ops[] = {
    {"_reduce_losses(losses: Tensor, " LEGACY_FLAGS ", reduction: str = 'mean') -> Tensor",
     "The last step of a loss that is written in Python.", FUNCTION, call_reduce_losses},
    {0},
};
