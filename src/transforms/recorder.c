/* The recorder's part in a running call. finish.c has what follows it. */
#include "transforms/recorder.h"

#include "dispatch/apply.h"
#include "dispatch/copy.h"
#include "graph/node_extras.h"
#include "kernels/decompose.h"
#include "kernels/factorize.h"
#include "kernels/map_job.h"
#include "kernels/predicates.h"
#include "kernels/update.h"
#include "variable/frames.h"
#include "variable/generator_object.h"

#define MAX_STEPS 1000000
/* The most bytes that Python may read of one Variable, since every replay compares them. */
#define MAX_GUARDED_BYTES 4096

/* Reasons and their places. */

/* (what, filename, line), and the flag if it is not NULL, for the user's innermost frame. NULL on
 * failure, with the exception as it was before. No Python code runs. */
static PyObject *with_place(const char *what, PyObject *flag) {
    PyObject *type, *exception, *traceback;
    PyErr_Fetch(&type, &exception, &traceback);
    const bool was_collecting = PyGC_Disable();
    PyFrameObject *frame = (PyFrameObject *)Py_XNewRef((PyObject *)PyEval_GetFrame());
    while (frame && is_own_frame(frame))
        Py_SETREF(frame, PyFrame_GetBack(frame));
    PyCodeObject *code = frame ? PyFrame_GetCode(frame) : NULL;
    PyObject *place =
        Py_BuildValue(flag ? "(sOiO)" : "(sOi)", what, code ? code->co_filename : Py_None,
                      frame ? PyFrame_GetLineNumber(frame) : 0, flag);
    Py_XDECREF(code);
    Py_XDECREF(frame);
    if (was_collecting)
        PyGC_Enable();
    PyErr_Restore(type, exception, traceback);
    return place;
}

bool refuse(Recorder *recorder, const char *reason) {
    if (!recorder->is_listening)
        return false;
    recorder->is_listening = false;
    recorder->refusal = with_place(reason, NULL);
    return false;
}

void *keep_bytes(Recorder *recorder, const void *bytes, size_t nbytes) {
    void *copy = tape_allocate(recorder->recording->tape, nbytes ? nbytes : 1);
    if (allocated(recorder, copy) && nbytes)
        memcpy(copy, bytes, nbytes);
    return copy;
}

/* Consumes the item, which may be NULL. */
static bool append_quietly(Recorder *recorder, PyObject *list, PyObject *item) {
    PyObject *type, *exception, *traceback;
    PyErr_Fetch(&type, &exception, &traceback);
    const bool appended = item && PyList_Append(list, item) == 0;
    Py_XDECREF(item);
    PyErr_Restore(type, exception, traceback);
    return allocated(recorder, appended);
}

bool keep_object(Recorder *recorder, void *object) {
    return append_quietly(recorder, recorder->recording->references, Py_NewRef(object));
}

bool describe_form(Recorder *recorder, const Variable *x, Form *form) {
    *form = (Form){x->dtype, x->ndim, x->flags, x->storage->inference,
                   keep_bytes(recorder, x->sizes, 2 * x->ndim * sizeof *x->sizes)};
    return form->dims != NULL;
}

/* Buffers. */

static int64_t first_byte(const Variable *x) {
    return x->offset * dtype_size(x->dtype);
}

static bool add_source(Recorder *recorder, const Variable *x, Source source) {
    if (!allocated(recorder,
                   reserve_next(&recorder->sources, recorder->source_count, sizeof source) &&
                       map_set(&recorder->source_of, x, x->storage, recorder->source_count)))
        return false;
    recorder->sources[recorder->source_count++] = source;
    return true;
}

static bool lies_within(const Variable *x, const Source *source) {
    return !x->numel || (first_byte(x) >= source->origin &&
                         first_byte(x) + variable_span_bytes(x) <= source->origin + source->nbytes);
}

/* The recorder hears nothing of other threads, or of what comes before and after the call. So it
 * checks here that a replay would stay within its buffers. */
