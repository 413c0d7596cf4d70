#include "bindings/tensor/storage_type.h"

#include "interop/python_module.h"
#include "variable/device_object.h"
#include "variable/modes.h"

static Storage *storage_of(PyObject *self) {
    return ((StorageObject *)self)->storage;
}

/* From the address of each wrapped Storage to that of its object. Few Storages ever have one, so
 * their header has no room for it. */
static PyObject *wrappers;

static PyObject *wrap(Storage *storage, PyObject *key) {
    if (!wrappers && !(wrappers = PyDict_New()))
        return NULL;
    if (storage->wrapped)
        return Py_NewRef(PyLong_AsVoidPtr(PyDict_GetItem(wrappers, key)));
    StorageObject *self = PyObject_New(StorageObject, &StorageType);
    PyObject *address = self ? PyLong_FromVoidPtr(self) : NULL;
    bool listed = address && PyDict_SetItem(wrappers, key, address) == 0;
    Py_XDECREF(address);
    if (!listed) {
        PyObject_Free(self);
        return NULL;
    }
    self->storage = storage_retain(storage);
    self->key = Py_NewRef(key);
    self->awaits_byte_swap = false;
    self->weakrefs = NULL;
    storage->wrapped = true;
    return (PyObject *)self;
}

PyObject *storage_object(Storage *storage) {
    TELL_MODE(escape, "a tensor's storage");
    if (!storage)
        return NULL;
    PyObject *key =
        check_unbatched(storage, "hand out a storage") ? PyLong_FromVoidPtr(storage) : NULL;
    PyObject *self = key ? wrap(storage, key) : NULL;
    Py_XDECREF(key);
    storage_release(storage);
    return self;
}

static void storage_object_dealloc(PyObject *self) {
    PyDict_DelItem(wrappers, ((StorageObject *)self)->key); /* cannot fail: the key is there */
    Py_DECREF(((StorageObject *)self)->key);
    storage_of(self)->wrapped = false;
    if (((StorageObject *)self)->weakrefs)
        PyObject_ClearWeakRefs(self);
    storage_release(storage_of(self));
    PyObject_Free(self);
}

static bool check_size(Py_ssize_t nbytes) {
    return nbytes >= 0 || fail(PyExc_RuntimeError, "a storage cannot have %zd bytes", nbytes);
}

static PyObject *storage_object_new(PyTypeObject *Py_UNUSED(type), PyObject *args,
                                    PyObject *kwargs) {
    Py_ssize_t nbytes = 0;
    PyObject *device_name = Py_None, *self = NULL;
    Device device = DEVICE_CPU;
    if (PyArg_ParseTupleAndKeywords(args, kwargs, "|nO:Storage",
                                    (char *[]){"nbytes", "device", NULL}, &nbytes, &device_name) &&
        check_size(nbytes) && (device_name == Py_None || device_from_object(device_name, &device)))
        self = storage_object(storage_new(device, nbytes));
    return self ? self : name_error("Storage");
}

static PyObject *nbytes(PyObject *self, PyObject *Py_UNUSED(ignored)) {
    return PyLong_FromSize_t(storage_of(self)->memory.nbytes);
}

static PyObject *const_data_ptr(PyObject *self, PyObject *Py_UNUSED(ignored)) {
    return PyLong_FromVoidPtr((void *)storage_read(storage_of(self)));
}

static PyObject *data_ptr(PyObject *self, PyObject *Py_UNUSED(ignored)) {
    return storage_escape(storage_of(self)) ? const_data_ptr(self, NULL) : name_error("data_ptr");
}

static PyObject *is_cow(PyObject *self, PyObject *Py_UNUSED(ignored)) {
    return PyBool_FromLong(storage_of(self)->shared != NULL);
}

static PyObject *resize(PyObject *self, PyObject *size) {
    Py_ssize_t nbytes = PyNumber_AsSsize_t(size, PyExc_OverflowError);
    if (PyErr_Occurred() || !check_size(nbytes) || !storage_resize(storage_of(self), nbytes))
        return name_error("resize_");
    return Py_NewRef(self);
}

