/* Writing pickles. */
#include "bindings/slots.h"

#include "bindings/call/overriding.h"
#include "bindings/tensor/pickle_format.h"
#include "bindings/tensor/storage_type.h"
#include "dispatch/copy.h"
#include "graph/history.h"
#include "interop/buffer_export.h"
#include "interop/python_module.h"
#include "variable/size_object.h"

Storage *storage_on_device(Storage *storage, Device device) {
    if (!storage || storage->device == device)
        return storage;
    Shape shape = {1, (int64_t[]){storage->memory.nbytes}};
    Variable *bytes = variable_adopt(storage, DTYPE_UINT8, shape, NULL, 0), *copy = NULL;
    if (bytes && variable_lock_layout(bytes)) {
        copy = copy_new(bytes, DTYPE_UINT8, device);
        variable_unlock_layout(bytes);
    }
    Storage *result = copy ? storage_retain(copy->storage) : NULL;
    Py_XDECREF(bytes);
    Py_XDECREF(copy);
    return result;
}

static PyObject *payload_of(Storage *storage, long protocol) {
    TELL_MODE(escape, "a pickle of a tensor");
    if (!check_unbatched(storage, "pickle a Variable"))
        return NULL;
    if (storage->device == DEVICE_META)
        return Py_NewRef(Py_None);
    Storage *host = storage_on_device(storage_retain(storage), DEVICE_CPU);
    if (!host)
        return NULL;
    PyObject *payload;
    if (protocol < 5 || host->memory.nbytes < LARGE_PAYLOAD)
        payload = PyBytes_FromStringAndSize(storage_read(host), host->memory.nbytes);
    else if ((payload = export_snapshot(host)))
        Py_SETREF(payload, PyPickleBuffer_FromObject(payload));
    storage_release(host);
    return payload;
}

PyObject *storage_reduce_ex(PyObject *self, PyObject *protocol_object) {
    Storage *storage = ((StorageObject *)self)->storage;
    long protocol = PyLong_AsLong(protocol_object);
    if (protocol == -1 && PyErr_Occurred())
        return NULL;
    storage->layout_locks++; /* so that the payload has the size that goes with it */
    Py_ssize_t nbytes = storage->memory.nbytes;
    PyObject *payload = payload_of(storage, protocol);
    storage->layout_locks--;
    if (!payload)
        return name_error("pickle");
    return Py_BuildValue("O(isNnss)", unpickle_function, FORMAT_VERSION, "storage", payload, nbytes,
                         NATIVE_BYTE_ORDER, device_name(storage->device));
}

/* The storage to write, and the strides that go with it: the Variable's own if it shows all of its
 * storage, and otherwise those of a copy of its elements. Expanded elements are written once, and
 * so are those of windows that overlap. */
static Storage *storage_to_write(Variable *self, int64_t *strides) {
    int64_t distinct[MAX_DIMS];
    for (int d = 0; d < self->ndim; d++)
        distinct[d] = strides_of(self)[d] == 0 && self->sizes[d] > 1 ? 1 : self->sizes[d];
    Shape shape = {self->ndim, distinct};
    int64_t span = strides_span(shape, strides_of(self)), step = 1;
    bool as_span = span < checked_numel(shape, self->dtype);
    Variable *elements = as_span ? variable_alias_as(self, (Shape){1, &span}, &step, self->offset)
                                 : variable_alias_as(self, shape, strides_of(self), self->offset);
    if (elements && !variable_covers_storage(elements))
        Py_SETREF(elements, copy_new(elements, elements->dtype, elements->device));
    if (!elements)
        return NULL;
    for (int d = 0; d < self->ndim; d++)
        strides[d] = distinct[d] == self->sizes[d] ? strides_of(as_span ? self : elements)[d] : 0;
    Storage *storage = storage_retain(elements->storage);
    Py_DECREF(elements);
    return storage;
}

static PyObject *variable_record(Variable *self) {
    int64_t strides[MAX_DIMS];
    if (!check_has_state(self) || !variable_lock_layout(self))
        return NULL;
    PyObject *storage = storage_object(storage_to_write(self, strides));
    PyObject *size = storage ? tuple_from_integers(self->sizes, self->ndim) : NULL;
    PyObject *stride = size ? tuple_from_integers(strides, self->ndim) : NULL;
    PyObject *record =
        stride
            ? Py_BuildValue("(isOsOOOOO)", FORMAT_VERSION, "variable", storage,
                            dtype_name(self->dtype), size, stride,
                            variable_requires_grad(self) ? Py_True : Py_False,
                            self->flags & IS_VOLATILE ? Py_True : Py_False,
                            Py_IS_TYPE(self, &VariableType) ? Py_None : (PyObject *)Py_TYPE(self))
            : NULL;
    variable_unlock_layout(self);
    Py_XDECREF(storage);
    Py_XDECREF(size);
    Py_XDECREF(stride);
    return record;
}

static bool is_plain(const Variable *self) {
    return Py_IS_TYPE(self, &VariableType) && !self->grad && !self->hooks && !self->dict;
}

static PyObject *reduce(PyObject *object, PyObject *Py_UNUSED(ignored)) {
    static LazyImport with_extras = {.module = "varlib._core.state", .name = "reduce_with_extras"};
    Variable *self = (Variable *)object;
    PyObject *record = variable_record(self);
    if (!record)
        return name_error("pickle");
    if (is_plain(self))
        return Py_BuildValue("ON", unpickle_function, record);
    return lazy_call(&with_extras, "(ON)", self, record);
}

/* object's own __reduce_ex__ would get here too, by a slower route that a subclass needs. */
static PyObject *reduce_ex(PyObject *self, PyObject *protocol) {
    if (is_self_overridden(self))
        return call_method_override("__reduce_ex__", (PyObject *[]){self, protocol}, 2);
    return Py_IS_TYPE(self, &VariableType) ? reduce(self, NULL)
                                           : PyObject_CallMethod(self, "__reduce__", NULL);
}

PyMethodDef pickling_methods[] = {
    {"__reduce__", reduce, METH_NOARGS, NULL},
    {"__reduce_ex__", reduce_ex, METH_O, NULL},
    {0},
};