static Source *source_for(Recorder *recorder, const Variable *x) {
    const int32_t number = map_get(&recorder->source_of, x, x->storage);
    Source *source = number == NONE ? NULL : &recorder->sources[number];
    if (source && x->device == DEVICE_CPU && lies_within(x, source) &&
        (number < recorder->before_count ||
         (size_t)source->nbytes == storage_total_bytes(x->storage)))
        return source;
    refuse(recorder, "it uses a tensor that comes from outside by a way that cannot be followed");
    return NULL;
}

static int32_t add_buffer(Recorder *recorder, Buffer buffer) {
    const int32_t number = tape_add_buffer(recorder->recording->tape, buffer);
    return allocated(recorder, number >= 0) ? number : NONE;
}

static int32_t add_constant(Recorder *recorder, const char *bytes, int64_t nbytes) {
    const char *copy = keep_bytes(recorder, bytes, nbytes);
    return copy ? add_buffer(recorder, (Buffer){BUFFER_CONSTANT, .nbytes = nbytes, .data = copy})
                : NONE;
}

static bool add_step(Recorder *recorder, Step step) {
    Tape *tape = recorder->recording->tape;
    return tape->step_count < MAX_STEPS ? allocated(recorder, tape_add_step(tape, step))
                                        : refuse(recorder, "it runs over a million kernels");
}

/* The host has written x's storage by itself, as tensor([...]) does. */
static bool add_first_contents(Recorder *recorder, int32_t buffer, const Variable *x) {
    const int64_t nbytes = x->storage->memory.nbytes;
    const MapJob job = {cast_kernel(x->dtype, x->dtype), .out_dtype = x->dtype,
                        .in_dtypes = {x->dtype}, .axis_count = 1,
                        .axes = {{nbytes / dtype_size(x->dtype), {1, 1}}}};
    const Use uses[] = {{USE_FILL, x->dtype, buffer, offsetof(MapJob, out), .end = nbytes},
                        {USE_READ, x->dtype,
                         add_constant(recorder, storage_read(x->storage), nbytes),
                         offsetof(MapJob, in), .end = nbytes}};
    const Step step = {&kernel_map,
                       x->dtype,
                       keep_bytes(recorder, &job, kernel_map.used_size(&job)),
                       keep_bytes(recorder, uses, sizeof uses),
                       COUNT_OF(uses),
                       NO_GUARD};
    return recorder->is_listening && add_step(recorder, step);
}

static Source *source_on_tape(Recorder *recorder, const Variable *x, bool needs_contents) {
    Source *source = source_for(recorder, x);
    if (!source || source->on_tape != NONE)
        return source;
    const bool is_input = source->value != NONE;
    source->on_tape = add_buffer(recorder, (Buffer){is_input ? BUFFER_INPUT : BUFFER_TEMPORARY,
                                                    source->value, .nbytes = source->nbytes});
    const bool is_ready = source->on_tape != NONE &&
                          (is_input || !needs_contents || !source->nbytes || source->is_blank ||
                           add_first_contents(recorder, source->on_tape, x));
    return is_ready ? source : NULL;
}

Source *source_with_contents(Recorder *recorder, const Variable *x) {
    return source_on_tape(recorder, x, true);
}

/* Its cell is overwritten once nobody uses it, so the tape has the value and not the Variable. */
static int32_t buffer_of_number(Recorder *recorder, const Variable *number) {
    uintptr_t bits = 0;
    memcpy(&bits, variable_read(number), smaller(sizeof bits, dtype_size(number->dtype)));
    const void *key = (const void *)~bits, *witness = dtype_name(number->dtype);
    const bool has_key = key && dtype_size(number->dtype) <= (int64_t)sizeof bits;
    int32_t buffer = has_key ? map_get(&recorder->numbers, key, witness) : NONE;
    if (buffer != NONE)
        return buffer;
    buffer = add_constant(recorder, variable_read(number), dtype_size(number->dtype));
    return !has_key || allocated(recorder, map_set(&recorder->numbers, key, witness, buffer))
               ? buffer
               : NONE;
}

/* Launches. */

