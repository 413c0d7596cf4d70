/* ctc_loss. Its backward pass finds the paths again, so that the graph does not hold their table.
 */
#include "ops/nn/loss.h"

#include "kernels/cpu/nn/ctc.h"
#include "ops/common/algebra.h"
#include "ops/common/jvp.h"

enum { LOG_PROBS, LABELS, LENGTHS };

/* Hooks may have replaced the saved operands, so the gradient comes through here too. */
static bool check_operands(const CtcOptions *options, Variable *const *in) {
    const Variable *x = in[LOG_PROBS];
    if (!check_float_kernel(x))
        return false;
    bool suits = x->ndim == 3 && x->numel > 0 && (uint64_t)options->blank < (uint64_t)x->sizes[2] &&
                 (uint64_t)options->longest <= (uint64_t)in[LABELS]->numel &&
                 in[LENGTHS]->numel / 3 == x->sizes[1];
    for (int i = LABELS; i <= LENGTHS; i++)
        suits &= in[i]->dtype == DTYPE_INT64 && in[i]->device == x->device;
    return suits ||
           fail(PyExc_RuntimeError, "the shapes %s and %s do not suit each other and blank %lld",
                SHAPE_TEXT(x), SHAPE_TEXT(in[LABELS]), (long long)options->blank);
}

static Variable *ctc_forward(FORWARD_ARGUMENTS) {
    const CtcOptions *options = params;
    Variable *x = in[LOG_PROBS], *packed[3] = {NULL};
    if (!check_operands(options, in))
        return NULL;
    Variable *result =
        variable_new(x->dtype, x->device,
                     options->gives_gradient ? shape_of(x) : (Shape){1, x->sizes + 1}, NULL);
    if (!result || x->device == DEVICE_META)
        return result;
    bool ok = true;
    /* Copies, or another thread could change an index after the kernel has checked it. */
    for (int i = LABELS; ok && i <= LENGTHS; i++)
        ok = (packed[i] = copy_contiguous(in[i], DTYPE_INT64)) != NULL;
    CtcJob job = {
        *options,           x->sizes[0], x->sizes[1], x->sizes[2], .label_count = in[LABELS]->numel,
        .in = input_like(x)};
    const int64_t bytes = ctc_prepare(&job, x->dtype);
    int64_t is_out_of_range;
    ok = ok && (bytes >= 0 || PyErr_NoMemory()) &&
         launch(&(Launch){&kernel_ctc, x->device, x->dtype, &job,
                          ACCESSES(fills(result, &job.out), reads(x, &job.in.data),
                                   reads(packed[LABELS], &job.labels),
                                   reads(packed[LENGTHS], &job.lengths),
                                   workspace(bytes, &job.workspace)),
                          .nanoseconds = ctc_nanoseconds(&job), .outcome = &is_out_of_range}) &&
         (!is_out_of_range || fail(PyExc_RuntimeError, "a target is out of bounds for %lld classes",
                                   (long long)job.classes));
    for (int i = LABELS; i <= LENGTHS; i++)
        Py_XDECREF(packed[i]);
    return result_if(ok, result);
}

/* The op's gradient, times a factor that broadcasts to it. */
static Variable *times_gradient(Backward *b, const Primitive *op, Variable *const *in,
                                Variable *factor) {
    CtcOptions options = *(const CtcOptions *)b->params;
    if (options.gives_gradient)
        return fail(PyExc_NotImplementedError, "ctc_loss has only a first derivative");
    options.gives_gradient = true;
    return factor ? op_mul(temp(b, apply(op, in, 3, &options)), factor) : NULL;
}

static Variable *ctc_vjp(Backward *b) {
    return times_gradient(b, b->node->op, b->saved, temp(b, op_unsqueeze(b->grad, 1)));
}

static Variable *ctc_jvp(Forward *f) {
    Variable *terms = temp(&f->b, times_gradient(&f->b, f->op, f->in, f->tangents[LOG_PROBS]));
    return op_sum(terms, single_dim(0) | single_dim(2), false);
}

static void *call_ctc(const Call *call) {
    static const Primitive op = {"CtcLossBackward0",
                                 ctc_vjp,
                                 ctc_forward,
                                 .jvp = ctc_jvp,
                                 .params_size = sizeof(CtcOptions),
                                 .saves = {USES_ALL},
                                 .constant_inputs = 2};
    const Argument *args = call->args;
    return apply(&op, (Variable *[]){args[0].tensor, args[1].tensor, args[2].tensor}, 3,
                 &(CtcOptions){args[3].integer, args[4].integer, args[5].flag});
}

const OpDefinition ctc_ops[] = {
    {"_ctc_losses(log_probs: Tensor, labels: Tensor, lengths: Tensor, blank: int, longest: int, "
     "zero_infinity: bool) -> Tensor",
     "The loss of each sequence. `lengths` has all their numbers of steps, then those of labels, "
     "and then where in `labels` each begins.",
     FUNCTION, call_ctc},
    {0},
};
