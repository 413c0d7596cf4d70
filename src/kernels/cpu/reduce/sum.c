/* Sums and moments along slices. The order of the additions depends on a slice's length and on
 * `inner` alone, so not on the CPU or on the number of threads. */
#include "kernels/cpu/reduce/sum.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "kernels/along_dim.h"
#include "kernels/cpu/parallel.h"
#include "kernels/cpu/short_lengths.h"
#include "kernels/map.h"
#include "kernels/spread.h"

/* Long sums stay accurate because few terms are added in the element type before their sum moves
 * to a double: RUN groups of four along a row, in each of LANES sums that advance side by side. */
#define RUN 16
#define LANES 16
#define WIDTH (4 * LANES)
/* The most slices in a batch. */
#define BATCH 512
/* A long slice is summed in pieces that threads can share: each has at least this many elements,
 * counting those of the neighbouring slices. */
#define PIECE_ELEMENTS 16384
#define MAX_PIECES 64
/* No sum of finite terms overflows once they are scaled by this. */
#define SHRINK 0x1p-64

/* A batch of slices. With a pitch of 1 they are rows, one after another. Otherwise they are
 * neighbouring columns, and the pitch is the step along each. */
typedef struct {
    const char *in;
    int64_t count, length, pitch;
    const double *centers; /* for sums of squares; NULL for zeros */
} Batch;

typedef void (*Summation)(const Batch *batch, double *totals);

#define ELEMENT(x) (x)
#define NUMBER(x) ((x) == (x) ? (x) : 0)
#define SQUARE(x) (((x) - center) * ((x) - center))

#define T float
#define PARTIAL float
#define TERM ELEMENT
#define NAME(function) function##_of_elements_DTYPE_FLOAT32
#include "kernels/cpu/reduce/sum_template.h"

#define T double
#define PARTIAL double
#define TERM ELEMENT
#define NAME(function) function##_of_elements_DTYPE_FLOAT64
#include "kernels/cpu/reduce/sum_template.h"

#define T float
#define PARTIAL float
#define TERM NUMBER
#define NAME(function) function##_of_numbers_DTYPE_FLOAT32
#include "kernels/cpu/reduce/sum_template.h"

#define T double
#define PARTIAL double
#define TERM NUMBER
#define NAME(function) function##_of_numbers_DTYPE_FLOAT64
#include "kernels/cpu/reduce/sum_template.h"

#define T float
#define PARTIAL double
#define TERM SQUARE
#define NAME(function) function##_of_squares_DTYPE_FLOAT32
#include "kernels/cpu/reduce/sum_template.h"

#define T double
#define PARTIAL double
#define TERM SQUARE
#define NAME(function) function##_of_squares_DTYPE_FLOAT64
#include "kernels/cpu/reduce/sum_template.h"

#define SUMMATION(dtype, T, name, attribute, terms)                                     \
    attribute static void name##_##dtype(const Batch *batch, double *restrict totals) { \
        sum_of_##terms##_##dtype(batch, totals);                                        \
    }