static bool describe_use(Recorder *recorder, const Access *access, Use *use) {
    const Variable *x = access->variable;
    if (access->kind == WORKSPACE) {
        *use = (Use){USE_WORKSPACE, DTYPE_UINT8, .end = access->offset};
        use->buffer = add_buffer(recorder, (Buffer){BUFFER_TEMPORARY, .nbytes = access->offset});
        return use->buffer != NONE;
    }
    const UseKind kind = access->kind == READ     ? USE_READ
                         : access->kind == UPDATE ? USE_UPDATE
                                                  : USE_FILL;
    if (x->flags & IS_NUMBER && kind == USE_READ) {
        *use = (Use){kind, x->dtype, buffer_of_number(recorder, x), .end = dtype_size(x->dtype)};
        return use->buffer != NONE;
    }
    const Source *source = source_on_tape(recorder, x, kind != USE_FILL);
    if (!source)
        return false;
    const int64_t begin = x->numel ? first_byte(x) - source->origin : 0;
    const int64_t other_samples = storage_total_bytes(x->storage) - x->storage->memory.nbytes;
    *use = (Use){kind,
                 x->dtype,
                 source->on_tape,
                 0,
                 x->numel ? begin + access->offset * dtype_size(x->dtype) : 0,
                 begin,
                 begin + (x->numel ? variable_span_bytes(x) + other_samples : 0)};
    if (source->value != NONE) {
        Outsider *outsider = &recorder->recording->outsiders[source->value];
        outsider->is_used = true;
        outsider->is_written |= kind != USE_READ;
    }
    return true;
}

#define MOST_OPTION_USES 4

/* A token is one more than the number of the buffer. */
static void add_option_use(Step *step, int32_t token, uint32_t field) {
    if (token)
        step->uses[step->use_count++] =
            (Use){USE_VALUE, DTYPE_FLOAT64, token - 1, field, .end = sizeof(double)};
}

static void add_option_uses(Step *step, const UpdateOptions *options) {
    const int32_t betas = options->betas_token;
    add_option_use(step, options->rate_token, offsetof(UpdateJob, options.lr));
    add_option_use(step, options->momentum_token, offsetof(UpdateJob, options.momentum));
    add_option_use(step, betas, offsetof(UpdateJob, options.beta1));
    add_option_use(step, betas ? betas + 1 : 0, offsetof(UpdateJob, options.beta2));
}

static bool describe_uses(Recorder *recorder, const Launch *call, Step *step) {
    const bool is_update = call->kernel == &kernel_update;
    step->uses =
        tape_allocate(recorder->recording->tape,
                      (call->access_count + (is_update ? MOST_OPTION_USES : 1)) * sizeof(Use));
    if (!allocated(recorder, step->uses))
        return false;
    for (const Access *access = call->accesses; access < call->accesses + call->access_count;
         access++) {
        if (access->kind == WORKSPACE ? access->offset == 0 : !access->variable)
            continue;
        const size_t field = (uintptr_t)access->pointer - (uintptr_t)call->job;
        assert(field < call->kernel->job_size);
        if (!describe_use(recorder, access, &step->uses[step->use_count]))
            return false;
        step->uses[step->use_count++].field = (uint32_t)field;
    }
    if (is_update)
        add_option_uses(step, &((const UpdateJob *)call->job)->options);
    return true;
}

static void *copy_job(Recorder *recorder, const Launch *call) {
    const Kernel *kernel = call->kernel;
    char *job = keep_bytes(recorder, call->job,
                           kernel->used_size ? kernel->used_size(call->job) : kernel->job_size);
    for (int i = 0; job && i < kernel->strided_count; i++) {
        Input *operand = (Input *)(job + kernel->strided[i]);
        const size_t nbytes = operand->shape.ndim * sizeof(int64_t);
        operand->shape.sizes = keep_bytes(recorder, operand->shape.sizes, nbytes);
        if (operand->strides)
            operand->strides = keep_bytes(recorder, operand->strides, nbytes);
    }
    return recorder->is_listening ? job : NULL;
}

