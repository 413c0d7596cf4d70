/* Replaying a recording. Whatever can fail comes first, and nothing outside changes before the
 * tape has passed its last guard. */
#include "transforms/recording.h"

#include "autograd/watch.h"
#include "dispatch/vmap.h"
#include "transforms/graph_template.h"
#include "variable/c_stack.h"
#include "variable/overrides.h"

#define VALUES_ON_STACK 128

bool is_any_mode_on(void) {
    return UNLIKELY(active_modes) &&
           (current_mode || in_vmap() || anomaly_mode.enabled || has_saved_value_hooks() ||
            visible_level || function_modes || default_device);
}

/* Binding the outsiders. */

static OUT_OF_LINE bool has_like_links(const Variable *x, const Outsider *outsider) {
    return (x->grad_fn != NULL) == outsider->has_history &&
           (view_base(x) != NULL) == outsider->is_view &&
           variable_requires_grad(x) == outsider->requires_grad && !view_history_is_stale(x) &&
           variable_retains_grad(x) == outsider->retains_grad;
}

/* Most have no history, base or hooks, and then their flags tell the rest. */
ALWAYS_INLINE bool is_like(const Variable *x, const Outsider *outsider, bool runs_backward) {
    const Form *form = &outsider->form;
    if (UNLIKELY(!has_layout(x, form) || x->flags != form->flags ||
                 !Py_IS_TYPE(x, outsider->type) || x->storage->shrunk || is_batched(x) ||
                 x->storage->inference != form->is_inference ||
                 (x->offset & outsider->offset_mask) != outsider->offset_bits))
        return false;
    if (LIKELY(!((uintptr_t)x->grad_fn | (uintptr_t)x->base | (uintptr_t)x->hooks)))
        return outsider->is_plain && !(node_has_hooks(x->accumulator) && runs_backward);
    return has_like_links(x, outsider) && !(runs_backward && has_gradient_hooks(x));
}

static OUT_OF_LINE bool is_among(const Variable *x, Variable **values, int32_t count) {
    while (count > 0 && values[count - 1] != x)
        count--;
    return count > 0;
}

/* Holds each outsider that matches, and counts it in *held. One that occurs twice finds itself
 * locked. */
static bool hold_outsiders(const Recording *recording, Variable *const *inputs, Variable **values,
                           int32_t *held, bool *writes_to_lazy_copy) {
    const Outsider *outsider = recording->outsiders;
    const int32_t input_count = recording->input_count;
    const bool runs_backward = recording->runs_backward;
    int32_t i = 0, known = input_count;
    for (; i < known; i++, outsider++) {
        Variable *x = i < input_count ? inputs[i] : values[i];
        const int32_t grad = outsider->grad;
        if (!is_like(x, outsider, runs_backward) ||
            (UNLIKELY(x->layout_locks) && is_among(x, values, i)))
            break;
        if (grad == known) { /* a gradient that is new here is the next outsider */
            if (!x->grad)
                break;
            values[known++] = x->grad;
        } else if (x->grad !=
                   (grad == NONE ? NULL : (grad < input_count ? inputs : values)[grad])) {
            break;
        }
        if (UNLIKELY(x->storage->shared))
            *writes_to_lazy_copy |= outsider->is_written;
        Py_INCREF(x);
        variable_lock_fitting_layout(values[i] = x);
    }
    *held = i;
    return i == known;
}

/* Any failure but a lack of memory is left to the plain function, which can say why. */
static OUT_OF_LINE bool separate_lazy_copies(const Recording *recording, Variable **values) {
    for (int32_t i = 0; i < recording->outsider_count; i++) {
        if (recording->outsiders[i].is_written && UNLIKELY(values[i]->storage->shared) &&
            !storage_materialize(values[i]->storage, KEEP_CONTENTS)) {
            if (!PyErr_ExceptionMatches(PyExc_MemoryError))
                PyErr_Clear();
            return false;
        }
    }
    return true;
}

