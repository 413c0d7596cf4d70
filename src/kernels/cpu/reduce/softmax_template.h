/* The loops of softmax.c for one TARGET. This includes itself once for each dtype. */
#if !defined(T)

#define T float
#define DTYPE DTYPE_FLOAT32
#include "kernels/cpu/reduce/softmax_template.h"
#define T double
#define DTYPE DTYPE_FLOAT64
#include "kernels/cpu/reduce/softmax_template.h"
#undef TARGET
#undef ATTRIBUTE

#else

#define WIDTH (BLOCK_BYTES(TARGET) / (int)sizeof(T))
#define Block NAME(Block)
#define HELPER ATTRIBUTE ALWAYS_INLINE

typedef T Block __attribute__((vector_size(BLOCK_BYTES(TARGET))));

/* These two move at most one block. Past `count` elements, a load gives zeros. */
HELPER Block NAME(load)(const T *from, int64_t count) {
    Block block;
    if (count >= WIDTH)
        memcpy(&block, from, sizeof block);
    else
        LOAD_PART(TARGET, &block, from, count * sizeof(T));
    return block;
}

HELPER void NAME(store)(T *to, Block block, int64_t count) {
    if (count >= WIDTH)
        memcpy(to, &block, sizeof block);
    else
        STORE_PART(TARGET, to, &block, count * sizeof(T));
}

/* x where `keys` is above `bounds`, and y elsewhere. */
HELPER Block NAME(if_above)(Block keys, Block bounds, Block x, Block y) {
    typedef __typeof__(keys > bounds) Mask;
    Mask above = keys > bounds;
    return (Block)(((Mask)x & above) | ((Mask)y & ~above));
}

HELPER Block NAME(larger)(Block x, Block y) {
    return NAME(if_above)(x, y, x, y);
}

HELPER Block NAME(repeated)(T value) {
    return value - (Block){0};
}

/* The block's first `count` elements, and then `padding`. */
HELPER Block NAME(padded)(Block block, int64_t count, T padding) {
    Block positions;
    UNROLLED
    for (int i = 0; i < WIDTH; i++)
        positions[i] = i;
    return NAME(if_above)(NAME(repeated)(count), positions, block, NAME(repeated)(padding));
}

/* The largest element, or the sum. */
HELPER T NAME(fold)(Block block, bool to_largest) {
    UNROLLED
    for (int level = __builtin_ctz(WIDTH) - 1; level >= 0; level--) {
        Block swapped = {0};
        UNROLLED
        for (int i = 0; i < WIDTH; i++)
            swapped[i] = block[i ^ 1 << level];
        block = to_largest ? NAME(larger)(swapped, block) : block + swapped;
    }
    return block[0];
}

HELPER Block NAME(apply)(Block block, bool logarithm) {
    enum { FUSES = TARGET_FUSES(TARGET) };
    union {
        Block block;
        T elements[WIDTH];
    } x = {block};
    WHOLE_BLOCK
    for (int i = 0; i < WIDTH; i++)
        x.elements[i] = logarithm ? vector_log(x.elements[i]) : vector_exp(x.elements[i]);
    return x.block;
}

HELPER Block NAME(exp)(Block block) {
    return NAME(apply)(block, false);
}

/* A slice's peak is taken off first, so that exp cannot overflow. A NaN needs no care there: it
 * reaches every result through the sum. logsumexp passes an infinite peak on as its result. */
HELPER Block NAME(shift_for)(Block peaks, Form form) {
    Block finite = NAME(if_above)(NAME(repeated)(1), peaks - peaks, peaks, (Block){0});
    return form == LOGSUMEXP ? finite : peaks;
}

/* What the last pass needs of each slice's sum of exponentials. */
HELPER Block NAME(scale_for)(Block totals, Form form) {
    return form == SOFTMAX ? 1 / totals : NAME(apply)(totals, true);
}

