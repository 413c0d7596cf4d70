/* The dimensions are first put in the order of memory, which is enough for a transposed input. What
 * still needs a copy is then reduced in parts, whose copies stay in the cache. */
#include "dispatch/strided_reduction.h"

#include <float.h>
#include <math.h>

#include "dispatch/parts.h"
#include "dispatch/predicates.h"

/* Copying runs that are shorter than this is slow. */
#define SHORT_RUN 8
/* Runs of this length, in an input of this size, are reduced sooner than they are copied. */
#define LONG_RUN 32
#define ELEMENTS_IN_RUNS 8192

static bool is_extreme_value(const DimKernel *kernel, const DimParams *params) {
    return (kernel == &max_kernel || kernel == &min_kernel) && !params->indices;
}

/* Whether elements that are repeated along a slice can be read once, with a smaller divisor. That
 * is rounded, which would show in a float64 sum of whole numbers. */
static bool can_skip_repeats(const DimKernel *kernel, const DimParams *params, int64_t repeats) {
    if (kernel == &sum_kernel || kernel == &nansum_kernel)
        return dtype_is_float(params->dtype) &&
               BY_FLOAT(params->dtype, true, fmod(params->divisor, repeats) == 0);
    return kernel == &variance_kernel || kernel == &deviation_kernel ||
           is_extreme_value(kernel, params);
}

/* The kernel that reduces the results of a slice's parts to the slice's, if there is one. */
static const DimKernel *kernel_for_parts(const DimKernel *kernel, const DimParams *params) {
    if (kernel == &sum_kernel || kernel == &nansum_kernel)
        return &sum_kernel;
    const bool merges_itself = kernel == &euclidean_norm_kernel || kernel == &logsumexp_kernel ||
                               kernel == &prod_kernel || is_extreme_value(kernel, params);
    return merges_itself ? kernel : NULL;
}

/* The sum or product of a part may leave the range where the slice's does not. */
static bool can_merge(const DimKernel *merging, const Variable *parts) {
    if (!dtype_is_float(parts->dtype) || (merging != &sum_kernel && merging != &prod_kernel))
        return true;
    return known_within(parts,
                        merging == &sum_kernel ? 0 : BY_FLOAT(parts->dtype, FLT_MIN, DBL_MIN),
                        BY_FLOAT(parts->dtype, FLT_MAX, DBL_MAX));
}

/* The last dimensions, if they are reduced and make long runs that the kernel can read as they lie,
 * as the pixels of each channel do in a batch of images. Otherwise none. */
static DimSet dims_of_long_runs(const DimParams *params, const Variable *x) {
    DimSet dims = 0;
    int64_t length = 1;
    for (int d = x->ndim - 1; d >= 0 && params->dims & single_dim(d); d--)
        dims |= single_dim(d), length *= x->sizes[d];
    const bool gains =
        length >= LONG_RUN && x->numel >= ELEMENTS_IN_RUNS && x->device == DEVICE_CPU;
    return gains && is_arranged(x, params->dtype, dims) ? dims : 0;
}

/* Consumes the results of x's parts, which may be NULL. */
static Variable *merged(const DimKernel *kernel, const DimParams *params, Variable *x,
                        Variable *parts) {
    if (!parts)
        return NULL;
    const DimKernel *merging = kernel_for_parts(kernel, params);
    const bool is_sound = can_merge(merging, parts);
    Py_SETREF(parts,
              along_dim_at_once(is_sound ? merging : kernel, params, is_sound ? parts : x, NULL));
    return parts;
}

/* The params keep the dimensions. Any indices that they get are the caller's even after a failure.
 */
static Variable *reduce_in_parts(const DimKernel *kernel, const DimParams *params, Variable *x) {
    const DimKernel *merging = kernel_for_parts(kernel, params);
    const DimSet runs = merging && kernel != &logsumexp_kernel ? dims_of_long_runs(params, x) : 0;
    if (runs && runs != params->dims)
        return merged(
            kernel, params, x,
            along_dim_at_once(kernel, &(DimParams){runs, params->dtype, true, 1}, x, NULL));
    if (is_copied_whole(x) || is_arranged(x, params->dtype, params->dims))
        return along_dim_at_once(kernel, params, x, NULL);
    int64_t sizes[MAX_DIMS];
    const Shape shape = reduced_shape(params, x, sizes);
    /* Each part of a reduced dimension has a whole result. */
    const bool can_cut_slices = merging && shape_checked_numel(shape) <= LARGEST_COPY / MAX_PARTS;
    const int dim = dim_to_cut(x, can_cut_slices ? 0 : params->dims);
    if (dim < 0)
        return along_dim_at_once(kernel, params, x, NULL);
    const bool cuts_slices = params->dims & single_dim(dim);
    const int64_t size = x->sizes[dim], step = part_length(x, dim);
    if (cuts_slices)
        sizes[dim] = (size - 1) / step + 1;
    if (params->indices && !(*params->indices = variable_new(DTYPE_INT64, DEVICE_CPU, shape, NULL)))
        return NULL;
    Variable *result = variable_new(params->dtype, DEVICE_CPU, shape, NULL);
    for (int64_t start = 0; result && start < size; start += step) {
        Variable *part = part_from(x, dim, start), *indices = NULL;
        const DimParams of_part = {params->dims, params->dtype, true,
                                   cuts_slices ? 1 : params->divisor,
                                   params->indices ? &indices : NULL};
        if (part)
            Py_SETREF(part, reduce_in_parts(kernel, &of_part, part));
        result =
            result_if(part && put_part(result, dim, cuts_slices ? start / step : start, part) &&
                          (!indices || put_part(*params->indices, dim, start, indices)),
                      result);
        Py_XDECREF(part);
        Py_XDECREF(indices);
    }
    return cuts_slices ? merged(kernel, params, x, result) : result;
}