/* Wherever a write could be seen through another outsider, the two must lie as they did. */
static bool has_recorded_aliasing(const Recording *recording, Variable **values, char *const *bases,
                                  int32_t i) {
    const Outsider *a = &recording->outsiders[i], *b = recording->outsiders;
    const bool has_aliases = recording->tape->has_aliases;
    const VersionCounter *counter = values[i]->version;
    for (int32_t j = 0; j < recording->outsider_count; j++, b++) {
        const bool does = do_overlap(a, bases[i], b, bases[j]);
        const bool shares_counter = values[j]->version == counter;
        if (LIKELY(!(does | shares_counter | has_aliases)) || j == i ||
            !(b->is_written || (a->is_written && b->is_used)))
            continue;
        const bool did = do_overlap(a, a->recorded_address, b, b->recorded_address);
        if (does != did || (shares_counter && a->counter != b->counter) ||
            (did && (uintptr_t)bases[i] - (uintptr_t)bases[j] !=
                        (uintptr_t)a->recorded_address - (uintptr_t)b->recorded_address))
            return false;
    }
    return true;
}

/* Only what has moved since the last replay needs a look. Each address is noted as it passes, so
 * after a failure all must be looked at again. */
static bool can_write(Recording *recording, Variable **values, char *const *bases) {
    Outsider *all = recording->outsiders;
    const int32_t count = recording->outsider_count;
    int32_t i = 0;
    for (; i < count; i++) {
        const int32_t first = all[i].counter;
        if ((UNLIKELY(values[i]->storage->shared) && all[i].is_written) ||
            (UNLIKELY(first != i) && all[first].writes &&
             values[first]->version != values[i]->version))
            break;
        if (LIKELY(all[i].checked_address == bases[i]) || !all[i].is_used)
            continue;
        if (!has_recorded_aliasing(recording, values, bases, i))
            break;
        all[i].checked_address = bases[i];
    }
    for (int32_t j = 0; UNLIKELY(i < count) && j < count; j++)
        all[j].checked_address = NULL;
    return i == count;
}

bool read_setting(Setting *setting) {
    PyObject *number = PyDict_GetItem(setting->dict, setting->key);
    if (number && UNLIKELY(setting->item != NONE))
        number = PyTuple_CheckExact(number) && PyTuple_GET_SIZE(number) == 2
                     ? PyTuple_GET_ITEM(number, setting->item)
                     : NULL;
    if (!number || !PyFloat_Check(number))
        return false;
    setting->value = PyFloat_AS_DOUBLE(number);
    return !setting->is_positive || setting->value > 0;
}

static bool read_settings(const Recording *recording, char **bases) {
    for (int32_t i = 0; i < recording->setting_count; i++) {
        if (!read_setting(&recording->settings[i]))
            return false;
        bases[i] = (char *)&recording->settings[i].value;
    }
    return true;
}

/* Making the insiders. */

static bool give_counter(Variable *x, VersionCounter *counter) {
    if (!counter)
        return PyErr_NoMemory();
    version_release(x->version);
    x->version = counter;
    return true;
}

static Variable *make_insider(const Insider *insider, int32_t value, Variable **values) {
    const Form *form = &insider->form;
    const int64_t *strides = insider->is_row_major ? NULL : form->dims + form->ndim;
    Variable *x, *source = insider->source == NONE ? NULL : values[insider->source];
    if (!source) {
        if (!(x = variable_new(form->dtype, DEVICE_CPU, form_shape(form), strides)))
            return NULL;
        x->storage->inference = form->is_inference;
    } else {
        const int64_t start = source->offset * dtype_size(source->dtype) + insider->offset;
        x = (insider->is_view ? view_retyped : variable_retyped)(
            source, form->dtype, form_shape(form), strides, start / dtype_size(form->dtype));
        if (!x || (insider->counter != insider->source &&
                   !give_counter(x, insider->counter == value
                                        ? version_new()
                                        : version_retain(values[insider->counter]->version)))) {
            Py_XDECREF(x);
            return NULL;
        }
    }
    x->flags = form->flags & ~OVERRIDES;
    if (insider->counter == value)
        x->version->value = insider->version;
    return x;
}

