#include "kernels/range.h"

#include "base/scalar.h"

static inline bool contains(const RangeJob *range, const char *element) {
    double x = dtype_is_float(range->in.dtype)
                   ? load_real(element, range->in.dtype, 0)
                   : scalar_as_real(scalar_load(element, range->in.dtype));
    if (LIKELY(x > range->lowest && x < range->highest))
        return !(range->flags & WHOLE) || x == (double)truncate_to_integer(x);
    bool is_at_end = x == range->lowest ? !(range->flags & OPEN_BELOW) : x > range->lowest;
    is_at_end &= x == range->highest ? !(range->flags & OPEN_ABOVE) : x < range->highest;
    return is_at_end && (!(range->flags & WHOLE) || x == (double)truncate_to_integer(x));
}

/* Looks once at what is repeated by a stride of zero. */
static bool contains_all(const RangeJob *range, int dim, const char *data) {
    const Input *in = &range->in;
    const int64_t step = in->strides[dim] * dtype_size(in->dtype),
                  count = step ? in->shape.sizes[dim] : 1;
    for (int64_t i = 0; i < count; i++, data += step)
        if (!(dim == in->shape.ndim - 1 ? contains(range, data)
                                        : contains_all(range, dim + 1, data)))
            return false;
    return true;
}

static int64_t run_in_range(MAYBE_UNUSED DType dtype, void *data) {
    const RangeJob *job = data;
    return job->in.shape.ndim ? contains_all(job, 0, job->in.data) : contains(job, job->in.data);
}

Kernel kernel_in_range = {"in_range", run_in_range, .job_size = sizeof(RangeJob),
                          .strided = {offsetof(RangeJob, in)}, .strided_count = 1};