#define SUMMATIONS(target, attribute, terms) \
    FOR_FLOATS(SUMMATION, terms##_##target, attribute, terms)

FOR_TARGETS(SUMMATIONS, elements)
FOR_TARGETS(SUMMATIONS, numbers)
FOR_TARGETS(SUMMATIONS, squares)

static const struct {
    Summation loops[TARGET_COUNT][DTYPE_COUNT];
} of_elements = {FLOAT_ENTRIES(elements)}, of_numbers = {FLOAT_ENTRIES(numbers)},
  of_squares = {FLOAT_ENTRIES(squares)};

/* A batch of all the columns of a narrow matrix. */
static OUT_OF_LINE void sum_folded(Summation summation, DType dtype, Batch batch, double *totals) {
    const int64_t columns = batch.count, size = batch.length * columns;
    int64_t width = columns;
    while (2 * width <= FOLDED)
        width *= 2;
    double centers[FOLDED], parts[FOLDED], rest[FOLDED];
    for (int64_t c = 0; batch.centers && c < width; c++)
        centers[c] = c < columns ? batch.centers[c] : centers[c - columns];
    batch = (Batch){batch.in, width, size / width, width, batch.centers ? centers : NULL};
    summation(&batch, parts);
    batch.in += batch.length * width * dtype_size(dtype);
    batch.count = size % width, batch.length = 1;
    summation(&batch, rest);
    for (int64_t c = 0; c < batch.count; c++)
        parts[c] += rest[c];
    for (width /= 2; width >= columns; width /= 2) {
        INDEPENDENT_ITERATIONS
        for (int64_t c = 0; c < width; c++)
            parts[c] += parts[c + width];
    }
    memcpy(totals, parts, columns * sizeof *totals);
}

static inline void sum_at_once(Summation summation, DType dtype, const Batch *batch,
                               double *totals) {
    if (UNLIKELY(is_worth_folding(batch->length, batch->pitch)))
        sum_folded(summation, dtype, *batch, totals);
    else
        summation(batch, totals);
}

/* Long slices, in pieces. */

typedef struct {
    Summation summation;
    const Batch *batch; /* of columns, or a single row */
    DType dtype;
    int64_t piece_length;
    double *totals; /* [piece, slice] */
} Pieces;

static void sum_piece(const Pieces *pieces, int64_t index, double *totals) {
    Batch piece = *pieces->batch;
    int64_t start = index * pieces->piece_length;
    piece.in += start * piece.pitch * dtype_size(pieces->dtype);
    piece.length = smaller(pieces->piece_length, piece.length - start);
    sum_at_once(pieces->summation, pieces->dtype, &piece, totals);
}

static void sum_pieces(const void *job, int64_t begin, int64_t end, MAYBE_UNUSED int thread) {
    const Pieces *pieces = job;
    for (int64_t index = begin; index < end; index++)
        sum_piece(pieces, index, pieces->totals + index * pieces->batch->count);
}

static int64_t piece_length(const Batch *batch) {
    int64_t shortest = PIECE_ELEMENTS / smaller(BATCH, batch->pitch);
    int64_t length = batch->length / MAX_PIECES > shortest ? batch->length / MAX_PIECES : shortest;
    int64_t multiple = batch->pitch == 1 ? WIDTH : 8;
    return (length + multiple - 1) / multiple * multiple;
}

/* Where there is no memory for the threads' results, one thread adds the same numbers. */
static OUT_OF_LINE void sum_in_pieces(Summation summation, DType dtype, const Batch *batch,
                                      double *totals) {
    Pieces pieces = {summation, batch, dtype, piece_length(batch), NULL};
    int64_t count = (batch->length - 1) / pieces.piece_length + 1;
    int width = parallel_width(batch->length * batch->count * streaming_nanoseconds(dtype) / 2);
    if (width > 1 && (pieces.totals = malloc(count * batch->count * sizeof(double))))
        parallel_for(width, count, 1, sum_pieces, &pieces);
    for (int64_t c = 0; c < batch->count; c++)
        totals[c] = 0;
    for (int64_t index = 0; index < count; index++) {
        double computed[BATCH];
        if (!pieces.totals)
            sum_piece(&pieces, index, computed);
        const double *piece = pieces.totals ? pieces.totals + index * batch->count : computed;
        for (int64_t c = 0; c < batch->count; c++)
            totals[c] += piece[c];
    }
    free(pieces.totals);
}

static inline bool is_long(int64_t length, int64_t pitch) {
    return length * smaller(BATCH, pitch) > PIECE_ELEMENTS;
}

static inline void sum_batch(Summation summation, DType dtype, const Batch *batch, double *totals) {
    if (UNLIKELY(is_long(batch->length, batch->pitch)))
        sum_in_pieces(summation, dtype, batch, totals);
    else
        sum_at_once(summation, dtype, batch, totals);
}

/* Moments. */

typedef enum { SUM_OF_NUMBERS, MEAN, VARIANCE, DEVIATION, EUCLIDEAN_NORM } Moment;

typedef struct {
    const DimJob *job;
    DType dtype;
    Moment moment;
} Moments;

static Slice slice_of(const Batch *batch, DType dtype, int64_t c) {
    const int64_t start = batch->pitch == 1 ? c * batch->length : c;
    return (Slice){batch->in + start * dtype_size(dtype), dtype, batch->length, batch->pitch};
}

/* A sum that is not finite may have overflowed on the way, unless an element is to blame. */
static OUT_OF_LINE double sum_again(Moments m, Batch batch, int64_t c, double sum) {
    const Slice slice = slice_of(&batch, m.dtype, c);
    double total = 0;
    for (int64_t i = 0; i < slice.length; i++) {
        const double x = slice_element(&slice, i);
        if (isfinite(x))
            total += x * SHRINK;
        else if (isinf(x) || m.moment != SUM_OF_NUMBERS)
            return sum;
    }
    return total / m.job->divisor / SHRINK;
}

static OUT_OF_LINE double spread_again(Moments m, Batch batch, int64_t c) {
    const Slice slice = slice_of(&batch, m.dtype, c);
    const SliceSpread spread = measure_spread(&slice, m.moment != EUCLIDEAN_NORM);
    const double mean_square = spread.squares / m.job->divisor;
    return (m.moment == VARIANCE ? mean_square / spread.factor : sqrt(mean_square)) / spread.factor;
}

/* Whether a mean square is clear of both ends of the range, and of the rounding of the mean. */
ALWAYS_INLINE bool is_sound_spread(const Moments *m, double square, double center) {
    const double noise = center * center * BY_FLOAT(m->dtype, 0x1p-26, 0x1p-52);
    return square > noise + FEWEST_SQUARES && square < MOST_SQUARES;
}

/* Whether a total can be trusted. The rare slice where it cannot is computed again. */
ALWAYS_INLINE bool is_sound(const Moments *m, const Batch *batch, int64_t c, double total) {
    if (m->moment <= MEAN)
        return isfinite(total);
    if (m->moment == EUCLIDEAN_NORM) /* float32 is squared in double */
        return BY_FLOAT(m->dtype, true, is_sound_spread(m, total, 0));
    return is_sound_spread(m, total, batch->centers[c]);
}

/* With no branch, to run as vectors: only an exponent of all ones carries into the sign. */
ALWAYS_INLINE bool are_finite(const double *values, int64_t count) {
    uint64_t carries = 0;
    for (int64_t i = 0; i < count; i++) {
        uint64_t bits;
        memcpy(&bits, &values[i], sizeof bits);
        carries |= (bits & (uint64_t)INT64_MAX) + ((uint64_t)1 << 52);
    }
    return !(carries >> 63);
}

ALWAYS_INLINE void find_moments(const Moments *m, Batch batch, int64_t first_slice) {
    double totals[BATCH], centers[BATCH];
    if (m->moment == SUM_OF_NUMBERS)
        sum_batch(of_numbers.loops[cpu_target][m->dtype], m->dtype, &batch, totals);
    else if (m->moment != EUCLIDEAN_NORM)
        sum_batch(of_elements.loops[cpu_target][m->dtype], m->dtype, &batch, totals);
    if (m->moment == VARIANCE || m->moment == DEVIATION) {
        for (int64_t c = 0; c < batch.count; c++)
            centers[c] = totals[c] / batch.length;
        batch.centers = centers;
    }
    if (m->moment > MEAN)
        sum_batch(of_squares.loops[cpu_target][m->dtype], m->dtype, &batch, totals);
    const double divisor = m->job->divisor;
    for (int64_t c = 0; divisor != 1 && c < batch.count; c++)
        totals[c] /= divisor;
    const bool takes_root = m->moment > VARIANCE;
    char *out = m->job->out;
    for (int64_t c = 0; c < batch.count; c++)
        store_real(out, m->dtype, first_slice + c, takes_root ? sqrt(totals[c]) : totals[c]);
    if (m->moment <= MEAN ? LIKELY(are_finite(totals, batch.count)) : batch.length == 0)
        return;
    for (int64_t c = 0; c < batch.count; c++)
        if (UNLIKELY(!is_sound(m, &batch, c, totals[c])))
            store_real(out, m->dtype, first_slice + c,
                       m->moment <= MEAN ? sum_again(*m, batch, c, totals[c])
                                         : spread_again(*m, batch, c));
}

/* The items are slices, numbered as in the result. */
ALWAYS_INLINE void find_moments_of_slices(const Moments *m, int64_t slice, int64_t end) {
    const int64_t length = m->job->length, inner = m->job->inner;
    while (slice < end) {
        int64_t column = slice && inner > 1 ? slice % inner : 0;
        int64_t room = inner > 1 ? inner - column : is_long(length, 1) ? 1 : BATCH;
        Batch batch = {m->job->in + ((slice - column) * length + column) * dtype_size(m->dtype),
                       smaller(smaller(BATCH, room), end - slice), length, inner, NULL};
        find_moments(m, batch, slice);
        slice += batch.count;
    }
}

/* Threads take whole batches if there are enough, and otherwise the pieces of each. */
static OUT_OF_LINE void run_moments(const DimJob *job, DType dtype, RangeTask task) {
    int64_t slices = job->outer * job->inner, grain = smaller(BATCH, job->inner);
    int width = parallel_width(along_dim_nanoseconds(&sum_kernel, dtype, job));
    if (width > 1 && is_long(job->length, job->inner) && slices / grain < 8 * width)
        width = 1;
    parallel_for(width, slices, grain, task, job);
}

/* Up to this many short slices cost less to add up than to put into batches. */
#define FEW_SLICES 4

/* A Summation adds the elements of such slices one by one too. False if they are not of that kind,
 * or if a sum needs a second look. */
ALWAYS_INLINE bool sum_few_short_slices(const DimJob *job, DType dtype) {
    const int64_t length = job->length, inner = job->inner, slices = job->outer * inner;
    if (slices > FEW_SLICES || length >= (inner == 1 ? LANES : 8) || (inner > 1 && job->outer > 1))
        return false;
    for (int64_t slice = 0; slice < slices; slice++) {
        double total = 0;
        for (int64_t i = 0, at = inner > 1 ? slice : slice * length; i < length; i++, at += inner) {
            total += load_real(job->in, dtype, at);
            KEEP_AS_LOOP;
        }
        if (UNLIKELY(!isfinite(total)))
            return false;
        store_real(job->out, dtype, slice, job->divisor == 1 ? total : total / job->divisor);
    }
    return true;
}

#define MOMENT_LOOP(dtype, T, name, attribute, moment)                                     \
    attribute static void name##_task_##dtype(const void *job, int64_t begin, int64_t end, \
                                              MAYBE_UNUSED int thread) {                   \
        find_moments_of_slices(&(Moments){job, dtype, moment}, begin, end);                \
    }                                                                                      \
    static void name##_##dtype(const DimJob *job) {                                        \
        if (moment != MEAN || !sum_few_short_slices(job, dtype))                           \
            run_moments(job, dtype, name##_task_##dtype);                                  \
    }