/* Slices that are contiguous rows. A row is `whole` elements in whole blocks, and then a last block
 * that is kept aside. Its padding is a copy of an element, which can be neither a new peak nor slow
 * to exponentiate. */

HELPER T NAME(row_peak)(const T *in, int64_t whole, Block last) {
    for (int64_t i = 0; i < whole; i += WIDTH)
        last = NAME(larger)(NAME(load)(in + i, WIDTH), last);
    return NAME(fold)(last, true);
}

/* The sum of exp(in - shift), and of `sums`. The terms go to `out`, if there is one. */
HELPER T NAME(row_total)(T *out, const T *in, int64_t whole, T shift, Block sums) {
    double total = 0;
    for (int64_t i = 0; i < whole; i += WIDTH) {
        /* Fetches the next row, while arithmetic is the limit. */
        __builtin_prefetch(in + whole + WIDTH + i);
        Block terms = NAME(exp)(NAME(load)(in + i, WIDTH) - shift);
        if (out)
            NAME(store)(out + i, terms, WIDTH);
        sums += terms;
        if (UNLIKELY((i + WIDTH) % (RUN_LENGTH * WIDTH) == 0))
            total += NAME(fold)(sums, false), sums = (Block){0};
    }
    T rest = NAME(fold)(sums, false);
    return whole < RUN_LENGTH * WIDTH ? rest : (T)(total + rest);
}

/* For at most WIDTH rows. Each pass covers them all, so that short rows do not wait for their own
 * sums, and share one division or logarithm. */
HELPER void NAME(row_group)(T *out, const T *in, int rows, int64_t length, Form form) {
    const int64_t whole = (length - 1) & -WIDTH, rest = length - whole;
    Block lasts[WIDTH], shifts = {0}, totals = {0};
    for (int r = 0; r < rows; r++) {
        const T *row = in + r * length;
        lasts[r] = NAME(padded)(NAME(load)(row + whole, rest), rest, row[0]);
        T peak = NAME(row_peak)(row, whole, lasts[r]);
        shifts[r] = form == LOGSUMEXP && isinf(peak) ? 0 : peak;
    }
    for (int r = 0; r < rows; r++) {
        Block terms = NAME(padded)(NAME(exp)(lasts[r] - shifts[r]), rest, 0);
        if (form == SOFTMAX)
            lasts[r] = terms;
        T *kept = form == SOFTMAX ? out + r * length : NULL;
        T total = NAME(row_total)(kept, in + r * length, whole, shifts[r], terms);
        totals = NAME(padded)(totals, r, total); /* sets element r without a trip through memory */
    }
    Block scales = NAME(scale_for)(totals, form);
    if (form == LOGSUMEXP)
        NAME(store)(out, shifts + scales, rows);
    for (int r = 0; form == SOFTMAX && r < rows; r++, out += length) {
        T scale = scales[r];
        for (int64_t i = 0; i < whole; i += WIDTH)
            NAME(store)(out + i, NAME(load)(out + i, WIDTH) * scale, WIDTH);
        NAME(store)(out + whole, lasts[r] * scale, rest);
    }
    for (int r = 0; form == LOG_SOFTMAX && r < rows; r++, out += length, in += length) {
        T shift = shifts[r], scale = scales[r];
        for (int64_t i = 0; i < whole; i += WIDTH)
            NAME(store)(out + i, NAME(load)(in + i, WIDTH) - shift - scale, WIDTH);
        NAME(store)(out + whole, lasts[r] - shift - scale, rest);
    }
}

/* As `row_group`, with the same results, for a few rows of at most one block. All are read
 * before any is written, since a partial load waits for a store that lies under its unused lanes.
 */
HELPER void NAME(few_short_rows)(T *out, const T *in, int64_t rows, int64_t length, Form form) {
    Block results[FEW_ROWS];
    for (int64_t r = 0; r < rows; r++, in += length) {
        const Block row = NAME(padded)(NAME(load)(in, length), length, in[0]);
        const Block shifted = row - NAME(fold)(row, true);
        const Block terms = NAME(padded)(NAME(exp)(shifted), length, 0);
        const Block scale = NAME(scale_for)(NAME(repeated)(NAME(fold)(terms, false)), form);
        results[r] = form == SOFTMAX ? terms * scale : shifted - scale;
        KEEP_AS_LOOP;
    }
    for (int64_t r = 0; r < rows; r++, out += length)
        NAME(store)(out, results[r], length);
}

