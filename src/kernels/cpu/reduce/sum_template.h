/* A Summation of TERM(x), with short sums in the type PARTIAL. sum.c includes this once for each
 * term and each type T. */

ALWAYS_INLINE double NAME(sum_row)(const T *in, int64_t length, MAYBE_UNUSED double center) {
    double total = 0;
    int64_t i = 0;
    if (length >= LANES) {
        double totals[8] = {0};
        do {
            PARTIAL partials[LANES] = {0};
            for (int64_t run = smaller(RUN, (length - i) / WIDTH); run > 0; run--, i += WIDTH) {
                WHOLE_BLOCK
                for (int w = 0; w < LANES; w++)
                    partials[w] += (TERM(in[i + w]) + TERM(in[i + w + LANES])) +
                                   (TERM(in[i + w + 2 * LANES]) + TERM(in[i + w + 3 * LANES]));
            }
            for (; length - i >= LANES && length - i < WIDTH; i += LANES) {
                WHOLE_BLOCK
                for (int w = 0; w < LANES; w++)
                    partials[w] += TERM(in[i + w]);
            }
            WHOLE_BLOCK
            for (int w = 0; w < 8; w++)
                totals[w] += (double)partials[w] + partials[w + 8];
        } while (length - i >= LANES);
        if (length - i >= 8) {
            WHOLE_BLOCK
            for (int w = 0; w < 8; w++)
                totals[w] += TERM(in[i + w]);
            i += 8;
        }
        total = ((totals[0] + totals[4]) + (totals[2] + totals[6])) +
                ((totals[1] + totals[5]) + (totals[3] + totals[7]));
    }
    for (; i < length; i++) {
        total += TERM(in[i]);
        if (!__builtin_constant_p(length))
            KEEP_AS_LOOP;
    }
    return total;
}

ALWAYS_INLINE void NAME(sum_rows)(const Batch *batch, double *restrict totals, int64_t length) {
    const T *in = (const T *)batch->in;
    const double *centers = batch->centers;
    const int64_t count = batch->count;
    int64_t c = 0;
    /* Four short rows share the cost of a loop. */
    for (; !__builtin_constant_p(length) && length < LANES && count - c >= 4; c += 4) {
        double sums[4] = {0};
        for (int64_t i = 0; i < length; i++) {
            UNROLLED
            for (int r = 0; r < 4; r++) {
                MAYBE_UNUSED const double center = centers ? centers[c + r] : 0;
                sums[r] += TERM(in[(c + r) * length + i]);
            }
            KEEP_AS_LOOP;
        }
        memcpy(totals + c, sums, sizeof sums);
    }
    for (; c < count; c++)
        totals[c] = NAME(sum_row)(in + c * length, length, centers ? centers[c] : 0);
}

ALWAYS_INLINE void NAME(sum_few_rows)(const Batch *batch, double *restrict totals, int64_t length) {
    const T *in = (const T *)batch->in;
    const double *centers = batch->centers;
    for (int64_t c = 0, count = batch->count, pitch = batch->pitch; c < count; c++) {
        MAYBE_UNUSED double center = centers ? centers[c] : 0, total = 0;
        for (int64_t i = 0; i < length; i++)
            total += TERM(in[i * pitch + c]);
        totals[c] = total;
    }
}

ALWAYS_INLINE void NAME(sum)(const Batch *batch, double *restrict totals) {
    const T *in = (const T *)batch->in;
    const int64_t count = batch->count, p = batch->pitch;
    const double *centers = batch->centers;
    int64_t left = batch->length;
    if (p == 1) {
        if (count < 8)
            NAME(sum_rows)(batch, totals, left);
        else
            WITH_SHORT_LENGTHS(left, NAME(sum_rows), batch, totals);
        return;
    }
    if (left <= 4) {
        WITH_SHORT_LENGTHS(left, NAME(sum_few_rows), batch, totals);
        return;
    }
    for (int64_t c = 0; c < count; c++)
        totals[c] = 0;
    for (; left >= 8; left -= 8, in += 8 * p)
        for (int64_t c = 0; c < count; c++) {
            MAYBE_UNUSED double center = centers ? centers[c] : 0;
            const T *x = in + c;
            totals[c] += ((TERM(x[0]) + TERM(x[p])) + (TERM(x[2 * p]) + TERM(x[3 * p]))) +
                         ((TERM(x[4 * p]) + TERM(x[5 * p])) + (TERM(x[6 * p]) + TERM(x[7 * p])));
        }
    for (; left > 0; left--, in += p)
        for (int64_t c = 0; c < count; c++) {
            MAYBE_UNUSED double center = centers ? centers[c] : 0;
            totals[c] += TERM(in[c]);
        }
}

#undef T
#undef PARTIAL
#undef TERM
#undef NAME
