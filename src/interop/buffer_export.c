#include "interop/buffer_export.h"

#include "graph/history.h"
#include "interop/python_module.h"

/* Keeps bytes alive and in place through exactly one of `storage` and `block`. */
typedef struct {
    PyObject_VAR_HEAD Storage *storage; /* counts this among its exports */
    Block *block;
    char *data;
    Py_ssize_t nbytes;
    DType dtype;
    bool writable;
    Py_ssize_t dims[]; /* sizes, and then strides in bytes */
} Export;

static PyTypeObject ExportType;

bool variable_check_exportable(const Variable *variable) {
    if (variable->device != DEVICE_CPU)
        return fail(PyExc_TypeError, "cannot export a Variable on the %s device%s",
                    device_name(variable->device),
                    device_is_cuda(variable->device) ? "; call cpu() on it first" : "");
    if (has_tangent(variable))
        return fail(PyExc_RuntimeError,
                    "cannot export a Variable that has a tangent; call detach() on it first");
    return !variable_requires_grad(variable) || grad_mode_off ||
           fail(PyExc_RuntimeError,
                "cannot export a Variable that requires grad; call detach() on it first");
}

bool begin_export(Variable *variable, char **data) {
    TELL_MODE(escape, "a tensor's memory as an array or a buffer");
    if (!check_unbatched(variable->storage, "export a Variable's memory"))
        return false;
    if (variable->storage->stands_in)
        *data = (char *)variable_read(variable);
    else if (!variable_write(variable, KEEP_CONTENTS, data))
        return false;
    storage_retain(variable->storage)->exports++;
    return true;
}

void end_export(Storage *storage) {
    storage->exports--;
    storage_release(storage);
}

static Export *export_new(DType dtype, Shape shape, const int64_t *strides) {
    if (!*dtype_table[dtype].formats)
        return fail(PyExc_TypeError, "arrays and buffers have no %s; call float() first",
                    dtype_name(dtype));
    Export *self = PyObject_NewVar(Export, &ExportType, 2 * shape.ndim);
    if (!self)
        return NULL;
    self->storage = NULL;
    self->block = NULL;
    self->nbytes = shape_checked_numel(shape) * dtype_size(dtype);
    self->dtype = dtype;
    self->writable = false;
    for (int d = 0; d < shape.ndim; d++) {
        self->dims[d] = shape.sizes[d];
        self->dims[shape.ndim + d] = strides[d] * dtype_size(dtype);
    }
    return self;
}

PyObject *export_writable(Variable *variable) {
    Export *self = export_new(variable->dtype, shape_of(variable), strides_of(variable));
    if (!self || !begin_export(variable, &self->data)) {
        Py_XDECREF(self);
        return NULL;
    }
    self->storage = variable->storage;
    self->writable = !variable->storage->stands_in;
    return (PyObject *)self;
}

static void hold_for_reading(Export *self, Storage *storage, const char *data) {
    self->data = (char *)data; /* the buffer protocol has no const, only its read-only flag */
    if (storage->shared) {
        self->block = block_retain(storage->shared);
    } else {
        self->storage = storage_retain(storage);
        storage->exports++;
    }
}

PyObject *export_for_reading(Variable *variable) {
    TELL_MODE(escape, "a tensor's memory as an array or a buffer");
    if (!check_unbatched(variable->storage, "export a Variable's memory"))
        return NULL;
    Export *self = export_new(variable->dtype, shape_of(variable), strides_of(variable));
    if (self)
        hold_for_reading(self, variable->storage, variable_read(variable));
    return (PyObject *)self;
}

PyObject *export_snapshot(Storage *storage) {
    Storage *copy = storage_clone(storage);
    if (!copy)
        return NULL;
    Export *self =
        export_new(DTYPE_UINT8, (Shape){1, (int64_t[]){copy->memory.nbytes}}, (int64_t[]){1});
    if (self)
        hold_for_reading(self, copy, storage_read(copy));
    storage_release(copy);
    return (PyObject *)self;
}