/* WIDTH rows that would each fill only part of a block, turned so that each has a lane. The terms
 * are added in the order of `fold`, so the results are those of `row_group`. */
HELPER void NAME(turned_group)(T *out, const T *in, int length, Form form) {
    Block columns[WIDTH], terms[WIDTH], sums[WIDTH];
    /* The shortest rows are moved sooner an element at a time. */
    const bool transposes = length > WIDTH / 4;
    if (transposes)
        dense_loops(DTYPE)->transpose(columns, WIDTH, in, length, WIDTH, length);
    for (int c = 0; !transposes && c < length; c++) {
        Block column = {0};
        UNROLLED
        for (int r = 0; r < WIDTH; r++)
            column[r] = in[r * length + c];
        columns[c] = column;
    }
    Block shifts = NAME(repeated)(-INFINITY);
    for (int c = 0; c < length; c++)
        shifts = NAME(larger)(columns[c], shifts);
    shifts = NAME(shift_for)(shifts, form);
    for (int c = 0; c < length; c++)
        terms[c] = NAME(exp)(columns[c] - shifts);
    UNROLLED
    for (int c = 0; c < WIDTH; c++)
        sums[c] = c < length ? terms[c] : (Block){0};
    UNROLLED
    for (int level = __builtin_ctz(WIDTH) - 1; level >= 0; level--) {
        UNROLLED
        for (int c = 0; c < 1 << level; c++)
            sums[c] += sums[c + (1 << level)];
    }
    const Block scales = NAME(scale_for)(sums[0], form);
    if (form == LOGSUMEXP) {
        NAME(store)(out, shifts + scales, WIDTH);
        return;
    }
    for (int c = 0; c < length; c++) {
        const Block column = form == SOFTMAX ? terms[c] * scales : columns[c] - shifts - scales;
        columns[c] = column;
        if (transposes)
            continue;
        UNROLLED
        for (int r = 0; r < WIDTH; r++)
            out[r * length + c] = column[r];
    }
    if (transposes)
        dense_loops(DTYPE)->transpose(out, length, columns, WIDTH, length, WIDTH);
}

/* Slices that lie side by side, as the `width` columns of rows that are `step` apart. */

/* Block b starts at column c. */
#define FOR_COLUMN_BLOCKS(b, c, width) for (int64_t c = 0, b = 0; c < (width); c += WIDTH, b++)

/* The sums of a strip's columns. */
typedef struct {
    Block run[STRIP / WIDTH];
    double earlier[STRIP];
} NAME(Sums);

HELPER void NAME(clear_sums)(NAME(Sums) * sums, int64_t width, int64_t length) {
    FOR_COLUMN_BLOCKS (b, c, width)
        sums->run[b] = (Block){0};
    if (length > RUN_LENGTH)
        memset(sums->earlier, 0, width * sizeof(double));
}

/* Called after each row. After the last, `run` holds the totals. */
HELPER void NAME(carry_sums)(NAME(Sums) * sums, int64_t width, int64_t row, int64_t length) {
    bool is_last = row == length - 1;
    if (length <= RUN_LENGTH || ((row + 1) % RUN_LENGTH && !is_last))
        return;
    T *run = (T *)sums->run;
    for (int64_t c = 0; c < width; c++) {
        sums->earlier[c] += run[c];
        run[c] = is_last ? (T)sums->earlier[c] : 0;
    }
}