static bool is_known_stream(const Recorder *recorder, const RandomState *stream) {
    for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(recorder->generators); i++)
        if (stream == &((Generator *)PyTuple_GET_ITEM(recorder->generators, i))->state)
            return true;
    return stream == &default_generators[DEVICE_CPU]->state;
}

static bool can_repeat(Recorder *recorder, const Launch *call) {
    if (call->device != DEVICE_CPU)
        return refuse(recorder, "it computes on another device than the CPU");
    if (!call->kernel->job_size)
        return refuse(recorder, "it has NumPy compute a product or a factorization");
    return !stream_in(call) || is_known_stream(recorder, stream_in(call)) ||
           refuse(recorder, "it draws from a Generator that it has made");
}

static Recorder *listener(void) {
    Recorder *recorder = (Recorder *)((char *)current_mode - offsetof(Recorder, mode));
    return recorder->is_listening ? recorder : NULL;
}

static bool launch_and_record(Recorder *recorder, const Launch *call) {
    Step step = {call->kernel, call->dtype, .guard = NO_GUARD, .random = stream_in(call)};
    PyObject *for_python = recorder->reads_for_python ? Py_True : Py_False;
    describe_uses(recorder, call, &step);
    if (!launch_plain(call))
        return refuse(recorder, "a kernel failed");
    if (!recorder->is_listening || !(step.job = copy_job(recorder, call)))
        return true;
    recorder->recording->factorizes |=
        call->kernel == &kernel_decompose || call->kernel == &kernel_factorize;
    if (call->outcome) {
        PyObject *guards = recorder->recording->guards;
        step.outcome = *call->outcome;
        step.guard = (int32_t)PyList_GET_SIZE(guards);
        if (!append_quietly(recorder, guards, with_place(call->kernel->name, for_python)))
            return true;
    }
    add_step(recorder, step);
    return true;
}

static bool on_launch(const Launch *call) {
    Recorder *recorder = listener();
    if (!recorder || !can_repeat(recorder, call))
        return launch_plain(call);
    Py_INCREF(recorder); /* a launch can run Python code, which could stop it */
    const bool ok = launch_and_record(recorder, call);
    Py_DECREF(recorder);
    return ok;
}

/* The other events. */

static void note_wider_view(Recorder *recorder, const Source *source, const Variable *x) {
    const int64_t size = dtype_size(x->dtype);
    if (source->value != NONE) {
        Outsider *outsider = &recorder->recording->outsiders[source->value];
        outsider->offset_mask |= (size - 1) / dtype_size(outsider->form.dtype);
        outsider->offset_bits = recorder->before[source->value].offset & outsider->offset_mask;
    } else if (source->nbytes % size) {
        refuse(recorder, "it views memory in a dtype of which that holds no whole number");
    }
}

static void on_made(const Variable *x, const Variable *original) {
    Recorder *recorder = listener();
    if (!recorder)
        return;
    if (x->device != DEVICE_CPU) {
        refuse(recorder, "it computes on another device than the CPU");
    } else if (x == original) {
        add_source(recorder, x, (Source){NONE, NONE, .nbytes = x->storage->memory.nbytes});
    } else if (original && original->flags & IS_NUMBER) {
        if (add_source(recorder, x, (Source){NONE, NONE, .nbytes = x->storage->memory.nbytes}))
            source_with_contents(recorder, x);
    } else {
        const int32_t number =
            original ? map_get(&recorder->source_of, original, x->storage) : NONE;
        if (number != NONE && !lies_within(x, &recorder->sources[number]))
            refuse(recorder, "it views memory outside a tensor's own elements");
        if (number != NONE && dtype_size(x->dtype) > dtype_size(original->dtype))
            note_wider_view(recorder, &recorder->sources[number], x);
        allocated(recorder, map_set(&recorder->source_of, x, x->storage, number));
    }
}

/* All the aliases of x have one Source, so they follow. */
static void on_moved(const Variable *x, const Variable *donor) {
    Recorder *recorder = listener();
    Source *source = recorder ? source_for(recorder, x) : NULL;
    const Source *next = source ? source_for(recorder, donor) : NULL;
    if (next)
        *source = *next;
}

