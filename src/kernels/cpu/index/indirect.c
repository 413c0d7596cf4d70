#include "kernels/indexing.h"

#include <string.h>

#include "kernels/cpu/cpu_target.h"
#include "kernels/cpu/elementwise/reverse.h"

typedef void (*RowLoop)(char *to, const char *from, const int64_t *offsets, IndirectAxis row);

/* In each loop, a row with one offset and no gaps is the case that can be vectorized. */
static inline bool is_plain(IndirectAxis row) {
    return row.offsets_step == 0 && row.whole_step == 1 && row.part_step == 1;
}

/* That of gather and scatter along the last dimension. */
static inline bool is_lookup(IndirectAxis row) {
    return row.offsets_step == 1 && row.whole_step == 0 && row.part_step == 1;
}

static inline bool is_long_reversal(IndirectAxis row) {
    return row.offsets_step == 0 && row.whole_step == -1 && row.part_step == 1 && row.size >= 16;
}

#define READ_LOOP(dtype, T, name)                                                  \
    static void name##_##dtype(char *to, const char *from, const int64_t *offsets, \
                               IndirectAxis row) {                                 \
        T *restrict part = (T *)to;                                                \
        const T *whole = (const T *)from;                                          \
        if (is_plain(row)) {                                                       \
            memcpy(part, whole + *offsets, row.size * sizeof(T));                  \
        } else if (is_long_reversal(row)) {                                        \
            reverse_run(part, whole + *offsets, sizeof(T), row.size);              \
        } else if (is_lookup(row)) {                                               \
            UNROLLED                                                               \
            for (int64_t i = 0; i < row.size; i++)                                 \
                part[i] = whole[offsets[i]];                                       \
        } else {                                                                   \
            for (int64_t i = 0; i < row.size; i++)                                 \
                part[i * row.part_step] =                                          \
                    whole[i * row.whole_step + offsets[i * row.offsets_step]];     \
        }                                                                          \
    }

/* The formula sees the element that is there as a, and the part's as b. */
#define WRITE_LOOP(dtype, T, name, formula)                                                    \
    static inline void name##_one_##dtype(T *place, T b) {                                     \
        MAYBE_UNUSED const T a = *place;                                                       \
        *place = (T)(formula);                                                                 \
    }                                                                                          \
    static void name##_##dtype(char *to, const char *from, const int64_t *offsets,             \
                               IndirectAxis row) {                                             \
        T *restrict whole = (T *)to;                                                           \
        const T *part = (const T *)from, first = *part;                                        \
        if (is_plain(row))                                                                     \
            for (int64_t i = 0, start = *offsets; i < row.size; i++)                           \
                name##_one_##dtype(&whole[start + i], part[i]);                                \
        else if (is_lookup(row))                                                               \
            for (int64_t i = 0; i < row.size; i++)                                             \
                name##_one_##dtype(&whole[offsets[i]], part[i]);                               \
        else if (row.offsets_step == 1 && row.whole_step == 0 && row.part_step == 0)           \
            for (int64_t i = 0; i < row.size; i++)                                             \
                name##_one_##dtype(&whole[offsets[i]], first);                                 \
        else                                                                                   \
            for (int64_t i = 0; i < row.size; i++)                                             \
                name##_one_##dtype(&whole[i * row.whole_step + offsets[i * row.offsets_step]], \
                                   part[i * row.part_step]);                                   \
    }

#define WRITE_LOOPS(name, float_formula, integer_formula, bool_formula) \
    FOR_FLOATS(WRITE_LOOP, name, float_formula)                         \
    FOR_INTEGERS(WRITE_LOOP, name, integer_formula)                     \
    FOR_BOOL(WRITE_LOOP, name, bool_formula)

/* The choice is made first, and so takes no branch. */
#define UNLESS_NAN(choice)                   \
    ({                                       \
        const __typeof__(b) chosen = choice; \
        b != b ? b : chosen;                 \
    })

#define ENTRY(dtype, T, name) [dtype] = name##_##dtype,

// clang-format off
FOR_DTYPES(READ_LOOP, read)
FOR_DTYPES(WRITE_LOOP, replace, b)
WRITE_LOOPS(add, a + b, a + b, a || b)
WRITE_LOOPS(multiply, a * b, a * b, a && b)
FOR_COMPLEX(WRITE_LOOP, add, a + b)
FOR_COMPLEX(WRITE_LOOP, multiply, a * b)
WRITE_LOOPS(larger, UNLESS_NAN(b > a ? b : a), b > a ? b : a, a || b)
WRITE_LOOPS(smaller, UNLESS_NAN(b < a ? b : a), b < a ? b : a, a && b)

static const RowLoop read_loops[DTYPE_COUNT] = {FOR_DTYPES(ENTRY, read)};
// clang-format on

