/* The steps of varlib.optim: from an optimizer's groups and state to updates of its parameters.
 *
 * Both are plain lists and dicts that the user may edit, even from a __float__ or a finalizer in
 * the middle of a step. So they are read anew each time, and whatever is in use is held. */
#include "bindings/slots.h"

#include "autograd/growable.h"
#include "ops/ops.h"
#include "ops/optim/update.h"
#include "variable/limits.h"

#define INLINE_UPDATES 16

/* A key of a dict, interned at first use. */
typedef struct {
    const char *text;
    PyObject *object;
} Key;

#define KEY(name) (&(Key){.text = name})

typedef struct {
    Key *key;
    enum { REAL, FLAG, PAIR } kind;
    size_t offset; /* in UpdateOptions */
} Option;

#define OPTION_AS(name, kind, member) {KEY(name), kind, offsetof(UpdateOptions, member)}
#define OPTION(name, kind) OPTION_AS(#name, kind, name)
#define COMMON_OPTIONS OPTION(lr, REAL), OPTION(weight_decay, REAL), OPTION(maximize, FLAG)
#define BETAS OPTION_AS("betas", PAIR, beta1)

typedef struct {
    const char *name;
    const UpdateRule *arithmetic;
    Key *numbers[UPDATE_NUMBERS]; /* up to the first NULL */
    Key *buffers[UPDATE_ARRAYS];
    Option options[8]; /* up to the first without a key */
} Rule;

static const Rule sgd = {
    "SGD.step",
    &sgd_rule,
    .buffers = {[SGD_VELOCITY] = KEY("momentum_buffer")},
    .options = {COMMON_OPTIONS, OPTION(momentum, REAL), OPTION(dampening, REAL),
                OPTION(nesterov, FLAG)},
};

static const Rule adam = {
    "Adam.step",
    &adam_rule,
    .numbers = {KEY("step")},
    .buffers = {[ADAM_MEAN] = KEY("exp_avg"),
                [ADAM_SQUARE] = KEY("exp_avg_sq"),
                [ADAM_MAX_SQUARE] = KEY("max_exp_avg_sq")},
    .options = {COMMON_OPTIONS, BETAS, OPTION(eps, REAL), OPTION(amsgrad, FLAG),
                OPTION(decoupled_weight_decay, FLAG)},
};

static const Rule rmsprop = {
    "RMSprop.step",
    &rmsprop_rule,
    .numbers = {KEY("step")},
    .buffers = {[RMSPROP_SQUARE] = KEY("square_avg"),
                [RMSPROP_VELOCITY] = KEY("momentum_buffer"),
                [RMSPROP_MEAN] = KEY("grad_avg")},
    .options = {COMMON_OPTIONS, OPTION_AS("alpha", REAL, beta2), OPTION(eps, REAL),
                OPTION(momentum, REAL), OPTION(centered, FLAG)},
};

static const Rule adagrad = {
    "Adagrad.step",
    &adagrad_rule,
    .numbers = {KEY("step")},
    .buffers = {[ADAGRAD_SUM] = KEY("sum")},
    .options = {COMMON_OPTIONS, OPTION(lr_decay, REAL), OPTION(eps, REAL),
                OPTION_AS("initial_accumulator_value", REAL, initial_value)},
};

static const Rule adadelta = {
    "Adadelta.step",
    &adadelta_rule,
    .numbers = {KEY("step")},
    .buffers = {[ADADELTA_SQUARE] = KEY("square_avg"), [ADADELTA_SQUARE_STEP] = KEY("acc_delta")},
    .options = {COMMON_OPTIONS, OPTION_AS("rho", REAL, beta2), OPTION(eps, REAL)},
};

static const Rule adamax = {
    "Adamax.step",
    &adamax_rule,
    .numbers = {KEY("step")},
    .buffers = {[ADAMAX_MEAN] = KEY("exp_avg"), [ADAMAX_LARGEST] = KEY("exp_inf")},
    .options = {COMMON_OPTIONS, BETAS, OPTION(eps, REAL)},
};

static const Rule nadam = {
    "NAdam.step",
    &nadam_rule,
    .numbers = {KEY("step"), [NADAM_PRODUCT] = KEY("mu_product")},
    .buffers = {[ADAM_MEAN] = KEY("exp_avg"), [ADAM_SQUARE] = KEY("exp_avg_sq")},
    .options = {COMMON_OPTIONS, BETAS, OPTION(eps, REAL), OPTION(momentum_decay, REAL),
                OPTION(decoupled_weight_decay, FLAG)},
};

