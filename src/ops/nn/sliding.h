/* What convolution and pooling share: the arguments that describe windows, and their operands. */
#pragma once

#include "ops/common/vjp.h"

#include "kernels/sliding.h"

/* Each has one value for all of the `rank` axes, or one for each. */
typedef struct {
    int rank;
    Ints kernel, stride, padding, dilation;
} WindowArguments;

/* Raises unless x is [batch, channels, ...] with `rank` more dimensions. The batch is optional. */
bool check_image_rank(const Variable *x, int rank);

bool check_per_axis(const char *name, Ints values, int rank, int64_t lowest);

/* The value for one of the AXES. Leading axes that the op does not have get `absent`. */
static inline int64_t value_for_axis(Ints values, int rank, int axis, int64_t absent) {
    const int own = axis - (AXES - rank);
    return own < 0 ? absent : values.values[values.count == 1 ? 0 : own];
}

/* Checks the arguments and fills in the axes, all but their steps. x is only for messages. */
bool read_axes_of(const Variable *x, Ints sizes, const WindowArguments *arguments, Axis *axes);

/* The same, with x's last sizes. */
static inline bool read_axes(const Variable *x, const WindowArguments *arguments, Axis *axes) {
    const int rank = arguments->rank;
    return read_axes_of(x, (Ints){rank, x->sizes + x->ndim - rank}, arguments, axes);
}

/* How many elements a window spans, gaps included. */
static inline int64_t axis_reach(const Axis *axis) {
    return (axis->kernel - 1) * axis->dilation + 1;
}

/* Counts the windows that fit with this much padding after the image, and raises if none does. With
 * `ceil_mode` the last may overhang, as long as it starts before the image ends. */
bool count_steps(const Variable *x, Axis *axis, int64_t after, bool ceil_mode);

/* The kernels have no integers but int64, whose sums wrap around to those of the others. */
static inline DType working_dtype(DType dtype) {
    return dtype_is_inexact(dtype) ? dtype : DTYPE_INT64;
}

/* x as a kernel takes it: contiguous, and of the working dtype. Records nothing. */
Variable *working_copy(Variable *x);

/* Consumes a kernel's result, which may be NULL, and gives it in the operands' dtype. */
Variable *in_own_dtype(Variable *result, DType dtype);

/* Raises unless a saved value or a gradient is still like the operand that it stands for. */
bool check_still_like(const Variable *x, Shape shape, DType dtype, Device device);
