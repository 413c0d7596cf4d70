/* Methods about how a Variable lies in memory. Those that only describe it take no lock, so they
 * work even after its storage has shrunk. */
#include "bindings/slots.h"

#include "bindings/call/overriding.h"
#include "bindings/tensor/storage_type.h"
#include "ops/common/dims.h"
#include "ops/common/in_place.h"
#include "variable/size_object.h"

/* Begins the body of a method, which runs unless __torch_function__ takes the call. */
#define NO_ARGUMENT_METHOD(name)                                                 \
    ALWAYS_INLINE PyObject *name##_body(Variable *self);                         \
    static PyObject *name(PyObject *self, PyObject *Py_UNUSED(ignored)) {        \
        return is_self_overridden(self) ? call_self_override(#name, self)        \
                                        : name##_body((Variable *)self);         \
    }                                                                            \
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

NO_ARGUMENT_METHOD(is_contiguous) {
    return PyBool_FromLong(self->flags & IS_CONTIGUOUS);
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

#define NO_ARGUMENTS(name, doc) {#name, name, METH_NOARGS, #name "($self)\n--\n\n" doc}

PyMethodDef layout_methods[] = {
    NO_ARGUMENTS(dim, "The number of dimensions."),
    NO_ARGUMENTS(numel, "The number of elements."),
    {"ndimension", dim, METH_NOARGS, "ndimension($self)\n--\n\nAnother name for dim."},
    {"nelement", numel, METH_NOARGS, "nelement($self)\n--\n\nAnother name for numel."},
    NO_ARGUMENTS(element_size, "The bytes in one element."),
    NO_ARGUMENTS(storage_offset, "How many elements into its storage this Variable starts."),
    NO_ARGUMENTS(is_contiguous, "Whether the elements lie in row-major order with no gaps."),
    NO_ARGUMENTS(is_floating_point, "Whether the dtype is float32 or float64."),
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
    {0},
};
