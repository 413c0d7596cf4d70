#include "variable/generator_object.h"

#include "variable/device_object.h"

Generator *default_generators[DEVICE_COUNT];

/* Seeds. */

/* One seed gives the CPU and a CUDA device unrelated streams, even where the host draws for both.
 */
static void restart(Generator *self, uint64_t seed) {
    random_seed(&self->state, seed, device_is_cuda(self->device) ? FROM_ALL_BITS : FROM_LOW_HALF);
}

void generators_follow_cpu_seed(void) {
    for (Device device = DEVICE_CUDA; device < DEVICE_COUNT; device++)
        restart(default_generators[device], default_generators[DEVICE_CPU]->state.seed);
}

PyObject *generator_manual_seed(Generator *self, PyObject *seed) {
    if (!PyIndex_Check(seed)) {
        fail(PyExc_RuntimeError, "the seed must be an int, not %s", Py_TYPE(seed)->tp_name);
        return name_error("manual_seed");
    }
    PyObject *integer = PyNumber_Index(seed);
    if (!integer)
        return NULL;
    int overflow;
    uint64_t value = PyLong_AsLongLongAndOverflow(integer, &overflow);
    if (overflow)
        value = PyLong_AsUnsignedLongLong(integer);
    Py_DECREF(integer);
    if (value == UINT64_MAX && PyErr_Occurred()) {
        PyErr_Clear();
        fail(PyExc_ValueError, "the seed must be at least -2**63 and less than 2**64");
        return name_error("manual_seed");
    }
    restart(self, value);
    return Py_NewRef(self);
}

PyObject *generator_seed(Generator *self, PyObject *Py_UNUSED(ignored)) {
    uint64_t seed;
    PyObject *os = PyImport_ImportModule("os");
    PyObject *bytes = os ? PyObject_CallMethod(os, "urandom", "i", (int)sizeof seed) : NULL;
    Py_XDECREF(os);
    if (!bytes)
        return NULL;
    bool valid = PyBytes_Check(bytes) && PyBytes_GET_SIZE(bytes) == sizeof seed;
    if (valid)
        memcpy(&seed, PyBytes_AS_STRING(bytes), sizeof seed);
    Py_DECREF(bytes);
    if (!valid)
        return fail(PyExc_RuntimeError, "os.urandom did not give 8 bytes");
    restart(self, seed);
    return PyLong_FromUnsignedLongLong(seed);
}

PyObject *generator_initial_seed(Generator *self, PyObject *Py_UNUSED(ignored)) {
    return PyLong_FromUnsignedLongLong(self->state.seed);
}

/* The state, in the layout of PyTorch's on the CPU. */

typedef struct {
    uint64_t seed;
    int32_t left; /* one more than the number of words before the next twist */
    int32_t is_seeded;
    uint64_t next, words[TWISTER_WORDS];
    double unused_before, spare, unused_after;
    int32_t has_spare;
    uint8_t unused_end[12];
} SavedState;
_Static_assert(sizeof(SavedState) == 5056, "the size of PyTorch's state");

PyObject *generator_get_state(Generator *self, PyObject *Py_UNUSED(ignored)) {
    Variable *bytes =
        variable_new(DTYPE_UINT8, DEVICE_CPU, (Shape){1, (int64_t[]){sizeof(SavedState)}}, NULL);
    if (!bytes)
        return name_error("get_state");
    RandomState *state = &self->state;
    random_finish_seeding(state);
    SavedState saved = {state->seed,
                        state->end - state->next + 1,
                        true,
                        state->next,
                        .spare = state->has_spare ? state->spare : 0,
                        .has_spare = state->has_spare};
    for (int i = 0; i < TWISTER_WORDS; i++)
        saved.words[i] = state->words[i];
    memcpy(variable_fresh_data(bytes), &saved, sizeof saved);
    return (PyObject *)bytes;
}

