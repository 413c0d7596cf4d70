/* The vector loops of layer_norm.c, which includes this once for each type. */

ALWAYS_INLINE bool NAME(suits_plain_sums)(T mean, T scale) {
    return scale < (T)largest_plain_scale(DTYPE) && scale > (T)(1 / largest_plain_scale(DTYPE)) &&
           SQUARE(mean * scale) < (T)SQUARE(largest_plain_mean(DTYPE));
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

#undef T
#undef DTYPE
#undef NAME
