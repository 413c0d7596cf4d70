/* Finishing a recording: what the call has left behind becomes what a replay makes and changes. */
#include "transforms/recorder.h"

#include "dispatch/record.h"
#include "variable/c_stack.h"

/* The number of the value that x is, which becomes an insider if it is new. NONE on refusal. */
static int32_t value_for(Recorder *recorder, Variable *x);

static bool is_as_it_was(const Variable *x, const Outsider *outsider, const Before *before) {
    return x->storage == before->storage && x->version == before->counter &&
           x->offset == before->offset && has_layout(x, &outsider->form) &&
           (PyObject *)x->base == before->base && Py_IS_TYPE(x, outsider->type);
}

static bool finish_outsider(Recorder *recorder, int32_t value) {
    Recording *recording = recorder->recording;
    Outsider *outsider = &recording->outsiders[value];
    const Before *before = &recorder->before[value];
    const Variable *x = recorded_value(recorder, value);
    /* An outsider's source has its number, unless it has taken data that only seemed the same. */
    if (!is_as_it_was(x, outsider, before) || map_get(&recorder->source_of, x, x->storage) != value)
        return refuse(recorder, "it replaces the data or the shape of a tensor from outside");
    if (x->flags != outsider->form.flags || (PyObject *)x->grad_fn != before->grad_fn ||
        view_history_is_stale(x))
        return refuse(recorder, "it changes the history or requires_grad of a tensor from outside");
    if (count_hooks(x) != before->hook_count)
        return refuse(recorder, "it changes the hooks of a tensor from outside");
    if (recording->runs_backward && has_gradient_hooks(x))
        return refuse(recorder, "it runs a backward pass while a tensor from outside has hooks");
    outsider->writes = outsider->counter == value ? x->version->value - before->version : 0;
    /* A pass does not add in place to a gradient that lies in one of its own arguments. */
    outsider->is_used |= recording->runs_backward && outsider->requires_grad;
    outsider->recorded_address = variable_read(x);
    outsider->new_grad = x->grad ? value_for(recorder, x->grad) : NONE;
    recording->writes |= outsider->is_written || outsider->writes;
    recording->changes_grads |= outsider->new_grad != outsider->grad;
    return recorder->is_listening;
}

static int32_t add_insider(Recorder *recorder, Variable *x, Insider insider) {
    Recording *recording = recorder->recording;
    const int32_t value = recording->outsider_count + recording->insider_count;
    const Variable *source =
        insider.source == NONE ? NULL : recorded_value(recorder, insider.source);
    insider.counter = source && source->version == x->version
                          ? insider.source
                          : map_get(&recorder->value_of, x->version, NULL);
    insider.counter = insider.counter == NONE ? value : insider.counter;
    if (!source && insider.counter != value)
        return refuse(recorder, "it returns a tensor whose data has been replaced"), NONE;
    insider.version = x->version->value;
    insider.age = x->version->value - x->version_when_made;
    insider.offset = source && x->numel ? x->offset * dtype_size(x->dtype) -
                                              source->offset * dtype_size(source->dtype)
                                        : 0;
    int64_t strides[MAX_DIMS];
    contiguous_strides(shape_of(x), strides);
    insider.is_row_major = memcmp(strides, strides_of(x), x->ndim * sizeof *strides) == 0;
    insider.grad = NONE;
    if (!describe_form(recorder, x, &insider.form) ||
        !allocated(recorder,
                   reserve_next(&recorder->insiders, recording->insider_count, sizeof insider) &&
                       map_set(&recorder->value_of, x, NULL, value) &&
                       map_set(&recorder->value_of, x->version, NULL, insider.counter) &&
                       PyList_Append(recorder->values, (PyObject *)x) == 0))
        return NONE;
    recorder->insiders[recording->insider_count++] = insider;
    return value;
}

int32_t add_storage_owner(Recorder *recorder, Variable *x) {
    return add_insider(recorder, x, (Insider){.source = NONE});
}

/* A buffer that a result lies in becomes an output. It belongs to the first Variable that covers
 * it, or else to a vector that is made for the purpose. */
static int32_t make_output(Recorder *recorder, Variable *x, int32_t on_tape) {
    const int64_t count = x->storage->memory.nbytes / dtype_size(x->dtype);
    Variable *owner =
        variable_covers_storage(x) && x->offset == 0
            ? variable_ref(x)
            : variable_adopt(storage_retain(x->storage), x->dtype, (Shape){1, &count}, NULL, 0);
    const int32_t value = allocated(recorder, owner) ? add_storage_owner(recorder, owner) : NONE;
    Py_XDECREF(owner);
    Buffer *buffer = &recorder->recording->tape->buffers[on_tape];
    buffer->kind = BUFFER_OUTPUT;
    return buffer->slot = value;
}

