/* The loops of ctc.c, which includes this once for each type. */

/* Before the first step, all is at the first state. A path may jump over a blank only between two
 * different labels, so elsewhere `barriers` get -inf. */
static void NAME(begin_paths)(const Sequence *s, bool is_reversed, T *row, T *barriers) {
    for (int64_t i = 0; i < row_length(s->states / 2) - MARGIN; i++) {
        const bool may_jump = i >= 2 && i < s->states &&
                              class_of(s, state_at(s, i, is_reversed)) !=
                                  class_of(s, state_at(s, i - 2, is_reversed));
        row[i] = i == 0 ? 0 : -INFINITY, barriers[i] = may_jump ? 0 : -INFINITY;
    }
    row[-1] = row[-2] = -INFINITY;
}

ALWAYS_INLINE T NAME(log_sum)(T a, T b, T c) {
    const T larger = a > b ? a : b, largest = larger > c ? larger : c;
    const T shift = fabs(largest) < INFINITY ? largest : 0;
    return shift +
           vector_log(vector_exp(a - shift) + vector_exp(b - shift) + vector_exp(c - shift));
}

/* The paths to each state, before it emits its class. */
ALWAYS_INLINE void NAME(arrive)(const Sequence *s, const T *restrict last,
                                const T *restrict barriers, T *restrict row) {
    for (int64_t first = 0; first < s->states; first += LANES) {
        KEEP_AS_LOOP;
#pragma GCC unroll 1
        for (int64_t i = first; i < first + LANES; i++)
            row[i] = NAME(log_sum)(last[i], last[i - 1], last[i - 2] + barriers[i]);
    }
    row[-1] = row[-2] = -INFINITY;
}

static inline void NAME(emit)(const Sequence *s, bool is_reversed, const T *log_probs, T *row) {
    for (int64_t i = 0; i < s->states; i++)
        row[i] += log_probs[class_of(s, state_at(s, i, is_reversed)) * s->class_stride];
}

/* The probability of each class, less the share of the paths that emit it at this step. */
ALWAYS_INLINE void NAME(find_slopes)(const CtcJob *job, const Sequence *s, const T *log_probs,
                                     const T *from_start, const T *from_end, T loss, T *shares,
                                     T *slopes) {
    for (int64_t c = 0; s->class_stride != 1 && c < job->classes; c++)
        slopes[c] = log_probs[c * s->class_stride];
    const T *adjacent = s->class_stride == 1 ? log_probs : slopes;
    INDEPENDENT_ITERATIONS
    for (int64_t c = 0; c < job->classes; c++)
        slopes[c] = vector_exp(adjacent[c]);
    for (int64_t i = 0; i < s->states; i++)
        shares[i] = vector_exp(from_start[i] + from_end[s->states - 1 - i] + loss);
    for (int64_t i = 0; i < s->states; i++)
        slopes[class_of(s, i)] -= shares[i];
}

ALWAYS_INLINE void NAME(align)(const CtcJob *job, int64_t n, int thread) {
    const Sequence s = {job->labels + job->lengths[2 * job->batch + n], job->lengths[n],
                        2 * job->lengths[job->batch + n] + 1, job->options.blank,
                        job->in.strides[2]};
    const int64_t length = row_length(job->options.longest), stride = job->in.strides[0];
    const bool keeps = job->options.gives_gradient;
    const T *in = (const T *)job->in.data + n * job->in.strides[1];
    T *rows = (T *)job->workspace + thread * row_count(job) * length + MARGIN, *last = rows;
    T *barriers = rows + 2 * length, *shares = rows + 3 * length, *kept = rows + 4 * length;
    NAME(begin_paths)(&s, false, last, barriers);
    for (int64_t t = 0; t < s.steps; t++) {
        T *row = keeps ? kept + t * length : rows + (t + 1) % 2 * length;
        NAME(arrive)(&s, last, barriers, row);
        NAME(emit)(&s, false, in + t * stride, last = row);
    }
    const T loss = -NAME(log_sum)(last[s.states - 1], last[s.states - 2], -INFINITY);
    const bool is_zeroed = loss == INFINITY && job->options.zeroes_infinity;
    if (!keeps) {
        ((T *)job->out)[n] = is_zeroed ? 0 : loss;
        return;
    }
    NAME(begin_paths)(&s, true, last = rows, barriers);
    for (int64_t t = job->steps - 1; t >= 0; t--) {
        T *slopes = (T *)job->out + (t * job->batch + n) * job->classes;
        T *row = last == rows ? rows + length : rows;
        if (t >= s.steps || is_zeroed) {
            memset(slopes, 0, job->classes * sizeof(T));
            continue;
        }
        NAME(arrive)(&s, last, barriers, row);
        NAME(find_slopes)(job, &s, in + t * stride, kept + t * length, row, loss, shares, slopes);
        NAME(emit)(&s, true, in + t * stride, last = row);
    }
}

#define DEFINE_TASK(target, attribute, name)                                                     \
    attribute static void name##_##target(const void *job, int64_t n, int64_t end, int thread) { \
        for (; n < end; n++)                                                                     \
            NAME(align)(job, n, thread);                                                         \
    }

FOR_TARGETS(DEFINE_TASK, NAME(task))

static const RangeTask NAME(tasks)[] = {FOR_TARGETS(TARGET_ENTRY, NAME(task))};

#undef DEFINE_TASK
#undef T
#undef NAME