/* After the tape has run. The old gradients are among the values, so none is freed yet. */
static void take_effect(const Recording *recording, Variable **values) {
    const int32_t count = recording->outsider_count;
    Variable **made = values + count;
    const Outsider *outsider = recording->outsiders;
    for (int32_t i = 0, end = recording->writes || recording->changes_grads ? count : 0; i < end;
         i++, outsider++) {
        const int32_t grad = outsider->new_grad;
        values[i]->version->value += outsider->writes;
        if (grad != outsider->grad)
            Py_XSETREF(values[i]->grad, grad == NONE ? NULL : variable_ref(values[grad]));
    }
    for (int32_t i = 0; i < recording->insider_count; i++) {
        const Insider *insider = &recording->insiders[i];
        if (insider->is_view && !made[i]->grad_fn)
            made[i]->version_when_made = made[i]->version->value - insider->age;
        if (insider->grad != NONE)
            Py_XSETREF(made[i]->grad, variable_ref(values[insider->grad]));
    }
    if (recording->graph)
        note_saved_versions(recording, values);
}

/* The outsiders are held. *count grows with each value that is made and held. */
static int run(Recording *recording, Variable **values, int32_t *count, char **bases) {
    for (int32_t i = 0; i < recording->insider_count; i++, ++*count) {
        if (!(values[*count] = make_insider(&recording->insiders[i], *count, values)))
            return REPLAY_FAILED;
        variable_lock_fitting_layout(values[*count]);
    }
    if (recording->graph && !attach_graph(recording, values))
        return REPLAY_FAILED;
    /* From here on no Python code runs until the tape is done. */
    if (!read_settings(recording, bases + *count))
        return TENSORS_DIFFER;
    for (int32_t i = 0, end = *count; i < end; i++)
        bases[i] = (char *)variable_read(values[i]);
    if (recording->writes && !can_write(recording, values, bases))
        return TENSORS_DIFFER;
    const int32_t guard = tape_run(recording->tape, bases);
    if (guard != NO_GUARD)
        return guard;
    take_effect(recording, values);
    return REPLAYED;
}

static int replay_with(Recording *recording, Variable *const *inputs, Variable **results,
                       Variable **values, char **bases) {
    int32_t count;
    bool writes_to_lazy_copy = false;
    const bool is_ready = hold_outsiders(recording, inputs, values, &count, &writes_to_lazy_copy) &&
                          (!writes_to_lazy_copy || separate_lazy_copies(recording, values));
    const int outcome = is_ready           ? run(recording, values, &count, bases)
                        : PyErr_Occurred() ? REPLAY_FAILED
                                           : TENSORS_DIFFER;
    for (int32_t i = 0; outcome == REPLAYED && i < recording->result_count; i++)
        results[i] =
            recording->results[i] == NONE ? NULL : variable_ref(values[recording->results[i]]);
    for (int32_t i = 0; i < count; i++) {
        variable_unlock_layout(values[i]);
        Py_DECREF(values[i]);
    }
    return outcome;
}

int recording_replay(Recording *recording, Variable *const *inputs, Variable **results) {
    if (is_any_mode_on() || !recording->is_finished || recording->grad_mode_off != grad_mode_off ||
        recording->in_inference_mode != in_inference_mode() ||
        recording->default_dtype != default_dtype ||
        (recording->factorizes && !c_stack_has(LAPACK_STACK_BYTES)))
        return TENSORS_DIFFER;
    const size_t count =
        (size_t)recording->outsider_count + recording->insider_count + recording->setting_count;
    Variable *values_on_stack[VALUES_ON_STACK], **values = values_on_stack;
    char *bases_on_stack[VALUES_ON_STACK], **bases = bases_on_stack;
    if (count > VALUES_ON_STACK) {
        values = PyMem_New(Variable *, count);
        bases = PyMem_New(char *, count);
    }
    Py_INCREF(recording);
    const int outcome = values && bases ? replay_with(recording, inputs, results, values, bases)
                                        : (PyErr_NoMemory(), REPLAY_FAILED);
    Py_DECREF(recording);
    if (count > VALUES_ON_STACK) {
        PyMem_Free(values);
        PyMem_Free(bases);
    }
    return outcome;
}

bool recording_go_native(Recording *recording) {
    if (recording->is_finished && !recording->has_tried_native)
        recording->is_native = tape_go_native(recording->tape);
    recording->has_tried_native = true;
    return recording->is_native;
}
