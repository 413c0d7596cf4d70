/* The vector loops of layer_norm.c, which includes this once for each type. */

ALWAYS_INLINE bool NAME(suits_plain_sums)(T mean, T scale) {
    const double most = largest_plain_scale(DTYPE), farthest = largest_plain_mean(DTYPE);
    return (scale < (T)most) & (scale > (T)(1 / most)) &
           (SQUARE(mean * scale) < (T)SQUARE(farthest));
}

ALWAYS_INLINE void NAME(forward)(T *restrict out, const T *x, const T *weight, const T *bias,
                                 int64_t length, T mean, T scale) {
    if (weight && bias)
        for (int64_t i = 0; i < length; i++)
            out[i] = (x[i] - mean) * scale * weight[i] + bias[i];
    else if (weight)
        for (int64_t i = 0; i < length; i++)
            out[i] = (x[i] - mean) * scale * weight[i];
    else if (bias)
        for (int64_t i = 0; i < length; i++)
            out[i] = (x[i] - mean) * scale + bias[i];
    else
        for (int64_t i = 0; i < length; i++)
            out[i] = (x[i] - mean) * scale;
}

/* The gradient of y, which `out` first holds if there is a weight, loses its parts along 1 and
 * along y. */
ALWAYS_INLINE void NAME(backward)(T *restrict out, const T *x, const T *weight, const T *grad,
                                  int64_t length, T mean, T scale, bool centers) {
    if (weight)
        for (int64_t i = 0; i < length; i++)
            out[i] = grad[i] * weight[i];
    const T *of_y = weight ? out : grad;
    T along_ones = 0, along_y;
    if (centers)
        ROW_MEAN(along_ones, of_y[i]);
    ROW_MEAN(along_y, of_y[i] * ((x[i] - mean) * scale));
    INDEPENDENT_ITERATIONS
    for (int64_t i = 0; i < length; i++)
        out[i] = (of_y[i] - along_ones - (x[i] - mean) * scale * along_y) * scale;
}

ALWAYS_INLINE void NAME(batch)(const LayerNormJob *job, int64_t first, int count) {
    const int64_t length = job->length;
    const T *in = (const T *)job->in + first * length, *weight = (const T *)job->weight;
    T means[BATCH], scales[BATCH];
    double variances[BATCH];
    for (int r = 0; r < count; r++) {
        means[r] = 0;
        if (job->centers)
            ROW_MEAN(means[r], in[r * length + i]);
    }
    for (int r = 0; r < count; r++)
        ROW_MEAN(variances[r], SQUARE(in[r * length + i] - means[r]));
    for (int r = 0; r < count; r++)
        scales[r] = (T)(1 / sqrt(variances[r] + job->eps));
    for (int r = 0; r < count; r++) {
        const int64_t at = (first + r) * length;
        const T *x = in + r * length, mean = means[r], scale = scales[r];
        if (UNLIKELY(!NAME(suits_plain_sums)(mean, scale))) {
            standardize_rare_row(job, DTYPE, first + r);
            continue;
        }
        if (!job->grad) {
            if (UNLIKELY(job->statistics))
                store_statistics(job, DTYPE, first + r, (double[]){mean, variances[r], scale});
            NAME(forward)((T *)job->out + at, x, weight, (const T *)job->bias, length, mean, scale);
            continue;
        }
        const T *grad = (const T *)job->grad + at;
        if (job->weight_terms)
            NAME(forward)((T *)job->weight_terms + at, x, grad, NULL, length, mean, scale);
        if (job->out)
            NAME(backward)((T *)job->out + at, x, weight, grad, length, mean, scale, job->centers);
    }
}

/* Writes a turned group back as rows. */
ALWAYS_INLINE void NAME(store_turned)(char *out, int64_t first, int64_t length,
                                      const void *turned) {
    dense_loops(DTYPE)->transpose((T *)out + first * length, length, turned, GROUP, length, GROUP);
}

ALWAYS_INLINE void NAME(load_turned)(void *turned, const char *in, int64_t first, int64_t length) {
    dense_loops(DTYPE)->transpose(turned, GROUP, (const T *)in + first * length, length, GROUP,
                                  length);
}

/* Overwrites y. */
ALWAYS_INLINE void NAME(turned_backward)(const LayerNormJob *job, int64_t first, T (*y)[GROUP],
                                         const T *scales) {
    const int64_t length = job->length;
    const T *weight = (const T *)job->weight;
    _Alignas(64) T grad[LONGEST_TURNED_ROW][GROUP], along_ones[GROUP] = {0}, along_y[GROUP];
    NAME(load_turned)(grad, job->grad, first, length);
#define OF_Y (grad[i][r] * (weight ? weight[i] : 1))
    if (job->centers)
        LANE_MEANS(along_ones, OF_Y);
    LANE_MEANS(along_y, OF_Y * y[i][r]);
    for (int64_t i = 0; i < length; i++)
        FOR_EACH_LANE (r) {
            const T term = y[i][r] * grad[i][r];
            grad[i][r] = (OF_Y - along_ones[r] - y[i][r] * along_y[r]) * scales[r];
            y[i][r] = term;
        }
#undef OF_Y
    if (job->out)
        NAME(store_turned)(job->out, first, length, grad);
    if (job->weight_terms)
        NAME(store_turned)(job->weight_terms, first, length, y);
}

/* As `batch`, with the same results. */
ALWAYS_INLINE void NAME(turned_group)(const LayerNormJob *job, int64_t first) {
    const int64_t length = job->length;
    _Alignas(64) T x[LONGEST_TURNED_ROW][GROUP], means[GROUP] = {0}, scales[GROUP];
    double variances[GROUP];
    NAME(load_turned)(x, job->in, first, length);
    if (job->centers)
        LANE_MEANS(means, x[i][r]);
    LANE_MEANS(variances, SQUARE(x[i][r] - means[r]));
    int plain_rows = 0;
    FOR_EACH_LANE (r) {
        scales[r] = (T)(1 / sqrt(variances[r] + job->eps));
        plain_rows += NAME(suits_plain_sums)(means[r], scales[r]);
    }
    const T *weight = job->grad ? NULL : (const T *)job->weight, *bias = (const T *)job->bias;
    for (int64_t i = 0; i < length; i++) {
        const T factor = weight ? weight[i] : 1, shift = bias ? bias[i] : (T)-0.0;
        FOR_EACH_LANE (r)
            x[i][r] = (x[i][r] - means[r]) * scales[r] * factor + shift;
    }
    if (job->grad)
        NAME(turned_backward)(job, first, x, scales);
    else
        NAME(store_turned)(job->out, first, length, x);
    for (int r = 0; job->statistics && r < GROUP; r++)
        store_statistics(job, DTYPE, first + r, (double[]){means[r], variances[r], scales[r]});
    for (int r = 0; UNLIKELY(plain_rows < GROUP) && r < GROUP; r++)
        if (!NAME(suits_plain_sums)(means[r], scales[r]))
            standardize_rare_row(job, DTYPE, first + r);
}

ALWAYS_INLINE void NAME(rows)(const LayerNormJob *job, int64_t row, int64_t end) {
    for (; is_worth_turning(job->length) && end - row >= GROUP; row += GROUP)
        NAME(turned_group)(job, row);
    for (const int step = job->length > LONGEST_BATCHED_ROW ? 1 : BATCH; row < end; row += step)
        NAME(batch)(job, row, (int)smaller(end - row, step));
}

#undef T
#undef DTYPE
#undef NAME