static int32_t add_new_value(Recorder *recorder, Variable *x) {
    if (!Py_IS_TYPE(x, &VariableType) || x->hooks || (x->dict && PyDict_GET_SIZE(x->dict)) ||
        x->flags & IS_NUMBER || x->storage->shrunk)
        return refuse(recorder, "it returns a tensor that has a subclass, attributes or hooks"),
               NONE;
    if (is_batched(x))
        return refuse(recorder, "it lets a batched tensor out of vmap"), NONE;
    if (!refresh_history(x))
        return refuse(recorder, "it returns a view whose history is lost"), NONE;
    Source *source = source_with_contents(recorder, x);
    if (!source)
        return NONE;
    Variable *base = view_base(x);
    if (base) {
        /* A view of an input that is itself a view has that one's base. */
        const bool is_of_input = source->value != NONE &&
                                 source->value < recorder->recording->outsider_count &&
                                 recorded_value(recorder, source->value)->base == base;
        const int32_t viewed = is_of_input ? source->value : value_for(recorder, base);
        return viewed == NONE
                   ? NONE
                   : add_insider(recorder, x, (Insider){.source = viewed, .is_view = true});
    }
    if (source->value == NONE &&
        (source->value = make_output(recorder, x, source->on_tape)) == NONE)
        return NONE;
    return recorded_value(recorder, source->value) == x
               ? source->value
               : add_insider(recorder, x, (Insider){.source = source->value});
}

static int32_t value_for(Recorder *recorder, Variable *x) {
    int32_t value = map_get(&recorder->value_of, x, NULL);
    if (value != NONE || !allocated(recorder, check_c_stack()))
        return value;
    Py_INCREF(x); /* allocating can run Python code */
    if ((value = add_new_value(recorder, x)) != NONE && x->grad) {
        const int32_t grad = value_for(recorder, x->grad);
        recorder->insiders[value - recorder->recording->outsider_count].grad = grad;
    }
    Py_DECREF(x);
    return recorder->is_listening ? value : NONE;
}

static bool finish_results(Recorder *recorder, Variable *const *results, Py_ssize_t count) {
    Recording *recording = recorder->recording;
    recording->results = tape_allocate(recording->tape, (count + 1) * sizeof(int32_t));
    if (!allocated(recorder, recording->results && count < INT32_MAX))
        return false;
    recording->result_count = (int32_t)count;
    for (Py_ssize_t i = 0; i < count && recorder->is_listening; i++)
        recording->results[i] = results[i] ? value_for(recorder, results[i]) : NONE;
    return recorder->is_listening;
}

static bool has_aliases(const Recording *recording) {
    const Outsider *all = recording->outsiders, *end = all + recording->outsider_count;
    for (const Outsider *a = all; a < end; a++)
        for (const Outsider *b = all; a->is_written && b < end; b++)
            if (b != a && b->is_used && do_overlap(a, a->recorded_address, b, b->recorded_address))
                return true;
    return false;
}

static bool finish_tape(Recorder *recorder) {
    Recording *recording = recorder->recording;
    const int32_t value_count = recording->outsider_count + recording->insider_count;
    for (int32_t i = 0; i < recording->setting_count; i++)
        recording->tape->buffers[recorder->settings[i].buffer].slot = value_count + i;
    recording->tape->has_aliases = has_aliases(recording);
    recording->insiders =
        keep_bytes(recorder, recorder->insiders, recording->insider_count * sizeof(Insider));
    recording->settings =
        keep_bytes(recorder, recorder->settings, recording->setting_count * sizeof(Setting));
    return recorder->is_listening && allocated(recorder, tape_finish(recording->tape));
}

Recording *recorder_finish(Recorder *recorder, Variable *const *results, Py_ssize_t count) {
    if (!recorder->has_started || recorder->is_running)
        refuse(recorder, "it has not run to its end");
    if (!recorder->is_listening)
        return NULL;
    /* Nothing may change what is being described. */
    recorder->is_running = true;
    const bool was_collecting = PyGC_Disable();
    bool ok = finish_results(recorder, results, count);
    for (int32_t i = 0; ok && i < recorder->recording->outsider_count; i++)
        ok = finish_outsider(recorder, i);
    ok = ok && record_graph(recorder) && finish_tape(recorder);
    if (was_collecting)
        PyGC_Enable();
    recorder->is_listening = recorder->is_running = false;
    if (!ok) {
        PyErr_Clear(); /* the call itself has succeeded */
        return NULL;
    }
    recorder->recording->is_finished = true;
    return (Recording *)Py_NewRef(recorder->recording);
}
