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

ALWAYS_INLINE bool is_like(const Variable *x, const Outsider *outsider, bool runs_backward) {
    const Form *form = &outsider->form;
    if (!has_layout(x, form) || x->flags != form->flags || !Py_IS_TYPE(x, outsider->type) ||
        x->storage->shrunk || is_batched(x) || x->storage->inference != form->is_inference ||
        (x->grad_fn != NULL) != outsider->has_history ||
        (x->grad != NULL) != (outsider->grad != NONE))
        return false;
    if ((view_base(x) != NULL) != outsider->is_view ||
        (x->offset & outsider->offset_mask) != outsider->offset_bits ||
        variable_requires_grad(x) != outsider->requires_grad || view_history_is_stale(x))
        return false;
    return variable_retains_grad(x) == outsider->retains_grad &&
           !(runs_backward && has_gradient_hooks(x));
}

static bool match_outsiders(const Recording *recording, Variable *const *inputs,
                            Variable **values) {
    int32_t known = recording->input_count;
    for (int32_t i = 0; i < known; i++)
        values[i] = inputs[i];
    for (int32_t i = 0; i < known; i++) {
        const Outsider *outsider = &recording->outsiders[i];
        if (!is_like(values[i], outsider, recording->runs_backward))
            return false;
        if (outsider->grad == known)
            values[known++] = values[i]->grad;
        else if (outsider->grad != NONE && values[outsider->grad] != values[i]->grad)
            return false;
    }
    return true;
}

/* Returns whether they are all different objects. One that occurs twice finds itself locked. */
static bool hold_outsiders(Variable **values, int32_t count) {
    bool are_distinct = true;
    for (int32_t i = 0; i < count; i++) {
        for (int32_t j = 0; UNLIKELY(values[i]->layout_locks) && j < i; j++)
            are_distinct &= values[j] != values[i];
        variable_lock_fitting_layout(variable_ref(values[i]));
    }
    return are_distinct;
}

/* Any failure but a lack of memory is left to the plain function, which can say why. */
static bool separate_lazy_copies(const Recording *recording, Variable **values) {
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
    const Outsider *a = &recording->outsiders[i];
    for (int32_t j = 0; j < recording->outsider_count; j++) {
        const Outsider *b = &recording->outsiders[j];
        if (!(b->is_written || (a->is_written && b->is_used)) || j == i)
            continue;
        const bool did = do_overlap(a, a->recorded_address, b, b->recorded_address);
        if (do_overlap(a, bases[i], b, bases[j]) != did ||
            (values[i]->version == values[j]->version && a->counter != b->counter) ||
            (did && (uintptr_t)bases[i] - (uintptr_t)bases[j] !=
                        (uintptr_t)a->recorded_address - (uintptr_t)b->recorded_address))
            return false;
    }
    return true;
}

/* Only what has moved since the last replay needs a look. */
static bool can_write(Recording *recording, Variable **values, char *const *bases) {
    Outsider *all = recording->outsiders;
    for (int32_t i = 0; i < recording->outsider_count; i++) {
        if (all[i].is_written && UNLIKELY(values[i]->storage->shared))
            return false;
        const int32_t first = all[i].counter;
        if (first != i && all[first].writes && values[first]->version != values[i]->version)
            return false;
        if (all[i].is_used && all[i].checked_address != bases[i] &&
            !has_recorded_aliasing(recording, values, bases, i))
            return false;
    }
    for (int32_t i = 0; i < recording->outsider_count; i++)
        all[i].checked_address = bases[i];
    return true;
}

static bool read_settings(const Recording *recording, char **bases) {
    for (int32_t i = 0; i < recording->setting_count; i++) {
        Setting *setting = &recording->settings[i];
        PyObject *number = PyDict_GetItem(setting->dict, setting->key);
        if (!number || !(PyFloat_Check(number) || PyLong_CheckExact(number)))
            return false;
        if ((setting->value = PyFloat_AsDouble(number)) == -1 && PyErr_Occurred())
            return PyErr_Clear(), false;
        bases[i] = (char *)&setting->value;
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

/* After the tape has run. Old gradients go last, since freeing one can run Python code. */
static void take_effect(const Recording *recording, Variable **values) {
    Variable **made = values + recording->outsider_count;
    for (int32_t i = 0; recording->writes && i < recording->outsider_count; i++)
        values[i]->version->value += recording->outsiders[i].writes;
    for (int32_t i = 0; i < recording->insider_count; i++) {
        const Insider *insider = &recording->insiders[i];
        if (insider->is_view && !made[i]->grad_fn)
            made[i]->version_when_made = made[i]->version->value - insider->age;
        if (insider->grad != NONE)
            Py_XSETREF(made[i]->grad, variable_ref(values[insider->grad]));
    }
    if (recording->graph)
        note_saved_versions(recording, values);
    for (int32_t i = 0; recording->changes_grads && i < recording->outsider_count; i++) {
        const int32_t grad = recording->outsiders[i].new_grad;
        if (grad != recording->outsiders[i].grad)
            Py_XSETREF(values[i]->grad, grad == NONE ? NULL : variable_ref(values[grad]));
    }
}

/* The outsiders are held. *count grows with each value that is made and held. */
static int run(Recording *recording, Variable **values, int32_t *count, char **bases) {
    if (recording->writes && !separate_lazy_copies(recording, values))
        return PyErr_Occurred() ? REPLAY_FAILED : TENSORS_DIFFER;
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
    for (int32_t i = 0; i < *count; i++)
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
    if (!match_outsiders(recording, inputs, values))
        return TENSORS_DIFFER;
    int32_t count = recording->outsider_count;
    const int outcome =
        hold_outsiders(values, count) ? run(recording, values, &count, bases) : TENSORS_DIFFER;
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
