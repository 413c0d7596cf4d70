/* Reductions along slices. FORMULA names the operation, and U is the type of its sums. */
#include "cuda/kernels/along_dim_parameters.h"
#include "cuda/kernels/moments.cuh"
#include "cuda/kernels/product.cuh"

struct Reduction {
    const DimParameters &p;

    const T *in() const {
        return (const T *)p.in;
    }

    void store(const Team &team, T result) const {
        if (team.leads())
            ((T *)p.out)[team.slice] = result;
    }
};

template <bool SKIPS_NAN> struct Total : Reduction {
    /* A sum of doubles can overflow where their mean does not, so a shrunken one goes with it. */
    struct Summary {
        U plain;
        double shrunken;
    };
    static constexpr double FACTOR = 0x1p-64;

    static Summary none() {
        return {};
    }
    static Summary merge(Summary a, Summary b) {
        return {a.plain + b.plain, T_DTYPE == DTYPE_FLOAT64 ? a.shrunken + b.shrunken : 0};
    }

    Summary summarize(const Team &team) const {
        const auto term = [&](int64_t at) {
            return SKIPS_NAN && in()[at] != in()[at] ? (T)0 : in()[at];
        };
        Summary own = {team.share_sum<U>(term)};
        if constexpr (T_DTYPE != DTYPE_INT64) {
            own.shrunken = own.plain * FACTOR;
            if (!isfinite(own.plain)) {
                own.shrunken = team.share_sum([&](int64_t at) { return term(at) * FACTOR; });
                own.plain = own.shrunken / FACTOR;
            }
        }
        return team.fold(own, merge);
    }

    void finish(const Team &team, Summary total) const {
        if (T_DTYPE == DTYPE_FLOAT64 && !isfinite((double)total.plain))
            store(team, total.shrunken / p.divisor / FACTOR);
        else if (T_DTYPE == DTYPE_INT64 || p.divisor == 1)
            store(team, total.plain);
        else
            store(team, total.plain / p.divisor);
    }
};

typedef Total<false> Sum;
typedef Total<true> NanSum;

template <bool CENTERS, bool TAKES_ROOT> struct Spread : Reduction {
    typedef Moments Summary;

    static Moments none() {
        return {};
    }
    static Moments merge(Moments a, Moments b) {
        return Moments::merge(a, b);
    }
    Moments summarize(const Team &team) const {
        return Moments::of(team, in(), CENTERS);
    }

    void finish(const Team &team, Moments moments) const {
        double mean_square = moments.squares / p.divisor;
        store(team,
              (TAKES_ROOT ? sqrt(mean_square) : mean_square / moments.factor) / moments.factor);
    }
};

typedef Spread<true, false> Variance;
typedef Spread<true, true> Deviation;
typedef Spread<false, true> EuclideanNorm;

struct Prod : Reduction {
    typedef Product<T> Summary;

    static Summary none() {
        return Summary::of(1);
    }
    static Summary merge(Summary a, Summary b) {
        return Summary::merge(a, b);
    }

    Summary summarize(const Team &team) const {
        Summary product = none();
        team.for_each(
            [&](int64_t at, int64_t) { product = merge(product, Summary::of(in()[at])); });
        return team.fold(product, merge);
    }

    void finish(const Team &team, Summary product) const {
        store(team, product.value());
    }
};

template <bool IS_MAX> struct Extreme : Reduction {
    struct Summary {
        T value;
        int64_t index; /* -1 for no element */
    };

    static Summary none() {
        return {0, -1};
    }
    static bool beats(T x, T best) {
        return !(IS_MAX ? x <= best : x >= best) && best == best;
    }

    static Summary merge(Summary a, Summary b) {
        if (a.index < 0 || b.index < 0)
            return a.index < 0 ? b : a;
        Summary first = a.index < b.index ? a : b, second = a.index < b.index ? b : a;
        return beats(second.value, first.value) ? second : first;
    }

    Summary summarize(const Team &team) const {
        Summary best = none();
        team.for_each([&](int64_t at, int64_t index) {
            T x = in()[at];
            if (best.index < 0 || beats(x, best.value))
                best = {x, index};
        });
        return team.fold(best, merge);
    }

    void finish(const Team &team, Summary best) const {
        store(team, best.value);
        if (team.leads())
            p.indices[team.slice] = best.index;
    }
};

typedef Extreme<true> Max;
typedef Extreme<false> Min;

DIM_KERNEL(DimParameters) {
    summarize_slices(p.teams, FORMULA{{p}});
}