#define MOMENT_LOOPS(target, attribute, name, moment) \
    FOR_FLOATS(MOMENT_LOOP, name##_##target, attribute, moment)

FOR_TARGETS(MOMENT_LOOPS, sum, MEAN)
FOR_TARGETS(MOMENT_LOOPS, nansum, SUM_OF_NUMBERS)
FOR_TARGETS(MOMENT_LOOPS, variance, VARIANCE)
FOR_TARGETS(MOMENT_LOOPS, deviation, DEVIATION)
FOR_TARGETS(MOMENT_LOOPS, euclidean_norm, EUCLIDEAN_NORM)

/* Running sums. */

static OUT_OF_LINE double shrunken_sum(Slice slice) {
    double total = 0;
    for (int64_t i = 0; i < slice.length; i++)
        total += slice_element(&slice, i) * SHRINK;
    return total;
}

void add_to_sums(RunningSum *sums, DType dtype, const char *in, int64_t rows, int64_t columns) {
    const Batch batch = {in, columns, rows, columns, NULL};
    double totals[MAX_RUNNING_SUMS];
    sum_at_once(of_elements.loops[cpu_target][dtype], dtype, &batch, totals);
    for (int64_t c = 0; c < columns; c++) {
        sums[c].total += totals[c];
        sums[c].scaled += LIKELY(isfinite(totals[c])) ? totals[c] * SHRINK
                                                      : shrunken_sum(slice_of(&batch, dtype, c));
    }
}

void store_sums(char *out, DType dtype, const RunningSum *sums, int64_t count, double divisor) {
    for (int64_t c = 0; c < count; c++) {
        const double mean =
            isfinite(sums[c].total) ? sums[c].total / divisor : sums[c].scaled / divisor / SHRINK;
        store_real(out, dtype, c, mean);
    }
}

/* Narrower integers and bools are widened first. */
ALWAYS_INLINE void sum_int64_rows(const DimJob *job, int64_t length) {
    const int64_t *in = (const int64_t *)job->in;
    int64_t *restrict out = (int64_t *)job->out;
    for (int64_t o = 0, rows = job->outer; o < rows; o++) {
        int64_t total = 0;
        for (int64_t i = 0; i < length; i++)
            total += in[o * length + i];
        out[o] = total;
    }
}

ALWAYS_INLINE void sum_int64_columns(const DimJob *job, int64_t inner) {
    const int64_t *in = (const int64_t *)job->in, length = job->length;
    int64_t *restrict out = (int64_t *)job->out;
    for (int64_t o = 0; o < job->outer; o++, in += length * inner, out += inner) {
        for (int64_t c = 0; c < inner; c++)
            out[c] = 0;
        for (int64_t i = 0; i < length; i++) {
            INDEPENDENT_ITERATIONS
            for (int64_t c = 0; c < inner; c++)
                out[c] += in[i * inner + c];
        }
    }
}

ALWAYS_INLINE void sum_int64(const DimJob *job) {
    if (job->inner == 1)
        WITH_SHORT_LENGTHS(job->length, sum_int64_rows, job);
    else
        WITH_SHORT_LENGTHS(job->inner, sum_int64_columns, job);
}

#define INT64_LOOP(target, attribute, name)                    \
    attribute static void name##_##target(const DimJob *job) { \
        name(job);                                             \
    }
FOR_TARGETS(INT64_LOOP, sum_int64)

#define INT64_ENTRY(target, attribute, loop) .loops[target][DTYPE_INT64] = loop##_##target,

#define MOMENT_ENTRIES(name) .reduces = true, .is_streaming = true, FLOAT_ENTRIES(name)

const DimKernel sum_kernel = {.is_linear = true,
                              MOMENT_ENTRIES(sum) FOR_TARGETS(INT64_ENTRY, sum_int64)};
const DimKernel nansum_kernel = {MOMENT_ENTRIES(nansum)};
const DimKernel variance_kernel = {MOMENT_ENTRIES(variance)};
const DimKernel deviation_kernel = {MOMENT_ENTRIES(deviation)};
const DimKernel euclidean_norm_kernel = {MOMENT_ENTRIES(euclidean_norm)};
