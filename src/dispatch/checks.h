/* Checks of operands' dtypes, devices and values that many ops make. Each raises if it fails. */
#pragma once

#include "interop/numbers.h"
#include "variable/variable.h"

/* Raises NotImplementedError, as PyTorch does. */
void *fail_unsupported_dtype(DType dtype);

/* Two refusals of integers and bools. They differ in the exception, which follows PyTorch op by op:
 * NotImplementedError where it lacks a kernel, and RuntimeError where it checks. */
static inline bool check_float_kernel(const Variable *x) {
    return dtype_is_float(x->dtype) || fail_unsupported_dtype(x->dtype);
}

static inline bool check_floating_dtype(const Variable *x) {
    if (dtype_is_float(x->dtype))
        return true;
    return dtype_is_inexact(x->dtype)
               ? fail_unsupported_dtype(x->dtype)
               : fail(PyExc_RuntimeError, "expected a floating point dtype, not %s",
                      dtype_name(x->dtype));
}

void *fail_mixed_devices(Device one, Device other);

/* The device that the inputs share. A CPU Variable with no dimensions goes with any, and an
 * absent input (NULL) is passed over. */
bool common_device(Variable *const *inputs, Py_ssize_t count, Device *device);

/* For the operands of products and solvers, which are never promoted. */
static inline bool check_same_dtype_and_device(Variable *a, Variable *b) {
    if (a->dtype != b->dtype)
        return fail(PyExc_RuntimeError, "expected one dtype, but got %s and %s",
                    dtype_name(a->dtype), dtype_name(b->dtype));
    Device device;
    return a->device == b->device || common_device((Variable *[]){a, b}, 2, &device);
}

/* Of a Variable on the CPU with no dimensions, such as the stand-in for a Python number. Of a
 * complex one it is the real part. */
static inline Scalar number_value(const Variable *number) {
    return scalar_load(variable_read(number), number->dtype);
}

static inline Complex128 complex_number_value(const Variable *number) {
    return complex_load(variable_read(number), number->dtype);
}

/* Passes any Variable that does not stand for a Python number. */
static inline bool check_number_fits(const Variable *value, DType dtype) {
    if (!(value->flags & IS_NUMBER))
        return true;
    return UNLIKELY(dtype_is_complex(value->dtype))
               ? complex_check_fits(complex_number_value(value), dtype)
               : scalar_check_fits(number_value(value), dtype);
}

/* For a conversion that the user asked for. False if warnings are errors. */
bool warn_of_lost_imaginary_part(void);

static inline bool warn_if_imaginary_is_lost(const Variable *x, DType dtype) {
    return LIKELY(!dtype_is_complex(x->dtype)) || dtype_is_complex(dtype) || dtype == DTYPE_BOOL ||
           x->flags & IS_NUMBER || warn_of_lost_imaginary_part();
}

/* For one value that is to be written to many elements of that dtype. */
bool check_fill_value(const Variable *value, DType dtype);

/* For messages, since `fail` formats no floats. It lives to the end of the full expression. */
typedef struct {
    char text[32];
} RealText;

RealText real_text(double value);
