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

static struct {
    PyObject *range, *holds, *lower_bound, *upper_bound, *base_constraint,
        *reinterpreted_batch_ndims, *expand;
} names;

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
    if (!variable || shape_equal(shape_of((Variable *)variable), shape))
        return variable;
    PyObject *size = size_from_shape(shape);
    Py_SETREF(variable, size ? PyObject_CallMethodOneArg(variable, names.expand, size) : NULL);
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

static bool read_plain_shape(PyObject *shape, int64_t *sizes) {
    if (!(PyTuple_Check(shape) || PyList_CheckExact(shape)) || Py_SIZE(shape) > MAX_DIMS)
        return false;
    for (Py_ssize_t d = 0; d < Py_SIZE(shape); d++) {
        PyObject *size = PySequence_Fast_GET_ITEM(shape, d);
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
            !shape_broadcast(common, &ndim, (Shape){(int)Py_SIZE(shapes[i]), sizes}))
            Py_RETURN_NONE;
    return size_from_shape((Shape){ndim, common});
}

/* Ranges. */

/* A constraint's `_range_flags`, after those of kernels/range.h. */
enum { LOWER = 8, UPPER = 16, UNIT = 32, OF_BASE = 64 };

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

/* Each of these gives 1, -1 with an exception, or 0, which can also mean that it has not looked. */

static int is_surely_within(PyObject *value, PyObject *lowest, PyObject *highest, long flags) {
    RangeJob job = {.lowest = flags & UNIT ? 0 : -INFINITY,
                    .highest = flags & UNIT ? 1 : INFINITY,
                    .flags = flags & (OPEN_BELOW | OPEN_ABOVE | WHOLE)};
    Variable *x = (Variable *)value;
    if (!is_variable(value) || x->device != DEVICE_CPU || x->storage->shrunk || x->numel == 0 ||
        x->numel > MOST_CHECKED_HERE || !dtype_is_plain(x->dtype) ||
        (lowest && !read_bound(lowest, x->dtype, &job.lowest)) ||
        (highest && !read_bound(highest, x->dtype, &job.highest)))
        return 0;
    if (!variable_lock_layout(x))
        return -1;
    job.in = input_like(x);
    int64_t is_within;
    const bool ok = launch(&(Launch){&kernel_in_range, DEVICE_CPU, x->dtype, &job,
                                     ACCESSES(reads(x, &job.in.data)), .outcome = &is_within});
    variable_unlock_layout(x);
    return ok ? is_within != 0 : -1;
}

/* The attribute if it is a small int that is not negative, and otherwise -1, perhaps with an
 * exception. */
static int read_count(PyObject *object, PyObject *name) {
    PyObject *value = PyObject_GetAttr(object, name);
    int overflow;
    long count =
        value && PyLong_CheckExact(value) ? PyLong_AsLongAndOverflow(value, &overflow) : -1;
    Py_XDECREF(value);
    return count >= 0 && count <= SHRT_MAX ? count : -1;
}

static int is_surely_in_range(PyObject *constraint, PyObject *value, int flags) {
    PyObject *lowest = flags & LOWER ? PyObject_GetAttr(constraint, names.lower_bound) : NULL;
    if (flags & LOWER && !lowest)
        return -1;
    PyObject *highest = flags & UPPER ? PyObject_GetAttr(constraint, names.upper_bound) : NULL;
    int answer = flags & UPPER && !highest ? -1 : is_surely_within(value, lowest, highest, flags);
    Py_XDECREF(lowest);
    Py_XDECREF(highest);
    return answer;
}

/* A constraint over events of `event_dim` dimensions, each element of which must meet this one. */
static int surely_meets_over(PyObject *constraint, PyObject *value, int event_dim, int depth) {
    if (!is_variable(value) || ((Variable *)value)->ndim < event_dim || depth > MAX_DIMS)
        return 0;
    const int flags = read_count(constraint, names.range);
    if (flags >= 0 && !(flags & OF_BASE))
        return is_surely_in_range(constraint, value, flags);
    const int more = flags < 0 ? -1 : read_count(constraint, names.reinterpreted_batch_ndims);
    PyObject *base = more < 0 ? NULL : PyObject_GetAttr(constraint, names.base_constraint);
    if (!base)
        return PyErr_Occurred() ? -1 : 0;
    int answer = surely_meets_over(base, value, event_dim + more, depth + 1);
    Py_DECREF(base);
    return answer;
}

static PyObject *bool_from(int answer) {
    return answer < 0 ? NULL : PyBool_FromLong(answer);
}

