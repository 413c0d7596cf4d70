#include "dispatch/along_dim.h"

#include "dispatch/copy.h"
#include "dispatch/strided_reduction.h"

/* A contiguous copy with `dims` moved to the end. */
static Variable *copy_with_dims_last(Variable *x, DType dtype, DimSet dims) {
    Layout moved;
    moved.ndim = 0;
    for (DimSet wanted = 0; wanted <= 1; wanted++)
        for (int d = 0; d < x->ndim; d++)
            if ((dims >> d & 1) == wanted)
                layout_append(&moved, x->sizes[d], strides_of(x)[d]);
    Variable *copy = variable_alias_as(x, layout_shape(&moved), moved.strides, x->offset);
    if (copy)
        Py_SETREF(copy, copy_contiguous(copy, dtype));
    return copy;
}

/* The sizes of [outer, length, inner], with dims that are not adjacent moved to the end. */
ALWAYS_INLINE DimJob job_for(const DimKernel *kernel, const DimParams *params, const Variable *x) {
    const DimSet dims = params->dims;
    const bool has_inner = dims && are_adjacent(dims);
    int64_t outer = 1, length = 1, inner = 1;
    for (int d = 0; d < x->ndim; d++) {
        if (dims >> d & 1)
            length *= x->sizes[d];
        else if (has_inner && !(dims >> d))
            inner *= x->sizes[d];
        else
            outer *= x->sizes[d];
    }
    return (DimJob){kernel, .outer = outer, .length = length, .inner = inner,
                    .divisor = params->divisor};
}

/* The elements as such a contiguous array. */
static Variable *arranged(Variable *x, DType dtype, DimSet dims) {
    return are_adjacent(dims) ? contiguous_values(x, dtype) : copy_with_dims_last(x, dtype, dims);
}

ALWAYS_INLINE Variable *new_result(const DimKernel *kernel, const DimParams *params,
                                   const Variable *x, DType dtype) {
    int64_t sizes[MAX_DIMS];
    return variable_new(dtype, x->device,
                        kernel->reduces ? reduced_shape(params, x, sizes) : shape_of(x), NULL);
}

/* So few are not worth an estimate of their time. */
#define BRIEF_ELEMENTS 256

/* `second` and `indices` may be NULL. */
ALWAYS_INLINE bool launch_along_dim(DimJob *job, const Variable *first, const Variable *second,
                                    Variable *result, Variable *indices) {
    return result->numel == 0 ||
           launch(&(Launch){&kernel_along_dim, result->device, result->dtype, job,
                            ACCESSES(reads(first, &job->in), reads(second, &job->other),
                                     fills(result, &job->out), fills(indices, &job->indices)),
                            first->numel <= BRIEF_ELEMENTS
                                ? 0
                                : along_dim_nanoseconds(job->kernel, result->dtype, job)});
}

static OUT_OF_LINE Variable *along_dim_widened(const DimKernel *kernel, const DimParams *params,
                                               Variable *x, Variable *other) {
    const DimParams wide = {params->dims, DTYPE_FLOAT32, params->keepdim, params->divisor,
                            kernel->gives_indices ? params->indices : NULL};
    Variable *result = converted_to(params->dtype, along_dim_new(kernel, &wide, x, other));
    if (!result && wide.indices)
        Py_CLEAR(*wide.indices);
    return result;
}

/* A linear kernel on complex numbers. Their parts make a last dimension, which it leaves alone. */
static OUT_OF_LINE Variable *along_dim_of_parts(const DimKernel *kernel, const DimParams *params,
                                                Variable *x) {
    if (x->ndim == MAX_DIMS)
        return fail(PyExc_RuntimeError,
                    "a complex Variable of %d dimensions has no room for one more, for its parts",
                    MAX_DIMS);
    const DType dtype = params->dtype;
    const DimParams real = {params->dims & all_dims(x->ndim), dtype_to_real(dtype), params->keepdim,
                            params->divisor};
    Variable *values = x->dtype == dtype ? variable_ref(x) : copy_contiguous(x, dtype);
    if (!values)
        return NULL;
    Layout parts;
    layout_of_parts(shape_of(values), strides_of(values), true, &parts);
    Py_SETREF(values, variable_retyped(values, real.dtype, layout_shape(&parts), parts.strides,
                                       2 * values->offset));
    if (values)
        Py_SETREF(values, along_dim_new(kernel, &real, values, NULL));
    if (values)
        Py_SETREF(values, variable_retyped(values, dtype, (Shape){values->ndim - 1, values->sizes},
                                           NULL, 0));
    return values;
}

Variable *along_dim_new(const DimKernel *kernel, const DimParams *params, Variable *x,
                        Variable *other) {
    const DType dtype = params->dtype;
    if (other && (x->device != other->device || !shape_equal(shape_of(x), shape_of(other))))
        return fail(PyExc_RuntimeError, "expected shape %s on %s, but got %s on %s", SHAPE_TEXT(x),
                    device_name(x->device), SHAPE_TEXT(other), device_name(other->device));
    if (!kernel->loops[TARGET_PORTABLE][dtype])
        return dtype_is_half(dtype) ? along_dim_widened(kernel, params, x, other)
               : dtype_is_complex(dtype) && kernel->is_linear
                   ? along_dim_of_parts(kernel, params, x)
                   : fail_unsupported_dtype(dtype);
    if (UNLIKELY(x->numel >= STRIDED_REDUCTION_ELEMENTS) && kernel->reduces &&
        !is_arranged(x, dtype, params->dims))
        return reduce_strided(kernel, params, x);
    return along_dim_at_once(kernel, params, x, other);
}

Variable *along_dim_at_once(const DimKernel *kernel, const DimParams *params, Variable *x,
                            Variable *other) {
    const DType dtype = params->dtype;
    const bool needs_indices =
        kernel->gives_indices && (params->indices || !kernel->reduces || x->device != DEVICE_CPU);
    DimJob job = job_for(kernel, params, x);
    Variable *first = arranged(x, dtype, params->dims), *second = NULL;
    Variable *result = NULL, *indices = NULL;
    const bool ok = first && (!other || (second = arranged(other, dtype, params->dims))) &&
                    (result = new_result(kernel, params, x, dtype)) &&
                    (!needs_indices || (indices = new_result(kernel, params, x, DTYPE_INT64))) &&
                    launch_along_dim(&job, first, second, result, indices);
    Py_XDECREF(first);
    Py_XDECREF(second);
    if (ok && params->indices)
        *params->indices = indices;
    else
        Py_XDECREF(indices);
    return result_if(ok, result);
}

Variable *along_dim_forward(const Primitive *op, Variable *const *in, Py_ssize_t count,
                            const void *params) {
    const DimKernel *kernel = op->detail;
    const DimParams *p = params;
    Variable *x = in[0];
    if (count > 1 || kernel->gives_indices || !is_arranged(x, p->dtype, p->dims) ||
        UNLIKELY(!kernel->loops[TARGET_PORTABLE][p->dtype]))
        return along_dim_new(kernel, p, x, count > 1 ? in[1] : NULL);
    DimJob job = job_for(kernel, p, x);
    Variable *result = new_result(kernel, p, x, p->dtype);
    return result_if(result && launch_along_dim(&job, x, NULL, result, NULL), result);
}