static void on_blank(const Variable *x) {
    Recorder *recorder = listener();
    Source *source = recorder ? source_for(recorder, x) : NULL;
    if (source)
        source->is_blank = true;
}

static void on_read(const Variable *x, bool only_truth) {
    Recorder *recorder = listener();
    if (!recorder || x->numel == 0 || x->flags & IS_NUMBER)
        return;
    MatchJob job = {.nbytes = variable_span_bytes(x)};
    if (x->device != DEVICE_CPU || job.nbytes > MAX_GUARDED_BYTES) {
        refuse(recorder, "Python reads the elements of a large tensor, or of one on a device");
        return;
    }
    if (!only_truth && !(job.expected = keep_bytes(recorder, variable_read(x), job.nbytes)))
        return;
    int64_t outcome;
    recorder->reads_for_python = !only_truth;
    on_launch(&(Launch){only_truth ? &kernel_truth : &kernel_match, DEVICE_CPU, x->dtype, &job,
                        ACCESSES(reads(x, &job.values)), .outcome = &outcome});
    recorder->reads_for_python = false;
}

static bool is_free_option(const Recorder *recorder, PyObject *group, PyObject *key) {
    PyObject *options = recorder->free_options;
    for (Py_ssize_t i = 0; options && i + 1 < PyTuple_GET_SIZE(options); i += 2) {
        PyObject *name = PyTuple_GET_ITEM(options, i + 1);
        if (group == PyTuple_GET_ITEM(options, i) && PyUnicode_Check(name) &&
            PyUnicode_Compare(name, key) == 0)
            return true;
    }
    return false;
}

/* These two return the buffer that will hold the number, or NONE. */

static int32_t add_setting(Recorder *recorder, Setting setting) {
    Recording *recording = recorder->recording;
    if (!PyDict_CheckExact(setting.dict) || !read_setting(&setting))
        return refuse(recorder, "an optimizer's group is no dict, or an option no number"), NONE;
    if (!allocated(recorder,
                   reserve_next(&recorder->settings, recording->setting_count, sizeof setting)) ||
        !keep_object(recorder, setting.dict) || !keep_object(recorder, setting.key))
        return NONE;
    setting.buffer = add_buffer(recorder, (Buffer){BUFFER_INPUT, .nbytes = sizeof(double)});
    return (recorder->settings[recording->setting_count++] = setting).buffer;
}

static int32_t add_rate_variable(Recorder *recorder, Variable *rate) {
    if (!Py_IS_TYPE(rate, &VariableType) || rate->numel != 1 || !dtype_is_float(rate->dtype) ||
        !source_for(recorder, rate) || rate->storage->shrunk || is_batched(rate))
        return NONE;
    Py_INCREF(recorder); /* allocating can run Python code */
    variable_lock_fitting_layout(variable_ref(rate));
    Variable *wide = variable_new(DTYPE_FLOAT64, DEVICE_CPU, shape_of(rate), NULL);
    if (!allocated(recorder, wide && copy_into(wide, rate)))
        PyErr_Clear();
    const Source *source = recorder->is_listening ? source_with_contents(recorder, wide) : NULL;
    const int32_t buffer = source ? source->on_tape : NONE;
    Py_XDECREF(wide);
    variable_unlock_layout(rate);
    Py_DECREF(rate);
    Py_DECREF(recorder);
    return buffer;
}

/* The token is one more than the number of the buffer. Any other option is a constant: the function
 * may have set it itself, so the dict need not hold it when a replay starts. */
static int32_t on_rate(PyObject *group, PyObject *key) {
    Recorder *recorder = listener();
    PyObject *value = recorder && PyDict_CheckExact(group) ? PyDict_GetItem(group, key) : NULL;
    if (value && is_variable(value))
        return add_rate_variable(recorder, (Variable *)value) + 1;
    if (!recorder || !is_free_option(recorder, group, key))
        return 0;
    const bool is_pair = value && PyTuple_Check(value);
    const Setting setting = {group, key, is_pair ? 0 : NONE,
                             PyUnicode_CompareWithASCIIString(key, "momentum") == 0};
    const int32_t buffer = add_setting(recorder, setting);
    return is_pair && add_setting(recorder, (Setting){group, key, 1}) == NONE ? 0 : buffer + 1;
}

