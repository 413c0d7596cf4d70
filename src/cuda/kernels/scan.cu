/* Running results along slices, from the end if VARIANT is 1. U is the type of sums.
 *
 * FORMULA names a type that stands for a stretch of a slice. It has these members:
 *
 *     none()                no elements
 *     at(p, offset, index)  one element, whose index counts in the direction of the scan
 *     merge(a, b)           a followed by b
 *     value()               the result at the end of a stretch that starts the slice */
#include "cuda/kernels/along_dim_parameters.h"
#include "cuda/kernels/product.cuh"
#include "cuda/kernels/teams.cuh"
#include "kernels/math/vector_math.h"

#define IS_BACKWARD VARIANT
/* The consecutive elements that a thread takes at a time. */
#define ITEMS 4

static inline T element(const char *data, int64_t offset) {
    return ((const T *)data)[offset];
}

struct Cumsum {
    U total;

    static Cumsum none() {
        return {0};
    }
    static Cumsum at(const DimParameters &p, int64_t offset, int64_t) {
        return {element(p.in, offset)};
    }
    static Cumsum merge(Cumsum a, Cumsum b) {
        return {a.total + b.total};
    }
    T value() const {
        return total;
    }
};

struct Cumprod : Product<T> {
    static Cumprod none() {
        return {of(1)};
    }
    static Cumprod at(const DimParameters &p, int64_t offset, int64_t) {
        return {of(element(p.in, offset))};
    }
    static Cumprod merge(Cumprod a, Cumprod b) {
        return {Product::merge(a, b)};
    }
};

/* The sum of exponentials is exp(peak) (1 + excess). */
template <typename Real> struct LogSum {
    Real peak, excess;

    static LogSum none() {
        return {-INFINITY, 0};
    }
    static LogSum at(const DimParameters &p, int64_t offset, int64_t) {
        return {element(p.in, offset), 0};
    }

    static LogSum merge(LogSum a, LogSum b) {
        LogSum high = a.peak > b.peak ? a : b, low = a.peak > b.peak ? b : a;
        Real scale = high.peak == low.peak ? 1 : vector_exp(low.peak - high.peak);
        return {high.peak, high.excess + (1 + low.excess) * scale};
    }

    Real value() const {
        return peak + vector_log1p(excess);
    }
};

/* The map from y to term + factor y. A stretch that starts the slice has no y, and so no factor. */
template <typename Real> struct Recurrence {
    typedef Product<Real> Factor;

    Factor factor;
    Real term;
    bool is_start;

    static Recurrence none() {
        return {Factor::of(1), 0, false};
    }

    static Recurrence at(const DimParameters &p, int64_t offset, int64_t index) {
        const Real factor = index ? element(p.other, offset + IS_BACKWARD * p.teams.inner) : 1;
        return {Factor::of(factor), element(p.in, offset), index == 0};
    }

    /* Elsewhere than at the start, a term of 0 is only a part of y, and must not turn an infinite
     * factor into NaN. */
    static Recurrence merge(Recurrence a, Recurrence b) {
        if (b.is_start)
            return b;
        if (a.is_start || a.term != 0)
            b.term += Factor::merge(b.factor, Factor::of(a.term)).value();
        return {Factor::merge(a.factor, b.factor), b.term, a.is_start};
    }

    Real value() const {
        return term;
    }
};

/* The extreme element, where it was last seen. NaN beats everything. */
template <bool IS_MAX> struct Record {
    T best;
    int64_t index; /* -1 for no element */

    static Record none() {
        return {0, -1};
    }
    static Record at(const DimParameters &p, int64_t offset, int64_t index) {
        return {element(p.in, offset), index};
    }

    static Record merge(Record a, Record b) {
        if (a.index < 0 || b.index < 0)
            return a.index < 0 ? b : a;
        return b.best != b.best || (IS_MAX ? b.best >= a.best : b.best <= a.best) ? b : a;
    }

    T value() const {
        return best;
    }
};

static inline void store(const DimParameters &p, int64_t offset, auto stretch) {
    ((T *)p.out)[offset] = stretch.value();
    if constexpr (requires { stretch.index; })
        p.indices[offset] = stretch.index;
}

typedef FORMULA Stretch;

/* Takes each member's stretch. Gives all that precedes this one's, starting with `*carried`, and
 * adds the whole team's to that. */
static inline Stretch preceding(const Team &team, Stretch own, Stretch *carried) {
    const int thread = threadIdx.x, side = team.side(), span_in_warp = min(team.span(), WARP);
    const int position = thread & (span_in_warp - 1);
#pragma unroll 1
    for (int distance = side; distance < span_in_warp; distance *= 2) {
        Stretch earlier = shuffle(own, thread + WARP - distance);
        if (position >= distance)
            own = Stretch::merge(earlier, own);
    }
    const Stretch earlier_in_warp = shuffle(own, thread + WARP - side);
    const Stretch of_warp = shuffle(own, thread | (span_in_warp - side));
    Stretch before = *carried;
    if (team.span() <= WARP) {
        *carried = Stretch::merge(before, of_warp);
    } else {
        const Stretch *of_warps = publish(of_warp);
        const int first = (thread & -team.span()) + position;
#pragma unroll 1
        for (int other = first; other < first + team.span(); other += WARP) {
            if (other == thread)
                before = *carried;
            *carried = Stretch::merge(*carried, of_warps[other]);
        }
    }
    return position >= side ? Stretch::merge(before, earlier_in_warp) : before;
}

static inline Stretch earlier_pieces(const Team &team) {
    Stretch carried = Stretch::none();
#pragma unroll 1
    for (int first = 0; first < blockIdx.y; first += team.width()) {
        const int piece = first + team.member;
        const bool exists = !team.is_idle && piece < blockIdx.y;
        preceding(team, exists ? team.summary_of_piece<Stretch>(piece) : Stretch::none(), &carried);
    }
    return carried;
}

static inline void scan(const DimParameters &p, const Team &team) {
    const int64_t last = p.teams.length - 1, end = team.is_idle ? 0 : team.end;
    const auto offset_of = [&](int64_t i) { return team.offset_of(IS_BACKWARD ? last - i : i); };
    Stretch carried = p.teams.pass == PASS_FINISH ? earlier_pieces(team) : Stretch::none();
#pragma unroll 1
    for (int64_t tile = team.begin; tile < team.end; tile += ITEMS * team.width()) {
        const int64_t first = tile + ITEMS * team.member;
        Stretch items[ITEMS];
#pragma unroll
        for (int k = 0; k < ITEMS; k++) {
            const int64_t i = first + k;
            items[k] = i < end ? Stretch::at(p, offset_of(i), i) : Stretch::none();
            if (k > 0)
                items[k] = Stretch::merge(items[k - 1], items[k]);
        }
        const Stretch before = preceding(team, items[ITEMS - 1], &carried);
#pragma unroll
        for (int k = 0; k < ITEMS; k++)
            if (first + k < end && p.teams.pass != PASS_SUMMARIZE)
                store(p, offset_of(first + k), Stretch::merge(before, items[k]));
    }
    if (p.teams.pass == PASS_SUMMARIZE && team.leads())
        team.summary_of_piece<Stretch>(blockIdx.y) = carried;
}

DIM_KERNEL(DimParameters) {
    for_each_team(p.teams, [&](const Team &team) { scan(p, team); });
}
