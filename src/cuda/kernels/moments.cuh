/* The mean and the spread of a slice of floats, measured as kernels/spread.h describes. */
#pragma once

#include "cuda/kernels/teams.cuh"
#include "kernels/spread.h"

/* anchor + offset as two Ts, so that it can be subtracted accurately without arithmetic in double.
 */
struct Center {
    T high, low, factor;

    Center(double anchor, double offset, double factor)
        : high(anchor * factor + offset), low(anchor * factor - high + offset), factor(factor) {}
    T distance_to(T x) const {
        return x * factor - high - low;
    }
};

/* The sum of the distances to this power. A thread starts again in double if its floats left their
 * range, so only doubles ever need a factor. */
template <int POWER>
static inline double sum_of_powers(const Team &team, const T *x, double anchor, double offset,
                                   double factor) {
    const auto raise = [](auto distance) { return POWER == 2 ? distance * distance : distance; };
    const Center center(anchor, offset, factor);
    double total = team.share_sum([&](int64_t at) { return raise(center.distance_to(x[at])); });
    if (sizeof(T) < sizeof(double) && (!isfinite(total) || (POWER == 2 && total < 0x1p-80)))
        total = team.share_sum([&](int64_t at) { return raise(x[at] - anchor - offset); });
    return team.total(total);
}

/* All pieces of a slice have the same. Without `centers`, the mean counts as 0. */
static inline double anchor_of(const Team &team, const T *x, bool centers) {
    return centers && !team.is_idle && team.all.length ? x[team.origin] : 0;
}

/* Of the elements times `factor`. */
struct Moments {
    double count, offset, squares; /* the last is the sum of squared distances from the mean */
    double factor;

    static Moments with_factor(const Team &team, const T *x, bool centers, double factor) {
        const double count = team.end - team.begin, anchor = anchor_of(team, x, centers);
        const double offset =
            centers && count ? sum_of_powers<1>(team, x, anchor, 0, factor) / count : 0;
        return {count, offset, sum_of_powers<2>(team, x, anchor, offset, factor), factor};
    }

    static Moments of(const Team &team, const T *x, bool centers) {
        const Moments plain = with_factor(team, x, centers, 1);
        if constexpr (sizeof(T) == sizeof(double)) {
            const double factor = factor_for_squares(plain.squares + plain.offset * plain.offset,
                                                     anchor_of(team, x, centers));
            if (__syncthreads_or(factor != 1 && !team.is_idle)) /* teams combine in step */
                return with_factor(team, x, centers, factor);
        }
        return plain;
    }

    /* The same, at a factor that is no larger. */
    Moments at(double smaller) const {
        const double ratio = smaller == factor ? 1 : smaller / factor;
        return {count, offset * ratio, squares * ratio * ratio, smaller};
    }

    /* The pairwise update of Chan, Golub and LeVeque. */
    static Moments merge(Moments a, Moments b) {
        if (a.count == 0 || b.count == 0)
            return a.count ? a : b;
        const double factor = min(a.factor, b.factor);
        a = a.at(factor), b = b.at(factor);
        const double count = a.count + b.count, gap = a.offset - b.offset;
        return {count, (a.count * a.offset + b.count * b.offset) / count,
                a.squares + b.squares + gap * gap * (a.count * b.count / count), factor};
    }
};