static const Rule radam = {
    "RAdam.step",
    &radam_rule,
    .numbers = {KEY("step")},
    .buffers = {[ADAM_MEAN] = KEY("exp_avg"), [ADAM_SQUARE] = KEY("exp_avg_sq")},
    .options = {COMMON_OPTIONS, BETAS, OPTION(eps, REAL), OPTION(decoupled_weight_decay, FLAG)},
};

static const Rule rprop = {
    "Rprop.step",
    &rprop_rule,
    .numbers = {KEY("step")},
    .buffers = {[RPROP_PREVIOUS] = KEY("prev"), [RPROP_SIZE] = KEY("step_size")},
    .options = {OPTION(lr, REAL), OPTION(maximize, FLAG), OPTION(etas, PAIR),
                OPTION(step_sizes, PAIR)},
};

static const Rule asgd = {
    "ASGD.step",
    &asgd_rule,
    .numbers = {KEY("step"), [ASGD_RATE] = KEY("eta"), [ASGD_WEIGHT] = KEY("mu")},
    .buffers = {[ASGD_AVERAGE] = KEY("ax")},
    .options = {COMMON_OPTIONS, OPTION(lambd, REAL), OPTION(alpha, REAL), OPTION(t0, REAL)},
};

static Key params_key = {.text = "params"};

static bool uses_buffer(const Rule *rule, const UpdateOptions *options, int index) {
    if (rule == &sgd && index == SGD_VELOCITY)
        return options->momentum != 0;
    if (rule == &adam && index == ADAM_MAX_SQUARE)
        return options->amsgrad;
    if (rule == &rmsprop && index != RMSPROP_SQUARE)
        return index == RMSPROP_MEAN ? options->centered : options->momentum > 0;
    return rule->buffers[index];
}

static double first_number(const Rule *rule, const UpdateOptions *options, int index) {
    return rule == &asgd && index == ASGD_RATE ? options->lr : index != UPDATE_STEPS;
}

static double first_in_buffer(const Rule *rule, const UpdateOptions *options, int index) {
    return rule == &rprop && index == RPROP_SIZE ? options->lr : options->initial_value;
}

/* Reading dicts. */

static PyObject *key_object(Key *key) {
    if (UNLIKELY(!key->object))
        key->object = PyUnicode_InternFromString(key->text);
    return key->object;
}

/* Borrowed. NULL if it is absent, and also on failure. */
static PyObject *find(PyObject *dict, Key *key) {
    return key_object(key) ? PyDict_GetItemWithError(dict, key->object) : NULL;
}

/* A new reference. */
ALWAYS_INLINE PyObject *require(PyObject *dict, Key *key, const char *owner) {
    if (UNLIKELY(!PyDict_CheckExact(dict))) /* a subclass may compute its items */
        return key_object(key) ? PyObject_GetItem(dict, key->object) : NULL;
    PyObject *value = find(dict, key);
    if (!value && !PyErr_Occurred())
        return fail(PyExc_KeyError, "%s has no '%s'", owner, key->text);
    return Py_XNewRef(value);
}

/* Borrowed. The dict's next value, if it is under this very key. The state is usually in the order
 * in which a step asks for it, and stepping through a dict costs less than a lookup. */
ALWAYS_INLINE PyObject *next_if_under(PyObject *dict, Py_ssize_t *place, PyObject *wanted) {
    PyObject *key, *value;
    Py_ssize_t next = *place;
    if (!PyDict_Next(dict, &next, &key, &value) || key != wanted)
        return NULL;
    *place = next;
    return value;
}

static void *fail_type(const char *what, const char *expected, PyObject *value) {
    return fail(PyExc_TypeError, "'%s' must be %s, not %s", what, expected,
                Py_TYPE(value)->tp_name);
}

static bool check_sequence(PyObject *value, const char *what) {
    return PyList_Check(value) || PyTuple_Check(value) || fail_type(what, "a list", value);
}

/* Options. */

static bool read_real(PyObject *value, const char *name, double *result) {
    if (PyFloat_CheckExact(value))
        *result = PyFloat_AS_DOUBLE(value);
    else if (PyLong_CheckExact(value))
        *result = PyLong_AsDouble(value);
    else if (PyNumber_Check(value))
        *result = PyFloat_AsDouble(value);
    else
        return fail_type(name, "a number", value);
    return *result != -1 || !PyErr_Occurred();
}

