/* Reading pickles. Nothing in a stream is trusted, and nothing is allocated on its word alone. */
#include "bindings/slots.h"

#include "bindings/call/arguments.h"
#include "bindings/tensor/pickle_format.h"
#include "bindings/tensor/storage_type.h"
#include "interop/buffer_import.h"
#include "interop/python_module.h"
#include "kernels/map_job.h"
#include "variable/device_object.h"

PyObject *unpickle_function;

/* Turns Python's error about a record's fields into the error of any other bad stream. */
static void *fail_malformed(const char *kind) {
    if (PyErr_ExceptionMatches(PyExc_MemoryError) || !PyErr_ExceptionMatches(PyExc_Exception))
        return NULL;
    PyObject *type, *reason, *traceback;
    PyErr_Fetch(&type, &reason, &traceback);
    fail(PyExc_RuntimeError, "the %s record is malformed: %S", kind, reason);
    Py_XDECREF(type);
    Py_XDECREF(reason);
    Py_XDECREF(traceback);
    return NULL;
}

/* Storage records. */

static Storage *storage_from_payload(PyObject *payload, long long nbytes) {
    Storage *storage = storage_from_snapshot(payload);
    if (!storage)
        return fail_malformed("storage");
    bool ok = (long long)storage->memory.nbytes == nbytes ||
              fail(PyExc_RuntimeError, "the storage should have %lld bytes, but its buffer has %zu",
                   nbytes, storage->memory.nbytes);
    if (ok && (nbytes < LARGE_PAYLOAD || (uintptr_t)storage_read(storage) % _Alignof(Element) != 0))
        ok = storage_materialize(storage, KEEP_CONTENTS);
    if (ok)
        return storage;
    storage_release(storage);
    return NULL;
}

/* varlib.cuda knows where the user wants a CUDA device's storages, and what to say if it is absent.
 */
static bool find_device(PyObject *text, Device *device) {
    static LazyImport locate = {.module = "varlib.cuda._loading", .name = "locate"};
    const char *name = PyUnicode_AsUTF8(text);
    if (!name)
        return fail_malformed("storage");
    if (strncmp(name, "cuda", 4) != 0)
        return device_from_object(text, device);
    PyObject *location = lazy_call(&locate, "(O)", text);
    bool found = location && device_from_object(location, device);
    Py_XDECREF(location);
    return found;
}

static PyObject *load_storage(PyObject *record) {
    PyObject *version, *kind, *payload, *device_text;
    long long nbytes;
    const char *byte_order;
    Device device;
    if (!PyArg_ParseTuple(record, "OOOLsU", &version, &kind, &payload, &nbytes, &byte_order,
                          &device_text))
        return fail_malformed("storage");
    if (strcmp(byte_order, "little") != 0 && strcmp(byte_order, "big") != 0)
        return fail(PyExc_RuntimeError, "unknown byte order '%s'", byte_order);
    if (nbytes < 0)
        return fail(PyExc_RuntimeError, "a storage cannot have %lld bytes", nbytes);
    if (!find_device(device_text, &device))
        return NULL;
    if (device == DEVICE_META)
        return payload == Py_None ? storage_object(storage_new(device, nbytes))
                                  : fail(PyExc_RuntimeError, "a meta storage cannot have a buffer");
    PyObject *loaded =
        storage_object(storage_on_device(storage_from_payload(payload, nbytes), device));
    if (loaded)
        ((StorageObject *)loaded)->awaits_byte_swap = strcmp(byte_order, NATIVE_BYTE_ORDER) != 0;
    return loaded;
}

/* Variable records. */

static bool swap_bytes(Storage *storage, size_t item_size) {
    char *data;
    if (item_size == 1)
        return true;
    if (!storage_write(storage, KEEP_CONTENTS, &data))
        return false;
    for (size_t at = 0; at + item_size <= storage->memory.nbytes; at += item_size) {
        for (size_t low = at, high = at + item_size - 1; low < high; low++, high--) {
            char byte = data[low];
            data[low] = data[high];
            data[high] = byte;
        }
    }
    return true;
}

static bool swap_bytes_anywhere(Storage *storage, size_t item_size) {
    if (storage->device == DEVICE_CPU)
        return swap_bytes(storage, item_size);
    storage->layout_locks++;
    Storage *host = storage_on_device(storage_retain(storage), DEVICE_CPU);
    int64_t nbytes = storage->memory.nbytes, stride = 1;
    Output out = {NULL, DTYPE_UINT8, {1, &nbytes}, &stride};
    bool done = host && swap_bytes(host, item_size) &&
                storage_write(storage, KEEP_CONTENTS, &out.data) &&
                copy_elements(storage->device, &out, DEVICE_CPU,
                              &(Input){storage_read(host), DTYPE_UINT8, out.shape, &stride});
    storage->layout_locks--;
    if (host)
        storage_release(host);
    return done;
}

static bool dtype_from_name(const char *name, DType *dtype) {
    for (*dtype = 0; *dtype < DTYPE_COUNT; ++*dtype)
        if (strcmp(name, dtype_name(*dtype)) == 0)
            return true;
    return fail(PyExc_RuntimeError, "unknown dtype '%s'", name);
}

static bool check_layout(const Storage *storage, DType dtype, Ints size, Ints stride) {
    Shape shape = ints_as_shape(size);
    if (checked_numel(shape, dtype) < 0)
        return false;
    bool valid = size.count == stride.count;
    for (int d = 0; valid && d < stride.count; d++)
        valid = stride.values[d] >= 0;
    int64_t span = valid ? strides_span(shape, stride.values) : -1;
    return (span >= 0 && (size_t)span <= storage->memory.nbytes / dtype_size(dtype)) ||
           fail(PyExc_RuntimeError,
                "%s elements of shape %s and strides %s do not lie within %zu bytes",
                dtype_name(dtype), shape_text(shape).text, shape_text(ints_as_shape(stride)).text,
                storage->memory.nbytes);
}

