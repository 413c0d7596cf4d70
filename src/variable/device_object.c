#include "variable/device_object.h"

#include "allocators/allocator.h"
#include "base/compiler.h"
#include "variable/overrides.h"

#define NO_INDEX (-1)
#define MAX_INDEX 999

/* A device can be named without being usable. The first kinds are in the order of Device. */
static const char *const kinds[] = {"cpu", "meta", "cuda"};

typedef struct {
    int kind, index;
} DeviceName;

typedef struct {
    PyObject_HEAD
    DeviceName name;
} DeviceObject;

static PyObject *objects[DEVICE_COUNT];

_Thread_local int current_cuda_ordinal;

PyObject *device_object(Device device) {
    return objects[device];
}

static DeviceName name_of(PyObject *self) {
    return ((DeviceObject *)self)->name;
}

static bool parse_name(PyObject *object, DeviceName *name) {
    if (Py_IS_TYPE(object, &DeviceType)) {
        *name = name_of(object);
        return true;
    }
    if (PyLong_CheckExact(object)) {
        Py_ssize_t index = PyNumber_AsSsize_t(object, NULL);
        *name = (DeviceName){DEVICE_CUDA, (int)index};
        return (index >= 0 && index <= MAX_INDEX) ||
               fail(PyExc_RuntimeError, "no device can have the index %R", object);
    }
    if (!PyUnicode_Check(object))
        return fail(PyExc_TypeError,
                    "a device must be a string, an index or a varlib.device, not %s",
                    Py_TYPE(object)->tp_name);
    Py_ssize_t length;
    const char *text = PyUnicode_AsUTF8AndSize(object, &length);
    if (!text)
        return false;
    for (int kind = 0; kind < COUNT_OF(kinds); kind++) {
        Py_ssize_t prefix = strlen(kinds[kind]), digits = length - prefix - 1;
        if (strncmp(text, kinds[kind], prefix) != 0)
            continue;
        bool indexed = digits > 0 && digits <= 3 && text[prefix] == ':' &&
                       (Py_ssize_t)strspn(text + prefix + 1, "0123456789") == digits;
        *name = (DeviceName){kind, indexed ? atoi(text + prefix + 1) : NO_INDEX};
        if (indexed || length == prefix)
            return true;
    }
    return fail(PyExc_RuntimeError, "%R names no device; expected 'cpu', 'meta' or 'cuda:<index>'",
                object);
}

/* varlib.cuda knows what may be missing, and calls back to install the device if nothing is. */
static OUT_OF_LINE bool open_cuda(int ordinal) {
    PyObject *module = PyImport_ImportModule("varlib.cuda._driver");
    PyObject *result = module ? PyObject_CallMethod(module, "open_device", "i", ordinal) : NULL;
    Py_XDECREF(module);
    Py_XDECREF(result);
    return result && ((ordinal < MAX_CUDA_DEVICES && device_allocators[cuda_device(ordinal)]) ||
                      fail(PyExc_RuntimeError, "cuda:%d was not set up", ordinal));
}

bool device_open(Device device) {
    return LIKELY(device_allocators[device]) || open_cuda(cuda_ordinal(device));
}

bool device_from_object(PyObject *object, Device *device) {
    DeviceName name;
    if (!parse_name(object, &name))
        return false;
    *device = (Device)name.kind;
    if (name.kind != DEVICE_CUDA)
        return true;
    int ordinal = name.index == NO_INDEX ? current_cuda_ordinal : name.index;
    *device = cuda_device(ordinal);
    return ordinal < MAX_CUDA_DEVICES ? device_open(*device) : open_cuda(ordinal);
}

static PyObject *device_from_name(DeviceName name) {
    DeviceObject *self = PyObject_New(DeviceObject, &DeviceType);
    if (self)
        self->name = name;
    return (PyObject *)self;
}

static PyObject *device_new(PyTypeObject *Py_UNUSED(type), PyObject *args, PyObject *kwargs) {
    PyObject *kind, *index = Py_None;
    DeviceName name;
    if (!PyArg_ParseTupleAndKeywords(args, kwargs, "O|O:device", (char *[]){"type", "index", NULL},
                                     &kind, &index) ||
        !parse_name(kind, &name))
        return name_error("device");
    if (index != Py_None) {
        Py_ssize_t number = PyNumber_AsSsize_t(index, NULL);
        if (number == -1 && PyErr_Occurred())
            return NULL;
        if (number < 0 || number > MAX_INDEX || name.index != NO_INDEX)
            return PyErr_Format(PyExc_RuntimeError, "device: cannot give %R the index %R", kind,
                                index);
        name.index = (int)number;
    }
    return device_from_name(name);
}

static PyObject *device_str(PyObject *self) {
    DeviceName name = name_of(self);
    return PyUnicode_FromFormat(name.index == NO_INDEX ? "%s" : "%s:%d", kinds[name.kind],
                                name.index);
}

