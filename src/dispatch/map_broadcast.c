#include "dispatch/map_broadcast.h"

static bool broadcast_shapes(int arity, Variable *const *operands, Layout *result) {
    result->ndim = 0;
    for (int i = 0; i < arity; i++) {
        if (!shape_broadcast(result->sizes, &result->ndim, shape_of(operands[i]))) {
            const Variable *earlier = operands[0];
            return fail(PyExc_RuntimeError, "shapes %s%s%s and %s cannot be broadcast together",
                        SHAPE_TEXT(earlier), i > 1 ? ", " : "",
                        i > 1 ? SHAPE_TEXT(operands[1]) : "", SHAPE_TEXT(operands[i]));
        }
    }
    return true;
}

/* An expanded operand, such as the gradient of a sum, may have no two dimensions to order. */
static bool has_memory_order(const Variable *x) {
    int strided = 0;
    for (int d = 0; d < x->ndim; d++)
        strided += strides_of(x)[d] != 0;
    return strided >= 2;
}

/* As in PyTorch, a result keeps the memory order of its first operand of full shape with one. */
static const int64_t *choose_strides(int arity, Variable *const *operands, Layout *result) {
    for (int i = 0; i < arity; i++) {
        if (!shape_equal(shape_of(operands[i]), layout_shape(result)) ||
            !has_memory_order(operands[i]))
            continue;
        if (operands[i]->flags & IS_CONTIGUOUS)
            return NULL;
        dense_strides_like(layout_shape(result), strides_of(operands[i]), result->strides);
        return result->strides;
    }
    return NULL;
}

Variable *new_broadcast_result(DType dtype, int arity, Variable *const *operands) {
    Layout layout;
    Device device;
    if (!broadcast_shapes(arity, operands, &layout) || !common_device(operands, arity, &device))
        return NULL;
    return variable_new(dtype, device, layout_shape(&layout),
                        choose_strides(arity, operands, &layout));
}

double plan_any_axes(MapJob *job, DType dtype, const Variable *out, Variable *const *operands) {
    Input inputs[MAX_INPUTS];
    for (int i = 0; i < job->kernel->arity; i++) {
        inputs[i] = input_like(operands[i]);
        job->host_inputs |= (operands[i]->device == DEVICE_CPU && out->device != DEVICE_CPU) << i;
    }
    const Output output = output_like(out);
    job->axis_count = plan_axes(job->axes, &output, inputs, job->kernel->arity);
    return out->numel * map_nanoseconds(job->kernel, dtype);
}