bool is_snapshot(PyObject *object) {
    return Py_IS_TYPE(object, &ExportType) && !((Export *)object)->writable;
}

PyObject *numpy_array_over(PyObject *export) {
    static LazyImport asarray = {.module = "numpy", .name = "asarray"};
    PyObject *function = export ? lazy_import(&asarray) : NULL;
    /* Through a memoryview, so that NumPy cannot take a failed request for an opaque object. */
    PyObject *view = function ? PyMemoryView_FromObject(export) : NULL;
    PyObject *array = view ? PyObject_CallOneArg(function, view) : NULL;
    Py_XDECREF(view);
    Py_XDECREF(export);
    return array;
}

static bool has_flags(int flags, int wanted) {
    return (flags & wanted) == wanted;
}

/* The order that a request insists on: 'C', 'F', 'A' for either, or 0. */
static char required_order(int flags) {
    if (!has_flags(flags, PyBUF_STRIDES) || has_flags(flags, PyBUF_C_CONTIGUOUS))
        return 'C';
    if (has_flags(flags, PyBUF_F_CONTIGUOUS))
        return 'F';
    return has_flags(flags, PyBUF_ANY_CONTIGUOUS) ? 'A' : 0;
}

/* NumPy has a notation of its own for complex numbers. */
static const char *format_of(DType dtype) {
    if (dtype_is_complex(dtype))
        return dtype == DTYPE_COMPLEX64 ? "Zf" : "Zd";
    return strchr(dtype_table[dtype].formats, 0) - 1;
}

static int export_getbuffer(PyObject *object, Py_buffer *view, int flags) {
    static Element nothing; /* consumers may take a NULL pointer for a failure */
    Export *self = (Export *)object;
    int ndim = (int)Py_SIZE(self) / 2;
    *view = (Py_buffer){
        .buf = self->nbytes ? self->data : nothing.bytes,
        .len = self->nbytes,
        .itemsize = dtype_size(self->dtype),
        .readonly = !self->writable,
        .ndim = ndim,
        .format = has_flags(flags, PyBUF_FORMAT) ? (char *)format_of(self->dtype) : NULL,
        .shape = ndim ? self->dims : NULL,
        .strides = ndim ? self->dims + ndim : NULL,
    };
    bool refuses_writing = has_flags(flags, PyBUF_WRITABLE) && !self->writable;
    char order = required_order(flags);
    if (refuses_writing || (order && !PyBuffer_IsContiguous(view, order))) {
        PyErr_SetString(PyExc_BufferError, refuses_writing
                                               ? "this view of a Variable's memory is read-only"
                                               : "the Variable is not contiguous in that order");
        return -1;
    }
    if (!has_flags(flags, PyBUF_STRIDES))
        view->strides = NULL;
    if (!has_flags(flags, PyBUF_ND)) {
        view->shape = NULL;
        view->ndim = 1;
    }
    view->obj = Py_NewRef(self);
    return 0;
}

static void export_dealloc(PyObject *object) {
    Export *self = (Export *)object;
    if (self->storage)
        end_export(self->storage);
    if (self->block)
        block_release(self->block);
    PyObject_Free(self);
}

static PyTypeObject ExportType = {
    PyVarObject_HEAD_INIT(NULL, 0).tp_name = "varlib._varext.Export",
    .tp_doc = "Keeps a Variable's memory in place while another library uses it.",
    .tp_basicsize = sizeof(Export),
    .tp_itemsize = sizeof(Py_ssize_t),
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_DISALLOW_INSTANTIATION,
    .tp_dealloc = export_dealloc,
    .tp_as_buffer = &(PyBufferProcs){.bf_getbuffer = export_getbuffer},
};

bool buffer_export_init(void) {
    return PyType_Ready(&ExportType) == 0;
}
