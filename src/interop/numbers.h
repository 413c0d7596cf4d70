/* Python's and NumPy's numbers. */
#pragma once

#include "variable/errors.h"

#include "base/scalar.h"

/* The outcome of trying to read an object as some kind of value. */
typedef enum {
    CONVERSION_FAILED = -1, /* with an exception */
    WRONG_TYPE = 0,         /* with none, so that the caller can try something else */
    CONVERTED = 1,
} Conversion;

Conversion scalar_from_other_object(PyObject *object, Scalar *scalar);

/* Reads an exact int of one digit with no call. False for any other object. */
static inline bool read_small_int(PyObject *object, int64_t *value) {
    if (!PyLong_CheckExact(object))
        return false;
#if PY_VERSION_HEX >= 0x030c0000
    if (!PyUnstable_Long_IsCompact((PyLongObject *)object))
        return false;
    *value = PyUnstable_Long_CompactValue((PyLongObject *)object);
#else
    Py_ssize_t sign = Py_SIZE(object);
    if (sign < -1 || sign > 1)
        return false;
    *value = sign ? sign * (int64_t)((PyLongObject *)object)->ob_digit[0] : 0;
#endif
    return true;
}

/* Takes only a Python float, or an int as small as those. */
static inline bool read_plain_number(PyObject *object, Scalar *scalar) {
    int64_t integer;
    if (PyFloat_CheckExact(object))
        *scalar = real_scalar(PyFloat_AS_DOUBLE(object));
    else if (read_small_int(object, &integer))
        *scalar = integer_scalar(integer);
    else
        return false;
    return true;
}

static inline Conversion scalar_from_object(PyObject *object, Scalar *scalar) {
    return read_plain_number(object, scalar) ? CONVERTED : scalar_from_other_object(object, scalar);
}

/* Takes only a number of a complex type. */
Conversion complex_from_object(PyObject *object, Complex128 *value);

PyObject *scalar_to_object(Scalar scalar);
PyObject *element_to_object(const void *element, DType dtype);

/* Raises if storing the value would overflow the dtype. */
bool scalar_check_fits(Scalar scalar, DType dtype);
/* The same, where a real dtype takes only an imaginary part of 0. */
bool complex_check_fits(Complex128 value, DType dtype);