static bool read_pair(PyObject *value, const char *name, char *member) {
    PyObject *pair = PySequence_Check(value) ? tuple_from_iterable(value) : NULL;
    bool ok = pair && PyTuple_GET_SIZE(pair) == 2;
    if (!ok && !PyErr_Occurred())
        raise_unnamed(PyExc_ValueError, "'%s' must be two numbers, not %R", name, value);
    ok = ok && read_real(PyTuple_GET_ITEM(pair, 0), name, (double *)member) &&
         read_real(PyTuple_GET_ITEM(pair, 1), name, (double *)(member + sizeof(double)));
    Py_XDECREF(pair);
    return ok;
}

static bool read_option(const Option *option, PyObject *value, UpdateOptions *options) {
    char *member = (char *)options + option->offset;
    if (option->kind == REAL)
        return read_real(value, option->key->text, (double *)member);
    if (option->kind == PAIR)
        return read_pair(value, option->key->text, member);
    int truth = PyObject_IsTrue(value);
    *(bool *)member = truth > 0;
    return truth >= 0;
}

/* A Mode may read afresh the options that schedulers change. Then it is not to see the host read a
 * rate that is a Variable. */
static OUT_OF_LINE bool read_option_in_mode(const Option *option, PyObject *group, PyObject *value,
                                            UpdateOptions *options) {
    const bool is_rate = option->offset == offsetof(UpdateOptions, lr);
    int32_t *token = is_rate ? &options->rate_token : NULL;
    if (option->offset == offsetof(UpdateOptions, momentum))
        token = &options->momentum_token;
    if (option->offset == offsetof(UpdateOptions, beta1))
        token = &options->betas_token;
    if (token && (is_rate || !is_variable(value)))
        *token = current_mode->rate(group, option->key->object);
    if (!token || !*token || !is_variable(value))
        return read_option(option, value, options);
    const Mode *mode = swap_mode(NULL);
    const bool ok = read_option(option, value, options);
    swap_mode(mode);
    return ok;
}

static bool read_options(const Rule *rule, PyObject *group, UpdateOptions *options) {
    for (const Option *option = rule->options; option->key; option++) {
        PyObject *value = require(group, option->key, "a parameter group");
        bool ok = value && (has_mode() ? read_option_in_mode(option, group, value, options)
                                       : read_option(option, value, options));
        Py_XDECREF(value);
        if (!ok)
            return false;
    }
    return true;
}

/* One step, as it is gathered. */
typedef struct {
    const Rule *rule;
    PyObject *state;     /* borrowed: the optimizer's, a dict of dicts by parameter */
    Py_ssize_t place;    /* within it */
    PyObject *new_state; /* NULL, or entries that join it once everything has been checked */
    Update *updates;
    size_t count, capacity;
    Update inline_updates[INLINE_UPDATES];
} Step;

static Update *append_update(Step *step, const UpdateOptions *options) {
    if (step->count == step->capacity) {
        Update *grown =
            grow_array(step->updates, step->inline_updates, &step->capacity, sizeof(Update));
        if (!grown)
            return NULL;
        step->updates = grown;
    }
    Update *update = &step->updates[step->count++];
    update_init(update, step->rule->arithmetic, options);
    return update;
}

/* State. */

/* Both parts of a complex element take the value. */
static bool add_filled(PyObject *entry, Key *key, Shape shape, double value, DType dtype,
                       Device device) {
    Variable *filled = key_object(key) ? op_full(shape, real_scalar(value), dtype, device) : NULL;
    if (filled && value != 0 && dtype_is_complex(dtype)) {
        PyObject *both = PyComplex_FromDoubles(1, 1);
        Py_SETREF(filled, both ? (Variable *)PyNumber_Multiply((PyObject *)filled, both) : NULL);
        Py_XDECREF(both);
    }
    bool added = filled && PyDict_SetItem(entry, key->object, (PyObject *)filled) == 0;
    Py_XDECREF(filled);
    return added;
}

static PyObject *initial_entry(const Rule *rule, const Update *update) {
    const Variable *p = update->arrays[UPDATE_PARAMETER];
    const UpdateOptions *options = &update->job.options;
    PyObject *entry = PyDict_New();
    bool ok = entry;
    for (int i = 0; ok && i < UPDATE_NUMBERS && rule->numbers[i]; i++)
        ok = add_filled(entry, rule->numbers[i], (Shape){0}, first_number(rule, options, i),
                        dtype_widened(default_dtype), DEVICE_CPU);
    for (int i = UPDATE_BUFFERS; ok && i < UPDATE_ARRAYS; i++)
        if (uses_buffer(rule, options, i))
            ok = add_filled(entry, rule->buffers[i], shape_of(p), first_in_buffer(rule, options, i),
                            p->dtype, p->device);
    if (!ok)
        Py_CLEAR(entry);
    return entry;
}

