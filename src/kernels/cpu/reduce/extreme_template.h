/* The loops of extreme.c, which includes this once for each type. `is_max` is a constant wherever
 * they are inlined. */

/* For numbers: NaN neither beats nor is beaten. */
ALWAYS_INLINE bool NAME(beats)(T x, T best, bool is_max) {
    return is_max ? x > best : x < best;
}

/* The same, but NaN beats every number. */
ALWAYS_INLINE bool NAME(replaces)(T x, T best, bool is_max) {
    return !(is_max ? x <= best : x >= best) & !IS_NAN(best);
}

/* Of at least WIDTH elements, so the last group can overlap the one before. The comparisons pass
 * over NaN, and the sums tell whether there may be one. */
ALWAYS_INLINE T NAME(of_chunk)(const T *in, int64_t length, bool is_max) {
    const bool may_be_nan = (T)0.5 != 0;
    T best[WIDTH], sums[WIDTH];
    WHOLE_BLOCK
    for (int w = 0; w < WIDTH; w++)
        sums[w] = best[w] = in[length - WIDTH + w];
    for (int64_t i = 0; i < length - WIDTH; i += WIDTH) {
        WHOLE_BLOCK
        for (int w = 0; w < WIDTH; w++) {
            best[w] = NAME(beats)(in[i + w], best[w], is_max) ? in[i + w] : best[w];
            sums[w] += may_be_nan ? in[i + w] : 0;
        }
    }
    UNROLLED
    for (int half = WIDTH / 2; half > 0; half /= 2) {
        WHOLE_BLOCK
        for (int w = 0; w < half; w++) {
            best[w] = NAME(beats)(best[w + half], best[w], is_max) ? best[w + half] : best[w];
            sums[w] += may_be_nan ? sums[w + half] : 0;
        }
    }
    for (int64_t i = 0; UNLIKELY(IS_NAN(sums[0])) && i < length; i++)
        if (IS_NAN(in[i]))
            return in[i];
    return best[0];
}

/* Of at least WIDTH elements. `index` may be NULL. */
ALWAYS_INLINE T NAME(of_row)(const T *in, int64_t length, int64_t *index, bool is_max) {
    int64_t at = 0;
    T best = in[0];
    for (int64_t next = 0; next < length; next += CHUNK) {
        int64_t start = smaller(next, length - WIDTH);
        T extreme = NAME(of_chunk)(in + start, smaller(CHUNK, length - start), is_max);
        const bool wins = NAME(replaces)(extreme, best, is_max);
        best = wins ? extreme : best, at = wins ? start : at;
    }
    for (; index; at += WIDTH) {
        at = smaller(at, length - WIDTH);
        int place = WIDTH;
        WHOLE_BLOCK
        for (int w = 0; w < WIDTH; w++) {
            int mine = NAME(replaces)(best, in[at + w], is_max) ? WIDTH : w;
            place = mine < place ? mine : place;
        }
        if (place < WIDTH || at == length - WIDTH) /* another thread may have written */
            return in[*index = at + place % WIDTH];
    }
    return best;
}

/* The values and then the indices, so that neither takes a branch. */
ALWAYS_INLINE void NAME(of_short_rows)(const DimJob *job, bool is_max, int64_t length) {
    const T *in = (const T *)job->in;
    T *restrict out = (T *)job->out;
    int64_t *restrict indices = job->indices;
    const int64_t rows = job->outer;
    for (int64_t o = 0; o < rows; o++) {
        T best = in[o * length];
        for (int64_t i = 1; i < length; i++) {
            const T x = in[o * length + i];
            best = NAME(beats)(x, best, is_max) ? x : best;
            best = IS_NAN(x) ? x : best;
        }
        out[o] = best;
    }
    for (int64_t o = 0; indices && o < rows; o++) {
        uint32_t winners = 1u << (length - 1);
        for (int64_t i = 0; i < length - 1; i++) {
            const T x = in[o * length + i];
            const bool loses = NAME(beats)(out[o], x, is_max) | (IS_NAN(out[o]) & !IS_NAN(x));
            winners |= (uint32_t)!loses << i;
        }
        indices[o] = __builtin_ctz(winners);
    }
}

/* One pass, for the indices of rows that are too long for that to be vector code. */
ALWAYS_INLINE void NAME(of_each_row)(const DimJob *job, bool is_max) {
    const T *in = (const T *)job->in;
    for (int64_t o = 0, length = job->length; o < job->outer; o++, in += length) {
        int64_t at = 0;
        T best = in[0];
        for (int64_t i = 1; i < length; i++)
            if (NAME(replaces)(in[i], best, is_max))
                best = in[at = i];
        ((T *)job->out)[o] = best, job->indices[o] = at;
    }
}