HELPER void NAME(strip)(T *out, const T *in, int64_t width, int64_t length, int64_t step,
                        Form form) {
    /* Where rows share a block, reading a term back would wait for the previous row's store. */
    const bool keeps_terms = form == SOFTMAX && step >= WIDTH;
    Block shifts[STRIP / WIDTH];
    FOR_COLUMN_BLOCKS (b, c, width)
        shifts[b] = NAME(load)(in + c, width - c);
    for (int64_t r = 1; r < length; r++)
        FOR_COLUMN_BLOCKS (b, c, width)
            shifts[b] = NAME(larger)(NAME(load)(in + r * step + c, width - c), shifts[b]);
    FOR_COLUMN_BLOCKS (b, c, width)
        shifts[b] = NAME(shift_for)(shifts[b], form);

    NAME(Sums) sums;
    NAME(clear_sums)(&sums, width, length);
    for (int64_t r = 0; r < length; r++) {
        FOR_COLUMN_BLOCKS (b, c, width) {
            Block terms = NAME(exp)(NAME(load)(in + r * step + c, width - c) - shifts[b]);
            if (keeps_terms)
                NAME(store)(out + r * step + c, terms, width - c);
            sums.run[b] += terms;
        }
        NAME(carry_sums)(&sums, width, r, length);
    }

    Block *scales = sums.run;
    FOR_COLUMN_BLOCKS (b, c, width)
        scales[b] = NAME(scale_for)(scales[b], form);
    if (form == LOGSUMEXP)
        FOR_COLUMN_BLOCKS (b, c, width)
            NAME(store)(out + c, shifts[b] + scales[b], width - c);
    for (int64_t r = 0; form != LOGSUMEXP && r < length; r++)
        FOR_COLUMN_BLOCKS (b, c, width) {
            Block x = NAME(load)((keeps_terms ? out : in) + r * step + c, width - c);
            if (form == SOFTMAX && !keeps_terms)
                x = NAME(exp)(x - shifts[b]);
            x = form == SOFTMAX ? x * scales[b] : x - shifts[b] - scales[b];
            NAME(store)(out + r * step + c, x, width - c);
        }
}

/* Repeats the first `width` elements of a block to the end of a run of such rows. */
HELPER void NAME(tile)(T *run, Block block, int64_t width) {
    for (int64_t r = 0; r < RUN_LENGTH; r++)
        NAME(store)(run + r * width, block, WIDTH);
}

/* As `strip`, with the same results, for many whole rows that are narrower than a block. A run of
 * them fills whole blocks, so only the sums go row by row. */
HELPER void NAME(narrow_strip)(T *out, const T *in, int64_t width, int64_t length, Form form) {
    const int64_t run = RUN_LENGTH * width, count = length * width;
    T shifts[RUN_LENGTH * WIDTH], terms[RUN_LENGTH * WIDTH];
    Block peaks = NAME(load)(in, WIDTH);
    for (int64_t at = width; at < count; at += width)
        peaks = NAME(larger)(NAME(load)(in + at, count - at), peaks);
    peaks = NAME(shift_for)(peaks, form);
    NAME(tile)(shifts, peaks, width);
    NAME(tile)(terms, (Block){0}, width);

    double totals[WIDTH] = {0};
    for (int64_t start = 0; start < count; start += run) {
        const int64_t size = smaller(run, count - start);
        for (int64_t i = 0; i < size; i += WIDTH) {
            const Block x = NAME(load)(in + start + i, size - i) - NAME(load)(shifts + i, WIDTH);
            const Block term = NAME(exp)(x);
            NAME(store)(terms + i, term, WIDTH);
            if (form != LOGSUMEXP)
                NAME(store)(out + start + i, form == SOFTMAX ? term : x, size - i);
        }
        Block sums = {0};
        for (int64_t at = 0; at < size; at += width)
            sums += NAME(load)(terms + at, WIDTH);
        for (int c = 0; c < WIDTH; c++)
            totals[c] += sums[c];
    }

    Block scales = {0};
    for (int c = 0; c < WIDTH; c++)
        scales[c] = (T)totals[c];
    scales = NAME(scale_for)(scales, form);
    if (form == LOGSUMEXP) {
        NAME(store)(out, peaks + scales, width);
        return;
    }
    NAME(tile)(terms, scales, width);
    for (int64_t start = 0; start < count; start += run)
        for (int64_t i = 0, size = smaller(run, count - start); i < size; i += WIDTH) {
            const Block x = NAME(load)(out + start + i, size - i);
            const Block scale = NAME(load)(terms + i, WIDTH);
            NAME(store)(out + start + i, form == SOFTMAX ? x * scale : x - scale, size - i);
        }
}

