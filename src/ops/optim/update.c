#include "ops/optim/update.h"

#include "dispatch/launch.h"
#include "ops/common/in_place.h"
#include "variable/gil.h"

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
    let_go(update->step);
}

bool update_set_parameter(Update *update, Variable *parameter) {
    if (!dtype_is_float(parameter->dtype))
        return fail(PyExc_RuntimeError, "a parameter must be floating point, not %s",
                    dtype_name(parameter->dtype));
    return check_writable(parameter) && hold(&update->arrays[UPDATE_PARAMETER], parameter);
}

bool update_set_array(Update *update, int index, Variable *array, const char *name) {
    const Variable *parameter = update->arrays[UPDATE_PARAMETER];
    if (!dtype_is_float(array->dtype) || array->device != parameter->device ||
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
    return hold(&update->step, step);
}

static bool has_elements(const Update *update) {
    const Variable *parameter = update->arrays[UPDATE_PARAMETER];
    return parameter->device != DEVICE_META && parameter->numel > 0;
}

static Storage *first_shared_target(const Update *updates, int count) {
    for (const Update *update = updates; update < updates + count; update++) {
        for (int i = UPDATE_PARAMETER; i <= UPDATE_ARRAYS; i++) {
            Variable *target = i < UPDATE_ARRAYS ? update->arrays[i] : update->step;
            if (UNLIKELY(target && target->storage->shared))
                return target->storage;
        }
    }
    return NULL;
}

/* Passes the write gate for everything that is written, until all are unshared at once: separating
 * one can run code that shares another. */
static bool open_for_writing(const Update *updates, int count) {
    for (Storage *shared; (shared = first_shared_target(updates, count));)
        if (!storage_materialize(shared, KEEP_CONTENTS))
            return false;
    return true;
}

/* The addresses that an array lies between. Two storages can borrow the same memory. */
typedef struct {
    uintptr_t start, end;
    bool is_solid;
} Span;

static Span span_of(const Variable *x) {
    uintptr_t start = (uintptr_t)variable_read(x);
    bool is_solid = x->flags & IS_CONTIGUOUS;
    int64_t nbytes = is_solid ? x->numel * dtype_size(x->dtype) : variable_span_bytes(x);
    return (Span){start, start + nbytes, is_solid};
}

/* A gradient that overlaps something written is read from a copy. Two written arrays cannot share
 * an element, though strided ones may interleave; those go through stand-ins in any case. */
static bool check_overlap(const Update *update, bool *grad_overlaps) {
    Span spans[UPDATE_ARRAYS];
    for (int i = 0; i < UPDATE_ARRAYS; i++) {
        if (!update->arrays[i])
            continue;
        Span a = spans[i] = span_of(update->arrays[i]);
        for (int j = 0; j < i; j++) {
            if (!update->arrays[j] || a.start >= spans[j].end || spans[j].start >= a.end)
                continue;
            if (j == UPDATE_GRAD)
                *grad_overlaps = true;
            else if (a.start == spans[j].start || (a.is_solid && spans[j].is_solid))
                return fail(PyExc_RuntimeError,
                            "the state of a parameter of shape %s shares memory with the parameter "
                            "or with its other state; clone() it first",
                            SHAPE_TEXT(update->arrays[i]));
        }
    }
    return true;
}

bool update_prepare(Update *update, const UpdateKernel *kernel) {
    if (!open_for_writing(update, 1))
        return false;
    if (!has_elements(update))
        return true;
    bool grad_overlaps = false;
    if (!check_overlap(update, &grad_overlaps))
        return false;
    const Variable *parameter = update->arrays[UPDATE_PARAMETER];
    for (int i = 0; i < UPDATE_ARRAYS; i++) {
        const Variable *x = update->arrays[i];
        if (!x || (x->flags & IS_CONTIGUOUS && x->dtype == parameter->dtype &&
                   !(i == UPDATE_GRAD && grad_overlaps)))
            continue;
        update->stand_ins[i] = variable_new(parameter->dtype, parameter->device, shape_of(x), NULL);
        if (!update->stand_ins[i])
            return false;
        update->has_stand_ins = true;
    }
    return LIKELY(parameter->device == DEVICE_CPU) ||
           backend_update(parameter->device, kernel, parameter->dtype, NULL, &(int){0});
}

/* From here on everything is unshared, so no Python code runs but what builds a device's copy. */

static bool count_step(Variable *step, int change, double *count) {
    char *data;
    if (!variable_write(step, KEEP_CONTENTS, &data))
        return false;
    *count = scalar_as_real(scalar_load(data, step->dtype)) + change;
    scalar_store(data, step->dtype, real_scalar(*count));
    step->version->value += change;
    return true;
}

/* For updates that a device has refused, or whose copies were interrupted while they were built. */
static OUT_OF_LINE void take_back_steps(const Update *updates, int count) {
    for (int i = 0; i < count; i++)
        if (updates[i].step && !count_step(updates[i].step, -1, &(double){0}))
            return;
}

static bool gather_arrays(const Update *update, double step, UpdateArrays *arrays) {
    *arrays = (UpdateArrays){&update->options, .count = update->arrays[UPDATE_PARAMETER]->numel,
                             .step = step, .is_first = update->is_first};
    for (int i = 0; i < UPDATE_ARRAYS; i++) {
        Variable *stand_in = update->stand_ins[i], *x = stand_in ? stand_in : update->arrays[i];
        if (stand_in && !copy_into(stand_in, update->arrays[i]))
            return false;
        if (i == UPDATE_GRAD)
            arrays->grad = variable_read(x);
        else if (x && !variable_write(x, KEEP_CONTENTS, &arrays->written[i]))
            return false;
    }
    return true;
}

static bool finish(const Update *update) {
    for (int i = UPDATE_PARAMETER; i < UPDATE_ARRAYS; i++) {
        if (update->stand_ins[i] && !copy_into(update->arrays[i], update->stand_ins[i]))
            return false;
        if (update->arrays[i])
            bump_version(update->arrays[i]);
    }
    return true;
}

/* How many of the updates go to the device together. One with stand-ins goes alone, so that their
 * copies keep their order with the other updates. */
static int batch_size(const Update *updates, Py_ssize_t count) {
    const Variable *first = updates->arrays[UPDATE_PARAMETER];
    int size = 1;
    for (; size < count && size < UPDATES_AT_ONCE && !updates->has_stand_ins; size++) {
        const Variable *next = updates[size].arrays[UPDATE_PARAMETER];
        if (next->device != first->device || next->dtype != first->dtype ||
            updates[size].has_stand_ins)
            break;
    }
    return size;
}

/* How many updates there are up to and including the first `wanted` that have elements. */
static int count_through(const Update *updates, int wanted) {
    int count = 0;
    while (wanted > 0)
        wanted -= has_elements(&updates[count++]);
    return count;
}

/* Adds those that the device has taken to *applied. */
static bool apply_batch(const Update *updates, int count, const UpdateKernel *kernel,
                        Py_ssize_t *applied) {
    if (!open_for_writing(updates, count))
        return false;
    UpdateArrays batch[UPDATES_AT_ONCE];
    int gathered = 0, counted = 0;
    bool ok = true;
    for (const Update *update = updates; ok && update < updates + count; update++) {
        double step = 0;
        ok = !update->step || count_step(update->step, 1, &step);
        counted += ok;
        ok = ok && (!has_elements(update) || gather_arrays(update, step, &batch[gathered++]));
    }
    const Variable *first = updates->arrays[UPDATE_PARAMETER];
    int taken = ok ? gathered : 0;
    ok = ok && (!taken || backend_update(first->device, kernel, first->dtype, batch, &taken));
    if (UNLIKELY(!ok)) {
        count = count_through(updates, taken);
        take_back_steps(updates + count, counted - count);
    }
    *applied += count;
    for (int i = 0; i < count; i++)
        ok &= finish(&updates[i]);
    return ok;
}

bool updates_apply(const Update *updates, Py_ssize_t count, const UpdateKernel *kernel,
                   Py_ssize_t *applied) {
    bool ok = true;
    gil_keepers++; /* the copies to and from stand-ins would let other threads run */
    for (*applied = 0; ok && *applied < count;) {
        const Update *next = updates + *applied;
        ok = apply_batch(next, batch_size(next, count - *applied), kernel, applied);
    }
    gil_keepers--;
    return ok;
}