static PyObject *device_repr(PyObject *self) {
    DeviceName name = name_of(self);
    return PyUnicode_FromFormat(name.index == NO_INDEX ? "device(type='%s')"
                                                       : "device(type='%s', index=%d)",
                                kinds[name.kind], name.index);
}

static Py_hash_t device_hash(PyObject *self) {
    return (name_of(self).index + 1) * COUNT_OF(kinds) + name_of(self).kind;
}

static PyObject *device_compare(PyObject *self, PyObject *other, int op) {
    if (!Py_IS_TYPE(other, &DeviceType) || (op != Py_EQ && op != Py_NE))
        Py_RETURN_NOTIMPLEMENTED;
    Py_RETURN_RICHCOMPARE(device_hash(self), device_hash(other), op);
}

static PyObject *device_reduce(PyObject *self, PyObject *Py_UNUSED(ignored)) {
    return Py_BuildValue("O(N)", &DeviceType, device_str(self));
}

/* The default device. */

static void set_default_device(PyObject *device) {
    device = name_of(device).kind != DEVICE_CPU ? Py_NewRef(device) : NULL;
    Py_XDECREF(swap_thread_setting(&default_device, device));
}

/* For each `with device` that this thread is in: (the default before it, the rest or None). */
static _Thread_local PyObject *earlier_defaults;

static PyObject *get_default(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(ignored)) {
    return Py_NewRef(default_device ? default_device : objects[DEVICE_CPU]);
}

static PyObject *set_default(PyObject *Py_UNUSED(module), PyObject *device) {
    if (!Py_IS_TYPE(device, &DeviceType))
        return PyErr_Format(PyExc_TypeError, "_set_default_device: expected a varlib.device");
    set_default_device(device);
    Py_RETURN_NONE;
}

static PyObject *device_enter(PyObject *self, PyObject *Py_UNUSED(ignored)) {
    PyObject *entry =
        Py_BuildValue("NO", get_default(NULL, NULL), earlier_defaults ? earlier_defaults : Py_None);
    if (!entry)
        return NULL;
    Py_XSETREF(earlier_defaults, entry);
    set_default_device(self);
    return Py_NewRef(self);
}

static PyObject *device_exit(PyObject *Py_UNUSED(self), PyObject *Py_UNUSED(exception)) {
    if (!earlier_defaults)
        return PyErr_Format(PyExc_RuntimeError, "device: left without having been entered");
    PyObject *rest = PyTuple_GET_ITEM(earlier_defaults, 1);
    set_default_device(PyTuple_GET_ITEM(earlier_defaults, 0));
    Py_SETREF(earlier_defaults, rest == Py_None ? NULL : Py_NewRef(rest));
    Py_RETURN_NONE;
}

static PyMethodDef default_functions[] = {
    {"_default_device", get_default, METH_NOARGS,
     "_default_device()\n--\n\nWhere this thread's factories make Variables."},
    {"_set_default_device", set_default, METH_O, "_set_default_device(device, /)\n--\n\nSets it."},
    {0},
};

static PyObject *get_type(PyObject *self, void *Py_UNUSED(closure)) {
    return PyUnicode_FromString(kinds[name_of(self).kind]);
}

static PyObject *get_index(PyObject *self, void *Py_UNUSED(closure)) {
    int index = name_of(self).index;
    return index == NO_INDEX ? Py_NewRef(Py_None) : PyLong_FromLong(index);
}

static PyGetSetDef device_getset[] = {
    {"type", get_type, NULL, "The kind of device: 'cpu', 'cuda' or 'meta'.", NULL},
    {"index", get_index, NULL, "Which device of its kind this is, or None if none was named.",
     NULL},
    {0},
};

PyTypeObject DeviceType = {
    PyVarObject_HEAD_INIT(NULL, 0).tp_name = "varlib.device",
    .tp_doc = "device(type, index=None)\n--\n\nA place where Variables can live, such as 'cpu'.",
    .tp_basicsize = sizeof(DeviceObject),
    .tp_flags = Py_TPFLAGS_DEFAULT,
    .tp_new = device_new,
    .tp_str = device_str,
    .tp_repr = device_repr,
    .tp_hash = device_hash,
    .tp_richcompare = device_compare,
    .tp_methods = (PyMethodDef[]){{"__reduce__", device_reduce, METH_NOARGS, NULL},
                                  {"__enter__", device_enter, METH_NOARGS, NULL},
                                  {"__exit__", device_exit, METH_VARARGS, NULL},
                                  {0}},
    .tp_getset = device_getset,
};

bool devices_init(PyObject *module) {
    if (PyModule_AddType(module, &DeviceType) < 0 ||
        PyModule_AddFunctions(module, default_functions) < 0)
        return false;
    for (Device device = 0; device < DEVICE_COUNT; device++) {
        DeviceName name = device_is_cuda(device) ? (DeviceName){DEVICE_CUDA, cuda_ordinal(device)}
                                                 : (DeviceName){device, NO_INDEX};
        if (!(objects[device] = device_from_name(name)))
            return false;
    }
    return true;
}
