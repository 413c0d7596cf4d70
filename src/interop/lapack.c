#include "interop/lapack.h"

#include "kernels/cpu/cpu_target.h"

/* The order from which LAPACK beats the portable loops, its call included. */
#define LAPACK_ORDER 80

bool lapack_suits(const Variable *matrices) {
    return cpu_target == TARGET_PORTABLE && matrices->sizes[matrices->ndim - 1] >= LAPACK_ORDER &&
           matrices->device == DEVICE_CPU && matrices->ndim < NUMPY_MAX_DIMS;
}

int lapack_call(LazyImport *function, Variable *const *operands, int input_count,
                int output_count) {
    if (PyErr_Occurred()) /* an earlier step of the same formula has failed already */
        return -1;
    PyObject *arrays[4];
    int count = 0;
    for (; count < input_count + output_count; count++) {
        Variable *operand = operands[count];
        arrays[count] = numpy_array_over(count < input_count ? export_for_reading(operand)
                                                             : export_writable(operand));
        if (!arrays[count])
            break;
    }
    PyObject *callable = count == input_count + output_count ? lazy_import(function) : NULL;
    PyObject *done = callable ? PyObject_Vectorcall(callable, arrays, count, NULL) : NULL;
    while (count > 0)
        Py_DECREF(arrays[--count]);
    int status = done ? done == Py_True : -1;
    Py_XDECREF(done);
    return status;
}
