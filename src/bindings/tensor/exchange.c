/* Handing Variables to other libraries, and taking theirs. */
#include "bindings/slots.h"

#include "dispatch/copy.h"
#include "graph/history.h"
#include "interop/arrays.h"
#include "interop/buffer_export.h"
#include "interop/buffer_import.h"
#include "interop/cuda_array.h"
#include "interop/python_module.h"
#include "ops/ops.h"

static PyObject *checked_export(Variable *self) {
    if (!variable_check_exportable(self) || !variable_lock_layout(self))
        return NULL;
    PyObject *export = export_writable(self);
    variable_unlock_layout(self);
    return export;
}

/* Always writable, since NumPy asks for no more than a read-only buffer and users expect to write
 * through np.asarray. */
static int variable_getbuffer(PyObject *self, Py_buffer *view, int flags) {
    view->obj = NULL;
    PyObject *export = checked_export((Variable *)self);
    int status = export ? PyObject_GetBuffer(export, view, flags) : -1;
    Py_XDECREF(export);
    if (status < 0)
        name_error("buffer");
    return status;
}

PyBufferProcs variable_as_buffer = {.bf_getbuffer = variable_getbuffer};

static PyObject *numpy_copy_from_device(Variable *x) {
    Variable *host = copy_new(x, x->dtype, DEVICE_CPU);
    PyObject *array = host ? numpy_array_over(export_writable(host)) : NULL;
    Py_XDECREF(host);
    return array;
}

static void *call_numpy(const Call *call) {
    Variable *x = call->args[0].tensor;
    if (call->args[1].flag && device_is_cuda(x->device))
        return numpy_copy_from_device(x);
    if (call->args[1].flag && variable_check_readable(x))
        return numpy_array_over(export_writable(x));
    return call->args[1].flag ? NULL : numpy_array_over(checked_export(x));
}

/* NumPy tries the buffer protocol first, and comes here for the reason if that fails. */
static void *call_array(const Call *call) {
    static LazyImport convert = {.module = "varlib._core.numpy", .name = "converted"};
    const Argument *dtype = &call->args[1], *copy = &call->args[2];
    return lazy_call(&convert, "(NOO)", numpy_array_over(checked_export(call->args[0].tensor)),
                     dtype->is_none ? Py_None : dtype->object,
                     copy->is_none ? Py_None
                     : copy->flag  ? Py_True
                                   : Py_False);
}

/* Makes a result of NumPy's a Variable again, unless varlib lacks its dtype. */
static PyObject *array_wrap(PyObject *Py_UNUSED(self), PyObject *args) {
    PyObject *array, *context, *return_scalar;
    if (!PyArg_UnpackTuple(args, "__array_wrap__", 1, 3, &array, &context, &return_scalar))
        return NULL;
    Variable *wrapped = variable_from_buffer(array);
    if (!wrapped && is_numpy_array(array) && forget_refused_dtype())
        return Py_NewRef(array);
    return wrapped ? (PyObject *)wrapped : name_error("__array_wrap__");
}

/* What an operator is to take for `left`, or None if NumPy had better compute the result: for a
 * dtype that varlib lacks, or a product of two dtypes, which np.matmul allows. */
static PyObject *operand_for(PyObject *method, PyObject *left, const Variable *right) {
    Py_buffer view;
    ForeignArray array;
    if (!is_numpy_array(left))
        return Py_NewRef(is_numpy_scalar(left) ? left : Py_None);
    bool needs_graph = variable_requires_grad(right) || has_tangent(right);
    if (!buffer_open(left, &view, &array))
        return forget_refused_dtype() ? Py_NewRef(needs_graph ? left : Py_None) : NULL;
    PyBuffer_Release(&view);
    if (PyUnicode_CompareWithASCIIString(method, "__rmatmul__") == 0)
        return Py_NewRef(needs_graph || array.dtype == right->dtype ? left : Py_None);
    /* NumPy makes an array of a scalar before it compares, but a number promotes differently. */
    bool compares = PyUnicode_READ_CHAR(method, 2) != 'r';
    return compares && array.ndim == 0 ? PyObject_CallMethod(left, "item", NULL) : Py_NewRef(left);
}

