/* The columns from `begin` to `end` in one row of each kind of step, for the type T. NAME(x) names
 * x for that type. NVRTC compiles this file too.
 *
 * A gradient works the gates out again, which costs less than keeping them. `wanted` is a constant
 * wherever these are inlined, so each loop holds only what its output needs. */

ALWAYS_INLINE void NAME(lstm_cell_row)(const RnnCellJob *job, int64_t row, int64_t begin,
                                       int64_t end, int wanted) {
    const int64_t n = job->width;
    const T *gates = (const T *)job->inputs[0] + row * 4 * n;
    const T *before = (const T *)job->inputs[1] + row * n;
    const T *grad = wanted == CELL_FORWARD ? NULL : (const T *)job->grad + row * n;
    T *out = (T *)job->out + row * (wanted == 0 ? 4 * n : n);
    INDEPENDENT_ITERATIONS
    for (int64_t i = begin; i < end; i++) {
        T admit = vector_sigmoid(gates[i]), keep = vector_sigmoid(gates[n + i]);
        T candidate = vector_tanh(gates[2 * n + i]);
        if (wanted != 0) {
            out[i] = wanted == 1 ? grad[i] * keep : keep * before[i] + admit * candidate;
            continue;
        }
        out[i] = grad[i] * candidate * (admit * (1 - admit));
        out[n + i] = grad[i] * before[i] * (keep * (1 - keep));
        out[2 * n + i] = grad[i] * admit * (1 - candidate * candidate);
        out[3 * n + i] = 0;
    }
}

ALWAYS_INLINE void NAME(lstm_hidden_row)(const RnnCellJob *job, int64_t row, int64_t begin,
                                         int64_t end, int wanted) {
    const int64_t n = job->width;
    const T *gates = (const T *)job->inputs[0] + row * 4 * n;
    const T *cell = (const T *)job->inputs[1] + row * n;
    const T *grad = wanted == CELL_FORWARD ? NULL : (const T *)job->grad + row * n;
    T *out = (T *)job->out + row * (wanted == 0 ? 4 * n : n);
    INDEPENDENT_ITERATIONS
    for (int64_t i = begin; i < end; i++) {
        T emit = vector_sigmoid(gates[3 * n + i]), squashed = vector_tanh(cell[i]);
        if (wanted != 0) {
            out[i] = wanted == 1 ? grad[i] * emit * (1 - squashed * squashed) : emit * squashed;
            continue;
        }
        out[i] = out[n + i] = out[2 * n + i] = 0;
        out[3 * n + i] = grad[i] * squashed * (emit * (1 - emit));
    }
}

ALWAYS_INLINE void NAME(gru_row)(const RnnCellJob *job, int64_t row, int64_t begin, int64_t end,
                                 int wanted) {
    const int64_t n = job->width;
    const T *x = (const T *)job->inputs[0] + row * 3 * n;
    const T *h = (const T *)job->inputs[1] + row * 3 * n;
    const T *before = (const T *)job->inputs[2] + row * n;
    const T *grad = wanted == CELL_FORWARD ? NULL : (const T *)job->grad + row * n;
    T *out = (T *)job->out + row * (wanted == 0 || wanted == 1 ? 3 * n : n);
    INDEPENDENT_ITERATIONS
    for (int64_t i = begin; i < end; i++) {
        T reset = vector_sigmoid(x[i] + h[i]), keep = vector_sigmoid(x[n + i] + h[n + i]);
        T candidate = vector_tanh(x[2 * n + i] + reset * h[2 * n + i]);
        if (wanted == CELL_FORWARD || wanted == 2) {
            out[i] = wanted == 2 ? grad[i] * keep : candidate + keep * (before[i] - candidate);
            continue;
        }
        T inner = grad[i] * (1 - keep) * (1 - candidate * candidate);
        out[i] = inner * h[2 * n + i] * (reset * (1 - reset));
        out[n + i] = grad[i] * (before[i] - candidate) * (keep * (1 - keep));
        out[2 * n + i] = wanted == 0 ? inner : inner * reset;
    }
}

ALWAYS_INLINE void NAME(lstm_cell)(const RnnCellJob *job, int64_t row, int64_t begin, int64_t end) {
    if (job->wanted == CELL_FORWARD)
        NAME(lstm_cell_row)(job, row, begin, end, CELL_FORWARD);
    else if (job->wanted == 0)
        NAME(lstm_cell_row)(job, row, begin, end, 0);
    else
        NAME(lstm_cell_row)(job, row, begin, end, 1);
}

ALWAYS_INLINE void NAME(lstm_hidden)(const RnnCellJob *job, int64_t row, int64_t begin,
                                     int64_t end) {
    if (job->wanted == CELL_FORWARD)
        NAME(lstm_hidden_row)(job, row, begin, end, CELL_FORWARD);
    else if (job->wanted == 0)
        NAME(lstm_hidden_row)(job, row, begin, end, 0);
    else
        NAME(lstm_hidden_row)(job, row, begin, end, 1);
}

ALWAYS_INLINE void NAME(gru)(const RnnCellJob *job, int64_t row, int64_t begin, int64_t end) {
    if (job->wanted == CELL_FORWARD)
        NAME(gru_row)(job, row, begin, end, CELL_FORWARD);
    else if (job->wanted == 0)
        NAME(gru_row)(job, row, begin, end, 0);
    else if (job->wanted == 1)
        NAME(gru_row)(job, row, begin, end, 1);
    else
        NAME(gru_row)(job, row, begin, end, 2);
}

#undef T
#undef NAME
