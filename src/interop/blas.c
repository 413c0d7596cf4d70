#include "interop/blas.h"

#include "interop/buffer_export.h"
#include "interop/python_module.h"

/* NumPy falls back on a slow loop unless rows or columns are contiguous and do not overlap. */
static bool has_blas_layout(const Variable *matrix) {
    const int64_t *sizes = matrix->sizes + matrix->ndim - 2;
    const int64_t *strides = strides_of(matrix) + matrix->ndim - 2;
    return matrix->ndim <= NUMPY_MAX_DIMS && ((strides[1] == 1 && strides[0] >= sizes[1]) ||
                                              (strides[0] == 1 && strides[1] >= sizes[0]));
}

bool blas_suits(const Variable *a, const Variable *b) {
    return blas_suits_sizes(a->sizes[a->ndim - 2], b->sizes[b->ndim - 1], a->sizes[a->ndim - 1]) &&
           a->device == DEVICE_CPU && dtype_is_float(a->dtype) && has_blas_layout(a) &&
           has_blas_layout(b);
}

bool blas_matmul(Variable *out, Variable *a, Variable *b) {
    static LazyImport matmul = {.module = "varlib._core.numpy", .name = "matmul"};
    if (PyErr_Occurred()) /* an earlier step of the same formula has failed already */
        return false;
    PyObject *left = numpy_array_over(export_for_reading(a));
    PyObject *right = left ? numpy_array_over(export_for_reading(b)) : NULL;
    PyObject *target = right ? numpy_array_over(export_writable(out)) : NULL;
    PyObject *done = target ? lazy_call(&matmul, "(OOO)", left, right, target) : NULL;
    Py_XDECREF(left);
    Py_XDECREF(right);
    Py_XDECREF(target);
    Py_XDECREF(done);
    return done != NULL;
}