/* `left` and the Variable under the operator that the ufunc stands for, or NotImplemented. */
static PyObject *apply_operator(PyObject *ufunc, PyObject *left, PyObject *right) {
    static LazyImport reflected = {.module = "varlib._core.numpy", .name = "REFLECTED_OPERATORS"};
    PyObject *methods = lazy_import(&reflected);
    PyObject *method = methods ? PyDict_GetItemWithError(methods, ufunc) : NULL;
    if (!method)
        return PyErr_Occurred() ? NULL : Py_NewRef(Py_NotImplemented);
    PyObject *operand = operand_for(method, left, (Variable *)right);
    if (operand)
        Py_SETREF(operand, operand == Py_None ? Py_NewRef(Py_NotImplemented)
                                              : PyObject_CallMethodOneArg(right, method, operand));
    return operand;
}

/* NumPy comes here for `array * x` as well as for np.exp(x). Without this method it would leave
 * `array += x` to us too, which would then bind the name to a Variable and not change the array. */
static PyObject *array_ufunc(PyObject *self, PyObject *const *args, Py_ssize_t count,
                             PyObject *keywords) {
    static LazyImport apply_ufunc = {.module = "varlib._core.numpy", .name = "apply_ufunc"};
    if (count == 4 && args[3] == self && !keywords && PyUnicode_Check(args[1]) &&
        PyUnicode_CompareWithASCIIString(args[1], "__call__") == 0) {
        PyObject *result = apply_operator(args[0], args[2], self);
        if (result != Py_NotImplemented)
            return result;
        Py_DECREF(result);
    }
    PyObject *function = lazy_import(&apply_ufunc);
    PyObject *method = function ? PyMethod_New(function, self) : NULL;
    PyObject *result = method ? PyObject_Vectorcall(method, args, count, keywords) : NULL;
    Py_XDECREF(method);
    return result;
}

/* An array that has to be converted is simply copied, and the copy is the caller's to write to. */
static Variable *from_array(PyObject *data, const DType *dtype, const Device *device) {
    bool converts = device && *device != DEVICE_CPU;
    if (dtype && !converts) {
        Py_buffer view;
        ForeignArray array;
        bool opened = buffer_open(data, &view, &array);
        if (opened)
            PyBuffer_Release(&view);
        else if (!forget_refused_dtype())
            return NULL;
        converts = !opened || array.dtype != *dtype;
    }
    return converts ? op_tensor(data, dtype, device) : variable_from_array(data);
}

static Variable *shared_or_copied(PyObject *data, const DType *dtype, const Device *device) {
    Variable *source;
    int is_cuda_array;
    if (is_variable(data))
        source = (Variable *)Py_NewRef(data);
    else if (is_numpy_array(data))
        return from_array(data, dtype, device);
    else if ((is_cuda_array = has_cuda_array_interface(data)))
        source = is_cuda_array > 0 ? variable_from_cuda_array(data) : NULL;
    else
        return op_tensor(data, dtype, device);
    Variable *result = NULL;
    if (source && (!dtype || warn_if_imaginary_is_lost(source, *dtype)) &&
        variable_lock_layout(source)) {
        result = op_to(source, dtype ? *dtype : source->dtype, device ? *device : source->device);
        if (result)
            result->flags |= source->flags & IS_VOLATILE;
        variable_unlock_layout(source);
    }
    Py_XDECREF(source);
    return result;
}

static void *call_as_tensor(const Call *call) {
    const Argument *dtype = &call->args[1], *device = &call->args[2];
    return shared_or_copied(call->args[0].object, dtype->is_none ? NULL : &dtype->dtype,
                            device->is_none ? NULL : &device->device);
}

PyMethodDef exchange_methods[] = {
    {"__array_wrap__", array_wrap, METH_VARARGS, NULL},
    {"__array_ufunc__", (PyCFunction)(void (*)(void))array_ufunc, METH_FASTCALL | METH_KEYWORDS,
     NULL},
    {0},
};

const OpDefinition exchange_ops[] = {
    {"numpy(input: Tensor, *, force: bool = False) -> Any",
     "A NumPy array over the same memory. With force, even if this Variable requires grad, and a "
     "copy if it is on a CUDA device.",
     METHOD, call_numpy},
    {"__array__(input: Tensor, dtype: object | None = None, copy: bool | None = None) -> Any",
     "This Variable as a NumPy array.", METHOD, call_array},
    {"as_tensor(data: object, dtype: dtype | None = None, device: Device | None = None) -> Tensor",
     "As tensor, but a Variable or an array that needs no conversion is not copied.",
     FUNCTION | ANY_CLASS, call_as_tensor},
    {0},
};
