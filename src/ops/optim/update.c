#include "ops/optim/update.h"

#include "dispatch/copy.h"
#include "ops/common/in_place.h"

static bool hold(Variable **slot, Variable *variable) {
    if (!variable_lock_layout(variable))
        return false;
    *slot = variable_ref(variable);
    return true;
}

static void let_go(Variable *variable) {
    if (variable) {
        variable_unlock_layout(variable);
        Py_DECREF(variable);
    }
}

void update_release(Update *update) {
    for (int i = 0; i < UPDATE_ARRAYS; i++) {
        let_go(update->arrays[i]);
        Py_XDECREF(update->stand_ins[i]);
    }
    let_go(update->arrays[UPDATE_STEPS]);
}

bool update_set_parameter(Update *update, Variable *parameter) {
    if (!dtype_is_floating(parameter->dtype))
        return fail(PyExc_RuntimeError, "a parameter must be floating point, not %s",
                    dtype_name(parameter->dtype));
    return check_writable(parameter) && hold(&update->arrays[UPDATE_PARAMETER], parameter);
}

bool update_set_array(Update *update, int index, Variable *array, const char *name) {
    const Variable *parameter = update->arrays[UPDATE_PARAMETER];
    if (!dtype_is_floating(array->dtype) || array->device != parameter->device ||
        !shape_equal(shape_of(array), shape_of(parameter)))
        return fail(PyExc_RuntimeError,
                    "'%s' is %s %s on %s, which does not match its parameter, %s %s on %s", name,
                    dtype_name(array->dtype), SHAPE_TEXT(array), device_name(array->device),
                    dtype_name(parameter->dtype), SHAPE_TEXT(parameter),
                    device_name(parameter->device));
    return (index == UPDATE_GRAD || check_writable(array)) && hold(&update->arrays[index], array);
}

bool update_set_step(Update *update, Variable *step) {
    if (step->numel != 1 || step->device != DEVICE_CPU || step->dtype == DTYPE_BOOL)
        return fail(PyExc_RuntimeError, "'step' must be one number on the CPU, not %s %s on %s",
                    dtype_name(step->dtype), SHAPE_TEXT(step), device_name(step->device));
    update->job.steps_dtype = step->dtype;
    return hold(&update->arrays[UPDATE_STEPS], step);
}

/* That of the arithmetic. Halves go through stand-ins. */
static inline DType dtype_of(const Update *update) {
    return dtype_widened(update->arrays[UPDATE_PARAMETER]->dtype);
}

static bool unshare_targets(const Update *update) {
    return unshare_all(update->arrays + UPDATE_PARAMETER, UPDATE_STEPS + 1 - UPDATE_PARAMETER);
}

/* A gradient that overlaps something written is read from a copy. Two written arrays cannot share
 * an element, though strided ones may interleave; those go through stand-ins in any case. */
static bool check_overlap(const Update *update, bool *grad_overlaps) {
    AddressRange spans[UPDATE_ARRAYS];
    for (int i = 0; i < UPDATE_ARRAYS; i++) {
        if (!update->arrays[i])
            continue;
        AddressRange a = spans[i] = address_range(update->arrays[i]);
        for (int j = 0; j < i; j++) {
            if (!update->arrays[j] || a.start >= spans[j].end || spans[j].start >= a.end)
                continue;
            if (j == UPDATE_GRAD)
                *grad_overlaps = true;
            else if (a.start == spans[j].start ||
                     update->arrays[i]->flags & update->arrays[j]->flags & IS_CONTIGUOUS)
                return fail(PyExc_RuntimeError,
                            "the state of a parameter of shape %s shares memory with the parameter "
                            "or with its other state; clone() it first",
                            SHAPE_TEXT(update->arrays[i]));
        }
    }
    return true;
}

static OUT_OF_LINE bool load_on_device(const UpdateRule *rule, const Variable *parameter) {
    UpdateBatchJob job;
    job.rule = rule, job.count = 0;
    return launch_any(
        &(Launch){&kernel_update_batch, parameter->device, dtype_widened(parameter->dtype), &job});
}

bool update_prepare(Update *update) {
    const Variable *parameter = update->arrays[UPDATE_PARAMETER];
    update->job.count = parameter->device == DEVICE_META ? 0 : parameter->numel;
    if (!unshare_targets(update))
        return false;
    if (update->job.count == 0)
        return true;
    bool grad_overlaps = false;
    if (!check_overlap(update, &grad_overlaps))
        return false;
    for (int i = 0; i < UPDATE_ARRAYS; i++) {
        const Variable *x = update->arrays[i];
        if (!x || (x->flags & IS_CONTIGUOUS && x->dtype == dtype_of(update) &&
                   !(i == UPDATE_GRAD && grad_overlaps)))
            continue;
        update->stand_ins[i] = variable_new(dtype_of(update), parameter->device, shape_of(x), NULL);
        if (!update->stand_ins[i])
            return false;
        update->has_stand_ins = true;
    }
    return LIKELY(parameter->device == DEVICE_CPU) || load_on_device(update->job.rule, parameter);
}

