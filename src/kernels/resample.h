/* Resizing one dimension, in float32 and float64. Each result is a weighted sum of a *span* of
 * neighbouring elements. Neither end of the spans ever moves back, so the results that draw on one
 * element are a span too, and the gradient is the same kind of sum. */
#pragma once

#include <math.h>

#include "base/shape.h"
#include "kernels/kernel.h"

/* The last three are widened to match a dimension that shrinks, and are cut off at its ends. */
typedef enum {
    NEAREST,
    NEAREST_EXACT,
    LINEAR,
    CUBIC, /* beyond either end, the last element repeats */
    SMOOTH_LINEAR,
    SMOOTH_CUBIC,
    SMOOTH_LANCZOS,
} Filter;

typedef struct {
    int64_t size, count; /* before and after. Neither is 0 */
    double step;         /* how far apart neighbours in the result lie in the input */
    Filter filter;
    bool aligns_corners;
    bool is_single;     /* places are rounded to float32, as PyTorch's are */
    bool is_transposed; /* the gradient, which goes from `count` to `size` */
} Resampling;

/* The arrays are contiguous [outer, size or count, inner], and not empty. */
typedef struct {
    Resampling along;
    int64_t outer, inner;
    char *out;
    const char *in;
    char *workspace;
} ResampleJob;

/* What one result draws on. */
typedef struct {
    int64_t first, count;
    double place;
} Span;

static inline double rounded_place(const Resampling *r, double place) {
    return r->is_single ? (float)place : place;
}

static inline double stretch_of(const Resampling *r) {
    return r->step > 1 ? r->step : 1;
}

/* How far a smoothing filter reaches to either side. */
static inline double reach_of(const Resampling *r) {
    return (r->filter - SMOOTH_LINEAR + 1) * stretch_of(r);
}

static inline int64_t widest_span(const Resampling *r) {
    return r->filter < LINEAR    ? 1
           : r->filter == LINEAR ? 2
           : r->filter == CUBIC  ? 4
                                 : (int64_t)(2 * reach_of(r)) + 2;
}

/* The element at a place, or the nearest that there is. No place is far outside. */
static inline int64_t element_under(const Resampling *r, double place) {
    return smaller((int64_t)(place > 0 ? place : 0), r->size - 1);
}

ALWAYS_INLINE Span span_of(const Resampling *r, int64_t result) {
    const bool is_shifted =
        r->filter >= SMOOTH_LINEAR || (r->filter > NEAREST && !r->aligns_corners);
    double place = rounded_place(r, rounded_place(r, result + 0.5 * is_shifted) * r->step);
    double lowest = (float)place, highest = lowest;
    if (r->filter >= SMOOTH_LINEAR) {
        lowest = place - reach_of(r) + 0.5, highest = place + reach_of(r) - 0.5;
    } else if (r->filter >= LINEAR) {
        place = rounded_place(r, place - 0.5 * is_shifted);
        place = r->filter == LINEAR && place < 0 ? 0 : place;
        lowest = place - (r->filter == CUBIC), highest = place + (r->filter == CUBIC ? 2 : 1);
    }
    const int64_t first = element_under(r, lowest);
    const Span span = {first, smaller(element_under(r, highest) - first + 1, widest_span(r)),
                       place};
    return span;
}

/* Keys's cubic convolution (1981), whose slope at distance 1 is `a`. */
static inline double cubic_weight(double d, double a) {
    return d <= 1  ? ((a + 2) * d - (a + 3)) * d * d + 1
           : d < 2 ? a * (d - 1) * (d - 2) * (d - 2)
                   : 0;
}

static inline double lanczos_weight(double d) {
    const double angle = 3.14159265358979323846 * d;
    return d == 0 ? 1 : d < 3 ? 3 * sin(angle) * sin(angle / 3) / (angle * angle) : 0;
}

/* Of an element of the span, before the division by total_weight. */
ALWAYS_INLINE double weight_of(const Resampling *r, const Span *span, int64_t element) {
    if (span->count == 1)
        return 1;
    if (r->filter == LINEAR)
        return 1 - fabs(element - span->place);
    if (r->filter == CUBIC) {
        double weight = 0;
        for (int k = -1; k < 3; k++) {
            const double tap = floor(span->place) + k;
            if (element_under(r, tap) == element)
                weight += cubic_weight(fabs(tap - span->place), -0.75);
        }
        return weight;
    }
    const double d = fabs(element + 0.5 - span->place) / stretch_of(r);
    return r->filter == SMOOTH_LANCZOS ? lanczos_weight(d)
           : r->filter == SMOOTH_CUBIC ? cubic_weight(d, -0.5)
           : d < 1                     ? 1 - d
                                       : 0;
}

ALWAYS_INLINE double total_weight(const Resampling *r, const Span *span) {
    double total = 0;
    for (int64_t i = 0; r->filter >= SMOOTH_LINEAR && i < span->count; i++)
        total += weight_of(r, span, span->first + i);
    return total == 0 ? 1 : total;
}

/* How many elements the dimension has in `out` and in `in`. */

static inline int64_t length_out(const Resampling *r) {
    return r->is_transposed ? r->size : r->count;
}

static inline int64_t length_in(const Resampling *r) {
    return r->is_transposed ? r->count : r->size;
}

/* For operands that exist, so that nothing overflows. */
int64_t resample_workspace(const Resampling *along, DType dtype);
double resample_nanoseconds(const ResampleJob *job);

extern Kernel kernel_resample;
