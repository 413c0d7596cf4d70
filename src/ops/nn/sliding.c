#include "ops/nn/sliding.h"

/* Sums of a few lengths up to this cannot overflow. */
#define LONGEST ((int64_t)1 << 60)

bool check_image_rank(const Variable *x, int rank) {
    return x->ndim == rank + 1 || x->ndim == rank + 2 ||
           fail(PyExc_RuntimeError,
                "expected %d dimensions, or %d without a batch, but got shape %s", rank + 2,
                rank + 1, SHAPE_TEXT(x));
}

bool check_per_axis(const char *name, Ints values, int rank, int64_t lowest) {
    if (values.count != 1 && values.count != rank)
        return fail(PyExc_RuntimeError, "%s must be an int or a tuple of %d, not %s", name, rank,
                    shape_text(ints_as_shape(values)).text);
    for (int i = 0; i < values.count; i++)
        if (values.values[i] < lowest || values.values[i] > LONGEST)
            return fail(PyExc_RuntimeError, "%s must be at least %lld and at most 2**60, not %s",
                        name, (long long)lowest, shape_text(ints_as_shape(values)).text);
    return true;
}

bool read_axes_of(const Variable *x, Ints sizes, const WindowArguments *arguments, Axis *axes) {
    const int rank = arguments->rank;
    if (!check_per_axis("padding", arguments->padding, rank, 0) ||
        !check_per_axis("kernel_size", arguments->kernel, rank, 1) ||
        !check_per_axis("stride", arguments->stride, rank, 1) ||
        !check_per_axis("dilation", arguments->dilation, rank, 1))
        return false;
    for (int a = 0; a < AXES; a++) {
        Axis *axis = &axes[a];
        axis->size = value_for_axis(sizes, rank, a, 1);
        axis->kernel = value_for_axis(arguments->kernel, rank, a, 1);
        axis->stride = value_for_axis(arguments->stride, rank, a, 1);
        axis->dilation = value_for_axis(arguments->dilation, rank, a, 1);
        axis->before = value_for_axis(arguments->padding, rank, a, 0);
        if (axis->size > LONGEST || (axis->kernel - 1.0) * axis->dilation > LONGEST)
            return fail(PyExc_RuntimeError,
                        "shape %s or kernel_size %lld with dilation %lld is too large",
                        SHAPE_TEXT(x), (long long)axis->kernel, (long long)axis->dilation);
    }
    return true;
}

bool count_steps(const Variable *x, Axis *axis, int64_t after, bool ceil_mode) {
    const int64_t room = axis->before + axis->size + after - axis_reach(axis);
    const int64_t rounded = ceil_mode ? room + axis->stride - 1 : room;
    axis->steps = rounded < 0 ? 0 : rounded / axis->stride + 1;
    if (ceil_mode && (axis->steps - 1) * axis->stride >= axis->before + axis->size)
        axis->steps--;
    return axis->steps > 0 ||
           fail(PyExc_RuntimeError,
                "a window that spans %lld does not fit in size %lld of shape %s with padding %lld",
                (long long)axis_reach(axis), (long long)axis->size, SHAPE_TEXT(x),
                (long long)axis->before);
}

Variable *working_copy(Variable *x) {
    return contiguous_values(x, working_dtype(x->dtype));
}

Variable *in_own_dtype(Variable *result, DType dtype) {
    if (result && result->dtype != dtype)
        Py_SETREF(result, copy_contiguous(result, dtype));
    return result;
}

bool check_still_like(const Variable *x, Shape shape, DType dtype, Device device) {
    if (x->dtype == dtype && x->device == device && shape_equal(shape_of(x), shape))
        return true;
    return fail(PyExc_RuntimeError,
                "expected shape %s and dtype %s on %s as in the forward pass, not %s and %s on %s",
                shape_text(shape).text, dtype_name(dtype), device_name(device), SHAPE_TEXT(x),
                dtype_name(x->dtype), device_name(x->device));
}