static bool is_outside(const Recorder *recorder, const Node *node) {
    const Variable *leaf = node_leaf(node);
    if (!leaf)
        return node->sequence <= recorder->last_older_node;
    const int32_t number = map_get(&recorder->source_of, leaf, leaf->storage);
    return number == NONE || map_get(&recorder->value_of, leaf, NULL) != NONE;
}

/* What lies behind an input with a history is not guarded. So in another call a path to an outside
 * target could lead through it, unless it is that target itself. */
static void on_backward(const void *wanted, Py_ssize_t count) {
    Recorder *recorder = listener();
    if (!recorder)
        return;
    const Edge *targets = wanted;
    recorder->recording->runs_backward = true;
    for (Py_ssize_t t = 0; t < count; t++)
        for (int32_t i = 0; i < recorder->before_count && is_outside(recorder, targets[t].node);
             i++)
            if (recorder->before[i].grad_fn &&
                recorder->before[i].grad_fn != (PyObject *)targets[t].node)
                refuse(recorder, "it differentiates while an input has a history of its own");
}

static void on_node(Node *node) {
    Recorder *recorder = listener();
    if (recorder && node_leaf(node))
        source_for(recorder, node_leaf(node));
    else if (recorder && is_outside(recorder, node))
        refuse(recorder, "it reaches into a graph that was made outside it");
}

static void on_escape(const char *what) {
    Recorder *recorder = listener();
    char reason[160];
    snprintf(reason, sizeof reason, "it uses %s", what);
    if (recorder)
        refuse(recorder, reason);
}

/* Beginning and ending. */

static int32_t add_outsider(Recorder *recorder, Variable *x) {
    int32_t value = map_get(&recorder->value_of, x, NULL);
    if (value != NONE)
        return value;
    value = (int32_t)PyList_GET_SIZE(recorder->values);
    return allocated(recorder, map_set(&recorder->value_of, x, NULL, value)) &&
                   append_quietly(recorder, recorder->values, Py_NewRef(x))
               ? value
               : NONE;
}

Py_ssize_t count_hooks(const Variable *x) {
    const VariableHooks *hooks = x->hooks ? x->hooks : &(VariableHooks){0};
    return hooks->retains_grad +
           (hooks->on_gradient ? 1 + PyDict_GET_SIZE(hooks->on_gradient) : 0) +
           (hooks->post_accumulate ? 1 + PyDict_GET_SIZE(hooks->post_accumulate) : 0);
}

static bool describe_outsider(Recorder *recorder, int32_t value) {
    Variable *x = recorded_value(recorder, value);
    Outsider *outsider = &recorder->recording->outsiders[value];
    if (x->device != DEVICE_CPU)
        return refuse(recorder, "it can reach a tensor on another device than the CPU");
    if (is_batched(x))
        return refuse(recorder, "it can reach a tensor that vmap has batched");
    if (x->storage->shrunk || x->flags & IS_NUMBER || view_history_is_stale(x))
        return refuse(recorder, "an input's storage or base has changed since it was made");
    const int32_t sharer = map_get(&recorder->value_of, x->version, NULL);
    *outsider = (Outsider){.type = Py_TYPE(x),
                           .requires_grad = variable_requires_grad(x),
                           .has_history = x->grad_fn != NULL,
                           .is_view = view_base(x),
                           .retains_grad = variable_retains_grad(x),
                           .counter = sharer == NONE ? value : sharer,
                           .grad = x->grad ? map_get(&recorder->value_of, x->grad, NULL) : NONE,
                           .nbytes = x->numel ? variable_span_bytes(x) : 0};
    outsider->is_plain = !outsider->has_history && !outsider->is_view && !outsider->retains_grad &&
                         outsider->requires_grad == !!(x->flags & REQUIRES_GRAD);
    recorder->before[recorder->before_count++] =
        (Before){x->storage,         x->version,     x->version->value,
                 x->offset,          count_hooks(x), Py_XNewRef(x->grad_fn),
                 Py_XNewRef(x->base)};
    return describe_form(recorder, x, &outsider->form) && keep_object(recorder, outsider->type) &&
           allocated(recorder, map_set(&recorder->value_of, x->version, NULL, outsider->counter)) &&
           add_source(recorder, x, (Source){NONE, value, first_byte(x), outsider->nbytes});
}