/* Serves as __copy__ and as __deepcopy__ too, which ignores its memo. */
static PyObject *make_clone(PyObject *self, PyObject *Py_UNUSED(ignored)) {
    PyObject *copy = storage_object(storage_clone(storage_of(self)));
    return copy ? copy : name_error("clone");
}

static Py_ssize_t storage_length(PyObject *self) {
    return (Py_ssize_t)storage_of(self)->memory.nbytes;
}

static PyObject *get_device(PyObject *self, void *Py_UNUSED(closure)) {
    return Py_NewRef(device_object(storage_of(self)->device));
}

static PyObject *storage_repr(PyObject *self) {
    return PyUnicode_FromFormat("varlib.Storage(%zd, device='%s')", storage_length(self),
                                device_name(storage_of(self)->device));
}

static PyObject *untyped(PyObject *self, PyObject *Py_UNUSED(ignored)) {
    return Py_NewRef(self);
}

static PyObject *from_file(PyObject *Py_UNUSED(type), PyObject *args, PyObject *kwargs) {
    static LazyImport mapped = {.module = "varlib._core.storages", .name = "from_file"};
    PyObject *function = lazy_import(&mapped);
    return function ? PyObject_Call(function, args, kwargs) : NULL;
}

static PyObject *storage_subscript(PyObject *self, PyObject *index) {
    static LazyImport part = {.module = "varlib._core.storages", .name = "part"};
    return lazy_call(&part, "(OO)", self, index);
}

static PyMethodDef storage_methods[] = {
    {"nbytes", nbytes, METH_NOARGS, "nbytes($self)\n--\n\nThe size in bytes."},
    {"size", nbytes, METH_NOARGS, "size($self)\n--\n\nThe size in bytes."},
    {"const_data_ptr", const_data_ptr, METH_NOARGS,
     "const_data_ptr($self)\n--\n\nThe address of the bytes, for reading only."},
    {"data_ptr", data_ptr, METH_NOARGS,
     "data_ptr($self)\n--\n\nThe address of the bytes, for reading and writing."},
    {"is_cow", is_cow, METH_NOARGS,
     "is_cow($self)\n--\n\nWhether the storage is in the copy-on-write state."},
    {"resize_", resize, METH_O,
     "resize_($self, nbytes, /)\n--\n\nChanges the size, keeping as many bytes as fit."},
    {"clone", make_clone, METH_NOARGS,
     "clone($self)\n--\n\nAn independent copy, made at the first write where that is safe."},
    {"untyped", untyped, METH_NOARGS, "untyped($self)\n--\n\nThis storage."},
    {"from_file", (PyCFunction)(void (*)(void))from_file, METH_CLASS | METH_VARARGS | METH_KEYWORDS,
     "from_file($type, filename, shared=False, nbytes=0)\n--\n\n"
     "The first bytes of a file, mapped. Writes reach the file only if it is shared."},
    {"__copy__", make_clone, METH_NOARGS, NULL},
    {"__deepcopy__", make_clone, METH_O, NULL},
    {"__reduce_ex__", storage_reduce_ex, METH_O, NULL},
    {0},
};

PyTypeObject StorageType = {
    PyVarObject_HEAD_INIT(NULL, 0).tp_name = "varlib.Storage",
    .tp_doc =
        "Storage(nbytes=0, device=None)\n--\n\nThe untyped bytes that a family of views shares.",
    .tp_basicsize = sizeof(StorageObject),
    .tp_flags = Py_TPFLAGS_DEFAULT,
    .tp_weaklistoffset = offsetof(StorageObject, weakrefs),
    .tp_new = storage_object_new,
    .tp_dealloc = storage_object_dealloc,
    .tp_repr = storage_repr,
    .tp_as_sequence = &(PySequenceMethods){.sq_length = storage_length},
    .tp_as_mapping = &(PyMappingMethods){.mp_subscript = storage_subscript},
    .tp_methods = storage_methods,
    .tp_getset = (PyGetSetDef[]){{"device", get_device, NULL, "Where the bytes are.", NULL}, {0}},
};