ATTRIBUTE static OUT_OF_LINE void NAME(normalize)(const DimJob *job, Form form) {
    const int64_t outer = job->outer, length = job->length, inner = job->inner;
    const int64_t out_length = form == LOGSUMEXP ? 1 : length;
    const T *in = (const T *)job->in;
    T *out = (T *)job->out;
    if (length == 0) {
        for (int64_t i = 0; i < outer * out_length * inner; i++)
            out[i] = -INFINITY;
    } else if (inner == 1) {
        int64_t group =
            length <= GROUP_ELEMENTS / WIDTH ? WIDTH : 1 + GROUP_ELEMENTS / (length + 1);
        int64_t o = 0;
        for (; length <= 3 * WIDTH / 4 && outer - o >= WIDTH; o += WIDTH)
            NAME(turned_group)(out + o * out_length, in + o * length, length, form);
        for (; o < outer; o += group)
            NAME(row_group)(out + o * out_length, in + o * length, smaller(outer - o, group),
                            length, form);
    } else if (inner < WIDTH && length > RUN_LENGTH) {
        for (int64_t o = 0; o < outer; o++)
            NAME(narrow_strip)(out + o * out_length * inner, in + o * length * inner, inner, length,
                               form);
    } else {
        for (int64_t o = 0; o < outer; o++)
            for (int64_t c = 0; c < inner; c += STRIP)
                NAME(strip)(out + o * out_length * inner + c, in + o * length * inner + c,
                            smaller(inner - c, STRIP), length, inner, form);
    }
}

/* With y the result and g its gradient, the input's is y (g - sum(g y)) for softmax, and
 * g - exp(y) sum(g) for log_softmax. A factor of 0 gives 0 whatever the other is, so that neither a
 * masked class nor a slice that the loss leaves out spreads NaN. */

HELPER bool NAME(needs_masking)(T sum, Form form) {
    return form == SOFTMAX ? sum != sum : sum == 0;
}

static OUT_OF_LINE void NAME(masked_gradient)(T *out, const T *y, const T *g, int64_t length,
                                              int64_t step, Form form) {
    double total = 0;
    for (int64_t at = 0; form == SOFTMAX && at < length * step; at += step)
        total += MASKED_PRODUCT(g[at], y[at]);
    for (int64_t at = 0; at < length * step; at += step)
        out[at] = form == SOFTMAX ? MASKED_PRODUCT(y[at], g[at] - (T)total) : g[at];
}

HELPER Block NAME(gradient_terms)(const T *y, const T *g, int64_t count, Form form) {
    return form == SOFTMAX ? NAME(load)(g, count) * NAME(load)(y, count) : NAME(load)(g, count);
}

HELPER void NAME(store_gradient)(T *out, const T *y, const T *g, int64_t count, Block sums,
                                 Form form) {
    Block result = NAME(load)(y, count), grad = NAME(load)(g, count);
    NAME(store)(out, form == SOFTMAX ? result * (grad - sums) : grad - NAME(exp)(result) * sums,
                count);
}

