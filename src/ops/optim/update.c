#include "ops/optim/update.h"

#include "dispatch/copy.h"
#include "ops/common/in_place.h"
#include "ops/ops.h"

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

static Variable *number_of(const Update *update, int index) {
    return update->arrays[UPDATE_ARRAYS + index];
}

static int variable_count(const Update *update) {
    return UPDATE_ARRAYS + update->job.number_count;
}

void update_release(Update *update) {
    for (int i = 0; i < UPDATE_ARRAYS; i++) {
        let_go(update->arrays[i]);
        Py_XDECREF(update->stand_ins[i]);
    }
    for (int i = 0; i < update->job.number_count; i++)
        let_go(number_of(update, i));
}

bool update_set_parameter(Update *update, Variable *parameter) {
    if (!dtype_is_inexact(parameter->dtype))
        return fail(PyExc_RuntimeError, "a parameter must be floating point or complex, not %s",
                    dtype_name(parameter->dtype));
    return check_writable(parameter) && hold(&update->arrays[UPDATE_PARAMETER], parameter);
}

bool update_set_array(Update *update, int index, Variable *array, const char *name) {
    const Variable *parameter = update->arrays[UPDATE_PARAMETER];
    if (dtype_kind(array->dtype) != dtype_kind(parameter->dtype) ||
        array->device != parameter->device || !shape_equal(shape_of(array), shape_of(parameter)))
        return fail(PyExc_RuntimeError,
                    "'%s' is %s %s on %s, which does not match its parameter, %s %s on %s", name,
                    dtype_name(array->dtype), SHAPE_TEXT(array), device_name(array->device),
                    dtype_name(parameter->dtype), SHAPE_TEXT(parameter),
                    device_name(parameter->device));
    return (index == UPDATE_GRAD || check_writable(array)) && hold(&update->arrays[index], array);
}

bool update_add_number(Update *update, Variable *number, const char *name) {
    const int index = update->job.number_count;
    if (number->numel != 1 || number->device != DEVICE_CPU || number->dtype == DTYPE_BOOL ||
        dtype_is_complex(number->dtype))
        return fail(PyExc_RuntimeError, "'%s' must be one number on the CPU, not %s %s on %s", name,
                    dtype_name(number->dtype), SHAPE_TEXT(number), device_name(number->device));
    if (!hold(&update->arrays[UPDATE_ARRAYS + index], number))
        return false;
    update->job.numbers[update->job.number_count++].dtype = number->dtype;
    return true;
}

/* That of the arrays that the kernel is given. Halves go through stand-ins. */
static inline DType array_dtype(const Update *update) {
    return dtype_widened(update->arrays[UPDATE_PARAMETER]->dtype);
}

/* That of the arithmetic. A complex element is two real ones. */
static inline DType dtype_of(const Update *update) {
    const DType dtype = array_dtype(update);
    return UNLIKELY(dtype_is_complex(dtype)) ? dtype_to_real(dtype) : dtype;
}

