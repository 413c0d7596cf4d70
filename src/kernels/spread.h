/* The mean and the spread of floats for which plain sums fail: the squares leave the range of a
 * double, or the mean is so large that its rounding swamps the spread.
 *
 * The elements are multiplied by a power of two (J. L. Blue, "A portable Fortran program to find
 * the Euclidean norm of a vector"), and measured from the first of them, the anchor. NVRTC compiles
 * this file too. */
#pragma once

#include <math.h>

#include "base/scalar.h"

/* A sum of squares between these has lost nothing, and leaves room to be added to others. */
#define FEWEST_SQUARES 0x1p-900
#define MOST_SQUARES 0x1p900
/* Brings the square of any double below the upper bound. */
#define SHRINKING 0x1p-600

/* The factor for the elements, given their sum of squared distances from the anchor. Beside an
 * anchor that is not tiny itself, so small a sum is exactly 0. */
static inline double factor_for_squares(double squares, double anchor) {
    if (!(squares < MOST_SQUARES))
        return SHRINKING;
    return squares < FEWEST_SQUARES && fabs(anchor) < 0x1p-390 ? 1 / SHRINKING : 1;
}

/* 1 / sqrt(variance + eps), where the variance and the result are of elements times `factor`. */
static inline double inverse_deviation(double variance, double eps, double factor) {
    if (factor == 1 || eps <= 0)
        return 1 / sqrt(variance + eps * factor * factor);
    return 1 / hypot(sqrt(variance), sqrt(eps) * factor);
}

/* The rest is for the CPU, where these scalar loops are the rare way. */

typedef struct {
    const char *data;
    DType dtype;
    int64_t length, pitch;
} Slice;

static inline double slice_element(const Slice *slice, int64_t i) {
    return load_real(slice->data, slice->dtype, i * slice->pitch);
}

/* For a slice whose running product may leave the range, though the whole does not. */
double product_of_slice(const Slice *slice);

/* Of the elements times `factor`. Their mean is anchor + offset. */
typedef struct {
    double factor, anchor, offset;
    double squares; /* the sum of squared distances from the mean */
} SliceSpread;

/* Of a slice that is not empty. Without `centers`, the mean counts as 0. */
SliceSpread measure_spread(const Slice *slice, bool centers);

static inline double distance_from_mean(const SliceSpread *spread, double x) {
    return x * spread->factor - spread->anchor - spread->offset;
}
