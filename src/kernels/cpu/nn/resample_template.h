/* The loops of resample.c, which includes this once for each type. A sum starts as its first term,
 * which keeps the sign of a zero. */

ALWAYS_INLINE void NAME(along_some_rows)(const Table *table, int64_t row, int rows) {
    const int64_t size = length_in(&table->job->along), length = length_out(&table->job->along);
    const T *in = (const T *)table->job->in + row * size;
    T *out = (T *)table->job->out + row * length;
    for (int64_t j = 0; j < length; j++) {
        const Entry entry = table->entries[j];
        const T *weights = (const T *)table->weights + entry.weights, *taps = in + entry.first;
        T sums[ROWS_AT_ONCE];
        for (int r = 0; r < rows; r++)
            sums[r] = entry.count ? weights[0] * taps[r * size] : 0;
        for (int64_t t = 1; t < entry.count; t++) {
            KEEP_AS_LOOP;
            for (int r = 0; r < rows; r++)
                sums[r] += weights[t] * taps[r * size + t];
        }
        for (int r = 0; r < rows; r++)
            out[r * length + j] = sums[r];
    }
}

/* For the last dimension. */
static void NAME(along_rows)(const void *table, int64_t row, int64_t end, MAYBE_UNUSED int thread) {
    for (; row + ROWS_AT_ONCE <= end; row += ROWS_AT_ONCE)
        NAME(along_some_rows)(table, row, ROWS_AT_ONCE);
    for (; row < end; row++)
        NAME(along_some_rows)(table, row, 1);
}

/* Adds up whole rows, two in each pass, in the order of along_rows so that layouts agree. */
static inline void NAME(blend_rows)(T *restrict out, const T *restrict in, int64_t inner,
                                    const T *restrict weights, int64_t count) {
    int64_t t = 2 - count % 2;
    if (count == 0)
        memset(out, 0, inner * sizeof(T));
    else if (t == 1)
        for (int64_t i = 0; i < inner; i++)
            out[i] = weights[0] * in[i];
    else
        for (int64_t i = 0; i < inner; i++)
            out[i] = weights[0] * in[i] + weights[1] * in[inner + i];
    for (; t < count; t += 2)
        for (int64_t i = 0; i < inner; i++)
            out[i] =
                out[i] + weights[t] * in[t * inner + i] + weights[t + 1] * in[(t + 1) * inner + i];
}

/* For any other dimension. */
static void NAME(across_rows)(const void *context, int64_t row, int64_t end,
                              MAYBE_UNUSED int thread) {
    const Table *table = context;
    const ResampleJob *job = table->job;
    const int64_t size = length_in(&job->along), length = length_out(&job->along);
    for (int64_t plane = row / length, j = row % length; row < end; row++) {
        const Entry entry = table->entries[j];
        NAME(blend_rows)((T *)job->out + row * job->inner,
                         (const T *)job->in + (plane * size + entry.first) * job->inner, job->inner,
                         (const T *)table->weights + entry.weights, entry.count);
        if (++j == length)
            j = 0, plane++;
    }
}

#undef T
#undef NAME
