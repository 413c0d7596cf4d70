/* multi_margin_loss and multilabel_margin_loss. Between kinks a loss is a polynomial of degree 1 or
 * 2, so the kernel's two derivatives are all that there are. */
#include "ops/nn/loss.h"

#include "kernels/cpu/nn/hinge.h"
#include "ops/common/algebra.h"
#include "ops/index/plan.h"

/* VALUES are the scores again, except that a Hessian multiplies them. */
enum { VALUES, SCORES, TARGETS };

/* Hooks may have replaced the saved operands, so the gradients come through here too. */
static bool check_operands(const Hinge *h, Variable *const *in) {
    const Variable *x = in[SCORES], *target = in[TARGETS];
    if (!check_float_kernel(x) || !check_same_dtype_and_device(in[SCORES], in[VALUES]))
        return false;
    if (x->device != target->device)
        return fail_mixed_devices(x->device, target->device);
    const bool suits = !h->has_lists
                           ? target->ndim < 2 && target->numel == (x->ndim < 2 ? 1 : x->sizes[0])
                       : x->ndim == 2 ? shape_equal(shape_of(x), shape_of(target))
                                      : target->ndim < 2 && target->numel == x->numel;
    if (suits && x->ndim <= 2 && (x->ndim == 0 || x->sizes[x->ndim - 1] > 0) &&
        target->dtype == DTYPE_INT64 && shape_equal(shape_of(x), shape_of(in[VALUES])))
        return true;
    return fail(PyExc_RuntimeError, "a %s target of %s does not suit scores of %s",
                dtype_name(target->dtype), SHAPE_TEXT(target), SHAPE_TEXT(x));
}

static Variable *hinge_forward(FORWARD_ARGUMENTS) {
    const Hinge *h = params;
    Variable *x = in[SCORES], *packed[3] = {NULL};
    if (!check_operands(h, in))
        return NULL;
    const Shape shape = h->derivatives ? shape_of(x)
                        : h->has_lists ? (Shape){x->ndim == 2, x->sizes}
                                       : shape_of(in[TARGETS]);
    Variable *result = variable_new(x->dtype, x->device, shape, NULL);
    if (!result || result->numel == 0 || x->device == DEVICE_META)
        return result;
    HingeJob job = {*h, x->ndim == 2 ? x->sizes[0] : 1, x->ndim ? x->sizes[x->ndim - 1] : 1};
    int64_t has_bad_target;
    bool ok = true;
    for (int i = h->derivatives == 2 ? VALUES : SCORES; ok && i <= TARGETS; i++)
        ok = (packed[i] = contiguous_values(in[i], in[i]->dtype)) != NULL;
    ok = ok &&
         launch(&(Launch){&kernel_hinge, x->device, x->dtype, &job,
                          ACCESSES(fills(result, &job.out), reads(packed[VALUES], &job.vectors),
                                   reads(packed[SCORES], &job.scores),
                                   reads(packed[TARGETS], &job.targets),
                                   workspace(job.classes * dtype_size(x->dtype), &job.workspace)),
                          .outcome = &has_bad_target}) &&
         (!has_bad_target ||
          fail(PyExc_RuntimeError, "target %lld is out of bounds for %lld classes",
               (long long)job.bad_target, (long long)job.classes));
    for (int i = VALUES; i <= TARGETS; i++)
        Py_XDECREF(packed[i]);
    return result_if(ok, result);
}

static Variable *hinge_vjp(Backward *b), *hinge_jvp(Forward *f);

static const Primitive hinge_op = {"MultiMarginLossBackward0",
                                   hinge_vjp,
                                   hinge_forward,
                                   .jvp = hinge_jvp,
                                   .params_size = sizeof(Hinge),
                                   .saves = {USES_B | USES_C},
                                   .constant_inputs = 2};

static Variable *derivative(const Backward *b, int order, Variable *values, Variable *scores,
                            Variable *targets) {
    Hinge h = *(const Hinge *)b->params;
    h.derivatives = order;
    return apply(&hinge_op, (Variable *[]){values, scores, targets}, 3, &h);
}