ALWAYS_INLINE void NAME(of_columns)(const T *in, int64_t rows, int64_t columns, T *restrict best,
                                    int64_t *restrict at, bool is_max) {
    for (int64_t c = 0; c < columns; c++)
        best[c] = in[c];
    for (int64_t c = 0; at && c < columns; c++)
        at[c] = 0;
    for (int64_t i = 1; i < rows; i++)
        for (int64_t c = 0; c < columns; c++) {
            T x = in[i * columns + c];
            bool wins = NAME(replaces)(x, best[c], is_max);
            if (at)
                at[c] = wins ? i : at[c];
            best[c] = wins ? x : best[c];
        }
}

/* of_columns, as it was compiled for one target and direction. */
typedef void NAME(ColumnsLoop)(const T *, int64_t, int64_t, T *, int64_t *);

/* The candidates are the winners of the folded matrix, and the rows that are left over. */
static OUT_OF_LINE void NAME(of_folded)(NAME(ColumnsLoop) of_columns, const T *in, int64_t rows,
                                        int64_t columns, T *best, int64_t *at, bool is_max) {
    const int64_t together = FOLDED / columns, folded = rows / together;
    T winners[FOLDED];
    int64_t places[FOLDED];
    of_columns(in, folded, together * columns, winners, places);
    for (int64_t c = 0; c < columns; c++) {
        int64_t first = 0;
        best[c] = in[c];
        for (int64_t k = 0; k < together + rows % together; k++) {
            const int64_t row =
                k + together * (k < together ? places[k * columns + c] : folded - 1);
            const T x = in[row * columns + c];
            if (row < first ? !NAME(replaces)(best[c], x, is_max)
                            : NAME(replaces)(x, best[c], is_max))
                best[c] = x, first = row;
        }
        if (at)
            at[c] = first;
    }
}

ALWAYS_INLINE void NAME(of_slices)(NAME(ColumnsLoop) of_columns, const DimJob *job, bool is_max) {
    const int64_t length = job->length, inner = job->inner;
    if (inner == 1 && length < WIDTH) {
        if (job->indices && length > 4)
            NAME(of_each_row)(job, is_max);
        else if (sizeof(T) >= 4 && job->outer >= 8)
            WITH_SHORT_LENGTHS(length, NAME(of_short_rows), job, is_max);
        else
            NAME(of_short_rows)(job, is_max, length);
        return;
    }
    for (int64_t o = 0; o < job->outer; o++) {
        const T *in = (const T *)job->in + o * length * inner;
        T *best = (T *)job->out + o * inner;
        int64_t *at = job->indices ? job->indices + o * inner : NULL;
        if (inner == 1)
            *best = NAME(of_row)(in, length, at, is_max);
        else if (is_worth_folding(length, inner))
            NAME(of_folded)(of_columns, in, length, inner, best, at, is_max);
        else
            of_columns(in, length, inner, best, at);
    }
}

/* Running extremes. */

/* With the state in registers, and a branch that is rarely taken. */
ALWAYS_INLINE void NAME(running_in_row)(T *best, int64_t *indices, const T *in, int64_t length,
                                        bool is_max) {
    for (int64_t i = 0; i < length;) {
        const int64_t record = i;
        const T value = in[i];
        do
            best[i] = value, indices[i] = record;
        while (++i < length &&
               (IS_NAN(value) ? !IS_NAN(in[i]) : NAME(beats)(value, in[i], is_max)));
    }
}

ALWAYS_INLINE void NAME(running)(const DimJob *job, bool is_max) {
    const T *in = (const T *)job->in;
    T *best = (T *)job->out;
    for (int64_t o = 0; job->inner == 1 && o < job->outer; o++)
        NAME(running_in_row)(best + o * job->length, job->indices + o * job->length,
                             in + o * job->length, job->length, is_max);
    for (int64_t o = 0, at = 0; job->inner != 1 && o < job->outer; o++)
        for (int64_t i = 0; i < job->length; i++)
            for (int64_t c = 0; c < job->inner; c++, at++) {
                int64_t before = at - job->inner;
                bool keeps = i > 0 && NAME(replaces)(best[before], in[at], is_max);
                best[at] = keeps ? best[before] : in[at];
                job->indices[at] = keeps ? job->indices[before] : i;
            }
}

#undef T
#undef NAME