static PyObject *surely_within(PyObject *Py_UNUSED(module), PyObject *const *args,
                               Py_ssize_t count) {
    if (count != 3)
        return PyErr_Format(PyExc_TypeError, "_surely_within: expected 3 arguments");
    return bool_from(is_surely_within(args[0], args[1], args[2], 0));
}

static PyObject *surely_meets(PyObject *Py_UNUSED(module), PyObject *const *args,
                              Py_ssize_t count) {
    if (count != 2)
        return PyErr_Format(PyExc_TypeError, "_surely_meets: expected 2 arguments");
    return bool_from(surely_meets_over(args[0], args[1], 0, 0));
}

/* Parameters. */

/* A new reference. NULL for a lazy one that has not been computed, and also on failure. */
static PyObject *parameter_of(PyObject *distribution, PyObject *name, PyTypeObject *lazy_type) {
    /* Unlike getattr on the class, this runs no descriptor and makes no exception. */
    PyObject *in_class = PyUnicode_Check(name) ? _PyType_Lookup(Py_TYPE(distribution), name) : NULL;
    if (!in_class || !PyObject_TypeCheck(in_class, lazy_type))
        return PyObject_GetAttr(distribution, name);
    PyObject *stored = PyObject_GenericGetDict(distribution, NULL);
    PyObject *value = stored ? Py_XNewRef(PyDict_GetItemWithError(stored, name)) : NULL;
    Py_XDECREF(stored);
    return value;
}

/* 1, 0, or -1 with an exception. */
static int holds(PyObject *constraint, PyObject *value) {
    int answer = surely_meets_over(constraint, value, 0, 0);
    if (answer)
        return answer;
    PyObject *result = PyObject_CallMethodOneArg(constraint, names.holds, value);
    answer = result ? PyObject_IsTrue(result) : -1;
    Py_XDECREF(result);
    return answer;
}

static PyObject *first_outside(PyObject *Py_UNUSED(module), PyObject *const *args,
                               Py_ssize_t count) {
    if (count != 3 || !PyType_Check(args[2]))
        return PyErr_Format(PyExc_TypeError, "_first_outside: expected two objects and a class");
    PyObject *ranges = PyDict_CheckExact(args[1]) ? Py_NewRef(args[1]) : PyDict_New();
    int answer = ranges && (ranges == args[1] || PyDict_Update(ranges, args[1]) == 0) ? 1 : -1;
    PyObject *name, *constraint, *found = NULL;
    for (Py_ssize_t at = 0; answer > 0 && PyDict_Next(ranges, &at, &name, &constraint);) {
        Py_INCREF(constraint);
        Py_XSETREF(found, Py_NewRef(name));
        PyObject *value = parameter_of(args[0], name, (PyTypeObject *)args[2]);
        answer = value ? holds(constraint, value) : PyErr_Occurred() ? -1 : 1;
        Py_XDECREF(value);
        Py_DECREF(constraint);
    }
    Py_XDECREF(ranges);
    if (answer)
        Py_XSETREF(found, answer < 0 ? NULL : Py_NewRef(Py_None));
    return found;
}

static PyMethodDef functions[] = {
    {"_broadcast_all", FAST_CALL(broadcast_all),
     "_broadcast_all(*values)\n--\n\n"
     "The values as Variables of one shape. Numbers take the first floating-point dtype."},
    {"_plain_common_shape", FAST_CALL(plain_common_shape),
     "_plain_common_shape(*shapes)\n--\n\n"
     "The Size that tuples or lists of sizes broadcast to, and otherwise None."},
    {"_surely_within", FAST_CALL(surely_within),
     "_surely_within(value, lowest, highest, /)\n--\n\n"
     "True only if every element is in the range. False can also mean that it has not looked."},
    {"_surely_meets", FAST_CALL(surely_meets),
     "_surely_meets(constraint, value, /)\n--\n\nThe same, for a constraint that is a range."},
    {"_first_outside", FAST_CALL(first_outside),
     "_first_outside(distribution, ranges, lazy_type, /)\n--\n\n"
     "The name of a parameter that does not meet its constraint, or None. It computes no lazy "
     "one."},
    {0},
};

bool distributions_init(PyObject *module) {
    return (names.range = PyUnicode_InternFromString("_range_flags")) &&
           (names.holds = PyUnicode_InternFromString("_holds")) &&
           (names.lower_bound = PyUnicode_InternFromString("lower_bound")) &&
           (names.upper_bound = PyUnicode_InternFromString("upper_bound")) &&
           (names.base_constraint = PyUnicode_InternFromString("base_constraint")) &&
           (names.reinterpreted_batch_ndims =
                PyUnicode_InternFromString("reinterpreted_batch_ndims")) &&
           (names.expand = PyUnicode_InternFromString("expand")) &&
           PyModule_AddFunctions(module, functions) == 0;
}