static bool is_blank(const Rule *rule, PyObject *entry) {
    if (rule != &sgd)
        return PyDict_GET_SIZE(entry) == 0;
    PyObject *velocity = find(entry, rule->buffers[SGD_VELOCITY]);
    return !velocity || velocity == Py_None;
}

/* A new reference to the dict with the state of the update's parameter. */
static PyObject *entry_for(Step *step, Update *update) {
    PyObject *parameter = (PyObject *)update->arrays[UPDATE_PARAMETER];
    PyObject *entry = next_if_under(step->state, &step->place, parameter);
    entry = Py_XNewRef(entry ? entry : PyDict_GetItemWithError(step->state, parameter));
    if (entry && !PyDict_Check(entry))
        fail_type("state[parameter]", "a dict", entry);
    else if (entry && !is_blank(step->rule, entry))
        return entry;
    Py_XDECREF(entry);
    if (PyErr_Occurred() || !(step->new_state || (step->new_state = PyDict_New())))
        return NULL;
    update->job.is_first = true;
    /* A parameter that is listed twice still has one state. */
    entry = initial_entry(step->rule, update);
    if (entry)
        Py_SETREF(entry, Py_XNewRef(PyDict_SetDefault(step->new_state, parameter, entry)));
    return entry;
}

ALWAYS_INLINE Variable *state_variable(PyObject *entry, Py_ssize_t *place, Key *key) {
    PyObject *value = PyDict_CheckExact(entry) ? next_if_under(entry, place, key->object) : NULL;
    value = value ? Py_NewRef(value) : require(entry, key, "a parameter's state");
    if (value && !is_variable(value))
        Py_SETREF(value, fail_type(key->text, "a Variable", value));
    return (Variable *)value;
}

/* A number that was moved to a device with the rest of the state comes back, at the cost of one
 * wait instead of one in every step. */
static Variable *state_number(PyObject *entry, Py_ssize_t *place, Key *key) {
    Variable *number = state_variable(entry, place, key);
    if (LIKELY(!number || !device_is_cuda(number->device)))
        return number;
    Py_SETREF(number, (Variable *)PyObject_CallMethod((PyObject *)number, "cpu", NULL));
    bool kept = number && PyDict_SetItem(entry, key->object, (PyObject *)number) == 0;
    Py_XDECREF(number);
    return kept ? state_variable(entry, place, key) : NULL;
}

static bool take_state(const Rule *rule, PyObject *entry, Update *update) {
    Py_ssize_t place = 0;
    bool ok = true;
    for (int i = 0; ok && i < UPDATE_NUMBERS && rule->numbers[i]; i++) {
        Variable *number = state_number(entry, &place, rule->numbers[i]);
        ok = number && update_add_number(update, number, rule->numbers[i]->text);
        Py_XDECREF(number);
    }
    for (int i = UPDATE_BUFFERS; ok && i < UPDATE_ARRAYS; i++) {
        if (!uses_buffer(rule, &update->job.options, i))
            continue;
        Variable *buffer = state_variable(entry, &place, rule->buffers[i]);
        ok = buffer && update_set_array(update, i, buffer, rule->buffers[i]->text);
        Py_XDECREF(buffer);
    }
    return ok;
}

/* Merges into a blank entry that is already there, which the user may be holding. */
static bool keep_new_state(const Step *step) {
    PyObject *parameter, *entry;
    bool ok = true;
    for (Py_ssize_t at = 0; ok && PyDict_Next(step->new_state, &at, &parameter, &entry);) {
        PyObject *kept = Py_XNewRef(PyDict_SetDefault(step->state, parameter, entry));
        ok = kept && (kept == entry || PyDict_Update(kept, entry) == 0);
        Py_XDECREF(kept);
    }
    return ok;
}

/* Undoes keep_new_state for one parameter, as far as that had come. */
static void take_back_entry(const Step *step, PyObject *parameter, PyObject *entry) {
    PyObject *kept = Py_XNewRef(PyDict_GetItem(step->state, parameter)), *key, *value;
    if (kept == entry)
        PyDict_DelItem(step->state, parameter);
    else if (kept && PyDict_Check(kept))
        for (Py_ssize_t at = 0; PyDict_Next(entry, &at, &key, &value);)
            if (PyDict_GetItem(kept, key) == value)
                PyDict_DelItem(kept, key);
    Py_XDECREF(kept);
}

/* For the parameters that a failed step has not reached. A later step must see that it is their
 * first, since SGD does not dampen that one. */