HELPER void NAME(row_gradient)(T *out, const T *y, const T *g, int64_t length, Form form) {
    double total = 0;
    for (int64_t start = 0; start < length; start += RUN_LENGTH * WIDTH) {
        Block sums = {0};
        for (int64_t i = start; i < smaller(length, start + RUN_LENGTH * WIDTH); i += WIDTH)
            sums += NAME(gradient_terms)(y + i, g + i, length - i, form);
        total += NAME(fold)(sums, false);
    }
    if (UNLIKELY(NAME(needs_masking)((T)total, form))) {
        NAME(masked_gradient)(out, y, g, length, 1, form);
        return;
    }
    for (int64_t i = 0; i < length; i += WIDTH)
        NAME(store_gradient)(out + i, y + i, g + i, length - i, NAME(repeated)((T)total), form);
}

HELPER void NAME(strip_gradient)(T *out, const T *y, const T *g, int64_t width, int64_t length,
                                 int64_t step, Form form) {
    NAME(Sums) sums;
    NAME(clear_sums)(&sums, width, length);
    for (int64_t r = 0, at = 0; r < length; r++, at += step) {
        FOR_COLUMN_BLOCKS (b, c, width)
            sums.run[b] += NAME(gradient_terms)(y + at + c, g + at + c, width - c, form);
        NAME(carry_sums)(&sums, width, r, length);
    }
    for (int64_t at = 0; at < length * step; at += step)
        FOR_COLUMN_BLOCKS (b, c, width)
            NAME(store_gradient)(out + at + c, y + at + c, g + at + c, width - c, sums.run[b],
                                 form);
    for (int64_t c = 0; c < width; c++)
        if (UNLIKELY(NAME(needs_masking)(((const T *)sums.run)[c], form)))
            NAME(masked_gradient)(out + c, y + c, g + c, length, step, form);
}

HELPER void NAME(differentiate)(const DimJob *job, Form form) {
    const int64_t length = job->length, inner = job->inner, count = job->outer * length * inner;
    const T *y = (const T *)job->in, *g = (const T *)job->other;
    T *out = (T *)job->out;
    for (int64_t at = 0; inner == 1 && at < count; at += length)
        NAME(row_gradient)(out + at, y + at, g + at, length, form);
    for (int64_t at = 0; inner > 1 && at < count; at += length * inner)
        for (int64_t c = 0; c < inner; c += STRIP)
            NAME(strip_gradient)(out + at + c, y + at + c, g + at + c, smaller(inner - c, STRIP),
                                 length, inner, form);
}

HELPER void NAME(normalize_slices)(const DimJob *job, Form form) {
#ifdef NARROWER /* It gives the same results, and sooner for a few rows that fit its blocks. */
    if (job->inner == 1 && job->length <= WIDTH / 2 && job->outer < WIDTH) {
        (form == SOFTMAX ? JOIN_EXPANDED(softmax, NARROWER, DTYPE)
                         : JOIN_EXPANDED(log_softmax, NARROWER, DTYPE))(job);
        return;
    }
#endif
    /* More rows would gain by sharing a division or a logarithm. */
    if (job->inner == 1 && job->length >= 1 && job->length <= WIDTH &&
        job->outer <= (form == SOFTMAX ? FEW_ROWS : 1))
        NAME(few_short_rows)((T *)job->out, (const T *)job->in, job->outer, job->length, form);
    else
        NAME(normalize)(job, form);
}

ATTRIBUTE static OUT_OF_LINE void NAME(softmax)(const DimJob *job) {
    NAME(normalize_slices)(job, SOFTMAX);
}

ATTRIBUTE static OUT_OF_LINE void NAME(log_softmax)(const DimJob *job) {
    NAME(normalize_slices)(job, LOG_SOFTMAX);
}

static void NAME(logsumexp)(const DimJob *job) {
    NAME(normalize)(job, LOGSUMEXP);
}

ATTRIBUTE static void NAME(softmax_gradient)(const DimJob *job) {
    NAME(differentiate)(job, SOFTMAX);
}

ATTRIBUTE static void NAME(log_softmax_gradient)(const DimJob *job) {
    NAME(differentiate)(job, LOG_SOFTMAX);
}

#undef FOR_COLUMN_BLOCKS
#undef HELPER
#undef Block
#undef WIDTH
#undef DTYPE
#undef T

#endif
