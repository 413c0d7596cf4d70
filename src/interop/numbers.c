#include "interop/numbers.h"

#include "base/compiler.h"
#include "interop/python_module.h"

static Conversion from_integer(PyObject *integer, Scalar *scalar) {
    int overflow;
    *scalar = integer_scalar(PyLong_AsLongLongAndOverflow(integer, &overflow));
    if (overflow)
        fail(PyExc_OverflowError, "an integer does not fit in 64 bits; pass it as a float");
    return scalar->integer == -1 && PyErr_Occurred() ? CONVERSION_FAILED : CONVERTED;
}

static Conversion from_real(PyObject *real, Scalar *scalar) {
    *scalar = real_scalar(PyFloat_AsDouble(real));
    return scalar->real == -1 && PyErr_Occurred() ? CONVERSION_FAILED : CONVERTED;
}

Conversion scalar_from_other_object(PyObject *object, Scalar *scalar) {
    static LazyImport numpy_integer = {.module = "numpy", .name = "integer"};
    static LazyImport numpy_floating = {.module = "numpy", .name = "floating"};
    static LazyImport numpy_bool = {.module = "numpy", .name = "bool_"};

    if (PyBool_Check(object)) {
        *scalar = bool_scalar(object == Py_True);
        return CONVERTED;
    }
    if (PyLong_Check(object) || lazy_is_instance(object, &numpy_integer))
        return from_integer(object, scalar);
    if (PyFloat_Check(object) || lazy_is_instance(object, &numpy_floating))
        return from_real(object, scalar);
    if (lazy_is_instance(object, &numpy_bool)) {
        int truth = PyObject_IsTrue(object);
        *scalar = bool_scalar(truth > 0);
        return truth < 0 ? CONVERSION_FAILED : CONVERTED;
    }
    return WRONG_TYPE;
}

Conversion complex_from_object(PyObject *object, Complex128 *value) {
    static LazyImport numpy_complex = {.module = "numpy", .name = "complexfloating"};
    if (!PyComplex_Check(object) && !lazy_is_instance(object, &numpy_complex))
        return WRONG_TYPE;
    const Py_complex parts = PyComplex_AsCComplex(object);
    *value = COMPLEX_OF(Complex128, parts.real, parts.imag);
    return parts.real == -1 && PyErr_Occurred() ? CONVERSION_FAILED : CONVERTED;
}

PyObject *scalar_to_object(Scalar scalar) {
    if (scalar.kind == KIND_FLOAT)
        return PyFloat_FromDouble(scalar.real);
    return scalar.kind == KIND_BOOL ? PyBool_FromLong(scalar.integer)
                                    : PyLong_FromLongLong(scalar.integer);
}

PyObject *element_to_object(const void *element, DType dtype) {
    if (LIKELY(!dtype_is_complex(dtype)))
        return scalar_to_object(scalar_load(element, dtype));
    const Complex128 value = complex_load(element, dtype);
    return PyComplex_FromDoubles(RE(value), IM(value));
}

/* Consumes the value, which may be NULL. */
static bool fail_overflow(PyObject *value, DType dtype) {
    if (value)
        fail(PyExc_RuntimeError, "%R cannot be converted to %s without overflow", value,
             dtype_name(dtype));
    Py_XDECREF(value);
    return false;
}

bool scalar_check_fits(Scalar scalar, DType dtype) {
    return scalar_fits(scalar, dtype) || fail_overflow(scalar_to_object(scalar), dtype);
}

bool complex_check_fits(Complex128 value, DType dtype) {
    const bool keeps_imaginary = dtype_is_complex(dtype)
                                     ? scalar_fits(real_scalar(IM(value)), dtype)
                                     : IM(value) == 0 || dtype == DTYPE_BOOL;
    return (keeps_imaginary && scalar_fits(real_scalar(RE(value)), dtype)) ||
           fail_overflow(element_to_object(&value, DTYPE_COMPLEX128), dtype);
}