static OUT_OF_LINE void take_back_new_state(const Step *step, Py_ssize_t applied) {
    PyObject *type, *exception, *traceback, *parameter, *entry;
    PyErr_Fetch(&type, &exception, &traceback);
    for (Py_ssize_t i = 0; i < applied; i++) {
        parameter = (PyObject *)step->updates[i].arrays[UPDATE_PARAMETER];
        if (PyDict_GetItem(step->new_state, parameter))
            PyDict_DelItem(step->new_state, parameter);
    }
    for (Py_ssize_t at = 0; PyDict_Next(step->new_state, &at, &parameter, &entry);)
        take_back_entry(step, parameter, entry);
    PyErr_Restore(type, exception, traceback);
}

/* Gathering. */

static bool add_parameter(Step *step, const UpdateOptions *options, PyObject *object) {
    if (!is_variable(object))
        return fail_type("params", "a list of Variables", object);
    Variable *parameter = (Variable *)object;
    if (!parameter->grad)
        return true;
    Update *update = append_update(step, options);
    if (!update || !update_set_parameter(update, parameter) ||
        !update_set_array(update, UPDATE_GRAD, parameter->grad, "grad"))
        return false;
    if (!uses_buffer(step->rule, options, UPDATE_BUFFERS))
        return update_prepare(update);
    PyObject *entry = entry_for(step, update);
    bool ok = entry && take_state(step->rule, entry, update);
    Py_XDECREF(entry);
    return ok && update_prepare(update);
}

static bool add_group(Step *step, PyObject *group) {
    if (!PyDict_Check(group))
        return fail_type("param_groups", "a list of dicts", group);
    UpdateOptions options = {0};
    PyObject *params = require(group, &params_key, "a parameter group");
    bool ok =
        params && check_sequence(params, "params") && read_options(step->rule, group, &options);
    for (Py_ssize_t i = 0; ok && i < PySequence_Fast_GET_SIZE(params); i++) {
        PyObject *parameter = Py_NewRef(PySequence_Fast_GET_ITEM(params, i));
        ok = add_parameter(step, &options, parameter);
        Py_DECREF(parameter);
    }
    Py_XDECREF(params);
    return ok;
}

static bool run_step(Step *step, PyObject *groups) {
    bool ok = check_sequence(groups, "param_groups") &&
              (PyDict_Check(step->state) || fail_type("state", "a dict", step->state));
    for (Py_ssize_t i = 0; ok && i < PySequence_Fast_GET_SIZE(groups); i++) {
        PyObject *group = Py_NewRef(PySequence_Fast_GET_ITEM(groups, i));
        ok = add_group(step, group);
        Py_DECREF(group);
    }
    Py_ssize_t applied = 0;
    ok = ok && (!step->new_state || keep_new_state(step)) &&
         updates_apply(step->updates, step->count, &applied);
    if (UNLIKELY(!ok && step->new_state))
        take_back_new_state(step, applied);
    return ok;
}

static void *call_step(const Call *call) {
    Step step; /* no initializer, which would clear all the inline updates */
    step.rule = call->detail;
    step.state = call->args[1].object;
    step.place = 0;
    step.new_state = NULL;
    step.updates = step.inline_updates;
    step.count = 0;
    step.capacity = INLINE_UPDATES;
    bool ok = run_step(&step, call->args[0].object) || name_error(step.rule->name);
    for (size_t i = 0; i < step.count; i++)
        update_release(&step.updates[i]);
    free_array(step.updates, step.inline_updates);
    Py_XDECREF(step.new_state);
    return ok ? Py_NewRef(Py_None) : NULL;
}

static void *call_option(const Call *call) {
    PyObject *group = call->args[0].object, *key = call->args[1].object;
    PyObject *value =
        PyUnicode_CheckExact(key) ? PyObject_GetItem(group, key) : fail_type("key", "a str", key);
    const char *name = value ? PyUnicode_AsUTF8(key) : NULL;
    double number;
    const bool ok = name && read_real(value, name, &number);
    Py_XDECREF(value);
    return ok ? option_as_variable(number, has_mode() ? current_mode->rate(group, key) : 0) : NULL;
}

#define STEP(rule)                                                                         \
    {"_" #rule "_step(param_groups: object, state: object) -> None",                       \
     "Updates every parameter that has a gradient, or raises and updates none.", FUNCTION, \
     call_step, &rule}

const OpDefinition optimizer_ops[] = {
    STEP(sgd),
    STEP(adam),
    STEP(rmsprop),
    STEP(adagrad),
    STEP(adadelta),
    STEP(adamax),
    STEP(nadam),
    STEP(radam),
    STEP(rprop),
    STEP(asgd),
    {"_option(group: object, key: object) -> Tensor",
     "group[key] as a float64 on the CPU, which compile can read afresh at each replay.", FUNCTION,
     call_option},
    {0},
};