static Variable *hinge_vjp(Backward *b) {
    const Hinge *h = b->params;
    Variable *x = b->saved[SLOT_B], *targets = b->saved[SLOT_C];
    if (h->derivatives)
        return h->power == 1 ? zero_gradient(b) : derivative(b, 2, b->grad, x, targets);
    Variable *grad =
        temp(b, op_reshape(b->grad, (Shape){x->ndim == 2 ? 2 : 0, (int64_t[]){b->grad->numel, 1}}));
    return op_mul(grad ? temp(b, derivative(b, 1, x, x, targets)) : NULL, grad);
}

static Variable *hinge_jvp(Forward *f) {
    Backward *b = &f->b;
    const Hinge *h = b->params;
    Variable *x = f->in[SCORES], *targets = f->in[TARGETS], *tangent = f->tangents[VALUES];
    if (h->derivatives)
        return h->power == 1 ? NULL : derivative(b, 2, tangent, x, targets);
    Variable *terms = times(b, temp(b, derivative(b, 1, f->in[VALUES], x, targets)), tangent);
    return op_reshape(temp(b, op_sum(terms, x->ndim ? single_dim(x->ndim - 1) : 0, false)),
                      shape_of(f->result));
}

static Variable *hinge_losses(const Argument *args, const Hinge *h) {
    return apply(&hinge_op, (Variable *[]){args[0].tensor, args[0].tensor, args[1].tensor}, 3, h);
}

/* Consumes the losses, which may be NULL. Their targets have been checked. */
static Variable *weighted(Variable *losses, const Variable *x, Variable *weight, Variable *target) {
    static const Primitive op = INDEX_READ("IndexBackward0");
    const int64_t classes = x->ndim ? x->sizes[x->ndim - 1] : 1;
    IndexPlan plan;
    const bool ok = losses && check_same_dtype_and_device(losses, weight) &&
                    (weight->numel == classes ||
                     fail(PyExc_RuntimeError, "weight must have shape [%lld], not %s",
                          (long long)classes, SHAPE_TEXT(weight))) &&
                    plan_slices(&plan, shape_of(weight), 0, 1, target,
                                (IndexRule){PyExc_RuntimeError, .op = "multi_margin_loss"});
    Variable *factors = ok ? plan_finish(&plan, NULL, index_read(&plan, weight, &op)) : NULL;
    Py_XSETREF(losses, op_mul(losses, factors));
    Py_XDECREF(factors);
    return losses;
}

static void *call_multi_margin_loss(const Call *call) {
    const Argument *args = call->args;
    Variable *weight = optional_tensor(&args[4]);
    LossReduction reduction;
    if (args[2].integer != 1 && args[2].integer != 2)
        return fail(PyExc_ValueError, "p must be 1 or 2, not %lld", (long long)args[2].integer);
    if (weight && weight->ndim != 1)
        return fail(PyExc_ValueError, "the weight must be a vector, not %s", SHAPE_TEXT(weight));
    if (!read_loss_reduction(&args[5], &args[6], args[7].text, &reduction))
        return NULL;
    Variable *losses = hinge_losses(args, &(Hinge){args[3].real, args[2].integer});
    return reduce_losses(weight ? weighted(losses, args[0].tensor, weight, args[1].tensor) : losses,
                         reduction);
}

static void *call_multilabel_margin_loss(const Call *call) {
    const Argument *args = call->args;
    LossReduction reduction;
    return read_loss_reduction(&args[2], &args[3], args[4].text, &reduction)
               ? reduce_losses(hinge_losses(args, &(Hinge){1, 1, true}), reduction)
               : NULL;
}

#define REDUCTION LEGACY_FLAGS ", reduction: str = 'mean') -> Tensor"

const OpDefinition hinge_loss_ops[] = {
    {"nn.functional.multi_margin_loss(input: Tensor, target: Tensor, p: int = 1, margin: float = "
     "1.0, weight: Tensor | None = None, " REDUCTION,
     "max(0, margin - input[target] + input[i]) ** p, over the other classes i, divided by all.",
     FUNCTION, call_multi_margin_loss},
    {"nn.functional.multilabel_margin_loss(input: Tensor, target: Tensor, " REDUCTION,
     "max(0, 1 - input[j] + input[i]), over targets j and other classes i, divided by all classes."
     "\n\nEach row of `target` lists classes, up to the first -1.",
     FUNCTION, call_multilabel_margin_loss},
    {0},
};
