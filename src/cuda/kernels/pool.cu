/* The step VARIANT of pooling, for T. A gradient is gathered by each element of the image from the
 * windows over it, so that nothing is added atomically. */
#include "cuda/kernels/pool.h"

#include "kernels/pooling_taps.h"

#define WHOLE_WARP 0xffffffffu

struct Window {
    const Axis *axes;
    Taps taps[AXES];
    const T *plane;
    int64_t divisor = 1;

    Window(const PoolingJob &job, int64_t index) : axes(job.sizes.axes) {
#pragma unroll
        for (int d = AXES - 1; d >= 0; d--) {
            taps[d] =
                taps_at(&axes[d], split_index(&index, axes[d].steps), job.sizes.counts_padding);
            divisor *= taps[d].counted;
        }
        divisor = job.sizes.divisor ? job.sizes.divisor : divisor;
        plane = (const T *)job.in + index * plane_size(axes);
    }

    int64_t position(int64_t i, int64_t j, int64_t k) const {
        const int64_t row = (taps[0].first + i * axes[0].dilation) * axes[1].size + taps[1].first +
                            j * axes[1].dilation;
        return row * axes[2].size + taps[2].first + k * axes[2].dilation;
    }

    template <class Visit> void for_each_tap(Visit visit) const {
#pragma unroll 1
        for (int64_t i = 0; i < taps[0].count; i++)
#pragma unroll 1
            for (int64_t j = 0; j < taps[1].count; j++)
#pragma unroll 1
                for (int64_t k = 0; k < taps[2].count; k++)
                    visit(position(i, j, k));
    }

    /* The lanes of a warp take the taps in turn. */
    template <class Visit> void for_lanes_taps(Visit visit) const {
        const int64_t count = taps[0].count * taps[1].count * taps[2].count;
#pragma unroll 1
        for (int64_t tap = threadIdx.x % POOL_WARP; tap < count; tap += POOL_WARP) {
            int64_t i = tap;
            const int64_t k = split_index(&i, taps[2].count), j = split_index(&i, taps[1].count);
            visit(position(i, j, k));
        }
    }
};

struct Winner {
    T value;
    int64_t position;

    /* The first NaN wins, or else the first of the largest. */
    void challenge(T other, int64_t where) {
        const bool is_nan = value != value, is_other_nan = other != other;
        const bool ties = other == value || (is_nan && is_other_nan);
        if (ties ? where < position : is_other_nan || other > value)
            value = other, position = where;
    }
};

static inline T find_maximum(const PoolParameters &p, int64_t index, bool is_leader) {
    const Window window(p.job, index);
    Winner best = {window.plane[window.position(0, 0, 0)], window.position(0, 0, 0)};
    const auto visit = [&](int64_t where) { best.challenge(window.plane[where], where); };
    if (p.team == 1) {
        window.for_each_tap(visit);
    } else {
        window.for_lanes_taps(visit);
        for (int gap = POOL_WARP / 2; gap; gap /= 2)
            best.challenge(__shfl_xor_sync(WHOLE_WARP, best.value, gap),
                           __shfl_xor_sync(WHOLE_WARP, best.position, gap));
    }
    if (p.job.winners && is_leader)
        p.job.winners[index] = best.position;
    return best.value;
}

/* Integers are summed without a sign, so that they wrap around. */
template <class Real> static auto zero_sum() {
    if constexpr (T_DTYPE == DTYPE_INT64)
        return uint64_t();
    else
        return Real();
}

template <class Sum> static inline T mean_of(Sum sum, int64_t divisor) {
    if constexpr (T_DTYPE == DTYPE_INT64)
        return whole_quotient(sum, divisor);
    else
        return sum / (Sum)divisor;
}

static inline T take_mean(const PoolParameters &p, int64_t index) {
    const Window window(p.job, index);
    if (p.team == 1) {
        auto sum = zero_sum<T>();
        window.for_each_tap([&](int64_t where) { sum += window.plane[where]; });
        return mean_of(sum, window.divisor);
    }
    auto sum = zero_sum<double>(); /* a window may be as long as the image */
    window.for_lanes_taps([&](int64_t where) { sum += window.plane[where]; });
    for (int gap = POOL_WARP / 2; gap; gap /= 2)
        sum += __shfl_xor_sync(WHOLE_WARP, sum, gap);
    return mean_of(sum, window.divisor);
}

static inline T take_winner(const PoolingJob &job, int64_t index) {
    const uint64_t where = job.winners[index], size = plane_size(job.sizes.axes);
    split_index(&index, window_count(job.sizes.axes));
    return where < size ? ((const T *)job.in)[index * size + where] : 0;
}

/* The steps whose windows span a position. */
struct Steps {
    int64_t first, last;

    static Steps over(const Axis &axis, int64_t position) {
        if (axis.stride == 0) {
            const Taps met = parts_met(position, axis.size, axis.steps);
            return {met.first, met.first + met.count - 1};
        }
        int64_t last = position + axis.before;
        int64_t first = max(last - (axis.kernel - 1) * axis.dilation, (int64_t)0) + axis.stride - 1;
        split_index(&first, axis.stride);
        split_index(&last, axis.stride);
        return {first, min(last, axis.steps - 1)};
    }
};

static inline int64_t divisor_at(const PoolingSizes &sizes, int64_t i, int64_t j, int64_t k) {
    const auto counted = [&](int d, int64_t step) {
        return taps_at(&sizes.axes[d], step, sizes.counts_padding).counted;
    };
    return sizes.divisor ? sizes.divisor : counted(0, i) * counted(1, j) * counted(2, k);
}

static inline T spread(const PoolingJob &job, int64_t index) {
    const Axis *axes = job.sizes.axes;
    Steps steps[AXES];
    int64_t plane = index;
#pragma unroll
    for (int d = AXES - 1; d >= 0; d--)
        steps[d] = Steps::over(axes[d], split_index(&plane, axes[d].size));
    const int64_t position = index - plane * plane_size(axes);
    const T *in = (const T *)job.in;
    T sum = 0;
#pragma unroll 1
    for (int64_t i = steps[0].first; i <= steps[0].last; i++)
#pragma unroll 1
        for (int64_t j = steps[1].first; j <= steps[1].last; j++)
#pragma unroll 1
            for (int64_t k = steps[2].first; k <= steps[2].last; k++) {
                const int64_t window =
                    ((plane * axes[0].steps + i) * axes[1].steps + j) * axes[2].steps + k;
                if constexpr (VARIANT == SPREAD_MEANS)
                    sum += mean_of(in[window], divisor_at(job.sizes, i, j, k));
                else if (job.winners[window] == position)
                    sum += in[window];
            }
    return sum;
}

KERNEL(PoolParameters) {
    FOR_EACH_ITEM (item, p.count * p.team) {
        const int64_t index = p.team == 1 ? item : item / POOL_WARP;
        const bool is_leader = index * p.team == item;
        T result;
        if constexpr (VARIANT == FIND_MAXIMA)
            result = find_maximum(p, index, is_leader);
        else if constexpr (VARIANT == TAKE_MEANS)
            result = take_mean(p, index);
        else if constexpr (VARIANT == TAKE_WINNERS)
            result = take_winner(p.job, index);
        else
            result = spread(p.job, index);
        if (is_leader)
            ((T *)p.job.out)[index] = result;
    }
}
