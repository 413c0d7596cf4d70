/* Moves elements between a part and places in a whole, one element to a thread. */
#include "cuda/kernels/indirect_parameters.h"

struct Visit {
    bool is_inside;
    int64_t whole, part, entry; /* where the element lies in each array, and its offset does */
    int64_t place;              /* as `whole`, but without the axes along which one offset serves */
};

static inline Visit visit(const IndirectParameters &p, int64_t item) {
    Visit v = {};
#pragma unroll 1
    for (int d = 0; d < p.axis_count; d++) {
        const int64_t index = d + 1 < p.axis_count ? split_index(&item, p.axes[d].size) : item;
        v.whole += index * p.axes[d].whole_step;
        v.part += index * p.axes[d].part_step;
        v.entry += index * p.axes[d].offsets_step;
        v.place += p.axes[d].offsets_step ? index * p.axes[d].whole_step : 0;
    }
    const int64_t offset = p.offsets ? p.offsets[v.entry] : 0;
    v.is_inside = offset >= 0 && offset < p.limit;
    if (!v.is_inside && offset != NOWHERE)
        report_fault(p.fault, offset);
    v.whole += offset;
    v.place += offset;
    return v;
}

/* Finds the place's entry, and makes one if `adds`. Otherwise it must be there. */
static inline Claim *claim_of(const IndirectParameters &p, int64_t place, bool adds) {
    const unsigned long long key = place + 1, mask = (1ull << p.claim_bits) - 1;
    for (auto at = key * 0x9e3779b97f4a7c15 >> (64 - p.claim_bits);; at = (at + 1) & mask) {
        const auto found = adds ? atomicCAS(&p.claims[at].key, 0ull, key) : p.claims[at].key;
        if (found == key || found == 0)
            return &p.claims[at];
    }
}

static inline T combined(T a, T b) {
    return VARIANT == ADD           ? a + b
           : VARIANT == MULTIPLY    ? a * b
           : VARIANT == KEEP_LARGER ? LARGER_OF(a, b)
                                    : SMALLER_OF(a, b);
}

/* Word is the unsigned type of T's size. */
template <typename Word> static inline void combine_by_swapping(Word *place, T b) {
    for (Word seen = *(volatile Word *)place;;) {
        T a;
        Word wanted;
        memcpy(&a, &seen, sizeof a);
        const T result = combined(a, b);
        memcpy(&wanted, &result, sizeof wanted);
        const Word found = wanted == seen ? seen : atomicCAS(place, seen, wanted);
        if (found == seen)
            return;
        seen = found;
    }
}

/* The device's atomic addition of floats takes a subnormal operand or sum as 0. From this size up
 * that changes nothing: a subnormal is lost in the rounding, and a sum is 0 or normal. */
#define SMALLEST_SAFE_ADDEND 0x1p-100f

static inline void add_float_atomically(float *place, float b) {
    if (fabsf(b) >= SMALLEST_SAFE_ADDEND)
        atomicAdd(place, b);
    else
        combine_by_swapping((unsigned *)place, b);
}

template <typename Number> static inline void combine_atomically(Number *place, Number b) {
    if constexpr (VARIANT == ADD && T_DTYPE == DTYPE_INT64)
        atomicAdd((unsigned long long *)place, (unsigned long long)b);
    else if constexpr (VARIANT == ADD && T_DTYPE == DTYPE_FLOAT32)
        add_float_atomically(place, b);
    else if constexpr (VARIANT == ADD)
        atomicAdd(place, b);
    else if constexpr (sizeof(Number) == 8)
        combine_by_swapping((unsigned long long *)place, b);
    else if constexpr (sizeof(Number) == 4)
        combine_by_swapping((unsigned *)place, b);
}

/* In a grid of one block, for which an item is an entry. */
static inline void link(const IndirectParameters &p) {
    __shared__ int64_t places[MAX_LINKS];
    const int count = (int)p.count;
    FOR_EACH_ITEM (item, count) {
        const Visit v = visit(p, item);
        places[item] = v.is_inside ? v.place : NOWHERE;
        p.links[item] = {v.part, 0, true};
    }
    __syncthreads();
    FOR_EACH_ITEM (item, count) {
        const int64_t place = places[item];
        int next = (int)item + 1;
        while (next < count && places[next] != place)
            next++;
        if (next < count) {
            p.links[item].next = next;
            p.links[next].is_first = false;
        }
    }
}

/* The thread of a chain's first element does the work of them all. */
static inline void combine_chain(const IndirectParameters &p, const Visit &v) {
    Link link = p.links[v.entry];
    if (!link.is_first)
        return;
    const T *values = (const T *)p.from + (v.part - link.part);
    T total = combined(((T *)p.to)[v.whole], values[link.part]);
    while (link.next) {
        link = p.links[link.next];
        total = combined(total, values[link.part]);
    }
    ((T *)p.to)[v.whole] = total;
}

static inline void write(const IndirectParameters &p, const Visit &v) {
    T value;
    if (p.from)
        value = ((const T *)p.from)[v.part];
    else
        memcpy(&value, &p.constant, sizeof value);
    if (VARIANT != REPLACE && p.links)
        combine_chain(p, v);
    else if (VARIANT != REPLACE)
        combine_atomically((T *)p.to + v.whole, value);
    else if (!p.claims || claim_of(p, v.place, false)->last == v.entry)
        ((T *)p.to)[v.whole] = value;
}

KERNEL(IndirectParameters) {
    if constexpr (VARIANT == INDIRECT_LINK)
        return link(p);
    FOR_EACH_ITEM (item, p.count) {
        const Visit v = visit(p, item);
        if (VARIANT == INDIRECT_READ)
            ((T *)p.to)[v.part] = v.is_inside ? ((const T *)p.from)[v.whole] : 0;
        else if (v.is_inside && VARIANT == INDIRECT_CLAIM)
            atomicMax(&claim_of(p, v.place, true)->last, (unsigned long long)v.entry);
        else if (v.is_inside)
            write(p, v);
    }
}