/* From here on everything is unshared, so no Python code runs but what builds a device's copy. */

static bool fill_stand_ins(const Update *update) {
    for (int i = 0; update->has_stand_ins && i < UPDATE_ARRAYS; i++)
        if (update->stand_ins[i] && !copy_into(update->stand_ins[i], update->arrays[i]))
            return false;
    return true;
}

ALWAYS_INLINE Access array_access(const Update *update, int i, UpdateJob *job) {
    Variable *x = update->stand_ins[i] ? update->stand_ins[i] : update->arrays[i];
    return i == UPDATE_GRAD ? reads(x, &job->arrays[i]) : updates(x, &job->arrays[i]);
}

/* For an update whose arithmetic a device has taken, or that has none. */
static OUT_OF_LINE bool count_step(const Update *update) {
    Variable *steps = update->arrays[UPDATE_STEPS];
    UpdateJob job = {.steps_dtype = update->job.steps_dtype};
    return !steps || launch(&(Launch){&kernel_update, DEVICE_CPU, dtype_widened(steps->dtype), &job,
                                      ACCESSES(updates(steps, &job.steps))});
}

static bool run_on_cpu(Update *update) {
    UpdateJob *job = &update->job;
    Access accesses[UPDATE_STEPS + 1];
    UNROLLED
    for (int i = 0; i < UPDATE_ARRAYS; i++)
        accesses[i] = array_access(update, i, job);
    accesses[UPDATE_STEPS] = updates(update->arrays[UPDATE_STEPS], &job->steps);
    return launch(
        &(Launch){&kernel_update, DEVICE_CPU, dtype_of(update), job, accesses, COUNT_OF(accesses)});
}

static bool finish(const Update *update) {
    for (int i = UPDATE_PARAMETER; update->has_stand_ins && i < UPDATE_ARRAYS; i++)
        if (update->stand_ins[i] && !copy_into(update->arrays[i], update->stand_ins[i]))
            return false;
    for (int i = UPDATE_PARAMETER; i <= UPDATE_STEPS; i++)
        if (update->arrays[i])
            bump_version(update->arrays[i]);
    return true;
}

/* Whether an update can go to the device together with those from `first` on. One with stand-ins
 * goes alone, so that their copies keep their order with the other updates. One that shares its
 * step count must see it advanced. */
static bool can_join(const Update *first, const Update *next) {
    const Variable *a = first->arrays[UPDATE_PARAMETER], *b = next->arrays[UPDATE_PARAMETER];
    const Variable *steps = next->arrays[UPDATE_STEPS];
    for (const Update *earlier = first; steps && earlier < next; earlier++)
        if (earlier->arrays[UPDATE_STEPS]->storage == steps->storage)
            return false;
    return a->device == b->device && a->dtype == b->dtype && next->job.count &&
           !first->has_stand_ins && !next->has_stand_ins;
}

/* Hands over the first of `count` updates, and those that can join it. Only what the device has
 * taken is counted as a step, and added to *applied. */
static OUT_OF_LINE bool run_on_cuda(const Update *first, Py_ssize_t count, Py_ssize_t *applied) {
    UpdateBatchJob job = {first->job.rule};
    Access accesses[UPDATES_AT_ONCE * (UPDATE_STEPS + 1)], *next = accesses;
    do {
        const Update *update = first + job.count;
        if (!unshare_targets(update))
            return false;
        UpdateJob *member = &job.updates[job.count++];
        *member = update->job;
        for (int i = 0; i < UPDATE_ARRAYS; i++)
            *next++ = array_access(update, i, member);
        *next++ = reads(update->arrays[UPDATE_STEPS], &member->steps);
    } while (job.count < smaller(count, UPDATES_AT_ONCE) && can_join(first, first + job.count));
    const Variable *parameter = first->arrays[UPDATE_PARAMETER];
    bool ok = launch_any(&(Launch){&kernel_update_batch, parameter->device, dtype_of(first), &job,
                                   accesses, next - accesses});
    *applied += job.applied;
    for (int i = 0; i < job.applied; i++)
        ok &= count_step(first + i) && finish(first + i);
    return ok;
}

bool updates_apply(Update *all, Py_ssize_t count, Py_ssize_t *applied) {
    bool ok = true;
    gil_keepers++; /* the copies to and from stand-ins would let other threads run */
    for (*applied = 0; ok && *applied < count;) {
        Update *next = all + *applied;
        ok = unshare_targets(next) && fill_stand_ins(next);
        if (ok && next->job.count && next->arrays[UPDATE_PARAMETER]->device != DEVICE_CPU) {
            ok = run_on_cuda(next, count - *applied, applied);
        } else if ((ok = ok && (next->job.count ? run_on_cpu(next) : count_step(next)))) {
            ++*applied;
            ok = finish(next);
        }
    }
    gil_keepers--;
    return ok;
}