static const RowLoop write_loops[COMBINE_COUNT][DTYPE_COUNT] = {
    [REPLACE] = {FOR_DTYPES(ENTRY, replace)},
    [ADD] = {FOR_PLAIN(ENTRY, add) FOR_COMPLEX(ENTRY, add)},
    [MULTIPLY] = {FOR_PLAIN(ENTRY, multiply) FOR_COMPLEX(ENTRY, multiply)},
    [KEEP_LARGER] = {FOR_PLAIN(ENTRY, larger)},
    [KEEP_SMALLER] = {FOR_PLAIN(ENTRY, smaller)},
};

static bool continues(const IndirectAxis *outer, IndirectAxis inner) {
    return outer->whole_step == inner.whole_step * inner.size &&
           outer->part_step == inner.part_step * inner.size &&
           outer->offsets_step == inner.offsets_step * inner.size;
}

void indirect_append(IndirectWalk *walk, IndirectAxis axis) {
    if (axis.size == 1)
        return;
    if (walk->count && continues(&walk->axes[walk->count - 1], axis))
        axis.size *= walk->axes[--walk->count].size;
    walk->axes[walk->count++] = axis;
}

/* Turning indices into offsets. */

#define INDEX_LOOPS(target, attribute, unused)                                                   \
    attribute static bool all_below_##target(const uint64_t *values, int64_t count,              \
                                             uint64_t size) {                                    \
        uint64_t signs = 0; /* with no comparison, for which not every target has vectors */     \
        for (int64_t i = 0; i < count; i++)                                                      \
            signs |= values[i] | (size - 1 - values[i]);                                         \
        return signs >> 63 == 0;                                                                 \
    }                                                                                            \
    attribute static void to_offsets_##target(int64_t *restrict offsets, const uint64_t *values, \
                                              int64_t count, uint64_t size, int64_t step) {      \
        for (int64_t i = 0; i < count; i++) {                                                    \
            const uint64_t value = values[i];                                                    \
            offsets[i] = value < size ? value : 0;                                               \
        }                                                                                        \
        for (int64_t i = 0; step != 1 && i < count; i++)                                         \
            offsets[i] *= step;                                                                  \
    }

FOR_TARGETS(INDEX_LOOPS, )

static bool are_below(const int64_t *values, int64_t count, int64_t size) {
    static bool (*const loops[TARGET_COUNT])(const uint64_t *, int64_t,
                                             uint64_t) = {FOR_TARGETS(TARGET_ENTRY, all_below)};
    return loops[cpu_target]((const uint64_t *)values, count, size);
}

static void to_offsets(int64_t *offsets, const int64_t *values, int64_t count, int64_t size,
                       int64_t step) {
    static void (*const loops[TARGET_COUNT])(int64_t *, const uint64_t *, int64_t, uint64_t,
                                             int64_t) = {FOR_TARGETS(TARGET_ENTRY, to_offsets)};
    loops[cpu_target](offsets, (const uint64_t *)values, count, size, step);
}

/* From this many indices on, two passes with vectors beat one without. */
#define MANY_INDICES 32

static int64_t find_positions(DType dtype, void *context) {
    PositionsJob *job = context;
    const int64_t *wide = (const int64_t *)job->index;
    const int32_t *narrow = (const int32_t *)job->index;
    const int64_t count = job->count, lowest = job->lowest, size = job->size, step = job->step;
    int64_t *const positions = job->positions;
    if (count >= MANY_INDICES && dtype == DTYPE_INT64 && are_below(wide, count, size)) {
        if (positions)
            to_offsets(positions, wide, count, size, step);
        return 0;
    }
    for (int64_t i = 0; i < count; i++) {
        const int64_t index = dtype == DTYPE_INT64 ? wide[i] : narrow[i];
        if (UNLIKELY(index < lowest || index >= size)) {
            job->bad_index = index;
            return 1;
        }
        if (positions)
            positions[i] = (index < 0 ? index + size : index) * step;
    }
    return 0;
}

Kernel kernel_positions = {"positions", .on_cpu = find_positions, .job_size = sizeof(PositionsJob)};

/* Moving. */

typedef struct {
    const IndirectJob *job;
    RowLoop loop;
    int64_t item_size;
    bool writes_whole;
} Transfer;

/* The offsets are made a piece at a time, so they never leave the nearest cache. */
static OUT_OF_LINE void move_row_by_index(const Transfer *transfer, char *to, const char *from,
                                          const int64_t *values, IndirectAxis row) {
    enum { PIECE = 512 };
    _Alignas(64) int64_t offsets[PIECE];
    const int64_t to_step = transfer->writes_whole ? row.whole_step : row.part_step;
    const int64_t from_step = transfer->writes_whole ? row.part_step : row.whole_step;
    for (int64_t i = 0, length = row.size; i < length; i += PIECE) {
        row.size = smaller(length - i, PIECE);
        to_offsets(offsets, values + i, row.size, transfer->job->raw_size, transfer->job->raw_step);
        transfer->loop(to + i * to_step * transfer->item_size,
                       from + i * from_step * transfer->item_size, offsets, row);
    }
}

