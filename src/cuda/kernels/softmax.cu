/* softmax, log_softmax and logsumexp along slices, and the gradients of the first two. FORMULA
 * names the operation. */
#include "cuda/kernels/along_dim_parameters.h"
#include "cuda/kernels/teams.cuh"
#include "kernels/math/formulas.h"

struct Exponentials {
    const DimParameters &p;

    /* The total is that of exp(x - shift_for(peak)). A NaN reaches every result through it. */
    struct Summary {
        T peak;
        double total;
    };

    const T *in() const {
        return (const T *)p.in;
    }
    static T larger(T a, T b) {
        return a > b ? a : b;
    }
    /* A piece that is all -inf must add nothing to the others. */
    static T shift_for(T peak) {
        return isinf(peak) ? 0 : peak;
    }
    static Summary none() {
        return {-INFINITY, 0};
    }

    static Summary merge(Summary a, Summary b) {
        Summary high = a.peak > b.peak ? a : b, low = a.peak > b.peak ? b : a;
        T scale = high.peak == low.peak ? 1 : vector_exp(low.peak - high.peak);
        return {high.peak, high.total + low.total * scale};
    }

    Summary summarize(const Team &team) const {
        T peak = -INFINITY;
        team.for_each([&](int64_t at, int64_t) { peak = larger(in()[at], peak); });
        peak = team.fold(peak, larger);
        const T shift = shift_for(peak);
        return {peak, team.sum([&](int64_t at) { return vector_exp(in()[at] - shift); })};
    }

    /* An infinite peak leaves the shares of the whole slice undefined. */
    static T total_for_shares(Summary whole) {
        return isinf(whole.peak) ? NAN : (T)whole.total;
    }
};

struct Softmax : Exponentials {
    void finish(const Team &team, Summary whole) const {
        const T scale = 1 / total_for_shares(whole);
        team.for_each([&](int64_t at, int64_t) {
            ((T *)p.out)[at] = vector_exp(in()[at] - whole.peak) * scale;
        });
    }
};

struct LogSoftmax : Exponentials {
    void finish(const Team &team, Summary whole) const {
        const T total = total_for_shares(whole), logarithm = vector_log(total);
        team.for_each(
            [&](int64_t at, int64_t) { ((T *)p.out)[at] = in()[at] - whole.peak - logarithm; });
    }
};

struct LogSumExp : Exponentials {
    void finish(const Team &team, Summary whole) const {
        const T total = whole.total;
        if (team.leads())
            ((T *)p.out)[team.slice] = shift_for(whole.peak) + vector_log(total);
    }
};

/* With y the result and g its gradient, the input's is y (g - sum(g y)) for softmax, and
 * g - exp(y) sum(g) for log_softmax. As on the CPU, a factor of 0 masks the other. */
template <bool OF_LOG> struct Gradient {
    const DimParameters &p;
    typedef double Summary;

    T y(int64_t at) const {
        return ((const T *)p.in)[at];
    }
    T g(int64_t at) const {
        return ((const T *)p.other)[at];
    }
    static double none() {
        return 0;
    }
    static double merge(double a, double b) {
        return a + b;
    }

    double summarize(const Team &team) const {
        return team.sum([&](int64_t at) { return OF_LOG ? g(at) : MASKED_PRODUCT(g(at), y(at)); });
    }

    void finish(const Team &team, T total) const {
        team.for_each([&](int64_t at, int64_t) {
            ((T *)p.out)[at] = OF_LOG ? g(at) - WEIGHED(vector_exp(y(at)), total)
                                      : MASKED_PRODUCT(y(at), g(at) - total);
        });
    }
};

typedef Gradient<false> SoftmaxGradient;
typedef Gradient<true> LogSoftmaxGradient;

DIM_KERNEL(DimParameters) {
    summarize_slices(p.teams, FORMULA{p});
}