static bool read_integers(PyObject *tuple, const char *name, int64_t *values, Ints *result) {
    Conversion conversion = integers_from_object(tuple, values, result);
    if (conversion == WRONG_TYPE)
        return fail(PyExc_RuntimeError, "the %s must be integers, not %R", name, tuple);
    return conversion == CONVERTED || fail_malformed("variable");
}

static PyTypeObject *variable_class(PyObject *class) {
    if (class == Py_None)
        return &VariableType;
    if (PyType_Check(class) && PyType_IsSubtype((PyTypeObject *)class, &VariableType))
        return (PyTypeObject *)class;
    return fail(PyExc_RuntimeError, "%R is not a subclass of Variable", class);
}

static Variable *load_variable(PyObject *record) {
    PyObject *version, *kind, *size_tuple, *stride_tuple, *requires_grad, *is_volatile, *class;
    StorageObject *object;
    const char *dtype_text;
    if (!PyArg_ParseTuple(record, "OOO!sO!O!O!O!O", &version, &kind, &StorageType, &object,
                          &dtype_text, &PyTuple_Type, &size_tuple, &PyTuple_Type, &stride_tuple,
                          &PyBool_Type, &requires_grad, &PyBool_Type, &is_volatile, &class))
        return fail_malformed("variable");
    int64_t sizes[MAX_DIMS], strides[MAX_DIMS];
    Ints size, stride;
    DType dtype;
    PyTypeObject *type = variable_class(class);
    if (!type || !dtype_from_name(dtype_text, &dtype) ||
        !read_integers(size_tuple, "sizes", sizes, &size) ||
        !read_integers(stride_tuple, "strides", strides, &stride))
        return NULL;
    if (!check_flags(dtype, requires_grad == Py_True, is_volatile == Py_True))
        return fail_malformed("variable");
    if (object->awaits_byte_swap &&
        !swap_bytes_anywhere(object->storage, dtype_size(dtype_to_real(dtype))))
        return NULL;
    object->awaits_byte_swap = false;
    if (!check_layout(object->storage, dtype, size, stride))
        return NULL;
    Variable *leaf =
        variable_adopt(storage_retain(object->storage), dtype, ints_as_shape(size), strides, 0);
    if (leaf)
        leaf->flags |= (requires_grad == Py_True ? REQUIRES_GRAD : 0) |
                       (is_volatile == Py_True ? IS_VOLATILE : 0);
    return variable_into_type(leaf, type);
}

/* The globals that streams name. */

/* The version comes first, because a newer format may change everything after it. */
static void *load_record(PyObject *record) {
    if (PyTuple_GET_SIZE(record) == 0 || !PyLong_CheckExact(PyTuple_GET_ITEM(record, 0)))
        return fail(PyExc_RuntimeError, "the record has no format version");
    int overflow;
    long version = PyLong_AsLongAndOverflow(PyTuple_GET_ITEM(record, 0), &overflow);
    if (version < 1 || version > FORMAT_VERSION)
        return fail(PyExc_RuntimeError, "the format version is %S, but this varlib reads 1 to %d%s",
                    PyTuple_GET_ITEM(record, 0), FORMAT_VERSION,
                    version > 1 ? "; upgrade varlib" : "");
    PyObject *kind = PyTuple_GET_SIZE(record) > 1 ? PyTuple_GET_ITEM(record, 1) : Py_None;
    if (PyUnicode_Check(kind) && PyUnicode_CompareWithASCIIString(kind, "storage") == 0)
        return load_storage(record);
    if (PyUnicode_Check(kind) && PyUnicode_CompareWithASCIIString(kind, "variable") == 0)
        return load_variable(record);
    return fail(PyExc_RuntimeError, "unknown kind of record %R", kind);
}

static PyObject *unpickle(PyObject *Py_UNUSED(self), PyObject *record) {
    PyObject *loaded = load_record(record);
    return loaded ? loaded : name_error("unpickle");
}

static PyObject *unpickle_extras(PyObject *Py_UNUSED(self), PyObject *args) {
    static LazyImport load_extras = {.module = "varlib._core.state", .name = "load_extras"};
    return lazy_import(&load_extras) ? PyObject_Call(load_extras.value, args, NULL) : NULL;
}

/* They claim to be varlib's own, so that streams do not depend on how the package is laid out. */
static bool add_global(PyObject *module, PyMethodDef *definition) {
    PyObject *home = PyUnicode_InternFromString("varlib");
    PyObject *function = home ? PyCFunction_NewEx(definition, NULL, home) : NULL;
    bool added = PyModule_AddObjectRef(module, definition->ml_name, function) == 0;
    Py_XDECREF(home);
    Py_XDECREF(function);
    return added;
}

bool unpickling_init(PyObject *module) {
    static PyMethodDef globals[] = {
        {"_unpickle", unpickle, METH_VARARGS, "Builds a Storage or a Variable from its record."},
        {"_unpickle_extras", unpickle_extras, METH_VARARGS,
         "Gives a loaded Variable its gradient, hooks and attributes."},
    };
    return add_global(module, &globals[0]) && add_global(module, &globals[1]) &&
           (unpickle_function = PyObject_GetAttrString(module, "_unpickle"));
}
