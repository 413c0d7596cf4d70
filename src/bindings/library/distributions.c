/* What every distribution does with its arguments: broadcasting them and checking their ranges. */
#include "bindings/slots.h"

#include <math.h>

#include "interop/python_module.h"
#include "ops/ops.h"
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
    for (Py_ssize_t i = count - 1; i >= 0; i--) {
        if (!is_variable(values[i]))
            continue;
        const Variable *x = (Variable *)values[i];
        dtype = dtype_is_float(x->dtype) ? x->dtype : dtype;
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

/* As in varlib/distributions/constraints.py. */
enum { OPEN_BELOW = 1, OPEN_ABOVE = 2, WHOLE = 4 };

/* Beyond this many elements, the ops' vector loops and threads are the quicker way. */
#define MOST_CHECKED_HERE 512

typedef struct {
    double lowest, highest;
    long flags;
    DType dtype;
} Range;

static inline bool contains(const Range *range, const char *element) {
    double x = range->dtype == DTYPE_FLOAT32   ? *(const float *)element
               : range->dtype == DTYPE_FLOAT64 ? *(const double *)element
                                               : scalar_as_real(scalar_load(element, range->dtype));
    if (LIKELY(x > range->lowest && x < range->highest))
        return !(range->flags & WHOLE) || x == (double)truncate_to_integer(x);
    bool is_at_end = x == range->lowest ? !(range->flags & OPEN_BELOW) : x > range->lowest;
    is_at_end &= x == range->highest ? !(range->flags & OPEN_ABOVE) : x < range->highest;
    return is_at_end && (!(range->flags & WHOLE) || x == (double)truncate_to_integer(x));
}

/* Looks once at what is repeated by a stride of zero. */
static bool contains_all(const Range *range, const Variable *x, int dim, const char *data) {
    if (dim == x->ndim)
        return contains(range, data);
    int64_t step = strides_of(x)[dim] * dtype_size(x->dtype), count = step ? x->sizes[dim] : 1;
    for (int64_t i = 0; i < count; i++, data += step)
        if (!(dim == x->ndim - 1 ? contains(range, data) : contains_all(range, x, dim + 1, data)))
            return false;
    return true;
}

/* Comparisons round a Python number to the Variable's precision, or to float32 beside integers. */
static bool read_bound(PyObject *bound, DType dtype, double *value) {
    int overflow = 0;
    if (PyFloat_CheckExact(bound))
        *value = PyFloat_AS_DOUBLE(bound);
    else if (PyLong_CheckExact(bound))
        *value = (double)PyLong_AsLongLongAndOverflow(bound, &overflow);
    else
        return false;
    if (dtype != DTYPE_FLOAT64)
        *value = (float)*value;
    return !overflow && (dtype_is_float(dtype) || isinf(*value) || fabs(*value) < 0x1p24);
}

static PyObject *surely_within(PyObject *Py_UNUSED(module), PyObject *const *args,
                               Py_ssize_t count) {
    if (count != 4)
        return PyErr_Format(PyExc_TypeError, "_surely_within: expected 4 arguments");
    Range range = {.flags = PyLong_AsLong(args[3])};
    if (range.flags == -1 && PyErr_Occurred())
        return NULL;
    const Variable *x = (Variable *)args[0];
    if (!is_variable(args[0]) || x->device != DEVICE_CPU || x->storage->shrunk || x->numel == 0 ||
        x->numel > MOST_CHECKED_HERE)
        Py_RETURN_FALSE;
    range.dtype = x->dtype;
    return PyBool_FromLong(read_bound(args[1], x->dtype, &range.lowest) &&
                           read_bound(args[2], x->dtype, &range.highest) &&
                           contains_all(&range, x, 0, variable_read(x)));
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