static bool unshare_targets(const Update *update) {
    return unshare_all(update->arrays + UPDATE_PARAMETER,
                       variable_count(update) - UPDATE_PARAMETER);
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

static OUT_OF_LINE bool load_on_device(const Update *update, Device device) {
    UpdateBatchJob job;
    job.rule = update->job.rule, job.count = 0;
    return launch_any(&(Launch){&kernel_update_batch, device, dtype_of(update), &job});
}

bool update_prepare(Update *update) {
    const Variable *parameter = update->arrays[UPDATE_PARAMETER];
    update->job.count = parameter->device == DEVICE_META
                            ? 0
                            : parameter->numel << dtype_is_complex(parameter->dtype);
    if (!unshare_targets(update))
        return false;
    if (update->job.count == 0)
        return true;
    bool grad_overlaps = false;
    if (!check_overlap(update, &grad_overlaps))
        return false;
    for (int i = 0; i < UPDATE_ARRAYS; i++) {
        const Variable *x = update->arrays[i];
        if (!x || (x->flags & IS_CONTIGUOUS && x->dtype == array_dtype(update) &&
                   !(i == UPDATE_GRAD && grad_overlaps)))
            continue;
        update->stand_ins[i] =
            variable_new(array_dtype(update), parameter->device, shape_of(x), NULL);
        if (!update->stand_ins[i])
            return false;
        update->has_stand_ins = true;
    }
    return LIKELY(parameter->device == DEVICE_CPU) || load_on_device(update, parameter->device);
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
    UpdateJob job = update->job;
    Access accesses[UPDATE_NUMBERS];
    job.count = 0;
    for (int i = 0; i < job.number_count; i++)
        accesses[i] = updates(number_of(update, i), &job.numbers[i].data);
    return !job.number_count || launch(&(Launch){&kernel_update, DEVICE_CPU, dtype_of(update), &job,
                                                 accesses, job.number_count});
}

static bool run_on_cpu(Update *update) {
    UpdateJob *job = &update->job;
    Access accesses[UPDATE_ARRAYS + UPDATE_NUMBERS];
    UNROLLED
    for (int i = 0; i < UPDATE_ARRAYS; i++)
        accesses[i] = array_access(update, i, job);
    UNROLLED
    for (int i = 0; i < UPDATE_NUMBERS; i++)
        accesses[UPDATE_ARRAYS + i] = updates(number_of(update, i), &job->numbers[i].data);
    return launch(
        &(Launch){&kernel_update, DEVICE_CPU, dtype_of(update), job, accesses, COUNT_OF(accesses)});
}

static bool finish(const Update *update) {
    for (int i = UPDATE_PARAMETER; update->has_stand_ins && i < UPDATE_ARRAYS; i++)
        if (update->stand_ins[i] && !copy_into(update->arrays[i], update->stand_ins[i]))
            return false;
    for (int i = UPDATE_PARAMETER; i < variable_count(update); i++)
        if (update->arrays[i])
            bump_version(update->arrays[i]);
    return true;
}

/* Whether an update can go to the device together with those from `first` on. One with stand-ins
 * goes alone, so that their copies keep their order with the other updates. One that shares its
 * step count must see it advanced. */
static bool can_join(const Update *first, const Update *next) {
    const Variable *a = first->arrays[UPDATE_PARAMETER], *b = next->arrays[UPDATE_PARAMETER];
    for (const Update *earlier = first; earlier < next; earlier++)
        for (int i = 0; i < next->job.number_count; i++)
            if (number_of(earlier, i)->storage == number_of(next, i)->storage)
                return false;
    return a->device == b->device && a->dtype == b->dtype && next->job.count &&
           !first->has_stand_ins && !next->has_stand_ins;
}

/* Hands over the first of `count` updates, and those that can join it. Only what the device has
 * taken is counted as a step, and added to *applied. */
static OUT_OF_LINE bool run_on_cuda(const Update *first, Py_ssize_t count, Py_ssize_t *applied) {
    UpdateBatchJob job = {first->job.rule};
    Access accesses[UPDATES_AT_ONCE * (UPDATE_ARRAYS + UPDATE_NUMBERS)], *next = accesses;
    do {
        const Update *update = first + job.count;
        if (!unshare_targets(update))
            return false;
        UpdateJob *member = &job.updates[job.count++];
        *member = update->job;
        for (int i = 0; i < UPDATE_ARRAYS; i++)
            *next++ = array_access(update, i, member);
        for (int i = 0; i < member->number_count; i++)
            *next++ = reads(number_of(update, i), &member->numbers[i].data);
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

Variable *option_as_variable(double value, int32_t token) {
    UpdateJob job = {&store_rate_rule,
                     {.lr = value, .rate_token = token},
                     .number_count = 1,
                     .numbers = {{.dtype = DTYPE_FLOAT64}}};
    Variable *x = op_zeros((Shape){0}, DTYPE_FLOAT64, DEVICE_CPU);
    return result_if(x && launch(&(Launch){&kernel_update, DEVICE_CPU, DTYPE_FLOAT64, &job,
                                           ACCESSES(updates(x, &job.numbers->data))}),
                     x);
}
