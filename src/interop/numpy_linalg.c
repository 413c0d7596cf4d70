#include "interop/numpy_linalg.h"

/* NumPy falls back on a slow loop unless rows or columns are contiguous and do not overlap. */
static bool has_blas_layout(const Variable *matrix) {
    const int64_t *sizes = matrix->sizes + matrix->ndim - 2;
    const int64_t *strides = strides_of(matrix) + matrix->ndim - 2;
    return matrix->ndim <= NUMPY_MAX_DIMS && ((strides[1] == 1 && strides[0] >= sizes[1]) ||
                                              (strides[0] == 1 && strides[1] >= sizes[0]));
}

bool blas_suits(const Variable *a, const Variable *b) {
    return blas_suits_sizes(a->sizes[a->ndim - 2], b->sizes[b->ndim - 1], a->sizes[a->ndim - 1]) &&
           a->device == DEVICE_CPU && dtype_is_float(a->dtype) && !batches_alive &&
           has_blas_layout(a) && has_blas_layout(b);
}

/* The orders from which LAPACK beats the portable loops and the complex ones, its call included. */
#define LAPACK_ORDER 80
#define COMPLEX_LAPACK_ORDER 48

bool lapack_suits(const Variable *matrices) {
    const int64_t order = matrices->sizes[matrices->ndim - 1];
    return order >= COMPLEX_LAPACK_ORDER &&
           (dtype_is_complex(matrices->dtype) ||
            (cpu_target == TARGET_PORTABLE && order >= LAPACK_ORDER)) &&
           matrices->device == DEVICE_CPU && matrices->ndim < NUMPY_MAX_DIMS && !batches_alive;
}

static int64_t call_numpy(MAYBE_UNUSED DType dtype, void *context) {
    const NumpyLinalgJob *job = context;
    PyObject *arrays[NUMPY_OPERANDS];
    int count = 0;
    bool ok = !PyErr_Occurred(); /* an earlier step of the same formula may have failed already */
    for (int i = 0; ok && i < NUMPY_OPERANDS; i++) {
        Variable *x = job->operands[i];
        if (x)
            ok = (arrays[count++] = numpy_array_over(i < NUMPY_INPUTS ? export_for_reading(x)
                                                                      : export_writable(x)));
    }
    PyObject *function = ok ? lazy_import(job->function) : NULL;
    PyObject *done = function ? PyObject_Vectorcall(function, arrays, count, NULL) : NULL;
    while (count > 0)
        Py_XDECREF(arrays[--count]);
    const int64_t outcome = done ? done == Py_False : KERNEL_FAILED;
    Py_XDECREF(done);
    return outcome;
}

Kernel kernel_numpy_linalg = {"numpy_linalg", call_numpy, .extra_dtypes = DTYPE_SET(FOR_COMPLEX)};
