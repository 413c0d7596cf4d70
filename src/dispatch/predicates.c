#include "dispatch/predicates.h"

#include "dispatch/copy.h"
#include "dispatch/map.h"

static bool launch_on_run(const Kernel *kernel, const Variable *x, RunJob *job, int64_t *outcome) {
    job->count = x->numel;
    return launch(&(Launch){kernel, x->device, x->dtype, job, ACCESSES(reads(x, &job->values)),
                            .outcome = outcome});
}

bool find_any_true(Variable *mask, bool *found) {
    *found = false;
    if (!mask || mask->numel == 0 || mask->device == DEVICE_META)
        return mask != NULL;
    int64_t outcome = 0;
    bool is_known = launch_on_run(&kernel_any_true, mask, &(RunJob){0}, &outcome);
    *found = outcome > 0;
    return is_known;
}

bool find_forbidden(const MapKernel *predicate, DType dtype, Variable *x,
                    const DeferredError *error, bool *found) {
    if (!device_is_cuda(x->device) || x->numel == 0 || !predicate->loops[TARGET_PORTABLE][dtype]) {
        Variable *mask = map_new(predicate, dtype, (Variable *[MAX_INPUTS]){x});
        bool is_known = find_any_true(mask, found);
        Py_XDECREF(mask);
        return is_known;
    }
    *found = false;
    bool is_one_run = x->dtype == dtype && strides_are_dense(shape_of(x), strides_of(x));
    x = is_one_run ? variable_ref(x) : copy_new(x, dtype, x->device);
    ForbidJob job = {.predicate = predicate, .error = *error};
    bool queued = x && launch_on_run(&kernel_forbid, x, &job.run, NULL);
    Py_XDECREF(x);
    return queued;
}

/* A test can fail under vmap. Nothing is known then, and the careful formula serves. */
static bool holds(bool has_run, const int64_t *outcome) {
    if (!has_run)
        PyErr_Clear();
    return has_run && *outcome;
}

bool known_near_zero(const Variable *means, const Variable *spreads, bool are_variances) {
    if (means->numel == 0 || means->device == DEVICE_META)
        return true;
    if (means->device != DEVICE_CPU || spreads->device != DEVICE_CPU ||
        !(means->flags & spreads->flags & IS_CONTIGUOUS) || means->numel != spreads->numel ||
        means->dtype != spreads->dtype)
        return false;
    MeansJob job = {.count = means->numel, .are_variances = are_variances};
    int64_t outcome;
    return holds(launch(&(Launch){&kernel_near_zero, DEVICE_CPU, means->dtype, &job,
                                  ACCESSES(reads(means, &job.means), reads(spreads, &job.spreads)),
                                  .outcome = &outcome}),
                 &outcome);
}

bool known_within(const Variable *x, double low, double high) {
    if (x->numel == 0 || x->device == DEVICE_META)
        return true;
    if (x->device != DEVICE_CPU || !dtype_is_float(x->dtype))
        return false;
    WithinJob job = {input_like(x),
                     x->flags & IS_CONTIGUOUS || strides_are_dense(shape_of(x), strides_of(x)), low,
                     high};
    int64_t outcome;
    return holds(launch(&(Launch){&kernel_within, DEVICE_CPU, x->dtype, &job,
                                  ACCESSES(reads(x, &job.in.data)), .outcome = &outcome}),
                 &outcome);
}