/* Outermost first, and expanded dimensions before all. */
static void order_by_stride(const Variable *x, int *order) {
    for (int d = 0; d < x->ndim; d++) {
        int at = d;
        for (;
             at > 0 && (uint64_t)strides_of(x)[order[at - 1]] - 1 < (uint64_t)strides_of(x)[d] - 1;
             at--)
            order[at] = order[at - 1];
        order[at] = d;
    }
}

/* x with its dimensions in that order, and without repeats if it can be. Adjusts the params. */
static Variable *reordered(const DimKernel *kernel, DimParams *params, Variable *x,
                           const int *order) {
    const DimSet dims = params->dims;
    Layout layout;
    layout.ndim = 0;
    params->dims = 0;
    for (int d = 0; d < x->ndim; d++) {
        const int64_t size = x->sizes[order[d]], stride = strides_of(x)[order[d]];
        const bool is_reduced = dims & single_dim(order[d]);
        const bool skips = stride == 0 && x->device == DEVICE_CPU &&
                           (!is_reduced || can_skip_repeats(kernel, params, size));
        layout_append(&layout, skips ? 1 : size, stride);
        params->dims |= is_reduced ? single_dim(d) : 0;
        params->divisor /= skips && is_reduced ? size : 1;
    }
    return variable_alias_as(x, layout_shape(&layout), layout.strides, x->offset);
}

/* Consumes a result that has kept the reordered dimensions, and gives the one for x, in which the
 * slices that repeat each have theirs. */
static Variable *restored(Variable *result, const int *order, const DimParams *params,
                          const Variable *x) {
    if (!result)
        return NULL;
    int64_t sizes[MAX_DIMS], strides[MAX_DIMS];
    for (int d = 0; d < x->ndim; d++)
        strides[order[d]] = result->sizes[d] > 1 ? strides_of(result)[d] : 0;
    for (int d = 0, kept = 0; !params->keepdim && d < x->ndim; d++)
        if (!(params->dims & single_dim(d)))
            strides[kept++] = strides[d];
    Py_SETREF(result, variable_alias_as(result, reduced_shape(params, x, sizes), strides, 0));
    if (result)
        Py_SETREF(result, result->flags & IS_CONTIGUOUS
                              ? variable_alias_as(result, shape_of(result), NULL, 0)
                              : copy_contiguous(result, result->dtype));
    return result;
}

Variable *reduce_strided(const DimKernel *kernel, const DimParams *params, Variable *x) {
    /* An index into several dimensions counts in their own order, and logsumexp promises the same
     * result for every layout of an input that is not large. */
    if ((params->indices && params->dims & (params->dims - 1)) ||
        (kernel == &logsumexp_kernel && is_copied_whole(x)))
        return along_dim_at_once(kernel, params, x, NULL);
    int order[MAX_DIMS] = {0};
    order_by_stride(x, order);
    const int last = x->ndim - 1, inner = order[last];
    if (params->dims == single_dim(inner) && x->sizes[inner] < SHORT_RUN && last > 0 &&
        strides_of(x)[order[last - 1]] != x->sizes[inner]) {
        /* The short slices have gaps or overlap. The copy gets a long row for each position. */
        memmove(order + 1, order, last * sizeof *order);
        order[0] = inner;
    }
    Variable *indices = NULL;
    DimParams moved = {params->dims, params->dtype, true, params->divisor,
                       params->indices ? &indices : NULL};
    Variable *result = reordered(kernel, &moved, x, order);
    if (result)
        Py_SETREF(result, reduce_in_parts(kernel, &moved, result));
    result = restored(result, order, params, x);
    if (result && indices)
        return result_if((*params->indices = restored(indices, order, params, x)) != NULL, result);
    Py_XDECREF(indices);
    return result;
}
