/* Kernels along slices. */
#include "dispatch/launch.h"

#include "variable/gil.h"

static bool are_adjacent(DimSet dims) {
    return dims == 0 || ((dims + (dims & -dims)) & dims) == 0;
}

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

/* The elements as a contiguous [outer, length, inner], whose sizes go into the job. */
static Variable *arrange(Variable *x, DType dtype, DimSet dims, DimJob *job) {
    bool adjacent = are_adjacent(dims);
    job->outer = job->length = job->inner = 1;
    for (int d = 0; d < x->ndim; d++) {
        if (dims & single_dim(d))
            job->length *= x->sizes[d];
        else if (adjacent && dims && dims < single_dim(d))
            job->inner *= x->sizes[d];
        else
            job->outer *= x->sizes[d];
    }
    if (!adjacent)
        return copy_with_dims_last(x, dtype, dims);
    return contiguous_values(x, dtype);
}

static Shape result_shape(const DimRequest *request, const Variable *x, int64_t *sizes) {
    if (!request->kernel->reduces)
        return shape_of(x);
    int ndim = 0;
    for (int d = 0; d < x->ndim; d++) {
        if (!(request->dims & single_dim(d)))
            sizes[ndim++] = x->sizes[d];
        else if (request->keepdim)
            sizes[ndim++] = 1;
    }
    return (Shape){ndim, sizes};
}

ALWAYS_INLINE Variable *launch(const DimRequest *request, Variable *x, Variable *second,
                               Variable **indices) {
    const DimKernel *kernel = request->kernel;
    if (!kernel->loops[TARGET_PORTABLE][request->dtype])
        return fail_unsupported_dtype(request->dtype);
    int64_t sizes[MAX_DIMS];
    Shape shape = result_shape(request, x, sizes);
    DimJob job = {.divisor = request->divisor};
    Variable *source = arrange(x, request->dtype, request->dims, &job);
    Variable *other =
        source && second ? arrange(second, request->dtype, request->dims, &job) : NULL;
    bool arranged = second ? other : source;
    Variable *result = arranged ? variable_new(request->dtype, x->device, shape, NULL) : NULL;
    if (kernel->gives_indices) {
        *indices = result ? variable_new(DTYPE_INT64, x->device, shape, NULL) : NULL;
        if (*indices)
            job.indices = (int64_t *)variable_fresh_data(*indices);
        else
            Py_CLEAR(result);
    }
    if (result && result->numel) {
        job.in = variable_read(source);
        job.other = other ? variable_read(other) : NULL;
        job.out = variable_fresh_data(result);
        ReleasedGil gil;
        release_gil_for(
            &gil, along_dim_nanoseconds(kernel, request->dtype, &job),
            (Variable *[]){source, other, result, kernel->gives_indices ? *indices : NULL}, 4);
        bool done = backend_along_dim(source->device, kernel, request->dtype, &job);
        reacquire_gil(&gil);
        if (!done) {
            Py_CLEAR(result);
            if (kernel->gives_indices)
                Py_CLEAR(*indices);
        }
    }
    Py_XDECREF(source);
    Py_XDECREF(other);
    return result;
}

Variable *along_dim_new(const DimRequest *request, Variable *x, Variable **indices) {
    return launch(request, x, NULL, indices);
}

Variable *along_dim_of_pair_new(const DimRequest *request, Variable *x, Variable *other) {
    if (x->device != other->device || !shape_equal(shape_of(x), shape_of(other)))
        return fail(PyExc_RuntimeError, "expected shape %s on %s, but got %s on %s", SHAPE_TEXT(x),
                    device_name(x->device), SHAPE_TEXT(other), device_name(other->device));
    return launch(request, x, other, NULL);
}
