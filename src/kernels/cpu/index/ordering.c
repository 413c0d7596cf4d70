#include "kernels/cpu/index/ordering.h"

#include <math.h>
#include <string.h>

#include "kernels/cpu/cpu_target.h"

#define NAN_KEY UINT64_MAX
#define TOP_BIT ((uint64_t)1 << 63)
/* Runs up to this long are sorted by insertion. */
#define SHORT_RUN 12
/* From this many elements per byte of the keys, counting beats comparing. */
#define RADIX_ELEMENTS_PER_PASS 48
/* Selection gives way to sorting after looking at each element this many times. */
#define SELECTION_BUDGET 10
/* From this many elements, selection first counts them into 256 ranges of keys. */
#define COUNTED_SELECTION 256
/* Up to this many first elements are kept in order while the rest go by. */
#define FEW_WANTED 64
#define SEARCHES_TOGETHER 8

/* Keys */

/* Adding 0 turns -0 into 0. Negative floats are ordered by falling bits, and others by rising. */
static inline uint64_t float_key(double value) {
    uint64_t bits;
    value += 0.0;
    memcpy(&bits, &value, sizeof bits);
    const uint64_t negative = -(bits >> 63); /* a mask, since a branch would be mispredicted */
    return ((bits ^ (negative | TOP_BIT)) - negative) | -(uint64_t)(value != value);
}

static inline uint64_t integer_key(int64_t value) {
    return (uint64_t)value ^ TOP_BIT;
}

static inline uint64_t bool_key(uint8_t value) {
    return value != 0;
}

#define LOAD_LOOP(dtype, T, name, attribute, key_of)                                               \
    attribute static void name##_##dtype(Keyed *restrict items, const char *slice, int64_t length, \
                                         int64_t step, uint64_t flip) {                            \
        if (step == 1)                                                                             \
            for (int64_t i = 0; i < length; i++)                                                   \
                items[i].key = key_of(((const T *)slice)[i]) ^ flip, items[i].index = i;           \
        else                                                                                       \
            for (int64_t i = 0; i < length; i++)                                                   \
                items[i] = (Keyed){key_of(((const T *)slice)[i * step]) ^ flip, i};                \
    }

/* Each step of a search waits for the one before, so several searches advance together, without a
 * branch. NaN sorts last: the comparisons are right for one among the sorted, and one among the
 * values is placed afterwards. */
#define SEARCH_LOOP(dtype, T, value_of)                                                           \
    ALWAYS_INLINE void search_together_##dtype(const T *sorted, int64_t length, const T *values,  \
                                               int64_t *indices, int together,                    \
                                               bool after_equals) {                               \
        const T *lows[SEARCHES_TOGETHER];                                                         \
        for (int i = 0; i < together; i++)                                                        \
            lows[i] = sorted;                                                                     \
        for (int64_t left = length; left > 0; left /= 2)                                          \
            _Pragma("GCC unroll 8") for (int i = 0; i < together; i++) {                          \
                const T middle = value_of(lows[i][(left - 1) / 2]), value = value_of(values[i]);  \
                lows[i] +=                                                                        \
                    -(int64_t)(after_equals ? middle <= value : middle < value) & (left + 1) / 2; \
            }                                                                                     \
        for (int i = 0; i < together; i++)                                                        \
            indices[i] = lows[i] - sorted;                                                        \
    }                                                                                             \
    static int64_t first_nan_##dtype(const T *sorted, int64_t length) {                           \
        int64_t low = 0;                                                                          \
        for (int64_t left = length; left > 0; left /= 2)                                          \
            low += isnan((double)sorted[low + (left - 1) / 2]) ? 0 : (left + 1) / 2;              \
        return low;                                                                               \
    }                                                                                             \
    static void search_##dtype(const SearchJob *job, int64_t row) {                               \
        const int64_t length = job->length, count = job->count;                                   \
        const T *sorted = (const T *)job->sorted + row * length;                                  \
        const T *values = (const T *)job->values + row * count;                                   \
        int64_t *indices = job->indices + row * count, i = 0;                                     \
        for (; i + SEARCHES_TOGETHER <= count; i += SEARCHES_TOGETHER)                            \
            if (job->after_equals)                                                                \
                search_together_##dtype(sorted, length, values + i, indices + i,                  \
                                        SEARCHES_TOGETHER, true);                                 \
            else                                                                                  \
                search_together_##dtype(sorted, length, values + i, indices + i,                  \
                                        SEARCHES_TOGETHER, false);                                \
        for (; i < count; i++)                                                                    \
            search_together_##dtype(sorted, length, values + i, indices + i, 1,                   \
                                    job->after_equals);                                           \
        for (i = 0; i < count; i++)                                                               \
            if (UNLIKELY(isnan((double)values[i])))                                               \
                indices[i] = job->after_equals ? length : first_nan_##dtype(sorted, length);      \
    }

#define AS_IT_IS(value) (value)