/* Whether dense rows are read from last to first, so that each can be taken as a single item. */
static bool reverses_rows(const Transfer *transfer, IndirectAxis rows, IndirectAxis row) {
    return !transfer->job->offsets && is_plain(row) && rows.whole_step == -row.size &&
           rows.part_step == row.size;
}

/* Whether to go down the columns of short rows. If either axis moves along the whole, then writes
 * to one place are all in one row or all in one column, and so keep their order. */
static bool goes_by_columns(IndirectAxis rows, IndirectAxis row) {
    return row.size <= (row.whole_step == -1 ? 12 : 4) && rows.size >= 16 &&
           (rows.whole_step || row.whole_step);
}

/* A few rows at a time, which stay in the nearest cache. */
static OUT_OF_LINE void move_columns(const Transfer *transfer, char *to, const char *from,
                                     const int64_t *offsets, IndirectAxis rows, IndirectAxis row) {
    enum { PIECE = 128 };
    const int64_t length = rows.size, size = transfer->item_size;
    for (int64_t i = 0; i < length; i += PIECE) {
        rows.size = smaller(length - i, PIECE);
        for (int64_t j = 0; j < row.size; j++) {
            const int64_t in_whole = (i * rows.whole_step + j * row.whole_step) * size;
            const int64_t in_part = (i * rows.part_step + j * row.part_step) * size;
            transfer->loop(to + (transfer->writes_whole ? in_whole : in_part),
                           from + (transfer->writes_whole ? in_part : in_whole),
                           offsets + i * rows.offsets_step + j * row.offsets_step, rows);
        }
    }
}

static void visit(const Transfer *transfer, int depth, char *to, const char *from,
                  const int64_t *offsets) {
    const IndirectWalk *walk = &transfer->job->walk;
    IndirectAxis axis = walk->count ? walk->axes[depth] : (IndirectAxis){.size = 1};
    if (depth >= walk->count - 1) {
        if (transfer->job->raw_size)
            move_row_by_index(transfer, to, from, offsets, axis);
        else
            transfer->loop(to, from, offsets, axis);
        return;
    }
    if (depth == walk->count - 2 && reverses_rows(transfer, axis, walk->axes[depth + 1])) {
        reverse_run(to, from, axis.part_step * transfer->item_size, axis.size);
        return;
    }
    if (depth == walk->count - 2 && goes_by_columns(axis, walk->axes[depth + 1])) {
        move_columns(transfer, to, from, offsets, axis, walk->axes[depth + 1]);
        return;
    }
    int64_t to_step = transfer->writes_whole ? axis.whole_step : axis.part_step;
    int64_t from_step = transfer->writes_whole ? axis.part_step : axis.whole_step;
    for (int64_t i = 0; i < axis.size; i++)
        visit(transfer, depth + 1, to + i * to_step * transfer->item_size,
              from + i * from_step * transfer->item_size, offsets + i * axis.offsets_step);
}

static bool offsets_are_inside(const IndirectJob *job) {
    int64_t count = 1;
    for (int a = 0; a < job->walk.count; a++)
        count += (job->walk.axes[a].size - 1) * job->walk.axes[a].offsets_step;
    return are_below(job->offsets, count, job->limit);
}

ALWAYS_INLINE int64_t move(const IndirectJob *job, DType dtype, RowLoop loop, bool writes_whole) {
    static const int64_t zero = 0;
    if (job->checks_offsets && !offsets_are_inside(job))
        return 1;
    visit(&(Transfer){job, loop, dtype_size(dtype), writes_whole}, 0, job->to, job->from,
          job->offsets ? job->offsets : &zero);
    return 0;
}

static int64_t read_places(DType dtype, void *job) {
    return move(job, dtype, read_loops[dtype], false);
}

static int64_t write_places(DType dtype, void *context) {
    const IndirectJob *job = context;
    return move(job, dtype, write_loops[job->combine][dtype], true);
}

static size_t indirect_job_size(const void *job) {
    return offsetof(IndirectJob, walk.axes) +
           ((const IndirectJob *)job)->walk.count * sizeof(IndirectAxis);
}

Kernel kernel_indirect_read = {"indirect_read", .on_cpu = read_places,
                               .job_size = sizeof(IndirectJob), .used_size = indirect_job_size,
                               TAKES_ANY_DTYPE};
Kernel kernel_indirect_write = {"indirect_write", .on_cpu = write_places,
                                .job_size = sizeof(IndirectJob), .used_size = indirect_job_size,
                                TAKES_ANY_DTYPE};
