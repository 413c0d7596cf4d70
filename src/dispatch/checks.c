#include "dispatch/checks.h"

void *fail_unsupported_dtype(DType dtype) {
    return fail(PyExc_NotImplementedError, "not implemented for dtype %s", dtype_name(dtype));
}

void *fail_mixed_devices(Device one, Device other) {
    return fail(PyExc_RuntimeError, "expected all inputs on one device, but got %s and %s",
                device_name(one), device_name(other));
}

bool common_device(Variable *const *inputs, Py_ssize_t count, Device *device) {
    const Variable *first = NULL;
    for (Py_ssize_t i = 0; i < count; i++) {
        const Variable *x = inputs[i];
        if (!x || (x->device == DEVICE_CPU && x->ndim == 0))
            continue;
        if (first && first->device != x->device)
            return fail_mixed_devices(first->device, x->device);
        first = x;
    }
    *device = first ? first->device : DEVICE_CPU;
    return true;
}

RealText real_text(double value) {
    RealText result;
    snprintf(result.text, sizeof result.text, "%g", value);
    return result;
}

bool warn_of_lost_imaginary_part(void) {
    static bool given;
    return warn_once(&given, "Casting complex values to real discards the imaginary part. Use real "
                             "or abs if that is meant. This warning is given only once");
}

bool check_fill_value(const Variable *value, DType dtype) {
    if (value->ndim != 0)
        return fail(PyExc_RuntimeError, "the value must have no dimensions, but has shape %s",
                    SHAPE_TEXT(value));
    return check_number_fits(value, dtype);
}