static bool describe_outsiders(Recorder *recorder, Variable *const *inputs, int32_t count) {
    Recording *recording = recorder->recording;
    for (int32_t i = 0; i < count; i++)
        if (add_outsider(recorder, inputs[i]) != i)
            return refuse(recorder, "a tensor was given twice");
    for (int32_t i = 0; i < PyList_GET_SIZE(recorder->values); i++) {
        Variable *grad = recorded_value(recorder, i)->grad;
        if (grad && add_outsider(recorder, grad) == NONE)
            return false;
    }
    recording->input_count = count;
    count = (int32_t)PyList_GET_SIZE(recorder->values);
    recording->outsiders = tape_allocate(recording->tape, (count + 1) * sizeof(Outsider));
    recorder->before = PyMem_New(Before, count);
    if (!allocated(recorder, recording->outsiders && recorder->before))
        return false;
    for (int32_t i = 0; i < count; i++)
        if (!describe_outsider(recorder, i))
            return false;
    recording->outsider_count = count;
    return true;
}

PyObject *hidden_list(void) {
    PyObject *list = PyList_New(0);
    if (list)
        PyObject_GC_UnTrack(list);
    return list;
}

Recorder *recorder_new(Variable *const *inputs, Py_ssize_t count, PyObject *generators) {
    Recorder *self = (Recorder *)RecorderType.tp_alloc(&RecorderType, 0);
    if (!self)
        return NULL;
    self->mode = (Mode){apply_plain, on_launch, on_made,     on_moved, on_blank,
                        on_read,     on_rate,   on_backward, on_node,  on_escape};
    self->generators = Py_NewRef(generators);
    Recording *recording = self->recording = (Recording *)RecordingType.tp_alloc(&RecordingType, 0);
    if (!recording || !(self->values = hidden_list()) || !(recording->guards = hidden_list()) ||
        !(recording->references = hidden_list()) ||
        !((recording->tape = tape_new()) || PyErr_NoMemory())) {
        Py_DECREF(self);
        return NULL;
    }
    self->is_listening = true;
    if (count > MAX_STEPS)
        refuse(self, "it can reach over a million tensors");
    else if (keep_object(self, generators))
        describe_outsiders(self, inputs, (int32_t)count);
    return self;
}

void recorder_start(Recorder *recorder) {
    if (is_any_mode_on() || recorder->has_started)
        refuse(recorder,
               "it runs under anomaly detection, hooks on saved tensors, vmap or forward mode");
    recorder->has_started = true;
    if (!recorder->is_listening)
        return;
    recorder->recording->grad_mode_off = grad_mode_off;
    recorder->recording->in_inference_mode = in_inference_mode();
    recorder->recording->default_dtype = default_dtype;
    recorder->last_older_node = node_sequence;
    Py_INCREF(recorder); /* the thread's, for as long as this is its mode */
    recorder->is_running = true;
    swap_mode(&recorder->mode);
}

void recorder_stop(Recorder *recorder) {
    if (current_mode != &recorder->mode)
        return;
    swap_mode(NULL);
    recorder->is_running = false;
    const Recording *recording = recorder->recording;
    if (recording->grad_mode_off != grad_mode_off || is_any_mode_on() ||
        recording->in_inference_mode != in_inference_mode())
        refuse(recorder, "it leaves a mode of autograd changed");
    Py_DECREF(recorder);
}