#define LOAD_LOOPS(target, attribute, name)                          \
    FOR_FLOATS(LOAD_LOOP, name##_##target, attribute, float_key)     \
    FOR_INTEGERS(LOAD_LOOP, name##_##target, attribute, integer_key) \
    FOR_BOOL(LOAD_LOOP, name##_##target, attribute, bool_key)

FOR_TARGETS(LOAD_LOOPS, load)
FOR_FLOATS(SEARCH_LOOP, AS_IT_IS)
FOR_INTEGERS(SEARCH_LOOP, AS_IT_IS)
FOR_BOOL(SEARCH_LOOP, bool_key)

#define ENTRY(dtype, T, name) [dtype] = name##_##dtype,
#define TARGET_ENTRIES(target, attribute, name) [target] = {FOR_PLAIN(ENTRY, name##_##target)},

static void (*const loaders[TARGET_COUNT][DTYPE_COUNT])(Keyed *, const char *, int64_t, int64_t,
                                                        uint64_t) = {
    FOR_TARGETS(TARGET_ENTRIES, load)};
static void (*const searchers[DTYPE_COUNT])(const SearchJob *,
                                            int64_t) = {FOR_PLAIN(ENTRY, search)};

static int64_t search_sorted(DType dtype, void *context) {
    const SearchJob *job = context;
    for (int64_t row = 0; row < job->rows; row++)
        searchers[dtype](job, row);
    return 0;
}

Kernel kernel_search = {"search", .on_cpu = search_sorted, .job_size = sizeof(SearchJob)};

/* Stable sorts. `spare` holds as many items. */

/* Into `count` sorted items, which grow by one. */
static inline void insert(Keyed *items, int64_t count, Keyed item) {
    for (; count > 0 && items[count - 1].key > item.key; count--)
        items[count] = items[count - 1];
    items[count] = item;
}

static void insertion_sort(Keyed *items, int64_t count) {
    for (int64_t i = 1; i < count; i++)
        insert(items, i, items[i]);
}

static void merge_sort(Keyed *items, Keyed *spare, int64_t count) {
    if (count <= SHORT_RUN) {
        insertion_sort(items, count);
        return;
    }
    int64_t half = count / 2;
    merge_sort(items, spare, half);
    merge_sort(items + half, spare, count - half);
    memcpy(spare, items, half * sizeof(Keyed));
    const Keyed *left = spare, *right = items + half;
    Keyed *out = items;
    while (left < spare + half && right < items + count) {
        bool takes_right = right->key < left->key;
        *out++ = *(takes_right ? right : left);
        right += takes_right;
        left += !takes_right;
    }
    memcpy(out, left, (spare + half - left) * sizeof(Keyed));
}

/* One pass for each byte of the bits from `low` up to `high`, outside which all keys agree. */
static void radix_sort(Keyed *items, Keyed *spare, int64_t count, uint64_t least, int low,
                       int high) {
    Keyed *from = items, *to = spare;
    for (int shift = low; shift < high; shift += 8) {
        int64_t starts[257] = {0};
        for (int64_t i = 0; i < count; i++)
            starts[1 + (uint8_t)((from[i].key - least) >> shift)]++;
        for (int digit = 1; digit < 256; digit++)
            starts[digit] += starts[digit - 1];
        for (int64_t i = 0; i < count; i++)
            to[starts[(uint8_t)((from[i].key - least) >> shift)]++] = from[i];
        Keyed *sorted = to;
        to = from;
        from = sorted;
    }
    if (from != items)
        memcpy(items, from, count * sizeof(Keyed));
}

static void sort_items(Keyed *items, Keyed *spare, int64_t count) {
    if (count < RADIX_ELEMENTS_PER_PASS) {
        merge_sort(items, spare, count);
        return;
    }
    uint64_t least = UINT64_MAX, varying = 0;
    for (int64_t i = 0; i < count; i++)
        least = items[i].key < least ? items[i].key : least;
    for (int64_t i = 0; i < count; i++)
        varying |= items[i].key - least;
    if (!varying)
        return;
    int low = __builtin_ctzll(varying), high = 64 - __builtin_clzll(varying);
    if (count < (high - low + 7) / 8 * RADIX_ELEMENTS_PER_PASS)
        merge_sort(items, spare, count);
    else
        radix_sort(items, spare, count, least, low, high);
}

/* Selection */

/* The index breaks ties, so that no two items are equal and the order is the stable sort's. */
static inline bool precedes(Keyed a, Keyed b) {
    return (a.key < b.key) | ((a.key == b.key) & (a.index < b.index));
}

/* Moves the items that precede items[at] to the front and it after them. Returns its new place. */
static int64_t partition(Keyed *items, int64_t count, int64_t at) {
    const Keyed pivot = items[at];
    items[at] = items[count - 1];
    int64_t before = 0;
    for (int64_t i = 0; i < count - 1; i++) { /* with no branch to mispredict */
        Keyed item = items[i];
        items[i] = items[before];
        items[before] = item;
        before += precedes(item, pivot);
    }
    items[count - 1] = items[before];
    items[before] = pivot;
    return before;
}

/* Keeps, in their order, only the items whose keys are near that at the rank, which it adjusts.
 * Returns how many there are. Their keys span 1/128 of the range at most. */
static int64_t narrow_down(Keyed *items, int64_t count, int64_t *rank) {
    uint64_t least = UINT64_MAX, most = 0;
    for (int64_t i = 0; i < count; i++) {
        least = items[i].key < least ? items[i].key : least;
        most = items[i].key > most ? items[i].key : most;
    }
    if (least == most) {
        items[0] = items[*rank];
        *rank = 0;
        return 1;
    }
    const int shift = 56 - __builtin_clzll((most - least) | 0xff);
    int64_t tallies[256] = {0}, kept = 0;
    for (int64_t i = 0; i < count; i++)
        tallies[(items[i].key - least) >> shift]++;
    uint64_t range = 0;
    for (; *rank >= tallies[range]; range++)
        *rank -= tallies[range];
    for (int64_t i = 0; i < count; i++) { /* with no branch to mispredict */
        const Keyed item = items[i];
        items[kept] = item;
        kept += (item.key - least) >> shift == range;
    }
    return kept;
}

/* Hoare's quickselect, on a copy of the items that remain in question. */
static Keyed select_item(Keyed *items, Keyed *spare, int64_t count, int64_t rank) {
    while (count >= COUNTED_SELECTION)
        count = narrow_down(items, count, &rank);
    int64_t low = 0, high = count, budget = count > SHORT_RUN ? SELECTION_BUDGET * count : 0;
    memcpy(spare, items, count * sizeof(Keyed));
    for (uint64_t dice = count; budget > 0; budget -= high - low) {
        dice = dice * 6364136223846793005u + 1442695040888963407u; /* Knuth's MMIX generator */
        int64_t at = low + partition(spare + low, high - low, (dice >> 16) % (high - low));
        if (at == rank)
            return spare[at];
        if (at < rank)
            low = at + 1;
        else
            high = at;
    }
    sort_items(items, spare, count);
    return items[rank];
}

/* As sort_first, by insertion. Most items are dismissed with one comparison. */
static void sort_first_few(Keyed *items, int64_t count, int64_t wanted) {
    insertion_sort(items, wanted);
    uint64_t bar = items[wanted - 1].key;
    for (int64_t i = wanted; i < count; i++)
        if (items[i].key < bar) {
            insert(items, wanted - 1, items[i]);
            bar = items[wanted - 1].key;
        }
}

/* Leaves the first `wanted` items of the order at the front. Candidates gather there, and whenever
 * there are twice too many, the worse ones go and raise the bar for the rest. */
static void sort_first(Keyed *items, Keyed *spare, int64_t count, int64_t wanted) {
    const int64_t room = 2 * wanted + SHORT_RUN;
    for (int64_t seen = 0, kept = 0; seen < count; kept = wanted) {
        const bool takes_all = kept == 0;
        const uint64_t bar = items[wanted - 1].key;
        for (; seen < count && kept < room; seen++)
            if (takes_all || items[seen].key < bar)
                items[kept++] = items[seen];
        sort_items(items, spare, kept);
    }
}

/* NaNs come last and in order, so the rank after the numbers is the first NaN's. */
static int64_t median_rank(DType dtype, const RankJob *job) {
    int64_t numbers = job->length;
    for (int64_t i = 0; dtype_is_float(dtype) && i < job->length; i++)
        numbers -= job->workspace[i].key == NAN_KEY;
    return job->ranks.choice == MEDIAN && numbers < job->length ? numbers : (numbers - 1) / 2;
}

static void rank_slice(DType dtype, const RankJob *job, const char *slice, int64_t *indices) {
    const Ranks ranks = job->ranks;
    Keyed *items = job->workspace, *spare = items + job->length;
    loaders[cpu_target][dtype](items, slice, job->length, job->inner,
                               ranks.descending ? UINT64_MAX : 0);
    if (ranks.choice != FIRST_RANKS) {
        int64_t rank = ranks.choice == ONE_RANK ? ranks.rank : median_rank(dtype, job);
        *indices = select_item(items, spare, job->length, rank).index;
        return;
    }
    if (ranks.count <= FEW_WANTED)
        sort_first_few(items, job->length, ranks.count);
    else
        sort_first(items, spare, job->length, ranks.count);
    for (int64_t i = 0; i < ranks.count; i++)
        indices[i * job->inner] = items[i].index;
}

static int64_t find_ranks(DType dtype, void *context) {
    const RankJob *job = context;
    for (int64_t o = 0; o < job->outer; o++)
        for (int64_t c = 0; c < job->inner; c++)
            rank_slice(dtype, job, job->in + (o * job->length * job->inner + c) * dtype_size(dtype),
                       job->indices + o * job->ranks.count * job->inner + c);
    return 0;
}

Kernel kernel_rank = {"rank", .on_cpu = find_ranks, .job_size = sizeof(RankJob)};