static bool restore_twister(Generator *self, const SavedState *saved) {
    if (!saved->is_seeded || saved->left < 1 || saved->left > TWISTER_WORDS ||
        saved->next > (uint64_t)(TWISTER_WORDS + 1 - saved->left))
        return fail(PyExc_RuntimeError, "the state is damaged: it has no place in a stream");
    RandomState state = {saved->seed,      SEEDED,
                         (int)saved->next, (int)saved->next + saved->left - 1,
                         saved->has_spare, .spare = saved->spare};
    for (int i = 0; i < TWISTER_WORDS; i++)
        state.words[i] = (uint32_t)saved->words[i];
    if (random_is_stuck(&state))
        return fail(PyExc_RuntimeError, "the state is damaged: its words are all zero");
    self->state = state;
    return true;
}

/* The states of other generators, which seed this one: the same bytes always give the same stream.
 * Each has a seed, and then words for the place in its stream, as 8 little-endian bytes apiece.
 * Version 1 of varlib's has "varlibG" and a 1 in front, and four such words. PyTorch's on a CUDA
 * device has one. */

#define VERSION_1_HEADER "varlibG\1"
enum { HEADER_BYTES = 8, VERSION_1_BYTES = 48, TORCH_CUDA_BYTES = 16 };

static uint64_t load_word(const uint8_t *bytes) {
    uint64_t word = 0;
    for (int i = 0; i < 8; i++)
        word |= (uint64_t)bytes[i] << 8 * i;
    return word;
}

static void seed_from_foreign(Generator *self, const uint8_t *bytes, int count) {
    uint64_t key = device_is_cuda(self->device);
    for (int i = 0; i < count; i++)
        key = (key ^ bytes[i]) * 0x100000001b3; /* Fowler, Noll and Vo's hash */
    random_seed(&self->state, key, FROM_ALL_BITS);
    random_finish_seeding(&self->state);
    self->state.seed = load_word(bytes);
}

bool generator_restore(Generator *self, PyObject *object) {
    const Variable *x = (Variable *)object;
    if (!is_variable(object) || x->dtype != DTYPE_UINT8 || x->device != DEVICE_CPU)
        return fail(PyExc_TypeError, "the state must be a uint8 Variable on the CPU");
    if (!variable_check_fits_storage(x) || !variable_check_readable(x))
        return false;
    union {
        SavedState twister;
        uint8_t bytes[sizeof(SavedState)];
    } saved;
    const bool is_contiguous = x->flags & IS_CONTIGUOUS;
    const int64_t count =
        (is_contiguous || x->ndim == 1) && x->numel <= COUNT_OF(saved.bytes) ? x->numel : 0;
    if (count && is_contiguous)
        memcpy(saved.bytes, variable_read(x), count);
    for (int64_t i = 0; !is_contiguous && i < count; i++)
        saved.bytes[i] = variable_read(x)[i * strides_of(x)[0]];

    if (count == sizeof(SavedState))
        return restore_twister(self, &saved.twister);
    if (count == VERSION_1_BYTES && !memcmp(saved.bytes, VERSION_1_HEADER, HEADER_BYTES))
        seed_from_foreign(self, saved.bytes + HEADER_BYTES, VERSION_1_BYTES - HEADER_BYTES);
    else if (count == TORCH_CUDA_BYTES && device_is_cuda(self->device))
        seed_from_foreign(self, saved.bytes, TORCH_CUDA_BYTES);
    else
        return fail(PyExc_RuntimeError, "expected the %d bytes of a state, but got shape %s",
                    (int)sizeof(SavedState), SHAPE_TEXT(x));
    return true;
}

static PyObject *generator_set_state(Generator *self, PyObject *state) {
    return generator_restore(self, state) ? Py_NewRef(self) : name_error("set_state");
}

/* The type. */

/* PyTorch's too, so that a new Generator repeats from run to run. */
#define FIRST_SEED 67280421310721

static Generator *generator_on(PyTypeObject *type, Device device) {
    Generator *self = (Generator *)type->tp_alloc(type, 0);
    if (self) {
        self->device = device;
        restart(self, FIRST_SEED);
    }
    return self;
}

static PyObject *generator_new(PyTypeObject *type, PyObject *args, PyObject *kwargs) {
    PyObject *name = Py_None;
    Device device = DEVICE_CPU;
    if (!PyArg_ParseTupleAndKeywords(args, kwargs, "|O:Generator", (char *[]){"device", NULL},
                                     &name) ||
        (name != Py_None && !device_from_object(name, &device)))
        return name_error("Generator");
    return (PyObject *)generator_on(type, device);
}

