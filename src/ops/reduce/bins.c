/* histc in one pass. The checks and all other cases are in varlib/_composed/histograms.py. */
#include "ops/common/elementwise.h"

#include "dispatch/vmap.h"
#include "kernels/bins.h"

/* Up to this many, the size of the workspace cannot overflow. */
#define MOST_BINS ((int64_t)1 << 48)

typedef struct {
    int64_t bins;
    double low, high;
    int64_t *gave_up; /* NULL if the range is given */
} Bins;

static Variable *bins_forward(FORWARD_ARGUMENTS) {
    const Bins *p = params;
    BinsJob job = {.length = in[0]->numel, .bins = p->bins, .low = p->low, .high = p->high};
    Variable *result = variable_new(in[0]->dtype, DEVICE_CPU, (Shape){1, &p->bins}, NULL);
    Variable *values = result ? contiguous_values(in[0], result->dtype) : NULL;
    const bool ok =
        values &&
        launch(&(Launch){&kernel_count_in_bins, DEVICE_CPU, result->dtype, &job,
                         ACCESSES(fills(result, &job.out), reads(values, &job.in),
                                  workspace(p->bins * sizeof(int64_t), &job.counts)),
                         .nanoseconds = 2.0 * job.length + p->bins, .outcome = p->gave_up});
    Py_XDECREF(values);
    return result_if(ok, result);
}

static void *call_count_in_bins(const Call *call) {
    static const Primitive op = {"histc", .forward = bins_forward};
    Variable *x = call->args[0].tensor;
    int64_t gave_up = 0;
    Bins p = {call->args[1].integer, call->args[2].real, call->args[3].real, NULL};
    if (x->device != DEVICE_CPU || !dtype_is_float(x->dtype) || x->numel == 0 || in_vmap() ||
        is_differentiated(&x, 1) || p.bins < 1 || p.bins > MOST_BINS)
        Py_RETURN_NONE;
    if (p.low == p.high)
        p.gave_up = &gave_up;
    else if (!suits_bins(p.low, p.high, p.bins))
        Py_RETURN_NONE;
    PyObject *result = (PyObject *)apply_to(&op, x, &p);
    if (result && gave_up)
        Py_SETREF(result, Py_NewRef(Py_None));
    return result;
}

const OpDefinition bin_ops[] = {
    {"_count_in_bins(input: Tensor, bins: int, min: float, max: float) -> Any",
     "histc of float32 or float64 on the CPU, over a range of moderate width. None for any other "
     "input.",
     FUNCTION | KEEPS_HALVES, call_count_in_bins},
    {0},
};
