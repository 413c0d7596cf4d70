/* Standardizes rows, or if VARIANT is 1 finds the gradient of that. */
#include "cuda/kernels/layer_norm_parameters.h"

#include "cuda/kernels/moments.cuh"

/* Takes an element of the input to y. */
struct Standardizer {
    Center center;
    T scale;

    Standardizer(double anchor, Moments moments, double eps)
        : center(anchor, moments.offset, moments.factor),
          scale(inverse_deviation(moments.squares / moments.count, eps, moments.factor)) {}

    T operator()(T x) const {
        return center.distance_to(x) * scale;
    }
};

struct Rows {
    const LayerNormJob &job;

    const T *in() const {
        return (const T *)job.in;
    }

    double anchor(const Team &team) const {
        return anchor_of(team, in(), job.centers);
    }

    T weighted(T x, int64_t column) const {
        return job.weight ? x * ((const T *)job.weight)[column] : x;
    }
};

struct Forward : Rows {
    typedef Moments Summary;

    static Moments none() {
        return {};
    }
    static Moments merge(Moments a, Moments b) {
        return Moments::merge(a, b);
    }
    Moments summarize(const Team &team) const {
        return Moments::of(team, in(), job.centers);
    }

    void finish(const Team &team, Moments moments) const {
        const Standardizer standardized(anchor(team), moments, job.eps);
        if (job.statistics && team.leads() && team.begin == 0) {
            T *own = (T *)job.statistics + team.slice;
            const double factor = moments.factor;
            own[ROW_MEANS * job.rows] = (anchor(team) * factor + moments.offset) / factor;
            own[ROW_VARIANCES * job.rows] = moments.squares / moments.count / factor / factor;
            own[ROW_SCALES * job.rows] = standardized.scale * factor;
        }
        team.for_each([&](int64_t at, int64_t column) {
            T y = weighted(standardized(in()[at]), column);
            ((T *)job.out)[at] = job.bias ? y + ((const T *)job.bias)[column] : y;
        });
    }
};

/* The gradient of y loses its parts along 1 and along y. */
struct Backward : Rows {
    struct Summary {
        Moments moments;
        double total, products; /* of y's gradient, and of that times the distance from the mean */

        double products_about(Moments whole) const {
            if (moments.count == 0)
                return 0;
            const double ratio = whole.factor / moments.factor;
            return products * ratio + total * (moments.offset * ratio - whole.offset);
        }
    };

    T grad(int64_t at) const {
        return ((const T *)job.grad)[at];
    }
    static Summary none() {
        return {};
    }

    static Summary merge(Summary a, Summary b) {
        const Moments both = Moments::merge(a.moments, b.moments);
        return {both, a.total + b.total, a.products_about(both) + b.products_about(both)};
    }

    Summary summarize(const Team &team) const {
        const Moments moments = Moments::of(team, in(), job.centers);
        const Center center(anchor(team), moments.offset, moments.factor);
        const auto of_y = [&](int64_t at) { return weighted(grad(at), at - team.origin); };
        return {moments, job.centers ? team.sum(of_y) : 0,
                team.sum([&](int64_t at) { return of_y(at) * center.distance_to(in()[at]); })};
    }

    void finish(const Team &team, Summary whole) const {
        const Standardizer standardized(anchor(team), whole.moments, job.eps);
        const T along_ones = (T)whole.total / job.length;
        const T along_y = (T)(whole.products * standardized.scale) / job.length;
        team.for_each([&](int64_t at, int64_t column) {
            const T y = standardized(in()[at]), g = grad(at);
            if (job.weight_terms)
                ((T *)job.weight_terms)[at] = g * y;
            if (job.out)
                ((T *)job.out)[at] = (weighted(g, column) - along_ones - y * along_y) *
                                     standardized.scale * standardized.center.factor;
        });
    }
};

DIM_KERNEL(LayerNormParameters) {
    if constexpr (VARIANT)
        summarize_slices(p.teams, Backward{{p.job}});
    else
        summarize_slices(p.teams, Forward{{p.job}});
}
