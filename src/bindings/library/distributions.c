/* What every distribution does with its arguments: broadcasting them and checking their ranges. */
#include "bindings/slots.h"

#include <math.h>

#include "dispatch/launch.h"
#include "interop/python_module.h"
#include "kernels/range.h"
#include "ops/ops.h"
#include "variable/device_object.h"
#include "variable/overrides.h"
#include "variable/size_object.h"

/* Broadcasting. */

static bool widen(Layout *common, Shape shape) {
    int ndim = common->ndim;
    int64_t before[MAX_DIMS];
    memcpy(before, common->sizes, ndim * sizeof(int64_t));
    return shape_broadcast(common->sizes, &common->ndim, shape) ||
           fail(PyExc_RuntimeError, "cannot broadcast shapes %s and %s", shape_text(shape).text,
                shape_text((Shape){ndim, before}).text);
}

static PyObject *number_as_variable(PyObject *number, DType dtype, Device device) {
    static LazyImport real = {.module = "numbers", .name = "Real"};
    if (!PyFloat_Check(number) && !PyLong_Check(number)) {
        int is_real = lazy_import(&real) ? PyObject_IsInstance(number, real.value) : -1;
        if (is_real <= 0)
            return is_real < 0 ? NULL
                               : fail(PyExc_ValueError, "expected a Variable or a number, not a %s",
                                      Py_TYPE(number)->tp_name);
    }
    double value = PyFloat_AsDouble(number);
    if (value == -1 && PyErr_Occurred())
        return NULL;
    return (PyObject *)op_full((Shape){0, &(int64_t){0}}, real_scalar(value), dtype, device);
}

/* Consumes the Variable. Its own method does the work, and so locks it and records. */
static PyObject *expanded(PyObject *variable, Shape shape) {
    static PyObject *method;
    if (!variable || shape_equal(shape_of((Variable *)variable), shape))
        return variable;
    if (!method)
        method = PyUnicode_InternFromString("expand");
    PyObject *size = method ? tuple_from_integers(shape.sizes, shape.ndim) : NULL;
    Py_SETREF(variable, size ? PyObject_CallMethodOneArg(variable, method, size) : NULL);
    Py_XDECREF(size);
    return variable;
}

static PyObject *broadcast_all(PyObject *Py_UNUSED(module), PyObject *const *values,
                               Py_ssize_t count) {
    Layout common;
    common.ndim = 0;
    DType dtype = default_dtype;
    Device device = DEVICE_CPU;
    if (UNLIKELY(default_device) && !device_from_object(default_device, &device))
        return NULL;
    for (Py_ssize_t i = count - 1; i >= 0; i--) {
        if (!is_variable(values[i]))
            continue;
        const Variable *x = (Variable *)values[i];
        dtype = dtype_is_floating(x->dtype) ? x->dtype : dtype;
        device = x->device;
        if (!shape_equal(layout_shape(&common), shape_of(x)) && !widen(&common, shape_of(x)))
            return name_error("broadcast_all");
    }
    PyObject *results = PyTuple_New(count);
    for (Py_ssize_t i = 0; results && i < count; i++) {
        PyObject *x = is_variable(values[i]) ? Py_NewRef(values[i])
                                             : number_as_variable(values[i], dtype, device);
        if ((x = expanded(x, layout_shape(&common))))
            PyTuple_SET_ITEM(results, i, x);
        else
            Py_CLEAR(results);
    }
    return results ? results : name_error("broadcast_all");
}

static bool read_plain_shape(PyObject *tuple, int64_t *sizes) {
    if (!PyTuple_Check(tuple) || PyTuple_GET_SIZE(tuple) > MAX_DIMS)
        return false;
    for (Py_ssize_t d = 0; d < PyTuple_GET_SIZE(tuple); d++) {
        PyObject *size = PyTuple_GET_ITEM(tuple, d);
        int overflow;
        if (!PyLong_Check(size) || (sizes[d] = PyLong_AsLongLongAndOverflow(size, &overflow)) < 0)
            return false;
    }
    return true;
}

static PyObject *plain_common_shape(PyObject *Py_UNUSED(module), PyObject *const *shapes,
                                    Py_ssize_t count) {
    int64_t common[MAX_DIMS], sizes[MAX_DIMS];
    int ndim = 0;
    for (Py_ssize_t i = 0; i < count; i++)
        if (!read_plain_shape(shapes[i], sizes) ||
            !shape_broadcast(common, &ndim, (Shape){(int)PyTuple_GET_SIZE(shapes[i]), sizes}))
            Py_RETURN_NONE;
    return size_from_shape((Shape){ndim, common});
}

/* Ranges. */

/* Beyond this many elements, the ops' vector loops and threads are the quicker way. */
#define MOST_CHECKED_HERE 512

/* Comparisons round a Python number to the Variable's precision, or to float32 beside integers. */
static bool read_bound(PyObject *bound, DType dtype, double *value) {
    int overflow = 0;
    if (PyFloat_CheckExact(bound))
        *value = PyFloat_AS_DOUBLE(bound);
    else if (PyLong_CheckExact(bound))
        *value = (double)PyLong_AsLongLongAndOverflow(bound, &overflow);
    else
        return false;
    if (!dtype_is_float(dtype) || BY_FLOAT(dtype, true, false))
        *value = (float)*value;
    return !overflow && (dtype_is_float(dtype) || isinf(*value) || fabs(*value) < 0x1p24);
}

static PyObject *surely_within(PyObject *Py_UNUSED(module), PyObject *const *args,
                               Py_ssize_t count) {
    if (count != 4)
        return PyErr_Format(PyExc_TypeError, "_surely_within: expected 4 arguments");
    RangeJob job = {.flags = PyLong_AsLong(args[3])};
    if (job.flags == -1 && PyErr_Occurred())
        return NULL;
    Variable *x = (Variable *)args[0];
    if (!is_variable(args[0]) || x->device != DEVICE_CPU || x->storage->shrunk || x->numel == 0 ||
        x->numel > MOST_CHECKED_HERE || !dtype_is_plain(x->dtype) ||
        !read_bound(args[1], x->dtype, &job.lowest) || !read_bound(args[2], x->dtype, &job.highest))
        Py_RETURN_FALSE;
    if (!variable_lock_layout(x))
        return NULL;
    job.in = input_like(x);
    int64_t is_within;
    const bool ok = launch(&(Launch){&kernel_in_range, DEVICE_CPU, x->dtype, &job,
                                     ACCESSES(reads(x, &job.in.data)), .outcome = &is_within});
    variable_unlock_layout(x);
    return ok ? PyBool_FromLong(is_within) : NULL;
}

PyMethodDef distribution_functions[] = {
    {"_broadcast_all", FAST_CALL(broadcast_all),
     "_broadcast_all(*values)\n--\n\n"
     "The values as Variables of one shape. Numbers take the first floating-point dtype."},
    {"_plain_common_shape", FAST_CALL(plain_common_shape),
     "_plain_common_shape(*shapes)\n--\n\n"
     "The Size that tuples of sizes broadcast to. None if they do not, or are anything else."},
    {"_surely_within", FAST_CALL(surely_within),
     "_surely_within(value, lowest, highest, flags, /)\n--\n\n"
     "True only if every element is in the range. False can also mean that it has not looked."},
    {0},
};