static PyObject *generator_clone_state(Generator *self, PyObject *Py_UNUSED(ignored)) {
    Generator *twin = generator_on(&GeneratorType, self->device);
    if (twin)
        twin->state = self->state;
    return (PyObject *)twin;
}

static PyObject *generator_reduce(Generator *self, PyObject *Py_UNUSED(ignored)) {
    return Py_BuildValue("O(O)N", Py_TYPE(self), device_object(self->device),
                         generator_get_state(self, NULL));
}

/* What _set_place takes: the state, or just the seed of a stream that has not begun. */
static PyObject *generator_place(Generator *self, PyObject *Py_UNUSED(ignored)) {
    return self->state.seeding == SEEDED ? generator_get_state(self, NULL)
                                         : generator_initial_seed(self, NULL);
}

static PyObject *generator_set_place(Generator *self, PyObject *place) {
    return PyLong_Check(place) ? generator_manual_seed(self, place)
                               : generator_set_state(self, place);
}

static PyObject *get_device(PyObject *self, void *Py_UNUSED(closure)) {
    return Py_NewRef(device_object(((Generator *)self)->device));
}

static PyMethodDef generator_methods[] = {
    {"manual_seed", (PyCFunction)generator_manual_seed, METH_O,
     "manual_seed($self, seed, /)\n--\n\nRestarts the stream from a seed, and returns self."},
    {"seed", (PyCFunction)generator_seed, METH_NOARGS,
     "seed($self)\n--\n\nRestarts the stream from an unpredictable seed, and returns that."},
    {"initial_seed", (PyCFunction)generator_initial_seed, METH_NOARGS,
     "initial_seed($self)\n--\n\nThe seed that the stream started from."},
    {"get_state", (PyCFunction)generator_get_state, METH_NOARGS,
     "get_state($self)\n--\n\nThe place in the stream, as a uint8 Variable."},
    {"set_state", (PyCFunction)generator_set_state, METH_O,
     "set_state($self, new_state, /)\n--\n\nGoes to a place that get_state gave. Returns self."},
    {"clone_state", (PyCFunction)generator_clone_state, METH_NOARGS,
     "clone_state($self)\n--\n\nA new Generator at the same place, which goes on by itself."},
    {"_place", (PyCFunction)generator_place, METH_NOARGS, NULL},
    {"_set_place", (PyCFunction)generator_set_place, METH_O, NULL},
    {"__reduce__", (PyCFunction)generator_reduce, METH_NOARGS, NULL},
    {"__setstate__", (PyCFunction)generator_set_state, METH_O, NULL},
    {0},
};

PyTypeObject GeneratorType = {
    PyVarObject_HEAD_INIT(NULL, 0).tp_name = "varlib.Generator",
    .tp_doc = "Generator(device='cpu')\n--\n\nA stream of random numbers, to pass as generator=.",
    .tp_basicsize = sizeof(Generator),
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE,
    .tp_new = generator_new,
    .tp_methods = generator_methods,
    .tp_getset =
        (PyGetSetDef[]){{"device", get_device, NULL, "The device that it was made for.", NULL},
                        {0}},
};

/* Each process gets its own random numbers until it asks for a seed. */
bool generators_init(PyObject *module) {
    if (PyModule_AddType(module, &GeneratorType) < 0)
        return false;
    for (Device device = 0; device < DEVICE_COUNT; device++)
        if (!(default_generators[device] = generator_on(&GeneratorType, device)))
            return false;
    PyObject *seed = generator_seed(default_generators[DEVICE_CPU], NULL);
    PyObject *for_cuda = seed ? PyTuple_New(MAX_CUDA_DEVICES) : NULL;
    Py_XDECREF(seed);
    if (!for_cuda)
        return false;
    generators_follow_cpu_seed();
    for (int i = 0; i < MAX_CUDA_DEVICES; i++)
        PyTuple_SET_ITEM(for_cuda, i, Py_NewRef(default_generators[cuda_device(i)]));
    bool added = PyModule_AddObjectRef(module, "_cuda_generators", for_cuda) == 0 &&
                 PyModule_AddObjectRef(module, "default_generator",
                                       (PyObject *)default_generators[DEVICE_CPU]) == 0;
    Py_DECREF(for_cuda);
    return added;
}
