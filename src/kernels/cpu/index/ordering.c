#include "kernels/cpu/index/ordering.h"

#include <math.h>
#include <string.h>

#include "base/shape.h"
#include "kernels/cpu/blocks.h"
#include "kernels/cpu/short_lengths.h"

#define NAN_KEY UINT64_MAX
#define TOP_BIT ((uint64_t)1 << 63)
/* Runs up to this long are sorted by counting the items that precede each, LANES at a time. */
#define SHORT_RUN 32
#define LANES 8
/* From this many elements per byte of the keys, counting beats comparing. */
#define RADIX_ELEMENTS_PER_PASS 48
/* Selection gives way to sorting after looking at each element this many times. */
#define SELECTION_BUDGET 10
/* Up to this many first elements are kept in order while the rest go by. */
#define FEW_WANTED 64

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

#define LOAD_LOOPS(target, attribute, name)                          \
    FOR_FLOATS(LOAD_LOOP, name##_##target, attribute, float_key)     \
    FOR_INTEGERS(LOAD_LOOP, name##_##target, attribute, integer_key) \
    FOR_BOOL(LOAD_LOOP, name##_##target, attribute, bool_key)

FOR_TARGETS(LOAD_LOOPS, load)

#define ENTRY(dtype, T, name) [dtype] = name##_##dtype,
#define TARGET_ENTRIES(target, attribute, name) [target] = {FOR_PLAIN(ENTRY, name##_##target)},

static void (*const loaders[TARGET_COUNT][DTYPE_COUNT])(Keyed *, const char *, int64_t, int64_t,
                                                        uint64_t) = {
    FOR_TARGETS(TARGET_ENTRIES, load)};

/* Stable sorts. `spare` holds as many items. */

/* Into `count` sorted items, which grow by one. */
static inline void insert(Keyed *items, int64_t count, Keyed item) {
    for (; count > 0 && items[count - 1].key > item.key; count--)
        items[count] = items[count - 1];
    items[count] = item;
}

/* The sorts of short runs compare every pair, and so have no branch to mispredict. */
ALWAYS_INLINE void place_by_pairs(Keyed *restrict out, const Keyed *items, int64_t count) {
    for (int64_t i = 0; i < count; i++) {
        int64_t place = 0;
        for (int64_t j = 0; j < count; j++)
            place += j < i ? items[j].key <= items[i].key : items[j].key < items[i].key;
        out[place] = items[i];
    }
}

ALWAYS_INLINE void place_by_lanes(Keyed *restrict out, const Keyed *items, int64_t count) {
    for (int64_t next = 0; next < count; next += LANES) {
        const int64_t first = smaller(next, count - LANES); /* the last group overlaps */
        uint64_t keys[LANES], places[LANES];
        WHOLE_BLOCK
        for (int64_t w = 0; w < LANES; w++)
            keys[w] = items[first + w].key, places[w] = 0;
        for (int64_t j = 0; j < first; j++) {
            WHOLE_BLOCK
            for (int64_t w = 0; w < LANES; w++)
                places[w] += items[j].key <= keys[w];
        }
        for (int64_t j = 0; j < LANES; j++) {
            WHOLE_BLOCK
            for (int64_t w = 0; w < LANES; w++)
                places[w] += (items[first + j].key < keys[w]) |
                             ((items[first + j].key == keys[w]) & (j < w));
        }
        for (int64_t j = first + LANES; j < count; j++) {
            WHOLE_BLOCK
            for (int64_t w = 0; w < LANES; w++)
                places[w] += items[j].key < keys[w];
        }
        for (int64_t w = 0; w < LANES; w++)
            out[places[w]] = items[first + w];
    }
}

#define PLACE_LOOP(target, attribute, name)                                                \
    attribute static void name##_##target(Keyed *out, const Keyed *items, int64_t count) { \
        place_by_lanes(out, items, count);                                                 \
    }

FOR_TARGETS(PLACE_LOOP, place)

ALWAYS_INLINE void sort_short_run(Keyed *out, const Keyed *items, int64_t count) {
    static void (*const loops[TARGET_COUNT])(Keyed *, const Keyed *,
                                             int64_t) = {FOR_TARGETS(TARGET_ENTRY, place)};
    if (count < LANES)
        place_by_pairs(out, items, count);
    else
        loops[cpu_target](out, items, count);
}

static void merge_sort(Keyed *items, Keyed *spare, int64_t count) {
    if (count <= SHORT_RUN) {
        sort_short_run(spare, items, count);
        memcpy(items, spare, count * sizeof(Keyed));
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

typedef struct {
    uint64_t low, high;
} KeyRange;

/* A range that probably holds the key at the rank, judged from a sample. It is one key if
 * `is_single`. */
static KeyRange guess_range(const Keyed *items, int64_t count, int64_t rank, bool is_single) {
    Keyed sample[SHORT_RUN], sorted[SHORT_RUN];
    const int64_t size = count < 128 ? 8 : count < 512 ? 16 : SHORT_RUN, step = count / size;
    uint64_t dice = count;
    for (int64_t i = 0; i < size; i++) {
        dice = dice * 6364136223846793005u + 1442695040888963407u; /* Knuth's MMIX generator */
        sample[i] = items[i * step + ((dice >> 48) * smaller(step, 65536) >> 16)];
    }
    sort_short_run(sorted, sample, size);
    const int64_t at = smaller(rank / step, size - 1), margin = is_single ? 0 : size / 10 + 1;
    return (KeyRange){at < margin ? 0 : sorted[at - margin].key,
                      at + margin >= size ? UINT64_MAX : sorted[at + margin].key};
}

/* Copies the items in the range, in their order, and returns their number. */
static int64_t keep_within(Keyed *out, const Keyed *items, int64_t count, KeyRange range,
                           int64_t *below) {
    int64_t kept = 0, lower = 0;
    for (int64_t i = 0; i < count; i++) { /* with no branch to mispredict */
        const uint64_t key = items[i].key;
        out[kept] = items[i];
        lower += key < range.low;
        kept += key - range.low <= range.high - range.low;
    }
    *below = lower;
    return kept;
}

/* After R. W. Floyd and R. L. Rivest, "Expected time bounds for selection": each round keeps the
 * items near the rank. Where many are equal a round may keep nearly all, so the next tries one key.
 */
static Keyed select_item(Keyed *items, Keyed *spare, int64_t count, int64_t rank) {
    bool has_stalled = false;
    for (int64_t budget = SELECTION_BUDGET * count; count > SHORT_RUN && budget > 0;) {
        KeyRange range = guess_range(items, count, rank, has_stalled);
        int64_t below, kept = keep_within(spare, items, count, range, &below);
        if (rank < below || rank >= below + kept) {
            range = rank < below ? (KeyRange){0, range.low - 1}
                                 : (KeyRange){range.high + 1, UINT64_MAX};
            kept = keep_within(spare, items, count, range, &below);
        }
        if (range.low == range.high)
            return spare[rank - below];
        has_stalled = kept > count - count / 4;
        budget -= count, rank -= below, count = kept;
        Keyed *rest = spare;
        spare = items, items = rest;
    }
    sort_items(items, spare, count);
    return items[rank];
}

/* As sort_first, by insertion. Most items are dismissed with one comparison. */
static void sort_first_few(Keyed *items, int64_t count, int64_t wanted) {
    for (int64_t i = 1; i < wanted; i++)
        insert(items, i, items[i]);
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
    const int64_t room = 2 * wanted;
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
static inline int64_t rank_wanted(Ranks ranks, DType dtype, const Keyed *items, int64_t count) {
    if (ranks.choice == ONE_RANK)
        return ranks.rank;
    int64_t numbers = count;
    for (int64_t i = 0; dtype_is_float(dtype) && i < count; i++)
        numbers -= items[i].key == NAN_KEY;
    return ranks.choice == MEDIAN && numbers < count ? numbers : (numbers - 1) / 2;
}

/* The end of the first longest run of equal keys. */
static int64_t rank_of_mode(const Keyed *sorted, int64_t count) {
    int64_t best = 0;
    for (int64_t i = 1, run = 1, longest = 1; i < count; i++) {
        run = (run & -(int64_t)(sorted[i].key == sorted[i - 1].key)) + 1;
        best = run > longest ? i : best;
        longest = larger(run, longest);
    }
    return best;
}

/* Writes one slice's indices. Those of the items count from `base`. */
ALWAYS_INLINE void choose(Ranks ranks, DType dtype, const Keyed *sorted, int64_t count,
                          int64_t base, int64_t *indices, int64_t step) {
    if (ranks.choice != FIRST_RANKS) {
        const int64_t rank = ranks.choice == MODE ? rank_of_mode(sorted, count)
                                                  : rank_wanted(ranks, dtype, sorted, count);
        *indices = sorted[rank].index - base;
        return;
    }
    for (int64_t i = 0; i < smaller(count, ranks.count); i++) {
        indices[i * step] = sorted[i].index - base;
        KEEP_AS_LOOP;
    }
}

static uint64_t flip_for(Ranks ranks) {
    return ranks.descending ? UINT64_MAX : 0;
}

static void rank_slice(DType dtype, const RankJob *job, Keyed *items, const char *slice,
                       int64_t *indices) {
    const Ranks ranks = job->ranks;
    const int64_t length = job->length;
    Keyed *spare = items + length;
    loaders[cpu_target][dtype](items, slice, length, job->inner, flip_for(ranks));
    if (ranks.choice != FIRST_RANKS && ranks.choice != MODE) {
        *indices =
            select_item(items, spare, length, rank_wanted(ranks, dtype, items, length)).index;
        return;
    }
    if (ranks.choice == MODE || 2 * ranks.count >= length)
        sort_items(items, spare, length);
    else if (ranks.count <= FEW_WANTED)
        sort_first_few(items, length, ranks.count);
    else
        sort_first(items, spare, length, ranks.count);
    choose(ranks, dtype, items, length, 0, indices, job->inner);
}

/* Contiguous slices of at most LANES elements, whose keys are loaded many slices at a time. */
ALWAYS_INLINE void rank_short_rows(DType dtype, RankJob job, int64_t length) {
    enum { ROWS = 32 };
    Keyed items[ROWS * LANES], sorted[LANES];
    for (int64_t first = 0; first < job.outer; first += ROWS) {
        const int64_t rows = smaller(ROWS, job.outer - first);
        loaders[cpu_target][dtype](items, job.in + first * length * dtype_size(dtype),
                                   rows * length, 1, flip_for(job.ranks));
        for (int64_t r = 0; r < rows; r++) {
            sort_short_run(sorted, items + r * length, length);
            choose(job.ranks, dtype, sorted, length, r * length,
                   job.indices + (first + r) * job.ranks.count, 1);
        }
    }
}

/* The same for slices that lie side by side. */
ALWAYS_INLINE void rank_short_columns(DType dtype, RankJob job, int64_t length) {
    enum { COLUMNS = 32 };
    Keyed rows[LANES][COLUMNS], items[LANES], sorted[LANES];
    for (int64_t o = 0; o < job.outer; o++)
        for (int64_t first = 0; first < job.inner; first += COLUMNS) {
            const int64_t columns = smaller(COLUMNS, job.inner - first);
            for (int64_t i = 0; i < length; i++)
                loaders[cpu_target][dtype](
                    rows[i], job.in + ((o * length + i) * job.inner + first) * dtype_size(dtype),
                    columns, 1, flip_for(job.ranks));
            for (int64_t c = 0; c < columns; c++) {
                for (int64_t i = 0; i < length; i++)
                    items[i] = (Keyed){rows[i][c].key, i};
                sort_short_run(sorted, items, length);
                choose(job.ranks, dtype, sorted, length, 0,
                       job.indices + o * job.ranks.count * job.inner + first + c, job.inner);
            }
        }
}

static int64_t find_ranks(DType dtype, void *context) {
    const RankJob *job = context;
    const bool wants_few = job->ranks.choice == FIRST_RANKS && 4 * job->ranks.count < job->length;
    if (job->length <= LANES && !wants_few) {
        if (job->inner == 1)
            WITH_SHORT_LENGTHS(job->length, rank_short_rows, dtype, *job);
        else
            WITH_SHORT_LENGTHS(job->length, rank_short_columns, dtype, *job);
        return 0;
    }
    Keyed local[2 * LONGEST_WITHOUT_WORKSPACE], *items = job->workspace ? job->workspace : local;
    for (int64_t o = 0; o < job->outer; o++)
        for (int64_t c = 0; c < job->inner; c++)
            rank_slice(dtype, job, items,
                       job->in + (o * job->length * job->inner + c) * dtype_size(dtype),
                       job->indices + o * job->ranks.count * job->inner + c);
    return 0;
}

Kernel kernel_rank = {"rank", .on_cpu = find_ranks, .job_size = sizeof(RankJob)};

/* Whole rows. */

/* Sorts rows that agree so far by one more column, and marks those that still equal the one before.
 */
static void sort_by_column(DType dtype, const RankJob *job, int64_t column, Keyed *rows,
                           Keyed *spare, int64_t count, int64_t *is_tied) {
    for (int64_t i = 0; i < count; i++) {
        Keyed element;
        loaders[TARGET_PORTABLE][dtype](
            &element, job->in + (rows[i].index * job->inner + column) * dtype_size(dtype), 1, 0, 0);
        rows[i].key = element.key;
    }
    sort_items(rows, spare, count);
    for (int64_t i = 1; i < count; i++)
        is_tied[i] = rows[i].key == rows[i - 1].key;
}

static int64_t order_rows(DType dtype, void *context) {
    const RankJob *job = context;
    const int64_t count = job->length;
    Keyed local[2 * LONGEST_WITHOUT_WORKSPACE], *rows = job->workspace ? job->workspace : local;
    int64_t *is_tied = job->indices; /* until the end */
    for (int64_t i = 0; i < count; i++)
        rows[i].index = i, is_tied[i] = i > 0;
    bool had_ties = true;
    for (int64_t column = 0; had_ties && column < job->inner; column++) {
        had_ties = false;
        for (int64_t start = 0, end = 1; start < count; start = end++) {
            while (end < count && is_tied[end])
                end++;
            if (end - start > 1) {
                sort_by_column(dtype, job, column, rows + start, rows + count, end - start,
                               is_tied + start);
                had_ties = true;
            }
        }
    }
    for (int64_t i = 0; i < count; i++)
        job->indices[i] = rows[i].index;
    return 0;
}

Kernel kernel_order_rows = {"order_rows", .on_cpu = order_rows, .job_size = sizeof(RankJob)};
