/* The loops of bags.c, which includes this once for each type. */

typedef T NAME(Vector) __attribute__((vector_size(64), aligned(sizeof(T)), may_alias));

/* Adds some vectors of columns of a run of pairs of one bag, with the sums in registers. */
ALWAYS_INLINE void NAME(add_vectors)(const BagJob *job, int64_t first, int64_t end, int64_t column,
                                     int count) {
    NAME(Vector) *out = (NAME(Vector) *)((T *)job->out + job->to[first] * job->width + column),
                 sums[4];
    for (int v = 0; v < count; v++)
        sums[v] = out[v];
    for (int64_t i = first; i < end; i++) {
        const NAME(Vector) *row =
            (const NAME(Vector) *)((const T *)job->in + job->from[i] * job->width + column);
        for (int v = 0; v < count; v++)
            sums[v] += ((const T *)job->other)[i] * row[v];
    }
    for (int v = 0; v < count; v++)
        out[v] = sums[v];
}

ALWAYS_INLINE void NAME(add_run)(const BagJob *job, int64_t first, int64_t end) {
    const int64_t width = job->width, lanes = sizeof(NAME(Vector)) / sizeof(T);
    int64_t c = 0;
    for (; c + 4 * lanes <= width; c += 4 * lanes)
        NAME(add_vectors)(job, first, end, c, 4);
    for (; c + lanes <= width; c += lanes)
        NAME(add_vectors)(job, first, end, c, 1);
    T *sums = (T *)job->out + job->to[first] * width;
    for (int64_t i = first; c < width && i < end; i++) {
        const T *row = (const T *)job->in + job->from[i] * width,
                scale = ((const T *)job->other)[i];
        INDEPENDENT_ITERATIONS
        for (int64_t rest = c; rest < width; rest++)
            sums[rest] += scale * row[rest];
    }
}

ALWAYS_INLINE void NAME(add_rows)(const BagJob *job, int64_t begin, int64_t end) {
    for (int64_t i = 0, next; i < job->pairs; i = next) {
        const int64_t to = job->to[i], limit = smaller(i + LONGEST_RUN, job->pairs);
        next = i + 1;
        if (to < begin || to >= end || !is_pair_used(job, i))
            continue;
        while (next < limit && job->to[next] == to && is_pair_used(job, next))
            next++;
        NAME(add_run)(job, i, next);
    }
}

ALWAYS_INLINE T NAME(dot)(const T *a, const T *b, int64_t width) {
    T sums[LANES] = {0}, sum = 0;
    int64_t c = 0;
    for (; c + LANES <= width; c += LANES)
        for (int lane = 0; lane < LANES; lane++)
            sums[lane] += a[c + lane] * b[c + lane];
    for (int lane = 0; c > 0 && lane < LANES; lane++)
        sum += sums[lane];
    for (; c < width; c++)
        sum += a[c] * b[c];
    return sum;
}

ALWAYS_INLINE void NAME(multiply_rows)(const BagJob *job, int64_t begin, int64_t end) {
    for (int64_t i = begin, width = job->width; i < end; i++)
        ((T *)job->out)[i] = !is_pair_used(job, i)
                                 ? 0
                                 : NAME(dot)((const T *)job->in + job->from[i] * width,
                                             (const T *)job->other + job->to[i] * width, width);
}

ALWAYS_INLINE void NAME(find_largest_rows)(const BagJob *job, int64_t begin, int64_t end) {
    const int64_t width = job->width;
    for (int64_t i = 0, last = -1; i < job->pairs; i++) {
        const int64_t from = job->from[i], to = job->to[i];
        if (to < begin || to >= end || !is_pair_used(job, i))
            continue;
        const T *row = (const T *)job->in + from * width;
        T *best = (T *)job->other + to * width;
        int64_t *winners = (int64_t *)job->out + to * width;
        if (to != last)
            for (int64_t c = 0; c < width; c++)
                best[c] = row[c], winners[c] = from;
        else {
            INDEPENDENT_ITERATIONS
            for (int64_t c = 0; c < width; c++) {
                const T value = row[c], held = best[c];
                const int64_t wins = -(int64_t)(!(value <= held) & (held == held));
                best[c] = ((value > held) | (value != value)) ? value : held;
                winners[c] += (from - winners[c]) & wins;
            }
        }
        last = to;
    }
}

#define DEFINE_TASK(target, attribute, name)                                            \
    attribute static void name##_##target(const void *data, int64_t begin, int64_t end, \
                                          MAYBE_UNUSED int thread) {                    \
        const BagJob job = *(const BagJob *)data;                                       \
        if (job.step == ADD_ROWS)                                                       \
            NAME(add_rows)(&job, begin, end);                                           \
        else if (job.step == MULTIPLY_ROWS)                                             \
            NAME(multiply_rows)(&job, begin, end);                                      \
        else                                                                            \
            NAME(find_largest_rows)(&job, begin, end);                                  \
    }

FOR_TARGETS(DEFINE_TASK, NAME(task))

static const RangeTask NAME(tasks)[] = {FOR_TARGETS(TARGET_ENTRY, NAME(task))};

#undef DEFINE_TASK
#undef T
#undef NAME
