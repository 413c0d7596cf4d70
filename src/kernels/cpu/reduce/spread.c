#include "kernels/spread.h"

static SliceSpread spread_with_factor(const Slice *slice, bool centers, double anchor,
                                      double factor) {
    SliceSpread spread = {factor, anchor * factor, 0, 0};
    double total = 0;
    for (int64_t i = 0; centers && i < slice->length; i++)
        total += distance_from_mean(&spread, slice_element(slice, i));
    spread.offset = total / slice->length;
    for (int64_t i = 0; i < slice->length; i++) {
        const double distance = distance_from_mean(&spread, slice_element(slice, i));
        spread.squares += distance * distance;
    }
    return spread;
}

SliceSpread measure_spread(const Slice *slice, bool centers) {
    const double anchor = centers ? slice_element(slice, 0) : 0;
    int64_t equal = 0; /* constant slices, such as padding, are the least rare */
    while (equal < slice->length && slice_element(slice, equal) - anchor == 0)
        equal++;
    if (equal == slice->length)
        return (SliceSpread){1, anchor, 0, 0};
    const SliceSpread plain = spread_with_factor(slice, centers, anchor, 1);
    const double factor = factor_for_squares(plain.squares, anchor);
    return factor == 1 ? plain : spread_with_factor(slice, centers, anchor, factor);
}

double product_of_slice(const Slice *slice) {
    double fraction = 1, exponent = 0, sign = 1;
    bool has_zero = false, is_finite = true;
    /* Zeros are the least rare cause, and need no scaling. */
    for (int64_t i = 0; i < slice->length; i++) {
        const double x = slice_element(slice, i);
        has_zero |= x == 0;
        is_finite &= isfinite(x) != 0;
        sign *= copysign(1, x);
    }
    if (has_zero)
        return is_finite ? sign * 0 : NAN;
    for (int64_t i = 0; i < slice->length; i++) {
        int own = 0, carried = 0;
        fraction = frexp(fraction * frexp(slice_element(slice, i), &own), &carried);
        exponent += own + carried;
    }
    return ldexp(fraction, (int)fmax(-4096, fmin(exponent, 4096)));
}
