/* Methods about how a Variable lies in memory. Those that only describe it take no lock, so they
 * work even after its storage has shrunk. */
#include "bindings/slots.h"

#include "bindings/call/overriding.h"
#include "bindings/tensor/storage_type.h"
#include "ops/common/dims.h"
#include "ops/common/in_place.h"
#include "variable/size_object.h"

/* Begins the body of a method, which runs unless __torch_function__ takes the call. */
#define NO_ARGUMENT_METHOD(name)                                          \
    ALWAYS_INLINE PyObject *name##_body(Variable *self);                  \
    static PyObject *name(PyObject *self, PyObject *Py_UNUSED(ignored)) { \
        return is_self_overridden(self) ? call_self_override(#name, self) \
                                        : name##_body((Variable *)self);  \
    }                                                                     \
    ALWAYS_INLINE PyObject *name##_body(Variable *self)

NO_ARGUMENT_METHOD(dim) {
    return PyLong_FromLong(self->ndim);
}

NO_ARGUMENT_METHOD(numel) {
    return PyLong_FromLongLong(self->numel);
}

NO_ARGUMENT_METHOD(element_size) {
    return PyLong_FromLongLong(dtype_size(self->dtype));
}

NO_ARGUMENT_METHOD(storage_offset) {
    TELL_MODE(escape, "storage_offset()");
    return PyLong_FromLongLong(self->offset);
}

static bool is_only_a_format(PyObject *const *args, Py_ssize_t count, PyObject *keywords) {
    return count == 0 && PyTuple_GET_SIZE(keywords) == 1 &&
           PyUnicode_CompareWithASCIIString(PyTuple_GET_ITEM(keywords, 0), "memory_format") == 0 &&
           (args[0] == Py_None || Py_IS_TYPE(args[0], Py_TYPE(format_objects[CONTIGUOUS_FORMAT])));
}

/* Both memory formats ask the same of a Variable. */
static PyObject *is_contiguous(PyObject *self, PyObject *const *args, Py_ssize_t count,
                               PyObject *keywords) {
    if (UNLIKELY(count || (keywords && PyTuple_GET_SIZE(keywords))) &&
        !is_only_a_format(args, count, keywords))
        return fail(PyExc_TypeError, "is_contiguous: expected only a memory_format, by keyword");
    return is_self_overridden(self) ? call_self_override("is_contiguous", self)
                                    : PyBool_FromLong(((Variable *)self)->flags & IS_CONTIGUOUS);
}

NO_ARGUMENT_METHOD(is_floating_point) {
    return PyBool_FromLong(dtype_is_floating(self->dtype));
}

NO_ARGUMENT_METHOD(is_cow) {
    TELL_MODE(escape, "is_cow()");
    return PyBool_FromLong(self->storage->shared != NULL);
}

NO_ARGUMENT_METHOD(untyped_storage) {
    return storage_object(storage_retain(self->storage));
}

static PyObject *address(const Variable *self) {
    TELL_MODE(escape, "a tensor's address");
    if (!check_unbatched(self->storage, "give a Variable's address"))
        return NULL;
    bool has_bytes = self->numel > 0 && storage_read(self->storage);
    return PyLong_FromVoidPtr(has_bytes ? (void *)variable_read(self) : NULL);
}

NO_ARGUMENT_METHOD(const_data_ptr) {
    return address(self);
}

NO_ARGUMENT_METHOD(data_ptr) {
    self->layout_locks++;
    bool escaped = is_batched(self) || storage_escape(self->storage);
    self->layout_locks--;
    return escaped ? address(self) : name_error("data_ptr");
}

/* The detail says whether it is the strides that are wanted. */
static void *call_size_or_stride(const Call *call) {
    const Variable *x = (Variable *)call->args[0].object;
    const int64_t *values = call->detail ? strides_of(x) : x->sizes;
    if (call->args[1].is_none)
        return call->detail ? tuple_from_integers(values, x->ndim) : size_from_shape(shape_of(x));
    int dim;
    if (x->ndim == 0)
        return fail(PyExc_IndexError, "the Variable has no dimensions");
    return wrap_dim(call->args[1].integer, x->ndim, &dim) ? PyLong_FromLongLong(values[dim]) : NULL;
}

static void *call_resize(const Call *call) {
    Variable *x = (Variable *)call->args[0].object;
    return resize_variable(x, ints_as_shape(call->args[1].ints)) ? variable_ref(x) : NULL;
}

static void *call_elements_of(const Call *call) {
    if (!Py_IS_TYPE(call->args[0].object, &StorageType))
        return fail(PyExc_TypeError, "expected a Variable or a Storage, not %s",
                    Py_TYPE(call->args[0].object)->tp_name);
    TELL_MODE(escape, "a tensor's storage");
    Storage *storage = ((StorageObject *)call->args[0].object)->storage;
    const DType dtype = call->args[1].dtype;
    if ((uintptr_t)storage_read(storage) % dtype_size(dtype_to_real(dtype)))
        return fail(PyExc_RuntimeError, "the storage is not aligned for %s", dtype_name(dtype));
    const int64_t count = (int64_t)storage->memory.nbytes / dtype_size(dtype), stride = 1;
    return variable_adopt(storage_retain(storage), dtype, (Shape){1, &count}, &stride, 0);
}

static void *call_increment_version(const Call *call) {
    TELL_MODE(escape, "a change of a tensor's version");
    bump_version(call->args[0].tensor);
    Py_RETURN_NONE;
}

#define NO_ARGUMENTS(name, doc) {#name, name, METH_NOARGS, #name "($self)\n--\n\n" doc}

PyMethodDef layout_methods[] = {
    NO_ARGUMENTS(dim, "The number of dimensions."),
    NO_ARGUMENTS(numel, "The number of elements."),
    {"ndimension", dim, METH_NOARGS, "ndimension($self)\n--\n\nAnother name for dim."},
    {"nelement", numel, METH_NOARGS, "nelement($self)\n--\n\nAnother name for numel."},
    NO_ARGUMENTS(element_size, "The bytes in one element."),
    NO_ARGUMENTS(storage_offset, "How many elements into its storage this Variable starts."),
    {"is_contiguous", (PyCFunction)(void (*)(void))is_contiguous, METH_FASTCALL | METH_KEYWORDS,
     "is_contiguous($self, *, memory_format=None)\n--\n\n"
     "Whether the elements lie in row-major order with no gaps."},
    NO_ARGUMENTS(is_floating_point, "Whether the dtype is a real floating point one."),
    NO_ARGUMENTS(is_cow, "Whether the storage is in the copy-on-write state."),
    NO_ARGUMENTS(untyped_storage, "The Storage that holds the elements."),
    NO_ARGUMENTS(const_data_ptr, "The address of the first element, for reading only."),
    NO_ARGUMENTS(data_ptr, "The address of the first element, for reading and writing."),
    {0},
};

/* A method's first argument is always a Variable; as an `object` it is not locked. */
const OpDefinition layout_ops[] = {
    {"size(input: object, dim: int | None = None) -> Any",
     "The shape, or the size of one dimension.", METHOD, call_size_or_stride},
    {"stride(input: object, dim: int | None = None) -> Any",
     "The steps between elements, in elements, along each dimension or along one.", METHOD,
     call_size_or_stride, &(const bool){true}},
    {"resize_(input: object, *size: Ints) -> Tensor",
     "Takes a new shape in row-major order, growing the storage if need be. New elements are not "
     "initialized.",
     METHOD, call_resize},
    {"_elements_of(storage: object, dtype: dtype) -> Tensor", "A vector over a whole Storage.",
     FUNCTION | KEEPS_HALVES, call_elements_of},
    {"_increment_version(input: Tensor) -> None", "Counts as a write.", FUNCTION | KEEPS_HALVES,
     call_increment_version},
    {0},
};
