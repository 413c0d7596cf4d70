/* A Variable's elements as Python numbers, lists and text. */
#include "bindings/slots.h"

#include "bindings/call/overriding.h"
#include "dispatch/copy.h"
#include "graph/history.h"
#include "interop/nested.h"
#include "interop/numbers.h"
#include "interop/python_module.h"

/* Where the value of a Variable with one element can be read, or NULL. `error` is the exception for
 * any other count, which PyTorch chooses by caller. */
static const void *find_only_element(PyObject *object, const char *name, PyObject *error,
                                     bool only_truth, Element *spare) {
    const Variable *self = (Variable *)object;
    if (UNLIKELY(self->numel != 1))
        fail(error, "expected exactly one element, but shape %s has %lld", SHAPE_TEXT(self),
             (long long)self->numel);
    else if (LIKELY(self->device == DEVICE_CPU && !self->storage->shrunk && !is_batched(self))) {
        TELL_MODE(read, self, only_truth);
        return variable_read(self);
    } else if (variable_fetch_first(self, spare))
        return spare;
    return name_error(name);
}

static bool only_real_element(PyObject *self, const char *name, PyObject *error, Scalar *value) {
    Element spare;
    const void *element = find_only_element(self, name, error, false, &spare);
    const DType dtype = ((Variable *)self)->dtype;
    if (!element)
        return false;
    *value = scalar_load(element, dtype);
    return LIKELY(!dtype_is_complex(dtype)) ||
           complex_check_fits(complex_load(element, dtype), DTYPE_FLOAT64) || name_error(name);
}

static PyObject *item(PyObject *self, PyObject *Py_UNUSED(ignored)) {
    if (is_self_overridden(self))
        return call_self_override("item", self);
    Element spare;
    const void *element = find_only_element(self, "item", PyExc_RuntimeError, false, &spare);
    return element ? element_to_object(element, ((Variable *)self)->dtype) : NULL;
}

static PyObject *to_complex(PyObject *self, PyObject *Py_UNUSED(ignored)) {
    if (is_self_overridden(self))
        return call_self_override("__complex__", self);
    Element spare;
    const void *element = find_only_element(self, "complex", PyExc_ValueError, false, &spare);
    if (!element)
        return NULL;
    const Complex128 value = complex_load(element, ((Variable *)self)->dtype);
    return warn_if_gradient_is_lost((Variable *)self) ? PyComplex_FromDoubles(RE(value), IM(value))
                                                      : NULL;
}

PyObject *variable_to_float(PyObject *self) {
    if (is_self_overridden(self))
        return call_self_override("__float__", self);
    Scalar value;
    if (!only_real_element(self, "float", PyExc_ValueError, &value) ||
        !warn_if_gradient_is_lost((Variable *)self))
        return NULL;
    return PyFloat_FromDouble(scalar_as_real(value));
}

PyObject *variable_to_int(PyObject *self) {
    if (is_self_overridden(self))
        return call_self_override("__int__", self);
    Scalar value;
    if (!only_real_element(self, "int", PyExc_ValueError, &value))
        return NULL;
    return value.kind == KIND_FLOAT ? PyLong_FromDouble(value.real)
                                    : PyLong_FromLongLong(value.integer);
}

PyObject *variable_to_index(PyObject *self) {
    if (is_self_overridden(self))
        return call_self_override("__index__", self);
    Scalar value;
    if (dtype_is_inexact(((Variable *)self)->dtype))
        return PyErr_Format(PyExc_TypeError, "index: a %s Variable cannot be used as an integer",
                            dtype_name(((Variable *)self)->dtype));
    return only_real_element(self, "index", PyExc_TypeError, &value)
               ? PyLong_FromLongLong(value.integer)
               : NULL;
}

int variable_to_bool(PyObject *self) {
    if (is_self_overridden(self))
        return truth_of_override("__bool__", (PyObject *[]){self}, 1);
    Element spare;
    const void *element = find_only_element(self, "bool", PyExc_RuntimeError, true, &spare);
    return element ? complex_load(element, ((Variable *)self)->dtype) != 0 : -1;
}

PyObject *variable_repr(PyObject *self) {
    if (is_self_overridden(self))
        return call_self_override("__repr__", self);
    static LazyImport format_variable = {.module = "varlib._core.printing",
                                         .name = "format_variable"};
    return lazy_call(&format_variable, "(O)", self);
}

/* A Variable with no dimensions formats as its number does. */
static PyObject *format(PyObject *object, PyObject *spec) {
    if (is_self_overridden(object))
        return call_method_override("__format__", (PyObject *[]){object, spec}, 2);
    const Variable *self = (Variable *)object;
    if (self->ndim > 0 || self->device == DEVICE_META || !PyUnicode_Check(spec))
        return PyObject_CallMethod((PyObject *)&PyBaseObject_Type, "__format__", "OO", object,
                                   spec);
    PyObject *number = item(object, NULL);
    if (number)
        Py_SETREF(number, PyObject_Format(number, spec));
    return number;
}

static void *call_tolist(const Call *call) {
    Variable *x = call->args[0].tensor;
    Variable *host =
        device_is_cuda(x->device) ? copy_new(x, x->dtype, DEVICE_CPU) : variable_ref(x);
    PyObject *nested = host ? variable_to_nested(host) : NULL;
    Py_XDECREF(host);
    return nested;
}

static PyObject *storage(PyObject *self, PyObject *Py_UNUSED(ignored)) {
    static LazyImport typed = {.module = "varlib._compat.typed_storage", .name = "TypedStorage"};
    return lazy_call(&typed, "(O)", self);
}

PyMethodDef value_methods[] = {
    {"storage", storage, METH_NOARGS,
     "storage($self)\n--\n\nAs untyped_storage(), but counted and indexed in elements."},
    {"item", item, METH_NOARGS, "item($self)\n--\n\nThe only element, as a Python number."},
    {"__complex__", to_complex, METH_NOARGS, NULL},
    {"__format__", format, METH_O, NULL},
    {0},
};

const OpDefinition value_ops[] = {
    {"tolist(input: Tensor) -> Any",
     "The elements as nested lists, or as a number if there are no dimensions.", METHOD,
     call_tolist},
    {0},
};
