#include "kernels/spread.h"

static LaneSpread spread_with_factor(const Lane *lane, bool centers, double anchor, double factor) {
    LaneSpread spread = {factor, anchor * factor, 0, 0};
    double total = 0;
    for (int64_t i = 0; centers && i < lane->length; i++)
        total += distance_from_mean(&spread, lane_element(lane, i));
    spread.offset = total / lane->length;
    for (int64_t i = 0; i < lane->length; i++) {
        const double distance = distance_from_mean(&spread, lane_element(lane, i));
        spread.squares += distance * distance;
    }
    return spread;
}

LaneSpread measure_spread(const Lane *lane, bool centers) {
    const double anchor = centers ? lane_element(lane, 0) : 0;
    int64_t equal = 0; /* constant lanes, such as padding, are the least rare */
    while (equal < lane->length && lane_element(lane, equal) - anchor == 0)
        equal++;
    if (equal == lane->length)
        return (LaneSpread){1, anchor, 0, 0};
    const LaneSpread plain = spread_with_factor(lane, centers, anchor, 1);
    const double factor = factor_for_squares(plain.squares, anchor);
    return factor == 1 ? plain : spread_with_factor(lane, centers, anchor, factor);
}

double product_of_lane(const Lane *lane) {
    double fraction = 1, exponent = 0, sign = 1;
    bool has_zero = false, is_finite = true;
    for (int64_t i = 0; i < lane->length; i++) { /* zeros are the least rare, and need no scaling */
        const double x = lane_element(lane, i);
        has_zero |= x == 0;
        is_finite &= isfinite(x) != 0;
        sign *= copysign(1, x);
    }
    if (has_zero)
        return is_finite ? sign * 0 : NAN;
    for (int64_t i = 0; i < lane->length; i++) {
        int own = 0, carried = 0;
        fraction = frexp(fraction * frexp(lane_element(lane, i), &own), &carried);
        exponent += own + carried;
    }
    return ldexp(fraction, (int)fmax(-4096, fmin(exponent, 4096)));
}
