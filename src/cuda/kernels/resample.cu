/* Resizes one dimension of T, or with VARIANT gives the gradient of that. */
#include "kernels/resample.h"

static inline T blend(const Resampling &r, const T *in, int64_t inner, int64_t result) {
    const Span span = span_of(&r, result);
    const double scale = 1 / total_weight(&r, &span);
    T sum = -0.0;
    for (int64_t i = span.first; i < span.first + span.count; i++)
        sum += (T)(weight_of(&r, &span, i) * scale) * in[i * inner];
    return sum;
}

/* Searches for the first result whose span reaches the element, and goes on from there. */
static inline T collect(const Resampling &r, const T *in, int64_t inner, int64_t element) {
    int64_t j = 0;
    for (int64_t end = r.count; j < end;) {
        const int64_t middle = j + (end - j) / 2;
        const Span span = span_of(&r, middle);
        if (span.first + span.count > element)
            end = middle;
        else
            j = middle + 1;
    }
    T sum = 0;
    for (; j < r.count; j++) {
        const Span span = span_of(&r, j);
        if (span.first > element)
            break;
        sum += (T)(weight_of(&r, &span, element) / total_weight(&r, &span)) * in[j * inner];
    }
    return sum;
}

KERNEL(ResampleJob) {
    FOR_EACH_ITEM (item, p.outer * length_out(&p.along) * p.inner) {
        int64_t plane = item;
        const int64_t column = split_index(&plane, p.inner);
        const int64_t row = split_index(&plane, length_out(&p.along));
        const T *in = (const T *)p.in + plane * length_in(&p.along) * p.inner + column;
        ((T *)p.out)[item] =
            VARIANT ? collect(p.along, in, p.inner, row) : blend(p.along, in, p.inner, row);
    }
}
